// lifetime may not live long enough
use fiberize::actor::*;

pub fn shorten<'a>(pid: Pid<&'static str>, _: &'a str) -> Pid<&'a str> {
    pid
}
