//! A time limit on an ask, which works on any thread and under any executor.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_lite::future::{or, yield_now};

use super::AskError;
use super::gate::Gate;
use crate::kernel::ext::{Handle, RemoteHandle, Timer};
use crate::platform::Alarm;
use crate::time::sleep;
use crate::util::waker_fn;
use crate::{Builder, Instant, Priority};

/// One setting of the timer.
#[derive(Default)]
struct Timing {
    has_ended: Gate,
    /// Written before the gate opens, which orders it.
    has_expired: AtomicBool,
}

impl Timing {
    fn expire(&self) {
        self.has_expired.store(true, Relaxed);
        self.has_ended.open();
    }
}

/// Ends its timing when it is dropped: to end the timer's fiber, or to tell the wait that the fiber has been cancelled.
struct EndOnDrop(Arc<Timing>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.has_ended.open();
    }
}

/// Gives `ask` at most `span`. Where there is neither a running fiber nor a thread for alarms, `fallback` keeps the time.
pub(super) async fn within<R>(
    span: Duration,
    fallback: impl FnOnce() -> Option<RemoteHandle>,
    ask: impl Future<Output = Result<R, AskError>>,
) -> Result<R, AskError> {
    let mut fallback = Some(fallback);
    let mut timing = EndOnDrop(Arc::default());
    let mut _alarm = expire_after(span, &timing.0, || fallback.take()?());
    let timed_out = async {
        loop {
            timing.0.has_ended.wait().await;
            if timing.0.has_expired.load(Relaxed) {
                return Err(AskError::Timeout);
            }
            // The timer's executor has gone, and with it the knowledge of how much time is left.
            yield_now().await;
            timing = EndOnDrop(Arc::default());
            _alarm = expire_after(span, &timing.0, || fallback.take()?());
        }
    };
    or(ask, timed_out).await
}

fn expire_after(
    span: Duration,
    timing: &Arc<Timing>,
    fallback: impl FnOnce() -> Option<RemoteHandle>,
) -> Option<Alarm> {
    if Timer::try_now().is_some() {
        start_timer(&Handle::current("an ask was awaited", "await it in one"), span, EndOnDrop(timing.clone()));
        return None;
    }
    let ringing = timing.clone();
    let alarm = Alarm::set(Instant::now().checked_add(span)?, waker_fn(move || ringing.expire()));
    if alarm.is_none() {
        let executor = fallback()?;
        let timing = EndOnDrop(timing.clone());
        executor.post(Priority::Normal, Box::new(move |executor| start_timer(executor, span, timing)));
    }
    alarm
}

fn start_timer(executor: &Handle, span: Duration, timing: EndOnDrop) {
    let limit = sleep(span);
    let timer = async move {
        let expiry = async {
            limit.await;
            timing.0.expire();
        };
        or(timing.0.has_ended.wait(), expiry).await;
        drop(timing);
    };
    Builder::new().priority(Handle::current_priority()).spawn_on(&executor.clone().into_spawner(), timer).detach();
}
