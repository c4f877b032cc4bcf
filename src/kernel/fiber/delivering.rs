//! A fiber that has no handle, and passes on its own outcome.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::{Body, BoxedBody, Coroutine, Fiber, FiberId, Identity, JoinError, Origin, Priority, Stage};
use crate::kernel::record::{FiberRef, Flags};
use crate::kernel::remote::{FarRef, Inbox, Line};
use crate::kernel::state::Kernel;

pin_project! {
    pub(in crate::kernel) struct Delivering<F: Future, R> {
        #[pin]
        stage: Stage<F>,
        recipient: Option<R>,
    }
}

/// Enough of a finished fiber to name it in a report, at no cost if there is none.
#[derive(Clone)]
pub(crate) struct Epitaph {
    pub(in crate::kernel) handle: Option<Fiber>,
    pub(in crate::kernel) id: FiberId,
    pub(in crate::kernel) site: &'static Location<'static>,
    pub(in crate::kernel) priority: Priority,
    /// Whom its unread failure fails in turn.
    pub(in crate::kernel) parent: Option<FarRef>,
}

impl Epitaph {
    pub(in crate::kernel) fn to_handle(&self, inbox: &Arc<Inbox>) -> Fiber {
        let identity = Identity { id: self.id, name: None, site: self.site, priority: self.priority };
        self.handle.clone().unwrap_or_else(|| Fiber::new(Line::new(inbox.clone(), None, Some(Box::new(identity)))))
    }
}

impl<F: Future, R: FnOnce(Result<F::Output, JoinError>, Epitaph)> Delivering<F, R> {
    pub(super) fn new(future: F, recipient: R) -> Self {
        Self { stage: Stage::Running { future }, recipient: Some(recipient) }
    }
}

impl Kernel {
    /// Starts a fiber that gives its outcome to `recipient`, once it has finished, between turns.
    #[inline(always)]
    pub(in crate::kernel) fn spawn_delivering<F: Future + 'static>(
        &self,
        future: F,
        recipient: impl FnOnce(Result<F::Output, JoinError>, Epitaph) + 'static,
        mut origin: Origin,
        parent: Option<FiberRef>,
    ) -> FiberRef {
        self.spawn(Some(BoxedBody::new(Delivering::new(future, recipient))), &mut origin, parent, Flags::DELIVERS)
    }
}

impl<F: Future, R> Coroutine for Delivering<F, R> {
    #[inline]
    fn resume(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.project().stage.resume(cx)
    }

    fn clear(self: Pin<&mut Self>) {
        self.project().stage.clear();
    }

    fn needs_drop(&self) -> bool {
        self.stage.needs_drop()
    }
}

impl<F: Future, R: FnOnce(Result<F::Output, JoinError>, Epitaph)> Body for Delivering<F, R> {
    type Output = ();

    fn deliver(self: Pin<&mut Self>, verdict: Result<(), JoinError>, epitaph: Epitaph) {
        let this = self.project();
        let recipient = this.recipient.take().expect("a fiber finishes once");
        recipient(verdict.map(|()| this.stage.output()), epitaph);
    }
}
