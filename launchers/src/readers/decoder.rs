//! Cuts a CLI's bytes into text or lines, in bounded memory, wherever its writes happen to end.

use std::mem;

use serde_json::Value;

use super::{Outcome, Reader, Report};
use crate::{text, trouble::Trouble};

/// Standard output on its way to a [`Report`].
pub(crate) enum Decoder {
    /// Holds the start of a character whose end has not arrived.
    Text(Vec<u8>),
    Json {
        lines: Lines,
        reader: Box<dyn Reader>,
        stray: String,
    },
}

impl Decoder {
    pub(crate) fn new(reader: Option<Box<dyn Reader>>, line_size: u64) -> Self {
        match reader {
            Some(reader) => Self::Json { lines: Lines::new(line_size), reader, stray: String::new() },
            None => Self::Text(Vec::new()),
        }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8], report: &Report) {
        match self {
            Self::Text(pending) => {
                pending.extend_from_slice(bytes);
                let last = pending.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
                let unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
                let rest = pending.split_off(pending.len() - if unfinished { last.len() } else { 0 });
                report.text(&String::from_utf8_lossy(&mem::replace(pending, rest)));
            }
            Self::Json { lines, reader, stray } => lines.feed(bytes, |piece| match piece {
                Piece::TooLong => report.note("Skipped an event that is longer than `line_size`."),
                Piece::Line(line) => match serde_json::from_str::<Value>(line.trim_start_matches('\u{feff}'))
                {
                    Ok(event) => {
                        reader.read(&event, report);
                        report.watch.active_unless_troubled();
                    }
                    Err(_) if line.trim().is_empty() => {}
                    Err(_) => {
                        *stray = text::one_line(line);
                        report.watch.stray_line(Trouble::from_words(stray));
                    }
                },
            }),
        }
    }

    /// Returns the last line that was no event, which may say why the CLI gave no result.
    pub(crate) fn finish(mut self, exited_well: bool, usage_file: &Value, report: &Report) -> String {
        // A model call that was cut off may not have sent its count yet.
        report.send_usage();
        if matches!(self, Self::Json { .. }) {
            self.feed(b"\n", report);
        }
        match self {
            Self::Text(pending) => {
                report.text(&String::from_utf8_lossy(&pending));
                if exited_well {
                    report.end(Outcome::Done);
                }
                String::new()
            }
            Self::Json { mut reader, stray, .. } => {
                reader.finish(exited_well, usage_file, report);
                stray
            }
        }
    }
}

pub(crate) struct Lines {
    pending: Vec<u8>,
    limit: usize,
    skipping: bool,
}

pub(crate) enum Piece<'a> {
    Line(&'a str),
    /// A line passed the limit. The rest of it is dropped as it comes.
    TooLong,
}

impl Lines {
    pub(crate) fn new(limit: u64) -> Self {
        Self { pending: Vec::new(), limit: limit.try_into().unwrap_or(usize::MAX), skipping: false }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8], mut take: impl FnMut(Piece<'_>)) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            if !self.skipping && self.pending.len() + part.len() > self.limit {
                (self.pending, self.skipping) = (Vec::new(), true);
                take(Piece::TooLong);
            }
            if !self.skipping {
                self.pending.extend_from_slice(part);
            }
            if part.ends_with(b"\n") && !mem::take(&mut self.skipping) {
                take(Piece::Line(String::from_utf8_lossy(&mem::take(&mut self.pending)).trim_end()));
            }
        }
    }
}
