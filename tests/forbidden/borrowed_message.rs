// `text` does not live long enough
use fiberize::actor::*;

pub fn send(pid: Pid<&'static str>) {
    let text = String::new();
    _ = pid.send(&text);
}
