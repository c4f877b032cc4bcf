// `Rc<u8>` cannot be sent between threads safely
use fiberize::actor::*;

pub fn start(there: &fiberize::SendSpawner) {
    Builder::new().spawn_via(there, async |_: Mailbox<std::rc::Rc<u8>>| {});
}
