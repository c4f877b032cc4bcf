//! Users' values in CBOR (RFC 8949), with the names of their fields and variants.
//!
//! The usual mappings of serde onto CBOR read `Some(None)` as `None`, take a number for a variant or a list for a struct, and
//! write to any depth. This one is exact and bounded:
//!
//! | Value | CBOR |
//! |---|---|
//! | an integer of any width | an integer, or a bignum. It is read as any type that it fits |
//! | `None`; `()` or a unit struct | null; undefined |
//! | `Some(x)`, a newtype | `x`. If a `Some` holds either of the above, it has the tag `SOME` |
//! | a list or a tuple | an array, or the tag `BYTE_ARRAY` and bytes if it has many items and each fits a byte |
//! | a struct or a map | a map |
//! | a variant | its name, or a map of one entry from that to its content |
//!
//! Arrays and other maps have an end mark and no length, so a reader allocates only for what has really come.
//!
//! Both ends tell serde that the format is human-readable. Its own reader for `untagged`, `tag` and `flatten` always says so, and
//! would take the compact form of an address for a list of numbers.

mod read;
#[cfg(all(test, not(any(loom, target_family = "wasm"))))]
mod tests;
mod write;

use std::fmt;

pub(super) use read::from_bytes;
pub(super) use write::to_bytes;

use crate::actor::Refusal;

pub(super) const LARGEST_VALUE: usize = 512 << 10;
const DEEPEST: u16 = 128;
/// How many bytes of an error's text are kept. It may quote the value.
const LONGEST_DETAIL: usize = 256;

const SOME: u64 = 0xf1be;
/// RFC 8746's array of `u8`.
const BYTE_ARRAY: u64 = 64;

/// A refusal, with what serde has said of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Error {
    pub(super) reason: Refusal,
    pub(super) detail: Box<str>,
}

impl Error {
    pub(super) fn new(reason: Refusal, detail: impl fmt::Display) -> Self {
        let detail = detail.to_string();
        Self { reason, detail: detail[..detail.floor_char_boundary(LONGEST_DETAIL)].into() }
    }

    /// Says that `what` has another type here, whose name is `expected`.
    pub(super) fn wrong_type(what: &str, expected: &str) -> Self {
        Self::new(Refusal::WrongType, format_args!("the receiver names the type of {what} `{expected}`"))
    }

    /// Adds the name of the field or variant in which it was found.
    fn within(self, name: &str) -> Self {
        Self::new(self.reason, format_args!("{self}, in `{name}`"))
    }
}

impl From<Refusal> for Error {
    fn from(reason: Refusal) -> Self {
        Self { reason, detail: "".into() }
    }
}

impl From<minicbor::decode::Error> for Error {
    fn from(error: minicbor::decode::Error) -> Self {
        Self::new(Refusal::Malformed, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.detail.is_empty() { self.reason.fmt(f) } else { self.detail.fmt(f) }
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(detail: T) -> Self {
        Self::new(Refusal::Unencodable, detail)
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(detail: T) -> Self {
        Self::new(Refusal::Malformed, detail)
    }
}
