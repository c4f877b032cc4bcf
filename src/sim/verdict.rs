use std::fmt;

/// What a simulated program may return: `()`, or a `Result<(), E>`, whose error fails the run. It is sealed.
pub trait Verdict: Sealed + 'static {}

impl Verdict for () {}
impl<E: fmt::Display + 'static> Verdict for Result<(), E> {}

pub trait Sealed {
    fn complaint(self) -> Option<String>;
}

impl Sealed for () {
    fn complaint(self) -> Option<String> {
        None
    }
}

impl<E: fmt::Display> Sealed for Result<(), E> {
    fn complaint(self) -> Option<String> {
        self.err().map(|error| error.to_string())
    }
}
