//! Steps chained to promises, and waiting for a promise that the waiter itself must fulfil.
//!
//! An actor keeps its steps in a table, and a promise names its step by number. So a chain has no pointers to recurse
//! along, however long it is.

use std::future::poll_fn;
use std::pin::Pin;

use super::deadlock::Source;
use super::id::unique;
use super::process::{Item, Key, Process, Seq, SystemMessage};
use super::promise::{self, AnyPromise, Reader};
use super::{Actor, AnyPid, AskError, Context, Promise, Reply};
use crate::kernel::Call;
use crate::kernel::ext::Coop;
use crate::util::waker_fn;
use crate::{checkpoint, try_run_borrowed};

pub(super) trait Step<A: Actor> {
    fn prior(&self) -> &dyn AnyPromise;

    /// Runs the step on the actor. The promise that the step waits for has been settled.
    fn run<'a>(self: Box<Self>, actor: &'a mut A, cx: &'a mut Context<A>) -> Pin<Box<dyn Future<Output = ()> + 'a>>;
}

struct Chained<T, U, F> {
    prior: Box<Reader<T>>,
    code: F,
    reply: Reply<U>,
}

impl<A: Actor, T: 'static, U: 'static, F> Step<A> for Chained<T, U, F>
where
    F: AsyncFnOnce(&mut A, &mut Context<A>, Result<T, AskError>) -> Result<U, AskError> + 'static,
{
    fn prior(&self) -> &dyn AnyPromise {
        &*self.prior
    }

    fn run<'a>(self: Box<Self>, actor: &'a mut A, cx: &'a mut Context<A>) -> Pin<Box<dyn Future<Output = ()> + 'a>> {
        let Self { prior, code, reply } = *self;
        let input = prior.try_take().expect("a step was chained to a promise whose result had been taken");
        Box::pin(async move { reply.settle(code(actor, cx, input).await) })
    }
}

impl<A: Actor> Context<A> {
    /// Chains `step` to a promise, and gives a promise of its result. An error skips it, and passes down the chain.
    ///
    /// The step stays with this actor. It runs once, with the actor's state, between its messages, whether or not
    /// anyone waits for it. If the actor ends first, the promise fails with the reason.
    ///
    /// ```
    /// use fiberize::actor::{self, Actor, Context, Exit, Reply, serve};
    ///
    /// struct Adder(u32);
    ///
    /// enum Message {
    ///     Base(Reply<u32>),
    ///     Total(Reply<u32>),
    /// }
    ///
    /// impl Actor for Adder {
    ///     type Message = Message;
    ///
    ///     async fn handle(&mut self, message: Message, cx: &mut Context<Self>) -> Result<(), Exit> {
    ///         match message {
    ///             Message::Base(reply) => reply.send(40),
    ///             Message::Total(reply) => {
    ///                 let total = cx.then(cx.pid().ask(Message::Base), async |me, _, base| base + me.0);
    ///                 reply.send(cx.get(self, total).await?);
    ///             }
    ///         }
    ///         Ok(())
    ///     }
    /// }
    ///
    /// fiberize::block_on(async {
    ///     let adder = actor::spawn(|mailbox| serve(Adder(2), mailbox)).await;
    ///     assert_eq!(adder.ask(Message::Total).await, Ok(42));
    /// });
    /// ```
    pub fn then<T: 'static, U: 'static>(
        &self,
        on: Promise<T>,
        step: impl AsyncFnOnce(&mut A, &mut Context<A>, T) -> U + 'static,
    ) -> Promise<U> {
        self.chain(on, async move |actor, cx, input| Ok(step(actor, cx, input?).await))
    }

    /// As [`then`](Self::then), for a step that also sees an error.
    pub fn then_result<T: 'static, U: 'static>(
        &self,
        on: Promise<T>,
        step: impl AsyncFnOnce(&mut A, &mut Context<A>, Result<T, AskError>) -> U + 'static,
    ) -> Promise<U> {
        self.chain(on, async move |actor, cx, input| Ok(step(actor, cx, input).await))
    }

    fn chain<T: 'static, U: 'static>(
        &self,
        prior: Promise<T>,
        code: impl AsyncFnOnce(&mut A, &mut Context<A>, Result<T, AskError>) -> Result<U, AskError> + 'static,
    ) -> Promise<U> {
        let (me, number): (&AnyPid, _) = (self.mailbox.own_pid(), unique());
        let prior = prior.into_reader();
        let (promise, reply) = promise::of_work(me, number, prior.node());
        let actor = me.clone();
        prior.wake_when_settled(waker_fn(move || actor.notify(SystemMessage::Step(number))));
        self.steps.borrow_mut().insert(number, Box::new(Chained { prior, code, reply }));
        promise
    }

    /// Waits for `promise`, doing in place whatever part of it this actor owes.
    ///
    /// It walks back along this actor's steps to the first promise that is settled, that another actor produces, or
    /// whose request is in this actor's own mailbox. It waits for that one, and then runs the steps forward.
    ///
    /// A request of its own is **taken out and handled at once**, which is the one exception to mailbox order. That
    /// **re-enters [`Actor::handle`]** on the native stack, so the state must be consistent when this is called. If that
    /// handler fails, the actor ends as soon as the outermost one returns.
    ///
    /// Dropping the future drops the handler or step that it was running, whose promise fails with
    /// [`NoReply`](AskError::NoReply). The steps that had not begun run later, between messages.
    ///
    /// [`then`](Self::then) has an example.
    ///
    /// # Errors
    /// The promise's. [`AskError::Deadlock`] if it depends on a handler or step that is waiting for this call, and
    /// [`AskError::TooDeep`] past the [stack limit](crate::ExecutorBuilder::stack_limit).
    pub async fn get<T: 'static>(&mut self, actor: &mut A, mut promise: Promise<T>) -> Result<T, AskError> {
        if promise.producer() == self.mailbox.own_pid() && promise.reader().owed_by(self.mailbox.own_pid()).is_some() {
            try_run_borrowed(self.do_own_part(actor, promise.reader().watch()))
                .await
                .unwrap_or(Err(AskError::TooDeep))?;
        }
        promise.await
    }

    async fn do_own_part(&mut self, actor: &mut A, mut start: Box<dyn AnyPromise>) -> Result<(), AskError> {
        let mut path = Vec::new();
        while let Some(source) = start.owed_by(self.mailbox.own_pid()) {
            let number = match source {
                Source::Request(seq) => {
                    self.handle_now(seq, actor).await?;
                    break;
                }
                Source::Work(number) => number,
            };
            // A step that has left the table is running further up the stack, which the wait for it will find out.
            let Some(prior) = self.prior_of(number) else { break };
            start = prior;
            path.push(number);
            checkpoint().await;
        }
        while let Some(number) = path.pop() {
            Coop::proceed(Call::Run).await;
            self.refuse_if_ending()?;
            if let Some(mut prior) = self.prior_of(number) {
                poll_fn(|cx| prior.poll_settled(cx.waker())).await?;
                self.run_step(number, actor).await;
            }
        }
        Ok(())
    }

    fn prior_of(&self, step: u64) -> Option<Box<dyn AnyPromise>> {
        self.steps.borrow().get(&step).map(|step| step.prior().watch())
    }

    fn refuse_if_ending(&self) -> Result<(), AskError> {
        self.exit.clone().map_or(Ok(()), |reason| Err(AskError::Dead(reason)))
    }

    async fn handle_now(&mut self, seq: Seq, actor: &mut A) -> Result<(), AskError> {
        self.refuse_if_ending()?;
        let _handling = Process::interrupt_handling(self.mailbox.own_pid());
        let request = self.mailbox.take(Key::Message(seq));
        let Some(message) = request.await.and_then(Item::into_message) else { return Ok(()) };
        if let Err(reason) = actor.handle(message, self).await {
            self.exit.get_or_insert(reason);
        }
        self.refuse_if_ending()
    }

    /// Runs the step that has this number, unless `get` has run it already.
    pub(super) async fn run_step(&mut self, number: u64, actor: &mut A) {
        if let Some(step) = self.steps.get_mut().remove(&number) {
            step.run(actor, self).await;
        }
    }
}
