use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use fiberize::cores::{Cores, both, fork};
use fiberize::inspect::State;
use fiberize::{Builder, JoinError, Priority, SendHandle, block_on, current, park, run, yield_now};

use crate::support::{Rig, Tally, after, finish, hold, panic_in};
use crate::{thread_name, with_each_count};

async fn fib(n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let other = fork(move || fib(n - 2)).await;
    run(fib(n - 1)).await + other.await.unwrap()
}

/// Forks `body`, and blocks this core until another has started it.
async fn stolen<T: Send + 'static>(body: impl AsyncFnOnce() -> T + Send + 'static) -> SendHandle<T> {
    let (started, wait) = mpsc::channel();
    let handle = fork(async move || {
        started.send(()).unwrap();
        body().await
    });
    let handle = handle.await;
    wait.recv().unwrap();
    handle
}

fn two() -> Cores {
    Cores::with_threads(2).unwrap()
}

#[test]
fn recursion_gives_the_same_answer_anywhere() {
    with_each_count(|cores| assert_eq!(cores.block_on(|| fib(20)), 6765));
    assert_eq!(finish(fib(12)), 144);
}

#[test]
fn an_idle_core_steals_and_the_child_keeps_its_priority_and_site() {
    let cores = two();
    let parent = async || {
        let child = stolen(async || (thread_name(), current().priority(), current().spawn_site().file())).await;
        (thread_name(), child.await.unwrap())
    };
    let (ours, (theirs, priority, file)) =
        block_on(Builder::new().priority(Priority::Low).spawn_via(&cores.spawner(), parent)).unwrap();
    assert!(ours != theirs && priority == Priority::Low && file == file!());
}

#[test]
fn recursion_goes_depth_first_and_leaves_other_fibers_their_turns() {
    async fn tree(height: u32, alive: Arc<AtomicUsize>, most: Arc<AtomicUsize>) {
        most.fetch_max(alive.fetch_add(1, SeqCst) + 1, SeqCst);
        if height > 0 {
            let mut children = Vec::new();
            for (alive, most) in vec![(alive.clone(), most); 2] {
                children.push(fork(move || tree(height - 1, alive, most)).await);
            }
            for child in children {
                child.await.unwrap();
            }
        }
        alive.fetch_sub(1, SeqCst);
    }
    let (most, turns) = (Arc::new(AtomicUsize::new(0)), Tally::default());
    let (seen, count) = (most.clone(), turns.clone());
    Cores::with_threads(1).unwrap().block_on(async move || {
        let bystander = async move {
            loop {
                count.add();
                yield_now().await;
            }
        };
        Builder::new().daemon().spawn(bystander).await.detach();
        tree(14, Arc::default(), seen).await;
    });
    // Breadth first, all 32,767 would be alive together.
    assert!(most.load(SeqCst) < 2000 && turns.get() > 100, "{most:?} alive, {} turns", turns.get());
}

#[test]
fn a_parent_waits_for_forks_that_nobody_joins_even_on_a_busy_core() {
    with_each_count(|cores| {
        let runs = Tally::default();
        let count = runs.clone();
        cores.block_on(async move || {
            for count in vec![count.clone(); 20] {
                fork(async move || count.add()).await.detach();
            }
            while count.get() < 10 {
                yield_now().await;
            }
        });
        assert_eq!(runs.get(), 20);
    });
}

#[test]
fn a_cancel_crosses_cores_and_the_join_waits_for_the_far_destructors() {
    let (cores, drops) = (two(), Tally::default());
    for cancels_the_parent in [true, false] {
        let (guard, seen) = (drops.guard(), drops.clone());
        let parent = cores.spawn(async move || {
            let child = stolen(async || hold(guard).await).await;
            if cancels_the_parent {
                current().cancel()
            } else {
                child.cancel()
            }
            assert!(matches!(child.await, Err(JoinError::Cancelled)) && seen.get() == 1);
        });
        assert_eq!((block_on(parent).is_err(), drops.take()), (cancels_the_parent, 1));
    }
}

#[test]
fn a_fork_cancelled_before_it_starts_never_does() {
    let drops = Tally::default();
    let guard = drops.guard();
    let outcome = Cores::with_threads(1).unwrap().block_on(async || {
        let child = fork(async || drop(guard)).await;
        child.cancel();
        child.await
    });
    assert!(matches!(outcome, Err::<(), _>(JoinError::Cancelled)) && drops.get() == 1);
}

#[test]
fn a_pause_crosses_cores() {
    let (cores, (give, fibers)) = (two(), mpsc::channel());
    let parent = cores.spawn(async move || {
        give.send(current()).unwrap();
        let far = async move || {
            give.send(current()).unwrap();
            after(park(), 7).await
        };
        stolen(far).await.await.unwrap()
    });
    let [near, far] = [(); 2].map(|()| fibers.recv().unwrap());
    near.pause();
    let is_paused = || {
        block_on(cores.snapshot())
            .unwrap()
            .fibers
            .iter()
            .any(|fiber| fiber.id == far.id() && fiber.state == State::Paused)
    };
    while !is_paused() {}
    far.unpark();
    assert!(is_paused());
    near.resume();
    assert_eq!(block_on(parent).unwrap(), 7);
}

#[test]
fn a_panic_goes_to_the_handle_or_else_fails_the_parent() {
    let cores = two();
    assert_eq!(panic_in(cores.block_on(async || stolen(async || -> () { panic!("far") }).await.await)), "far");
    for waits_for_its_end in [false, true] {
        let parent = cores.spawn(async move || {
            let child = stolen(async || -> () { panic!("unread") }).await;
            while waits_for_its_end && !child.is_finished() {
                yield_now().await;
            }
            child.detach();
            hold(()).await;
        });
        assert_eq!(panic_in(block_on(parent)), "unread");
    }
    let local = async {
        fork(async || -> () { panic!("local") }).await.detach();
        hold(()).await;
    };
    assert_eq!(panic_in(Rig::new().outcome(local)), "local");
}

#[test]
fn dropping_the_cores_cancels_forks_wherever_they_are() {
    let (cores, drops, (ready, wait)) = (two(), Tally::default(), mpsc::channel());
    let [far, unstarted] = [(); 2].map(|()| drops.guard());
    let parent = cores.spawn(async move || {
        let children = (stolen(async || hold(far).await).await, fork(async || hold(unstarted).await).await);
        ready.send(()).unwrap();
        hold(children).await;
    });
    wait.recv().unwrap();
    drop(cores);
    assert!(matches!(block_on(parent), Err(JoinError::Cancelled)) && drops.get() == 2);
}

#[test]
fn a_busy_core_leaves_long_forks_for_others_to_take() {
    let (clock, started) = (fiberize::ManualClock::new(), Tally::default());
    let (shared, count) = (clock.clone(), started.clone());
    let cores = Cores::builder().threads(1).executor(move |_, options| options.clock(shared.clone())).build().unwrap();
    let most_started = cores.block_on(async move || {
        let mut handles = Vec::new();
        for (clock, count) in vec![(clock, count.clone()); 8] {
            let long = async move || {
                count.add();
                for _ in 0..20 {
                    clock.advance(crate::support::ms(1));
                    fiberize::checkpoint().await;
                }
                count.get()
            };
            handles.push(fork(long).await);
        }
        futures_util::future::join_all(handles).await.remove(0).unwrap()
    });
    assert!(most_started <= 3 && started.get() == 8, "{most_started} had started");
}

/// Joins a fork in place, after which the turn's forks are private.
async fn make_forks_private() {
    fork(async || ()).await.await.unwrap();
}

#[test]
fn private_forks_are_offered_when_their_turn_is_over() {
    two().block_on(async || {
        make_forks_private().await;
        let (done, all_done) = mpsc::channel();
        for done in vec![done; 20] {
            fork(async move || done.send(())).await.detach();
        }
        yield_now().await;
        // The core may have started one of them itself, which then waits behind this step.
        assert_eq!(all_done.iter().take(16).count(), 16);
    });
}

#[test]
fn the_handle_of_a_private_fork_works_from_another_thread() {
    for cancels in [false, true] {
        let outcome = Cores::with_threads(1).unwrap().block_on(async move || {
            make_forks_private().await;
            let handle = fork(async move || if cancels { hold(()).await } else { yield_now().await }).await;
            let used_elsewhere = move || {
                assert!(!handle.is_finished());
                if cancels {
                    handle.cancel();
                }
                handle
            };
            std::thread::spawn(used_elsewhere).join().unwrap().await
        });
        assert_eq!(outcome.is_err(), cancels);
    }
}

#[test]
fn a_fork_that_is_joined_in_place_is_a_fiber_of_its_own() {
    Cores::with_threads(1).unwrap().block_on(async || {
        let me = current();
        let child = fork(async || (current(), fiberize::parent())).await.await.unwrap();
        assert!(child.0 != me && child.0.is_finished() && child.1 == Some(me));

        let grandchildren = Tally::default();
        let count = grandchildren.clone();
        fork(async || {
            fiberize::spawn(async move {
                after(yield_now(), ()).await;
                count.add()
            })
            .await
            .detach()
        })
        .await
        .await
        .unwrap();
        assert_eq!(grandchildren.get(), 1);

        // The parent has lent its waker to the channel before the child uses that.
        let (send, receive) = futures_channel::oneshot::channel();
        let waits_for_ever = async || hold(send.send(7)).await;
        let mut child = fork(waits_for_ever).await.cancel_on_drop();
        assert_eq!(futures_lite::future::or(receive, async { unreachable!("{:?}", (&mut child).await) }).await, Ok(7));
    });
}

#[test]
fn a_chain_of_forks_deeper_than_the_stack_is_joined() {
    async fn chain(length: u32) -> u32 {
        if length == 0 { 0 } else { fork(move || chain(length - 1)).await.await.unwrap() + 1 }
    }
    let small = Cores::builder().threads(1).stack_size(256 << 10);
    let cores =
        small.executor(|_, options| options.stack_limit(128 << 10).reductions_per_turn(u32::MAX)).build().unwrap();
    assert_eq!(cores.block_on(|| chain(20_000)), 20_000);
}

#[test]
fn both_passes_on_a_panic_and_cancels_the_other_half() {
    let (cores, drops) = (two(), Tally::default());
    let guard = drops.guard();
    let first_fails = cores.spawn(|| both(async || -> () { panic!("first") }, async || hold(guard).await));
    assert_eq!((panic_in(block_on(first_fails)), drops.get()), ("first".to_owned(), 1));
    assert_eq!(panic_in(block_on(cores.spawn(|| both(async || (), async || -> () { panic!("second") })))), "second");
}
