//! A path search and a scripted door, each of which belongs to an entity.

use std::collections::VecDeque;
use std::time::Duration;

use bevy_ecs::prelude::*;
use fiberize::host::{self, next_frame};
use fiberize::time::sleep;
use fiberize::{Group, Task, fiber};

/// The map is a square. Every other row is a wall, with a gap at the right and the left end in turn.
pub const SIDE: usize = 2001;
pub const DOOR_DELAY: Duration = Duration::from_secs(1);

/// The fiber of an entity. Despawning the entity drops this, and so cancels the fiber.
#[derive(Component)]
pub struct Running(#[expect(dead_code, reason = "it is kept for its drop")] Task<()>);

#[derive(Component, Default)]
pub struct Scout {
    pub cells_visited: usize,
    pub path_length: Option<usize>,
}

#[derive(Component, Default)]
pub struct Door {
    pub percent_open: u32,
}

/// Spawns an entity that has a `C`, and the fiber that `script` makes for it.
pub fn spawn<C: Component + Default, F>(world: &mut World, script: impl FnOnce(Entity) -> F) -> Entity
where
    F: Future<Output = ()> + 'static,
{
    let entity = world.spawn(C::default()).id();
    let task = world.non_send::<Group>().spawn_task(script(entity));
    world.entity_mut(entity).insert(Running(task));
    entity
}

/// Changes a component of the fiber's own entity. If that was despawned on another thread, the fiber may have one
/// more turn without it.
fn change<C: Component<Mutability = bevy_ecs::component::Mutable>>(entity: Entity, change: impl FnOnce(&mut C)) {
    host::with(|world: &mut World| world.get_mut(entity).map(|mut component| change(&mut component)));
}

pub async fn open_door(door: Entity) {
    sleep(DOOR_DELAY).await;
    for _ in 0..10 {
        change(door, |door: &mut Door| door.percent_open += 10);
        next_frame().await;
    }
}

/// Searches breadth first, from the top left corner to the bottom right.
#[fiber]
pub async fn find_path(scout: Entity) {
    let mut is_seen = vec![false; SIDE * SIDE];
    let mut frontier = VecDeque::from([(0_usize, 0_usize, 0)]);
    is_seen[0] = true;
    while let Some((x, y, length)) = frontier.pop_front() {
        change(scout, |scout: &mut Scout| scout.cells_visited += 1);
        if (x, y) == (SIDE - 1, SIDE - 1) {
            return change(scout, |scout: &mut Scout| scout.path_length = Some(length));
        }
        for (x, y) in [(x + 1, y), (x.wrapping_sub(1), y), (x, y + 1), (x, y.wrapping_sub(1))] {
            if is_open(x, y) && !is_seen[y * SIDE + x] {
                is_seen[y * SIDE + x] = true;
                frontier.push_back((x, y, length + 1));
            }
        }
    }
}

fn is_open(x: usize, y: usize) -> bool {
    let gap = if y % 4 == 1 { SIDE - 1 } else { 0 };
    x < SIDE && y < SIDE && (y.is_multiple_of(2) || x == gap)
}
