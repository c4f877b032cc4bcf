//! A folder imports only from the rows below its own, and above `syscall` only the public API and `kernel::ext`.

use crate::{Source, enforce, paths_after};

/// Lowest first.
const ROWS: &[&[&str]] = &[
    &["platform"],
    &["util"],
    &["kernel"],
    &["syscall"],
    &["host", "compute", "sync", "time"],
    &["actor"],
    &["inspect"],
    &["cores", "graph", "sim"],
    &["node"],
];
const SYSCALL_ROW: usize = 3;

/// The kernel's types that are public in `inspect`, and so not at the crate's root.
const PUBLIC_IN_INSPECT: [&str; 6] = ["Call", "Event", "FiberInfo", "Observation", "State", "Wait"];
/// What `timeout` needs of `syscall` to drop a deep call in steps.
const FOR_TIMEOUT: [&str; 2] = ["DeepCalls", "Polled"];

fn row_of(folder: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&folder))
}

/// Whether code in `folder` may name `crate::path`.
fn may_import(folder: &str, path: &[&str]) -> bool {
    let row = row_of(folder).unwrap_or_else(|| panic!("`{folder}` is in no row"));
    match (row_of(path[0]), path) {
        (_, [own, ..]) if *own == folder => true,
        // What the crate's root exports comes from as high as `syscall`.
        (None, _) => row > SYSCALL_ROW,
        (Some(_), ["kernel", "ext", ..]) => row >= SYSCALL_ROW,
        (Some(_), ["kernel", rest @ ..]) if row > SYSCALL_ROW => {
            rest.first().is_some_and(|name| PUBLIC_IN_INSPECT.contains(name))
        }
        (Some(_), ["syscall", rest @ ..]) => {
            folder == "time" && rest.first().is_some_and(|name| FOR_TIMEOUT.contains(name))
        }
        (Some(theirs), _) => theirs < row,
    }
}

fn forbidden_imports(source: &Source) -> Vec<String> {
    let code = source.code();
    let mut found = Vec::new();
    for path in paths_after("crate::", &code) {
        if !may_import(source.folder(), &path.iter().map(String::as_str).collect::<Vec<_>>()) {
            found.push(format!("crate::{}", path.join("::")));
        }
    }
    let depth = source.path.split('/').count() - usize::from(source.path.ends_with("/mod.rs"));
    if code.contains(&"super::".repeat(depth)) {
        found.push("it climbs out of its folder by `super`".into());
    }
    found
}

#[test]
fn a_folder_imports_only_from_those_below_it() {
    let offenders = [
        ("kernel/mod.rs", "use crate::syscall::Run;"),
        ("kernel/a/b.rs", "let _ = crate::run(child);"),
        ("util/mod.rs", "use crate::kernel::ext::Coop;"),
        ("time/mod.rs", "use crate::kernel::Driving;"),
        ("time/mod.rs", "use crate::kernel::{Call, Driving};"),
        ("time/mod.rs", "use crate::kernel;"),
        ("time/mod.rs", "use crate::{Fiber, kernel::Driving};"),
        ("time/mod.rs", "use crate::{Fiber, actor};"),
        ("time/mod.rs", "use crate::host::lend;"),
        ("time/sleep.rs", "use super::super::kernel::Driving;"),
        ("actor/mod.rs", "use crate::syscall::Frame;"),
    ];
    enforce(forbidden_imports, &offenders);
}
