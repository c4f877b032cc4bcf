use std::fmt;

/// What a simulated program may return: `()`, or a `Result<(), E>`, whose error fails the run. It is sealed.
pub trait Verdict: Sealed + 'static {}

impl Verdict for () {}
impl<E: fmt::Display + 'static> Verdict for Result<(), E> {}

/// Code that is generic over a `Verdict` sees `Sealed`'s method, but cannot make this to call it with.
#[derive(Debug)]
pub struct Key(pub(super) ());

pub trait Sealed {
    fn complaint(self, _: Key) -> Option<String>;
}

impl Sealed for () {
    fn complaint(self, _: Key) -> Option<String> {
        None
    }
}

impl<E: fmt::Display> Sealed for Result<(), E> {
    fn complaint(self, _: Key) -> Option<String> {
        self.err().map(|error| error.to_string())
    }
}
