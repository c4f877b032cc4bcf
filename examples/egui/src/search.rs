//! The text, and the search through it.

use std::rc::Rc;

use fiberize::compute::Progress;
use fiberize::fiber;

pub const LINES: usize = 2_000_000;

#[derive(Default)]
pub struct Found {
    pub bytes_searched: usize,
    /// The number of each line that matches, and its place in the text.
    pub lines: Vec<(usize, std::ops::Range<usize>)>,
}

/// Adds each line of `text` that has `query` in it to `found`, where the window can show it at once.
#[fiber]
pub async fn search(text: Rc<str>, query: String, found: Progress<Found>) {
    for (index, line) in text.split_inclusive('\n').enumerate() {
        found.update(|found| {
            let start = found.bytes_searched;
            found.bytes_searched += line.len();
            if line.contains(&query) {
                found.lines.push((index + 1, start..found.bytes_searched));
            }
        });
    }
}

/// Writes about 80 MB of sentences. Each digit of a line's index picks one of its words.
pub fn sample_text() -> String {
    const WORDS: [[&str; 10]; 4] = [
        ["quiet ", "restless ", "grey ", "hungry ", "patient ", "young ", "wary ", "bold ", "muddy ", "lone "],
        ["otter ", "heron ", "badger ", "fox ", "owl ", "hare ", "pike ", "wren ", "stoat ", "toad "],
        ["waits ", "hunts ", "sleeps ", "hides ", "feeds ", "calls ", "rests ", "digs ", "watches ", "lingers "],
        ["weir", "mill", "reeds", "bridge", "ford", "oak", "hedge", "marsh", "lock", "barn"],
    ];
    let mut text = String::new();
    for index in 0..LINES {
        let [kind, animal, deed, place] =
            [0, 1, 2, 3].map(|digit| WORDS[digit][index / 10_usize.pow(digit as u32) % 10]);
        text.extend(["The ", kind, animal, deed, "beside the ", place, ".\n"]);
    }
    text
}
