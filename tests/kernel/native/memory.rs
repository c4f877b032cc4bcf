//! Memory goes back after a burst, while the executor lives on.

use fiberize::actor::{self, Mailbox};
use fiberize::graph::Graph;
use fiberize::sync::Semaphore;
use fiberize::time::sleep;
use fiberize::{Status, park, yield_now};

use crate::support::{Rig, Tally, ms, under, us};

const BURST: usize = 100_000;

/// Runs `burst`, which gives what must outlive it, and checks that under a tenth of its peak is still held.
#[track_caller]
fn assert_memory_goes_back<T>(burst: impl FnOnce(&mut Rig) -> T) {
    let (mut rig, mut kept) = (Rig::new(), None);
    let memory = allocation_counter::measure(|| kept = Some(burst(&mut rig)));
    assert!(memory.bytes_max > 10 * BURST as u64, "{memory:?}");
    assert!(memory.bytes_current < memory.bytes_max as i64 / 10, "{memory:?}");
}

#[test]
fn after_a_burst_of_fibers_and_timers() {
    assert_memory_goes_back(|rig| {
        let survivor = rig.spawn(park());
        for _ in 0..BURST {
            rig.spawn(sleep(ms(1))).detach();
        }
        rig.play_out();
        survivor.fiber().unpark();
        assert_eq!(rig.settle(), Status::Done);
    });
}

#[test]
fn after_a_burst_on_an_executor_that_is_never_idle() {
    assert_memory_goes_back(|rig| {
        rig.spawn(rig.busy(us(100), &Tally::default())).detach();
        for _ in 0..BURST {
            rig.spawn(async {}).detach();
        }
        for _ in 0..1000 {
            _ = rig.run_for(ms(4));
        }
    });
}

#[test]
fn once_the_handles_of_finished_fibers_are_dropped() {
    assert_memory_goes_back(|rig| {
        let handles: Vec<_> = (0..BURST).map(|_| rig.spawn(async {})).collect();
        rig.settle();
        let wakes = rig.wakes.get();
        drop(handles);
        assert_eq!(rig.wakes.get(), wakes + 1);
        rig.settle();
    });
}

#[test]
fn after_a_burst_of_letters_waiters_and_frames() {
    assert_memory_goes_back(|rig| {
        for _ in 0..BURST {
            rig.send_spawner().spawn(async || ()).detach();
        }
        rig.settle();
    });
    assert_memory_goes_back(|rig| {
        let semaphore = Semaphore::new(0);
        for _ in 0..BURST {
            rig.spawn(semaphore.acquire()).detach();
        }
        rig.settle();
        rig.spawn(async move { semaphore.add_permits(1) }).detach();
        rig.settle();
    });
    assert_memory_goes_back(|rig| {
        rig.spawn(under(1, async { (under(BURST, yield_now()).await, park().await) })).detach();
        rig.settle();
    });
}

#[test]
fn after_a_burst_of_mail_for_an_actor_that_lives_on() {
    for options in [actor::Builder::new(), actor::Builder::new().capacity(BURST)] {
        assert_memory_goes_back(|rig| {
            let reader = async |mut mailbox: Mailbox<u64>| {
                mailbox.try_recv_matching(|_| false).await;
                loop {
                    mailbox.recv().await;
                }
            };
            let pid = options.spawn_on(&rig.spawner(), reader);
            for _ in 0..BURST {
                pid.send(0).unwrap();
            }
            rig.settle();
            pid
        });
    }
}

#[test]
fn after_a_burst_of_tasks_on_a_graph_that_lives_on() {
    assert_memory_goes_back(|rig| {
        let graph = Graph::new(rig.send_spawner());
        for _ in 0..BURST {
            graph.start(graph.create(async || Ok(())).id()).unwrap();
        }
        rig.settle();
        graph
    });
}

#[test]
fn after_a_burst_of_tasks_of_which_one_waits_on() {
    assert_memory_goes_back(|rig| {
        let graph = Graph::new(rig.send_spawner());
        for _ in 0..BURST / 5 {
            graph.start(graph.create(async || Ok(())).id()).unwrap();
        }
        graph.start(graph.create::<()>(std::future::pending).id()).unwrap();
        rig.settle();
        graph
    });
}
