//! An actor as a state and a handler.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::time::Duration;

use super::chain::Step;
use super::process::{Item, Stopping, SystemMessage};
use super::stash::Stash;
use super::{Down, Exit, Mailbox, Monitor, Pid, Refused, Signal};
use crate::kernel::Call;
use crate::kernel::ext::Coop;
use crate::time::timeout;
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

    /// Called in place of `handle` for a message from another node that could not be read. Both nodes have reported it, and by
    /// default the actor goes on. One that must see every message of a stream should give an error.
    async fn refused(&mut self, refused: Refused, cx: &mut Context<Self>) -> Result<(), Exit> {
        Ok(())
    }

    /// Called last, after an error from any method but `started`, and at every orderly stop.
    ///
    /// An orderly stop is a signal of [`Exit::Shutdown`], [`Exit::Stopped`] or [`Exit::Normal`] that would end the actor, as
    /// its supervisor sends. The actor first handles the mail that came before the signal. It has 5 seconds in all, or its
    /// [`shutdown_limit`](super::Child::shutdown_limit): after half of that it skips the rest of the mail, and after all of it,
    /// it is killed. After an error, this method has the same limit, and is dropped if it runs out.
    ///
    /// A panic, a kill, or the signal of a failure that is not trapped runs only destructors.
    async fn stopping(&mut self, reason: &Exit, cx: &mut Context<Self>) {}
}

/// Runs `actor` on `mailbox` until one of its methods returns an error, or a signal stops it.
///
/// Return its result from the body, as `|mailbox| serve(actor, mailbox)` does. That is the actor's reason, and the actor then stops
/// in order from its spawn on. A body that returns `()`, or awaits something else first, is a plain one until it gets here.
///
/// [`Actor`] has an example. Dropping the future drops the state, and does not call `stopping`.
pub async fn serve<A: Actor>(mut actor: A, mailbox: Mailbox<A::Message>) -> Exit {
    let mut cx = Context { mailbox, steps: RefCell::default(), stash: None, exit: None };
    cx.mailbox.own_pid().process().set_starting(true);
    cx.mailbox.own_pid().set_stopping(Stopping::InOrder);
    if let Err(reason) = actor.started(&mut cx).await {
        return cx.exit.take().unwrap_or(reason);
    }
    cx.mailbox.own_pid().process().set_starting(false);
    let ending = cx.receive_loop(&mut actor).await;
    let was_signalled = ending.is_ok();
    let reason = cx.exit.take().unwrap_or(ending.unwrap_or_else(|error| error));
    cx.mailbox.own_pid().process().set_is_stopping(true);
    cx.run_stopping(&mut actor, &reason, was_signalled).await;
    cx.mailbox.own_pid().process().set_is_stopping(false);
    if was_signalled {
        // A signal ends the actor, whatever its body would do after this call.
        cx.mailbox.own_pid().end(&reason);
    }
    reason
}

/// What an [`Actor`]'s methods can do besides changing its state.
pub struct Context<A: Actor> {
    pub(super) mailbox: Mailbox<A::Message>,
    /// The chained steps that have not begun, by number.
    pub(super) steps: RefCell<BTreeMap<u64, Box<dyn Step<A>>>>,
    stash: Option<Box<Stash<A::Message>>>,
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

    /// Puts `message` aside until [`unstash_all`](Self::unstash_all). It no longer takes room in a bounded mailbox, and
    /// [`get`](Self::get) does not find it.
    ///
    /// ```
    /// # use fiberize::actor::{self, *};
    /// enum Message {
    ///     Open,
    ///     Enter(Reply<()>),
    /// }
    ///
    /// struct Door {
    ///     is_open: bool,
    /// }
    ///
    /// impl Actor for Door {
    ///     type Message = Message;
    ///
    ///     async fn handle(&mut self, message: Message, cx: &mut Context<Self>) -> Result<(), Exit> {
    ///         match message {
    ///             Message::Open => {
    ///                 self.is_open = true;
    ///                 cx.unstash_all();
    ///             }
    ///             Message::Enter(reply) if self.is_open => reply.send(()),
    ///             early => cx.stash(early),
    ///         }
    ///         Ok(())
    ///     }
    /// }
    ///
    /// # fiberize::block_on(async {
    /// let door = actor::spawn(|mailbox| serve(Door { is_open: false }, mailbox)).await;
    /// let entered = door.ask(Message::Enter);
    /// door.send(Message::Open).unwrap();
    /// assert_eq!(entered.await, Ok(()));
    /// # });
    /// ```
    pub fn stash(&mut self, message: A::Message) {
        self.stash.get_or_insert_default().put_aside(message);
    }

    /// Has the messages that were put aside handled next, oldest first, and before any in the mailbox.
    pub fn unstash_all(&mut self) {
        if let Some(stash) = &mut self.stash {
            stash.release_all();
        }
    }

    /// Calls `stopping`. A signal has started the clock of the limit already, and an error has not.
    async fn run_stopping(&mut self, actor: &mut A, reason: &Exit, was_signalled: bool) {
        let limit = if was_signalled { Duration::MAX } else { self.mailbox.own_pid().process().stop_limit() };
        // The box keeps the timer out of the state of every actor that is not stopping.
        _ = Box::pin(timeout(limit, actor.stopping(reason, self))).await;
    }

    /// Gives the reason of a signal to stop, or the error of a method.
    async fn receive_loop(&mut self, actor: &mut A) -> Result<Exit, Exit> {
        loop {
            self.exit.take().map_or(Ok(()), Err)?;
            let item = if self.stash.as_ref().is_some_and(|stash| stash.has_released()) {
                Coop::proceed(Call::Receive).await;
                self.next_unstashed()
            } else {
                let mut next = self.mailbox.recv();
                poll_fn(move |cx| next.poll_as(cx, Ok, Item::into_result)).await
            };
            match item {
                Ok(message) => actor.handle(message, self).await?,
                Err(system_message) => match *system_message {
                    SystemMessage::Down(down) => actor.down(down, self).await?,
                    SystemMessage::Exit(signal) => actor.signalled(signal, self).await?,
                    SystemMessage::Refused(refused) => actor.refused(refused, self).await?,
                    SystemMessage::Step(number) => self.run_step(number, actor).await,
                    SystemMessage::Stop(reason) => return Ok(reason),
                },
            }
        }
    }

    fn next_unstashed(&mut self) -> Result<A::Message, Box<SystemMessage>> {
        let pid = self.mailbox.own_pid();
        pid.begin_scan(None);
        if let Some(reason) = pid.process().take_urgent_stop() {
            return Err(Box::new(SystemMessage::Stop(reason)));
        }
        Ok(self.stash.as_mut().and_then(|stash| stash.pop_released()).expect("the caller has found one"))
    }
}

impl<A: Actor> Drop for Context<A> {
    fn drop(&mut self) {
        self.mailbox.own_pid().set_stopping(Stopping::AtOnce);
        let process = self.mailbox.own_pid().process();
        if let Some(mut stash) = self.stash.take() {
            stash.release_all();
            if stash.has_released() {
                process.drop_later(Box::new(move || stash.pop_released().is_some()));
            }
        }
        if !self.steps.get_mut().is_empty() {
            let steps = self.steps.take().into_values();
            process.drop_later(Box::new(job::for_each(steps, drop)));
        }
    }
}

impl<A: Actor> fmt::Debug for Context<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(self.mailbox.own_pid()).finish()
    }
}
