//! The rules of `docs/architecture.md` that the compiler cannot check, checked on the text of the source.
//!
//! Each rule is a function from a file to its violations. It is run on every file, and on one that breaks it.

mod comments;
mod folders;
mod kernel;

use std::path::{Path, PathBuf};

/// A file under `src`.
struct Source {
    /// Its path from `src`, with forward slashes.
    path: String,
    text: String,
}

impl Source {
    fn new(path: &str, text: &str) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    fn folder(&self) -> &str {
        self.path.split('/').next().unwrap()
    }

    /// The text without its comments and its unit tests, on one line.
    fn code(&self) -> String {
        let lines = self.text.lines().take_while(|line| *line != "mod tests {");
        lines.map(str::trim).filter(|line| !line.starts_with("//")).collect::<Vec<_>>().join(" ")
    }
}

fn words(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn sources() -> Vec<Source> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |file: PathBuf| {
        let path = file.strip_prefix(&src).unwrap().to_str().unwrap().replace('\\', "/");
        Source::new(&path, &std::fs::read_to_string(&file).unwrap())
    };
    let sources: Vec<_> = files_under(&src)
        .into_iter()
        .filter(|file| file.extension() == Some("rs".as_ref()))
        .map(read)
        .filter(|source| !["lib.rs", "manual.rs"].contains(&&*source.path))
        .collect();
    assert!(sources.len() > 50);
    sources
}

/// Asserts that no file breaks `rule`, and that each of the `offenders`, a path and a text, would break it once.
#[track_caller]
fn enforce(rule: impl Fn(&Source) -> Vec<String>, offenders: &[(&str, &str)]) {
    let mut violations = Vec::new();
    for source in sources() {
        for violation in rule(&source) {
            violations.push(format!("{}: {violation}", source.path));
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
    for (path, text) in offenders {
        assert_eq!(rule(&Source::new(path, text)).len(), 1, "{path}: {text}");
    }
}

/// Every path that follows `prefix` in `code`, with each list in braces expanded. A glob is the name `*`.
fn paths_after(prefix: &str, code: &str) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for (start, _) in code.match_indices(prefix) {
        let mut path: Vec<String> = Vec::new();
        // The length of the path at each open brace.
        let mut open = Vec::new();
        let mut rest = &code[start + prefix.len()..];
        loop {
            rest = rest.trim_start();
            if let Some(list) = rest.strip_prefix('{') {
                open.push(path.len());
                rest = list;
                continue;
            }
            let length = rest.find(|c: char| !c.is_alphanumeric() && !"_*".contains(c)).unwrap_or(rest.len());
            path.push(rest[..length].to_owned());
            rest = &rest[length..];
            if let Some(longer) = rest.strip_prefix("::") {
                rest = longer;
                continue;
            }
            if length > 0 {
                paths.push(path.clone());
            }
            rest = &rest[rest.find([',', '}']).unwrap_or(rest.len())..];
            while let Some(after) = rest.strip_prefix('}') {
                open.pop();
                rest = after.trim_start();
            }
            let Some(&shared) = open.last() else { break };
            path.truncate(shared);
            rest = &rest[1..];
        }
    }
    paths
}
