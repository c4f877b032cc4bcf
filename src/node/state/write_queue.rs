//! What waits for the fiber that writes to the transport.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use crate::checkpoint;
use crate::kernel::ext;
use crate::node::Name;
use crate::node::session::Session;
use crate::platform::{Lock, StoredWaker};

/// Past this many they are dropped. Each is sent again at the next heartbeat, or only hastens what silence would tell.
const MOST_UNSEQUENCED_PACKETS: usize = 4096;

#[derive(Default)]
pub(in crate::node) struct WriteQueue(Lock<Queue>);

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    unsequenced_packets: usize,
    writer: Option<StoredWaker>,
    is_finishing: bool,
}

enum Job {
    Unsequenced(Name, Vec<u8>),
    /// A session has one place at most, and one packet a turn.
    Turn(Weak<Session>),
}

impl WriteQueue {
    pub(in crate::node) fn queue_unsequenced(&self, to: Name, packet: Vec<u8>) {
        self.change(|queue| {
            if queue.unsequenced_packets < MOST_UNSEQUENCED_PACKETS {
                queue.unsequenced_packets += 1;
                queue.jobs.push_back(Job::Unsequenced(to, packet));
            }
        });
    }

    pub(in crate::node) fn queue_turn(&self, session: &Arc<Session>) {
        self.change(|queue| queue.jobs.push_back(Job::Turn(Arc::downgrade(session))));
    }

    /// Has a finishing writer look again whether more is to come.
    pub(in crate::node) fn notify(&self) {
        self.change(|_| {});
    }

    /// From now on, `next` waits only for what has been queued already.
    pub(in crate::node) fn finish(&self) {
        self.change(|queue| queue.is_finishing = true);
    }

    pub(in crate::node) fn is_finishing(&self) -> bool {
        self.0.lock().is_finishing
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.lock();
        change(&mut queue);
        let writer = queue.writer.take();
        drop(queue);
        if let Some(writer) = writer {
            writer.wake();
        }
    }

    /// The next packet, and whom it is for. `None` once the node is finishing, unless `more_will_come`.
    pub(in crate::node) async fn next(&self, more_will_come: impl Fn() -> bool) -> Option<(Name, Vec<u8>)> {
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
        let mut queue = self.0.lock();
        if let Some(job) = queue.jobs.pop_front() {
            ext::shrink_if_sparse(&mut queue.jobs);
            queue.unsequenced_packets -= usize::from(matches!(job, Job::Unsequenced(..)));
            return Poll::Ready(Some(job));
        }
        queue.writer = Some(ext::clone_waker(waker));
        let is_finishing = queue.is_finishing;
        drop(queue);
        if is_finishing && !more_will_come() { Poll::Ready(None) } else { Poll::Pending }
    }
}
