//! Hashes a directory tree bottom-up, as a task graph: `cargo run --release --example pipeline [DIRECTORY]`.
//!
//! A file's hash is its SHA-256, and a directory's that of its entries' names and hashes. What cannot be read fails
//! only itself and the directories above it. A link counts as the file that it names; one to a directory fails.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fiberize::cores::Cores;
use fiberize::graph::{Graph, GraphError, Task, TaskError};
use fiberize::{Executor, checkpoint};
use sha2::{Digest, Sha256};

type Hash = [u8; 32];

async fn hash_file(path: PathBuf) -> Result<Hash, TaskError> {
    // Opening a pipe would block the core.
    if !fs::metadata(&path)?.is_file() {
        return Err("it is not a regular file".into());
    }
    let (mut file, mut hasher, mut block) = (File::open(path)?, Sha256::new(), vec![0; 64 << 10]);
    while let length @ 1.. = file.read(&mut block)? {
        hasher.update(&block[..length]);
        checkpoint().await;
    }
    Ok(hasher.finalize().into())
}

fn entries_of(directory: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let describe =
        |entry: io::Result<fs::DirEntry>| entry.and_then(|entry| Ok((entry.path(), entry.file_type()?.is_dir())));
    let mut entries = fs::read_dir(directory)?.map(describe).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    Ok(entries)
}

/// Starts the task for `path` and all under it. Files are being hashed while the walk goes on.
fn plan(
    graph: &Graph,
    path: PathBuf,
    is_directory: bool,
    all: &mut Vec<(PathBuf, Task<Hash>)>,
) -> Result<Task<Hash>, GraphError> {
    let (nothing, own_path) = (Vec::<Task<()>>::new(), path.clone());
    let task = match is_directory.then(|| entries_of(&path)) {
        None => graph.after(nothing, |_| hash_file(own_path))?,
        Some(Err(error)) => graph.after(nothing, async |_| Err(error.into()))?,
        Some(Ok(entries)) => {
            let parts = entries.iter().map(|(path, is_directory)| plan(graph, path.clone(), *is_directory, all));
            graph.after(parts.collect::<Result<Vec<_>, _>>()?, async move |hashes| {
                let mut hasher = Sha256::new();
                for ((path, _), hash) in entries.iter().zip(hashes) {
                    hasher.update([path.file_name().unwrap_or_default().as_encoded_bytes(), &[0], &*hash].concat());
                    checkpoint().await;
                }
                Ok(hasher.finalize().into())
            })?
        }
    };
    all.push((path, task.clone()));
    Ok(task)
}

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(std::env::args_os().nth(1).unwrap_or_else(|| "src".into()));
    let (cores, mut all) = (Cores::new()?, Vec::new());
    let graph = Graph::new(cores.spawner());
    plan(&graph, root.clone(), root.is_dir(), &mut all)?;

    // The host only polls, so it is free to show progress.
    let mut host = Executor::new();
    let mut finished = host.spawn(async move { graph.finished().await });
    let report = loop {
        host.run_for(Duration::from_millis(1));
        eprint!("\r{} of {} hashed", all.iter().filter(|(_, task)| task.output().is_some()).count(), all.len());
        match finished.try_join() {
            Some(report) => break report?.err().unwrap_or_default(),
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    };
    eprintln!();

    let failures: std::collections::HashMap<_, _> = report.failed.into_iter().collect();
    for (path, task) in &all {
        if let Some(hash) = task.output() {
            writeln!(io::stdout(), "{}  {}", hash.map(|byte| format!("{byte:02x}")).concat(), path.display())?;
        }
        failures.get(&task.id()).inspect(|error| eprintln!("{}: {error}", path.display()));
    }
    if failures.is_empty() { Ok(()) } else { Err(format!("{} could not be read", failures.len()).into()) }
}
