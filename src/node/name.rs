//! What a node is known by: a name that its user gives, and a number for one life under that name.

use std::ops::Deref;
use std::sync::Arc;

use super::NodeError;
use crate::actor::remote::unique;
use crate::kernel::ext::Handle;

/// A node's name. It has no character that means anything in a NATS subject.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(Arc<str>);

impl Name {
    pub(super) fn new(text: &str) -> Result<Self, NodeError> {
        Self::is_valid(text).then(|| Self(text.into())).ok_or_else(|| NodeError::BadName(text.into()))
    }

    pub(super) fn is_valid(text: &str) -> bool {
        (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Makes the number that tells this life of a node from its others, and is never 0. Sessions are ordered by it, so a
/// simulation counts instead of drawing.
pub(super) fn new_life() -> u64 {
    match Handle::simulator() {
        Some(_) => unique(),
        None => random().max(1),
    }
}

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
fn random() -> u64 {
    getrandom::u64().expect("the system gave no random number, by which a node's life is known")
}

/// A life must differ from others, but is no secret. So this will do, and unlike `crypto` every engine has it.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
fn random() -> u64 {
    #[wasm_bindgen::prelude::wasm_bindgen]
    extern "C" {
        #[wasm_bindgen(js_namespace = Math, js_name = random)]
        fn fraction() -> f64;
    }
    let half = || (fraction() * f64::from(u32::MAX)) as u64;
    half() << 32 | half()
}
