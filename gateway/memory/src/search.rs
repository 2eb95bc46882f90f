//! Ranks notes by meaning and by words, as one list.
//!
//! A note's score is its cosine to the query, plus a bonus for the share of the query's words that it has.
//! Scores are added rather than ranks: by rank, the best of some chance matches of one word would count as
//! much as a true paraphrase.

use std::collections::{HashMap, HashSet};

use crate::{
    Compared, Store,
    vectors::{Probe, Vectors},
    words::words,
};

/// What having all of the query's words is worth, in cosine.
const WORD_BONUS: f32 = 0.3;
/// How many more notes than were asked for each half of the search puts forward.
const SPARE_CANDIDATES: usize = 20;
/// A word counts for at most this many of a scope's newest notes, or for one note in [`COMMON_SHARE`] if that
/// is more. A more common word tells little, and looking it up would cost more than the whole scan.
const FEWEST_PER_WORD: u64 = 500;
const COMMON_SHARE: u64 = 40;
/// BM25's usual constants.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// What to look for.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Query {
    /// The scopes to look in.
    pub scopes: Vec<String>,
    /// The words.
    pub text: String,
    /// `None` goes by words alone.
    pub meaning: Option<Meaning>,
    /// Leaves out the notes of other topics.
    pub topic: Option<String>,
    /// How many notes are wanted.
    pub limit: usize,
}

impl Query {
    /// A query by words alone, in every topic.
    pub fn new(scopes: Vec<String>, text: impl Into<String>, limit: usize) -> Self {
        Self { scopes, text: text.into(), limit, ..Self::default() }
    }
}

/// A query as a model reads it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Meaning {
    /// As in [`crate::Embeddings`].
    pub model: String,
    /// The query's vector.
    pub vector: Vec<f32>,
    /// A note with none of the words needs at least this cosine.
    pub min_similarity: f32,
}

impl Meaning {
    /// Makes a meaning.
    pub fn new(model: String, vector: Vec<f32>, min_similarity: f32) -> Self {
        Self { model, vector, min_similarity }
    }
}

/// A note that was found.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// Its id.
    pub note: u64,
    /// Higher is better. Scores of different searches cannot be compared.
    pub score: f32,
}

/// The result of a search.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Ranking {
    /// The best first, and the newer of two equals.
    pub hits: Vec<Hit>,
    /// How many of the scopes' notes have no vector from the query's model, and so were searched by words alone.
    pub unembedded: u64,
}

/// The vectors of the scopes that have been searched, under the model that was last used.
#[derive(Default)]
pub struct Index {
    model: String,
    /// With the store's mark.
    scopes: HashMap<String, (Vectors, u64)>,
}

impl Index {
    /// Takes in the vectors that are new in the store, and ranks the notes.
    pub fn search<S: Store>(&mut self, store: &S, query: &Query) -> Result<Ranking, S::Error> {
        let counts = query.scopes.iter().map(|scope| store.count(scope)).collect::<Result<Vec<_>, _>>()?;
        let topic = query.topic.as_ref().map(|topic| filed_under(store, &query.scopes, topic)).transpose()?;
        let wanted = |note: u64| topic.as_ref().is_none_or(|notes| notes.contains(&note));
        let most = query.limit.saturating_add(SPARE_CANDIDATES);

        let mut shares = word_shares(store, query, &counts)?;
        shares.retain(|note, _| wanted(*note));
        let by_words = best(shares.iter().map(|(&note, &score)| Hit { note, score }).collect(), most);
        let by_words = Vec::from_iter(by_words.iter().map(|hit| hit.note));

        let (lengths, Compared { cosines, embedded }) = loop {
            let compared = match &query.meaning {
                None => Compared::default(),
                Some(meaning) => match store.compare(query, meaning, most, &by_words)? {
                    Some(compared) => compared,
                    None => {
                        self.catch_up(store, &query.scopes, meaning)?;
                        self.compare(query, meaning, most, &by_words, wanted)
                    }
                },
            };
            let mut candidates: HashSet<u64> =
                by_words.iter().chain(compared.cosines.keys()).copied().collect();
            let lengths = store.lengths(&Vec::from_iter(candidates.iter().copied()))?;
            for (note, _) in &lengths {
                candidates.remove(note);
            }
            // A forgotten note may have kept another out of the nearest, so the scan is then made again.
            if candidates.into_iter().filter(|&gone| self.forget(gone)).count() == 0 {
                break (lengths, compared);
            }
        };

        let usual =
            (lengths.iter().map(|(_, length)| *length as f32).sum::<f32>() / lengths.len() as f32).max(1.0);
        let hits = lengths.into_iter().map(|(note, length)| {
            let brevity = (K1 + 1.0) / (1.0 + K1 * (1.0 - B + B * length as f32 / usual));
            let share = shares.get(&note).map_or(0.0, |share| share * brevity);
            // A note with no vector yet is ranked by its words alone.
            Hit { note, score: cosines.get(&note).map_or(share, |cosine| cosine + WORD_BONUS * share) }
        });
        let unembedded = counts.iter().sum::<u64>().saturating_sub(embedded);
        Ok(Ranking { hits: best(hits.collect(), query.limit), unembedded })
    }

    /// Drops a note's vector, and returns whether it was there.
    pub fn forget(&mut self, note: u64) -> bool {
        self.scopes.values_mut().any(|(vectors, _)| vectors.remove(note))
    }

    /// As [`Store::compare`].
    fn compare(
        &self,
        query: &Query,
        meaning: &Meaning,
        most: usize,
        also: &[u64],
        wanted: impl Fn(u64) -> bool,
    ) -> Compared {
        let (probe, mut compared) = (Probe::new(&meaning.vector), Compared::default());
        for (vectors, _) in query.scopes.iter().filter_map(|scope| self.scopes.get(scope)) {
            let nearest = vectors.nearest(&probe, most, meaning.min_similarity, &wanted);
            let cosines =
                nearest.iter().chain(also).filter_map(|&note| Some((note, vectors.cosine(&probe, note)?)));
            compared.cosines.extend(cosines);
            compared.embedded += vectors.len() as u64;
        }
        compared
    }

    fn catch_up<S: Store>(
        &mut self,
        store: &S,
        scopes: &[String],
        meaning: &Meaning,
    ) -> Result<(), S::Error> {
        if self.model != meaning.model {
            *self = Self { model: meaning.model.clone(), scopes: HashMap::new() };
        }
        for scope in scopes {
            let (vectors, mark) =
                self.scopes.entry(scope.clone()).or_insert_with(|| (Vectors::new(meaning.vector.len()), 0));
            *mark = store
                .vectors(scope, &meaning.model, *mark, &mut |note, vector| vectors.insert(note, vector))?;
        }
        Ok(())
    }
}

fn filed_under<S: Store>(store: &S, scopes: &[String], topic: &str) -> Result<HashSet<u64>, S::Error> {
    let lists = scopes.iter().map(|scope| store.with_topic(scope, topic)).collect::<Result<Vec<_>, _>>()?;
    Ok(lists.into_iter().flatten().collect())
}

/// For each note with any of the query's words, which share of them it has, where a rare word weighs more.
/// Rarity is counted within the query's scopes, so a score tells nothing about the notes of others.
fn word_shares<S: Store>(store: &S, query: &Query, counts: &[u64]) -> Result<HashMap<u64, f32>, S::Error> {
    let (mut lists, all) = (Vec::new(), counts.iter().sum::<u64>() as f32);
    for word in words(&query.text) {
        let (mut notes, mut having) = (Vec::new(), 0);
        for (scope, &count) in query.scopes.iter().zip(counts).filter(|(_, count)| **count > 0) {
            let most = FEWEST_PER_WORD.max(count / COMMON_SHARE);
            let found = store.with_word(scope, &word, most)?;
            // How many have a common word is not known. Half of them gives it a small weight.
            having += if found.len() as u64 >= most { most.max(count / 2) } else { found.len() as u64 };
            notes.extend(found);
        }
        lists.push((((all + 1.0) / (having as f32 + 0.5)).ln(), notes));
    }
    let whole: f32 = lists.iter().map(|(weight, _)| weight).sum();
    let mut shares = HashMap::with_capacity(lists.iter().map(|(_, notes)| notes.len()).sum());
    for (weight, notes) in lists {
        notes.into_iter().for_each(|note| *shares.entry(note).or_default() += weight / whole);
    }
    Ok(shares)
}

fn best(mut hits: Vec<Hit>, most: usize) -> Vec<Hit> {
    let order = |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(b.note.cmp(&a.note));
    if hits.len() > most {
        hits.select_nth_unstable_by(most, order);
        hits.truncate(most);
    }
    hits.sort_unstable_by(order);
    hits
}

#[cfg(test)]
mod tests;
