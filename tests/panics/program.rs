//! Random programs that use every layer on one executor. Each ends by itself, whichever of its fibers fail.

use std::cell::RefCell;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use fiberize::actor::{self, Child, Event, Link, Mailbox, Pid, Reply, Strategy, Supervisor};
use fiberize::cores::fork;
use fiberize::graph::{Graph, TaskId};
use fiberize::host::next_frame;
use fiberize::sync::Semaphore;
use fiberize::time::{sleep, timeout};
use fiberize::{Builder, Priority, SendSpawner, checkpoint, current, park, run, spawn, yield_now};
use futures_lite::future::{or, zip};
use futures_util::future::join_all;

use crate::fuse::{self, Bomb, with_faulty_waker};

pub const PERMITS: usize = 3;

pub enum Message {
    Note(Bomb),
    Ask(Reply<Bomb>),
    Count(Reply<u8>),
}

/// What the fibers of a program share.
#[derive(Clone)]
pub struct World {
    pub semaphore: Semaphore,
    pub spawner: SendSpawner,
    pub graph: Graph,
    pub actors: Vec<Pid<Message>>,
    pub tasks: Rc<RefCell<Vec<StartedTask>>>,
}

/// A task, and the handle that keeps it known to its graph.
type StartedTask = (TaskId, Box<dyn Send>);

pub async fn serve(mut mailbox: Mailbox<Message>) {
    let _state = Bomb::local();
    loop {
        match with_faulty_waker(mailbox.recv()).await {
            Event::Message(Message::Note(bomb)) => bomb.defuse(),
            Event::Message(Message::Ask(reply)) => reply.send(Bomb::new()),
            Event::Message(Message::Count(reply)) => reply.send(1),
            _ => {}
        }
        sleep(Duration::from_micros(100)).await;
    }
}

type Script = Pin<Box<dyn Future<Output = ()>>>;

pub fn script(world: World, mut random: Rng, depth: u32) -> Script {
    Box::pin(async move {
        let _frame = Bomb::local();
        for _ in 0..random.u8(1..4) {
            let action = act(world.clone(), random.fork(), depth);
            if random.bool() { with_faulty_waker(action).await } else { action.await }
        }
    })
}

async fn deep(depth: u32, bottom: Script) {
    let _frame = Bomb::local();
    if depth == 0 {
        return bottom.await;
    }
    let mut child = run(deep(depth - 1, bottom));
    // Each level takes so much native stack that a few of them need segments.
    poll_fn(|cx| {
        let padding = black_box([0_u8; 5000]);
        let polled = Pin::new(&mut child).poll(cx);
        black_box(&padding);
        polled
    })
    .await;
}

/// Gives a message that has come back to its sender no chance to panic in the sender's frame.
fn defuse(refused: actor::SendError<Message>) {
    if let Message::Note(bomb) = refused.into_message() {
        bomb.defuse();
    }
}

async fn act(world: World, mut random: Rng, depth: u32) {
    let actor = random.choice(&world.actors).unwrap().clone();
    let span = Duration::from_micros(random.u64(..300));
    let options = Builder::new().priority([Priority::High, Priority::Normal, Priority::Low][random.usize(..3)]);
    let mut inner_random = random.fork();
    let mut inner = || script(world.clone(), inner_random.fork(), depth + 1);
    let with_output = |script: Script| async { (script.await, Bomb::new()).1 };
    match random.u8(..if depth < 2 { 25 } else { 16 }) {
        0 => checkpoint().await,
        1 => yield_now().await,
        2 => sleep(span).await,
        3 => next_frame().await,
        4 => _ = zip(park(), async { current().unpark() }).await,
        5 => {
            let _permits = world.semaphore.acquire_many(random.usize(1..=PERMITS)).await;
            sleep(span).await;
        }
        6 => _ = join_all((0..4).map(async |_| drop(world.semaphore.acquire().await))).await,
        7 => actor.send(Message::Note(Bomb::new())).unwrap_or_else(defuse),
        8 => actor.send_wait(Message::Note(Bomb::local())).await.unwrap_or_else(defuse),
        9 => _ = actor.send_after(Message::Note(Bomb::local()), span),
        10 => _ = timeout(span, actor.ask(Message::Ask)).await.map(|answer| answer.map(Bomb::defuse)),
        11 => _ = join_all(vec![actor.ask(Message::Count).shared(); 5]).await,
        12 => {
            let first = actor::spawn(serve).await;
            let _first_guard = first.guard();
            let second = actor::Builder::new().link(&first, Link::AnyExit).spawn(serve).await;
            let _second_guard = second.guard();
            actor.monitor(&first);
            zip(second.exited(), async { first.kill() }).await;
        }
        13 => {
            let input = Bomb::local();
            let handle = options.spawn_via(&world.spawner, async move || (input.defuse(), Bomb::new()).1);
            sleep(span).await;
            if random.bool() {
                _ = handle.await.map(Bomb::defuse);
            }
        }
        14 => {
            let input = Bomb::local();
            _ = fork(async move || (input.defuse(), Bomb::new()).1).await.await.map(Bomb::defuse);
        }
        15 => {
            let (input, fails) = (Bomb::new(), random.bool());
            let first = world.graph.create(async move || if fails { Err("it fails".into()) } else { Ok(Bomb::new()) });
            let second = world.graph.after(first.clone(), async move |_| Ok((input.defuse(), 0).1)).unwrap();
            world.graph.start(first.id()).unwrap();
            world.tasks.borrow_mut().push((second.id(), Box::new(second)));
            _ = world.graph.finished().await;
        }
        16 => deep(7, inner()).await,
        17 => _ = timeout(span, deep(7, inner())).await,
        18 => _ = zip(inner(), inner()).await,
        19 => or(inner(), inner()).await,
        20 => options.spawn(with_output(inner())).await.detach(),
        21 => _ = options.spawn(with_output(inner())).await.await.map(Bomb::defuse),
        22 => {
            let _unread = [spawn(with_output(inner())).await, spawn(async { Bomb::new() }).await];
            sleep(span).await;
        }
        23 => {
            let (in_body, in_hook) = (Bomb::local(), Bomb::local());
            let child = Child::new("child", async move |mailbox| (&in_body, serve(mailbox).await).1);
            let address = child.address();
            let plan = Supervisor::new(Strategy::OneForOne).on_exit(move |_, _| (&in_hook, fuse::call()).1);
            if let Ok(supervisor) = plan.child(child).start().await {
                let _guard = supervisor.pid().map(|pid| pid.guard());
                if let Some(pid) = address.pid() {
                    pid.kill();
                }
                sleep(span).await;
                supervisor.shutdown().await;
            }
        }
        _ => {
            let child = options.spawn(deep(7, inner())).await;
            sleep(span).await;
            child.cancel();
            _ = child.await;
        }
    }
}
