use std::any::type_name;

use serde::{Deserialize, Serialize};

/// Stands for a type, in other programs too. It is the 32-bit FNV-1a hash of the type's name.
///
/// A path loses its crate, so that two programs can share a module. One into the standard library or this crate loses its
/// modules too, as those may move.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::node) struct Tag([u8; 4]);

impl Tag {
    pub(in crate::node) fn of<T>() -> Self {
        Self::named(type_name::<T>())
    }

    pub(in crate::node) fn of_behaviour<M, A>(_argument: &A) -> Self {
        Self::of::<(M, A)>()
    }

    pub(in crate::node) fn named(name: &str) -> Self {
        let bytes =
            name.split_inclusive(['<', '>', '(', ')', '[', ']', ',', ';', ' ']).flat_map(|part| portable(part).bytes());
        Self(bytes.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)).to_le_bytes())
    }
}

fn portable(path: &str) -> &str {
    match path.split_once("::") {
        Some(("std" | "core" | "alloc" | "fiberize", rest)) => rest.rsplit("::").next().unwrap_or(rest),
        Some((_, rest)) => rest,
        None => path,
    }
}
