//! Each note's one vector, with the name of the model that made it.

use crate::{error::Result, sql::params, tx::Tx};

pub(super) fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

impl Tx<'_> {
    /// Replaces a note's vector. Nothing is stored for a note that was deleted meanwhile.
    pub fn set_vector(&mut self, note: u64, model: &str, vector: &[f32]) -> Result<()> {
        let bytes: Vec<u8> = vector.iter().flat_map(|x| x.to_le_bytes()).collect();
        // A new row gets a new `seq`, which is how readers learn of it.
        self.delete_vector(note)?;
        let sql = "INSERT INTO note_vectors (note, scope, model, vector) \
                   SELECT id, scope, $2, $3 FROM notes WHERE id = $1";
        self.execute(sql, params![note, model, *bytes])?;
        if self.has_pgvector()? { self.mirror_vector(note, vector) } else { Ok(()) }
    }

    pub(super) fn delete_vector(&mut self, note: u64) -> Result<()> {
        self.execute("DELETE FROM note_vectors WHERE note = $1", params![note])
    }

    /// Visits the notes and vectors that a model added to a scope after the mark `after`, and returns the new mark.
    pub fn each_vector(
        &self,
        scope: &str,
        model: &str,
        after: u64,
        mut visit: impl FnMut(u64, &[f32]),
    ) -> Result<u64> {
        let (mut mark, mut vector) = (after, Vec::new());
        let sql = "SELECT seq, note, vector FROM note_vectors WHERE scope = $1 AND model = $2 AND seq > $3 ORDER BY seq";
        self.each(sql, params![scope, model, after], |row| {
            mark = row.count()?;
            let (note, bytes) = (row.count()?, row.get::<Vec<u8>>()?);
            vector.clear();
            vector.extend(floats(&bytes));
            visit(note, &vector);
            Ok(true)
        })?;
        Ok(mark)
    }

    /// How many notes there are in all, and how many of them have a vector from this model.
    pub fn count_embedded(&self, model: &str) -> Result<(u64, u64)> {
        let sql = "SELECT (SELECT CAST(coalesce(sum(notes), 0) AS BIGINT) FROM note_scopes), \
                   (SELECT count(*) FROM note_vectors WHERE model = $1)";
        Ok(self.one(sql, params![model], |row| Ok((row.count()?, row.count()?)))?.unwrap_or_default())
    }
}
