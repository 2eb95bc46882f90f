//! Adds and searches notes.

use std::sync::Arc;

use hopgate_ledger::{Tx, memory::Note};
use hopgate_memory::Query;
use hopgate_tasks::{Error, Result};
use serde::Deserialize;

use super::{
    access::{Access, Writer},
    answer::{MemoryAnswer, MemoryEntry},
    embedding, input,
    store::Notes,
};

const USUAL_RESULTS: usize = 5;
pub(super) const MOST_RESULTS: usize = 50;
const LONGEST_QUERY: usize = 1000;
const NOTHING: &str = "No note matches.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Add {
    text: String,
    topic: Option<String>,
    fleet: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    pub(super) query: String,
    pub(super) topic: Option<String>,
    pub(super) limit: Option<usize>,
}

pub(super) fn topic(access: &Access, typed: Option<&str>) -> Result<Option<String>> {
    Ok(input::label(access.masker(), "topic", typed)?.map(|topic| topic.to_lowercase()))
}

/// Returns the note as it is stored, and whether it is new. A scope holds at `most` so many.
pub(super) fn store(tx: &mut Tx, writer: &Writer, note: Note, most: u64) -> Result<(Note, bool)> {
    let (note, is_new) = tx.add_note(note)?;
    if is_new && tx.count_notes(&note.scope)? > most {
        return Err(Error::WrongState(format!(
            "`{}` is full at {most} notes; forget some, or raise `memory.max_notes`",
            note.scope
        )));
    }
    if is_new {
        writer.audit(tx, "add", &note.clone().into())?;
    }
    Ok((note, is_new))
}

pub(super) async fn add(access: &Access<'_>, add: Add) -> Result<MemoryAnswer> {
    let settings = &access.config.memory;
    let (text, most) = (input::note(access.masker(), &add.text, settings.note_size)?, settings.max_notes);
    let (scope, topic) = (access.written_scope(add.fleet)?, topic(access, add.topic.as_deref())?);
    let storing = access.write(move |tx, writer| {
        store(tx, writer, Note::new(scope, topic, text, writer.source.clone()), most)
    });
    let (note, is_new) = storing.await?;
    let embedded = if is_new { embedding::embed_note(access.memory, &note).await } else { Ok(()) };

    let entry = MemoryEntry::from(note);
    let verb = if is_new { "Stored" } else { "Already stored" };
    let answer = MemoryAnswer::new(format!("{verb} as {} in {}.", entry.id, entry.scope), vec![entry]);
    Ok(match embedded {
        Ok(()) => answer,
        Err(why) => answer.without_meaning(&why),
    })
}

pub(super) async fn search(access: &Access<'_>, search: Search) -> Result<MemoryAnswer> {
    let mut query = query(access, &search)?;
    if is_empty(access).await? {
        return Ok(MemoryAnswer::listing(Vec::new(), NOTHING));
    }
    let meaning = embedding::meaning(access.memory, &query.text).await;
    query.meaning = meaning.as_ref().ok().cloned();
    let (entries, unembedded) = rank(access, query).await?;
    let answer = MemoryAnswer::listing(entries, NOTHING);
    Ok(match meaning {
        Err(why) => answer.without_meaning(&why),
        Ok(_) if unembedded == 0 => answer,
        Ok(_) => {
            answer.with_notice(format!("Notes with no vector yet, searched by words only: {unembedded}."))
        }
    })
}

pub(super) fn query(access: &Access, search: &Search) -> Result<Query> {
    let text = input::query(access.masker(), &search.query, LONGEST_QUERY);
    if text.is_empty() {
        return Err(Error::Invalid("the query is empty; say what to look for".into()));
    }
    let limit = search.limit.unwrap_or(USUAL_RESULTS).clamp(1, MOST_RESULTS);
    let mut query = Query::new(access.read_scopes(), text, limit);
    query.topic = topic(access, search.topic.as_deref())?;
    Ok(query)
}

/// With nothing to find, no model is loaded or fetched.
pub(super) async fn is_empty(access: &Access<'_>) -> Result<bool> {
    let scopes = access.read_scopes();
    let count = access
        .memory
        .store
        .read(move |tx| scopes.iter().map(|scope| Ok(tx.count_notes(scope)?)).sum::<Result<u64>>());
    Ok(count.await? == 0)
}

/// The best notes, and how many had no vector.
pub(super) async fn rank(access: &Access<'_>, query: Query) -> Result<(Vec<MemoryEntry>, u64)> {
    let config = Arc::clone(&access.config);
    let mut index = Arc::clone(&access.memory.model().index).lock_owned().await;
    let ranked = access.memory.store.read(move |tx| {
        let ranking = index.search(&Notes(tx), &query)?;
        let mut entries = Vec::new();
        for hit in ranking.hits {
            // The note's own row decides who sees it, whatever the index holds.
            if let Some(mut note) = tx.note(hit.note)?.filter(|note| query.scopes.contains(&note.scope)) {
                // A secret may have been configured since the note was written.
                note.text = config.rules.masker.mask(&note.text);
                entries.push(note.into());
            }
        }
        Ok((entries, ranking.unembedded))
    });
    ranked.await
}
