//! Names for actors.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::gate::Gate;
use super::id::unique;
use super::process::thread_number;
use super::{ActorId, AnyPid, Pid};
use crate::platform::Lock;
use crate::util::probe::{self, Object};

/// Names for actors, with typed look-up. Clones share them, across threads too.
///
/// An actor keeps its one name until it ends. The name is free before any link or monitor hears of that.
///
/// ```
/// use fiberize::actor::{self, Mailbox, Registry};
///
/// fiberize::block_on(async {
///     let registry = Registry::new();
///     let logger = actor::spawn(async |mut mailbox: Mailbox<String>| drop(mailbox.recv().await)).await;
///     registry.register("logger", &logger).unwrap();
///     assert_eq!(registry.lookup::<String>("logger"), Ok(logger));
///     assert!(registry.lookup::<u32>("logger").is_err());
/// });
/// ```
#[derive(Debug, Clone, Default)]
pub struct Registry(Arc<Lock<Names>>);

#[derive(Debug, Default)]
struct Names {
    entries: BTreeMap<String, Entry>,
    names: BTreeMap<ActorId, String>,
    /// What is opened when each name is next registered, and how many wait for that.
    awaited: BTreeMap<String, (Gate, usize)>,
}

#[derive(Debug)]
struct Entry {
    actor: AnyPid,
    message_type: (TypeId, &'static str),
    /// The only thread that may have its pid, if its messages are not known to be `Send`.
    thread: Option<u64>,
}

impl Registry {
    /// A registry with no names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives an actor a name.
    ///
    /// # Errors
    /// If the name is taken, or the actor has one here already, or has ended.
    pub fn register<M: Send + 'static>(&self, name: impl Into<String>, pid: &Pid<M>) -> Result<(), RegistryError> {
        self.enter(name.into(), pid, None)
    }

    /// As [`register`](Self::register), for messages that are not `Send`. Only this thread can look the name up.
    ///
    /// # Errors
    /// As `register`.
    pub fn register_local<M: 'static>(&self, name: impl Into<String>, pid: &Pid<M>) -> Result<(), RegistryError> {
        self.enter(name.into(), pid, Some(thread_number()))
    }

    fn enter<M: 'static>(&self, name: String, pid: &Pid<M>, thread: Option<u64>) -> Result<(), RegistryError> {
        probe::effect(Object::Names);
        let mut registry = self.0.lock();
        if let Some(holder) = registry.entries.get(&name) {
            return Err(RegistryError::Taken { name, by: holder.actor.clone() });
        }
        if let Some(name) = registry.names.get(&pid.id()) {
            return Err(RegistryError::AlreadyNamed { name: name.clone() });
        }
        let weak_names = Arc::downgrade(&self.0);
        let id = pid.id();
        let free = move || {
            let Some(registry) = weak_names.upgrade() else { return };
            probe::touch(Object::Names);
            let registry = &mut *registry.lock();
            registry.names.remove(&id).and_then(|name| registry.entries.remove(&name));
        };
        if !pid.process().hold_name(unique(), Box::new(free)) {
            return Err(RegistryError::Dead);
        }
        registry.names.insert(id, name.clone());
        let awaited = registry.awaited.get_mut(&name).map(|(gate, _)| std::mem::take(gate));
        registry.entries.insert(
            name,
            Entry { actor: (**pid).clone(), message_type: (TypeId::of::<M>(), type_name::<M>()), thread },
        );
        drop(registry);
        if let Some(gate) = awaited {
            gate.open();
        }
        Ok(())
    }

    /// The actor that has `name`.
    ///
    /// # Errors
    /// If none has, if it receives another type than `M`, or if another thread registered it as local.
    pub fn lookup<M: 'static>(&self, name: &str) -> Result<Pid<M>, RegistryError> {
        probe::effect(Object::Names);
        let registry = self.0.lock();
        match registry.entries.get(name) {
            None => Err(RegistryError::Unknown { name: name.into() }),
            Some(&Entry { message_type: (id, actual), .. }) if id != TypeId::of::<M>() => {
                Err(RegistryError::WrongType { name: name.into(), wanted: type_name::<M>(), actual })
            }
            Some(Entry { thread: Some(thread), .. }) if *thread != thread_number() => {
                Err(RegistryError::OtherThread { name: name.into() })
            }
            #[expect(unsafe_code)]
            // SAFETY: the arms above have checked the type, and the thread unless the type is `Send`.
            Some(entry) => Ok(unsafe { Pid::assume(entry.actor.clone()) }),
        }
    }

    /// As [`lookup`](Self::lookup), but it waits until an actor that is alive has `name`. It works on any thread.
    ///
    /// # Errors
    /// If that actor receives another type than `M`, or another thread registered it as local.
    pub async fn wait_for<M: 'static>(&self, name: &str) -> Result<Pid<M>, RegistryError> {
        let waiter = NameWaiter::new(self, name);
        loop {
            // The gate is taken first, so that a name which is registered after the look-up opens it.
            let registered = waiter.gate();
            match self.lookup(name) {
                Ok(pid) if !pid.is_alive() => {}
                Err(RegistryError::Unknown { .. }) => {}
                found => return found,
            }
            registered.wait().await;
        }
    }

    /// The actor that has `name`, and its message type.
    #[cfg(feature = "node")]
    pub(crate) fn find(&self, name: &str) -> Option<(AnyPid, (TypeId, &'static str))> {
        self.0.lock().entries.get(name).map(|entry| (entry.actor.clone(), entry.message_type))
    }

    /// Every name and its actor, in order of name.
    pub fn entries(&self) -> Vec<(String, AnyPid)> {
        probe::effect(Object::Names);
        self.0.lock().entries.iter().map(|(name, entry)| (name.clone(), entry.actor.clone())).collect()
    }
}

/// Keeps a name in `Names::awaited`.
struct NameWaiter<'a> {
    registry: &'a Registry,
    name: &'a str,
}

impl<'a> NameWaiter<'a> {
    fn new(registry: &'a Registry, name: &'a str) -> Self {
        registry.0.lock().awaited.entry(name.to_owned()).or_default().1 += 1;
        Self { registry, name }
    }

    fn gate(&self) -> Gate {
        self.registry.0.lock().awaited[self.name].0.clone()
    }
}

impl Drop for NameWaiter<'_> {
    fn drop(&mut self) {
        let awaited = &mut self.registry.0.lock().awaited;
        match awaited.get_mut(self.name) {
            Some((_, waiters @ 2..)) => *waiters -= 1,
            _ => drop(awaited.remove(self.name)),
        }
    }
}

/// Why a [`Registry`] refused.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegistryError {
    /// An actor has that name.
    #[non_exhaustive]
    Taken {
        /// The name that was asked for.
        name: String,
        /// The actor that has it.
        by: AnyPid,
    },
    /// The actor has this other name.
    #[non_exhaustive]
    AlreadyNamed {
        /// The name that it has.
        name: String,
    },
    /// The actor has ended.
    Dead,
    /// No actor has that name.
    #[non_exhaustive]
    Unknown {
        /// The name that was asked for.
        name: String,
    },
    /// The actor receives another type.
    #[non_exhaustive]
    WrongType {
        /// The name that was asked for.
        name: String,
        /// The type of message that was asked for.
        wanted: &'static str,
        /// The type that the actor receives.
        actual: &'static str,
    },
    /// The name was registered with [`Registry::register_local`], on another thread.
    #[non_exhaustive]
    OtherThread {
        /// The name that was asked for.
        name: String,
    },
}

impl fmt::Display for RegistryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taken { name, by } => write!(f, "the name {name:?} belongs to {by}"),
            Self::AlreadyNamed { name } => write!(f, "the actor already has the name {name:?}"),
            Self::Dead => f.write_str("an actor that has ended cannot be named"),
            Self::Unknown { name } => write!(f, "no actor has the name {name:?}"),
            Self::WrongType { name, wanted, actual } => write!(f, "{name:?} receives `{actual}`, not `{wanted}`"),
            Self::OtherThread { name } => write!(f, "{name:?} is registered for another thread alone"),
        }
    }
}

impl std::error::Error for RegistryError {}
