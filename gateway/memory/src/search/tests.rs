//! The ranking, over a store that is a list.

use std::convert::Infallible;

use super::*;

/// Each note's scope, text and vector. Its id is its place in the list, from 1. The first word is its topic.
#[derive(Default)]
struct List(Vec<(&'static str, &'static str, Option<[f32; 2]>)>);

impl List {
    fn ids(&self, scope: &str, has: impl Fn(&str) -> bool) -> Vec<u64> {
        let notes = self.0.iter().zip(1..).filter(|(note, _)| note.0 == scope && has(note.1));
        notes.map(|(_, id)| id).collect()
    }
}

impl Store for List {
    type Error = Infallible;

    fn count(&self, scope: &str) -> Result<u64, Infallible> {
        Ok(self.ids(scope, |_| true).len() as u64)
    }

    fn vectors(
        &self,
        scope: &str,
        model: &str,
        after: u64,
        visit: &mut dyn FnMut(u64, &[f32]),
    ) -> Result<u64, Infallible> {
        for id in self.ids(scope, |_| model == "m").into_iter().filter(|id| *id > after) {
            self.0[id as usize - 1].2.inspect(|vector| visit(id, vector));
        }
        Ok(self.0.len() as u64)
    }

    fn with_word(&self, scope: &str, word: &str, most: u64) -> Result<Vec<u64>, Infallible> {
        let ids = self.ids(scope, |text| text.split(' ').any(|own| own == word));
        Ok(ids.into_iter().rev().take(most as usize).collect())
    }

    fn with_topic(&self, scope: &str, topic: &str) -> Result<Vec<u64>, Infallible> {
        Ok(self.ids(scope, |text| text.starts_with(topic)))
    }

    fn lengths(&self, notes: &[u64]) -> Result<Vec<(u64, u64)>, Infallible> {
        let kept =
            notes.iter().map(|&id| (id, self.0[id as usize - 1])).filter(|(_, note)| note.0 != "forgotten");
        Ok(kept.map(|(id, note)| (id, note.1.len() as u64)).collect())
    }
}

const NEAR: Option<[f32; 2]> = Some([0.8, 0.6]);
const NEARLY: Option<[f32; 2]> = Some([0.7, 0.7]);
const FAR: Option<[f32; 2]> = Some([0.0, 1.0]);

fn query(text: &str, model: Option<&str>) -> Query {
    let meaning = model.map(|model| Meaning::new(model.into(), vec![1.0, 0.0], 0.2));
    Query { meaning, ..Query::new(vec!["ours".into()], text, 5) }
}

fn found(index: &mut Index, list: &List, query: &Query) -> Vec<u64> {
    index.search(list, query).unwrap().hits.iter().map(|hit| hit.note).collect()
}

#[test]
fn a_paraphrase_beats_a_chance_word_and_an_exact_name_beats_a_lookalike() {
    let list = List(vec![
        ("ours", "ship on tuesdays", NEAR),
        ("ours", "day rates", FAR),
        ("ours", "unrelated", FAR),
        ("ours", "e4711 means full", NEARLY),
        ("theirs", "release day e4711", NEAR),
    ]);
    let mut index = Index::default();
    assert_eq!(found(&mut index, &list, &query("release day", Some("m"))), [1, 4, 2]);
    assert_eq!(found(&mut index, &list, &query("e4711", Some("m"))), [4, 1]);
    assert_eq!(found(&mut index, &list, &query("release day", None)), [2]);
    let in_topic = Query { topic: Some("e4711".into()), ..query("release day", Some("m")) };
    assert_eq!(found(&mut index, &list, &in_topic), [4]);
}

#[test]
fn a_rare_word_outweighs_a_common_one_and_a_short_note_a_long_one() {
    let mut list = List(vec![("ours", "rare", None), ("ours", "rare with much else besides", None)]);
    list.0.extend([("ours", "usual", None); 600]);
    assert_eq!(found(&mut Index::default(), &list, &query("usual rare", None)), [1, 2, 602, 601, 600]);
}

#[test]
fn the_index_follows_the_store() {
    let (mut index, mut list) = (Index::default(), List(vec![("ours", "x", NEARLY)]));
    assert_eq!(found(&mut index, &list, &query("q", Some("m"))), [1]);
    list.0.extend([("ours", "x", NEAR); 40]);
    assert_eq!(found(&mut index, &list, &query("q", Some("m"))), [41, 40, 39, 38, 37]);
    list.0[1..].iter_mut().for_each(|note| note.0 = "forgotten");
    assert_eq!(found(&mut index, &list, &query("q", Some("m"))), [1]);
}

#[test]
fn notes_without_a_vector_are_counted_and_found_by_their_words() {
    let (mut index, list) = (Index::default(), List(vec![("ours", "old", NEARLY), ("ours", "new", None)]));
    assert_eq!(found(&mut index, &list, &query("new", Some("m"))), [2, 1]);
    assert_eq!(index.search(&list, &query("new", Some("m"))).unwrap().unembedded, 1);
    assert_eq!(found(&mut index, &list, &query("new", Some("another"))), [2]);
    assert_eq!(index.search(&list, &query("new", Some("another"))).unwrap().unembedded, 2);
}
