//! The JavaScript event loop, in Node and in a browser. Where a test needs a page that is busy or hidden, it replaces
//! the page's callbacks with ones that it fires itself.

use std::future::pending;
use std::time::Duration;

use fiberize::host::next_frame;
use fiberize::host::web::{Attached, Policy, WhenHidden, attach, to_promise};
use fiberize::time::sleep;
use fiberize::{Builder, Executor, Priority, park, yield_now};
use js_sys::Promise;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::support::{Rig, Tally, hold, ms, test, us, with};

const IDLE: Policy = Policy::Idle { max_wait: ms(200) };
const FASTEST: Policy = Policy::Fastest { budget: ms(1) };
const POLICIES: [Policy; 3] = [IDLE, FASTEST, each_frame(WhenHidden::Pause)];

const fn each_frame(when_hidden: WhenHidden) -> Policy {
    Policy::EachFrame { budget: ms(1), when_hidden }
}

fn js(code: &str) -> JsValue {
    js_sys::eval(code).unwrap()
}

async fn resolved(promise: impl Into<JsValue>) -> Result<JsValue, JsValue> {
    JsFuture::from(Promise::from(promise.into())).await
}

/// Holds back timers, frames and idle callbacks until the test fires them.
struct FakePage;

impl FakePage {
    fn new() -> Self {
        js("globalThis.real = {};
            globalThis.held = new Map();
            for (const [request, cancel] of [
                ['setTimeout', 'clearTimeout'],
                ['requestAnimationFrame', 'cancelAnimationFrame'],
                ['requestIdleCallback', 'cancelIdleCallback'],
            ]) {
                const reallyCancel = globalThis[cancel];
                real[request] = globalThis[request];
                globalThis[request] = (callback, wait) => {
                    const id = {};
                    held.set(id, { request, callback, wait: wait?.timeout ?? wait ?? '' });
                    return id;
                };
                globalThis[cancel] = (id) => held.delete(id) || reallyCancel?.(id);
            }");
        Self
    }

    /// Lets macrotasks run, and says which callbacks are held.
    async fn held(&self) -> String {
        resolved(js("new Promise((resolve) => real.setTimeout.call(globalThis, resolve, 2))")).await.unwrap();
        js("[...held.values()].map(({ request, wait }) => `${request}(${wait})`).sort().join(' ')").as_string().unwrap()
    }

    async fn fire(&self, request: &str, idle_millis: u32) -> String {
        self.held().await;
        js(&format!(
            "{{ const [id, entry] = [...held].find(([, entry]) => entry.request == '{request}');
                held.delete(id);
                entry.callback({{ timeRemaining: () => {idle_millis} }}); }}"
        ));
        self.held().await
    }

    async fn frame(&self) -> String {
        self.fire("requestAnimationFrame", 0).await
    }
}

impl Drop for FakePage {
    fn drop(&mut self) {
        js("Object.assign(globalThis, real)");
    }
}

/// Attaches a fiber of each priority given, whose steps take 100 µs and are counted.
fn attach_busy<const N: usize>(policy: Policy, priorities: [Priority; N]) -> (Attached, [Tally; N]) {
    let rig = Rig::new();
    let tallies = priorities.map(|priority| {
        let steps = Tally::default();
        Builder::new().priority(priority).spawn_on(&rig.spawner(), rig.busy(us(100), &steps)).detach();
        steps
    });
    (attach(rig.executor, policy), tallies)
}

#[test]
async fn a_fiber_awaits_a_promise_and_a_timer_and_javascript_awaits_the_fiber() {
    for policy in POLICIES {
        let attached = attach(Executor::new(), policy);
        let fiber = attached.spawner().spawn(async {
            sleep(ms(2)).await;
            next_frame().await;
            resolved(js("new Promise((resolve) => setTimeout(resolve, 1, 7))")).await
        });
        assert_eq!(resolved(to_promise(fiber)).await, Ok(7.into()));
    }
}

#[test]
async fn an_error_and_a_cancel_reject_the_promise() {
    let attached = attach(Executor::new(), FASTEST);
    let failing = to_promise(attached.spawner().spawn(async { Err::<u8, _>("no".into()) }));
    assert_eq!(resolved(failing).await, Err("no".into()));
    let endless = to_promise(attached.spawner().spawn(pending::<Result<u8, _>>()));
    attached.stop();
    let error = js_sys::Error::from(resolved(endless).await.unwrap_err());
    assert_eq!(error.message(), "the fiber was cancelled");
}

async fn yield_for_ever() {
    loop {
        yield_now().await;
    }
}

async fn await_promises_for_ever() {
    loop {
        resolved(Promise::resolve(&JsValue::NULL)).await.unwrap();
    }
}

async fn a_timer_and_a_fetch() {
    let timer = "new Promise((resolve) => setTimeout(resolve, 0))";
    let fetch = "fetch(globalThis.location?.href ?? 'data:,text').then((response) => response.text())";
    resolved(js(&format!("Promise.all([{timer}, {fetch}])"))).await.unwrap();
}

#[test]
async fn endless_fibers_starve_neither_a_timer_nor_a_fetch() {
    for policy in POLICIES {
        let attached = attach(Executor::new(), policy);
        let yielder = attached.spawner().spawn(yield_for_ever());
        a_timer_and_a_fetch().await;
        yielder.cancel();
        attached.spawner().spawn(await_promises_for_ever()).detach();
        a_timer_and_a_fetch().await;
    }
}

#[test]
async fn drive_yields_by_macrotask_and_never_by_timer() {
    let mut executor = Executor::new();
    executor.spawn(yield_for_ever()).detach();
    executor.drive(ms(1), a_timer_and_a_fetch()).await;

    let (_timers_never_fire, mut rig) = (FakePage::new(), Rig::new());
    rig.spawn(rig.busy(us(100), &Tally::default())).detach();
    let two_hundred_slices = rig.spawn(sleep(ms(200)));
    rig.drive(ms(1), two_hundred_slices).await.unwrap();
}

#[test]
async fn an_idle_executor_has_no_callback_pending() {
    let page = FakePage::new();
    for policy in POLICIES {
        let attached = attach(Executor::new(), policy);
        let (parked, polls) = (attached.spawner().spawn(park()), Tally::default());
        attached.spawner().spawn(polls.polls_of(pending::<()>())).detach();
        let serve = async || match policy {
            Policy::Idle { .. } => page.fire("requestIdleCallback", 10).await,
            Policy::EachFrame { .. } => page.frame().await,
            _ => page.held().await,
        };
        assert_eq!(serve().await, "");
        parked.fiber().unpark();
        assert_eq!((serve().await, parked.is_finished(), polls.get()), (String::new(), true, 1));
    }
}

#[test]
async fn idle_work_takes_what_is_offered_and_steps_on_a_page_that_is_never_idle() {
    let page = FakePage::new();
    let (_attached, [steps]) = attach_busy(IDLE, [Priority::Normal]);
    assert_eq!((page.held().await.as_str(), steps.take()), ("requestIdleCallback(200)", 0));
    for (offered_millis, expected_steps) in [(6, 50), (50, 120), (0, 20)] {
        page.fire("requestIdleCallback", offered_millis).await;
        assert_eq!(steps.take(), expected_steps);
    }
}

#[test]
async fn high_fibers_run_each_frame_and_low_ones_in_idle_time() {
    let page = FakePage::new();
    let (attached, [high, low]) = attach_busy(each_frame(WhenHidden::Pause), [Priority::High, Priority::Low]);
    let frames = Tally::default();
    let animation = with!(frames => loop { frames.add(); next_frame().await });
    Builder::new().priority(Priority::High).spawn_on(&attached.spawner(), animation).detach();
    for _ in 0..3 {
        page.frame().await;
        assert_eq!((high.take(), low.take(), frames.take()), (10, 0, 1));
        page.fire("requestIdleCallback", 11).await;
        assert!(high.take() + low.get() == 100 && low.take() > 0 && frames.get() == 0);
    }
}

#[test]
async fn low_fibers_step_in_a_frame_when_idle_time_stays_away() {
    let page = FakePage::new();
    let (_attached, [_, low]) = attach_busy(each_frame(WhenHidden::Pause), [Priority::High, Priority::Low]);
    for _ in 0..14 {
        page.frame().await;
    }
    assert!(low.get() > 0);
}

#[test]
async fn in_a_hidden_tab_work_pauses_at_no_cost_and_resumes() {
    let page = FakePage::new();
    let (_attached, [steps]) = attach_busy(each_frame(WhenHidden::Pause), [Priority::Normal]);
    page.frame().await;
    assert_eq!(page.fire("requestIdleCallback", 0).await, "requestAnimationFrame()");
    steps.take();
    page.held().await;
    assert_eq!(steps.get(), 0);
    page.frame().await;
    assert_eq!(steps.get(), 10);
}

#[cfg(feature = "node")]
#[test]
async fn in_a_hidden_tab_a_node_answers_while_work_pauses() {
    use fiberize::node::{Network, Node};

    let (page, mut rig, steps) = (FakePage::new(), Rig::new(), Tally::default());
    let network = Network::new();
    let mut nodes = ["page", "peer"].map(|name| rig.spawn(Node::builder(name).start(network.transport())));
    rig.settle();
    let peer = nodes[1].try_join().unwrap().unwrap().unwrap();
    rig.spawn(rig.busy(us(100), &steps)).detach();
    let _attached = attach(rig.executor, each_frame(WhenHidden::Pause));
    page.fire("requestIdleCallback", 0).await;
    steps.take();
    let answer = futures_lite::future::zip(peer.connect("page"), page.fire("setTimeout", 0)).await.0;
    assert!(answer.is_ok() && steps.get() == 0);
}

#[test]
async fn in_a_hidden_tab_work_goes_on_by_macrotasks() {
    let (page, rig) = (FakePage::new(), Rig::new());
    rig.spawn(rig.busy(us(100), &Tally::default())).detach();
    let many_slices = rig.spawn(sleep(ms(50)));
    let _attached = attach(rig.executor, each_frame(WhenHidden::Continue));
    page.fire("requestIdleCallback", 0).await;
    assert_eq!(page.fire("setTimeout", 0).await, "requestAnimationFrame()");
    many_slices.await.unwrap();
}

#[test]
async fn stopping_withdraws_every_callback_and_drops_the_fibers() {
    let page = FakePage::new();
    for policy in POLICIES {
        let ((attached, [steps]), drops) = (attach_busy(policy, [Priority::Normal]), Tally::default());
        attached.spawner().spawn(hold((drops.guard(), sleep(Duration::MAX)))).detach();
        page.held().await;
        attached.stop();
        steps.take();
        assert_eq!((page.held().await, drops.get(), steps.get()), (String::new(), 1, 0));
    }
}

#[test]
fn a_failure_that_no_hook_takes_goes_to_the_console() {
    js("globalThis.realError = console.error; globalThis.logged = ''; console.error = (line) => { logged += line }");
    let mut executor = Executor::new();
    let failing =
        async |_: fiberize::actor::Mailbox<()>| fiberize::actor::Exit::from(std::io::Error::other("out of cheese"));
    fiberize::actor::Builder::new().name("cook").spawn_on(&executor.spawner(), failing);
    executor.run_for(ms(60_000));
    let logged = js("console.error = realError; logged").as_string().unwrap();
    crate::support::assert_mentions(&logged, &["cook", "out of cheese"]);
}
