//! How long a `High` fiber waits while the executor has a flood of work to do for `Low` ones.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use fiberize::actor::{self, Mailbox};
use fiberize::host::next_frame;
use fiberize::time::{sleep, sleep_until};
use fiberize::{Builder, Executor, Fiber, Priority, Status, checkpoint, park, spawn};

use crate::BUDGET;

const CROWD: usize = 200_000;
/// Long enough to spawn the crowd.
const SET_UP: Duration = Duration::from_millis(300);

/// It prepares the flood, and returns once the next slice will meet it. The `High` fiber waits in the same way.
pub type Flood = fn(&mut Scene);

pub const FLOODS: &[(&str, Flood)] = &[
    ("timers", timers),
    ("wakes from another thread", remote_wakes),
    ("frame waiters", frame_waiters),
    ("delayed messages", delayed_messages),
    ("a cancel", cancel),
    ("a dead actor's mail", dead_mail),
];

#[derive(Default)]
pub struct Scene {
    executor: Executor,
    urgent_ran_at: Rc<Cell<Option<Instant>>>,
}

impl Scene {
    fn settle(&mut self) {
        while self.executor.run_for(BUDGET) == Status::OutOfTime {}
    }

    fn start(&mut self, priority: Priority, body: impl Future<Output = ()> + 'static) -> Fiber {
        Builder::new().priority(priority).spawn_on(&self.executor.spawner(), body).fiber()
    }

    fn crowd<F: Future + 'static>(&mut self, child: impl Fn() -> F + 'static) -> Fiber {
        self.start(Priority::Low, async move {
            for _ in 0..CROWD {
                spawn(child()).await.detach();
            }
        })
    }

    fn urgent(&mut self, wait: impl Future + 'static) -> Fiber {
        let ran_at = self.urgent_ran_at.clone();
        self.start(Priority::High, async move {
            wait.await;
            ran_at.set(Some(Instant::now()));
        })
    }

    fn settle_until(&mut self, when: Instant) {
        self.settle();
        assert!(Instant::now() < when, "the set-up took too long");
        std::thread::sleep(when - Instant::now());
    }
}

fn timers(scene: &mut Scene) {
    let due = Instant::now() + SET_UP;
    let later = due + Duration::from_millis(1);
    scene.crowd(move || sleep_until(due));
    scene.urgent(sleep_until(later));
    scene.settle_until(later);
}

fn remote_wakes(scene: &mut Scene) {
    let mut fibers: Vec<_> = (0..CROWD).map(|_| scene.start(Priority::Low, park())).collect();
    fibers.push(scene.urgent(park()));
    scene.settle();
    std::thread::spawn(move || fibers.iter().for_each(Fiber::unpark)).join().unwrap();
}

fn frame_waiters(scene: &mut Scene) {
    for _ in 0..CROWD {
        scene.start(Priority::Low, next_frame());
    }
    let urgent = scene.urgent(async { (park().await, next_frame().await) });
    scene.start(Priority::Low, async move { urgent.unpark() });
    // A frame is a slice, so one slice must take them all to their waits.
    scene.executor.run_for(SET_UP);
}

fn delayed_messages(scene: &mut Scene) {
    let spawner = scene.executor.spawner();
    let receiver = |priority| {
        let ran_at = scene.urgent_ran_at.clone();
        actor::Builder::new().priority(priority).spawn_on(&spawner, async move |mut mailbox: Mailbox<()>| {
            for _ in 0..if priority == Priority::Low { CROWD } else { 1 } {
                mailbox.recv().await;
            }
            if priority == Priority::High {
                ran_at.set(Some(Instant::now()));
            }
        })
    };
    let (low, high) = (receiver(Priority::Low), receiver(Priority::High));
    scene.start(Priority::Low, async move {
        for _ in 0..CROWD {
            low.send_after((), SET_UP);
            checkpoint().await;
        }
        high.send_after((), SET_UP);
    });
    scene.settle();
    std::thread::sleep(SET_UP);
}

fn cancel(scene: &mut Scene) {
    let (parent, urgent) = (scene.crowd(|| sleep(Duration::from_secs(3600))), scene.urgent(park()));
    scene.settle();
    parent.cancel();
    urgent.unpark();
}

fn dead_mail(scene: &mut Scene) {
    let ignore_mail = async |_: Mailbox<String>| park().await;
    let actor = actor::Builder::new().priority(Priority::Low).spawn_on(&scene.executor.spawner(), ignore_mail);
    for number in 0..CROWD {
        actor.send(number.to_string()).unwrap();
    }
    let urgent = scene.urgent(park());
    scene.settle();
    actor.kill();
    // One step ends the actor, which leaves its mail to be dropped.
    scene.executor.run_for(Duration::ZERO);
    urgent.unpark();
}

/// Returns how long after the flood's start the `High` fiber ran, and how long the whole flood took.
pub fn measure(flood: Flood) -> (Duration, Duration) {
    let mut scene = Scene::default();
    flood(&mut scene);
    assert_eq!(scene.urgent_ran_at.get(), None);
    let began = Instant::now();
    scene.settle();
    (scene.urgent_ran_at.get().expect("the `High` fiber has run") - began, began.elapsed())
}
