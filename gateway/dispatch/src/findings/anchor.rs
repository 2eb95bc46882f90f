//! Finds a finding's lines again after their file has changed, and replaces them.
//!
//! Invariant: a copy that the lines had elsewhere in the file is not taken for them. Only hashes are stored, since
//! a file may hold secrets.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// In a file with more bytes or lines than these, no line is followed.
pub(crate) const LARGEST_FILE: usize = 4 << 20;
const MOST_LINES: usize = 100_000;
/// How many lines on each side tell copies apart.
const CONTEXT: usize = 5;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// A file as lines, which compare without their endings.
pub(crate) struct Lines<'a> {
    bom: &'a [u8],
    lines: Vec<&'a [u8]>,
    hashes: Vec<u64>,
    digest: u64,
}

fn hash(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

impl<'a> Lines<'a> {
    /// `None` if there are too many.
    pub(crate) fn of(content: &'a [u8]) -> Option<Self> {
        let (bom, rest) = content.strip_prefix(BOM).map_or((&[][..], content), |rest| (BOM, rest));
        let lines = Vec::from_iter(rest.split_inclusive(|byte| *byte == b'\n').take(MOST_LINES + 1));
        (lines.len() <= MOST_LINES).then(|| {
            let hashes = lines.iter().map(|line| hash(without_ending(line))).collect();
            Self { bom, lines, hashes, digest: hash(content) }
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.lines.len()
    }

    pub(crate) fn text(&self, range: Range<usize>) -> Vec<String> {
        let lines = self.lines.get(range).unwrap_or_default();
        lines.iter().map(|line| String::from_utf8_lossy(without_ending(line)).into_owned()).collect()
    }

    /// Whether these lines, with or without some around them, read as `replacement` already.
    pub(crate) fn read_as(&self, range: &Range<usize>, replacement: &str) -> bool {
        let new = Vec::from_iter(replacement.lines().map(|line| hash(line.as_bytes())));
        let mut starts = range.end.saturating_sub(new.len())..=range.start;
        starts.any(|start| self.hashes.get(start..start + new.len()) == Some(&new[..]))
    }

    /// The file with each range replaced, in its own line endings. The ranges must not overlap.
    pub(crate) fn replace(&self, mut edits: Vec<(Range<usize>, &str)>) -> Vec<u8> {
        edits.sort_by_key(|(range, _)| range.start);
        let (mut out, mut copied) = (self.bom.to_vec(), 0);
        for (range, replacement) in edits {
            out.extend(self.lines.get(copied..range.start).unwrap_or_default().concat());
            let mut so_far = self.lines.iter().take(range.end).rev();
            let is_unended = so_far.clone().next().is_some_and(|line| !line.ends_with(b"\n"));
            let is_crlf =
                so_far.find(|line| line.ends_with(b"\n")).is_some_and(|line| line.ends_with(b"\r\n"));
            let ending = if is_crlf { "\r\n" } else { "\n" };
            out.extend(Vec::from_iter(replacement.lines()).join(ending).bytes());
            if !is_unended && !replacement.is_empty() {
                out.extend(ending.bytes());
            }
            copied = range.end;
        }
        out.extend(self.lines.get(copied..).unwrap_or_default().concat());
        out
    }

    /// The lines before and after a range, nearest first. Beyond the file they are 0.
    fn around(&self, range: &Range<usize>) -> [[u64; CONTEXT]; 2] {
        let at = |index: Option<usize>| index.and_then(|index| self.hashes.get(index)).copied().unwrap_or(0);
        [
            std::array::from_fn(|step| at(range.start.checked_sub(step + 1))),
            std::array::from_fn(|step| at(Some(range.end + step))),
        ]
    }
}

/// Some lines of one version of a file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Anchor {
    file: u64,
    start: usize,
    code: Vec<u64>,
    around: [[u64; CONTEXT]; 2],
    /// How often the file had these lines.
    copies: usize,
    /// How many of the lines around them the most similar other copy had too.
    rival: Option<usize>,
}

/// Where such lines are in another version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    /// Counted from 0.
    At(Range<usize>),
    /// They were edited or removed.
    Changed,
    /// They cannot be told from their copies, or are not followed.
    Unknown,
}

impl Anchor {
    /// `None` if the file has no such lines.
    pub(crate) fn new(file: &Lines, range: Range<usize>) -> Option<Self> {
        let code = file.hashes.get(range.clone()).filter(|code| !code.is_empty())?.to_vec();
        let around = file.around(&range);
        let anchor = Self { file: file.digest, start: range.start, code, around, copies: 0, rival: None };
        let copies = anchor.copies_in(file);
        let rival = copies.iter().filter(|(_, copy)| *copy != range).map(|(score, _)| *score).max();
        Some(Self { copies: copies.len(), rival, ..anchor })
    }

    pub(crate) fn has_code_of(&self, other: &Self) -> bool {
        self.code == other.code
    }

    pub(crate) fn find(&self, file: &Lines) -> Whereabouts {
        if file.digest == self.file {
            return Whereabouts::At(self.start..self.start + self.code.len());
        }
        let copies = self.copies_in(file);
        let best = copies.iter().map(|(score, _)| *score).max();
        match Vec::from_iter(copies.iter().filter(|(score, _)| Some(*score) == best)).as_slice() {
            [(_, only)] if best > self.rival => Whereabouts::At(only.clone()),
            _ if copies.len() < self.copies => Whereabouts::Changed,
            _ => Whereabouts::Unknown,
        }
    }

    /// Each with the number of lines around it that are as they were around the anchor.
    fn copies_in(&self, file: &Lines) -> Vec<(usize, Range<usize>)> {
        let windows = file.hashes.windows(self.code.len().max(1)).enumerate();
        let scored = |start: usize| {
            let range = start..start + self.code.len();
            let sides = file.around(&range).into_iter().zip(self.around);
            let same =
                sides.map(|(now, then)| now.iter().zip(then).take_while(|(now, then)| *now == then).count());
            (same.sum(), range)
        };
        windows.filter(|(_, lines)| *lines == self.code).map(|(start, _)| scored(start)).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_line_is_never_taken_for_one_of_its_copies(file in "([ab]\n){1,30}", pick in 0_usize..30, added in 1_usize..9) {
            let old = Lines::of(file.as_bytes()).unwrap();
            let at = pick % old.count();
            let anchor = Anchor::new(&old, at..at + 1).unwrap();
            let moved = "new\n".repeat(added) + &file;
            let found = anchor.find(&Lines::of(moved.as_bytes()).unwrap());
            let is_unsure = found == Whereabouts::Unknown && anchor.copies > 1;
            prop_assert!(is_unsure || found == Whereabouts::At(at + added..at + added + 1), "{found:?}");
            let edited = old.replace(vec![(at..at + 1, "edited")]);
            prop_assert_eq!(anchor.find(&Lines::of(&edited).unwrap()), Whereabouts::Changed);
        }
    }

    #[test]
    fn a_replacement_keeps_the_files_mark_and_endings() {
        let file = Lines::of("\u{feff}a\r\nb\r\nc\r\nd".as_bytes()).unwrap();
        let replaced = file.replace(vec![(3..4, "y\nz\n"), (0..1, "一\n二"), (1..2, "")]);
        assert_eq!(String::from_utf8(replaced).unwrap(), "\u{feff}一\r\n二\r\nc\r\ny\r\nz");
        assert!(
            file.read_as(&(1..2), "a\nb\nc") && !file.read_as(&(1..3), "b") && !file.read_as(&(1..2), "")
        );
    }
}
