//! The loop of a dynamic supervisor. Each child has a keeper: a child fiber of the supervisor that starts, restarts and stops
//! it. So no child waits for another, and a cancel of the supervisor's fiber drops every ward.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures_lite::future::or;

use super::dynamic::{Request, Started};
use super::handle::{Done, make_child};
use super::history::{History, give_up};
use super::ward::{Start, Ward, wait_for_start};
use super::{ChildError, DynamicCommand, DynamicSupervisor, ExitHook, Spec, StartError};
use crate::actor::{Address, AnyPid, Builder, Event, Exit, Mailbox};
use crate::{Fiber, checkpoint, current, park, spawn, time};

/// What a supervisor and its keepers share.
struct Keepers<M> {
    me: AnyPid,
    fiber: Fiber,
    on_exit: Option<ExitHook>,
    history: RefCell<History>,
    /// By number, which is the order of starting.
    children: RefCell<BTreeMap<u64, Rc<Kept<M>>>>,
    /// The number of each, by the key of its address.
    numbers: RefCell<BTreeMap<usize, u64>>,
    /// The child whose restart was one too many, and why it had ended.
    one_too_many: Cell<Option<(String, Exit)>>,
}

/// One child.
struct Kept<M> {
    number: u64,
    address: Address<M>,
    must_stop: Cell<bool>,
    /// Its keeper, once that has run.
    keeper: Cell<Option<Fiber>>,
    /// Those who have ordered it stopped.
    terminators: RefCell<Vec<Done>>,
}

pub(super) async fn supervise<A: 'static, M: 'static>(
    plan: DynamicSupervisor<A, M>,
    mut mailbox: Mailbox<DynamicCommand<A, M>>,
) -> Exit {
    mailbox.trap_exits(true);
    let keepers = Rc::new(Keepers {
        me: mailbox.pid().into(),
        fiber: current(),
        on_exit: plan.on_exit.clone(),
        history: RefCell::new(History::new(plan.limits)),
        children: RefCell::default(),
        numbers: RefCell::default(),
        one_too_many: Cell::new(None),
    });
    let mut last_number = 0;
    let reason = loop {
        match mailbox.recv().await {
            Event::Exit(signal) if signal.reason != Exit::Normal => break signal.reason,
            Event::Exit(_) | Event::Down(_) | Event::Refused(_) => {}
            Event::Message(DynamicCommand(Request::Start(argument, started))) => {
                let has_room = keepers.children.borrow().len() < plan.max_children;
                match if has_room { make_child(|| (plan.make)(argument)) } else { Err(ChildError::AtCapacity) } {
                    Ok(child) => {
                        last_number += 1;
                        let keeper = keepers.add(last_number, child.address());
                        spawn(keeper.keep(child.into_spec(), started)).await.detach();
                    }
                    Err(error) => started.send(Err(error)),
                }
            }
            Event::Message(DynamicCommand(Request::Terminate(address, done))) => keepers.terminate(&address, done),
            Event::Message(DynamicCommand(Request::List(reply))) => {
                let mut addresses = Vec::new();
                keepers.visit(|child| addresses.push(child.address.clone())).await;
                reply.send(addresses);
            }
        }
    };
    keepers.visit(Kept::order_to_stop).await;
    while !keepers.children.borrow().is_empty() {
        park().await;
    }
    keepers.one_too_many.take().map_or(reason, |(child, reason)| give_up(&child, &reason))
}

impl<M: 'static> Keepers<M> {
    fn add(self: &Rc<Self>, number: u64, address: Address<M>) -> Keeper<M> {
        self.numbers.borrow_mut().insert(address.key(), number);
        let child = Rc::new(Kept {
            number,
            address,
            must_stop: Cell::new(false),
            keeper: Cell::new(None),
            terminators: RefCell::default(),
        });
        self.children.borrow_mut().insert(number, child.clone());
        Keeper { keepers: self.clone(), child }
    }

    fn terminate(&self, address: &Address<M>, done: Done) {
        let number = self.numbers.borrow().get(&address.key()).copied();
        let Some(child) = number.and_then(|number| self.children.borrow().get(&number).cloned()) else {
            return done.send(Err(ChildError::NotFound));
        };
        child.terminators.borrow_mut().push(done);
        child.order_to_stop();
    }

    /// Calls `visit` with each child, oldest first, at a reduction each.
    async fn visit(&self, mut visit: impl FnMut(&Kept<M>)) {
        let after = |number: u64| Some(self.children.borrow().range(number + 1..).next()?.1.clone());
        let mut number = 0;
        while let Some(child) = after(number) {
            number = child.number;
            visit(&child);
            checkpoint().await;
        }
    }
}

impl<M> Kept<M> {
    fn order_to_stop(&self) {
        self.must_stop.set(true);
        if let Some(keeper) = self.keeper.take() {
            keeper.unpark();
        }
    }

    /// Polls `work` until it is done, or until the child is ordered to stop, which gives `None`.
    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let stopped = async {
            while !self.must_stop.get() {
                park().await;
            }
            None
        };
        or(stopped, async { Some(work.await) }).await
    }
}

/// The state of one keeper's fiber. Dropping it forgets the child.
struct Keeper<M: 'static> {
    keepers: Rc<Keepers<M>>,
    child: Rc<Kept<M>>,
}

impl<M: 'static> Keeper<M> {
    async fn keep(self, spec: Spec, started: Started<M>) {
        self.child.keeper.set(Some(current()));
        let mut started = Some(started);
        let outcome = loop {
            let Some(reason) = self.run_once(&spec, &mut started).await else { break Ok(None) };
            if started.is_some() || !spec.restart.applies_to(&reason) || !self.back_off(&spec, &reason).await {
                break Err(ChildError::Start(StartError { child: spec.name.clone(), reason }));
            }
        };
        self.keepers.history.borrow_mut().note_up(self.child.number, time::now());
        let terminators = self.child.terminators.take();
        drop((spec, self));
        if let Some(started) = started {
            started.send(outcome);
        }
        for done in terminators {
            done.send(Ok(()));
            checkpoint().await;
        }
    }

    /// Starts the child, and waits until it has ended and been cleaned up. Gives its reason, or `None` if it declined to start.
    async fn run_once(&self, spec: &Spec, first_start: &mut Option<Started<M>>) -> Option<Exit> {
        let (pid, started) = spec.start(Builder::new());
        let ward = Ward::new(&self.keepers.me, &pid);
        let mut exited = pid.exited();
        let start = self.child.unless_stopped(wait_for_start(started, || None)).await;
        if let Some(Start::Started) = start {
            self.keepers.history.borrow_mut().note_up(self.child.number, time::now());
            if let Some(first_start) = first_start.take() {
                first_start.send(Ok(Some(self.child.address.clone())));
            }
            self.child.unless_stopped(&mut exited).await;
        }
        ward.stop(spec.shutdown).await;
        if let Some(hook) = &self.keepers.on_exit {
            hook(&spec.name, &pid.info());
        }
        if let Some(Start::Declined) = start { None } else { pid.process().reason() }
    }

    /// Counts a restart, and waits until it is due. Returns false if there is to be none.
    async fn back_off(&self, spec: &Spec, reason: &Exit) -> bool {
        let Keepers { me, history, one_too_many, .. } = &*self.keepers;
        if self.child.must_stop.get() {
            return false;
        }
        let Some(delay) = history.borrow_mut().count_restart(self.child.number, time::now()) else {
            one_too_many.set(Some((spec.name.clone(), reason.clone())));
            me.signal(me, Exit::Shutdown);
            return false;
        };
        self.child.unless_stopped(time::sleep(delay)).await.is_some()
    }
}

impl<M: 'static> Drop for Keeper<M> {
    fn drop(&mut self) {
        self.keepers.numbers.borrow_mut().remove(&self.child.address.key());
        let mut children = self.keepers.children.borrow_mut();
        children.remove(&self.child.number);
        if children.is_empty() {
            self.keepers.fiber.unpark();
        }
    }
}
