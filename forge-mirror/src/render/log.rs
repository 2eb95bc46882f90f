//! The telling part of a CI job's log.

use std::collections::BTreeSet;

use super::text::cut;

const LONGEST_LINE: usize = 500;
/// How many lines around a sign of failure are kept.
const BEFORE: usize = 3;
const AFTER: usize = 8;
const SIGNS: [&str; 11] =
    ["error", "fail", "panic", "fatal", "exception", "traceback", "assert", "not ok", "expected", "✗", "❌"];
/// Stands for the lines that are left out.
const GAP: &str = "…\n";

/// At most `most` bytes of a log: the lines around its first signs of failure, and its end.
///
/// Times and colours go first, so that `mask` finds a secret that they interrupt. Nothing is cut before it has run.
pub fn log_excerpt(log: &str, most: usize, mask: impl Fn(&str) -> String) -> String {
    let masked = mask(&log.lines().map(plain).collect::<Vec<_>>().join("\n"));
    let lines = Vec::from_iter(masked.lines().filter(|line| !line.trim().is_empty()));
    let (mut kept, mut size) = (BTreeSet::new(), GAP.len());
    let mut keep = |numbers: &mut dyn Iterator<Item = usize>, budget: usize| {
        for number in numbers {
            let Some(line) = lines.get(number).filter(|_| !kept.contains(&number)) else { continue };
            let cost = cut(line, LONGEST_LINE).len() + 1 + GAP.len();
            if size + cost > budget {
                break;
            }
            size += cost;
            kept.insert(number);
        }
    };
    let signs = lines.iter().enumerate().filter(|(_, line)| is_sign(line)).map(|(number, _)| number);
    keep(&mut signs.flat_map(|number| number.saturating_sub(BEFORE)..=number + AFTER), most / 3 * 2);
    keep(&mut (0..lines.len()).rev(), most);
    let (mut out, mut next) = (String::new(), 0);
    for (number, line) in lines.iter().enumerate().filter(|(number, _)| kept.contains(number)) {
        out.extend([if number == next { "" } else { GAP }, cut(line, LONGEST_LINE), "\n"]);
        next = number + 1;
    }
    out
}

/// A test that passes may have such a word in its name, and a library in its own.
fn is_sign(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    let is_routine = line.ends_with(" ok")
        || ["ok ", "✓", "✔", "--- pass", "=== run", "compiling ", "checking ", "download"]
            .iter()
            .any(|start| line.starts_with(start))
        || line.contains(" passed ") && line.ends_with("%]");
    !is_routine && SIGNS.iter().any(|sign| line.contains(sign))
}

/// A line without its time, its escape sequences, and what a progress bar has overwritten.
fn plain(line: &str) -> String {
    let timed = line.split_once(' ').filter(|(time, _)| chrono::DateTime::parse_from_rfc3339(time).is_ok());
    let line = timed.map_or(line, |(_, rest)| rest).trim_end_matches('\r');
    let (mut out, mut characters) = (String::new(), line.rsplit('\r').next().unwrap_or_default().chars());
    while let Some(character) = characters.next() {
        if character == '\x1b' && characters.next() == Some('[') {
            characters.find(|last| ('@'..='~').contains(last));
        } else if character == '\t' || !character.is_control() {
            out.push(character);
        }
    }
    out
}
