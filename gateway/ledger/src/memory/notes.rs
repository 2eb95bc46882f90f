//! Notes, and how many each scope has.

use sha2::{Digest, Sha256};

use super::attribution::Attribution;
use crate::{
    error::{Error, Result},
    sql::{Row, ToParam, params},
    tx::Tx,
};

macro_rules! select_notes {
    ($rest:literal) => {
        concat!("SELECT id, scope, topic, text, source, created_at FROM notes ", $rest)
    };
}

/// A piece of text to be remembered.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    /// Given by [`Tx::add_note`]. A newer note's is larger, and none is used twice.
    pub id: u64,
    /// Whose it is.
    pub scope: String,
    /// What it is filed under.
    pub topic: Option<String>,
    /// What it says.
    pub text: String,
    /// Who wrote it.
    pub source: Attribution,
    /// When. Given by [`Tx::add_note`].
    pub created_at: i64,
}

impl Note {
    /// A note for [`Tx::add_note`].
    pub fn new(scope: String, topic: Option<String>, text: String, source: Attribution) -> Self {
        Self { id: 0, scope, topic, text, source, created_at: 0 }
    }
}

fn read(row: &mut Row) -> Result<Note> {
    Ok(Note {
        id: row.count()?,
        scope: row.get()?,
        topic: row.get()?,
        text: row.get()?,
        source: row.json()?,
        created_at: row.get()?,
    })
}

/// Spacing does not make a new note. Letter case does, since `-v` is not `-V`.
fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text.split_whitespace().collect::<Vec<_>>().join(" ")))
}

impl Tx<'_> {
    /// Stores a note and returns it with `true`, or returns the scope's note with the same text and `false`.
    pub fn add_note(&mut self, mut note: Note) -> Result<(Note, bool)> {
        let digest = digest(&note.text);
        let same =
            self.one(select_notes!("WHERE scope = $1 AND digest = $2"), params![note.scope, digest], read)?;
        if let Some(same) = same {
            return Ok((same, false));
        }
        note.created_at = self.now();
        let source = serde_json::to_string(&note.source)?;
        let sql = "INSERT INTO notes (scope, topic, text, digest, source, created_at) \
                   VALUES ($1, $2, $3, $4, $5, $6) RETURNING id";
        let values = params![note.scope, note.topic, note.text, digest, source, note.created_at];
        note.id = self.one(sql, values, |row| row.count())?.unwrap_or_default();
        let scope = self.count_notes_by(&note.scope, 1)?;
        self.index_words(scope, &note)?;
        Ok((note, true))
    }

    /// Removes a note with its words and vector, and returns it. A note of another scope is not found.
    pub fn delete_note(&mut self, scope: &str, id: u64) -> Result<Option<Note>> {
        let Some(note) = self.note(id)?.filter(|note| note.scope == scope) else { return Ok(None) };
        self.execute("DELETE FROM notes WHERE id = $1", params![id])?;
        self.delete_vector(id)?;
        let scope = self.count_notes_by(scope, -1)?;
        self.unindex_words(scope, &note)?;
        Ok(Some(note))
    }

    /// Changes a scope's count, and returns the scope's number.
    fn count_notes_by(&mut self, scope: &str, change: i64) -> Result<u64> {
        if self.count_changes(
            "UPDATE note_scopes SET notes = notes + $2 WHERE name = $1",
            params![scope, change],
        )? == 0
        {
            self.execute("INSERT INTO note_scopes (name, notes) VALUES ($1, $2)", params![scope, change])?;
        }
        let found = self.note_scope(scope)?.ok_or_else(|| Error::Corrupt("a scope of notes is gone".into()));
        Ok(found?.0)
    }

    /// A scope's number, and how many notes it has.
    pub(super) fn note_scope(&self, scope: &str) -> Result<Option<(u64, u64)>> {
        let sql = "SELECT id, notes FROM note_scopes WHERE name = $1";
        self.one(sql, params![scope], |row| Ok((row.count()?, row.count()?)))
    }

    /// How many notes a scope has.
    pub fn count_notes(&self, scope: &str) -> Result<u64> {
        Ok(self.note_scope(scope)?.map_or(0, |(_, notes)| notes))
    }

    /// The note with this id, in whichever scope.
    pub fn note(&self, id: u64) -> Result<Option<Note>> {
        self.one(select_notes!("WHERE id = $1"), params![id], read)
    }

    /// The newest note's id, or 0.
    pub fn last_note(&self) -> Result<u64> {
        Ok(self.one("SELECT coalesce(max(id), 0) FROM notes", &[], |row| row.count())?.unwrap_or_default())
    }

    /// How many characters each of these notes has. One that does not exist is left out.
    pub fn note_lengths(&self, ids: &[u64]) -> Result<Vec<(u64, u64)>> {
        let sql =
            "SELECT id, CAST(length(text) AS BIGINT) FROM notes WHERE id IN ($1, $2, $3, $4, $5, $6, $7, $8)";
        let mut lengths = Vec::new();
        for ids in ids.chunks(8) {
            // No note has the id 0.
            let ids: [_; 8] = std::array::from_fn(|place| ids.get(place).unwrap_or(&0).to_param());
            lengths.extend(self.all(sql, &ids, |row| Ok((row.count()?, row.count()?)))?);
        }
        Ok(lengths)
    }

    /// The ids of a scope's notes under a topic.
    pub fn notes_with_topic(&self, scope: &str, topic: &str) -> Result<Vec<u64>> {
        self.all("SELECT id FROM notes WHERE scope = $1 AND topic = $2", params![scope, topic], |row| {
            row.count()
        })
    }

    /// The next `most` notes after an id, of one scope or of all.
    pub fn notes_after(&self, scope: Option<&str>, after: u64, most: u32) -> Result<Vec<Note>> {
        let sql = select_notes!("WHERE id > $2 AND scope = coalesce($1, scope) ORDER BY id LIMIT $3");
        self.all(sql, params![scope, after, most], read)
    }

    /// The newest `most` notes, of one scope or of all, and under one topic or any.
    pub fn latest_notes(&self, scope: Option<&str>, topic: Option<&str>, most: u32) -> Result<Vec<Note>> {
        let sql = select_notes!(
            "WHERE scope = coalesce($1, scope) AND coalesce(topic, '') = coalesce($2, topic, '') \
             ORDER BY id DESC LIMIT $3"
        );
        self.all(sql, params![scope, topic, most], read)
    }

    /// The next `most` notes after an id that have no vector from this model.
    pub fn unembedded_notes(&self, model: &str, after: u64, most: u32) -> Result<Vec<Note>> {
        let sql = select_notes!(
            "WHERE id > $2 AND NOT EXISTS (SELECT 1 FROM note_vectors WHERE note = notes.id AND model = $1) \
             ORDER BY id LIMIT $3"
        );
        self.all(sql, params![model, after, most], read)
    }
}
