//! An actor as a state and a handler.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;

use super::chain::Step;
use super::process::{Item, SystemMessage};
use super::{Down, Exit, Mailbox, Monitor, Pid, Signal};
use crate::util::job;

/// An actor as a state and a handler. [`serve`] is its receive loop. A method that returns an error ends the actor.
///
/// ```
/// use fiberize::actor::{self, Actor, Context, Exit, Reply, serve};
///
/// struct Ticker(u64);
///
/// impl Actor for Ticker {
///     type Message = Reply<u64>;
///
///     async fn handle(&mut self, reply: Reply<u64>, _: &mut Context<Self>) -> Result<(), Exit> {
///         self.0 += 1;
///         reply.send(self.0);
///         Ok(())
///     }
/// }
///
/// fiberize::block_on(async {
///     let ticker = actor::spawn(|mailbox| serve(Ticker(0), mailbox)).await;
///     assert_eq!(ticker.ask(|reply| reply).await, Ok(1));
/// });
/// ```
#[expect(async_fn_in_trait, reason = "an actor stays on its thread, so nobody needs its futures to be `Send`")]
#[expect(unused_variables, reason = "the names are documentation")]
pub trait Actor: Sized + 'static {
    /// What it receives.
    type Message: 'static;

    /// Handles one message. No other is handled until it returns, but see [`Context::get`].
    async fn handle(&mut self, message: Self::Message, cx: &mut Context<Self>) -> Result<(), Exit>;

    /// Called first. A supervisor waits for it before it starts the next child.
    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), Exit> {
        Ok(())
    }

    /// Called when a monitored actor has ended.
    async fn down(&mut self, down: Down, cx: &mut Context<Self>) -> Result<(), Exit> {
        Ok(())
    }

    /// Called for an exit signal, if the actor [traps](Context::trap_exits) them. By default it ends with that reason.
    async fn signalled(&mut self, signal: Signal, cx: &mut Context<Self>) -> Result<(), Exit> {
        Err(signal.reason)
    }

    /// Called last, after an error from any method but `started`. A panic, a kill or a signal that is not trapped
    /// runs only destructors.
    async fn stopping(&mut self, reason: &Exit, cx: &mut Context<Self>) {}
}

/// Runs `actor` on `mailbox` until one of its methods returns an error.
///
/// [`Actor`] has an example. Dropping the future drops the state, and does not call `stopping`.
pub async fn serve<A: Actor>(mut actor: A, mailbox: Mailbox<A::Message>) -> Exit {
    let mut cx = Context { mailbox, steps: RefCell::default(), exit: None };
    cx.mailbox.own_pid().process().set_starting(true);
    if let Err(reason) = actor.started(&mut cx).await {
        return cx.exit.take().unwrap_or(reason);
    }
    cx.mailbox.own_pid().process().set_starting(false);
    let Err(reason) = cx.receive_loop(&mut actor).await;
    let reason = cx.exit.take().unwrap_or(reason);
    cx.mailbox.own_pid().process().set_stopping(reason.clone());
    actor.stopping(&reason, &mut cx).await;
    reason
}

/// What an [`Actor`]'s methods can do besides changing its state.
pub struct Context<A: Actor> {
    pub(super) mailbox: Mailbox<A::Message>,
    /// The chained steps that have not begun, by number.
    pub(super) steps: RefCell<BTreeMap<u64, Box<dyn Step<A>>>>,
    /// The error of a handler that `get` has called.
    pub(super) exit: Option<Exit>,
}

impl<A: Actor> Context<A> {
    /// The actor's own address.
    pub fn pid(&self) -> Pid<A::Message> {
        self.mailbox.pid()
    }

    /// As [`Mailbox::trap_exits`].
    pub fn trap_exits(&mut self, on: bool) {
        self.mailbox.trap_exits(on);
    }

    /// As [`Mailbox::demonitor`].
    ///
    /// Dropping the future may leave the `Down` there.
    pub async fn demonitor(&mut self, monitor: &Monitor) {
        self.mailbox.demonitor(monitor).await;
    }

    async fn receive_loop(&mut self, actor: &mut A) -> Result<Infallible, Exit> {
        loop {
            self.exit.take().map_or(Ok(()), Err)?;
            let mut next = self.mailbox.recv();
            let item = poll_fn(move |cx| next.poll_as(cx, Ok, Item::into_result)).await;
            match item {
                Ok(message) => actor.handle(message, self).await?,
                Err(system_message) => match *system_message {
                    SystemMessage::Down(down) => actor.down(down, self).await?,
                    SystemMessage::Exit(signal) => actor.signalled(signal, self).await?,
                    SystemMessage::Step(number) => self.run_step(number, actor).await,
                },
            }
        }
    }
}

impl<A: Actor> Drop for Context<A> {
    fn drop(&mut self) {
        if !self.steps.get_mut().is_empty() {
            let steps = self.steps.take().into_values();
            self.mailbox.own_pid().process().drop_later(Box::new(job::for_each(steps, drop)));
        }
    }
}

impl<A: Actor> fmt::Debug for Context<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(self.mailbox.own_pid()).finish()
    }
}
