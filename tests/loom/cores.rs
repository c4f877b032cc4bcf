use std::future::pending;

use fiberize::cores::{Cores, fork};
use fiberize::{JoinError, SendHandle};
use loom::sync::mpsc::channel;

use crate::{Count, Data, model, model_with};

#[test]
fn a_spawn_races_a_core_going_to_sleep_and_the_stop() {
    model(|| assert_eq!(Cores::with_threads(1).unwrap().block_on(async || 7), 7));
}

#[test]
fn an_offer_races_a_thief_going_to_sleep() {
    model_with(2, || {
        let cores = Cores::with_threads(2).unwrap();
        let parent = cores.core(0).unwrap().spawn(async || {
            let (started, wait) = channel();
            fork(async move || started.send(())).await.detach();
            // It blocks its core, so only the other can end the wait.
            wait.recv().unwrap();
        });
        loom::future::block_on(parent).unwrap();
    });
}

#[test]
fn a_steal_races_a_cancel_and_the_join_waits_for_the_one_drop() {
    model_with(2, || {
        let cores = Cores::with_threads(2).unwrap();
        let parent = cores.core(0).unwrap().spawn(async || {
            let drops = Count::default();
            let guard = drops.guard();
            let child = fork(async || (guard, pending::<()>().await).1).await;
            child.cancel();
            assert!(matches!(child.await, Err(JoinError::Cancelled)) && drops.get() == 1);
        });
        loom::future::block_on(parent).unwrap();
    });
}

/// Makes a fork that is private, unless the other core has taken the one before it, and that is then promoted.
async fn promoted<T: Send + 'static>(body: impl AsyncFnOnce() -> T + Send + 'static) -> SendHandle<T> {
    fork(async || ()).await.await.unwrap();
    fork(body).await
}

#[test]
fn a_promotion_races_a_steal_and_the_join_and_the_work_is_done_once() {
    model_with(1, || {
        let cores = Cores::with_threads(2).unwrap();
        let parent = cores.core(0).unwrap().spawn(async || {
            let (runs, data) = (Count::default(), Data::default());
            let (count, written) = (runs.clone(), data.clone());
            promoted(async move || (count.add(), written.write(1))).await.await.unwrap();
            assert_eq!((runs.get(), data.read()), (1, 1));
        });
        loom::future::block_on(parent).unwrap();
    });
}

#[test]
fn a_private_fork_races_a_cancel_and_a_join_from_another_thread() {
    model_with(2, || {
        let (cores, drops, (give, take)) = (Cores::with_threads(1).unwrap(), Count::default(), channel());
        let guard = drops.guard();
        let parent = cores.spawn(async move || give.send(promoted(async || guard).await).unwrap());
        let handle = take.recv().unwrap();
        handle.cancel();
        drop(loom::future::block_on(handle));
        assert_eq!(drops.get(), 1);
        loom::future::block_on(parent).unwrap();
    });
}

#[test]
fn the_stop_races_a_stolen_fork_which_is_still_dropped_before_its_parent() {
    struct Parent(Count, Count);

    impl Drop for Parent {
        fn drop(&mut self) {
            if self.0.get() == 1 {
                self.1.add();
            }
        }
    }

    model_with(1, || {
        let (cores, drops_in_order) = (Cores::with_threads(2).unwrap(), Count::default());
        let (parent, (stolen, wait_for_theft)) = (Parent(Count::default(), drops_in_order.clone()), channel());
        let family = async move || {
            let (guard, (started, wait_for_start)) = (parent.0.guard(), channel());
            let child = async move || {
                let _guard = guard;
                started.send(()).unwrap();
                pending::<()>().await;
            };
            fork(child).await.detach();
            // It blocks its core, so only the other can end the wait.
            wait_for_start.recv().unwrap();
            stolen.send(()).unwrap();
            let _parent = parent;
            pending::<()>().await;
        };
        cores.core(0).unwrap().spawn(family).detach();
        wait_for_theft.recv().unwrap();
        drop(cores);
        assert_eq!(drops_in_order.get(), 1);
    });
}
