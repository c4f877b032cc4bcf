//! A panic on wasm. It spoils the process, so it has one of its own.
#![cfg(all(target_family = "wasm", feature = "web"))]

use std::time::Duration;

use fiberize::host::web::{Policy, attach};
use fiberize::host::{lend, with};
use fiberize::{Executor, yield_now};
use js_sys::{Promise, eval};
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen_test::wasm_bindgen_test]
async fn after_a_panic_the_driver_stops_and_says_why_once() {
    // The harness's own hook would fail the test.
    std::panic::set_hook(Box::new(|_| {}));
    eval("globalThis.errors = []; console.error = (message) => errors.push(message)").unwrap();
    let budget = Duration::from_millis(1);
    let with_a_bomb = || {
        let executor = Executor::new();
        executor.spawn(async { lend(&mut 7_u8, || panic!("boom")) }).detach();
        let bystander = executor.spawn(yield_now());
        (executor, bystander)
    };
    let a_while = || JsFuture::from(Promise::from(eval("new Promise((end) => setTimeout(end, 50))").unwrap()));
    let errors = || eval("errors.splice(0).join('|')").unwrap().as_string().unwrap();

    let (executor, bystander) = with_a_bomb();
    let attached = attach(executor, Policy::Fastest { budget });
    a_while().await.unwrap();
    let late = attached.spawner().spawn(async {});
    a_while().await.unwrap();
    let said = errors();
    assert!(said.starts_with("fiberize has stopped") && said.contains("boom") && !said.contains('|'), "{said}");
    assert!(!bystander.is_finished() && !late.is_finished());
    attached.stop();

    let (mut executor, bystander) = with_a_bomb();
    executor.drive(budget, a_while()).await.unwrap();
    executor.drive(budget, a_while()).await.unwrap();
    assert!(errors().contains("boom") && !bystander.is_finished());
    assert_eq!(with(|lent: &mut u8| *lent), None);
}
