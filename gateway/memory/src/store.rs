//! What a search needs from the place where notes are kept.

use std::collections::HashMap;

use crate::{Meaning, Query};

/// One consistent view of the stored notes. A note's id is never used again, and a newer note's is larger.
pub trait Store {
    /// Why a read failed.
    type Error;

    /// How many notes a scope has.
    fn count(&self, scope: &str) -> Result<u64, Self::Error>;

    /// Visits the notes and vectors that `model` added to a scope after the mark `after`, and returns the new mark.
    /// The first mark is 0.
    fn vectors(
        &self,
        scope: &str,
        model: &str,
        after: u64,
        visit: &mut dyn FnMut(u64, &[f32]),
    ) -> Result<u64, Self::Error>;

    /// The `most` newest notes of a scope that have a word. Words joined by punctuation are a phrase.
    fn with_word(&self, scope: &str, word: &str, most: u64) -> Result<Vec<u64>, Self::Error>;

    /// The notes of a scope that are filed under a topic.
    fn with_topic(&self, scope: &str, topic: &str) -> Result<Vec<u64>, Self::Error>;

    /// The lengths of those of the notes that still exist.
    fn lengths(&self, notes: &[u64]) -> Result<Vec<(u64, u64)>, Self::Error>;

    /// A store that compares vectors itself answers with the cosines of the `most` nearest notes that fit the
    /// query, and of the notes in `also`. With `None`, the index loads [`Store::vectors`] and scans them.
    fn compare(
        &self,
        _query: &Query,
        _meaning: &Meaning,
        _most: usize,
        _also: &[u64],
    ) -> Result<Option<Compared>, Self::Error> {
        Ok(None)
    }
}

/// How near some notes are to a query.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Compared {
    /// By note.
    pub cosines: HashMap<u64, f32>,
    /// How many of the scopes' notes have a vector from the query's model.
    pub embedded: u64,
}
