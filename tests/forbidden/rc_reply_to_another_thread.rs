// `Rc<u8>` cannot be sent between threads safely
use fiberize::actor::*;

pub fn answer(reply: Reply<std::rc::Rc<u8>>) {
    std::thread::spawn(move || drop(reply));
}
