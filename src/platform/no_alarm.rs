//! The alarm of a target that cannot have one.

use std::task::Waker;

use crate::platform::Instant;

pub(crate) enum Alarm {}

impl Alarm {
    pub(crate) const EXISTS: bool = false;

    pub(crate) fn set(_due: Instant, _waker: Waker) -> Option<Self> {
        None
    }
}
