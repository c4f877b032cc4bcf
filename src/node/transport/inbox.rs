//! The queue of a transport that is handed its packets, and cannot make their sender wait.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::task::{Poll, Waker};

use futures_lite::future::or;

use super::Arrival;
use crate::Instant;
use crate::kernel::ext;
use crate::platform::Lock;
use crate::time::{now, sleep_until};
use crate::util::WakerSlot;

/// Past this many bytes it drops what comes, which the node will see as a gap.
const MOST_BYTES: usize = 128 << 20;

#[derive(Default)]
pub(in crate::node) struct Inbox {
    queue: Lock<Queue>,
    reader: WakerSlot,
}

#[derive(Default)]
struct Queue {
    /// By when each is due, if not at once, and then in order of arrival.
    arrivals: BTreeMap<(Option<Instant>, u64), Arrival>,
    seen: u64,
    bytes: usize,
}

fn size_of(arrival: &Arrival) -> usize {
    64 + if let Arrival::Packet(packet) = arrival { packet.len() } else { 0 }
}

impl Inbox {
    pub(in crate::node) fn push(&self, arrival: Arrival, due: Option<Instant>) {
        let mut queue = self.queue.lock();
        if queue.bytes < MOST_BYTES {
            queue.seen += 1;
            queue.bytes += size_of(&arrival);
            let place = (due, queue.seen);
            queue.arrivals.insert(place, arrival);
        }
        drop(queue);
        self.reader.wake();
    }

    pub(in crate::node) async fn pop(&self) -> Arrival {
        loop {
            let (due, seen) = {
                let queue = &mut *self.queue.lock();
                let due = queue.arrivals.first_key_value().and_then(|((due, _), _)| *due).filter(|&due| due > now());
                if let Some((_, arrival)) = due.is_none().then(|| queue.arrivals.pop_first()).flatten() {
                    queue.bytes -= size_of(&arrival);
                    return arrival;
                }
                (due, queue.seen)
            };
            let is_due = async { if let Some(due) = due { sleep_until(due).await } else { pending().await } };
            or(poll_fn(|cx| self.poll_news(seen, cx.waker())), is_due).await;
        }
    }

    /// Ready once something has arrived since the count was `seen`.
    fn poll_news(&self, seen: u64, waker: &Waker) -> Poll<()> {
        self.reader.register(ext::clone_waker(waker));
        if self.queue.lock().seen == seen {
            return Poll::Pending;
        }
        self.reader.take();
        Poll::Ready(())
    }
}
