//! A folder under `src` imports only from the rows below its own, and above `syscall` only through `kernel::ext`.

use std::path::{Path, PathBuf};

/// Lowest first.
const ROWS: &[&[&str]] = &[
    &["platform"],
    &["util"],
    &["kernel"],
    &["syscall"],
    &["host", "compute", "sync", "time", "inspect"],
    &["actor"],
    &["cores", "graph", "sim"],
    &["node"],
];
const SYSCALL_ROW: usize = 3;

fn row_of(folder: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&folder))
}

/// Why `file`, a path under `src`, may not contain `source`.
fn violations(file: &Path, source: &str) -> Vec<String> {
    let folder = file.iter().next().unwrap().to_str().unwrap();
    let row = row_of(folder).unwrap_or_else(|| panic!("`{folder}` is in no row"));
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .map(String::from)
            .collect()
    };
    let is_allowed = |path: &[String]| match (row_of(&path[0]), path[0].as_str()) {
        (_, own) if own == folder => true,
        // What the crate's root exports comes from as high as `syscall`.
        (None, _) => row > SYSCALL_ROW,
        (Some(_), "kernel") if row > SYSCALL_ROW => path.get(1).is_some_and(|module| module == "ext"),
        (Some(_), "syscall") => false,
        (Some(theirs), _) => theirs < row,
    };
    let mut found = Vec::new();
    for path in code.split("crate::").skip(1) {
        let path = &path[..path.find([';', '(', '<']).unwrap_or(path.len())];
        let names_a_folder_in_a_list = path.starts_with('{') && path.contains("::");
        if names_a_folder_in_a_list || !is_allowed(&words(path)) {
            found.push(format!("{}: crate::{path}", file.display()));
        }
    }
    let depth = file.iter().count() - usize::from(file.ends_with("mod.rs"));
    if code.contains(&"super::".repeat(depth)) {
        found.push(format!("{}: climbs out of its folder by `super`", file.display()));
    }
    found
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn the_source_keeps_its_layers() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files: Vec<_> = files_under(&src).into_iter().filter(|file| *file != src.join("lib.rs")).collect();
    let check = |file: &PathBuf| violations(file.strip_prefix(&src).unwrap(), &std::fs::read_to_string(file).unwrap());
    assert!(files.len() > 50);
    assert_eq!(files.iter().flat_map(check).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_kind_of_violation_is_seen() {
    for (file, source) in [
        ("kernel/mod.rs", "use crate::syscall::Run;"),
        ("kernel/a/b.rs", "let _ = crate::run(child);"),
        ("time/mod.rs", "use crate::kernel::Toll;"),
        ("time/mod.rs", "use crate::kernel::{Toll, ext};"),
        ("time/mod.rs", "use crate::{Fiber, kernel::Toll};"),
        ("time/mod.rs", "use crate::host::lend;"),
        ("time/sleep.rs", "use super::super::kernel::Toll;"),
        ("actor/mod.rs", "use crate::syscall::Frame;"),
    ] {
        assert_eq!(violations(Path::new(file), source).len(), 1, "{file}: {source}");
    }
}
