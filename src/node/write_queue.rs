//! What waits for the fiber that writes to the transport.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use crate::checkpoint;
use crate::kernel::ext;
use crate::node::Name;
use crate::node::session::Session;
use crate::platform::Lock;
use crate::util::{self, WakerSlot};

/// Past this many they are dropped. Each is sent again at the next heartbeat, or only hastens what silence would tell.
const MOST_UNSEQUENCED_PACKETS: usize = 4096;

#[derive(Default)]
pub(super) struct WriteQueue {
    queue: Lock<Queue>,
    writer: WakerSlot,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    unsequenced_packets: usize,
    is_finishing: bool,
}

enum Job {
    Unsequenced(Name, Vec<u8>),
    /// A session has one place at most, and one packet a turn.
    Turn(Weak<Session>),
}

impl Queue {
    fn pop(&mut self) -> Option<Job> {
        let job = self.jobs.pop_front()?;
        util::shrink_if_sparse(&mut self.jobs);
        if let Job::Unsequenced(..) = job {
            self.unsequenced_packets -= 1;
        }
        Some(job)
    }
}

impl WriteQueue {
    pub(super) fn queue_unsequenced(&self, to: Name, packet: Vec<u8>) {
        self.change(|queue| {
            if queue.unsequenced_packets < MOST_UNSEQUENCED_PACKETS {
                queue.unsequenced_packets += 1;
                queue.jobs.push_back(Job::Unsequenced(to, packet));
            }
        });
    }

    pub(super) fn queue_turn(&self, session: &Arc<Session>) {
        self.change(|queue| queue.jobs.push_back(Job::Turn(Arc::downgrade(session))));
    }

    /// Has a finishing writer look again whether more is to come.
    pub(super) fn notify(&self) {
        self.writer.wake();
    }

    /// Has `next` wait only for what has been queued already.
    pub(super) fn finish(&self) {
        self.change(|queue| queue.is_finishing = true);
    }

    pub(super) fn is_finishing(&self) -> bool {
        self.queue.lock().is_finishing
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut self.queue.lock());
        self.writer.wake();
    }

    /// The next packet, and whom it is for. `None` once the node is finishing, unless `more_will_come`.
    pub(super) async fn next(&self, more_will_come: impl Fn() -> bool) -> Option<(Name, Vec<u8>)> {
        loop {
            checkpoint().await;
            let session = match poll_fn(|cx| self.poll_job(cx.waker(), &more_will_come)).await? {
                Job::Unsequenced(to, packet) => return Some((to, packet)),
                Job::Turn(session) => session.upgrade(),
            };
            if let Some(next) = session.and_then(|session| Some((session.peer.clone(), session.take_packet()?))) {
                return Some(next);
            }
        }
    }

    fn poll_job(&self, waker: &Waker, more_will_come: impl Fn() -> bool) -> Poll<Option<Job>> {
        if let Some(job) = self.queue.lock().pop() {
            return Poll::Ready(Some(job));
        }
        self.writer.register(ext::clone_waker(waker));
        let mut queue = self.queue.lock();
        let job = queue.pop();
        let is_finishing = queue.is_finishing;
        drop(queue);
        if job.is_some() || (is_finishing && !more_will_come()) { Poll::Ready(job) } else { Poll::Pending }
    }
}
