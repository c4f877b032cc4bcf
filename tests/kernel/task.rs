//! Handles that cancel when they are dropped.

use std::rc::Rc;

use fiberize::{Priority, Status, Task, current, park, spawn, yield_now};

use crate::support::{IDLE, Log, Rig, finish, test, with};

#[test]
fn a_task_is_send_and_sync_though_its_future_is_not() {
    fn shared_between_threads(_: &(impl Send + Sync + 'static)) {}

    let (mut rig, local) = (Rig::new(), Rc::new(7));
    let mut task: Task<u8> = rig.spawn_task(async move { *local });
    shared_between_threads(&task);
    assert!(task.try_join().is_none());
    rig.settle();
    assert_eq!(task.try_join().unwrap().unwrap(), 7);
}

#[test]
fn dropping_either_kind_cancels_and_tells_the_host() {
    let (mut rig, log) = (Rig::new(), Log::default());
    let stuck = |name| with!(log => { let _guard = log.guard(name); park().await });
    let (task, handle) = (rig.spawn_task(stuck("task")), rig.spawn(stuck("handle")).cancel_on_drop());
    rig.settle();
    rig.wakes.take();
    drop(task);
    assert_eq!((rig.wakes.take(), rig.settle(), log.take()), (1, IDLE, "task".into()));
    drop(handle);
    assert_eq!((rig.wakes.take(), rig.settle(), log.take()), (1, Status::Done, "handle".into()));
    assert_eq!(rig.failures.take(), "");
}

#[test]
fn it_can_be_awaited_or_let_go() {
    let log = Log::default();
    finish(with!(log => {
        spawn(with!(log => { yield_now().await; log.push("detached") })).await.cancel_on_drop().detach();
        log.push(spawn(async { "awaited" }).await.cancel_on_drop().await.unwrap());
    }));
    assert_eq!(log.take(), "detached, awaited");
}

#[test]
fn its_priority_can_be_changed_before_and_after_it_has_started() {
    let mut rig = Rig::new();
    let priority = async || current().priority();
    let tasks = [rig.spawn_task(priority()), rig.send_spawner().spawn(priority).cancel_on_drop()];
    for task in &tasks {
        task.set_priority(Priority::Low);
    }
    rig.settle();
    assert_eq!(tasks.map(|mut task| task.try_join().unwrap().unwrap()), [Priority::Low; 2]);
}
