//! `#[fiber]`, and blocking code on its own stack.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod cancel;
#[path = "../../examples/interpreter/eval.rs"]
mod eval;
#[path = "../../examples/interpreter/parser.rs"]
mod parser;
#[path = "../../examples/interpreter/programs.rs"]
mod programs;
mod random_trees;
mod syntax;

/// What needs threads or unwinding.
#[cfg(not(target_family = "wasm"))]
mod native {
    mod large_futures;
    mod panics;
    #[cfg(feature = "stackful")]
    mod stackful;
}
