use std::any::{TypeId, type_name};
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Stands for a type, in other programs too. It is the 32-bit FNV-1a hash of the type's name.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::node) struct Tag([u8; 4]);

impl Tag {
    pub(in crate::node) fn of(name: &str) -> Self {
        Self(
            name.bytes()
                .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
                .to_le_bytes(),
        )
    }
}

/// The name of a type that has only the compiler's. A path loses its crate, so that two programs can share a module. One into the
/// standard library or this crate loses its modules too, as those may move.
pub(super) fn default_name(type_name: &str) -> String {
    type_name.split_inclusive(['<', '>', '(', ')', '[', ']', ',', ';', ' ']).map(portable).collect()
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
pub(in crate::node) struct TypeNames(BTreeMap<TypeId, String>);

impl TypeNames {
    pub(in crate::node) fn insert<T: 'static>(&mut self, name: &str) {
        self.0.insert(TypeId::of::<T>(), name.into());
    }

    pub(in crate::node) fn tag<T: 'static>(&self) -> Tag {
        Tag::of(&self.name::<T>())
    }

    pub(in crate::node) fn name<T: 'static>(&self) -> String {
        self.name_of((TypeId::of::<T>(), type_name::<T>()))
    }

    pub(in crate::node) fn name_of(&self, (id, type_name): (TypeId, &str)) -> String {
        self.0.get(&id).cloned().unwrap_or_else(|| default_name(type_name))
    }
}
