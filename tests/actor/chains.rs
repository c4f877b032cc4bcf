//! `then` and `get`.

use fiberize::actor::{AskError, Context, Exit, Promise};
use fiberize::time::{sleep, timeout};
use fiberize::{reductions, yield_now};

use crate::stage::{Runner, boom, crash, job, note, request, runner};
use crate::support::{Rig, finish, hold, ms, test};

/// Chains a step that logs its input times ten, and gives that.
fn tenfold(cx: &Context<Runner>, on: Promise<u64>) -> Promise<u64> {
    cx.then(on, async |state, _, number| {
        state.0.push(number * 10);
        number * 10
    })
}

async fn log_of(actor: &fiberize::actor::Pid<crate::stage::Job>) -> Vec<u64> {
    sleep(ms(100)).await;
    actor.ask(request(async |state, _| state.0.clone())).await.unwrap()
}

#[test]
fn steps_run_once_on_their_own_actor_between_messages_though_nobody_waits() {
    finish(async {
        let (a, b) = (runner().await, runner().await);
        let producer = b.clone();
        let chain = request(async move |state, cx| {
            drop(tenfold(cx, tenfold(cx, producer.ask(note(1)))));
            sleep(ms(1)).await;
            state.0.push(0);
        });
        a.ask(chain).await.unwrap();
        assert_eq!([log_of(&a).await, log_of(&b).await], [vec![0, 10, 100], vec![1]]);
    });
}

#[test]
fn get_waits_for_another_producer_and_handles_nothing_meanwhile() {
    finish(async {
        let (a, b) = (runner().await, runner().await);
        let wait = request(async move |state, cx| (cx.get(state, b.ask(note(1))).await, state.0.clone()));
        let (answer, _queued) = (a.ask(wait), a.ask(note(2)));
        assert_eq!(answer.await, Ok((Ok(1), vec![])));
    });
}

#[test]
fn get_runs_a_chain_from_a_settled_promise_or_another_actors() {
    for pause in [0, 1] {
        finish(async move {
            let (a, b) = (runner().await, runner().await);
            let wait = request(async move |state, cx| {
                let chain = tenfold(cx, tenfold(cx, b.ask(note(1))));
                sleep(ms(pause)).await;
                cx.get(state, chain).await
            });
            let (answer, _queued) = (a.ask(wait), a.ask(note(2)));
            assert_eq!((answer.await, log_of(&a).await), (Ok(Ok(100)), vec![10, 100, 2]));
        });
    }
}

#[test]
fn get_takes_its_own_request_out_of_the_mailbox_and_leaves_the_others_in_order() {
    finish(async {
        let a = runner().await;
        let wait = request(async |state, cx| {
            let [_, wanted, _] = [1, 2, 3].map(|number| cx.pid().ask(note(number)));
            cx.get(state, tenfold(cx, wanted)).await
        });
        assert_eq!((a.ask(wait).await, log_of(&a).await), (Ok(Ok(20)), vec![2, 20, 1, 3]));
    });
}

#[test]
fn a_step_costs_a_reduction_forward_and_one_back() {
    let cost = |steps| {
        finish(async move {
            let count = request(async move |state, cx| {
                let chain = (0..steps).fold(cx.pid().ask(note(0)), |chain, _| tenfold(cx, chain));
                let before = reductions();
                cx.get(state, chain).await.map(|_| reductions() - before)
            });
            runner().await.ask(count).await.unwrap().unwrap()
        })
    };
    assert_eq!(cost(110) - cost(10), 200);
}

#[test]
fn an_error_skips_steps_until_one_that_sees_it() {
    Rig::new().finish(async {
        let (a, b) = (runner().await, runner().await);
        let chain = request(async move |_, cx| {
            let skipped = tenfold(cx, tenfold(cx, b.ask(crash(boom())))).shared();
            (cx.then_result(skipped.promise(), async |_, _, outcome| outcome.is_err()), skipped)
        });
        let (recovered, skipped) = a.ask(chain).await.unwrap();
        assert_eq!(recovered.producer(), &a);
        assert_eq!((skipped.await, recovered.await, log_of(&a).await), (Err(AskError::Dead(boom())), Ok(true), vec![]));
    });
}

#[test]
fn steps_fail_with_the_reason_of_the_actor_that_chained_them() {
    finish(async {
        let (a, b) = (runner().await, runner().await);
        let never = b.ask(request(async |_, _| std::future::pending::<u64>().await));
        let chain = a.ask(request(async |_, cx| tenfold(cx, tenfold(cx, never)))).await.unwrap();
        a.signal(&a, Exit::Shutdown);
        assert_eq!(chain.await, Err(AskError::Dead(Exit::Shutdown)));
    });
}

#[test]
fn a_shared_promise_serves_several_waiters_and_chains_and_its_own_step() {
    finish(async {
        let a = runner().await;
        let fan_out = request(async |state, cx| {
            let shared = cx.pid().ask(note(1)).shared();
            let (plain, captured) = (tenfold(cx, shared.promise()), shared.clone());
            let again = cx.then(shared.promise(), async |state, cx, first| {
                (first, cx.get(state, captured.promise()).await, captured.await)
            });
            let mut waiters = Vec::new();
            for _ in 0..300 {
                waiters.push(fiberize::spawn(shared.clone()).await);
            }
            yield_now().await;
            (cx.get(state, again).await, plain, waiters)
        });
        let (again, plain, waiters) = a.ask(fan_out).await.unwrap();
        assert_eq!((again, plain.await), (Ok((1, Ok(1), Ok(1))), Ok(10)));
        for waiter in waiters {
            assert_eq!(waiter.await.unwrap(), Ok(1));
        }
    });
}

#[test]
fn an_abandoned_get_drops_what_it_was_running_and_leaves_the_rest_for_later() {
    finish(async {
        let (a, b) = (runner().await, runner().await);
        let impatient = request(async move |state, cx| {
            let slow = b.ask(request(async |_, _| crate::support::after(sleep(ms(5)), 1).await));
            let unbegun = tenfold(cx, slow).shared();
            let begun = cx.pid().ask(request(async |_, _| crate::support::after(hold(()), 2).await)).shared();
            for promise in [&unbegun, &begun] {
                assert!(timeout(ms(1), cx.get(state, promise.promise())).await.is_err());
            }
            (unbegun, begun)
        });
        let (unbegun, begun) = a.ask(impatient).await.unwrap();
        assert_eq!((unbegun.await, begun.await, log_of(&a).await), (Ok(10), Err(AskError::NoReply), vec![10]));
    });
}

#[test]
fn a_handler_that_fails_inside_get_ends_the_actor_after_the_outer_one() {
    finish(async {
        let a = runner().await;
        let outer = a.ask(request(async |state, cx| cx.get(state, cx.pid().ask(crash::<()>(Exit::Shutdown))).await));
        a.send(job(async |_, _| unreachable!())).unwrap();
        assert_eq!((outer.await, a.exited().await), (Ok(Err(AskError::Dead(Exit::Shutdown))), Exit::Shutdown));
    });
}

#[test]
fn the_first_failure_inside_get_is_the_actors_reason() {
    finish(async {
        let a = runner().await;
        a.send(job(async |state, cx| Ok(cx.get(state, cx.pid().ask(crash(Exit::Shutdown))).await?))).unwrap();
        assert_eq!(a.exited().await, Exit::Shutdown);
    });
}

#[test]
fn re_entering_without_end_is_too_deep() {
    fn again(left: u32) -> impl FnOnce(fiberize::actor::Reply<Result<(), AskError>>) -> crate::stage::Job {
        request(
            async move |state, cx| {
                if left == 0 { Ok(()) } else { cx.get(state, cx.pid().ask(again(left - 1))).await? }
            },
        )
    }
    finish(async {
        let a = runner().await;
        assert_eq!([a.ask(again(3)).await, a.ask(again(5000)).await], [Ok(Ok(())), Ok(Err(AskError::TooDeep))]);
    });
}
