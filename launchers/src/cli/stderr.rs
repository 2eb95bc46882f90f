//! Reads a CLI's standard error for signs of trouble, and keeps its end.
//!
//! Invariant: the work is bounded for each second, however much is printed. Beyond that only the end is read.

use std::{collections::VecDeque, mem, time::Duration};

use tokio::time::Instant;

use crate::{
    readers::{Lines, Outcome, Piece, Report},
    text,
    trouble::Trouble,
};

const LONGEST_LINE: usize = 16 << 10;
const KEPT_LINES: usize = 40;
/// So many bytes are read line by line in each [`PERIOD`].
const ALLOWANCE: usize = 256 << 10;
const PERIOD: Duration = Duration::from_secs(1);
/// A short line costs as much to look at as this many bytes.
const LINE_COST: usize = 128;

/// The end of a CLI's standard error.
pub(super) struct StderrTail {
    lines: Lines,
    last: VecDeque<String>,
    /// What it prints if the session that it was told to resume is gone.
    session_gone: Vec<String>,
    period_began: Instant,
    allowance: usize,
    /// The end of what has come since the allowance ran out.
    unread: Vec<u8>,
}

impl StderrTail {
    pub(super) fn new(session_gone: Vec<String>) -> Self {
        Self {
            lines: Lines::new(LONGEST_LINE as u64),
            last: VecDeque::new(),
            session_gone,
            period_began: Instant::now(),
            allowance: ALLOWANCE,
            unread: Vec::new(),
        }
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8], report: &Report) {
        if self.period_began.elapsed() >= PERIOD {
            self.catch_up(report);
            (self.period_began, self.allowance) = (Instant::now(), ALLOWANCE);
        }
        while self.allowance > 0
            && let Some(line) = bytes.split_inclusive(|byte| *byte == b'\n').next()
        {
            self.allowance = self.allowance.saturating_sub(line.len().max(LINE_COST));
            self.read(line, report);
            bytes = bytes.get(line.len()..).unwrap_or_default();
        }
        if !bytes.is_empty() {
            report.watch.active_unless_troubled();
            self.unread.extend_from_slice(bytes);
            self.unread.drain(..self.unread.len().saturating_sub(LONGEST_LINE));
        }
    }

    /// Its last lines that are not empty.
    pub(super) fn finish(mut self, report: &Report) -> VecDeque<String> {
        self.catch_up(report);
        self.read(b"\n", report);
        self.last
    }

    fn catch_up(&mut self, report: &Report) {
        let unread = mem::take(&mut self.unread);
        let mut lines =
            Vec::from_iter(unread.split_inclusive(|byte| *byte == b'\n').rev().take(KEPT_LINES + 1));
        if lines.len() > KEPT_LINES || unread.len() == LONGEST_LINE {
            // The oldest may have lost its start, and half a secret is not masked.
            lines.pop();
            self.lines = Lines::new(LONGEST_LINE as u64);
        }
        lines.into_iter().rev().for_each(|line| self.read(line, report));
    }

    fn read(&mut self, bytes: &[u8], report: &Report) {
        self.lines.feed(bytes, |piece| {
            let Piece::Line(line) = piece else { return };
            let line = text::one_line(line);
            if line.is_empty() {
                return;
            }
            if self.session_gone.iter().any(|words| line.contains(words)) && !report.has_progress() {
                report.end(Outcome::SessionGone);
            }
            report.watch.stray_line(Trouble::from_words(&line));
            if self.last.len() == KEPT_LINES {
                self.last.pop_front();
            }
            self.last.push_back(line);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_flood_only_the_start_and_the_end_are_read() {
        let ((report, _events), mut tail) = (Report::new(None), StderrTail::new(vec!["no session".into()]));
        let flood = "y\n".repeat(100_000);
        tail.feed(format!("{flood}no session\n{flood}the cause\nwith no end").as_bytes(), &report);
        let last = tail.finish(&report);
        assert_eq!(Vec::from_iter(last.iter().skip(KEPT_LINES - 3)), ["y", "the cause", "with no end"]);
        assert_eq!(report.outcome(), None);
    }
}
