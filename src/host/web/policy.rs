//! When the event loop runs a slice, and for how long.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures_lite::future::or;

use super::awake::must_stay_awake;
use super::event_loop::{animation_frame, idle_time, run_slice, sleep, turn};
use crate::host::drive::{self, wait_for_work};
use crate::kernel::ext::{Driver, SliceOptions};
use crate::{Priority, Status};

/// An idle page offers 50 ms at a time, which would be felt as lag in typing, and with one step more is a long task.
const LONGEST_IDLE_SLICE: Duration = Duration::from_millis(12);
/// Left of the idle time, for the last step.
const IDLE_MARGIN: Duration = Duration::from_millis(1);
/// The length of a slice when the page has no idle time to offer, or the host cannot tell.
const FALLBACK_SLICE: Duration = Duration::from_millis(2);
/// How long frames or idle time may stay away before work goes on without them.
const PATIENCE: Duration = Duration::from_millis(200);
const PATIENT_FRAMES: u32 = 12;

const URGENT_ONLY: SliceOptions = SliceOptions { lowest: Priority::Normal, ..SliceOptions::NEW_FRAME };

/// When an [attached](super::attach) executor runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Runs slices in the time that `requestIdleCallback` offers. Where that is absent, it runs them in macrotasks of 2
    /// ms.
    Idle {
        /// A page that is not idle for so long gives a slice of 2 ms anyway.
        max_wait: Duration,
    },
    /// `High` and `Normal` fibers in each animation frame, and all fibers in the idle time after it.
    /// [`next_frame`](crate::host::next_frame) resumes in the next animation frame.
    EachFrame {
        /// The time to take from each frame.
        budget: Duration,
        /// What to do when frames stop.
        when_hidden: WhenHidden,
    },
    /// As fast as possible, as [`Executor::drive`](crate::Executor::drive) does.
    Fastest {
        /// The work between two turns of the event loop.
        budget: Duration,
    },
}

/// What [`Policy::EachFrame`] does when animation frames stop, as they do in a hidden tab.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WhenHidden {
    /// Goes on with the work in macrotasks, after 200 ms. Only `next_frame` waits for frames to return.
    Continue,
    /// Everything waits for frames to return, at no cost. But while the executor has a node, its `High` fibers get a slice now
    /// and then, so that the node keeps its peers.
    Pause,
}

/// A slice was cut off by a panic.
struct Aborted;

impl Policy {
    pub(super) async fn serve<T>(self, mut driver: Driver<'_>) -> T {
        let Err(Aborted) = match self {
            Self::Idle { max_wait } => serve_when_idle(&mut driver, max_wait).await,
            Self::EachFrame { budget, when_hidden } => serve_each_frame(&mut driver, budget, when_hidden).await,
            Self::Fastest { budget } => {
                turn().await;
                return drive::serve(&mut driver, budget).await;
            }
        };
        pending().await
    }
}

async fn serve_when_idle(driver: &mut Driver<'_>, max_wait: Duration) -> Result<Infallible, Aborted> {
    loop {
        let budget = idle_budget(max_wait).await;
        if !slice(driver, budget, SliceOptions::USUAL)? {
            wait_for_work(driver).await;
        }
    }
}

async fn serve_each_frame(
    driver: &mut Driver<'_>,
    budget: Duration,
    when_hidden: WhenHidden,
) -> Result<Infallible, Aborted> {
    let mut has_work = true;
    let mut frames_without_idle_time = 0;
    loop {
        if !has_work {
            wait_for_work(driver).await;
        }
        let frame = async {
            animation_frame().await;
            Ok(())
        };
        let meanwhile = async {
            if has_work {
                let budget = idle_budget(PATIENCE).await;
                frames_without_idle_time = 0;
                slice(driver, budget, SliceOptions::WITHOUT_FRAMES)?;
            }
            stand_in_for_frames(driver, budget, when_hidden).await
        };
        or(frame, meanwhile).await?;
        // On a page that is never idle, `Low` would otherwise starve.
        frames_without_idle_time = if has_work { (frames_without_idle_time + 1) % (PATIENT_FRAMES + 1) } else { 0 };
        let options = if frames_without_idle_time == PATIENT_FRAMES { SliceOptions::NEW_FRAME } else { URGENT_ONLY };
        has_work = slice(driver, budget, options)?;
    }
}

/// Runs slices while the page gives no frames. It ends only if a slice aborts.
async fn stand_in_for_frames(
    driver: &mut Driver<'_>,
    budget: Duration,
    when_hidden: WhenHidden,
) -> Result<(), Aborted> {
    if when_hidden == WhenHidden::Pause {
        while must_stay_awake(driver.executor()) {
            sleep(PATIENCE).await;
            // A timer that is set from another's callback may be put off for a minute.
            turn().await;
            slice(driver, budget, SliceOptions { lowest: Priority::High, ..SliceOptions::WITHOUT_FRAMES })?;
        }
        return pending().await;
    }
    sleep(PATIENCE).await;
    loop {
        if !slice(driver, budget, SliceOptions::WITHOUT_FRAMES)? {
            wait_for_work(driver).await;
        }
        turn().await;
    }
}

async fn idle_budget(max_wait: Duration) -> Duration {
    let offer = idle_time(max_wait).await.filter(|offer| !offer.is_zero());
    offer.map_or(FALLBACK_SLICE, |offer| offer.saturating_sub(IDLE_MARGIN).min(LONGEST_IDLE_SLICE))
}

/// Runs one slice, and returns whether work is left.
fn slice(driver: &mut Driver<'_>, budget: Duration, options: SliceOptions) -> Result<bool, Aborted> {
    Ok(run_slice(driver, budget, options).ok_or(Aborted)? == Status::OutOfTime)
}
