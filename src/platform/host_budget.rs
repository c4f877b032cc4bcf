//! Without the feature `tokio`, no host's budget is known.

/// Runs `slice`.
#[inline(always)]
pub(crate) fn lift_host_budget<T>(slice: impl FnOnce() -> T) -> T {
    slice()
}
