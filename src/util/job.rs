//! Long work as a closure that does one item of it at each call.

use std::task::{Context, Waker};

use crate::platform::unwind;

/// Does one item of work each time that it is called, and returns false once there was none left.
pub(crate) type Job = Box<dyn FnMut() -> bool>;

/// Makes a job that calls `visit` with each of `items`.
pub(crate) fn for_each<I: IntoIterator>(items: I, mut visit: impl FnMut(I::Item)) -> impl FnMut() -> bool {
    let mut items = items.into_iter();
    move || {
        let Some(item) = items.next() else { return false };
        visit(item);
        true
    }
}

/// Makes a job of `work`, which yields between its items and waits for nothing.
pub(crate) fn from_future<F: Future<Output = ()>>(work: F) -> impl FnMut() -> bool {
    let mut work = Some(Box::pin(work));
    move || {
        // It is taken out for the poll, because a future that has panicked must not be polled again.
        let Some(mut unfinished) = work.take() else { return false };
        if unfinished.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            work = Some(unfinished);
        }
        work.is_some()
    }
}

/// Does every item of `job` now, and then passes on the first panic among them.
pub(crate) fn finish(mut job: impl FnMut() -> bool) {
    unwind::postpone(|| while unwind::call_out(&mut job).unwrap_or(true) {});
}

#[cfg(all(test, not(any(loom, target_family = "wasm"))))]
mod tests {
    use std::cell::Cell;

    use futures_lite::future::yield_now;

    use super::*;

    #[test]
    fn a_panic_costs_one_item_and_is_passed_on_after_the_last() {
        let mut seen = Vec::new();
        let visit = |number| {
            assert_ne!(number, 2);
            seen.push(number);
        };
        assert!(unwind::catch(|| finish(for_each(1..=4, visit))).is_err());
        assert_eq!(seen, [1, 3, 4]);
    }

    #[test]
    fn a_future_does_one_item_at_each_call_and_none_after_a_panic() {
        let items = Cell::new(0);
        let mut job = from_future(async {
            items.set(1);
            yield_now().await;
            panic!("the second item");
        });
        assert!(job() && items.get() == 1);
        assert!(unwind::catch(&mut job).is_err());
        assert!(!job());
    }
}
