use std::time::Duration;

use fiberize::compute::{self, drop_gradually, sort, sort_by, sort_by_key};

use crate::support::{Rig, Tally, finish, ms, on_drop, outside, result, test, us};

#[test]
fn they_give_what_the_plain_loops_give_in_a_fiber_or_outside() {
    async fn all() -> (Vec<u32>, u32, Result<(), u32>, Vec<u32>) {
        let mut seen = Vec::new();
        compute::iter(1..3).for_each(|number| seen.push(number)).await;
        let failure = compute::iter(3..).try_for_each(|number| if number < 5 { Ok(()) } else { Err(number) }).await;
        let stream = compute::stream(futures_lite::stream::iter([7, 8]));
        (seen, compute::iter(1..5).fold(0, |digits, n| 10 * digits + n).await, failure, stream.collect().await)
    }
    for outcome in [finish(all()), outside(all())] {
        assert_eq!(outcome, (vec![1, 2], 1234, Err(5), vec![7, 8]));
    }
    for length in [0, 1, 8191, 8192, 8193] {
        let mut numbers = Vec::from_iter(0..length);
        outside(compute::chunks_mut(&mut numbers).for_each(|chunk| chunk.iter_mut().for_each(|n| *n += 1)));
        assert_eq!(outside(compute::chunks(&numbers).collect::<Vec<_>>()).concat(), Vec::from_iter(1..=length));
    }
}

#[test]
fn each_keeps_the_deadline() {
    let mut rig = Rig::new();
    let clock = rig.clock.clone();
    let work = move |cost| clock.advance(cost);
    let [a, b, c, d] = [(); 4].map(|()| work.clone());
    rig.spawn(compute::iter(0..100).for_each(move |_| a(us(300)))).detach();
    assert_eq!(rig.worst_overshoot(ms(1)), us(200));
    rig.spawn(compute::stream(futures_lite::stream::iter(0..100)).for_each(move |_| b(us(300)))).detach();
    assert_eq!(rig.worst_overshoot(ms(1)), us(200));
    rig.spawn(drop_gradually(Vec::from_iter((0..100).map(|_| c.clone()).map(|c| on_drop(move || c(us(300)))))))
        .detach();
    assert_eq!(rig.worst_overshoot(ms(1)), us(200));
    rig.spawn(compute::chunks(&[(); 100_000]).for_each(move |chunk| d(us(chunk.len() as u64) / 10))).detach();
    assert!(rig.worst_overshoot(ms(1)) < us(820));
}

#[test]
fn the_sort_is_stable_for_any_shape_of_input() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in [0, 1, 2048, 2049, 4100, 30_000] {
        let shapes: [&mut dyn FnMut(u32) -> u32; 5] =
            [&mut |at| at, &mut |at| !at, &mut |_| 7, &mut |at| at % 3, &mut |at| random.u32(..=at.min(5000))];
        for shape in shapes {
            let mut items: Vec<_> = (0..length).map(|at| (shape(at), at)).collect();
            let sorted = finish(sort_by_key(items.clone(), |&(key, _)| key));
            items.sort();
            assert!(sorted == items);
        }
    }
    assert_eq!(outside(sort(vec![(); 5000])).len(), 5000);
}

#[test]
fn the_sort_keeps_the_deadline_and_makes_about_n_log_n_comparisons() {
    let (mut rig, mut random, comparisons) = (Rig::new(), fastrand::Rng::with_seed(1), Tally::default());
    let (clock, count) = (rig.clock.clone(), comparisons.clone());
    let numbers = (0..1 << 16).map(|_| random.u32(..)).collect();
    let mut sorted = rig.spawn(sort_by(numbers, move |a: &u32, b| {
        clock.advance(Duration::from_nanos(10));
        count.add();
        a.cmp(b)
    }));
    assert!(rig.worst_overshoot(ms(1)) < us(260));
    assert!(result(&mut sorted).is_sorted() && comparisons.get() < 20 << 16);
}

#[test]
fn a_cancelled_sort_drops_each_item_once() {
    for steps in [1, 5, 25, 40] {
        let (mut rig, drops) = (Rig::new(), Tally::default());
        let job =
            rig.spawn(sort_by_key((0..20_000).map(|at| (at * 1777 % 20_000, drops.guard())).collect(), |item| item.0));
        for _ in 0..steps {
            _ = rig.step();
        }
        assert!(!job.is_finished());
        drop(rig);
        assert_eq!(drops.get(), 20_000);
    }
}

#[cfg(panic = "unwind")]
#[test]
fn a_comparison_that_is_no_order_panics_instead_of_looping() {
    let outcome = Rig::new().outcome(sort_by([0, 1].repeat(10_000), |a, b| a.cmp(b).then(std::cmp::Ordering::Less)));
    crate::support::assert_mentions(&crate::support::panic_in(outcome), &["total order"]);
}

#[test]
fn a_loop_is_debug_whatever_it_is_over() {
    assert_eq!(format!("{:?}", fiberize::compute::iter(0..1)), "Cooperative { .. }");
}
