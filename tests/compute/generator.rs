use std::future::ready;

use fiberize::compute::{Yielder, generator};
use fiberize::time::sleep;
use fiberize::{checkpoint, run};
use futures_lite::StreamExt;
use futures_lite::future::{or, zip};
use futures_util::stream::FuturesUnordered;

use crate::support::{DEEP, Log, Rig, finish, ms, test, under, us};

/// Gives `depth` down to 1 on the way in, and back up on the way out.
async fn in_and_out(out: Yielder<usize>, depth: usize) -> usize {
    if depth == 0 {
        return 0;
    }
    out.give(depth).await;
    let levels = run(in_and_out(out.clone(), depth - 1)).await + 1;
    out.give(depth).await;
    levels
}

fn expected(depth: usize) -> Vec<usize> {
    (1..=depth).rev().chain(1..=depth).collect()
}

#[test]
fn it_recurses_to_any_depth_as_an_iterator_and_ends_with_its_return_value() {
    let mut numbers = generator(|out| in_and_out(out, DEEP));
    assert_eq!(numbers.iter().collect::<Vec<_>>(), expected(DEEP));
    assert_eq!((numbers.iter().next(), numbers.into_output()), (None, Some(DEEP)));
}

#[test]
fn it_is_a_stream_or_an_iterator_in_a_fiber_however_deep_its_consumer() {
    for depth in [0, 1, DEEP] {
        let streamed = finish(under(depth, generator(|out| in_and_out(out, DEEP)).collect::<Vec<_>>()));
        let iterated = finish(under(depth, async { Vec::from_iter(generator(|out| in_and_out(out, DEEP))) }));
        assert_eq!([streamed, iterated], [expected(DEEP), expected(DEEP)]);
    }
}

#[test]
fn it_runs_no_further_than_it_is_asked_and_is_dropped_where_it_stands() {
    let log = Log::default();
    let mut letters = generator(async |out| {
        let _guard = log.guard("dropped");
        for letter in ['a', 'b'] {
            log.push(letter);
            out.give(letter).await;
        }
    });
    assert_eq!((log.take(), letters.iter().next(), log.take()), (String::new(), Some('a'), "a".into()));
    assert_eq!((letters.into_output(), log.take()), (None, "dropped".into()));
}

#[test]
fn as_a_stream_it_may_wait_and_keeps_the_deadline() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let slow = generator(async |out| {
        sleep(ms(1)).await;
        out.give(7).await;
    });
    assert_eq!(rig.finish(slow.collect::<Vec<_>>()), [7]);
    let dear = generator(async move |out| {
        for _ in 0..100 {
            clock.advance(us(300));
            out.give(()).await;
        }
    });
    rig.spawn(dear.count()).detach();
    assert_eq!(rig.worst_overshoot(ms(1)), us(200));
}

#[test]
fn several_gives_in_one_poll_lose_no_item() {
    let zipped = generator(async |out| {
        zip(out.give(1), out.give(2)).await;
        FuturesUnordered::from_iter([3, 4, 5].map(|item| out.give(item))).count().await;
        or(out.give(6), ready(())).await;
    });
    let mut items = Vec::from_iter(zipped);
    items.sort();
    assert_eq!(items, [1, 2, 3, 4, 5, 6]);
}

#[test]
fn generators_nest() {
    let words = generator(async |words| {
        let mut numbers = generator(|out| in_and_out(out, 2));
        while let Some(number) = numbers.next().await {
            checkpoint().await;
            words.give(number.to_string()).await;
        }
    });
    assert_eq!(Vec::from_iter(words), ["2", "1", "1", "2"]);
}

#[cfg(panic = "unwind")]
#[test]
fn misuse_is_named() {
    use crate::support::{Shelf, assert_mentions, outside, panic_of};
    let nested = generator(async |outer| generator(async |_: Yielder<u8>| outer.give("text").await).next().await);
    let shelf = Shelf::new();
    generator(async |out: Yielder<u8>| shelf.put(out)).iter().next();
    for message in [panic_of(|| Vec::from_iter(nested)), panic_of(|| outside(shelf.take().give(1)))] {
        assert_mentions(&message, &["outside its own generator"]);
    }
    let stuck = generator(|_: Yielder<u8>| std::future::pending::<()>());
    assert_mentions(&panic_of(|| Vec::from_iter(stuck)), &["had to wait", "`Stream`"]);
}
