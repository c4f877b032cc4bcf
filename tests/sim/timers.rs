//! Timers race with work, and priorities give their own orders.

use fiberize::host::next_frame;
use fiberize::sim::Sim;
use fiberize::time::{sleep, timeout};
use fiberize::{Builder, Priority, spawn, yield_now};

use crate::support::{assert_mentions, ms};

async fn work() {
    for _ in 0..3 {
        yield_now().await;
    }
}

async fn a_sleep_stands_in_for_a_join() -> Result<(), &'static str> {
    let worker = spawn(work()).await;
    sleep(ms(10)).await;
    if worker.is_finished() { Ok(()) } else { Err("the worker had not finished") }
}

#[test]
fn a_sleep_a_timeout_and_a_frame_can_each_beat_work_for_one_preemption() {
    let timed = async || timeout(ms(1), async { spawn(work()).await.await.unwrap() }).await;
    let framed = async || {
        let worker = spawn(work()).await;
        next_frame().await;
        next_frame().await;
        if worker.is_finished() { Ok(()) } else { Err("the worker had not finished") }
    };
    assert!(Sim::exhaustive(0).check(a_sleep_stands_in_for_a_join).is_exhaustive);
    for sim in [Sim::exhaustive(1), Sim::seeds(0..200), Sim::pct(0..200, 2)] {
        let failure = sim.try_check(a_sleep_stands_in_for_a_join).unwrap_err();
        assert_mentions(&failure.to_string(), &["had not finished", "10ms pass while there is work to do"]);
        assert!(sim.try_check(timed).is_err());
    }
    assert!(Sim::exhaustive(2).try_check(framed).is_err());
}

#[test]
fn a_steady_timer_waits_for_work_and_the_report_says_so() {
    for sim in [Sim::exhaustive(2).steady_timers_from(ms(10)), Sim::exhaustive(2).steady_timers_of("root")] {
        let report = sim.check(a_sleep_stands_in_for_a_join);
        assert_mentions(&report.to_string(), &["every one within the bound", "Not covered: steady timers"]);
    }
    assert!(Sim::exhaustive(1).steady_timers_from(ms(11)).try_check(a_sleep_stands_in_for_a_join).is_err());
}

#[test]
fn what_priorities_do_takes_no_preemption() {
    let failure = Sim::exhaustive(0).try_check(async || {
        let urgent = async {
            let child = Builder::new().priority(Priority::Normal).spawn(async {}).await;
            for _ in 0..10 {
                yield_now().await;
            }
            if child.is_finished() { Ok(()) } else { Err("the child never ran") }
        };
        Builder::new().priority(Priority::High).spawn(urgent).await.await.unwrap()
    });
    assert_eq!(failure.unwrap_err().message, "the child never ran");
}
