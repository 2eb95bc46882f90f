//! Full-text lookup, in each dialect. It answers which notes have a word, and leaves ranking to the caller.
//!
//! On SQLite a row's number is its scope's number followed by its note's id, so a scope is a range that FTS5 can
//! seek to. PostgreSQL keeps a generated column up to date by itself.

use super::notes::Note;
use crate::{error::Result, sql::params, tx::Tx};

pub(crate) const SQLITE_WORDS: &str = "CREATE VIRTUAL TABLE note_words \
    USING fts5 (words, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2');";
/// Without punctuation, or the parser would keep a path or a host name as one word.
pub(crate) const POSTGRES_WORDS: &str = "ALTER TABLE notes ADD COLUMN words TSVECTOR GENERATED ALWAYS AS \
    (to_tsvector('english', regexp_replace(coalesce(topic, '') || ' ' || text, '[[:punct:]]', ' ', 'g'))) STORED; \
    CREATE INDEX notes_by_word ON notes USING gin (words);";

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
        if self.is_postgres() {
            return Ok(());
        }
        let sql = "INSERT INTO note_words (rowid, words) VALUES ($1, $2)";
        self.execute(sql, params![row_number(scope, note.id), words(note)])
    }

    pub(super) fn unindex_words(&mut self, scope: u64, note: &Note) -> Result<()> {
        if self.is_postgres() {
            return Ok(());
        }
        let sql = "INSERT INTO note_words (note_words, rowid, words) VALUES ('delete', $1, $2)";
        self.execute(sql, params![row_number(scope, note.id), words(note)])
    }

    /// For a new ledger whose notes were copied in as rows.
    pub(crate) fn index_copied_words(&mut self) -> Result<()> {
        if self.is_postgres() {
            return Ok(());
        }
        let sql = "INSERT INTO note_words (rowid, words) \
                   SELECT note_scopes.id << $1 | notes.id, coalesce(topic, '') || char(10) || text \
                   FROM notes JOIN note_scopes ON name = scope ORDER BY 1";
        self.execute(sql, params![NOTE_BITS])
    }

    /// The ids of a scope's `most` newest notes that have a word in any of its English forms.
    /// Several words are a phrase. Nothing in `word` is read as an operator.
    pub fn notes_with_word(&self, scope: &str, word: &str, most: u64) -> Result<Vec<u64>> {
        if self.is_postgres() {
            let sql = "SELECT id FROM notes WHERE scope = $1 \
                       AND words @@ (SELECT phraseto_tsquery('english', regexp_replace($2, '[[:punct:]]', ' ', 'g'))) \
                       ORDER BY id DESC LIMIT $3";
            return self.all(sql, params![scope, word, most], |row| row.count());
        }
        let Some((scope, _)) = self.note_scope(scope)? else { return Ok(Vec::new()) };
        let phrase = format!("\"{}\"", word.replace(['"', '\0'], " "));
        let sql = "SELECT rowid FROM note_words WHERE note_words MATCH $1 AND rowid BETWEEN $2 AND $3 \
                   ORDER BY rowid DESC LIMIT $4";
        let (first, last) = (row_number(scope, 0), row_number(scope, LAST_NOTE));
        self.all(sql, params![phrase, first, last, most], |row| Ok(row.count()? & LAST_NOTE))
    }
}
