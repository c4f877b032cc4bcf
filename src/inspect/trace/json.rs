//! Chrome's trace event format.

use std::collections::BTreeSet;
use std::fmt::{self, Write as _};
use std::io;

use super::{Entry, What};
use crate::Instant;

pub(super) fn write(mut entries: Vec<Entry>, out: impl io::Write) -> io::Result<()> {
    // Viewers keep ties in the file's order, and want an outer span before those inside it.
    entries.sort_by_key(|entry| (entry.began, entry.number));

    let mut out = io::BufWriter::new(out);
    let out: &mut dyn io::Write = &mut out;
    write!(out, r#"{{"traceEvents":[{{"ph":"M","pid":1,"name":"process_name","args":{{"name":"fiberize"}}}}"#)?;
    for executor in entries.iter().map(|entry| entry.executor).collect::<BTreeSet<_>>() {
        let fields = format_args!(r#""ph":"M","name":"thread_name","args":{{"name":"executor {executor}"}}"#);
        write_event(out, executor, fields)?;
    }
    for entry in &entries {
        entry.write(out, entries[0].began)?;
    }
    writeln!(out, "]}}")?;
    out.flush()
}

impl Entry {
    fn write(&self, out: &mut dyn io::Write, origin: Instant) -> io::Result<()> {
        let [start, length] = [self.began - origin, self.ended.saturating_duration_since(self.began)]
            .map(|span| span.as_nanos() as f64 / 1000.0);
        let span = format!(r#""ph":"X","dur":{length}"#);
        let mark = r#""ph":"i","s":"t""#;
        let (phase, name, details): (&str, _, _) = match &self.what {
            What::Slice(status, counters) => (&span, "slice".into(), format!("{status:?}, {counters:?}")),
            What::Deadline => (mark, "deadline".into(), format!("passed by {length} µs")),
            What::Turn(fiber) => {
                let name = fiber.name().map_or_else(|| fiber.to_string(), String::from);
                (&span, name, format!("fiber {}, spawned at {}", fiber.id(), fiber.spawn_site()))
            }
            What::Syscall(call, site) => (mark, call.to_string(), site.to_string()),
        };
        let name = Quoted(&name);
        let details = Quoted(&details);
        write_event(
            out,
            self.executor,
            format_args!(r#"{phase},"ts":{start},"name":{name},"args":{{"details":{details}}}"#),
        )
    }
}

fn write_event(out: &mut dyn io::Write, executor: u64, fields: fmt::Arguments<'_>) -> io::Result<()> {
    // Perfetto takes thread 0 for the kernel's idle task.
    write!(out, ",\n{{\"pid\":1,\"tid\":{},{fields}}}", executor + 1)
}

/// A JSON string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for letter in self.0.chars() {
            match letter {
                '"' | '\\' | ..' ' => write!(f, "\\u{:04x}", u32::from(letter))?,
                _ => f.write_char(letter)?,
            }
        }
        f.write_char('"')
    }
}
