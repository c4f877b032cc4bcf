//! What `drive` needs of an async host of which it knows nothing. The alarm's thread supplies it.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::{Poll, Wake};
use std::time::Duration;

use crate::Status;
use crate::kernel::ext::{Driver, SliceOptions};
use crate::platform::{Alarm, Instant, Lock, StoredWaker};

/// Long enough for the poll that sets the alarm to return first, and so short that no timer of the system's is used.
const MOMENT: Duration = Duration::from_micros(10);

/// Lets the host run out of work, and so poll for I/O. A task that wakes itself would not: tokio, for one, polls it
/// 61 times before it looks at its sockets.
pub(super) async fn turn() {
    sleep(MOMENT).await;
}

pub(super) async fn sleep(span: Duration) {
    let Some(due) = Instant::now().checked_add(span) else { return pending().await };
    let chime = Arc::new(Chime(Lock::new(None)));
    let (mut alarm, mut is_first_poll) = (None::<Alarm>, true);
    poll_fn(|cx| {
        let sleeper = StoredWaker::new(cx.waker());
        let earlier = chime.0.lock().replace(sleeper);
        if !std::mem::take(&mut is_first_poll) && earlier.is_none() {
            return Poll::Ready(());
        }
        if alarm.as_ref().is_none_or(Alarm::was_lost_in_a_fork) {
            alarm = Alarm::set(due, chime.clone().into());
        }
        // Without the thread, all that is left is to keep asking.
        if alarm.is_none() {
            chime.wake_by_ref();
        }
        Poll::Pending
    })
    .await;
}

/// The sleeper, until the alarm rings.
struct Chime(Lock<Option<StoredWaker>>);

impl Wake for Chime {
    fn wake(self: Arc<Self>) {
        let sleeper = self.0.lock().take();
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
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
