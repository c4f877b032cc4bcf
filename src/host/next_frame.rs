use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::kernel::Call;
use crate::kernel::ext::{Coop, Timer};

/// Resumes in the host's next `run_until`, `run_for` or turn of `drive`: for work that is done once a frame.
///
/// Meanwhile the fiber counts as a timer that is already due. Dropping the future ends that.
///
/// ```
/// use fiberize::{Executor, host::next_frame};
/// use std::time::Duration;
///
/// let mut executor = Executor::new();
/// let fade = executor.spawn(next_frame());
/// executor.run_for(Duration::from_secs(1));
/// assert!(!fade.is_finished());
/// executor.run_for(Duration::from_secs(1));
/// assert!(fade.is_finished());
/// ```
///
/// # Panics
/// When awaited outside a fiber.
pub fn next_frame() -> NextFrame {
    NextFrame { began_in: None, timer: Timer::new(), coop: Coop::default() }
}

/// The future of [`next_frame`].
#[must_use = "futures do nothing unless awaited"]
pub struct NextFrame {
    began_in: Option<u64>,
    timer: Timer<u64>,
    coop: Coop,
}

impl Future for NextFrame {
    type Output = ();

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // Noted before the `Coop`, whose yield may already be the wait.
        let frame = *self.began_in.get_or_insert_with(Timer::frame);
        ready!(self.coop.poll_charge_wait(Call::NextFrame, cx.waker(), || Timer::frame() != frame));
        Coop::noting_wait(Call::NextFrame, self.timer.poll(frame, cx.waker()))
    }
}

impl fmt::Debug for NextFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NextFrame").finish_non_exhaustive()
    }
}
