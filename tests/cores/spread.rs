//! Where work goes, and the options of the cores' threads.

use std::sync::mpsc;
use std::time::Duration;

use fiberize::actor::{self, Event, Mailbox, Reply};
use fiberize::cores::{Cores, fork};
use fiberize::{Builder, ExecutorBuilder, ManualClock, Priority, block_on, checkpoint, park, run_borrowed};

use crate::support::{assert_mentions, ms};
use crate::thread_name;

/// Keeps a core in one step, until the value returned is dropped.
fn block(cores: &Cores, index: usize) -> mpsc::Sender<()> {
    let ((release, released), (begin, begun)) = (mpsc::channel(), mpsc::channel());
    cores.core(index).unwrap().spawn(async move || _ = (begin.send(()), released.recv())).detach();
    begun.recv().unwrap();
    release
}

fn keep_busy(cores: &Cores, index: usize, priority: Priority) {
    let compute = async || {
        loop {
            checkpoint().await;
        }
    };
    Builder::new().priority(priority).spawn_via(&cores.core(index).unwrap(), compute).detach();
}

async fn tells_its_thread(mut mailbox: Mailbox<Reply<String>>) {
    while let Event::Message(reply) = mailbox.recv().await {
        reply.send(thread_name());
    }
}

#[test]
fn a_core_that_spawns_actors_gets_its_share_of_them() {
    let cores = Cores::with_threads(2).unwrap();
    let at = cores.spawner();
    let spawn_pool =
        async move || Vec::from_iter((0..64).map(|_| actor::Builder::new().spawn_via(&at, tells_its_thread)));
    let pool = block_on(cores.core(0).unwrap().spawn(spawn_pool)).unwrap();
    let at_home = pool.iter().filter(|actor| block_on(actor.ask(|reply| reply)).unwrap() == "fiberize-0").count();
    assert!(at_home >= 8, "{at_home}");
}

#[test]
fn no_actor_is_placed_on_a_core_that_is_blocked() {
    let cores = Cores::with_threads(2).unwrap();
    let _release = block(&cores, 0);
    std::thread::sleep(ms(20));
    let at = cores.spawner();
    let place_and_ask = async move || {
        for _ in 0..8 {
            let actor = actor::Builder::new().spawn_via(&at, tells_its_thread);
            assert_eq!(actor.ask(|reply| reply).await.unwrap(), "fiberize-1");
        }
    };
    block_on(cores.core(1).unwrap().spawn(place_and_ask)).unwrap();
}

#[test]
fn a_busy_core_takes_spawns_and_forks_of_a_higher_priority_from_one_that_is_blocked() {
    for (background, urgent) in [(Priority::Low, Priority::Normal), (Priority::Normal, Priority::High)] {
        // No slice of the first core ends by the clock. Between two it could start a fork of its own, and then block before it.
        let clock =
            |index, options: ExecutorBuilder| if index == 0 { options.clock(ManualClock::new()) } else { options };
        let cores = Cores::builder().threads(2).executor(clock).build().unwrap();
        keep_busy(&cores, 1, background);
        let release = block(&cores, 0);
        let spawns =
            Vec::from_iter((0..8).map(|_| Builder::new().priority(urgent).spawn_via(&cores.spawner(), async || ())));
        for spawn in spawns {
            block_on(spawn).unwrap();
        }
        drop(release);

        let fork_and_block = async || {
            let (done, all_done) = mpsc::channel();
            for done in vec![done; 8] {
                fork(async move || done.send(())).await.detach();
            }
            all_done.iter().take(8).count()
        };
        let parent = Builder::new().priority(urgent).spawn_via(&cores.core(0).unwrap(), fork_and_block);
        assert_eq!(block_on(parent).unwrap(), 8);
    }
}

#[test]
fn a_shutdown_names_what_is_unfinished_and_does_not_wait_for_a_core_that_is_blocked() {
    for is_awaited in [false, true] {
        let cores = Cores::with_threads(2).unwrap();
        let _release = block(&cores, 0);
        Builder::new().name("idler").spawn_via(&cores.core(1).unwrap(), park).detach();
        let unfinished =
            if is_awaited { block_on(cores.shutdown_async(ms(10))) } else { cores.shutdown(ms(10)) }.unwrap_err();
        assert_mentions(&unfinished.to_string(), &["core 0"]);
        // On a machine that is very busy, the other core may not have answered in time either.
        assert!(unfinished.to_string().contains("\"idler\"") || unfinished.blocked_cores == [0, 1], "{unfinished}");
    }
    assert_eq!(block_on(Cores::with_threads(2).unwrap().shutdown_async(Duration::MAX)), Ok(()));
}

#[test]
fn the_stack_follows_the_stack_limit_and_one_that_is_too_small_is_refused() {
    async fn descend(depth: usize) -> usize {
        if depth == 0 { 0 } else { run_borrowed(descend(depth - 1)).await + 1 }
    }
    let deep = || Cores::builder().threads(2).executor(|_, options| options.stack_limit(64 << 20));
    let cores = deep().build().unwrap();
    for index in 0..2 {
        assert_eq!(block_on(cores.core(index).unwrap().spawn(|| descend(10_000))).unwrap(), 10_000);
    }
    assert_mentions(&Cores::builder().stack_size(8).build().unwrap_err().to_string(), &["8 bytes"]);
    assert_mentions(&deep().stack_size(2 << 20).build().unwrap_err().to_string(), &["stack_size", "stack_limit"]);
}

#[test]
fn a_hook_wraps_the_life_of_each_core() {
    let (log, events) = mpsc::channel();
    let hook = move |index, run: &mut dyn FnMut()| {
        log.send((index, "before")).unwrap();
        run();
        log.send((index, "after")).unwrap();
    };
    let cores = Cores::builder().threads(2).around_thread(hook).build().unwrap();
    assert_eq!(Vec::from_iter(events.try_iter()), [(0, "before"), (1, "before")]);
    drop(cores);
    assert_eq!(events.try_iter().filter(|&(_, event)| event == "after").count(), 2);
    assert_mentions(&Cores::builder().around_thread(|_, _| ()).build().unwrap_err().to_string(), &["around_thread"]);
}
