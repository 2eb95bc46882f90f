//! Turns a task's events into the entries of a page's log, cut down to what a page can show.

use std::sync::Arc;

use hopgate_dispatch::{Event, Update};
use serde_json::{Value, json};

use super::{
    diff,
    markdown::{self, LONGEST_FORMATTED, Row},
};

/// How many bytes of a request are sent along.
const LONGEST_REQUEST: usize = 256 << 10;
/// More bytes than a page shows of an answer, in any script.
const LONGEST_PASSAGE: usize = 1_600_000;

/// One stream's place in a log.
#[derive(Default)]
pub(super) struct Log {
    passage: Option<Passage>,
}

/// Pieces of the answer with no other event between them, which are one Markdown text.
#[derive(Default)]
struct Passage {
    /// The number of its first event.
    first: u64,
    /// What is yet to be sent, and what went before for as long as it is formatted.
    text: String,
    /// How many bytes it has had in all, and had when it was last sent.
    length: usize,
    sent_length: usize,
    /// The rows that the page has, for as long as it is formatted.
    sent: Vec<Row>,
}

impl Log {
    /// Each entry's `after` is where a page that has it goes on, if it connects again.
    pub(super) fn entries(&mut self, updates: &[Arc<Update>]) -> Vec<Value> {
        let mut entries = Vec::new();
        for update in updates {
            if let Event::Text(piece) = &update.event {
                let passage = self.passage.get_or_insert(Passage { first: update.seq, ..Passage::default() });
                passage.add(piece);
            } else {
                entries.extend(self.passage.take().as_mut().and_then(Passage::news));
                entries.push(json!({ "after": update.seq, "event": shown(&update.event) }));
            }
        }
        entries.extend(self.passage.as_mut().and_then(Passage::news));
        entries
    }
}

impl Passage {
    fn add(&mut self, piece: &str) {
        if self.length < LONGEST_PASSAGE {
            self.text += piece;
            self.length += piece.len();
        }
    }

    /// How many of its rows the page is to `keep`, which is all if that is null, and the rows that follow.
    fn news(&mut self) -> Option<Value> {
        let (keep, rows) = if self.length == self.sent_length {
            return None;
        } else if self.sent_length > LONGEST_FORMATTED {
            (None, json!([self.text]))
        } else {
            let rows = markdown::rows(&self.text);
            let keep = rows.iter().zip(&self.sent).take_while(|(new, old)| new == old).count();
            self.sent = rows;
            (Some(keep), json!(self.sent.get(keep..)))
        };
        self.sent_length = self.length;
        if self.length > LONGEST_FORMATTED {
            (self.text, self.sent) = Default::default();
        }
        // A new stream knows nothing of this one, so it starts the passage again.
        let after = self.first.saturating_sub(1);
        Some(
            json!({ "after": after, "event": { "text": { "passage": self.first, "keep": keep, "rows": rows } } }),
        )
    }
}

fn shown(event: &Event) -> Value {
    match event {
        Event::Asked(asked) => json!({ "asked": {
            "author": asked.author,
            "text": asked.text.get(..asked.text.floor_char_boundary(LONGEST_REQUEST)),
            "cut": asked.text.len() > LONGEST_REQUEST,
            "files": Value::from_iter(asked.files.iter().map(|file| file.name.as_str())),
        } }),
        Event::Artifact(file) => json!({ "artifact": {
            "name": file.name, "size": file.content.len(),
            "diff": (file.name == "patch").then(|| diff::read(&file.content)),
        } }),
        Event::Status(status) => json!({ "status": {
            "state": status.state, "outcome": status.outcome, "approval": status.approval,
            "note": status.note, "rows": markdown::rows(&status.note),
        } }),
        Event::Note(note) => json!({ "note": { "note": note, "rows": markdown::rows(note) } }),
        Event::Text(_) | Event::Tool(_) | Event::Refused(_) | _ => json!(event),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passage_that_streams_in_is_sent_about_once_and_ends_as_the_whole_would() {
        for (start, piece, pieces) in [("```\n", "a line of code\n", 300), ("", &*"- é ".repeat(4000), 5)] {
            let (mut passage, mut page, mut bytes) = (Passage::default(), Vec::new(), 0);
            for piece in [start].into_iter().chain(std::iter::repeat_n(piece, pieces)) {
                passage.add(piece);
                let Some(news) = passage.news() else { continue };
                let text = &news["event"]["text"];
                page.truncate(text["keep"].as_u64().map_or(usize::MAX, |keep| keep as usize));
                page.extend(text["rows"].as_array().unwrap().clone());
                bytes += text["rows"].to_string().len();
            }
            let whole = format!("{start}{}", piece.repeat(pieces));
            let flat = |rows: &[Value]| {
                String::from_iter(rows.iter().map(|row| row.as_str().map_or(row.to_string(), Into::into)))
            };
            assert_eq!(flat(&page), flat(json!(markdown::rows(&whole)).as_array().unwrap()));
            assert!(bytes < 3 * whole.len(), "{bytes}");
        }
    }
}
