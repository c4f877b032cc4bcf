//! The encodings of public enums, written out so that a change to one of those cannot change the format unseen.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::actor::{Exit, Link, Refusal};

#[derive(Serialize, Deserialize)]
#[serde(remote = "Exit", rename = "Exit")]
enum ExitV1 {
    Normal,
    Shutdown,
    Stopped(#[serde(with = "clipped")] String),
    Killed,
    Panicked(#[serde(with = "clipped")] String),
    Error(#[serde(with = "clipped")] String),
    NoActor,
    NoConnection,
}

/// Text beyond 16 KiB is left out.
impl Serialize for Exit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ExitV1::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Exit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ExitV1::deserialize(deserializer)
    }
}

/// News of an end cannot be refused, however long its reason is.
mod clipped {
    use serde::{Deserialize, Deserializer, Serializer};

    const LONGEST_REASON: usize = 16 << 10;

    fn clip(text: &str) -> &str {
        &text[..text.floor_char_boundary(LONGEST_REASON)]
    }

    pub(super) fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(clip(text))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Ok(clip(&String::deserialize(deserializer)?).to_owned())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Link")]
pub(super) enum LinkV1 {
    AnyExit,
    Failure,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Refusal")]
pub(super) enum RefusalV1 {
    TooLarge,
    TooDeep,
    Unencodable,
    Malformed,
    WrongType,
    UnknownVersion(u8),
    UnknownName,
    AtCapacity,
}
