//! The actors that peers can reach: those whose pids have been sent or registered, until they end.

use std::any::Any;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::Transfer;
use super::encoding::Error;
use super::transfer::Incoming;
use super::wire::{Tag, TypeNames};
use crate::actor::remote::ExitWatch;
use crate::actor::{AnyPid, Pid, Refusal};
use crate::platform::Lock;
use crate::platform::unwind;
use crate::yield_now;

/// By serial. `None` once the node has stopped.
pub(super) struct Exports(Arc<Lock<Option<BTreeMap<u64, Export>>>>);

struct Export {
    actor: AnyPid,
    /// Absent if the actor has only gone out as an `AnyPid`.
    sink: Option<Arc<dyn MessageSink>>,
    origin: Origin,
    _watch: ExitWatch,
}

/// Who has started an actor, which decides what ends it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Here,
    /// A peer has, and it ends with the node.
    Detached,
    /// A peer has, and it ends with the session of this number too.
    Session(u64),
}

/// An actor that takes messages from peers.
pub(super) trait MessageSink: Any + Send + Sync {
    fn deliver(&self, tag: Tag, message: &Incoming<'_>) -> Result<(), Error>;
}

struct Typed<M>(Pid<M>, Tag);

impl<M: Transfer> MessageSink for Typed<M> {
    fn deliver(&self, tag: Tag, message: &Incoming<'_>) -> Result<(), Error> {
        if tag != self.1 {
            return Err(Error::wrong_type("its messages", &message.session.node.settings.type_names.name::<M>()));
        }
        if let Err(too_late) = self.0.deliver_from_node(message.unpack(Some(&self.0))?) {
            unwind::discard(too_late);
        }
        Ok(())
    }
}

impl Exports {
    pub(super) fn new() -> Self {
        Self(Arc::new(Lock::new(Some(BTreeMap::new()))))
    }

    pub(super) fn enter(&self, actor: &AnyPid) {
        self.enter_and(actor, |_| {});
    }

    pub(super) fn enter_typed<M: Transfer>(&self, actor: &Pid<M>, names: &TypeNames) {
        let sink = || -> Arc<dyn MessageSink> { Arc::new(Typed(actor.clone(), names.tag::<M>())) };
        self.enter_and(actor, |export| _ = export.sink.get_or_insert_with(sink));
    }

    pub(super) fn enter_spawned(&self, actor: &AnyPid, origin: Origin) {
        self.enter_and(actor, |export| export.origin = origin);
    }

    fn enter_and(&self, actor: &AnyPid, adjust: impl FnOnce(&mut Export)) {
        let serial = actor.id().serial();
        let mut table = self.0.lock();
        let place = match table.as_mut().filter(|_| !actor.is_remote()).map(|table| table.entry(serial)) {
            Some(Entry::Vacant(place)) => place,
            Some(Entry::Occupied(known)) => return adjust(known.into_mut()),
            None => return,
        };
        let exports = self.0.clone();
        let (watch, begin) = ExitWatch::prepare(actor, move |_| {
            let _export = exports.lock().as_mut().and_then(|table| table.remove(&serial));
        });
        adjust(place.insert(Export { actor: actor.clone(), sink: None, origin: Origin::Here, _watch: watch }));
        drop(table);
        begin();
    }

    fn find<T>(&self, serial: u64, part: impl FnOnce(&Export) -> T) -> Option<T> {
        self.0.lock().as_ref()?.get(&serial).map(part)
    }

    pub(super) fn actor(&self, serial: u64) -> Option<AnyPid> {
        self.find(serial, |export| export.actor.clone())
    }

    pub(super) fn actor_from(&self, serial: u64, origin: Origin) -> Option<AnyPid> {
        self.find(serial, |export| (export.origin == origin).then(|| export.actor.clone()))?
    }

    /// Finds where the messages for an exported actor go, or `None` if there is no such actor.
    pub(super) fn sink(&self, serial: u64) -> Option<Result<Arc<dyn MessageSink>, Refusal>> {
        self.find(serial, |export| export.sink.clone().ok_or(Refusal::WrongType))
    }

    /// As `sink`.
    pub(super) fn pid<M: Transfer>(&self, serial: u64) -> Option<Result<Pid<M>, Refusal>> {
        let typed =
            |sink: Arc<dyn MessageSink>| (&*sink as &dyn Any).downcast_ref().map(|Typed(pid, _)| Pid::clone(pid));
        Some(self.sink(serial)?.and_then(|sink| typed(sink).ok_or(Refusal::WrongType)))
    }

    /// Kills the actors that peers have spawned.
    pub(super) async fn close(&self) {
        let table = self.0.lock().take();
        for export in table.into_iter().flat_map(BTreeMap::into_values) {
            if export.origin != Origin::Here {
                export.actor.kill();
            }
            yield_now().await;
        }
    }
}
