use std::time::Duration;

use crate::Instant;

/// Turns a frame rate into deadlines that leave the host its margin.
///
/// ```
/// use fiberize::{Executor, Instant, host::Pacer};
///
/// let (mut executor, pacer) = (Executor::new(), Pacer::new(60.0));
/// let frame_began = Instant::now();
/// // Update and draw, and then:
/// executor.run_until(pacer.deadline(frame_began));
/// assert_eq!(pacer.deadline(frame_began) + pacer.period() / 4, frame_began + pacer.period());
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pacer {
    period: Duration,
    margin: Duration,
}

impl Pacer {
    /// A pacer whose margin is a quarter of a frame.
    ///
    /// # Panics
    /// Unless the rate is between one frame an hour and a million a second.
    #[track_caller]
    pub fn new(frames_per_second: f64) -> Self {
        assert!(
            (1.0 / 3600.0..=1e6).contains(&frames_per_second),
            "{frames_per_second} frames a second is no frame rate; give one such as 60.0"
        );
        let period = Duration::from_secs_f64(1.0 / frames_per_second);
        Self { period, margin: period / 4 }
    }

    /// Sets the time kept at the end of each frame, for presenting it and for one step's overshoot.
    /// With a margin of a whole frame or more, fibers get one step a frame.
    #[must_use]
    pub fn margin(self, margin: Duration) -> Self {
        Self { margin, ..self }
    }

    /// The length of a frame.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// When fibers must stop, in the frame that began at `frame_began`.
    #[must_use]
    pub fn deadline(&self, frame_began: Instant) -> Instant {
        frame_began + self.period.saturating_sub(self.margin)
    }
}
