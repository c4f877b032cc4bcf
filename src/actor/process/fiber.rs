//! An actor's fiber: its start, and what is done around each poll of its body.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::local::{LocalExtra, LocalState};
use super::thread_bound::ThreadBound;
use super::{Action, Process, Shared, shared_queue, teardown};
use crate::Priority;
use crate::actor::exit::sealed::Key;
use crate::actor::promise::{self, WaitEdge};
use crate::actor::{ActorId, AnyPid, AskError, Exit, IntoExit, Mailbox, Pid, Promise};
use crate::kernel::ext::{self, Handle, LocalFiber, RemoteHandle, SpawnOptions};
use crate::platform::unwind::Contained;
use crate::platform::{Lock, per_thread};
use crate::util::{self, boxing_if_large, job};

per_thread! {
    /// The actor whose body is being polled. It is empty again before the thread exits.
    static RUNNING: ManuallyDrop<Cell<Option<AnyPid>>> = ManuallyDrop::new(Cell::new(None));
}

/// Lends the actor whose body is being polled, if there is one. `use_it` must run no user code.
#[inline]
pub(in crate::actor) fn running_actor<T>(use_it: impl FnOnce(&AnyPid) -> T) -> Option<T> {
    let actor = RUNNING.with(|running| running.take())?;
    let outcome = use_it(&actor);
    RUNNING.with(|running| running.set(Some(actor)));
    Some(outcome)
}

/// An actor that can be tied and sent to, but has no fiber yet. Dropped, it ends as killed.
pub(in crate::actor) struct Unstarted<M: 'static> {
    actor: Option<Pid<M>>,
    is_bounded: bool,
}

impl<M: 'static> Unstarted<M> {
    pub(in crate::actor) fn new(
        executor: RemoteHandle,
        priority: Priority,
        capacity: Option<usize>,
        traps_exits: bool,
    ) -> (Self, Pid<M>) {
        let process = Process {
            id: ActorId::new(),
            executor,
            priority,
            local: ThreadBound::empty(),
            shared: Lock::new(Shared { traps_exits, ..Shared::default() }),
            must_lock: capacity.is_some().into(),
            has_pending_work: false.into(),
            wait_nodes: 0.into(),
            new_queue: shared_queue::new_queue::<M>,
        };
        if capacity.is_some() {
            process.queue_of(&mut process.shared.lock()).room = capacity;
        }
        #[allow(unsafe_code)]
        // SAFETY: the process was made for `M` just now. Only `start_remotely` starts it on another thread, and needs `M: Send`.
        let actor = unsafe { Pid::assume(AnyPid::new(process)) };
        (Self { actor: Some(actor.clone()), is_bounded: capacity.is_some() }, actor)
    }

    /// Starts the actor's fiber on `executor`, which is the one that `new` was given.
    pub(in crate::actor) fn start<R: IntoExit>(
        mut self,
        executor: &Handle,
        spawn_options: SpawnOptions,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static,
    ) {
        let actor = self.actor.take().expect("only this takes it");
        let mailbox = Mailbox::new(actor.clone());
        let fiber = spawn_fiber(&actor, executor, spawn_options, async move { body(mailbox).await.reason(Key(())) });
        fiber.label_as_actor();
        let process = actor.process();
        process.local.fill(LocalState::new(fiber, self.is_bounded));
        // A thread that ends the actor too late for this to see it posts a cancel, which comes after this.
        if process.must_lock.load(Relaxed) && !process.is_alive() {
            actor.perform_locally(Action::Cancel);
        }
        executor.announce_spawn();
    }

    /// Has the actor's executor, which may be on another thread, call `start`.
    pub(in crate::actor) fn start_remotely<R: IntoExit>(
        self,
        spawn_options: SpawnOptions,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + Send + 'static,
    ) where
        M: Send,
    {
        let executor = self.actor.as_ref().expect("only `start` takes it").process().executor.clone();
        // A tuple fixes the order of dropping: a job that never runs drops the body before the actor ends.
        let captured = (Contained::new(body), self);
        executor.post(
            spawn_options.root_priority(),
            Box::new(move |executor| {
                let (body, unstarted) = { captured };
                unstarted.start(executor, spawn_options, body.into_inner());
            }),
        );
    }
}

#[inline]
fn spawn_fiber<M: 'static, F: Future<Output = Exit> + 'static>(
    actor: &Pid<M>,
    executor: &Handle,
    options: SpawnOptions,
    body: F,
) -> LocalFiber {
    let finishing = actor.clone();
    let on_exit = |result: Result<(), _>, exit_info| teardown::begin(finishing, result.err(), Some(exit_info));
    let actor = Cell::new(Some((**actor).clone()));
    boxing_if_large!(body: F => executor.spawn_with(options, ActorFuture { actor, body }, on_exit))
}

impl<M> Drop for Unstarted<M> {
    fn drop(&mut self) {
        if let Some(actor) = self.actor.take() {
            teardown::begin(actor, None, None);
        }
    }
}

pin_project! {
    struct ActorFuture<F> {
        // While the body is polled, it changes places with `RUNNING`.
        actor: Cell<Option<AnyPid>>,
        #[pin]
        body: F,
    }
}

struct Running<'a>(&'a Cell<Option<AnyPid>>);

impl Running<'_> {
    #[inline(always)]
    fn swap(&self) {
        std::mem::forget(self.0.replace(RUNNING.with(|running| running.replace(self.0.take()))));
    }
}

impl Drop for Running<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.swap();
    }
}

impl<F: Future<Output = Exit>> Future for ActorFuture<F> {
    type Output = ();

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let running = Running(this.actor);
        running.swap();
        let polled = this.body.poll(cx);
        drop(running);
        let actor = this.actor.get_mut().as_ref().expect("it has been swapped back");
        if polled.is_pending() && actor.process().has_pending_work.load(Relaxed) {
            actor.do_pending_work();
        }
        polled.map(|reason| actor.conclude(reason))
    }
}

impl AnyPid {
    /// Begins the end of an actor whose body has returned `reason`.
    fn conclude(&self, reason: Exit) {
        let failure = matches!(reason, Exit::Error(_) | Exit::Panicked(_)).then(|| reason.to_string());
        _ = self.process().begin_to_end(&mut self.process().shared.lock(), reason);
        match failure {
            Some(failure) => LocalFiber::fail_running(failure),
            None => LocalFiber::cancel_children_of_running(),
        }
    }

    /// Resolves when the body first suspends, or, if it has put that off, when it says so.
    pub(in crate::actor) fn started(&self) -> Promise<()> {
        let (promise, reply) = promise::of_work(self, 0, None);
        self.process().shared.lock().ties().start = Some(reply);
        self.process().has_pending_work.store(true, Relaxed);
        promise
    }

    /// Fails the dropped replies, reports the start and publishes the waits of an actor whose body has just suspended.
    #[cold]
    fn do_pending_work(&self) {
        let process = self.process();
        process.fail_dropped_replies();
        let Some(mut local) = process.local.borrow() else { return };
        let is_receiving = local.is_receiving();
        let cursor = local.cursor;
        let is_runnable = local.fiber.is_woken();
        let has_children = local.fiber.has_children();
        let extra = local.extra();
        // A body that has only been preempted may be about to receive, so its waits are kept until it really waits.
        let waits = if is_runnable { Vec::new() } else { std::mem::take(&mut extra.new_waits) };
        process.has_pending_work.store(!extra.new_waits.is_empty(), Relaxed);
        let is_blocked = !is_receiving && (extra.is_served || !has_children);
        let is_starting = extra.is_starting;
        extra.has_published_waits |= is_blocked;
        drop(local);

        let mut shared = process.shared.lock();
        let start = shared.ties.as_mut().and_then(|ties| ties.start.take_if(|_| !is_starting));
        if is_blocked && !waits.is_empty() {
            let (known_cursor, known) = shared.ties().blocked.get_or_insert((cursor, Vec::new()));
            *known_cursor = cursor;
            for wait in &waits {
                util::push_pruning(known, Arc::downgrade(wait), |old| old.strong_count() > 0);
            }
        }
        drop(shared);
        if let Some(start) = start {
            start.send(());
        }
        if is_blocked {
            promise::look_for_cycles(self, waits);
        }
    }
}

impl Process {
    /// Leaves something in the extra part to be settled. `None` on any other thread, and after the teardown.
    fn add_pending_work<T>(&self, leave: impl FnOnce(&mut LocalExtra) -> T) -> Option<T> {
        let mut local = self.local.borrow()?;
        self.has_pending_work.store(true, Relaxed);
        Some(leave(local.extra()))
    }

    /// Whether the running fiber is the actor's own, and not one of an executor that the actor has nested.
    fn is_running(&self) -> bool {
        self.local.borrow().is_some_and(|local| local.fiber.is_running())
    }

    pub(in crate::actor) fn begin_wait(&self, wait: Arc<WaitEdge>) {
        if !self.is_running() {
            return;
        }
        self.add_pending_work(|extra| util::push_pruning(&mut extra.new_waits, wait, |old| Arc::strong_count(old) > 1));
    }

    /// Sets whether the actor is still starting. Meanwhile a suspension of its body does not count as having started.
    pub(in crate::actor) fn set_starting(&self, is_starting: bool) {
        self.add_pending_work(|extra| (extra.is_starting, extra.is_served) = (is_starting, true));
        let start = self.shared.lock().ties.as_mut().and_then(|ties| ties.start.take_if(|_| !is_starting));
        if let Some(start) = start {
            start.send(());
        }
    }

    /// Has each reply that is dropped from now on fail with `reason`.
    pub(in crate::actor) fn set_stopping(&self, reason: Exit) {
        self.add_pending_work(|extra| extra.stopping = Some(reason));
    }

    /// Has the teardown call `drop_one` until it returns false. If that is over, `drop_one` is just dropped.
    pub(in crate::actor) fn drop_later(&self, drop_one: Box<dyn FnMut() -> bool>) {
        let mut drop_one = Some(drop_one);
        self.add_pending_work(|extra| extra.leftovers.extend(drop_one.take()));
    }

    /// Fails a dropped reply, now or once it is clear whether this actor lives on.
    pub(in crate::actor) fn abandon_reply(&self, fail: Box<dyn FnOnce(AskError)>) {
        let is_in_doubt = self.is_running() || self.local.borrow().is_some_and(|local| local.fiber.is_cancelled());
        let mut fail = Some(fail);
        if is_in_doubt {
            self.add_pending_work(|extra| extra.abandoned.push(fail.take().expect("this is called once")));
        }
        if let Some(fail) = fail {
            fail(self.reason().map_or(AskError::NoReply, AskError::Dead));
        }
    }

    fn fail_dropped_replies(&self) {
        let take = |local: &mut LocalState| {
            let extra = local.extra.as_mut().filter(|extra| !extra.abandoned.is_empty())?;
            (!local.fiber.is_cancelled()).then(|| (std::mem::take(&mut extra.abandoned), extra.stopping.clone()))
        };
        let abandoned = self.local.borrow().as_deref_mut().and_then(take);
        if let Some((mut abandoned, stopping)) = abandoned {
            let error = stopping.map_or(AskError::NoReply, AskError::Dead);
            let abandoned = std::iter::from_fn(move || abandoned.pop());
            ext::defer(job::for_each(abandoned, move |fail| fail(error.clone())));
        }
    }

    /// Notes that the actor has turned to its mailbox again, and so has lived on and is not blocked.
    pub(super) fn finish_handling(&self) {
        self.fail_dropped_replies();
        let take = |local: &mut LocalState| {
            let extra = local.extra.as_mut()?;
            Some((std::mem::take(&mut extra.has_published_waits), std::mem::take(&mut extra.new_waits)))
        };
        let waits = self.local.borrow().as_deref_mut().and_then(take);
        if let Some((true, _)) = waits
            && let Some(ties) = &mut self.shared.lock().ties
        {
            ties.blocked = None;
        }
    }
}
