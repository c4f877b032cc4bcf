//! Each way in which `get` waits, and the waits that cannot end: `cargo run --example promises`.

use fiberize::actor::{self, Actor, AskError, Context, Exit, Pid, Promise, Reply, serve};
use fiberize::yield_now;

struct Clerk {
    name: &'static str,
}

enum Task {
    Square(u64, Reply<u64>),
    /// Pass the number on to a colleague, and wait.
    Relay(u64, Pid<Task>, Reply<Result<u64, AskError>>),
    Demonstrate(Pid<Task>, Reply<()>),
}

fn square(clerk: &Pid<Task>, number: u64) -> Promise<u64> {
    clerk.ask(|reply| Task::Square(number, reply))
}

fn plus_one(cx: &Context<Clerk>, on: Promise<u64>) -> Promise<u64> {
    cx.then(on, async |clerk, _, number| {
        println!("    {} adds one to {number}", clerk.name);
        number + 1
    })
}

impl Actor for Clerk {
    type Message = Task;

    async fn handle(&mut self, task: Task, cx: &mut Context<Self>) -> Result<(), Exit> {
        match task {
            Task::Square(number, reply) => {
                println!("    {} squares {number}", self.name);
                reply.send(number * number);
            }
            Task::Relay(number, colleague, reply) => reply.send(square(&colleague, number).await),
            Task::Demonstrate(colleague, done) => done.send(self.demonstrate(&colleague, cx).await?),
        }
        Ok(())
    }
}

impl Clerk {
    async fn demonstrate(&mut self, other: &Pid<Task>, cx: &mut Context<Self>) -> Result<(), AskError> {
        let me = cx.pid();

        println!("Another actor's promise: `get` waits.");
        println!("  = {}", cx.get(self, square(other, 2)).await?);

        println!("A chain from a fulfilled promise: `get` runs the steps.");
        let chain = plus_one(cx, plus_one(cx, square(other, 3)));
        yield_now().await;
        println!("  = {}", cx.get(self, chain).await?);

        println!("A chain from another actor's promise: `get` waits, and then runs the steps.");
        println!("  = {}", cx.get(self, plus_one(cx, square(other, 4))).await?);

        println!("A chain from its own request: `get` takes that out of the mailbox and handles it.");
        println!("  = {}", cx.get(self, plus_one(cx, square(&me, 5))).await?);

        println!("A plain `await` of its own request cannot end.");
        println!("  {}", square(&me, 6).await.unwrap_err());

        println!("Nor can two handlers that wait for each other.");
        println!("  {}", other.ask(|reply| Task::Relay(7, me, reply)).await?.unwrap_err());

        println!("Those requests are still queued, and are handled in their turn.");
        Ok(())
    }
}

fn main() -> Result<(), AskError> {
    fiberize::block_on(async {
        let first = actor::spawn(|mailbox| serve(Clerk { name: "the first clerk" }, mailbox)).await;
        let second = actor::spawn(|mailbox| serve(Clerk { name: "the second clerk" }, mailbox)).await;
        first.ask(|done| Task::Demonstrate(second, done)).await
    })
}
