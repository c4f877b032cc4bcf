//! A doc comment begins with what its item is or does.

use crate::{Source, enforce};

fn vague_openings(source: &Source) -> Vec<String> {
    let mut found = Vec::new();
    let mut previous = "";
    for line in source.text.lines().map(str::trim) {
        let is_vague = ["/// It ", "/// For "].iter().any(|opening| line.starts_with(opening));
        if is_vague && !previous.starts_with("///") {
            found.push(line.to_owned());
        }
        previous = line;
    }
    found
}

#[test]
fn a_doc_comment_begins_with_what_its_item_does() {
    enforce(vague_openings, &[("a.rs", "/// It can be done once."), ("a.rs", "/// For a proxy.")]);
}
