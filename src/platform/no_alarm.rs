//! The alarm of a target that cannot have one.

use std::sync::atomic::AtomicBool;

use crate::platform::Instant;

pub(crate) enum Alarm {}

impl Alarm {
    pub(crate) fn new() -> Option<Self> {
        None
    }

    pub(crate) fn flag(&self) -> &'static AtomicBool {
        match *self {}
    }

    pub(crate) fn arm(&self, _due: Instant) -> bool {
        match *self {}
    }

    pub(crate) fn disarm(&self) {
        match *self {}
    }
}
