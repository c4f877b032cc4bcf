use crate::Instant;

/// Converts a time of the `instant` crate, for hosts that still use it. It errs on the early side.
/// It needs the feature `instant`.
///
/// ```
/// use fiberize::{Executor, Status, host::deadline_from};
/// use std::time::Duration;
///
/// let frame_end = instant::Instant::now() + Duration::from_millis(4);
/// assert_eq!(Executor::new().run_until(deadline_from(frame_end)), Status::Done);
/// ```
#[must_use]
pub fn deadline_from(when: instant::Instant) -> Instant {
    // On wasm the two types share no origin. A time that has passed becomes the present, which as a deadline has too.
    let ours = Instant::now();
    let theirs = instant::Instant::now();
    ours + when.saturating_duration_since(theirs)
}
