//! A time limit on an ask, which works on any thread and under any executor.

use std::time::Duration;

use futures_lite::future::or;

use super::AskError;
use super::gate::Gate;
use crate::kernel::ext::{Handle, RemoteHandle, Timer};
use crate::platform::Alarm;
use crate::time::sleep;
use crate::util::waker_fn;
use crate::{Builder, Instant, Priority};

/// Opens its gate when it is dropped: to end the timer's fiber, or the wait if that fiber is cancelled.
struct OpenOnDrop(Gate);

impl Drop for OpenOnDrop {
    fn drop(&mut self) {
        self.0.open();
    }
}

/// Gives `ask` at most `span`. Where there is neither a running fiber nor a thread for alarms, `fallback` keeps the time.
pub(super) async fn within<R>(
    span: Duration,
    fallback: impl FnOnce() -> Option<RemoteHandle>,
    ask: impl Future<Output = Result<R, AskError>>,
) -> Result<R, AskError> {
    let time_up = OpenOnDrop(Gate::default());
    let _alarm = open_after(span, &time_up.0, fallback);
    let timed_out = async {
        time_up.0.wait().await;
        Err(AskError::Timeout)
    };
    or(ask, timed_out).await
}

fn open_after(span: Duration, gate: &Gate, fallback: impl FnOnce() -> Option<RemoteHandle>) -> Option<Alarm> {
    if Timer::try_now().is_some() {
        start_timer(&Handle::current("an ask was awaited", "await it in one"), span, OpenOnDrop(gate.clone()));
        return None;
    }
    let ringing = gate.clone();
    let alarm = Alarm::set(Instant::now().checked_add(span)?, waker_fn(move || ringing.open()));
    if alarm.is_none() {
        let opener = OpenOnDrop(gate.clone());
        fallback()?.post(Priority::Normal, Box::new(move |executor| start_timer(executor, span, opener)));
    }
    alarm
}

fn start_timer(executor: &Handle, span: Duration, opener: OpenOnDrop) {
    let limit = sleep(span);
    let timer = async move { or(opener.0.wait(), limit).await };
    Builder::new().priority(Handle::current_priority()).spawn_on(&executor.clone().into_spawner(), timer).detach();
}
