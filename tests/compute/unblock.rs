//! A blocking call on a helper thread.

use std::sync::mpsc;
use std::thread;

use fiberize::compute::{is_cancelled, unblock};
use fiberize::sim::Sim;
use fiberize::{Status, block_on};

use crate::support::{Rig, Tally, on_drop, panic_of, poll_with, was_cancelled};

#[test]
fn the_result_or_the_panic_comes_back_from_another_thread() {
    let (thread, was_cancelled) = block_on(unblock(|| (thread::current().id(), is_cancelled())));
    assert!(thread != thread::current().id() && !was_cancelled && !is_cancelled());
    assert_eq!(panic_of(|| block_on(unblock(|| panic!("in the call")))), "in the call");
}

#[test]
fn a_cancel_returns_at_once_and_the_call_sees_it_and_drops_its_own_result() {
    let (mut rig, (events, seen)) = (Rig::new(), mpsc::channel());
    let mut job = rig.spawn(unblock(move || {
        events.send(thread::current().id()).unwrap();
        while !is_cancelled() {
            thread::yield_now();
        }
        on_drop(move || events.send(thread::current().id()).unwrap())
    }));
    rig.settle();
    let helper = seen.recv().unwrap();
    job.cancel();
    assert!(rig.settle() == Status::Done && was_cancelled(&mut job));
    assert_eq!(seen.recv().unwrap(), helper);
}

#[test]
fn a_result_that_was_ready_but_not_read_is_dropped_on_a_helper_too() {
    let ((dropped, seen), (go, may_go), wakes) = (mpsc::channel(), mpsc::channel(), Tally::default());
    let mut call = unblock(move || {
        may_go.recv().unwrap();
        on_drop(move || dropped.send(thread::current().id()).unwrap())
    });
    assert!(poll_with(&mut call, &wakes.waker()).is_pending());
    go.send(()).unwrap();
    while wakes.get() == 0 {
        thread::yield_now();
    }
    drop(call);
    assert_ne!(seen.recv().unwrap(), thread::current().id());
}

#[test]
fn the_simulator_makes_the_call_itself() {
    Sim::exhaustive(1).check(async || assert_eq!(unblock(|| thread::current().id()).await, thread::current().id()));
}
