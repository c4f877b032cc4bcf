use std::borrow::Cow;

use super::process::Unstarted;
use super::{AnyPid, IntoExit, Link, Mailbox, Monitor, Pid};
use crate::kernel::Call;
use crate::kernel::ext::{Coop, Handle, Placer, RemoteHandle, SpawnOptions};
use crate::platform::unwind;
use crate::{Priority, SendSpawner, Spawner};

/// Starts an actor: a root fiber that is given a mailbox. When `body` ends, its children are cancelled.
///
/// Dropping the future unfinished starts nothing. [The module](super) has an example.
///
/// # Panics
/// When awaited outside a fiber. [`Builder::spawn_on`] needs none.
#[track_caller]
pub fn spawn<M: 'static, R: IntoExit>(
    body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static,
) -> impl Future<Output = Pid<M>> {
    Builder::new().spawn(body)
}

/// Options for a new actor. Links and monitors set here exist before its first step.
///
/// ```
/// use fiberize::actor::{self, Builder, Event, Exit, Mailbox};
///
/// fiberize::block_on(async {
///     let boss = actor::spawn(async |mut mailbox: Mailbox<()>| {
///         let (options, monitor) = Builder::new().name("worker").with_monitor(&mailbox.pid());
///         options.spawn(async |_: Mailbox<()>| Exit::Shutdown).await;
///         let Event::Down(down) = mailbox.recv().await else { panic!() };
///         assert_eq!((down.monitor, down.reason), (monitor, Exit::Shutdown));
///     });
///     assert_eq!(boss.await.exited().await, Exit::Normal);
/// });
/// ```
#[derive(Debug, Default)]
#[must_use = "a builder starts nothing until one of its `spawn` methods is called"]
pub struct Builder {
    fiber: crate::Builder,
    /// Boxed, so that a plain spawn has one word to carry and one test to make.
    options: Option<Box<Options>>,
}

#[derive(Debug, Default)]
struct Options {
    capacity: Option<usize>,
    traps_exits: bool,
    ties: Vec<(AnyPid, Tie)>,
}

#[derive(Debug)]
enum Tie {
    Link(Link),
    Monitor(Monitor),
}

impl Builder {
    /// An unbounded mailbox, and no ties.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the actor's fiber, for reports. To look an actor up by name, use a [`Registry`](super::Registry).
    pub fn name(self, name: impl Into<Cow<'static, str>>) -> Self {
        Self { fiber: self.fiber.name(name), ..self }
    }

    /// Sets the actor's priority. The default is `Normal`.
    pub fn priority(self, priority: Priority) -> Self {
        Self { fiber: self.fiber.priority(priority), ..self }
    }

    /// Bounds the mailbox. Signals do not count, and are never refused.
    ///
    /// # Panics
    /// If `messages` is zero.
    #[track_caller]
    pub fn capacity(mut self, messages: usize) -> Self {
        assert!(messages > 0, "a mailbox of zero messages could receive nothing; give at least 1");
        self.options().capacity = Some(messages);
        self
    }

    /// Has the actor [trap exits](Mailbox::trap_exits) from before its first step.
    pub fn trap_exits(mut self) -> Self {
        self.options().traps_exits = true;
        self
    }

    /// Links it to `with`. If that has ended, the new actor gets a signal of [`Exit::NoActor`](super::Exit::NoActor).
    pub fn link(mut self, with: &AnyPid, kind: Link) -> Self {
        self.options().ties.push((with.clone(), Tie::Link(kind)));
        self
    }

    /// Has `watcher` monitor it.
    pub fn monitored_by(self, watcher: &AnyPid) -> Self {
        self.with_monitor(watcher).0
    }

    /// As [`monitored_by`](Self::monitored_by), and gives the monitor.
    pub fn with_monitor(mut self, watcher: &AnyPid) -> (Self, Monitor) {
        let monitor = Monitor::new();
        self.options().ties.push((watcher.clone(), Tie::Monitor(monitor.clone())));
        (self, monitor)
    }

    /// As [`spawn`], with these options.
    ///
    /// # Panics
    /// When awaited outside a fiber.
    #[track_caller]
    pub fn spawn<M: 'static, R: IntoExit>(
        mut self,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static,
    ) -> impl Future<Output = Pid<M>> {
        let spawn_options = self.spawn_options();
        async move {
            Coop::proceed(Call::Spawn).await;
            self.start(
                &Handle::current("an actor's `spawn` was awaited", "call `Builder::spawn_on`"),
                spawn_options,
                body,
            )
        }
    }

    /// Starts the actor from synchronous code on its executor's thread.
    /// If the executor has been dropped, it ends as [`Exit::Killed`](super::Exit::Killed).
    #[track_caller]
    pub fn spawn_on<M: 'static, R: IntoExit>(
        mut self,
        at: &Spawner,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static,
    ) -> Pid<M> {
        let spawn_options = self.spawn_options();
        self.start(Handle::of(at), spawn_options, body)
    }

    /// As [`spawn_on`](Self::spawn_on), from any thread. The pid can be used at once.
    #[track_caller]
    pub fn spawn_via<M: Send + 'static, R: IntoExit>(
        mut self,
        at: &SendSpawner,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + Send + 'static,
    ) -> Pid<M> {
        let spawn_options = self.spawn_options();
        // Tying it can call `on_wake`, whose panic must not stop the start.
        unwind::postpone(|| self.prepare(at.choose(), &spawn_options).start_remotely(spawn_options, body))
    }

    #[inline]
    #[track_caller]
    pub(super) fn spawn_options(&mut self) -> SpawnOptions {
        SpawnOptions::new(std::mem::take(&mut self.fiber))
    }

    #[inline(always)]
    fn start<M: 'static, R: IntoExit>(
        self,
        executor: &Handle,
        spawn_options: SpawnOptions,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static,
    ) -> Pid<M> {
        if self.options.is_none() && spawn_options.root_priority() == Priority::Normal {
            return Unstarted::plain(executor).start(executor, spawn_options, body);
        }
        self.start_with_options(executor, spawn_options, body)
    }

    #[inline(never)]
    fn start_with_options<M: 'static, R: IntoExit>(
        self,
        executor: &Handle,
        spawn_options: SpawnOptions,
        body: impl AsyncFnOnce(Mailbox<M>) -> R + 'static,
    ) -> Pid<M> {
        // Tying it can call `on_wake`, whose panic must not stop the start.
        unwind::postpone(|| self.prepare(executor.remote(), &spawn_options).start(executor, spawn_options, body))
    }

    pub(super) fn prepare<M: 'static>(self, executor: RemoteHandle, spawn_options: &SpawnOptions) -> Unstarted<M> {
        let Options { capacity, traps_exits, ties } = self.options.map(|options| *options).unwrap_or_default();
        let unstarted = Unstarted::new(executor, spawn_options.root_priority(), capacity, traps_exits);
        tie(unstarted.pid(), ties);
        unstarted
    }

    fn options(&mut self) -> &mut Options {
        self.options.get_or_insert_default()
    }
}

fn tie(actor: &AnyPid, ties: Vec<(AnyPid, Tie)>) {
    for (other, tie) in ties {
        match tie {
            Tie::Link(kind) => {
                actor.link(&other, kind).unwrap_or_else(|_| other.signal(actor, other.reason_when_absent()))
            }
            Tie::Monitor(monitor) => other.tie_monitor(actor, &monitor),
        }
    }
}
