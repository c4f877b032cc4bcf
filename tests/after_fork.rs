//! The alarm's thread in the child of a `fork`. Only the calling thread survives one, so this has a process of its own.

#[cfg(unix)]
#[allow(unsafe_code)]
fn main() {
    use std::time::Duration;

    use fiberize::{Executor, time::sleep};

    /// It never ends unless the alarm rings.
    fn sleep_under_drive() {
        let mut executor = Executor::new();
        let nap = executor.spawn(sleep(Duration::from_millis(5)));
        futures_lite::future::block_on(executor.drive(Duration::from_millis(1), nap)).unwrap();
    }

    // A test runner asks for the names of the tests, and is told in the harness's format.
    if std::env::args().any(|argument| argument == "--list") {
        if !std::env::args().any(|argument| argument == "--ignored") {
            println!("the_alarm_rings_in_the_child_of_a_fork: test");
        }
        return;
    }
    sleep_under_drive();
    // SAFETY: the only other thread is the alarm's, and the child uses only the allocator and the library.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: the signal ends a child that hangs.
        unsafe { libc::alarm(60) };
        return sleep_under_drive();
    }
    let mut status = -1;
    // SAFETY: `status` is a place that the call may write.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0, "the child hung or panicked");
    sleep_under_drive();
}

/// There is no `fork` here.
#[cfg(not(unix))]
fn main() {}
