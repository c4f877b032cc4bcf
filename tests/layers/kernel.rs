//! The rules inside the kernel, and at its edge.

use std::collections::BTreeSet;

use crate::{Source, enforce, paths_after, sources, words};

const EXT: &str = "
    Coop Handle RemoteHandle RemoteJob SpawnOptions ExitInfo LocalFiber RemoteFiber Driver SliceOptions Runnable CoreMaker Placer ForkQueue
    Fork defer defer_shared defer_async Timer LateTimer PollScope Hooks FiberSlot WeakFiber clone_waker catch_failure";

/// The calls that the kernel itself answers. Every other is a label that a layer above gives it.
const OWN_CALLS: [&str; 7] = ["Run", "Spawn", "Join", "Park", "Unpark", "Checkpoint", "THAT_WAIT"];

/// Each place in `state.rs` that defines, sets or clears a label.
const WRITES_OF_LABELS: [&str; 8] = [
    "HANDED_OVER) | Flags::waiting_in(",
    "const WAITS =",
    "const ACTOR =",
    "UNTIL_WOKEN: Self = Self::WAITS",
    "pub fn waiting_in(",
    "parked | Flags::waiting_in(",
    "self.insert(Flags::waiting_in(",
    "Mark::Actor => Flags::ACTOR",
];

fn source(path: &str) -> Source {
    sources().into_iter().find(|source| source.path == path).unwrap()
}

/// The kernel's modules in the order of the table in `kernel/mod.rs`.
fn order_of_modules() -> Vec<String> {
    let text = source("kernel/mod.rs").text;
    text.lines().filter_map(|line| line.strip_prefix("//! | `")).map(|row| words(row)[0].to_owned()).collect()
}

#[test]
fn a_module_imports_only_from_those_above_it_in_the_table() {
    let order = order_of_modules();
    let place = |module: &str| order.iter().position(|listed| listed == module);
    let imports_from_below = |source: &Source| {
        let Some(path) = source.path.strip_prefix("kernel/").filter(|path| *path != "mod.rs") else {
            return Vec::new();
        };
        let own = words(path)[0];
        let own_place = place(own).unwrap_or_else(|| panic!("`{own}` is not in the table of kernel/mod.rs"));
        // Inside `sched`, one `super` stays in the cycle.
        let to_the_kernel = if path.contains('/') && !path.ends_with("/mod.rs") { "super::super::" } else { "super::" };
        let code = source.code().replace("crate::kernel::", to_the_kernel);
        let modules = paths_after(to_the_kernel, &code).into_iter().map(|path| path[0].clone());
        // A name that is no module is one that `kernel/mod.rs` exports, and that could come from anywhere.
        modules.filter(|module| place(module).is_none_or(|theirs| theirs > own_place)).collect()
    };
    let offenders = [
        ("kernel/state.rs", "use super::sched::Kernel;"),
        ("kernel/state.rs", "use super::{types::Call, sched::Kernel};"),
        ("kernel/state.rs", "use super::Executor;"),
        ("kernel/sched/mod.rs", "use super::turn::Root;"),
        ("kernel/sched/record.rs", "use crate::kernel::coop::Coop;"),
    ];
    enforce(imports_from_below, &offenders);
}

#[test]
fn only_state_writes_the_state_word() {
    let state = source("kernel/state.rs").code();
    assert!(state.contains("pub struct FiberState(AtomicU64);"), "the word is no longer private");
    // A method that takes a whole word could store any flags that its caller likes.
    let takes_flags =
        state.split("pub fn ").skip(1).filter(|method| method.split(')').next().unwrap().contains("Flags"));
    assert_eq!(takes_flags.map(|method| words(method)[0]).collect::<Vec<_>>(), ["start", "suspend", "finish"]);
    assert_eq!(state.matches("&FiberState").count(), 0);
    let methods = state.split("impl FiberState").nth(1).unwrap();
    for raw_write in ["set", "insert", "remove"] {
        assert!(methods.contains(&format!("] fn {raw_write}(")), "`{raw_write}` is no longer private");
    }
}

#[test]
fn the_scheduler_never_branches_on_a_layer_above() {
    let reads_of_labels = |source: &Source| {
        // These two define the labels, and a snapshot only reports them.
        if source.folder() != "kernel" || ["kernel/types.rs", "kernel/snapshot.rs"].contains(&&*source.path) {
            return Vec::new();
        }
        let mut code = source.code();
        for write in WRITES_OF_LABELS {
            code = code.replacen(write, "", 1);
        }
        let calls = paths_after("Call::", &code).into_iter().map(|path| path[0].clone());
        let flags = words(&code).into_iter().filter(|word| ["ACTOR", "WAITS", "waiting_in"].contains(word));
        calls.filter(|call| !OWN_CALLS.contains(&&**call)).chain(flags.map(String::from)).collect()
    };
    let offenders = [
        ("kernel/turn.rs", "if fiber.is(Flags::ACTOR) {}"),
        ("kernel/turn.rs", "if fiber.is(Flags::WAITS) {}"),
        ("kernel/turn.rs", "if fiber.is(Flags::waiting_in(Call::Join)) {}"),
        ("kernel/state.rs", "if flags.contains(Self::ACTOR) {}"),
        ("kernel/coop.rs", "use Call::*;"),
        ("kernel/coop.rs", "if call == Call::Receive {}"),
    ];
    enforce(reads_of_labels, &offenders);
}

#[test]
fn ext_has_only_the_listed_names() {
    let mut names = BTreeSet::new();
    let text = source("kernel/ext.rs").text;
    for item in text.split("\npub ").skip(1) {
        match item.strip_prefix("use ") {
            Some(path) => {
                let paths = paths_after("super::", path.split(';').next().unwrap());
                assert!(!paths.is_empty(), "{item}");
                names.extend(paths.into_iter().filter_map(|mut path| path.pop()));
            }
            None => _ = names.insert(words(item)[1].to_owned()),
        }
    }
    assert_eq!(names, words(EXT).into_iter().map(String::from).collect());
}

#[test]
fn nothing_bypasses_ext() {
    // A method that is `pub` on a public type shows in the documentation. One that is `pub(crate)` would not.
    let hidden_exports = |source: &Source| {
        let is_export = |line: &str| {
            source.path == "kernel/mod.rs"
                && ["pub(crate) mod ext;", "pub(crate) use {", "pub(crate) use stack::OwnStack;"].contains(&line)
        };
        let hidden = source
            .text
            .lines()
            .filter(|line| ["pub(crate)", "pub(in crate)", "doc(hidden)"].iter().any(|mark| line.contains(mark)));
        hidden.filter(|line| source.folder() == "kernel" && !is_export(line)).map(String::from).collect()
    };
    enforce(hidden_exports, &[("kernel/spawn.rs", "pub(crate) fn used_here(self) {}")]);
}

/// The safety of a pointer to a record rests on this. See rule WITHIN in `kernel/sched/arena.rs`.
#[test]
fn no_pointer_to_a_record_leaves_the_kernel() {
    let leaks = |source: &Source| {
        let code = source.code();
        let names_one = |text: &&str| words(text).iter().any(|word| ["FiberRef", "Kernel"].contains(word));
        if source.folder() != "kernel" || source.path == "kernel/mod.rs" {
            return [&*code].into_iter().filter(names_one).map(|_| "it names one".to_owned()).collect();
        }
        let mut found = Vec::new();
        for block in source.text.split("\nimpl").skip(1) {
            let (header, body) = block.split_once('{').unwrap();
            if words(header).iter().any(|word| words(EXT).contains(word)) {
                let methods = body.split("\n}").next().unwrap().split("pub fn ").skip(1);
                found.extend(methods.filter_map(|method| method.split('{').next()).filter(names_one).map(String::from));
            }
        }
        found
    };
    let offenders = [
        ("kernel/ext.rs", "\nimpl LocalFiber { pub fn record(&self) -> FiberRef { self.0 } }"),
        ("kernel/mod.rs", "pub(crate) use sched::FiberRef;"),
    ];
    enforce(leaks, &offenders);
}
