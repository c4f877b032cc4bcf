//! The thin form of a promise, and the word that leads to a process's rare part.

use fiberize::actor::{self, AskError, Builder, Event, Exit, Mailbox, Promise, Reply};
use fiberize::{Executor, block_on};

use crate::{Count, Data, model, spawn};

/// A promise and its reply, which no longer depend on the executor that made them.
fn pair<R: 'static>() -> (Promise<R>, Reply<R>) {
    let (give, take) = std::sync::mpsc::channel();
    let mut executor = Executor::new();
    let hand_out = async move |mut mailbox: Mailbox<Reply<R>>| {
        let Event::Message(reply) = mailbox.recv().await else { unreachable!() };
        give.send(reply).unwrap();
    };
    let promise = Builder::new().spawn_on(&executor.spawner(), hand_out).ask(|reply| reply);
    executor.run_for(std::time::Duration::from_secs(1));
    (promise, take.recv().unwrap())
}

/// Has another thread do `answer` with the reply, while a fiber of the producer's executor waits.
fn ask_and_answer_elsewhere(answer: fn(Reply<Data>)) -> Result<usize, AskError> {
    block_on(async move {
        let pass_on = async move |mut mailbox: Mailbox<Reply<Data>>| {
            let Event::Message(reply) = mailbox.recv().await else { unreachable!() };
            spawn(move || answer(reply));
        };
        let promise = actor::spawn(pass_on).await.ask(|reply| reply);
        // The other thread has the reply before this waits.
        fiberize::yield_now().await;
        promise.await.map(|data| data.read())
    })
}

fn written() -> Data {
    let data = Data::default();
    data.write(1);
    data
}

#[test]
fn an_answer_from_another_thread_races_the_wait() {
    model(|| assert_eq!(ask_and_answer_elsewhere(|reply| reply.send(written())), Ok(1)));
}

#[test]
fn a_delegation_and_a_drop_on_another_thread_race_the_wait() {
    model(|| assert_eq!(ask_and_answer_elsewhere(|reply| drop(reply.delegate())), Err(AskError::NoReply)));
}

#[test]
fn an_answer_races_the_change_to_the_full_form() {
    model(|| {
        let (promise, reply) = pair();
        spawn(move || reply.send(written()));
        assert_eq!(loom::future::block_on(promise.shared()).unwrap().read(), 1);
    });
}

#[test]
fn an_answer_or_a_drop_races_the_wait_of_a_fiber_on_another_executor() {
    for is_answered in [true, false] {
        model(move || {
            let (promise, reply) = pair();
            spawn(move || if is_answered { reply.send(written()) } else { drop(reply.delegate()) });
            assert_eq!(block_on(promise).ok().map(|data| data.read()), is_answered.then_some(1));
        });
    }
}

#[test]
fn an_answer_races_try_take() {
    model(|| {
        let (mut promise, reply) = pair();
        spawn(move || reply.send(written()));
        let answer = loop {
            match promise.try_take() {
                Some(answer) => break answer,
                None => loom::thread::yield_now(),
            }
        };
        assert_eq!(answer.unwrap().read(), 1);
    });
}

#[test]
fn an_answer_races_the_drop_of_the_promise_and_is_dropped_once() {
    model(|| {
        let ((promise, reply), drops) = (pair(), Count::default());
        let guard = drops.guard();
        let answering = spawn(move || reply.send(guard));
        drop(promise);
        answering.join().unwrap();
        assert_eq!(drops.get(), 1);
    });
}

#[test]
fn an_end_with_no_teardown_races_a_wait_for_it_which_then_sees_what_the_actor_did() {
    model(|| {
        let (mut executor, data) = (Executor::new(), Data::default());
        let written = data.clone();
        let actor = Builder::new().spawn_on(&executor.spawner(), async move |_: Mailbox<()>| written.write(1));
        let done = executor.spawn(fiberize::park());
        let root = done.fiber();
        spawn(move || {
            assert_eq!((loom::future::block_on(actor.exited()), data.read()), (Exit::Normal, 1));
            root.unpark();
        });
        executor.block_on(done).unwrap();
    });
}

#[test]
fn two_threads_race_to_make_the_rare_part_and_both_messages_arrive() {
    model(|| {
        let executor = Executor::new();
        let actor =
            Builder::new().spawn_on(&executor.spawner(), async |_: Mailbox<()>| std::future::pending::<()>().await);
        for sender in [actor.clone(), actor.clone()].map(|pid| spawn(move || pid.send(()).unwrap())) {
            sender.join().unwrap();
        }
        assert_eq!(actor.info().activity.unwrap().queued, 2);
    });
}
