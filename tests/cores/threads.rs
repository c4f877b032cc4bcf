use std::collections::BTreeSet;
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use fiberize::actor::{self, AskError, Child, Event, Exit, Link, Mailbox, Reply, Strategy, Supervisor};
use fiberize::cores::Cores;
use fiberize::inspect::Trace;
use fiberize::time::sleep;
use fiberize::{Builder, JoinError, Status, block_on, park};

use crate::support::{IDLE, Rig, Tally, assert_mentions, hold, ms, on_drop, panic_in, panic_of};
use crate::{thread_name, with_each_count};

#[test]
fn there_is_a_named_thread_for_each_core() {
    assert_eq!(Cores::new().unwrap().count(), std::thread::available_parallelism().unwrap().get());
    let cores = Cores::builder().threads(3).name("job").build().unwrap();
    let names = (0..4).map(|index| Some(block_on(cores.core(index)?.spawn(async || thread_name())).unwrap()));
    assert_eq!(Vec::from_iter(names.flatten()), ["job-0", "job-1", "job-2"]);
}

#[cfg(all(feature = "pinning", target_os = "linux"))]
#[test]
fn a_pinned_core_may_use_one_processor() {
    let cores = Cores::builder().threads(3).pinned().build().unwrap();
    assert_eq!(cores.block_on(async || std::thread::available_parallelism().unwrap().get()), 1);
}

#[test]
fn cores_that_cannot_start_are_an_error() {
    let refusal = |options: fiberize::cores::CoresBuilder| options.build().unwrap_err().to_string();
    assert_mentions(&refusal(Cores::builder().threads(0)), &["at least 1"]);
    assert_mentions(&refusal(Cores::builder().name("\0")), &["NUL"]);
    assert_mentions(
        &refusal(Cores::builder().threads(3).executor(|index, options| options.reductions_per_turn(2 - index as u32))),
        &["panicked"],
    );
}

#[test]
fn blocking_spawns_reach_every_core() {
    with_each_count(|cores| {
        let all_running = Arc::new(Barrier::new(cores.count()));
        let mut handles = Vec::new();
        for all_running in vec![all_running; cores.count()] {
            let (started, wait) = mpsc::channel();
            handles.push(cores.spawn(async move || (started.send(()), all_running.wait(), thread_name()).2));
            wait.recv().unwrap();
        }
        assert_eq!(
            BTreeSet::from_iter(handles.into_iter().map(|handle| block_on(handle).unwrap())).len(),
            cores.count()
        );
    });
}

#[test]
fn a_host_awaits_a_core_without_blocking_and_is_woken() {
    let (cores, mut rig, (go, wait)) = (Cores::with_threads(1).unwrap(), Rig::new(), mpsc::channel());
    rig.spawn(cores.spawn(async move || wait.recv())).detach();
    assert_eq!(rig.settle(), IDLE);
    rig.wakes.take();
    go.send(()).unwrap();
    while rig.wakes.get() == 0 {
        std::thread::yield_now();
    }
    assert_eq!(rig.settle(), Status::Done);
}

#[test]
fn idle_cores_run_no_slice_and_wake_for_a_timer() {
    let slices = Tally::default();
    let count = slices.clone();
    let observed = move |_, options: fiberize::ExecutorBuilder| {
        let count = count.clone();
        options.observe(move |seen| {
            _ = matches!(seen.event, fiberize::inspect::Event::SliceBegan { .. }).then(|| count.add())
        })
    };
    let cores = Cores::builder().threads(4).executor(observed).build().unwrap();
    block_on(cores.core(0).unwrap().spawn(async || sleep(ms(30)).await)).unwrap();
    assert!(slices.get() < 30, "{} slices", slices.get());
}

#[test]
fn actors_ask_link_and_are_supervised_across_cores_and_values_are_moved() {
    async fn locator(mut mailbox: Mailbox<(Vec<u8>, Reply<usize>)>) -> Exit {
        while let Event::Message((bytes, reply)) = mailbox.recv().await
            && !bytes.is_empty()
        {
            reply.send(bytes.as_ptr().addr());
        }
        Exit::Shutdown
    }
    with_each_count(|cores| {
        let (child, anywhere) = (Child::via("locator", &cores.spawner(), locator), cores.spawner());
        let address = child.address();
        block_on(async {
            let supervisor = Supervisor::new(Strategy::OneForOne).child(child).start().await.unwrap();
            let (first, bytes) = (address.pid().unwrap(), vec![1; 100]);
            let partner = actor::Builder::new().link(&first, Link::Failure).spawn_via(&anywhere, hold::<Mailbox<()>>);
            assert_eq!(Ok(bytes.as_ptr().addr()), first.ask(|reply| (bytes, reply)).await);
            assert_eq!(first.ask(|reply| (vec![], reply)).await, Err(AskError::Dead(Exit::Shutdown)));
            assert_eq!(partner.exited().await, Exit::Shutdown);
            supervisor.children().await.unwrap();
            assert!(address.ask(|reply| (vec![1], reply)).await.is_ok());
        });
    });
}

#[test]
fn snapshots_and_traces_cover_all_cores() {
    let trace = Trace::new(1000);
    let shared = trace.clone();
    let cores =
        Cores::builder().threads(3).executor(move |_, options| options.observe(shared.recorder())).build().unwrap();
    (0..3).for_each(|index| {
        Builder::new().name(format!("on {index}")).spawn_via(&cores.core(index).unwrap(), park).detach()
    });
    let names = block_on(cores.snapshot()).unwrap().fibers.into_iter().map(|fiber| fiber.name.unwrap());
    assert_eq!(Vec::from_iter(names), ["on 0", "on 1", "on 2"]);
    let mut json = Vec::new();
    trace.write_json(&mut json).unwrap();
    assert_eq!(String::from_utf8(json).unwrap().matches("thread_name").count(), 3);
}

#[test]
fn a_shutdown_waits_for_work_that_moves_between_cores_and_then_cancels() {
    fn relay(to: fiberize::SendSpawner, hops: u32, done: Tally) {
        to.clone().spawn(async move || if hops == 0 { done.add() } else { relay(to, hops - 1, done) }).detach();
    }
    with_each_count(|cores| {
        let done = Tally::default();
        relay(cores.spawner(), 200, done.clone());
        assert_eq!((cores.shutdown(Duration::MAX), done.get()), (Ok(()), 1));
    });
    let cores = Cores::with_threads(2).unwrap();
    let (stuck, spawner) = (cores.spawn(park), cores.spawner());
    assert!(cores.shutdown(Duration::ZERO).is_err());
    assert!(
        [stuck, spawner.spawn(park)].map(block_on).iter().all(|outcome| matches!(outcome, Err(JoinError::Cancelled)))
    );
}

#[test]
fn panics_reach_the_caller_or_the_hook_and_the_core_lives_on() {
    let (failures, reported) = mpsc::channel();
    let hooked = move |_, options: fiberize::ExecutorBuilder| {
        let failures = failures.clone();
        options.on_failure(move |_, error| failures.send(error.to_string()).map(|()| panic!("hook")).unwrap())
    };
    let cores = Arc::new(Cores::builder().threads(1).executor(hooked).build().unwrap());
    assert_eq!(panic_of(|| cores.block_on(async || -> () { panic!("root") })), "root");
    cores.spawn(async || -> () { panic!("unwatched") }).detach();
    assert_mentions(&reported.recv().unwrap(), &["unwatched"]);
    let inner = cores.clone();
    assert_mentions(&panic_in(block_on(cores.spawn(async move || inner.block_on(async || ())))), &["its own cores"]);
}

#[test]
fn shutdown_from_one_of_the_cores_panics_at_once() {
    let cores = Cores::with_threads(1).unwrap();
    let (sender, message) = mpsc::channel();
    cores.spawner().spawn(async move || sender.send(panic_of(|| _ = cores.shutdown(Duration::MAX)))).detach();
    assert_mentions(&message.recv().unwrap(), &["its own caller"]);
}

#[test]
fn dropping_the_cores_drops_a_stolen_fork_before_its_parent() {
    let cores = Cores::with_threads(2).unwrap();
    let (log, order) = mpsc::channel();
    let parent = cores.spawn(async move || {
        let (childs_log, (started, has_started)) = (log.clone(), mpsc::channel());
        let (parent_is_gone, has_gone) = mpsc::channel::<()>();
        let parents_log = log.clone();
        let _guard = (on_drop(move || parents_log.send("parent").unwrap()), parent_is_gone);
        let child = fiberize::cores::fork(async move || {
            // It lingers, to give the parent every chance to go first.
            let guard = on_drop(move || _ = (has_gone.recv_timeout(ms(100)), childs_log.send("child")));
            started.send(()).unwrap();
            hold(guard).await;
        });
        let child = child.await;
        // This blocks the core, so the other one must take the fork.
        has_started.recv().unwrap();
        log.send("set up").unwrap();
        _ = child.await;
    });
    assert_eq!(order.recv(), Ok("set up"));
    drop((cores, parent));
    assert_eq!(order.try_iter().collect::<Vec<_>>(), ["child", "parent"]);
}

#[test]
fn dropping_the_cores_survives_queued_jobs_whose_destructors_panic() {
    let (sender, dropped) = mpsc::channel();
    let cores = Arc::new(std::sync::Mutex::new(Some(Cores::with_threads(1).unwrap())));
    let owner = cores.clone();
    let queue_jobs_and_stop = async move || {
        let cores = owner.lock().unwrap().take().unwrap();
        let job = |bomb| cores.spawn(async move || drop(bomb));
        sender.send([(); 3].map(|()| job(on_drop(|| panic!("a destructor"))))).unwrap();
    };
    cores.lock().unwrap().as_ref().unwrap().spawn(queue_jobs_and_stop).detach();
    for job in dropped.recv().unwrap() {
        assert!(fiberize::block_on(job).is_err());
    }
}
