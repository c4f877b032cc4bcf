//! Fibers that the host steers as one.

use std::fmt;
use std::rc::Rc;

use super::join::JoinHandle;
use super::sched::{GroupState, Handle, HostClock, Kernel};
use super::spawn::Spawner;
use super::task::Task;
use super::types::Priority;
use crate::platform::Clock;
use crate::platform::unwind::{self, Contained};
use crate::util::boxing_if_large;

/// Fibers that are paused, resumed, reprioritised or cancelled as one. Dropping it cancels them.
///
/// A group has its own time, which stands still while it is paused:
///
/// ```
/// use fiberize::{Executor, Group, ManualClock, time::sleep};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let mut executor = Executor::builder().clock(clock.clone()).build();
/// let game = Group::new(executor.spawner());
/// let fuse = game.spawn(async { sleep(Duration::from_secs(3)).await });
/// executor.run_for(Duration::from_millis(4));
///
/// game.pause();
/// clock.advance(Duration::from_secs(60));
/// game.resume();
/// executor.run_for(Duration::from_millis(4));
/// assert!(!fuse.is_finished());
///
/// clock.advance(Duration::from_secs(3));
/// executor.run_for(Duration::from_millis(4));
/// assert!(fuse.is_finished());
/// ```
///
/// Whatever a member starts on the same executor is a member too, be it a child, a root, an actor or a delayed message. To
/// start a fiber outside the group, use the executor's own spawner. What goes through a [`SendSpawner`](crate::SendSpawner), as
/// a graph's tasks do, is outside too. A member's failure leaves the others alone.
///
/// While it has members, a group counts as one more fiber, which is their [`parent`](crate::parent). Pausing or resuming that one does
/// nothing. Groups do not nest.
#[must_use = "dropping a group cancels its fibers"]
pub struct Group {
    spawner: Spawner,
    state: Rc<GroupState>,
}

impl Group {
    /// An empty group on the executor of `spawner`, whose timers follow that executor's clock.
    #[track_caller]
    pub fn new(spawner: Spawner) -> Self {
        Self::with_clock(spawner, None)
    }

    /// As [`new`](Self::new), but its timers follow `clock`, such as game time.
    ///
    /// While such a group has timers, the executor reads its clock as often as its own. So have a few, and not one for
    /// each fiber. A [`Status`](crate::Status) gives no time for the timers of a [`ManualClock`](crate::ManualClock), so the host
    /// must keep advancing that.
    #[track_caller]
    pub fn with_timer_clock(spawner: Spawner, clock: impl Clock) -> Self {
        Self::with_clock(spawner, Some(HostClock::new(Contained::new(Box::new(clock)))))
    }

    #[track_caller]
    fn with_clock(Spawner(Handle { kernel, .. }): Spawner, clock: Option<HostClock>) -> Self {
        let state = GroupState::new(&kernel, clock);
        Self { spawner: Spawner(Handle { kernel, group: Some(state.clone()) }), state }
    }

    /// Starts a member.
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, fiber: F) -> JoinHandle<F::Output> {
        boxing_if_large!(fiber: F => self.spawner.spawn(fiber))
    }

    /// Starts a member, which dropping its [`Task`] cancels.
    #[track_caller]
    pub fn spawn_task<F: Future<Output: Send> + 'static>(&self, fiber: F) -> Task<F::Output> {
        boxing_if_large!(fiber: F => self.spawner.spawn_task(fiber))
    }

    /// Starts members, also for a [`Builder`](crate::Builder), an actor or a [`Latest`](crate::compute::Latest). Once the
    /// group has been dropped, they join as [`Cancelled`](crate::JoinError::Cancelled).
    pub fn spawner(&self) -> Spawner {
        self.spawner.clone()
    }

    /// Holds the members, present and future, and stops their time. Wakes that arrive meanwhile are kept.
    pub fn pause(&self) {
        self.change(GroupState::pause);
    }

    /// Lifts a [`pause`](Self::pause). Each timer has as long to go as it had.
    pub fn resume(&self) {
        self.change(GroupState::resume);
    }

    /// Whether it has been paused, and not resumed since.
    pub fn is_paused(&self) -> bool {
        self.state.is_paused()
    }

    /// Sets the priority of the members, present and future, that were not given one of their own. It is `Normal` at first.
    pub fn set_priority(&self, priority: Priority) {
        self.change(|state, kernel| state.set_priority(kernel, priority));
    }

    /// Cancels the present members, as [`Fiber::cancel`](crate::Fiber::cancel) does. The group can then be used again.
    pub fn cancel(&self) {
        self.change(GroupState::cancel);
    }

    fn change(&self, change: impl FnOnce(&GroupState, &Kernel)) {
        let kernel = &self.spawner.0.kernel;
        unwind::postpone(|| {
            change(&self.state, kernel);
            kernel.tell_host();
        });
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.change(GroupState::close);
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut group = f.debug_struct("Group");
        group
            .field("is_paused", &self.is_paused())
            .field("priority", &self.state.priority.get())
            .finish_non_exhaustive()
    }
}
