use std::collections::BTreeSet;
use std::fmt::Write;

use super::{Graph, TaskStatus};

impl Graph {
    /// The graph in Graphviz's DOT language: each task that it knows, with its status, and the edges that still hold a
    /// task back. So call it before starting tasks to see them all.
    pub fn to_dot(&self) -> String {
        let (state, mut dot) = (self.0.state.lock(), String::from("digraph {\n"));
        let mut tasks: Vec<_> = state.nodes.keys().collect();
        tasks.sort();
        for key in tasks {
            let name = state.names.get(&key).map_or_else(|| state.id(key).to_string(), |name| as_label(name));
            let status = state.status(state.id(key)).expect("it has just been listed");
            let colour = match status {
                TaskStatus::Done => "darkgreen",
                TaskStatus::Failed => "red",
                TaskStatus::Skipped | TaskStatus::Cancelled => "gray",
                _ => "black",
            };
            _ = writeln!(dot, "  {} [label=\"{name}\\n{:?}\", color={colour}];", key.serial(), status);
            let successors = (0..).map_while(|index| state.nodes.node(key).successor(index));
            let holds_back = |&successor: &_| state.nodes.find(successor).is_some() && !status.is_final();
            for successor in successors.filter(holds_back).collect::<BTreeSet<_>>() {
                _ = writeln!(dot, "  {} -> {};", key.serial(), successor.serial());
            }
        }
        dot + "}\n"
    }
}

/// Escapes a name for a label, in which Graphviz reads escapes such as `\N` and entities such as `&lt;`.
fn as_label(name: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '&' => "&amp;".into(),
        _ if letter.is_control() => format!("\\{}", letter.escape_default()),
        _ => letter.into(),
    };
    name.chars().map(escape).collect()
}
