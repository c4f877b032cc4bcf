//! Auto traits follow private fields, so a change to one can break users unseen. Compiling this file is the test.
#![cfg(not(any(loom, target_family = "wasm")))]

use std::cell::Cell;
use std::future::Ready;
use std::marker::PhantomPinned;
use std::rc::Rc;

use fiberize::*;
use futures_util::stream::Empty;

/// Each type has all the traits.
macro_rules! are {
    ($first:ident $(+ $more:ident)*: $($type:ty),+ $(,)?) => {
        const _: () = {
            const fn has<T: $first $(+ $more)*>() {}
            $(has::<$type>();)+
        };
    };
}

/// No type has the trait. For one that did, both impls would apply, and `_` could not be inferred.
macro_rules! are_not {
    ($trait:ident: $($type:ty),+ $(,)?) => {
        const _: () = {
            trait Lacks<Which> {
                const PROOF: () = ();
            }
            impl<T> Lacks<()> for T {}
            impl<T: $trait> Lacks<u8> for T {}
            $(let () = <$type as Lacks<_>>::PROOF;)+
        };
    };
}

/// `Send`, and nothing else.
type Movable = (Cell<u8>, PhantomPinned);
/// None of the three.
type Local = (Rc<u8>, PhantomPinned);

/// A future that is not `Unpin`.
struct Pinned(PhantomPinned);

impl Future for Pinned {
    type Output = ();

    fn poll(self: std::pin::Pin<&mut Self>, _: &mut std::task::Context<'_>) -> std::task::Poll<()> {
        std::task::Poll::Pending
    }
}

struct Server;

impl actor::Actor for Server {
    type Message = u8;

    async fn handle(&mut self, _: u8, _: &mut actor::Context<Self>) -> Result<(), actor::Exit> {
        Ok(())
    }
}

// Errors fit a `Box<dyn Error + Send + Sync>`.
are!(Send + Sync + Unpin:
    JoinError, Panic, TooDeep, time::Elapsed, sim::Failure, sim::BadSchedule, cores::Unfinished,
    actor::SendError<u8>, actor::NoActor, actor::AskError, actor::Refusal, actor::RegistryError, actor::StartError,
    actor::ChildError, graph::GraphError, graph::Incomplete, graph::TaskError,
);

// Options and reports.
are!(Send + Sync + Unpin:
    Builder, Counters, FiberId, Priority, Status, host::Pacer,
    inspect::Call, inspect::Event<'static>, inspect::FiberInfo, inspect::LongStep<'static>,
    inspect::Observation<'static>, inspect::Snapshot, inspect::State, inspect::Wait,
    sim::FailureKind, sim::Report, sim::Schedule, sim::Sim,
    actor::Activity, actor::ActorId, actor::Builder, actor::ChildStatus, actor::Down, actor::Event<u8>, actor::Exit,
    actor::Info, actor::Link, actor::Monitor, actor::Restart, actor::Signal, actor::Strategy,
    cores::CoresBuilder, graph::TaskId, graph::TaskStatus,
);

// Handles that work from any thread. Those that only pass a value on ask no more of it than `Send`.
are!(Send + Sync + Unpin:
    Fiber, ManualClock, SendHandle<Movable>, SendSpawner,
    compute::Progress<Movable>, inspect::Trace, sync::Permit, sync::Semaphore,
    actor::Address<Movable>, actor::AnyPid, actor::Delayed, actor::Guard, actor::Pid<Movable>,
    actor::Promise<Movable>, actor::Registry, actor::Reply<Movable>, actor::SharedPromise<Movable>,
    actor::ActorGroups<Movable>, actor::DynamicHandle<Movable, Movable>, actor::Pool<Movable>, actor::SupervisorHandle,
    cores::Cores, graph::Graph, graph::Output<u8>, graph::Task<u8>,
);

// What a library may await and still run on a work-stealing executor.
are!(Send + Sync + Unpin:
    futures::Checkpoint, futures::Unpark<'static>, futures::YieldNow, RunBorrowed<Pinned>,
    compute::Cooperative<Empty<u8>>, sync::Acquire, actor::Exited,
);

// What stays on its thread, even when all that it holds could leave.
macro_rules! stay {
    ($($type:ty),+ $(,)?) => {
        are_not!(Send: $($type),+);
        are_not!(Sync: $($type),+);
    };
}
stay!(
    Executor, ExecutorBuilder, JoinHandle<u8>, Spawner,
    Run<Ready<u8>>, Stack<'static>, StackRun<'static, Ready<u8>>, futures::Park, futures::Spawn<u8>,
    time::Interval, time::Sleep, time::Tick<'static>, time::Timeout<Ready<u8>>, host::NextFrame,
    compute::Generator<u8, Ready<u8>>, compute::Give<'static, u8>, compute::Items<compute::Generator<u8, Ready<u8>>>,
    compute::Latest<u8>, compute::Yielder<u8>,
    actor::Child<u8>, actor::Context<Server>, actor::Mailbox<u8>, actor::Recv<'static, u8>,
    actor::Supervisor, actor::DynamicSupervisor<u8, u8>,
);

// What would carry a local value to another thread.
stay!(
    SendHandle<Local>,
    compute::Progress<Local>,
    actor::Address<Local>,
    actor::DynamicHandle<Local, u8>,
    actor::Event<Local>,
    actor::Pool<Local>,
    actor::Pid<Local>,
    actor::Promise<Local>,
    actor::Reply<Local>,
    actor::SendError<Local>,
    actor::SharedPromise<Local>,
    graph::Output<Movable>,
    graph::Task<Movable>,
);

// These can be polled through a `&mut`, as a `select!` in a loop does, whatever they hold.
are!(Unpin:
    JoinHandle<Local>, Run<Pinned>, StackRun<'static, Pinned>, futures::Park, futures::Spawn<Local>,
    time::Interval, time::Sleep, time::Tick<'static>, time::Timeout<Ready<u8>>, host::NextFrame,
    compute::Generator<Local, Pinned>, compute::Give<'static, Local>,
    actor::Promise<Local>, actor::Recv<'static, Local>, actor::SharedPromise<Local>,
);

// Futures that have no name.
const _: fn(actor::Pid<u8>, actor::Pid<actor::Reply<u8>>, graph::Graph) = |pid, asked, graph| {
    fn is_send(_: impl Send) {}

    is_send(try_run_borrowed(async {}));
    is_send(compute::iter(0..1).for_each(drop));
    is_send(compute::chunks(&[0]).fold(0, |count, _| count + 1));
    is_send(compute::drop_gradually([0]));
    is_send(compute::sort(vec![0]));
    is_send(pid.send_wait(0));
    is_send(asked.ask_wait(|reply| reply));
    is_send(asked.ask_timeout(|reply| reply, std::time::Duration::ZERO));
    is_send(actor::Address::from(pid).ready());
    is_send(actor::Registry::new().wait_for::<u8>(""));
    is_send(graph.finished());
};
