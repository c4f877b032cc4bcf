//! Copying a value to another heap.
//!
//! Serde gives a pid or a reply no argument that could say which session it passes through, so that is in a
//! thread-local while a value is packed or unpacked.

mod pack;
mod unpack;

pub(super) use pack::{Attachments, pack};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub(super) use unpack::{Awaited, Incoming};

/// What may cross to another heap: any owned, `Send` type that has serde's `Serialize` and `Deserialize`.
/// Pids and replies have them, but work only in a message.
///
/// ```
/// use fiberize::actor::{Pid, Reply};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// enum Room {
///     Join(String, Pid<String>),
///     Members(Reply<Vec<String>>),
/// }
///
/// fn crosses<M: fiberize::node::Transfer>() {}
/// crosses::<Room>();
/// ```
///
/// Fields and variants are sent by name, so two builds may differ in their order, and in those that serde lets be absent. A
/// value that does not fit the receiver's type is refused. A message type is known by its path within its crate, unless it
/// has been [named](super::NodeBuilder::name_type).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to another node",
    label = "another heap can only be given a copy",
    note = "an `Rc`, a reference, a closure or a fiber's handle points into this heap, and means nothing in another",
    note = "send owned data that derives serde's `Serialize` and `Deserialize`; it may hold pids and replies"
)]
pub trait Transfer: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Transfer for T {}

const OUTSIDE_A_MESSAGE: &str = "a pid or a reply has a meaning only in a message between nodes";

/// A reply in a value, by its index there. As a variant it cannot be taken for a number.
#[derive(Serialize, Deserialize)]
enum Attached {
    Reply(u16),
}
