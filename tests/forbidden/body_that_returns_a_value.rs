// an actor's body cannot return `u8`
use fiberize::actor::*;

pub fn start(here: &fiberize::Spawner) {
    Builder::new().spawn_on(here, async |_: Mailbox<()>| 7_u8);
}
