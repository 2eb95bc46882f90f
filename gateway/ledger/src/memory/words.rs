//! Full-text lookup with SQLite's FTS5: the only part of memory that is particular to a dialect.
//!
//! It answers which notes have a word, and leaves ranking to the caller. A row's number is its scope's number
//! followed by its note's id, so a scope is a range that the index can seek to.

use super::Note;
use crate::{Tx, error::Result, sql::params};

const NOTE_BITS: u32 = 36;
const LAST_NOTE: u64 = (1 << NOTE_BITS) - 1;

fn row_number(scope: u64, note: u64) -> u64 {
    scope << NOTE_BITS | note
}

fn words(note: &Note) -> String {
    format!("{}\n{}", note.topic.as_deref().unwrap_or_default(), note.text)
}

impl Tx<'_> {
    pub(super) fn index_words(&mut self, scope: u64, note: &Note) -> Result<()> {
        let sql = "INSERT INTO note_words (rowid, words) VALUES ($1, $2)";
        self.execute(sql, params![row_number(scope, note.id), words(note)]).map(drop)
    }

    pub(super) fn unindex_words(&mut self, scope: u64, note: &Note) -> Result<()> {
        let sql = "INSERT INTO note_words (note_words, rowid, words) VALUES ('delete', $1, $2)";
        self.execute(sql, params![row_number(scope, note.id), words(note)]).map(drop)
    }

    /// The ids of a scope's `most` newest notes that have a word in any of its English forms.
    /// Several words are a phrase. Nothing in `word` is read as an operator.
    pub fn notes_with_word(&self, scope: &str, word: &str, most: u64) -> Result<Vec<u64>> {
        let Some((scope, _)) = self.note_scope(scope)? else { return Ok(Vec::new()) };
        let phrase = format!("\"{}\"", word.replace(['"', '\0'], " "));
        let sql = "SELECT rowid FROM note_words WHERE note_words MATCH $1 AND rowid BETWEEN $2 AND $3 \
                   ORDER BY rowid DESC LIMIT $4";
        let (first, last) = (row_number(scope, 0), row_number(scope, LAST_NOTE));
        self.all(sql, params![phrase, first, last, most], |row| Ok(row.count()? & LAST_NOTE))
    }
}
