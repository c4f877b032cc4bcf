//! A panic on wasm runs no destructor, and reaches JavaScript as an exception that does not say why.

use std::cell::Cell;
use std::sync::Once;
use std::time::Duration;

use js_sys::Array;
use wasm_bindgen::prelude::*;

use crate::Status;
use crate::host::lend::end_loans_of_trap;
use crate::kernel::ext::{Driver, SliceOptions};

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = Reflect)]
    fn apply(code: &mut dyn FnMut(), this: &JsValue, arguments: &Array) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(js_namespace = console)]
    fn error(message: &str, exception: &JsValue);
}

thread_local!(static LAST_PANIC: Cell<Option<String>> = const { Cell::new(None) });

/// Runs a slice. `None` if it was cut off by a panic or an exception, which has then been reported: the executor may
/// be in any state, and must not run again.
pub(in crate::host) fn run_slice(driver: &mut Driver<'_>, budget: Duration, options: SliceOptions) -> Option<Status> {
    if driver.was_cut_off() {
        return None;
    }
    keep_panic_messages();
    end_loans_of_trap(|| {
        driver.recover_from_trap(|driver| {
            let mut outcome = None;
            let mut slice = || outcome = Some(driver.run_for(budget, options));
            if let Err(exception) = apply(&mut slice, &JsValue::UNDEFINED, &Array::new()) {
                let reason = LAST_PANIC.take().unwrap_or_else(|| "a fiber threw an exception, or panicked".into());
                error(&format!("fiberize has stopped this executor: {reason}"), &exception);
            }
            outcome
        })
    })
}

fn keep_panic_messages() {
    static HOOKED: Once = Once::new();
    // After a first panic, the hook can no longer be changed.
    if !std::thread::panicking() {
        HOOKED.call_once(|| {
            let earlier = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                LAST_PANIC.set(Some(panic.to_string()));
                earlier(panic);
            }));
        });
    }
}
