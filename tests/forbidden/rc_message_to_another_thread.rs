// `Rc<u8>` cannot be sent between threads safely
use fiberize::actor::*;

pub fn send(pid: Pid<std::rc::Rc<u8>>) {
    std::thread::spawn(move || drop(pid.send(std::rc::Rc::new(1))));
}
