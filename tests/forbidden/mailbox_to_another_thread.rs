// cannot be sent between threads safely
use fiberize::actor::*;

pub fn hand_over(mailbox: Mailbox<u8>) {
    std::thread::spawn(move || drop(mailbox));
}
