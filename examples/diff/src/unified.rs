//! The unified format, as `patch` reads it.

use std::ffi::OsStr;
use std::ops::Range;

use fiberize::fiber;

const CONTEXT: usize = 3;

/// Old lines, and the new ones that replace them.
type Change = [Range<usize>; 2];

/// `pairs` are the lines that stay. The patch is empty if all do.
#[fiber]
pub async fn format(names: [&OsStr; 2], [old, new]: &[Vec<&[u8]>; 2], pairs: &[[usize; 2]]) -> Vec<u8> {
    let mut patch = Vec::new();
    for hunk in hunks(pairs, [old.len(), new.len()]).await {
        if patch.is_empty() {
            patch.extend(format!("--- {}\n+++ {}\n", quoted(names[0]), quoted(names[1])).bytes());
        }
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let (before, after) = (first[0].start.min(CONTEXT), (old.len() - last[0].end).min(CONTEXT));
        let [old_span, new_span] = [0, 1].map(|file| {
            let span = first[file].start - before..last[file].end + after;
            format!("{},{}", span.start + usize::from(!span.is_empty()), span.len())
        });
        patch.extend(format!("@@ -{old_span} +{new_span} @@\n").bytes());

        let mut next = first[0].start - before;
        for [removed, added] in &hunk {
            write(&mut patch, b' ', &old[next..removed.start]).await;
            write(&mut patch, b'-', &old[removed.clone()]).await;
            write(&mut patch, b'+', &new[added.clone()]).await;
            next = removed.end;
        }
        write(&mut patch, b' ', &old[next..next + after]).await;
    }
    patch
}

/// Groups the changes whose contexts touch.
#[fiber]
async fn hunks(pairs: &[[usize; 2]], ends: [usize; 2]) -> Vec<Vec<Change>> {
    let (mut hunks, mut next): (Vec<Vec<Change>>, _) = (Vec::new(), [0, 0]);
    for &pair in pairs.iter().chain([&ends]) {
        if pair != next {
            let change = [next[0]..pair[0], next[1]..pair[1]];
            match hunks.last_mut() {
                Some(hunk) if next[0] - hunk[hunk.len() - 1][0].end <= 2 * CONTEXT => hunk.push(change),
                _ => hunks.push(vec![change]),
            }
        }
        next = pair.map(|line| line + 1);
    }
    hunks
}

#[fiber]
async fn write(patch: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        patch.push(sign);
        patch.extend(*line);
        if !line.ends_with(b"\n") {
            patch.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

/// A name that `patch` would misread goes in quotes, with C's escapes.
fn quoted(name: &OsStr) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let bytes = name.as_encoded_bytes();
    let escape =
        |&byte| if is_plain(&byte) || byte == b' ' { char::from(byte).into() } else { format!("\\{byte:03o}") };
    let escaped: String = bytes.iter().map(escape).collect();
    if bytes.iter().all(is_plain) { escaped } else { format!("\"{escaped}\"") }
}
