//! The loop of a supervisor whose children have names and an order. It monitors them, and none outlives it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use super::handle::Request;
use super::history::{History, give_up};
use super::ward::{Start, Ward, wait_for_start};
use super::{ChildError, ChildStatus, Command, Restart, Spec, StartError, Strategy, Supervisor};
use crate::actor::process::Stopping;
use crate::actor::{Builder, Event, Exit, Mailbox, Monitor, Pid};
use crate::{checkpoint, time};

struct Running {
    plan: Supervisor,
    me: Pid<Command>,
    /// By place in the order of starting.
    children: BTreeMap<u64, Entry>,
    by_name: BTreeMap<String, u64>,
    by_monitor: BTreeMap<Monitor, u64>,
    /// The places of the children that do not wait for a restart. A restart of a group need look at no others.
    settled: BTreeSet<u64>,
    /// The number of each unfinished restart, by its first place. It reaches as far as its group does, or up to the next.
    restarts: BTreeMap<u64, u64>,
    last_number: u64,
    history: History,
}

struct Entry {
    spec: Spec,
    state: State,
}

enum State {
    Running(Ward, Monitor),
    Restarting,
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
    let mut this = Running::new(plan, mailbox.pid());
    // A supervisor has no use for a `Stop`, and nothing to stop in order yet.
    this.me.decide_to_be_plain();
    this.me.set_stopping(Stopping::InOrder);
    this.me.process().set_starting(true);
    for spec in specs {
        let child = spec.name.clone();
        if let Err(error) = this.add(spec).await {
            this.stop_all().await;
            let error = if let ChildError::Start(error) = error { error } else { duplicate(child) };
            start_error.set(Some(error.clone()));
            return this.stop_reason().unwrap_or_else(|| Exit::Stopped(error.to_string()));
        }
    }
    this.me.process().set_starting(false);

    let ending = this.serve(&mut mailbox).await;
    this.stop_all().await;
    ending.unwrap_or_else(|TooOften(child, reason)| give_up(&child, &reason))
}

fn duplicate(child: String) -> StartError {
    StartError { child, reason: Exit::Error("another child has that name".into()) }
}

impl Running {
    fn new(plan: Supervisor, me: Pid<Command>) -> Self {
        Self {
            history: History::new(plan.limits),
            plan,
            me,
            children: BTreeMap::new(),
            by_name: BTreeMap::new(),
            by_monitor: BTreeMap::new(),
            settled: BTreeSet::new(),
            restarts: BTreeMap::new(),
            last_number: 0,
        }
    }

    /// Why it is to stop, if it has been signalled. The signal itself may be further back in its mailbox.
    fn stop_reason(&self) -> Option<Exit> {
        self.me.process().stop_reason()
    }

    async fn serve(&mut self, mailbox: &mut Mailbox<Command>) -> Result<Exit, TooOften> {
        loop {
            let event = mailbox.recv().await;
            // Orders that came before a signal to stop are carried out, but none may start a child.
            if let (Event::Message(Command(Request::Add(..) | Request::Restart(..))), Some(reason)) =
                (&event, self.stop_reason())
            {
                return Ok(reason);
            }
            match event {
                Event::Exit(signal) if signal.reason == Exit::Normal => {}
                Event::Exit(signal) => return Ok(signal.reason),
                Event::Down(down) => self.on_down(&down.monitor, down.reason).await?,
                Event::Message(Command(request)) => self.on_request(request).await?,
                Event::Refused(_) => {}
            }
        }
    }

    async fn on_request(&mut self, request: Request) -> Result<(), TooOften> {
        match request {
            Request::Add(make_spec, done) => done.send(match make_spec() {
                Ok(spec) => self.add(spec).await,
                Err(error) => Err(error),
            }),
            Request::Terminate(name, done) => done.send(self.terminate(&name).await),
            Request::Restart(name, done) => done.send(self.restart_stopped(&name).await),
            Request::Delete(name, done) => done.send(self.delete(&name)),
            Request::List(reply) => reply.send(self.list().await),
            Request::Resume { restart, first } if self.restarts.get(&first) == Some(&restart) => {
                self.start_again(restart, first).await;
            }
            Request::Retry { restart, first, place, reason } if self.restarts.get(&first) == Some(&restart) => {
                if self.children.get(&place).is_some_and(|child| matches!(child.state, State::Restarting)) {
                    self.restarts.remove(&first);
                    self.restart(place, reason).await?;
                } else {
                    // An order has called off that child's restart, and the rest of its group still waits.
                    self.start_again(restart, first).await;
                }
            }
            Request::Resume { .. } | Request::Retry { .. } => {}
        }
        Ok(())
    }

    async fn on_down(&mut self, monitor: &Monitor, reason: Exit) -> Result<(), TooOften> {
        let Some(&place) = self.by_monitor.get(monitor) else { return Ok(()) };
        let policy = self.children[&place].spec.restart;
        self.stop(place).await;
        if policy.applies_to(&reason) { self.restart(place, reason).await } else { Ok(()) }
    }

    /// Restarts the child at `place`, and those that the strategy says.
    async fn restart(&mut self, place: u64, reason: Exit) -> Result<(), TooOften> {
        let delay = self.history.count_restart(self.unit_of(place), time::now());
        let delay = delay.ok_or_else(|| TooOften(self.children[&place].spec.name.clone(), reason))?;
        let group = self.group_of(place);
        while let Some(&next) = self.settled.range(group.clone()).next_back() {
            self.stop(next).await;
            self.set_state(next, State::Restarting);
        }
        while let Some((&superseded, _)) = self.restarts.range(group.clone()).next() {
            self.restarts.remove(&superseded);
            checkpoint().await;
        }
        let (restart, first) = (self.new_number(), *group.start());
        self.restarts.insert(first, restart);
        if delay.is_zero() {
            self.start_again(restart, first).await;
        } else {
            self.me.send_after(Command(Request::Resume { restart, first }), delay);
        }
        Ok(())
    }

    fn group_of(&self, place: u64) -> RangeInclusive<u64> {
        match self.plan.strategy {
            Strategy::OneForOne => place..=place,
            Strategy::OneForAll => 0..=u64::MAX,
            Strategy::RestForOne => place..=u64::MAX,
        }
    }

    /// What the history counts the restarts of the child at `place` under.
    fn unit_of(&self, place: u64) -> u64 {
        if self.plan.strategy == Strategy::OneForOne { place } else { 0 }
    }

    async fn start_again(&mut self, restart: u64, first: u64) {
        let next_restart = self.restarts.range(first + 1..).next().map_or(u64::MAX, |(&next, _)| next);
        let last = (next_restart - 1).min(*self.group_of(first).end());
        let mut next = first;
        while let Some((&place, child)) = self.children.range(next..).next().filter(|(at, _)| **at <= last) {
            if self.stop_reason().is_some() {
                return;
            }
            if matches!(child.state, State::Restarting)
                && let Err(StartError { reason, .. }) = self.start(place).await
                && self.stop_reason().is_none()
            {
                // It counts as another exit, and goes through the mailbox so that orders are heard meanwhile.
                self.set_state(place, State::Restarting);
                self.me.send_after(Command(Request::Retry { restart, first, place, reason }), Duration::ZERO);
                return;
            }
            next = place + 1;
            checkpoint().await;
        }
        self.end_restart(first);
    }

    fn end_restart(&mut self, first: u64) {
        self.restarts.remove(&first);
        if self.plan.strategy == Strategy::OneForOne || self.restarts.is_empty() {
            self.history.note_up(self.unit_of(first), time::now());
        }
    }

    /// Starts a child. If that is cut short by a signal, the child is left running, to be stopped in its turn.
    async fn start(&mut self, place: u64) -> Result<(), StartError> {
        let spec = &self.children[&place].spec;
        let (options, monitor) = Builder::new().with_monitor(&self.me);
        let (pid, started) = spec.start(options);
        let child = spec.name.clone();
        self.by_monitor.insert(monitor.clone(), place);
        self.set_state(place, State::Running(Ward::new(&self.me, &pid), monitor));
        let outcome = match wait_for_start(started, || self.stop_reason()).await {
            Start::Started => return Ok(()),
            Start::Interrupted(reason) => return Err(StartError { child, reason }),
            Start::Declined => Ok(()),
            Start::Failed(reason) => Err(StartError { child, reason }),
        };
        self.stop(place).await;
        outcome
    }

    /// Stops a child, and waits until it has ended and been cleaned up. A temporary one is then forgotten.
    async fn stop(&mut self, place: u64) {
        checkpoint().await;
        let Some(child) = self.children.get(&place) else { return };
        if let State::Running(ward, monitor) = &child.state {
            ward.stop(child.spec.shutdown).await;
            self.by_monitor.remove(monitor);
            if let Some(hook) = &self.plan.on_exit {
                hook(&child.spec.name, &ward.pid.info());
            }
        }
        if child.spec.restart == Restart::Temporary {
            self.forget(place);
        } else {
            self.set_state(place, State::Stopped);
        }
    }

    async fn stop_all(&mut self) {
        while let Some((&place, _)) = self.children.last_key_value() {
            self.stop(place).await;
            self.forget(place);
        }
    }

    /// Changes the state of the child at `place`, unless that has been forgotten.
    fn set_state(&mut self, place: u64, state: State) {
        let Some(child) = self.children.get_mut(&place) else { return };
        if matches!(state, State::Restarting) {
            self.settled.remove(&place)
        } else {
            self.settled.insert(place)
        };
        child.state = state;
    }

    fn forget(&mut self, place: u64) {
        self.settled.remove(&place);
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
        if started.is_err() && self.children.get(&place).is_some_and(|child| matches!(child.state, State::Stopped)) {
            self.forget(place);
        }
        started.map_err(ChildError::Start)
    }

    async fn terminate(&mut self, name: &str) -> Result<(), ChildError> {
        let place = *self.by_name.get(name).ok_or(ChildError::NotFound)?;
        self.stop(place).await;
        if self.plan.strategy == Strategy::OneForOne {
            self.end_restart(place);
        }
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
            State::Running(ward, _) => Err(ChildError::Running(ward.pid.clone())),
            State::Restarting => Err(ChildError::Restarting),
            State::Stopped => Ok(place),
        }
    }

    async fn list(&self) -> Vec<(String, ChildStatus)> {
        let describe = |child: &Entry| match &child.state {
            State::Running(ward, _) => ChildStatus::Running(ward.pid.clone()),
            State::Restarting => ChildStatus::Restarting,
            State::Stopped => ChildStatus::Stopped,
        };
        crate::compute::iter(self.children.values().map(|child| (child.spec.name.clone(), describe(child))))
            .collect()
            .await
    }
}

impl Drop for Running {
    /// Kills the children through their wards, before the supervisor's own signals go out. It still has children only
    /// if it was killed or has panicked.
    fn drop(&mut self) {
        let mut children = std::mem::take(&mut self.children).into_values().rev();
        let mut names = std::mem::take(&mut self.by_name);
        let mut monitors = std::mem::take(&mut self.by_monitor);
        let mut settled = std::mem::take(&mut self.settled);
        let drop_one = move || {
            children.next().is_some()
                | names.pop_first().is_some()
                | monitors.pop_first().is_some()
                | settled.pop_first().is_some()
        };
        self.me.process().drop_later(Box::new(drop_one));
    }
}
