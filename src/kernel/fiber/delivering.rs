//! A fiber that has no handle, and passes on its own outcome.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::{Body, BoxedBody, Coroutine, Fiber, FiberId, Identity, JoinError, Priority, SpawnOptions, Stage};
use crate::kernel::record::{FiberRef, Flags};
use crate::kernel::remote::{FiberShared, Inbox, RemoteFiber};
use crate::kernel::state::Kernel;

pin_project! {
    pub(in crate::kernel) struct WithCallback<F: Future, R> {
        #[pin]
        stage: Stage<F>,
        callback: Option<R>,
    }
}

/// Enough of a finished fiber to name it in a report, at no cost if there is none.
#[derive(Clone)]
pub(crate) struct ExitInfo {
    pub(in crate::kernel) handle: Option<Fiber>,
    pub(in crate::kernel) id: FiberId,
    pub(in crate::kernel) site: &'static Location<'static>,
    pub(in crate::kernel) priority: Priority,
    /// Whom its unread failure fails in turn.
    pub(in crate::kernel) parent: Option<RemoteFiber>,
}

impl ExitInfo {
    pub(in crate::kernel) fn to_handle(&self, inbox: &Arc<Inbox>) -> Fiber {
        let identity = Identity { id: self.id, name: None, site: self.site, priority: self.priority };
        self.handle
            .clone()
            .unwrap_or_else(|| Fiber::new(FiberShared::new(inbox.clone(), None, Some(Box::new(identity)))))
    }
}

impl<F: Future, R: FnOnce(Result<F::Output, JoinError>, ExitInfo)> WithCallback<F, R> {
    pub(super) fn new(future: F, callback: R) -> Self {
        Self { stage: Stage::Running { future }, callback: Some(callback) }
    }
}

impl Kernel {
    /// Starts a fiber that gives its outcome to `callback`, once it has finished, between turns.
    #[inline(always)]
    pub(in crate::kernel) fn spawn_with_callback<F: Future + 'static>(
        &self,
        future: F,
        callback: impl FnOnce(Result<F::Output, JoinError>, ExitInfo) + 'static,
        mut options: SpawnOptions,
        parent: Option<FiberRef>,
    ) -> FiberRef {
        self.spawn(Some(BoxedBody::new(WithCallback::new(future, callback))), &mut options, parent, Flags::HAS_CALLBACK)
    }
}

impl<F: Future, R> Coroutine for WithCallback<F, R> {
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

impl<F: Future, R: FnOnce(Result<F::Output, JoinError>, ExitInfo)> Body for WithCallback<F, R> {
    type Output = ();

    fn deliver(self: Pin<&mut Self>, result: Result<(), JoinError>, exit_info: ExitInfo) {
        let this = self.project();
        let callback = this.callback.take().expect("a fiber finishes once");
        callback(result.map(|()| this.stage.output()), exit_info);
    }
}
