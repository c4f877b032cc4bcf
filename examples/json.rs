//! Unmodified `serde_json` in a 60 Hz loop: `cargo run --release --features stackful --example json [-- FILE]`.
//!
//! The parser runs on a stack of its own, and is suspended by the reader that it is given. With no argument, it parses a
//! generated file of 50 MB.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use fiberize::compute::Gradual;
use fiberize::{Executor, Status, stackful};
use serde_json::Value;

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
const BUDGET: Duration = Duration::from_millis(8);

fn main() -> ExitCode {
    let given = std::env::args_os().nth(1).map(PathBuf::from);
    let generated = std::env::temp_dir().join(format!("fiberize-{}.json", std::process::id()));
    let path = given.as_ref().unwrap_or(&generated);
    let outcome = if given.is_some() { parse_in_frames(path) } else { generate_and_parse(path) };
    if let Err(error) = &outcome {
        eprintln!("{}: {error}", path.display());
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn generate_and_parse(path: &Path) -> Result<(), Box<dyn Error>> {
    let mut file = BufWriter::new(File::create_new(path)?);
    file.write_all(b"[")?;
    for id in 0..525_000 {
        let comma = if id == 0 { "" } else { "," };
        writeln!(
            file,
            r#"{comma}{{"id":{id},"name":"sensor {id}","readings":[20.25,19.75,21.125,22.5],"state":"calibrated"}}"#
        )?;
    }
    file.write_all(b"]")?;
    file.flush()?;
    let outcome = parse_in_frames(path);
    std::fs::remove_file(path)?;
    outcome
}

/// Blocking code, which knows nothing of fibers but for the wrapper around its file.
fn parse(file: File) -> io::Result<Value> {
    let mut reader = BufReader::new(stackful::Checkpointed::new(file));
    // Some editors begin a file with a byte order mark, which JSON does not allow.
    if reader.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
        reader.consume(3);
    }
    Ok(serde_json::from_reader(reader)?)
}

fn into_children(value: Value) -> Box<dyn Iterator<Item = Value>> {
    match value {
        Value::Array(items) => Box::new(items.into_iter()),
        Value::Object(fields) => Box::new(fields.into_values()),
        _ => Box::new(std::iter::empty()),
    }
}

fn parse_in_frames(path: &Path) -> Result<(), Box<dyn Error>> {
    let file = File::open(path)?;
    let megabytes = file.metadata()?.len() as f64 / 1e6;
    let mut executor = Executor::new();
    let mut job = executor.spawn(async {
        // So large a value is also dropped over many frames.
        let value = Gradual::tree(stackful::run(|| parse(file)).await?, into_children);
        io::Result::Ok(value.as_array().map_or(1, Vec::len))
    });

    let mut missed = 0;
    loop {
        let frame_end = Instant::now() + FRAME;
        let status = executor.run_for(BUDGET);
        missed += u32::from(Instant::now() > frame_end);
        if status == Status::Done {
            break;
        }
        std::thread::sleep(frame_end - Instant::now());
    }
    let items = job.try_join().expect("the executor is done")??;
    let totals = executor.totals();
    println!(
        "{megabytes:.0} MB, {items} items: {} frames, {missed} missed, worst overshoot {:.0?}",
        totals.slices, totals.worst_overshoot
    );
    Ok(())
}
