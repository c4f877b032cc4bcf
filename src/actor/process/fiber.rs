//! An actor's fiber: its start, and what is done around each poll of its body.

use std::hint::cold_path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::shared_queue::SharedQueue;
use super::thread_bound::LocalQueue;
use super::{Action, Flags, Process, Rare, Shared, Stopping, running, spares, teardown};
use crate::actor::exit::sealed::{Key, Reason};
use crate::actor::id::unique;
use crate::actor::{AnyPid, AskError, Exit, IntoExit, Mailbox, Pid};
use crate::kernel::ext::{ExitInfo, FiberSlot, Handle, Hooks, LocalFiber, RemoteHandle, SpawnOptions};
use crate::platform::unwind::Contained;
use crate::util::is_large;
use crate::util::probe::{self, Note, Resource};
use crate::{JoinError, Priority};

/// An actor that can be tied and sent to, but has no fiber yet. Dropped, it ends as killed.
pub(in crate::actor) struct Unstarted<M: 'static>(Option<Pid<M>>);

impl<M: 'static> Unstarted<M> {
    /// An actor with no options, for an executor on this thread.
    #[inline(always)]
    pub(in crate::actor) fn plain(executor: &Handle) -> Self {
        Self::of(spares::take_or_make(executor))
    }

    pub(in crate::actor) fn new(
        executor: RemoteHandle,
        priority: Priority,
        capacity: Option<usize>,
        traps_exits: bool,
    ) -> Self {
        let is_plain = priority == Priority::Normal && capacity.is_none() && !traps_exits;
        let shared = Shared { traps_exits, queue: capacity.map(SharedQueue::bounded), ..Shared::default() };
        let rare = (!is_plain).then(|| Rare::new(0, priority, shared));
        let process = Process::new(unique(), executor, rare, LocalQueue::unclaimed());
        process.flags.set(Flags::BOUNDED | Flags::SLOW, capacity.is_some());
        Self::of(AnyPid::new(process))
    }

    #[inline(always)]
    fn of(new_actor: AnyPid) -> Self {
        if probe::is_heard() {
            new_actor.process().flags.insert(Flags::SIMULATED);
            probe::note(|| Note::MadeActor(new_actor.process().serial));
        }
        #[expect(unsafe_code)]
        // SAFETY: the process is new, or is a spare that holds no mail and has no other pid. Only `start_remotely` starts it on another thread, and needs `M: Send`.
        Self(Some(unsafe { Pid::assume(new_actor) }))
    }

    #[inline(always)]
    pub(in crate::actor) fn pid(&self) -> &Pid<M> {
        self.0.as_ref().expect("only `start` takes it")
    }

    /// Starts the actor's fiber on `executor`, which is the one that `new` was given.
    #[inline(always)]
    pub(in crate::actor) fn start<R: IntoExit>(
        mut self,
        executor: &Handle,
        spawn_options: SpawnOptions,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static,
    ) -> Pid<M> {
        let actor = self.0.take().expect("only this takes it");
        let process = actor.process();
        process.queue.claim();
        if R::MAY_BE_SERVED {
            actor.set_stopping(Stopping::Undecided);
            process.flags.insert(Flags::HAS_PENDING_WORK);
        }
        let mailbox = Mailbox::new(actor.clone());
        let hooks = ActorHooks(Some(actor.clone()));
        spawn_fiber(executor, spawn_options, move || body(mailbox), hooks, &process.fiber);
        // A thread that ends the actor too late for this to see it posts a cancel, which comes after this.
        if process.rare.must_lock() && !process.is_alive() {
            actor.perform_locally(Action::Cancel);
        }
        executor.announce_spawn();
        actor
    }

    /// Has the actor's executor, which may be on another thread, call `start`.
    pub(in crate::actor) fn start_remotely<R: IntoExit>(
        self,
        spawn_options: SpawnOptions,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + Send + 'static,
    ) -> Pid<M>
    where
        M: Send,
    {
        self.pid().process().note_effect();
        let actor = self.pid().clone();
        if R::MAY_BE_SERVED {
            actor.set_stopping(Stopping::Undecided);
        }
        super::note_send::<Pid<M>>();
        // A tuple fixes the order of dropping: a job that never runs drops the body before the actor ends.
        let captured = (Contained::new(body), self);
        actor.process().executor().post(
            spawn_options.root_priority(),
            Box::new(move |executor| {
                let (body, unstarted) = { captured };
                unstarted.start(executor, spawn_options, body.into_inner());
            }),
        );
        actor
    }
}

impl<M> Drop for Unstarted<M> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(actor) = self.0.take() {
            teardown::begin(actor, None, None);
        }
    }
}

#[inline(always)]
fn spawn_fiber<M: 'static, F: Future<Output: IntoExit> + 'static>(
    executor: &Handle,
    options: SpawnOptions,
    call: impl FnOnce() -> F + 'static,
    hooks: ActorHooks<M>,
    slot: &FiberSlot,
) {
    if const { is_large::<F>() } {
        executor.spawn_with_hooks(options, Body::New { call: move || Box::pin(call()) }, hooks, slot);
    } else {
        executor.spawn_with_hooks(options, Body::New { call }, hooks, slot);
    }
}

pin_project! {
    /// An actor's closure, and from the first poll on the future that it gave. The two share their memory.
    #[project = BodyRef]
    #[project_replace = OwnedBody]
    enum Body<C, F> {
        New { call: C },
        Running { #[pin] future: F },
        Done,
    }
}

impl<C: FnOnce() -> F, F: Future<Output: IntoExit>> Future for Body<C, F> {
    type Output = Exit;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Exit> {
        if let Self::New { .. } = *self
            && let OwnedBody::New { call } = self.as_mut().project_replace(Self::Done)
        {
            self.set(Self::Running { future: call() });
        }
        let BodyRef::Running { future } = self.as_mut().project() else { unreachable!("it was polled after its end") };
        let reason = ready!(future.poll(cx)).reason(Key(()));
        self.set(Self::Done);
        Poll::Ready(reason)
    }
}

/// The actor, which is absent once it has ended with no teardown.
struct ActorHooks<M>(Option<Pid<M>>);

impl<M: 'static> Hooks for ActorHooks<M> {
    type Output = Exit;

    #[inline(always)]
    fn poll<F: Future<Output = Exit>>(&mut self, body: Pin<&mut F>, cx: &mut Context<'_>) -> Poll<()> {
        let Some(actor) = &self.0 else { return Poll::Ready(()) };
        let process = actor.process();
        if process.flags.has(Flags::HAS_RECORDED_WAITS | Flags::SIMULATED) {
            process.before_poll();
        }
        let polled = running::run_as(
            actor,
            #[inline(always)]
            || body.poll(cx),
        );
        let Poll::Ready(reason) = polled else {
            if process.flags.has(Flags::HAS_PENDING_WORK | Flags::HAS_RECORDED_WAITS | Flags::MUST_RECORD) {
                cold_path();
                actor.after_suspension();
            }
            return Poll::Pending;
        };
        process.note_effect();
        let is_unseen = actor.is_only_pid() && process.rare.is_plain();
        if !matches!(reason, Exit::Normal) || !actor.try_end_with_no_teardown(is_unseen) {
            actor.conclude(reason);
        } else if let Some(actor) = self.0.take().filter(|_| is_unseen) {
            spares::keep(actor.into());
        }
        Poll::Ready(())
    }

    #[inline]
    fn on_exit(&mut self, error: Option<JoinError>, exit_info: ExitInfo) {
        if let Some(actor) = self.0.take() {
            teardown::begin(actor, error, Some(exit_info));
        }
    }
}

impl Process {
    #[cold]
    #[inline(never)]
    fn before_poll(&self) {
        probe::note(|| Note::Hold(Resource::Actor(self.serial)));
        if self.flags.has(Flags::HAS_RECORDED_WAITS) {
            self.withdraw_waits();
        }
    }
}

impl AnyPid {
    /// Ends an actor whose body has returned normally, if nothing is left to clean up and nobody is to be told. One that
    /// `is_unseen` has no other pid, and need not be marked as dead.
    #[inline(always)]
    fn try_end_with_no_teardown(&self, is_unseen: bool) -> bool {
        let process = self.process();
        let has_ended = process.fiber.is_running()
            && process.queue.get().is_some_and(|queue| queue.is_empty())
            && LocalFiber::try_end_running_early(|| is_unseen || process.rare.try_end());
        if has_ended {
            process.queue.close();
        }
        has_ended
    }

    /// Begins the end of an actor whose body has returned `reason`.
    #[inline(never)]
    fn conclude(&self, reason: Exit) {
        self.decide_to_be_plain();
        let mut shared = self.process().lock();
        _ = self.process().begin_to_end(&mut shared, &reason);
        let declined = shared.ties.as_mut().and_then(|ties| ties.start.take_if(|_| reason == Exit::Ignore));
        drop(shared);
        if let Some(start) = declined {
            start.settle(Err(AskError::Dead(Exit::Ignore)));
        }
        if matches!(reason, Exit::Error(_) | Exit::Failed(_) | Exit::Panicked(_)) {
            LocalFiber::fail_running(reason.to_string());
        } else {
            LocalFiber::cancel_children_of_running();
        }
    }

    /// Settles what the body has left in the poll that has just suspended it.
    #[inline(never)]
    fn after_suspension(&self) {
        let flags = &self.process().flags;
        flags.remove(Flags::MUST_RECORD);
        if flags.has(Flags::HAS_RECORDED_WAITS) {
            self.list_for_sweep();
        }
        if flags.has(Flags::HAS_PENDING_WORK) {
            if !flags.has(Flags::BEFORE_BODY) {
                self.decide_to_be_plain();
            }
            self.process().do_pending_work();
        }
    }
}
