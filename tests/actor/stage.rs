//! Actors that do as the test says.

use std::cell::RefCell;
use std::ops::Deref;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use fiberize::actor::{
    self, Actor, AnyPid, Builder, Context, Event, Exit, Mailbox, Monitor, Pid, Promise, Reply, serve,
};
use futures_channel::oneshot;

use crate::support::{Rig, Shelf};

pub fn boom() -> Exit {
    Exit::Error("boom".into())
}

pub fn in_erlang(reason: &Exit) -> String {
    match reason {
        Exit::Stopped(why) => format!("(shutdown,{why})"),
        Exit::Error(why) => why.clone(),
        Exit::NoActor => "noproc".into(),
        other => other.to_string(),
    }
}

/// A rig that knows its actors' names.
pub struct Stage {
    pub rig: Rig,
    names: Vec<(AnyPid, String)>,
    monitors: Vec<Monitor>,
}

/// An actor that leaves its mailbox unread, and ends when it is told to.
pub struct Puppet {
    pub pid: Pid<&'static str>,
    pub mailbox: Rc<RefCell<Mailbox<&'static str>>>,
    end: Shelf<oneshot::Sender<Exit>>,
}

impl Deref for Puppet {
    type Target = Pid<&'static str>;

    fn deref(&self) -> &Self::Target {
        &self.pid
    }
}

impl Stage {
    pub fn new() -> Self {
        Self { rig: Rig::new(), names: Vec::new(), monitors: Vec::new() }
    }

    /// One for each letter. T, U and P trap exits.
    pub fn cast<const N: usize>(&mut self, letters: &str) -> [Puppet; N] {
        let mut letters = letters.chars();
        [(); N].map(|()| {
            let name = letters.next().unwrap();
            self.puppet(
                &name.to_string(),
                if "TUP".contains(name) { Builder::new().trap_exits() } else { Builder::new() },
            )
        })
    }

    pub fn puppet(&mut self, name: &str, options: Builder) -> Puppet {
        let ((sender, reason), handed_out, end) = (oneshot::channel(), Shelf::new(), Shelf::new());
        let shelf = handed_out.clone();
        let pid = options.spawn_on(&self.rig.spawner(), async move |mailbox| {
            shelf.put(mailbox);
            reason.await.unwrap_or(Exit::Normal)
        });
        end.put(sender);
        self.name(&pid, name);
        self.rig.settle();
        Puppet { pid, mailbox: Rc::new(RefCell::new(handed_out.take())), end }
    }

    pub fn name(&mut self, actor: &AnyPid, name: &str) {
        self.names.push((actor.clone(), name.into()));
    }

    pub fn quit(&mut self, puppet: &Puppet, reason: Exit) {
        puppet.end.take().send(reason).unwrap();
        self.rig.settle();
    }

    pub fn monitor(&mut self, watcher: &AnyPid, target: &AnyPid) -> Monitor {
        self.monitors.push(watcher.monitor(target));
        self.monitors[self.monitors.len() - 1].clone()
    }

    fn name_of(&self, actor: &AnyPid) -> &str {
        &self.names.iter().find(|(known, _)| known == actor).unwrap().1
    }

    pub fn fates(&mut self, actors: &[&AnyPid]) -> String {
        self.rig.settle();
        let fate =
            |actor: &AnyPid| actor.info().exit.map_or("alive".into(), |reason| format!("dead({})", in_erlang(&reason)));
        actors.iter().map(|actor| format!("{}={}", self.name_of(actor), fate(actor))).collect::<Vec<_>>().join("; ")
    }

    /// Empties the mailbox.
    pub fn mail(&mut self, puppet: &Puppet) -> String {
        self.rig.settle();
        let events = std::iter::from_fn(|| puppet.mailbox.borrow_mut().try_recv()).map(|event| match event {
            Event::Message(text) => text.into(),
            Event::Exit(signal) => format!("exit({},{})", self.name_of(&signal.from), in_erlang(&signal.reason)),
            Event::Down(down) => {
                let number = self.monitors.iter().position(|known| *known == down.monitor).unwrap() + 1;
                format!("down(m{number},{},{})", self.name_of(&down.actor), in_erlang(&down.reason))
            }
            _ => unreachable!(),
        });
        format!("[{}]", events.collect::<Vec<String>>().join(","))
    }
}

pub fn message<M>(event: Event<M>) -> M {
    let Event::Message(message) = event else { panic!("expected a message") };
    message
}

/// An actor whose messages are code for it to run. Its state is a log.
#[derive(Default)]
pub struct Runner(pub Vec<u64>);

type Outcome<'a> = Pin<Box<dyn Future<Output = Result<(), Exit>> + 'a>>;
pub type Job = Box<dyn for<'a> FnOnce(&'a mut Runner, &'a mut Context<Runner>) -> Outcome<'a>>;

impl Actor for Runner {
    type Message = Job;

    async fn handle(&mut self, job: Job, cx: &mut Context<Self>) -> Result<(), Exit> {
        job(self, cx).await
    }
}

pub async fn runner() -> Pid<Job> {
    actor::spawn(|mailbox| serve(Runner::default(), mailbox)).await
}

pub fn job(code: impl AsyncFnOnce(&mut Runner, &mut Context<Runner>) -> Result<(), Exit> + 'static) -> Job {
    Box::new(|state, cx| Box::pin(code(state, cx)))
}

/// A request that is answered with what `code` returns.
pub fn request<R: 'static>(
    code: impl AsyncFnOnce(&mut Runner, &mut Context<Runner>) -> R + 'static,
) -> impl FnOnce(Reply<R>) -> Job {
    |reply| {
        job(async move |state, cx| {
            reply.send(code(state, cx).await);
            Ok(())
        })
    }
}

/// A request that logs `number` and gives it back.
pub fn note(number: u64) -> impl FnOnce(Reply<u64>) -> Job {
    request(async move |state, _| {
        state.0.push(number);
        number
    })
}

/// A request whose handler ends the actor without answering.
pub fn crash<R: 'static>(reason: Exit) -> impl FnOnce(Reply<R>) -> Job {
    |reply| job(async move |_, _| Err((reply, reason).1))
}

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub async fn idle(_mailbox: Mailbox<()>) {
    std::future::pending().await
}

pub type Work = Pin<Box<dyn Future<Output = ()>>>;

/// A plain body that runs each piece of work that it is sent, to its end.
pub async fn worker(mut mailbox: Mailbox<Work>) {
    while let Event::Message(work) = mailbox.recv().await {
        work.await;
    }
}

/// Asks a `worker` for the result of `work`.
pub fn call<R: 'static>(to: &Pid<Work>, work: impl Future<Output = R> + 'static) -> Promise<R> {
    to.ask(|reply| Box::pin(async move { reply.send(work.await) }))
}
