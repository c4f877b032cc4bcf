use std::any::{TypeId, type_name};
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Stands for a type, in other programs too. It is the 32-bit FNV-1a hash of the type's name.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::node) struct Tag([u8; 4]);

impl Tag {
    pub(super) fn hashing(name: impl Iterator<Item = u8>) -> Self {
        Self(name.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)).to_le_bytes())
    }

    /// That of a type which has only the compiler's name. A path loses its crate, so that two programs can share a module. One
    /// into the standard library or this crate loses its modules too, as those may move.
    pub(super) fn by_default(type_name: &str) -> Self {
        let parts = type_name.split_inclusive(['<', '>', '(', ')', '[', ']', ',', ';', ' ']);
        Self::hashing(parts.flat_map(|part| portable(part).bytes()))
    }
}

fn portable(path: &str) -> &str {
    match path.split_once("::") {
        Some(("std" | "core" | "alloc" | "fiberize", rest)) => rest.rsplit("::").next().unwrap_or(rest),
        Some((_, rest)) => rest,
        None => path,
    }
}

/// The types that a node's user has named.
#[derive(Default)]
pub(in crate::node) struct TypeNames(BTreeMap<TypeId, Tag>);

impl TypeNames {
    pub(in crate::node) fn insert<T: 'static>(&mut self, name: &str) {
        self.0.insert(TypeId::of::<T>(), Tag::hashing(name.bytes()));
    }

    pub(in crate::node) fn tag<T: 'static>(&self) -> Tag {
        self.tag_of((TypeId::of::<T>(), type_name::<T>()))
    }

    pub(in crate::node) fn tag_of(&self, (id, type_name): (TypeId, &str)) -> Tag {
        self.0.get(&id).copied().unwrap_or_else(|| Tag::by_default(type_name))
    }
}
