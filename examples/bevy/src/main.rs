//! Plays a short game with no window, and checks what happens: `cargo run --release`, in this folder.

mod game;
mod plugin;

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_time::{Time, TimePlugin, TimeUpdateStrategy, Virtual};

use game::{DOOR_DELAY, Door, SIDE, Scout, find_path, open_door};

/// Each frame counts as so long, however long it really takes.
const FRAME: Duration = Duration::from_millis(20);

fn main() {
    let mut app = App::new();
    app.add_plugins((TimePlugin, plugin::fibers_plugin)).insert_resource(TimeUpdateStrategy::ManualDuration(FRAME));
    let [scout, doomed_scout] = [(); 2].map(|()| game::spawn::<Scout, _>(app.world_mut(), find_path));
    let [door, doomed_door] = [(); 2].map(|()| game::spawn::<Door, _>(app.world_mut(), open_door));
    frames_until(&mut app, |app| get::<Scout>(app, doomed_scout).cells_visited > 0);
    app.world_mut().despawn(doomed_scout);
    app.world_mut().despawn(doomed_door);

    time(&mut app).pause();
    let visited = get::<Scout>(&app, scout).cells_visited;
    for _ in 0..200 {
        app.update();
    }
    assert_eq!((get::<Scout>(&app, scout).cells_visited, get::<Door>(&app, door).percent_open), (visited, 0));
    println!("in a pause of 200 frames, nothing moved");

    time(&mut app).unpause();
    time(&mut app).set_relative_speed(2.0);
    let frames = frames_until(&mut app, |app| get::<Door>(app, door).percent_open > 0);
    // It takes 25 frames. A busy machine can rob a frame of its slice, and so add a few.
    assert!(time(&mut app).elapsed() >= DOOR_DELAY && frames < 40, "it took {frames} frames");
    assert!(frames_until(&mut app, |app| get::<Door>(app, door).percent_open == 100) >= 9);
    println!("at double speed, the door began to open after {frames} frames");

    frames_until(&mut app, |app| get::<Scout>(app, scout).path_length.is_some());
    // The path runs along each open row, and down the whole side.
    let expected = SIDE.div_ceil(2) * (SIDE - 1) + (SIDE - 1);
    assert_eq!(get::<Scout>(&app, scout).path_length, Some(expected));
    println!("the scout found a path of {expected} steps");
}

fn time(app: &mut App) -> Mut<'_, Time<Virtual>> {
    app.world_mut().resource_mut()
}

fn get<C: Component>(app: &App, entity: Entity) -> &C {
    app.world().get(entity).expect("the entity has that component")
}

fn frames_until(app: &mut App, is_done: impl Fn(&App) -> bool) -> usize {
    for frames in 0..100_000 {
        if is_done(app) {
            return frames;
        }
        app.update();
    }
    panic!("it never happened")
}
