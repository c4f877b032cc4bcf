//! Waits that can never end, and ones that only look so.

use fiberize::actor::{self, AnyPid, AskError, Mailbox, Pid, Promise, Reply, SharedPromise};
use fiberize::time::sleep;
use fiberize::{spawn, yield_now};
use futures_lite::future::or;

use crate::stage::{Job, job, message, note, request, runner};
use crate::support::{Shelf, finish, ms, test};

fn deadlock<T>(cycle: &[&AnyPid]) -> Result<T, AskError> {
    Err(AskError::Deadlock(cycle.iter().copied().cloned().collect()))
}

/// Each actor asks the next, and passes the answer back.
fn relay(mut route: Vec<Pid<Job>>) -> Promise<Result<u64, AskError>> {
    route.remove(0).ask(request(async move |_, _| if route.is_empty() { Ok(7) } else { relay(route).await? }))
}

#[test]
fn a_ring_of_asks_gives_the_path_and_the_actors_live_on() {
    finish(async {
        let (a, b, c) = (runner().await, runner().await, runner().await);
        let error = relay(vec![a.clone(), b.clone(), c.clone(), a.clone()]).await.unwrap();
        assert_eq!(error, deadlock(&[&c, &a, &b]));
        assert_eq!(error.unwrap_err().to_string(), format!("deadlock: {c} waits for {a} waits for {b} waits for {c}"));
        assert_eq!(relay(vec![a, b, c]).await, Ok(Ok(7)));
    });
}

#[test]
fn b_may_answer_a_and_at_once_ask_a() {
    finish(async {
        let (a, b, second) = (runner().await, runner().await, Shelf::new());
        let (asker, shelf) = (a.clone(), second.clone());
        let answer_and_ask = |reply: Reply<u64>| {
            job(async move |_, _| {
                reply.send(1);
                shelf.put(asker.ask(note(2)).await);
                Ok(())
            })
        };
        assert_eq!(a.ask(request(async move |_, _| b.ask(answer_and_ask).await)).await, Ok(Ok(1)));
        sleep(ms(1)).await;
        assert_eq!(second.take(), Ok(2));
    });
}

#[test]
fn a_request_that_is_delegated_or_no_longer_in_hand_is_no_edge() {
    for is_delegated in [true, false] {
        finish(async move {
            let (a, b, second) = (runner().await, runner().await, Shelf::new());
            let (asker, shelf) = (a.clone(), second.clone());
            let ask_back = job(async move |_, _| {
                shelf.put(asker.ask(note(2)).await);
                Ok(())
            });
            let pass_on = move |reply: Reply<u64>| {
                job(async move |state, cx| {
                    let reply = if is_delegated { reply.delegate() } else { reply };
                    spawn(async { reply.send(crate::support::after(sleep(ms(1)), 1).await) }).await.detach();
                    if is_delegated { ask_back(state, cx).await } else { Ok(cx.pid().send(ask_back)?) }
                })
            };
            assert_eq!(a.ask(request(async move |_, _| b.ask(pass_on).await)).await, Ok(Ok(1)));
            sleep(ms(1)).await;
            assert_eq!(second.take(), Ok(2));
        });
    }
}

#[test]
fn a_plain_await_of_its_own_step_is_a_deadlock() {
    finish(async {
        let (a, b) = (runner().await, runner().await);
        let wait = request(async move |_, cx| cx.then(b.ask(note(1)), async |_, _, number| number).await);
        assert_eq!(a.ask(wait).await, Ok(deadlock(&[&a])));
    });
}

#[test]
fn a_step_that_waits_on_its_own_successor_is_a_deadlock() {
    finish(async {
        let a = runner().await;
        let knot = request(async |_, cx| {
            let successor = Shelf::<SharedPromise<Result<(), AskError>>>::new();
            let shelf = successor.clone();
            let step =
                cx.then(cx.pid().ask(note(1)), async move |state, cx, _| cx.get(state, shelf.take().promise()).await?);
            let last = cx.then(step, async |_, _, outcome| outcome).shared();
            successor.put(last.clone());
            last
        });
        assert_eq!(a.ask(knot).await.unwrap().await, Ok(deadlock(&[&a])));
    });
}

#[test]
fn a_get_of_the_request_being_handled_further_up_is_a_deadlock() {
    finish(async {
        let (a, own) = (runner().await, Shelf::<Promise<Result<(), AskError>>>::new());
        let shelf = own.clone();
        let inner = request(async move |state, cx| cx.get(state, shelf.take()).await?);
        let outer = a.ask(request(async |state, cx| cx.get(state, cx.pid().ask(inner)).await?)).shared();
        own.put(outer.promise());
        assert_eq!(outer.await, Ok(deadlock(&[&a])));
    });
}

#[test]
fn a_cycle_is_found_through_an_idle_actors_step() {
    finish(async {
        let (a, b) = (runner().await, runner().await);
        let chainer = b.clone();
        let wait = request(async move |_, cx| {
            let own = cx.pid().ask(note(1));
            let chain = |cx: &actor::Context<_>, on| cx.then(on, async |_, _, number: u64| number);
            chainer.ask(request(async move |_, cx| chain(cx, chain(cx, own)))).await?.await
        });
        assert_eq!(a.ask(wait).await, Ok(deadlock(&[&a, &b])));
    });
}

#[test]
fn a_body_that_asks_itself_is_told_unless_it_or_a_child_is_receiving() {
    let body = async |mut mailbox: Mailbox<Reply<u8>>| {
        let me = mailbox.pid();
        assert_eq!(me.ask(|reply| reply).await, deadlock(&[&me]));
        let answer_for_ever = async |mailbox: &mut Mailbox<Reply<u8>>| loop {
            message(mailbox.recv().await).send(7);
            yield_now().await;
        };
        mailbox.recv().await;
        let late = async {
            yield_now().await;
            me.ask(|reply| reply).await
        };
        assert_eq!(or(late, answer_for_ever(&mut mailbox)).await, Ok(7));
        spawn(async move { answer_for_ever(&mut mailbox).await }).await.detach();
        yield_now().await;
        assert_eq!(me.ask(|reply| reply).await, Ok(7));
    };
    assert_eq!(finish(async move { actor::spawn(body).await.exited().await }), actor::Exit::Normal);
}

#[test]
fn a_select_loop_that_is_preempted_is_not_blocked() {
    let body = async |mut mailbox: Mailbox<Option<Reply<()>>>| {
        for _ in 0..10_000 {
            mailbox.pid().send(None).unwrap();
        }
        let mut promise = mailbox.pid().ask(Some);
        loop {
            match or(async { Ok((&mut promise).await) }, async { Err(mailbox.recv().await) }).await {
                Ok(answer) => break assert_eq!(answer, Ok(())),
                Err(event) => message(event).into_iter().for_each(|reply| reply.send(())),
            }
        }
    };
    assert_eq!(finish(async move { actor::spawn(body).await.exited().await }), actor::Exit::Normal);
}

#[test]
fn a_stopping_actor_can_ask_the_one_whose_request_it_dropped() {
    struct Polite(Option<Pid<Job>>);

    impl actor::Actor for Polite {
        type Message = (Pid<Job>, Reply<()>);

        async fn handle(&mut self, (asker, _): Self::Message, _: &mut actor::Context<Self>) -> Result<(), actor::Exit> {
            self.0 = Some(asker);
            Err(actor::Exit::Shutdown)
        }

        async fn stopping(&mut self, _: &actor::Exit, _: &mut actor::Context<Self>) {
            assert_eq!(self.0.take().unwrap().ask(note(1)).await, Ok(1));
        }
    }

    finish(async {
        let polite = actor::spawn(|mailbox| actor::serve(Polite(None), mailbox)).await;
        let ask = request(async move |_, cx| polite.ask(|reply| (cx.pid(), reply)).await);
        assert_eq!(runner().await.ask(ask).await, Ok(Err(AskError::Dead(actor::Exit::Shutdown))));
    });
}
