use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use crate::kernel::Call;
use crate::kernel::ext::{Coop, Handle, Timer};

/// Resumes in the next frame, before the other fibers of its priority: for work that is done once a frame.
///
/// Each `run_until` or `run_for` is a frame, unless the host calls [`begin_frame`](crate::Executor::begin_frame). Meanwhile
/// the wait counts as a timer that is due a sixtieth of a second after the frame began. `block_on`, `drive` and cores begin
/// frames at that rate.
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
        let frame = *self.began_in.get_or_insert_with(Timer::frame);
        if self.coop.is_new() && Handle::simulator().is_none() {
            // The wait suspends the fiber in any case. A yield would put it behind the others, where it could miss frames.
            _ = self.coop.poll_proceed(Call::NextFrame, Waker::noop());
            self.coop = Coop::suspended();
        } else {
            ready!(self.coop.poll_charge_wait(Call::NextFrame, cx.waker(), || Timer::frame() != frame));
        }
        Coop::noting_wait(Call::NextFrame, self.timer.poll(frame, cx.waker()))
    }
}

impl fmt::Debug for NextFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NextFrame").finish_non_exhaustive()
    }
}
