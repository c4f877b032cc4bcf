//! The supervisor's own loop. It monitors its children, and holds a guard for each, so that none outlives it.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use super::handle::Request;
use super::{ChildError, ChildStatus, Command, Restart, Spec, StartError, Strategy, Supervisor};
use crate::actor::{AnyPid, AskError, Builder, Event, Exit, Guard, Mailbox, Monitor, Pid};
use crate::kernel::ext::LocalFiber;
use crate::time::{self, timeout};
use crate::{Instant, checkpoint};

struct Running {
    plan: Supervisor,
    me: Pid<Command>,
    /// By place in the order of starting.
    children: BTreeMap<u64, Entry>,
    by_name: BTreeMap<String, u64>,
    by_monitor: BTreeMap<Monitor, u64>,
    last_number: u64,
    recent_restarts: VecDeque<Instant>,
}

struct Entry {
    spec: Spec,
    state: State,
}

impl Entry {
    fn belongs_to(&self, restart: u64) -> bool {
        matches!(self.state, State::Restarting(number) if number == restart)
    }
}

enum State {
    Running(AnyPid, Monitor, #[expect(dead_code, reason = "it acts when dropped")] Guard),
    /// The child waits for the restart that has this number.
    Restarting(u64),
    Stopped,
}

/// The children have restarted too often, and this is the latest reason.
struct TooOften(String, Exit);

pub(super) async fn supervise(
    mut plan: Supervisor,
    mut mailbox: Mailbox<Command>,
    start_error: Rc<Cell<Option<StartError>>>,
) -> Exit {
    mailbox.trap_exits(true);
    let specs = std::mem::take(&mut plan.children);
    let me = mailbox.pid();
    let (children, by_name, by_monitor, recent_restarts) = Default::default();
    let mut this = Running { plan, me, children, by_name, by_monitor, last_number: 0, recent_restarts };

    this.me.process().set_starting(true);
    for spec in specs {
        let child = spec.name.clone();
        if let Err(error) = this.add(spec).await {
            this.stop_all().await;
            let error = if let ChildError::Start(error) = error { error } else { duplicate(child) };
            start_error.set(Some(error.clone()));
            return Exit::Stopped(error.to_string());
        }
    }
    this.me.process().set_starting(false);

    let ending = this.serve(&mut mailbox).await;
    this.stop_all().await;
    ending.unwrap_or_else(|TooOften(child, reason)| {
        LocalFiber::fail_running(format!(
            "a supervisor gave up, as its children restarted too often; the last was {child:?} ({reason})"
        ));
        Exit::Shutdown
    })
}

fn duplicate(child: String) -> StartError {
    StartError { child, reason: Exit::Error("another child has that name".into()) }
}

impl Running {
    async fn serve(&mut self, mailbox: &mut Mailbox<Command>) -> Result<Exit, TooOften> {
        loop {
            match mailbox.recv().await {
                Event::Exit(signal) if signal.reason == Exit::Normal => {}
                Event::Exit(signal) => return Ok(signal.reason),
                Event::Down(down) => self.on_down(&down.monitor, down.reason).await?,
                Event::Message(Command(Request::Add(spec, done))) => done.send(self.add(spec).await),
                Event::Message(Command(Request::Terminate(name, done))) => done.send(self.terminate(&name).await),
                Event::Message(Command(Request::Restart(name, done))) => done.send(self.restart_stopped(&name).await),
                Event::Message(Command(Request::Delete(name, done))) => done.send(self.delete(&name)),
                Event::Message(Command(Request::List(reply))) => reply.send(self.list().await),
                Event::Message(Command(Request::Resume { restart, first })) => self.start_again(restart, first).await,
                Event::Message(Command(Request::Retry { restart, place, reason })) => {
                    if self.children.get(&place).is_some_and(|child| child.belongs_to(restart)) {
                        self.restart(place, reason).await?;
                    }
                }
            }
        }
    }

    async fn on_down(&mut self, monitor: &Monitor, reason: Exit) -> Result<(), TooOften> {
        let Some(&place) = self.by_monitor.get(monitor) else { return Ok(()) };
        let is_orderly = matches!(reason, Exit::Normal | Exit::Shutdown | Exit::Stopped(_));
        let restart = self.children[&place].spec.restart;
        self.stop(place).await;
        match restart {
            Restart::Temporary => Ok(()),
            Restart::Transient if is_orderly => Ok(()),
            Restart::Transient | Restart::Permanent => self.restart(place, reason).await,
        }
    }

    /// Restarts the child at `place`, and those that the strategy says.
    async fn restart(&mut self, place: u64, reason: Exit) -> Result<(), TooOften> {
        let delay = self.count_restart().ok_or_else(|| TooOften(self.children[&place].spec.name.clone(), reason))?;
        let (restart, (first, mut last)) = (self.new_number(), self.group_of(place).into_inner());
        while let Some((&next, _)) = self.children.range(..=last).next_back().filter(|(at, _)| **at >= first) {
            self.stop(next).await;
            self.children.entry(next).and_modify(|child| child.state = State::Restarting(restart));
            last = next - 1;
        }
        if delay.is_zero() {
            self.start_again(restart, first).await;
        } else {
            _ = self.me.send_after(Command(Request::Resume { restart, first }), delay);
        }
        Ok(())
    }

    fn group_of(&self, place: u64) -> RangeInclusive<u64> {
        match self.plan.strategy {
            Strategy::OneForOne => place..=place,
            Strategy::OneForAll => 1..=self.last_number,
            Strategy::RestForOne => place..=self.last_number,
        }
    }

    /// Gives the back-off, or `None` if there have been too many.
    fn count_restart(&mut self) -> Option<Duration> {
        let ((most, period), (first, longest), now) = (self.plan.intensity, self.plan.backoff, time::now());
        while self.recent_restarts.pop_front_if(|then| now.duration_since(*then) >= period).is_some() {}
        let earlier = self.recent_restarts.len();
        self.recent_restarts.push_back(now);
        (earlier < most).then(|| first.saturating_mul(1 << earlier.min(31)).min(longest.max(first)))
    }

    async fn start_again(&mut self, restart: u64, first: u64) {
        let (mut next, last) = self.group_of(first).into_inner();
        while let Some((&place, child)) = self.children.range(next..).next().filter(|(at, _)| **at <= last) {
            if child.belongs_to(restart)
                && let Err(StartError { reason, .. }) = self.start(place).await
            {
                // It counts as another exit, and goes through the mailbox so that orders are heard meanwhile.
                self.children.entry(place).and_modify(|child| child.state = State::Restarting(restart));
                self.me.send_after(Command(Request::Retry { restart, place, reason }), Duration::ZERO);
                return;
            }
            next = place + 1;
            checkpoint().await;
        }
    }

    async fn start(&mut self, place: u64) -> Result<(), StartError> {
        let child = self.children.get_mut(&place).expect("the caller has found it");
        let (options, monitor) = Builder::new().with_monitor(&self.me);
        let ((pid, started), name) = (child.spec.start(options), child.spec.name.clone());
        child.state = State::Running(pid.clone(), monitor.clone(), pid.guard());
        self.by_monitor.insert(monitor, place);
        let reason = match started.await {
            Ok(()) | Err(AskError::Dead(Exit::Normal)) => return Ok(()),
            Err(AskError::Dead(reason)) => reason,
            Err(other) => other.into(),
        };
        self.stop(place).await;
        Err(StartError { child: name, reason })
    }

    /// Stops a child, and waits until it has ended and been cleaned up. A temporary one is then forgotten.
    async fn stop(&mut self, place: u64) {
        checkpoint().await;
        let Some(child) = self.children.get_mut(&place) else { return };
        if let State::Running(pid, monitor, _) = &child.state {
            if !child.spec.shutdown.is_zero() {
                self.me.signal(pid, Exit::Shutdown);
                _ = timeout(child.spec.shutdown, pid.exited()).await;
            }
            pid.kill();
            pid.exited().await;
            self.by_monitor.remove(monitor);
            if let Some(hook) = &self.plan.on_exit {
                hook(&child.spec.name, &pid.info());
            }
        }
        child.state = State::Stopped;
        if child.spec.restart == Restart::Temporary {
            self.forget(place);
        }
    }

    async fn stop_all(&mut self) {
        while let Some((&place, _)) = self.children.last_key_value() {
            self.stop(place).await;
            self.forget(place);
        }
    }

    fn forget(&mut self, place: u64) {
        self.children.remove(&place).and_then(|child| self.by_name.remove(&child.spec.name));
    }

    fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    async fn add(&mut self, spec: Spec) -> Result<(), ChildError> {
        match self.find_stopped(&spec.name) {
            Err(ChildError::NotFound) => {}
            Err(running) => return Err(running),
            Ok(_) => return Err(ChildError::AlreadyPresent),
        }
        let place = self.new_number();
        self.by_name.insert(spec.name.clone(), place);
        self.children.insert(place, Entry { spec, state: State::Stopped });
        let started = self.start(place).await;
        if started.is_err() {
            self.forget(place);
        }
        started.map_err(ChildError::Start)
    }

    async fn terminate(&mut self, name: &str) -> Result<(), ChildError> {
        self.stop(*self.by_name.get(name).ok_or(ChildError::NotFound)?).await;
        Ok(())
    }

    async fn restart_stopped(&mut self, name: &str) -> Result<(), ChildError> {
        self.start(self.find_stopped(name)?).await.map_err(ChildError::Start)
    }

    fn delete(&mut self, name: &str) -> Result<(), ChildError> {
        self.find_stopped(name).map(|place| self.forget(place))
    }

    fn find_stopped(&self, name: &str) -> Result<u64, ChildError> {
        let place = *self.by_name.get(name).ok_or(ChildError::NotFound)?;
        match &self.children[&place].state {
            State::Running(pid, ..) => Err(ChildError::Running(pid.clone())),
            State::Restarting(_) => Err(ChildError::Restarting),
            State::Stopped => Ok(place),
        }
    }

    async fn list(&self) -> Vec<(String, ChildStatus)> {
        let describe = |child: &Entry| match &child.state {
            State::Running(pid, ..) => ChildStatus::Running(pid.clone()),
            State::Restarting(_) => ChildStatus::Restarting,
            State::Stopped => ChildStatus::Stopped,
        };
        crate::compute::iter(self.children.values().map(|child| (child.spec.name.clone(), describe(child))))
            .collect()
            .await
    }
}

impl Drop for Running {
    /// Kills the children through their guards, before the supervisor's own signals go out. It still has children only
    /// if it was killed or has panicked.
    fn drop(&mut self) {
        let mut children = std::mem::take(&mut self.children).into_values().rev();
        let mut names = std::mem::take(&mut self.by_name);
        let mut monitors = std::mem::take(&mut self.by_monitor);
        let drop_one = move || children.next().is_some() | names.pop_first().is_some() | monitors.pop_first().is_some();
        self.me.process().drop_later(Box::new(drop_one));
    }
}
