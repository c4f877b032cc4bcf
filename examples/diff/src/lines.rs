//! From bytes to lines, and from lines to numbers, which are quicker to compare.

use std::collections::HashMap;

use fiberize::fiber;

/// Each line keeps its ending, whatever that is.
#[fiber]
pub async fn split(bytes: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        lines.push(line);
    }
    lines
}

/// The lines of one file that the other has too. No other can be part of a match.
#[derive(Default)]
pub struct Candidates {
    /// Equal for lines that are equal.
    pub texts: Vec<usize>,
    pub line_numbers: Vec<usize>,
}

#[fiber]
pub async fn shared([old, new]: &[Vec<&[u8]>; 2]) -> [Candidates; 2] {
    // Growing a hash map is one long step.
    let mut first_in_old = HashMap::with_capacity(old.len());
    let mut texts_in_old = Vec::with_capacity(old.len());
    for (number, line) in old.iter().enumerate() {
        texts_in_old.push(*first_in_old.entry(line).or_insert(number));
    }

    let (mut is_in_new, [mut from_old, mut from_new]) = (vec![false; old.len()], <[Candidates; 2]>::default());
    for (number, line) in new.iter().enumerate() {
        if let Some(&text) = first_in_old.get(line) {
            is_in_new[text] = true;
            from_new.push(text, number);
        }
    }
    for (number, text) in texts_in_old.into_iter().enumerate() {
        if is_in_new[text] {
            from_old.push(text, number);
        }
    }
    [from_old, from_new]
}

impl Candidates {
    fn push(&mut self, text: usize, line_number: usize) {
        self.texts.push(text);
        self.line_numbers.push(line_number);
    }
}
