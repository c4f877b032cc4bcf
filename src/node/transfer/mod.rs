//! Copying a value to another heap.
//!
//! Serde gives a pid or a reply no argument that could say which session it passes through, so that is in a
//! thread-local while a value is packed or unpacked.

mod limited;
mod pack;
mod unpack;

pub(super) use pack::{Attachments, pack};
use serde::Serialize;
use serde::de::DeserializeOwned;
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
/// The format is postcard's, which does not describe itself. So both ends need the same fields and variants in the same
/// order, and serde's `flatten`, `untagged`, `tag` and `skip_serializing_if` cannot be used. A message type is known by
/// its path within its crate, which must be the same at both ends.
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
