use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};

use fiberize::cores::{self, Cores};
use fiberize::{JoinError, block_on};

use crate::support::{Rig, Tally, finish, ms, panic_in, us};
use crate::with_each_count;

#[test]
fn every_loop_gives_the_serial_result_over_every_kind_of_items() {
    async fn check(size: usize) {
        let texts: Vec<_> = (0..size).map(|number| number.to_string()).collect();
        assert_eq!(cores::map(0..size, |number| number.to_string()).await, texts);
        assert!(cores::map(texts.clone(), |text| text.parse::<usize>().unwrap()).await.into_iter().eq(0..size));
        let lent: Arc<[String]> = texts.clone().into();
        let joined = cores::reduce(lent, String::clone, |earlier, later| earlier + &later).await;
        assert_eq!(joined, (size > 0).then(|| texts.concat()));
        let sum = Arc::new(AtomicUsize::new(0));
        let shared = sum.clone();
        cores::for_each(-1..=size as i64 - 1, move |number| _ = shared.fetch_add((number + 1) as usize, SeqCst)).await;
        assert_eq!(sum.load(SeqCst), size * (size + 1) / 2);
        assert_eq!(cores::map(vec![(); size], |()| ()).await.len(), size);
    }
    for size in [0, 1, 2, 3, 100, 5000] {
        with_each_count(|cores| cores.block_on(move || check(size)));
        finish(check(size));
    }
}

#[test]
fn the_sort_is_stable_and_loses_nothing_to_an_order_that_is_not_total() {
    let mut random = fastrand::Rng::with_seed(1);
    let items: Vec<_> = (0..40_000).map(|place| (random.u8(..), Box::new(place))).collect();
    let mut expected = items.clone();
    expected.sort_by_key(|&(key, _)| key);
    with_each_count(|cores| {
        let items = items.clone();
        assert!(cores.block_on(|| cores::sort_by_key(items, |&(key, _)| key)) == expected);
    });
    let drops = Tally::default();
    let guards: Vec<_> = (0..20_000).map(|_| drops.guard()).collect();
    let cores = Cores::with_threads(2).unwrap();
    let sorted = block_on(cores.spawn(|| cores::sort_by(guards, |_, _| fastrand::u8(..).cmp(&128))));
    assert!(sorted.map_or(true, |sorted| sorted.len() == 20_000));
    drop(cores);
    assert_eq!(drops.get(), 20_000);
}

#[test]
fn items_that_block_reach_every_core() {
    with_each_count(|cores| {
        let (all_running, count) = (Barrier::new(cores.count()), cores.count());
        cores.block_on(move || cores::for_each(0..count, move |_| _ = all_running.wait()));
    });
}

#[test]
fn an_error_or_a_panic_stops_the_loop_and_everything_is_dropped_once() {
    for (panics, threads) in [(false, 1), (false, 2), (false, 8), (true, 1), (true, 2), (true, 8)] {
        let (cores, drops) = (Cores::with_threads(threads).unwrap(), Tally::default());
        let items: Vec<_> = (0..5000).map(|number| (number, drops.guard())).collect();
        let transform = move |(number, guard)| match number {
            3000 if panics => panic!("bad item"),
            3000 => Err("bad item"),
            _ => Ok(guard),
        };
        let outcome = block_on(cores.spawn(async move || cores::try_map(items, transform).await.map(drop)));
        assert_eq!(if panics { panic_in(outcome) } else { outcome.unwrap().unwrap_err().to_owned() }, "bad item");
        drop(cores);
        assert_eq!(drops.get(), 5000);
    }
    // The first half could never finish, so only the error of the second can end it.
    let fails_late = |number| if number < usize::MAX / 2 { Ok(()) } else { Err("late") };
    assert_eq!(
        Cores::with_threads(2).unwrap().block_on(move || cores::try_for_each(0..usize::MAX, fails_late)),
        Err("late")
    );
}

#[test]
fn a_cancel_stops_the_loop_on_every_core() {
    with_each_count(|cores| {
        let (begun, has_begun) = mpsc::sync_channel(0);
        let endless = cores.spawn(move || cores::for_each(0..usize::MAX, move |_| _ = begun.try_send(())));
        has_begun.recv().unwrap();
        endless.cancel();
        assert!(matches!(block_on(endless), Err(JoinError::Cancelled)));
        assert_eq!(cores.shutdown(std::time::Duration::MAX), Ok(()));
    });
}

#[test]
fn a_loop_keeps_the_deadline_and_so_does_dropping_what_a_cancel_leaves() {
    let mut rig = Rig::new();
    let (clock, drops) = (rig.clock.clone(), Tally::default());
    let slow = |_| {
        (
            crate::support::on_drop({
                let clock = clock.clone();
                move || clock.advance(us(100))
            }),
            drops.guard(),
        )
    };
    let items: Vec<_> = (0..1000).map(slow).collect();
    let ticking = clock.clone();
    let mapped = rig.spawn(cores::map(items, move |item| (ticking.advance(us(100)), item)));
    for slice in 0.. {
        if slice == 10 {
            mapped.cancel();
        }
        let began = clock.now();
        rig.executor.run_for(ms(2));
        assert!(clock.now() - began <= ms(2) + us(100));
        if drops.get() == 1000 {
            break;
        }
    }
}

#[test]
fn a_loop_that_fails_returns_only_when_no_core_has_its_items() {
    let cores = Cores::with_threads(2).unwrap();
    for _ in 0..50 {
        cores.block_on(async || {
            let mut items: Arc<[u8]> = [0, 1].into();
            let both_running = Barrier::new(2);
            let first_fails = move |&item: &u8| {
                both_running.wait();
                for _ in 0..item {
                    std::thread::yield_now();
                }
                if item == 0 { Err(()) } else { Ok(()) }
            };
            assert!(
                cores::try_for_each(items.clone(), first_fails).await.is_err() && Arc::get_mut(&mut items).is_some()
            );
        });
    }
}
