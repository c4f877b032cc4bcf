//! A future of 400 KiB starts on a stack of 2 MiB, by every route, in a debug build too.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::time::Duration;

use fiberize::actor::{self, Child, Mailbox, Restart, Strategy, Supervisor};
use fiberize::compute::Latest;
use fiberize::cores::{Cores, fork};
use fiberize::graph::{Graph, Task, TaskError};
use fiberize::time::timeout;
use fiberize::{Builder, Executor, block_on, fiber, run, run_borrowed, spawn, with_stack, yield_now};

macro_rules! large {
    ($($(#[$attribute:meta])? $name:ident($($argument:ty)?) -> $output:ty = $value:expr;)*) => {$(
        $(#[$attribute])?
        async fn $name($(_: $argument)?) -> $output {
            let mut bytes = MaybeUninit::<[u8; 400 << 10]>::uninit();
            yield_now().await;
            black_box(&mut bytes);
            $value
        }
    )*};
}

large! {
    large() -> u8 = 7;
    #[fiber] large_call() -> u8 = 7;
    large_actor(Mailbox<()>) -> () = ();
    large_task(()) -> Result<u8, TaskError> = Ok(7);
}

/// Makes a test of each route, so that no two share a frame.
macro_rules! routes {
    ($($name:ident: $route:expr;)*) => {$(
        #[test]
        fn $name() {
            let output = std::thread::Builder::new().stack_size(2 << 20).spawn(|| $route).unwrap().join().unwrap();
            assert_eq!(output, 7);
        }
    )*};
}

fn joined<H: Future<Output = Result<u8, fiberize::JoinError>>>(start: impl FnOnce(&Executor) -> H) -> u8 {
    let mut executor = Executor::new();
    let handle = start(&executor);
    executor.block_on(handle).unwrap()
}

#[fiber]
async fn calls_a_call() -> u8 {
    large_call().await
}

#[fiber]
async fn awaits_a_future() -> u8 {
    large().await
}

routes! {
    as_the_root: block_on(large());
    from_the_executor: joined(|executor| executor.spawn(large()));
    from_a_spawner: joined(|executor| executor.spawner().spawn(large()));
    from_a_builder: joined(|executor| Builder::new().spawn_on(&executor.spawner(), large()));
    from_another_thread: joined(|executor| executor.send_spawner().spawn(large));
    as_a_child: block_on(async { spawn(large()).await.await.unwrap() });
    by_run: block_on(async { run(large()).await });
    by_run_borrowed: block_on(async { run_borrowed(large()).await });
    by_a_stack: block_on(with_stack(async |stack| stack.run(large()).await));
    under_a_timeout: block_on(boxed(|| async { timeout(Duration::MAX, large()).await.unwrap() }));
    with_the_attribute: block_on(calls_a_call());
    under_the_attribute: block_on(awaits_a_future());
    as_the_latest: block_on(async {
        let mut latest = Latest::new(fiberize::spawner());
        latest.start(large());
        latest.join().await.unwrap().unwrap()
    });
    as_a_fork: Cores::with_threads(2).unwrap().block_on(async || fork(large).await.await.unwrap());
    as_an_actor: block_on(async { 7 * u8::from(actor::spawn(large_actor).await.exited().await == actor::Exit::Normal) });
    under_a_supervisor: block_on(async {
        let child = Child::new("large", large_actor).restart_policy(Restart::Transient);
        let address = child.address();
        let _supervisor = Supervisor::new(Strategy::OneForOne).child(child).start().await.unwrap();
        7 * u8::from(address.pid().unwrap().exited().await == actor::Exit::Normal)
    });
    as_a_task: {
        let mut executor = Executor::new();
        let graph = Graph::new(executor.send_spawner());
        let task = graph.after(Vec::<Task<u8>>::new(), |_| large_task(())).unwrap();
        executor.block_on(graph.finished()).unwrap();
        *task.output().unwrap()
    };
}

fn boxed<F: Future>(make: impl FnOnce() -> F) -> std::pin::Pin<Box<F>> {
    Box::pin(make())
}
