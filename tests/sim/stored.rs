//! A schedule that a release has printed replays the same run in every later one.
//!
//! `schedules_v1.txt` was written by the first release. Each line has the seed of a random program, a schedule, and
//! what the program's fibers did under it. So neither that file nor the programs may ever change.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use fiberize::actor::{self, Event, Link, Mailbox, Pid, Reply};
use fiberize::cores::fork;
use fiberize::host::next_frame;
use fiberize::sim::Sim;
use fiberize::sync::Semaphore;
use fiberize::time::{sleep, timeout};
use fiberize::{Builder, Priority, checkpoint, run, spawn, yield_now};
use futures_lite::future::{or, zip};
use futures_util::future::join_all;

enum Message {
    Note(u32),
    Ask(Reply<()>),
}

/// A generator that is part of the fixture, unlike one of another crate's. It is SplitMix64.
struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % sides
    }

    fn split(&mut self) -> Self {
        Self(self.roll(u64::MAX))
    }

    fn priority(&mut self) -> Priority {
        [Priority::High, Priority::Normal, Priority::Normal, Priority::Low][self.roll(4) as usize]
    }
}

#[derive(Clone)]
struct World {
    log: Rc<RefCell<String>>,
    actors: Vec<Pid<Message>>,
    semaphore: Semaphore,
}

fn note(log: &RefCell<String>, event: impl std::fmt::Display) {
    *log.borrow_mut() += &format!("{event} ");
}

fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

fn script(world: World, mut dice: Dice, depth: u32) -> Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(async move {
        let name = dice.roll(100) as u32;
        for _ in 0..2 + dice.roll(3) {
            let actor = world.actors[dice.roll(3) as usize].clone();
            let inner = |dice: &mut Dice| script(world.clone(), dice.split(), depth + 1);
            match dice.roll(if depth < 2 { 19 } else { 11 }) {
                0 => checkpoint().await,
                1 => yield_now().await,
                2 => sleep(micros(1000 * dice.roll(3))).await,
                3 => _ = actor.send_wait(Message::Note(name)).await,
                4 => _ = actor.ask(Message::Ask).await,
                // No two of these are due together, as then their order is fixed and no choice.
                5 => _ = actor.send_after(Message::Note(name), micros(1000) + Duration::from_nanos(1 + dice.roll(999))),
                6 => {
                    let _permits = world.semaphore.acquire_many(1 + dice.roll(3) as usize).await;
                    checkpoint().await;
                }
                7 => _ = join_all(vec![actor.ask(Message::Ask).shared(); 5]).await,
                8 => next_frame().await,
                9 if dice.roll(4) == 0 => actor.kill(),
                9 | 10 => _ = fork(async || checkpoint().await).await.await,
                11 => run(inner(&mut dice)).await,
                12 => _ = zip(inner(&mut dice), inner(&mut dice)).await,
                13 => or(inner(&mut dice), inner(&mut dice)).await,
                14 => note(&world.log, u8::from(timeout(micros(1500), inner(&mut dice)).await.is_ok())),
                15 => _ = spawn(inner(&mut dice)).await.await,
                16 => Builder::new().priority(dice.priority()).spawn(inner(&mut dice)).await.detach(),
                17 => {
                    let child = spawn(inner(&mut dice)).await;
                    sleep(micros(1000 * dice.roll(2))).await;
                    child.cancel();
                    _ = child.await;
                }
                _ => {
                    let child = spawn(inner(&mut dice)).await.fiber();
                    child.pause();
                    checkpoint().await;
                    child.resume();
                }
            }
            note(&world.log, name);
        }
    })
}

/// Runs the program of `seed`, and gives what its fibers did.
async fn program(seed: u64) -> String {
    let mut dice = Dice(seed);
    let mut world = World { log: Rc::default(), actors: Vec::new(), semaphore: Semaphore::new(3) };
    for letter in ['a', 'b', 'c'] {
        let log = world.log.clone();
        let body = async move |mut mailbox: Mailbox<Message>| {
            while let Event::Message(message) = mailbox.recv().await {
                match message {
                    Message::Note(from) => note(&log, format!("{letter}{from}")),
                    Message::Ask(reply) => reply.send(()),
                }
            }
        };
        let options = actor::Builder::new().priority(dice.priority());
        let options = if letter == 'a' { options.capacity(1) } else { options };
        world.actors.push(options.spawn(body).await);
    }
    world.actors[1].link(&world.actors[2], Link::Failure).unwrap();
    let mut fibers = Vec::new();
    for name in ["victim", "second", "third"] {
        fibers.push(Builder::new().name(name).spawn(script(world.clone(), dice.split(), 0)).await);
    }
    for fiber in fibers {
        _ = fiber.await;
    }
    sleep(micros(3000)).await;
    world.log.take().trim_end().to_owned()
}

#[test]
fn the_first_releases_schedules_replay_the_same_runs() {
    let lines: Vec<_> = include_str!("schedules_v1.txt").lines().collect();
    assert!(lines.len() >= 100);
    for line in lines {
        let [seed, schedule, expected] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line:?}") };
        let seed = seed.parse().unwrap();
        let sim = Sim::replay(schedule.parse().unwrap()).cancel_at_every_step("victim");
        let run = sim.try_check(async move || Err::<(), _>(program(seed).await)).unwrap_err();
        assert_eq!((run.schedule.to_string().as_str(), run.message.as_str()), (schedule, expected), "program {seed}");
    }
}

/// Recurses by `run` through polls that each take `FRAME` more bytes of native stack, as those of another build might.
fn nest<const FRAME: usize>(depth: u32) -> Pin<Box<dyn Future<Output = ()>>> {
    let mut call = Box::pin(async move {
        if depth > 0 {
            run(nest::<FRAME>(depth - 1)).await
        }
    });
    Box::pin(std::future::poll_fn(move |cx| {
        let frame = [0_u8; FRAME];
        std::hint::black_box(&frame);
        call.as_mut().poll(cx)
    }))
}

#[test]
fn the_steps_of_a_run_do_not_depend_on_the_size_of_its_frames() {
    let runs = |nest: fn(u32) -> _| {
        let program = async move || {
            let other = spawn(checkpoint()).await;
            nest(3).await;
            other.await.unwrap();
        };
        Sim::exhaustive(2).check(program).runs
    };
    assert_eq!(runs(nest::<16>), runs(nest::<{ 34 << 10 }>));
}
