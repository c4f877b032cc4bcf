//! What is tried, and that it repeats.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use fiberize::host::next_frame;
use fiberize::sim::{Report, Schedule, Sim};
use fiberize::time::{now, sleep, timeout};
use fiberize::{checkpoint, park, spawn, spawner, yield_now};

use crate::support::{Log, ms, test, with};

/// Fibers of so many steps each, whose order is logged. The root takes no step among them.
fn interleave(sim: &Sim, lengths: &'static [usize]) -> (Report, Vec<String>) {
    let orders = Log::default();
    let report = sim.check({
        let orders = orders.clone();
        async move || {
            let (log, (done, all_done)) = (Log::default(), futures_channel::oneshot::channel::<()>());
            let done = Rc::new(done);
            for (number, &length) in lengths.iter().enumerate() {
                let steps = with!(log, done => let _held = done; log.push(number); for _ in 1..length { checkpoint().await; log.push(number) });
                spawner().spawn(steps).detach();
            }
            drop(done);
            _ = all_done.await;
            orders.push(log.take().replace(", ", ""));
        }
    });
    (report, orders.take().split(", ").map(String::from).collect())
}

#[test]
fn the_number_of_interleavings_is_the_multinomial_coefficient() {
    let factorial = |n: usize| (1..=n as u64).product::<u64>();
    for lengths in [&[1, 1][..], &[3, 3], &[2, 5], &[2, 2, 2], &[1, 2, 3], &[1, 1, 1, 1]] {
        let expected =
            factorial(lengths.iter().sum()) / lengths.iter().map(|&length| factorial(length)).product::<u64>();
        let (report, orders) = interleave(&Sim::exhaustive(usize::MAX), lengths);
        assert_eq!(
            (report.runs, report.is_exhaustive, BTreeSet::from_iter(orders).len() as u64),
            (expected, true, expected)
        );
    }
}

#[test]
fn a_bound_on_preemptions_or_runs_limits_the_search() {
    // Either fiber first; and then also either preempted after each of its steps but the last.
    assert_eq!([0, 1].map(|bound| interleave(&Sim::exhaustive(bound), &[3, 4]).0.runs), [2, 2 + 2 + 3]);
    let (report, _) = interleave(&Sim::exhaustive(9).run_limit(5), &[3, 4]);
    assert_eq!(report.to_string(), "5 runs passed, which may not be all");
}

fn trace_of_some_seeds() -> String {
    interleave(&Sim::seeds(0..20), &[4, 4, 4]).1.join(" ")
}

#[test]
fn a_seed_gives_the_same_trace_twice_and_others_give_others() {
    assert_eq!(trace_of_some_seeds(), trace_of_some_seeds());
    assert!(BTreeSet::from_iter(trace_of_some_seeds().split(' ').map(String::from)).len() > 15, "too few traces");
    println!("trace: {}", trace_of_some_seeds());
}

#[cfg(not(target_family = "wasm"))]
#[test]
fn a_new_process_gives_the_same_trace_and_obeys_the_replay_variable() {
    let output_with = |replay: &str| {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            test.args(["a_seed_gives_the_same", "--nocapture"]).env("FIBERIZE_REPLAY", replay).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(output_with("").contains(&format!("trace: {}", trace_of_some_seeds())));
    assert!(output_with("3:x").contains("\"3:x\" is no schedule"));
    // One run, and so not the many traces that the test expects.
    assert!(output_with("0:1").contains("too few traces"));
}

#[test]
fn a_schedule_is_read_as_it_is_printed() {
    for text in ["usual", "7:1", "7:1,12:2"] {
        assert_eq!(text.parse::<Schedule>().unwrap().to_string(), text);
    }
    assert!(["", "7", "7:-1", "7:1,"].iter().all(|text| text.parse::<Schedule>().is_err()));
}

#[test]
fn the_clock_jumps_to_timers_and_frames() {
    Sim::seeds(0..3).check(async || {
        let began = now();
        for _ in 0..3600 {
            timeout(Duration::from_secs(1), park()).await.unwrap_err();
        }
        assert_eq!(now() - began, Duration::from_secs(3600));
        next_frame().await;
        assert!(now() - began > Duration::from_secs(3600));
    });
}

#[test]
fn waiting_in_a_loop_or_on_hold_is_no_livelock() {
    for yields in [true, false] {
        let report = Sim::exhaustive(usize::from(yields)).check(async move || {
            let (flag, held) = (Rc::new(Cell::new(false)), spawn(async {}).await.fiber());
            held.pause();
            spawn(with!(flag => flag.set(true))).await.detach();
            while !flag.get() {
                if yields { yield_now().await } else { checkpoint().await }
            }
            sleep(ms(1)).await;
            held.resume();
        });
        assert!(report.is_exhaustive);
    }
}

#[test]
fn check_panics_with_the_failure() {
    let message = crate::support::panic_of(|| Sim::seeds(0..1).check(async || Err("as planned")));
    crate::support::assert_mentions(&message, &["as planned", "FIBERIZE_REPLAY"]);
}
