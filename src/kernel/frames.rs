//! Which slices begin a frame, and so end the waits of `next_frame`.

use std::time::Duration;

use crate::platform::Instant;

/// The length of a frame where the host has none of its own.
const PERIOD: Duration = Duration::from_nanos(1_000_000_000 / 60);

/// Whether a slice begins a frame, and what its status says of fibers that wait for the next.
#[derive(Clone, Copy)]
pub enum Frames {
    /// Begins one, and asks for the next a period later. This is how a host's own calls run.
    EachSlice,
    /// Begins one if a period has passed since the last, and asks for the next when one will have.
    Paced,
    /// Begins one, and asks for the next at once, since its driver waits for real frames.
    New,
    /// As `New`, but it begins none.
    Within,
    /// Neither begins one nor asks for one.
    Withheld,
}

/// When the latest frame began and the latest slice ended, by the clock that deadlines follow.
#[derive(Default)]
pub struct FramePace {
    frame_began: Option<Instant>,
    slice_ended: Option<Instant>,
}

impl FramePace {
    /// Returns whether the slice that begins `now` begins a frame.
    pub fn begin_slice(&mut self, frames: Frames, now: Instant) -> bool {
        let is_new_frame = match frames {
            Frames::EachSlice | Frames::New => true,
            // A manual clock stands still while its driver sleeps, and so would never reach the next frame.
            Frames::Paced => self.time_left(now).is_zero() || self.slice_ended == Some(now),
            Frames::Within | Frames::Withheld => false,
        };
        if is_new_frame {
            self.frame_began = Some(now);
        }
        is_new_frame
    }

    pub fn end_slice(&mut self, now: Instant) {
        self.slice_ended = Some(now);
    }

    /// How long a host whose fibers wait for a frame may sleep. `None` if such fibers set no limit.
    pub fn wait(&self, frames: Frames, now: Instant) -> Option<Duration> {
        match frames {
            Frames::EachSlice | Frames::Paced => Some(self.time_left(now)),
            Frames::New | Frames::Within => Some(Duration::ZERO),
            Frames::Withheld => None,
        }
    }

    fn time_left(&self, now: Instant) -> Duration {
        self.frame_began.map_or(Duration::ZERO, |began| PERIOD.saturating_sub(now.saturating_duration_since(began)))
    }
}
