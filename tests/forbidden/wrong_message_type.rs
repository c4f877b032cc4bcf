// expected `u32`, found `&str`
use fiberize::actor::*;

pub fn send(pid: Pid<u32>) {
    _ = pid.send("seven");
}
