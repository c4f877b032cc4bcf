use bevy_app::{App, First, Last};
use bevy_ecs::prelude::*;
use bevy_time::{Time, Virtual};
use fiberize::{Executor, Group, Instant, ManualClock, host};

/// Gives fibers what is left of each frame. Systems spawn them into the non-send `Group`.
pub fn fibers_plugin(app: &mut App) {
    let (executor, game_clock) = (Executor::new(), ManualClock::new());
    app.insert_non_send(Group::with_timer_clock(executor.spawner(), game_clock.clone()))
        .insert_non_send(Runner { executor, game_clock })
        .insert_resource(FrameBegan(Instant::now()))
        .add_systems(First, |mut began: ResMut<FrameBegan>| began.0 = Instant::now())
        .add_systems(Last, run_fibers);
}

struct Runner {
    executor: Executor,
    game_clock: ManualClock,
}

#[derive(Resource)]
struct FrameBegan(Instant);

fn run_fibers(world: &mut World) {
    // The executor leaves the world for the slice, so that the whole world can be lent.
    let Some(mut runner) = world.remove_non_send::<Runner>() else { return };
    let (time, game) = (world.resource::<Time<Virtual>>(), world.non_send::<Group>());
    // In the frame in which the game is paused, its time has still moved.
    runner.game_clock.advance(time.delta());
    if time.is_paused() {
        game.pause();
    } else {
        game.resume();
    }
    let deadline = host::Pacer::new(60.0).deadline(world.resource::<FrameBegan>().0);
    host::lend(world, || runner.executor.run_until(deadline));
    world.insert_non_send(runner);
}
