use tracing::span::EnteredSpan;
use tracing::{debug_span, trace, trace_span};

use super::{Event, Observation};

/// An observer that reports to the `tracing` crate, under the target `fiberize`. It needs the feature `tracing`.
///
/// A slice is a `DEBUG` span, a turn is a `TRACE` span inside it, and a syscall is a `TRACE` event. So a fiber's own
/// events carry its id and name. A slice has no parent, so no fiber falls under a span of the host's.
///
/// A span keeps the parent that it was made under. So make a child's span inside the child, or give it `parent: None`:
/// one that is made for `instrument` before the `spawn` names the turn of the spawning fiber. Syscalls name their own fiber.
///
/// ```
/// let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).finish();
/// let _subscribed = tracing::subscriber::set_default(subscriber);
///
/// let mut executor = fiberize::Executor::builder().observe(fiberize::inspect::to_tracing()).build();
/// let span = executor.block_on(async { tracing::Span::current() });
/// assert_eq!(span.metadata().unwrap().name(), "fiber");
/// ```
pub fn to_tracing() -> impl FnMut(&Observation<'_>) {
    let mut entered: Vec<EnteredSpan> = Vec::new();
    move |seen| match seen.event {
        Event::SliceBegan { .. } => {
            // A hook's panic may have cut the last slice short.
            while entered.pop().is_some() {}
            entered.push(debug_span!(target: "fiberize", parent: None, "slice", executor = seen.executor).entered());
        }
        Event::TurnBegan { fiber } => {
            entered.push(trace_span!(target: "fiberize", "fiber", id = %fiber.id(), name = fiber.name()).entered());
        }
        Event::Syscall { fiber, call, site, .. } => trace!(target: "fiberize", fiber = %fiber.id(), %call, %site),
        Event::StepEnded { .. } => {}
        Event::TurnEnded { .. } | Event::SliceEnded { .. } => drop(entered.pop()),
    }
}
