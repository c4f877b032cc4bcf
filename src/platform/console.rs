//! Where the default hooks report.

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that fails.
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub(crate) fn print_error(line: &str) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "{line}");
}

/// Writes a line to the console, since this target's standard error leads nowhere.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
pub(crate) fn print_error(line: &str) {
    #[wasm_bindgen::prelude::wasm_bindgen]
    extern "C" {
        #[wasm_bindgen(js_namespace = console)]
        fn error(line: &str);
    }
    error(line);
}
