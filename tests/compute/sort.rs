//! The sort on input that is partly in order, and with slow comparisons.

use fiberize::Status;
use fiberize::compute::{sort_by, sort_by_cached_key, sort_by_key};

use crate::support::{Rig, Tally, finish, ms, result, test, us};

/// Stretches that ascend, descend, repeat or are shuffled, with each key's place in the input.
fn patchwork(random: &mut fastrand::Rng, length: usize) -> Vec<(u32, usize)> {
    let mut keys = Vec::new();
    while keys.len() < length {
        let range = random.choice([4, 1000, u32::MAX]).unwrap();
        let mut stretch: Vec<_> = (0..random.usize(1..length / 2)).map(|_| random.u32(..range)).collect();
        match random.u8(..5) {
            0 => {}
            1 => stretch.sort_by(|a, b| b.cmp(a)),
            _ => stretch.sort(),
        }
        keys.extend(stretch);
    }
    keys.into_iter().zip(0..).collect()
}

#[test]
fn runs_are_merged_stably_at_any_pace() {
    let mut random = fastrand::Rng::with_seed(1);
    for (length, cost) in [(20_000, us(0)), (3_000, us(1)), (300, us(100))].repeat(6) {
        let (mut rig, mut items) = (Rig::new(), patchwork(&mut random, length));
        let clock = rig.clock.clone();
        let mut sorted = rig.spawn(sort_by(items.clone(), move |a, b| {
            clock.advance(cost);
            a.0.cmp(&b.0)
        }));
        assert!(rig.worst_overshoot(ms(1)) <= us(250), "{length}");
        items.sort();
        assert!(result(&mut sorted) == items);
    }
}

#[test]
fn nearly_sorted_input_takes_few_comparisons() {
    let comparisons = Tally::default();
    let (mut items, counted) = ((0..100_000).collect::<Vec<u32>>(), comparisons.clone());
    items.swap(20_000, 70_000);
    let sorted = finish(sort_by(items, move |a, b| {
        counted.add();
        a.cmp(b)
    }));
    assert!(sorted.is_sorted() && comparisons.get() < 130_000, "{}", comparisons.get());
}

#[test]
fn a_cancel_in_the_middle_of_a_merge_drops_each_item_once() {
    for steps in 0.. {
        let (mut rig, drops) = (Rig::new(), Tally::default());
        let keys = (0..9000).map(|key| 2 * key).chain((0..6000).map(|key| 3 * key)).chain(0..15_000);
        let job = rig.spawn(sort_by_key(keys.map(|key| (key, drops.guard())).collect(), |item| item.0));
        for _ in 0..steps {
            rig.step();
        }
        let had_finished = job.is_finished();
        job.cancel();
        drop(job);
        assert_eq!((rig.settle(), drops.get()), (Status::Done, 30_000));
        if had_finished {
            return assert!(steps > 10);
        }
    }
}

#[test]
#[cfg(not(target_family = "wasm"))]
fn a_comparison_that_panics_or_lies_drops_each_item_once() {
    for seed in 0..30 {
        let (mut random, drops) = (fastrand::Rng::with_seed(seed), Tally::default());
        let keys = (0..6000 + 2000 * (seed % 2)).chain(0..7000);
        let items: Vec<_> = keys.map(|key| (key, drops.guard())).collect();
        let (length, mut left) = (items.len(), random.usize(14_000..30_000));
        drop(Rig::new().outcome(sort_by(items, move |a, b| {
            left = left.saturating_sub(1);
            if left == 0 && seed < 20 {
                std::panic::resume_unwind(Box::new(()));
            }
            if left == 0 { random.u8(..3).cmp(&1) } else { a.0.cmp(&b.0) }
        })));
        assert_eq!(drops.get(), length);
    }
}

#[test]
fn a_cached_key_is_made_once_for_each_item() {
    let (mut rig, keys) = (Rig::new(), Tally::default());
    let (clock, counted) = (rig.clock.clone(), keys.clone());
    let mut sorted = rig.spawn(sort_by_cached_key((0..5000).collect(), move |&number: &u32| {
        clock.advance(us(50));
        counted.add();
        number % 2
    }));
    assert!(rig.worst_overshoot(ms(1)) <= us(50) && keys.get() == 5000);
    assert!(result(&mut sorted).into_iter().eq((0..5000).step_by(2).chain((1..5000).step_by(2))));
}
