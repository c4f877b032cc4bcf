//! The encodings of public enums, written out so that a change to one of those cannot change the format unseen.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::actor::{Exit, Link, Refusal};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Exit")]
enum EncodedExit {
    Normal,
    Shutdown,
    Stopped(#[serde(with = "clipped")] String),
    Killed,
    Panicked(#[serde(with = "clipped")] String),
    Error(#[serde(with = "clipped")] String),
    NoActor,
    NoConnection,
}

/// Text beyond 16 KiB is left out, and an [`Exit::Failed`] becomes an [`Exit::Error`].
impl Serialize for Exit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let encoded = match self.clone() {
            Self::Normal | Self::Ignore => EncodedExit::Normal,
            Self::Shutdown => EncodedExit::Shutdown,
            Self::Stopped(text) => EncodedExit::Stopped(text),
            Self::Killed => EncodedExit::Killed,
            Self::Panicked(text) => EncodedExit::Panicked(text),
            Self::Error(text) => EncodedExit::Error(text),
            Self::Failed(cause) => EncodedExit::Error(cause.to_string()),
            Self::NoActor => EncodedExit::NoActor,
            Self::NoConnection => EncodedExit::NoConnection,
        };
        encoded.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Exit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match EncodedExit::deserialize(deserializer)? {
            EncodedExit::Normal => Self::Normal,
            EncodedExit::Shutdown => Self::Shutdown,
            EncodedExit::Stopped(text) => Self::Stopped(text),
            EncodedExit::Killed => Self::Killed,
            EncodedExit::Panicked(text) => Self::Panicked(text),
            EncodedExit::Error(text) => Self::Error(text),
            EncodedExit::NoActor => Self::NoActor,
            EncodedExit::NoConnection => Self::NoConnection,
        })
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
pub(super) enum EncodedLink {
    AnyExit,
    Failure,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Refusal")]
pub(super) enum EncodedRefusal {
    TooLarge,
    TooDeep,
    Unencodable,
    Malformed,
    WrongType,
    UnknownVersion(u8),
    UnknownName,
    AtCapacity,
}
