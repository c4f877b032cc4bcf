use fiberize::block_on;
use fiberize::compute::unblock;
use futures_lite::future::poll_once;

use crate::{Data, model};

#[test]
fn the_result_races_the_wait_and_publishes_what_came_before() {
    model(|| {
        let data = Data::default();
        let written = data.clone();
        block_on(unblock(move || written.write(1)));
        assert_eq!(data.read(), 1);
    });
}

#[test]
fn the_result_races_a_drop_and_is_never_dropped_by_the_waiter() {
    struct Output(loom::thread::ThreadId);

    impl Drop for Output {
        fn drop(&mut self) {
            // The library discards a destructor's panic, so this ends the process instead.
            if loom::thread::current().id() == self.0 {
                std::process::abort();
            }
        }
    }

    model(|| {
        let waiter = loom::thread::current().id();
        let call = unblock(move || Output(waiter));
        if let Some(output) = block_on(poll_once(call)) {
            std::mem::forget(output);
        }
    });
}
