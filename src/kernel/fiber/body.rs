//! A fiber's code.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::{ExitInfo, Fiber, JoinError};
use crate::kernel::remote::Requests;

pub(in crate::kernel) trait Coroutine {
    /// Runs the code. On `Ready`, its output is kept inside.
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()>;

    /// Drops the code's state, or its output.
    fn clear(self: Pin<&mut Self>);

    /// Whether it holds code or an output that has a destructor.
    fn needs_drop(&self) -> bool;
}

/// A coroutine that the kernel owns. Its outcome leaves by one of these two ways.
pub(in crate::kernel) trait Body: Coroutine {
    type Output;

    /// For a claimed fiber: called by its handle.
    fn output(self: Pin<&mut Self>) -> Self::Output {
        unreachable!("a fiber that delivers has no claim on it")
    }

    /// For a fork that is away. Returns the fiber that has its work, if that is on another executor.
    fn forward(self: Pin<&mut Self>, _wish: Requests) -> Option<Fiber> {
        None
    }

    /// For a fiber that delivers: called once it has finished.
    fn deliver(self: Pin<&mut Self>, _verdict: Result<(), JoinError>, _epitaph: ExitInfo) {}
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

impl<F: Future> Coroutine for Stage<F> {
    #[inline]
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

    fn needs_drop(&self) -> bool {
        match self {
            Self::Running { .. } => std::mem::needs_drop::<F>(),
            Self::Returned { .. } => std::mem::needs_drop::<F::Output>(),
            Self::Empty => false,
        }
    }
}

impl<F: Future> Body for Stage<F> {
    type Output = F::Output;

    #[inline]
    fn output(self: Pin<&mut Self>) -> F::Output {
        match self.project_replace(Self::Empty) {
            OwnedStage::Returned { output } => output,
            OwnedStage::Running { .. } | OwnedStage::Empty => unreachable!("a fiber that finished well has an output"),
        }
    }
}
