//! Random trees of calls, each ended at every step: by a cancel, a drop, a panic, or being forgotten.
//!
//! Every frame lends its children a value on the heap and reads its caller's, also in its destructor. So a frame that
//! outlives its caller is a use after free, which AddressSanitizer reports.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Mutex;

use fastrand::Rng;
use fiberize::time::timeout;
use fiberize::{Status, fiber, park, run_borrowed, yield_now};
use futures_lite::future::or;

use crate::support::{Rig, Shelf, ms, test};

const SEEDS: u64 = if cfg!(target_family = "wasm") { 4 } else { 8 };

struct World {
    random: RefCell<Rng>,
    calls_left: Cell<u32>,
    /// Only the first list is long.
    list_length: Cell<u32>,
    /// The panic comes when this reaches zero.
    points_until_panic: Cell<u32>,
    alive: RefCell<Vec<u32>>,
}

impl World {
    fn new(seed: u64, points_until_panic: u32) -> Rc<Self> {
        let random = Rng::with_seed(seed).into();
        Rc::new(Self {
            random,
            calls_left: 30.into(),
            list_length: 150.into(),
            points_until_panic: points_until_panic.into(),
            alive: RefCell::default(),
        })
    }

    fn pick(&self, ways: u8) -> u8 {
        self.points_until_panic.update(|left| left.wrapping_sub(1));
        if self.points_until_panic.get() == 0 {
            std::panic::resume_unwind(Box::new("planted"));
        }
        self.random.borrow_mut().u8(..ways)
    }
}

/// A frame's variable. It checks that frames go innermost first.
struct Local<'a> {
    world: &'a World,
    depth: Box<u32>,
    callers_depth: &'a u32,
}

impl<'a> Local<'a> {
    fn new(world: &'a World, callers_depth: &'a u32) -> Self {
        world.alive.borrow_mut().push(callers_depth + 1);
        Self { world, depth: Box::new(callers_depth + 1), callers_depth }
    }
}

impl Drop for Local<'_> {
    fn drop(&mut self) {
        assert_eq!((self.world.alive.borrow_mut().pop(), *self.depth), (Some(*self.depth), self.callers_depth + 1));
    }
}

/// Returns a value on the heap, so that one which is lost between a return and its caller is a leak.
#[fiber]
async fn node(world: &World, callers_depth: &u32) -> Box<u32> {
    let local = Local::new(world, callers_depth);
    while world.calls_left.get() > 0 && (*local.depth == 1 || world.pick(5) > 0) {
        world.calls_left.update(|left| left - 1);
        let depth = match world.pick(12) {
            0 => {
                yield_now().await;
                continue;
            }
            1 => boxed(world, &local.depth).await,
            2 => wide(world, &local.depth).await,
            3 => run_borrowed(node(world, &local.depth)).await,
            4 => timeout(ms(1000), node(world, &local.depth)).await.unwrap(),
            5 => {
                // The loser's drop may pass on its panic. Rust leaks the value of an `.await` whose future panics in its drop,
                // so the winner gives none.
                or(async { drop(node(world, &local.depth).await) }, async {}).await;
                Box::new(*local.depth + 1)
            }
            6 => list(world, &local.depth, world.list_length.replace(2)).await,
            _ => node(world, &local.depth).await,
        };
        assert_eq!(*depth, *local.depth + 1);
    }
    local.depth.clone()
}

#[fiber(boxed)]
async fn boxed(world: &World, callers_depth: &u32) -> Box<u32> {
    let local = Local::new(world, callers_depth);
    node(world, &local.depth).await;
    local.depth.clone()
}

/// A frame that is too large for most chunks, and over-aligned.
#[fiber]
async fn wide(world: &World, callers_depth: &u32) -> Box<u32> {
    #[repr(align(64))]
    struct Wide([u32; 300]);

    let copies = Wide([*callers_depth; 300]);
    node(world, &copies.0[299]).await
}

/// Goes so deep in one turn that the chain has to take frames over, if that turn is long.
#[fiber]
async fn list(world: &World, callers_depth: &u32, length: u32) -> Box<u32> {
    let copy = Box::new(*callers_depth);
    if length == 0 { node(world, &copy).await } else { list(world, &copy, length - 1).await }
}

async fn root(world: Rc<World>) {
    node(&world, &0).await;
}

/// Turns are a step or two for some seeds, so that every call suspends, and long for others, so that few do.
fn rig(seed: u64) -> Rig {
    Rig::with(|builder, _| builder.reductions_per_turn([1, 7, 40, 2000][seed as usize % 4]).stack_limit(1 << 20))
}

/// Polls `future` so many times, and returns it unless it has finished.
async fn interrupted(mut future: Pin<Box<impl Future>>, polls: u32) -> Option<Pin<Box<impl Future>>> {
    for _ in 0..polls {
        if crate::support::poll_once(&mut future).await.is_ready() {
            return None;
        }
        yield_now().await;
    }
    Some(future)
}

/// Calls `check` with each seed and each step, until it says that the tree has finished before that step.
fn at_every_step(check: impl Fn(u64, u32) -> bool) {
    for seed in 0..SEEDS {
        assert!((1..).take_while(|&step| check(seed, step)).count() > 0 || seed % 4 == 3, "seed {seed}");
    }
}

#[test]
fn a_cancel_at_any_step_drops_every_frame() {
    at_every_step(|seed, step| {
        let (mut rig, world) = (rig(seed), World::new(seed, 0));
        let job = rig.spawn(root(world.clone()));
        for _ in 0..step {
            rig.step();
        }
        let was_running = !job.is_finished();
        job.cancel();
        assert_eq!((rig.settle(), world.alive.take(), Rc::strong_count(&world)), (Status::Done, vec![], 1));
        assert!(!rig.finish(job).is_err_and(|error| error.is_panic()));
        was_running
    });
}

#[test]
fn a_drop_after_any_poll_drops_every_frame() {
    at_every_step(|seed, polls| {
        let world = World::new(seed, 0);
        let call = Box::pin(root(world.clone()));
        let was_running = rig(seed).finish(async move { interrupted(call, polls).await.is_some() });
        assert_eq!((world.alive.take(), Rc::strong_count(&world)), (vec![], 1));
        was_running
    });
}

#[test]
fn a_call_that_is_forgotten_after_any_poll_is_never_touched_again() {
    /// Keeps the forgotten calls reachable, so that a leak checker does not report them.
    static FORGOTTEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());

    at_every_step(|seed, polls| {
        let (mut rig, alive) = (rig(seed), Shelf::new());
        let (world, shelf) = (World::new(seed, 0), alive.clone());
        let borrowed = world.clone();
        let job = rig.spawn(async move {
            let depth = Box::new(0);
            let call = interrupted(Box::pin(node(&borrowed, &depth)), polls).await;
            shelf.put(call.is_some().then(|| borrowed.alive.borrow().clone()));
            if let Some(call) = &call {
                FORGOTTEN.lock().unwrap().push(std::ptr::from_ref(&**call).addr());
            }
            std::mem::forget(call);
            drop(depth);
            park().await;
        });
        rig.settle();
        job.cancel();
        assert_eq!(rig.settle(), Status::Done);
        alive.take().inspect(|alive| assert_eq!(*alive, world.alive.take())).is_some()
    });
}

#[test]
#[cfg(not(target_family = "wasm"))]
fn a_panic_at_any_step_unwinds_every_frame() {
    at_every_step(|seed, step| {
        let world = World::new(seed, step);
        let outcome = rig(seed).outcome(root(world.clone()));
        assert_eq!((world.alive.take(), Rc::strong_count(&world)), (vec![], 1));
        let has_panicked = outcome.is_err();
        assert!(!has_panicked || crate::support::panic_in(outcome) == "planted");
        has_panicked
    });
}
