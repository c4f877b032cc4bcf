//! One shard of the store: an actor that holds some of the keys.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fiberize::actor::{Actor, Child, Context, Exit, Reply, serve};
use hyper::body::Bytes;

const SAVE_EVERY: Duration = Duration::from_secs(1);
/// How many requests may wait for one shard. A handler with one more waits for room.
const CAPACITY: usize = 1024;

type Entries = BTreeMap<String, Bytes>;

/// What each shard has saved, by its number. It stands in for a disk, and so outlives the shards.
#[derive(Clone, Default)]
pub struct Disk(pub Arc<Mutex<BTreeMap<usize, Entries>>>);

pub enum Message {
    Get(String, Reply<Option<Bytes>>),
    /// Sets or removes a key, and answers with what it held.
    Set(String, Option<Bytes>, Reply<Option<Bytes>>),
    Save,
}

/// A shard that is killed loses what it has not saved. One that is stopped in order loses nothing.
struct Shard {
    number: usize,
    disk: Disk,
    entries: Entries,
    has_changed: bool,
}

pub fn child(number: usize, disk: Disk) -> Child<Message> {
    let start = move |mailbox| {
        serve(Shard { number, disk: disk.clone(), entries: Entries::new(), has_changed: false }, mailbox)
    };
    Child::new(format!("shard {number}"), start).options(|options| options.capacity(CAPACITY))
}

impl Shard {
    fn save(&mut self) {
        if std::mem::take(&mut self.has_changed) {
            self.disk.0.lock().unwrap().insert(self.number, self.entries.clone());
        }
    }
}

impl Actor for Shard {
    type Message = Message;

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), Exit> {
        self.entries = self.disk.0.lock().unwrap().get(&self.number).cloned().unwrap_or_default();
        cx.pid().send_interval(|| Message::Save, SAVE_EVERY);
        Ok(())
    }

    async fn handle(&mut self, message: Message, _: &mut Context<Self>) -> Result<(), Exit> {
        match message {
            Message::Get(key, reply) => reply.send(self.entries.get(&key).cloned()),
            Message::Set(key, value, reply) => {
                self.has_changed = true;
                reply.send(match value {
                    Some(value) => self.entries.insert(key, value),
                    None => self.entries.remove(&key),
                });
            }
            Message::Save => self.save(),
        }
        Ok(())
    }

    async fn stopping(&mut self, _: &Exit, _: &mut Context<Self>) {
        self.save();
    }
}
