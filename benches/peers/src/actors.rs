//! The actors' workloads on bare tasks and channels, which have no links, monitors or signals.

use std::time::Duration;

use crate::frameworks::{on_actix, on_kameo, on_ractor, on_stakker};
use crate::workloads::actors::{WORKLOADS, counter};
use crate::workloads::kernel::MILLION;
use crate::{Case, Contender, US, bytes_each, contest};

const LOCAL: &str = "local-sync on compio";
const TOKIO: &str = "tokio `mpsc`";

pub fn cases() -> Vec<Case> {
    fn counters<const ASKS: bool>() -> [Contender; 6] {
        [
            (LOCAL, local::count::<ASKS>),
            (TOKIO, mpsc::count::<ASKS>),
            ("actix", on_actix::count::<ASKS>),
            ("kameo", on_kameo::count::<ASKS>),
            ("ractor", on_ractor::count::<ASKS>),
            ("stakker", on_stakker::count::<ASKS>),
        ]
    }
    let contests = [
        contest(WORKLOADS, "ask", &counters::<true>()),
        contest(WORKLOADS, "ask from an actor", &counters::<true>()),
        contest(WORKLOADS, "ask, 8 pairs", &[(LOCAL, local::pairs), (TOKIO, mpsc::pairs)]),
        contest(WORKLOADS, "send", &counters::<false>()),
        contest(WORKLOADS, "ring", &[(LOCAL, local::ring), (TOKIO, mpsc::ring)]),
        contest(WORKLOADS, "skynet", &[(LOCAL, local::skynet), (TOKIO, mpsc::skynet)]),
    ];
    let idlers = [(US, idle_actors as fn() -> f64), (LOCAL, local::idle), (TOKIO, mpsc::idle)];
    let memory =
        idlers.map(|(contender, cost)| Case { workload: "idle actor, bytes", contender, cost: Box::new(cost) });
    contests.into_iter().flatten().chain(memory).collect()
}

/// Each has answered one request.
fn idle_actors() -> f64 {
    fiberize::block_on(async {
        let (bytes, mut pids) = (bytes_each(MILLION), Vec::with_capacity(MILLION as usize));
        for _ in 0..MILLION {
            let pid = fiberize::actor::spawn(counter).await;
            pid.ask(Some).await.unwrap();
            pids.push(pid);
        }
        bytes()
    })
}

/// It needs `run`, `spawn`, `channel`, `Sender` and `oneshot` in scope.
macro_rules! workloads {
    () => {
        use super::*;
        use crate::workloads::actors::{LEAVES, MEMBERS, TREES};
        use crate::workloads::timed;

        fn counter() -> Sender<Option<oneshot::Sender<u64>>> {
            let (address, mut mailbox) = channel::<Option<oneshot::Sender<u64>>>();
            spawn(async move {
                let mut total = 0;
                while let Some(request) = mailbox.recv().await {
                    total += 1;
                    if let Some(reply) = request {
                        reply.send(total).unwrap();
                    }
                }
            });
            address
        }

        async fn ask(counter: &Sender<Option<oneshot::Sender<u64>>>) -> u64 {
            let (reply, answer) = oneshot::channel();
            assert!(counter.send(Some(reply)).is_ok());
            answer.await.unwrap()
        }

        pub fn count<const ASKS: bool>() -> Duration {
            run(timed(async {
                let counter = counter();
                for total in 1..=MILLION {
                    assert!(if ASKS { ask(&counter).await == total } else { counter.send(None).is_ok() });
                }
                assert_eq!(ask(&counter).await, MILLION + 1);
            }))
        }

        pub fn pairs() -> Duration {
            const PAIRS: u64 = 8;
            run(timed(async {
                let (done, mut finished) = channel();
                for _ in 0..PAIRS {
                    let done = done.clone();
                    spawn(async move {
                        let counter = counter();
                        for total in 1..=MILLION / PAIRS {
                            assert_eq!(ask(&counter).await, total);
                        }
                        assert!(done.send(()).is_ok());
                    });
                }
                for _ in 0..PAIRS {
                    finished.recv().await.unwrap();
                }
            }))
        }

        pub fn ring() -> Duration {
            run(timed(async {
                let (done, mut finished) = channel();
                let (addresses, mailboxes): (Vec<_>, Vec<_>) = (0..MEMBERS).map(|_| channel::<u64>()).unzip();
                for (mut mailbox, next) in mailboxes.into_iter().zip(addresses.iter().cycle().skip(1).cloned()) {
                    let done = done.clone();
                    spawn(async move {
                        while let Some(left @ 1..) = mailbox.recv().await {
                            next.send(left - 1).unwrap();
                        }
                        _ = done.send(());
                    });
                }
                addresses[0].send(MILLION).unwrap();
                finished.recv().await.unwrap();
            }))
        }

        /// Leaves receive nothing, so they get no channel.
        fn branch(parent: Sender<u64>, first: u64, leaves: u64) {
            if leaves == 1 {
                return spawn(async move { parent.send(first).unwrap() });
            }
            spawn(async move {
                let ((me, mut mailbox), mut sum) = (channel(), 0);
                for child in 0..10 {
                    branch(me.clone(), first + child * leaves / 10, leaves / 10);
                }
                for _ in 0..10 {
                    sum += mailbox.recv().await.unwrap();
                }
                parent.send(sum).unwrap();
            });
        }

        pub fn skynet() -> Duration {
            run(timed(async {
                for _ in 0..TREES {
                    let (root, mut sums) = channel();
                    branch(root, 0, LEAVES);
                    assert_eq!(sums.recv().await, Some(49_995_000));
                }
            }))
        }

        pub fn idle() -> f64 {
            run(async {
                let (bytes, mut addresses) = (bytes_each(MILLION), Vec::with_capacity(MILLION as usize));
                for _ in 0..MILLION {
                    let counter = counter();
                    ask(&counter).await;
                    addresses.push(counter);
                }
                bytes()
            })
        }
    };
}

mod mpsc {
    use tokio::sync::mpsc::{UnboundedSender as Sender, unbounded_channel as channel};
    use tokio::sync::oneshot;

    use crate::frameworks::in_a_tokio_task as run;

    fn spawn(task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(task);
    }

    workloads!();
}

mod local {
    use local_sync::mpsc::unbounded::{Tx as Sender, channel};
    use local_sync::oneshot;

    use crate::executors::Compio;

    thread_local!(static EXECUTOR: &'static Compio = Box::leak(Box::new(Compio::new())));

    fn spawn(task: impl Future<Output = ()> + 'static) {
        EXECUTOR.with(|executor| executor.0.spawn(task).detach());
    }

    fn run<T: 'static>(main: impl Future<Output = T> + 'static) -> T {
        EXECUTOR.with(|executor| executor.run(executor.0.spawn(main)).unwrap())
    }

    workloads!();
}
