//! The alarm of a target that cannot have one.

use std::task::Waker;

use crate::platform::Instant;

pub(crate) enum Alarm {}

impl Alarm {
    pub(crate) const EXISTS: bool = false;

    pub(crate) fn set(_due: Instant, _waker: Waker) -> Option<Self> {
        None
    }

    pub(crate) fn is_punctual(&self) -> bool {
        match *self {}
    }

    pub(crate) fn was_lost_in_a_fork(&self) -> bool {
        match *self {}
    }
}
