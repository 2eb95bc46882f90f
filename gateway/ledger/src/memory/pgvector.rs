//! Compares vectors inside PostgreSQL, where it has pgvector, so that no node keeps them in memory.
//!
//! The table only mirrors `note_vectors`, which is what backups and copies carry. The scan is exact: an
//! approximate index over all scopes would miss the notes of a small one.

use super::vectors::floats;
use crate::{error::Result, sql::params, tx::Tx};

/// A server without the extension, or a user who may not create it, gets no table.
pub(crate) const PGVECTOR: &str = "DO $$ BEGIN \
    CREATE EXTENSION IF NOT EXISTS vector; \
    CREATE TABLE note_pgvectors (note BIGINT PRIMARY KEY REFERENCES note_vectors (note) ON DELETE CASCADE, \
        scope TEXT NOT NULL, model TEXT NOT NULL, embedding vector NOT NULL); \
    CREATE INDEX note_pgvectors_by_scope ON note_pgvectors (scope, model); \
    EXCEPTION WHEN feature_not_supported OR undefined_file OR insufficient_privilege OR undefined_object THEN NULL; \
    END $$;";

fn list(values: &[impl ToString]) -> String {
    Vec::from_iter(values.iter().map(ToString::to_string)).join(",")
}

impl Tx<'_> {
    /// Whether [`Tx::nearest_notes`] and [`Tx::cosines`] can be used.
    pub fn has_pgvector(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM pg_attribute WHERE attrelid = to_regclass('note_pgvectors') AND attname = 'embedding'";
        Ok(self.is_postgres() && self.one(sql, &[], |_| Ok(()))?.is_some())
    }

    pub(super) fn mirror_vector(&mut self, note: u64, vector: &[f32]) -> Result<()> {
        let sql = "INSERT INTO note_pgvectors SELECT note, scope, model, CAST($2 AS vector) FROM note_vectors WHERE note = $1";
        self.execute(sql, params![note, format!("[{}]", list(vector))])
    }

    /// For a new ledger whose vectors were copied in as rows.
    pub(crate) fn mirror_copied_vectors(&mut self) -> Result<()> {
        let (sql, mut after) =
            ("SELECT note, vector FROM note_vectors WHERE note > $1 ORDER BY note LIMIT 1000", 0_u64);
        while self.has_pgvector()? {
            let page = self.all(sql, params![after], |row| Ok((row.count()?, row.get::<Vec<u8>>()?)))?;
            let Some(&(last, _)) = page.last() else { break };
            page.iter()
                .try_for_each(|(note, bytes)| self.mirror_vector(*note, &Vec::from_iter(floats(bytes))))?;
            after = last;
        }
        Ok(())
    }

    /// The ids of a scope's `most` nearest notes, and how many of its notes have a vector from this model.
    pub fn nearest_notes(
        &self,
        scope: &str,
        topic: Option<&str>,
        model: &str,
        vector: &[f32],
        most: u64,
    ) -> Result<(Vec<u64>, u64)> {
        // The inner SELECT makes the server read the query's vector once, not for each row.
        let sql = "SELECT note FROM note_pgvectors WHERE scope = $1 AND model = $2 \
                   AND ($3 = '' OR note IN (SELECT id FROM notes WHERE scope = $1 AND topic = $3)) \
                   ORDER BY embedding <=> (SELECT CAST($4 AS vector)), note DESC LIMIT $5";
        let (topic, vector) = (topic.unwrap_or_default(), format!("[{}]", list(vector)));
        let nearest = self.all(sql, params![scope, model, topic, vector, most], |row| row.count())?;
        let sql = "SELECT count(*) FROM note_pgvectors WHERE scope = $1 AND model = $2";
        Ok((nearest, self.one(sql, params![scope, model], |row| row.count())?.unwrap_or_default()))
    }

    /// The cosines to `vector` of those of the notes that have a vector from this model.
    pub fn cosines(&self, notes: &[u64], model: &str, vector: &[f32]) -> Result<Vec<(u64, f32)>> {
        let sql = "SELECT note, 1 - (embedding <=> (SELECT CAST($3 AS vector))) FROM note_pgvectors \
                   WHERE note = ANY (CAST($1 AS BIGINT[])) AND model = $2";
        let (notes, vector) = (format!("{{{}}}", list(notes)), format!("[{}]", list(vector)));
        // A vector of zeros has no direction, which pgvector answers with NaN.
        let number = |cosine: f64| if cosine.is_nan() { 0.0 } else { cosine as f32 };
        self.all(sql, params![notes, model, vector], |row| Ok((row.count()?, number(row.get()?))))
    }
}
