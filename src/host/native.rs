//! What `drive` needs of an async host of which it knows nothing. The alarm's thread supplies it.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use crate::Status;
use crate::kernel::ext::{Driver, Terms};
use crate::platform::{Alarm, Instant, Lock};

/// Long enough for the poll that sets the alarm to return first.
const MOMENT: Duration = Duration::from_micros(10);

/// Lets the host run out of work, and so poll for I/O. A task that wakes itself would not: tokio, for one, polls it
/// 61 times before it looks at its sockets.
pub(super) async fn turn() {
    sleep(MOMENT).await;
}

pub(super) async fn sleep(span: Duration) {
    let Some(due) = Instant::now().checked_add(span) else { return pending().await };
    let (chime, mut alarm) = (Arc::new(Chime(Lock::new(None))), None);
    poll_fn(|cx| {
        let has_rung = chime.0.lock().replace(cx.waker().clone()).is_none();
        if alarm.is_some() {
            return if has_rung { Poll::Ready(()) } else { Poll::Pending };
        }
        // Without the thread, all that is left is to keep asking.
        if alarm.insert(Alarm::set(due, chime.clone().into())).is_none() {
            chime.wake_by_ref();
        }
        Poll::Pending
    })
    .await;
}

/// The sleeper, until the alarm rings.
struct Chime(Lock<Option<Waker>>);

impl Wake for Chime {
    fn wake(self: Arc<Self>) {
        let sleeper = self.0.lock().take();
        sleeper.into_iter().for_each(Waker::wake);
    }
}

/// A panic unwinds here, or ends the process.
pub(super) fn run_slice(driver: &mut Driver<'_>, budget: Duration, terms: Terms) -> Option<Status> {
    Some(driver.run_for(budget, terms))
}
