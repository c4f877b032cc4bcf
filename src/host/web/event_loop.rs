//! The event loop's callbacks as futures. Dropping one withdraws its callback and frees it.

use std::time::Duration;

use js_sys::{Object, Reflect};
use wasm_bindgen::prelude::*;

pub(in crate::host) use super::abort::run_slice;
use crate::util::oneshot;

/// Where there are no animation frames, a timer stands in for them.
const FRAME: Duration = Duration::from_millis(16);

type Callback = Closure<dyn FnMut(JsValue)>;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Callback, millis: f64) -> JsValue;
    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(request: &JsValue);
    #[wasm_bindgen(js_name = setImmediate)]
    fn set_immediate(callback: &Callback) -> JsValue;
    #[wasm_bindgen(js_name = clearImmediate)]
    fn clear_immediate(request: &JsValue);
    #[wasm_bindgen(js_name = requestAnimationFrame)]
    fn request_animation_frame(callback: &Callback) -> JsValue;
    #[wasm_bindgen(js_name = cancelAnimationFrame)]
    fn cancel_animation_frame(request: &JsValue);
    #[wasm_bindgen(js_name = requestIdleCallback)]
    fn request_idle_callback(callback: &Callback, options: &Object) -> JsValue;
    #[wasm_bindgen(js_name = cancelIdleCallback)]
    fn cancel_idle_callback(request: &JsValue);

    type IdleDeadline;
    #[wasm_bindgen(method, js_name = timeRemaining)]
    fn time_remaining(this: &IdleDeadline) -> f64;

    type MessageChannel;
    #[wasm_bindgen(constructor)]
    fn new() -> MessageChannel;
    #[wasm_bindgen(method, getter)]
    fn port1(this: &MessageChannel) -> MessagePort;
    #[wasm_bindgen(method, getter)]
    fn port2(this: &MessageChannel) -> MessagePort;

    type MessagePort;
    #[wasm_bindgen(method, setter)]
    fn set_onmessage(this: &MessagePort, callback: Option<&Callback>);
    #[wasm_bindgen(method, js_name = postMessage)]
    fn post_message(this: &MessagePort, message: u8);
    #[wasm_bindgen(method)]
    fn close(this: &MessagePort);
}

/// Resumes in a new macrotask. `setTimeout` would add 4 ms, `scheduler.yield` starves frames, and in Node a message
/// starves timers.
pub(in crate::host) async fn turn() {
    if exists("setImmediate") {
        called_back(set_immediate, clear_immediate).await;
        return;
    }
    // A channel of its own, so that each executor on the page gets a task of its own.
    let channel = MessageChannel::new();
    let listen = |callback: &Callback| {
        channel.port1().set_onmessage(Some(callback));
        channel.port2().post_message(0);
        JsValue::UNDEFINED
    };
    let close = |_: &JsValue| {
        channel.port1().set_onmessage(None);
        channel.port1().close();
    };
    called_back(listen, close).await;
}

/// Waits for `span`, or for the longest time that a JavaScript timer can hold if that is less.
pub(in crate::host) async fn sleep(span: Duration) {
    called_back(|callback| set_timeout(callback, millis(span)), clear_timeout).await;
}

pub(super) async fn animation_frame() {
    if !exists("requestAnimationFrame") {
        return sleep(FRAME).await;
    }
    called_back(request_animation_frame, cancel_animation_frame).await;
}

/// Resumes when the page is idle, or after `max_wait`. Gives the idle time on offer, if the host can tell.
pub(super) async fn idle_time(max_wait: Duration) -> Option<Duration> {
    if !exists("requestIdleCallback") {
        turn().await;
        return None;
    }
    let options = Object::new();
    // Zero would mean no limit.
    _ = Reflect::set(&options, &"timeout".into(), &millis(max_wait).max(1.0).into());
    let deadline = called_back(|callback| request_idle_callback(callback, &options), cancel_idle_callback).await;
    Duration::try_from_secs_f64(deadline.unchecked_into::<IdleDeadline>().time_remaining() / 1000.0).ok()
}

fn exists(global: &str) -> bool {
    Reflect::get(&js_sys::global(), &global.into()).is_ok_and(|value| value.is_function())
}

fn millis(span: Duration) -> f64 {
    (span.as_secs_f64() * 1000.0).ceil().min(i32::MAX.into())
}

/// Gives the callback's argument.
async fn called_back(request: impl FnOnce(&Callback) -> JsValue, withdraw: impl Fn(&JsValue)) -> JsValue {
    struct Request<W: Fn(&JsValue)>(JsValue, W);

    impl<W: Fn(&JsValue)> Drop for Request<W> {
        fn drop(&mut self) {
            self.1(&self.0);
        }
    }

    let (sender, argument) = oneshot::channel();
    let callback = Callback::once(move |argument| sender.send(argument));
    let _request = Request(request(&callback), withdraw);
    argument.await.expect("the callback lives for as long as this future")
}
