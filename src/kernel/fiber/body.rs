//! A fiber's code with its type erased.

use std::any::Any;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::JoinError;
use crate::kernel::store::Pooled;

pub(in crate::kernel) type BoxedBody = Pin<Pooled<dyn Body>>;

pub(in crate::kernel) trait Coroutine {
    /// Runs the code. On `Ready`, its output is kept inside.
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()>;

    /// Drops the code's state, or its output.
    fn clear(self: Pin<&mut Self>);
}

/// A coroutine that the kernel owns. Its outcome leaves by one of these two ways.
pub(in crate::kernel) trait Body: Coroutine {
    /// For a claimed fiber: moves the output into `place`, an `Option` of its type.
    fn move_output(self: Pin<&mut Self>, _place: &mut dyn Any) {}

    /// For a fiber that delivers: called once it has finished.
    fn deliver(self: Pin<&mut Self>, _verdict: Result<(), JoinError>) {}
}

pin_project! {
    #[project = StageRef]
    #[project_replace = OwnedStage]
    pub(in crate::kernel) enum Stage<F: Future> {
        Running { #[pin] future: F },
        Returned { output: F::Output },
        Empty,
    }
}

impl<F: Future> Stage<F> {
    pub(in crate::kernel) fn take_output(self: Pin<&mut Self>) -> Option<F::Output> {
        match self.project_replace(Self::Empty) {
            OwnedStage::Returned { output } => Some(output),
            OwnedStage::Running { .. } | OwnedStage::Empty => None,
        }
    }
}

impl<F: Future> Coroutine for Stage<F> {
    fn resume(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let StageRef::Running { future } = self.as_mut().project() {
            let output = ready!(future.poll(cx));
            self.set(Self::Returned { output });
        }
        Poll::Ready(())
    }

    fn clear(mut self: Pin<&mut Self>) {
        self.set(Self::Empty);
    }
}

impl<F: Future + 'static> Body for Stage<F> {
    fn move_output(self: Pin<&mut Self>, place: &mut dyn Any) {
        if let Some(place) = place.downcast_mut() {
            *place = self.take_output();
        }
    }
}
