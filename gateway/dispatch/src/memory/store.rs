//! Shows the ledger's notes to the ranking.
//!
//! The benchmark compiles this file too, so it uses nothing of dispatch.

use hopgate_ledger::{Error, Tx};
use hopgate_memory::{Compared, Meaning, Query, Store};

pub(super) struct Notes<'a>(pub(super) &'a Tx<'a>);

impl Store for Notes<'_> {
    type Error = Error;

    fn count(&self, scope: &str) -> Result<u64, Error> {
        self.0.count_notes(scope)
    }

    fn vectors(
        &self,
        scope: &str,
        model: &str,
        after: u64,
        visit: &mut dyn FnMut(u64, &[f32]),
    ) -> Result<u64, Error> {
        self.0.each_vector(scope, model, after, visit)
    }

    fn with_word(&self, scope: &str, word: &str, most: u64) -> Result<Vec<u64>, Error> {
        self.0.notes_with_word(scope, word, most)
    }

    fn with_topic(&self, scope: &str, topic: &str) -> Result<Vec<u64>, Error> {
        self.0.notes_with_topic(scope, topic)
    }

    fn lengths(&self, notes: &[u64]) -> Result<Vec<(u64, u64)>, Error> {
        self.0.note_lengths(notes)
    }

    fn compare(
        &self,
        query: &Query,
        meaning: &Meaning,
        most: usize,
        also: &[u64],
    ) -> Result<Option<Compared>, Error> {
        if !self.0.has_pgvector()? {
            return Ok(None);
        }
        let (Meaning { model, vector, min_similarity, .. }, mut compared) = (meaning, Compared::default());
        let mut notes = also.to_vec();
        for scope in &query.scopes {
            let (nearest, embedded) =
                self.0.nearest_notes(scope, query.topic.as_deref(), model, vector, most as u64)?;
            notes.extend(nearest);
            compared.embedded += embedded;
        }
        let cosines = self.0.cosines(&notes, model, vector)?.into_iter();
        compared.cosines =
            cosines.filter(|(note, cosine)| cosine >= min_similarity || also.contains(note)).collect();
        Ok(Some(compared))
    }
}
