//! What `drive` needs of an async host of which it knows nothing. The alarm's thread supplies it.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Wake};
use std::time::Duration;

use crate::Status;
use crate::kernel::ext::{Driver, SliceOptions};
use crate::platform::{Alarm, Instant, StoredWaker};
use crate::util::WakerSlot;

/// Long enough for the poll that sets the alarm to return first, and so short that no timer of the system's is used.
const MOMENT: Duration = Duration::from_micros(10);

/// Lets the host run out of work, and so poll for I/O. A task that wakes itself would not: tokio, for one, polls it
/// 61 times before it looks at its sockets.
pub(super) async fn turn() {
    sleep(MOMENT).await;
}

pub(super) async fn sleep(span: Duration) {
    let Some(due) = Instant::now().checked_add(span) else { return pending().await };
    let sleeper = Arc::new(Sleeper::default());
    let mut alarm = None::<Alarm>;
    poll_fn(|cx| {
        sleeper.waker.register(StoredWaker::new(cx.waker()));
        if sleeper.is_due.load(Relaxed) {
            sleeper.waker.take();
            return Poll::Ready(());
        }
        if alarm.as_ref().is_none_or(Alarm::was_lost_in_a_fork) {
            alarm = Alarm::set(due, sleeper.clone().into());
        }
        // Without the alarm's thread, all that is left is to end the sleep early, so that the caller asks again.
        if alarm.is_none() {
            sleeper.wake_by_ref();
        }
        Poll::Pending
    })
    .await;
}

/// What the alarm wakes.
#[derive(Default)]
struct Sleeper {
    is_due: AtomicBool,
    waker: WakerSlot,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.is_due.store(true, Relaxed);
        self.waker.wake();
    }
}

/// A panic unwinds here, or ends the process.
pub(super) fn run_slice(driver: &mut Driver<'_>, budget: Duration, options: SliceOptions) -> Option<Status> {
    Some(driver.run_for(budget, options))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::platform::alarm_tests;
    use crate::{Executor, checkpoint};

    #[test]
    fn drive_never_waits_for_a_timer_of_the_systems_between_its_budgets() {
        alarm_tests::make_timed_waits_endless();
        let mut executor = Executor::new();
        let busy = async {
            loop {
                checkpoint().await;
            }
        };
        executor.spawn(busy).detach();
        let mut polls = 0;
        let stop = poll_fn(|_| {
            polls += 1;
            if polls == 100 { Poll::Ready(()) } else { Poll::Pending }
        });
        futures_lite::future::block_on(executor.drive(Duration::from_micros(500), stop));
        assert!(executor.totals().slices >= 50);
    }
}
