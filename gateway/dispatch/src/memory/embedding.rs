//! Gives every note a vector from the current model.
//!
//! The backlog is whatever the ledger holds without one, so a crash, an outage and a change of model are all
//! repaired the same way. Each use of memory embeds one batch, and leaves the rest to the background.

use std::{sync::Arc, time::Duration};

use hopgate_ledger::memory::Note;
use hopgate_memory::{Embeddings, Error as EmbedError, Meaning};
use hopgate_tasks::{Error, Result};
use serde::Serialize;

use super::service::{Backlog, Memory, Model};

const BATCH: u32 = 16;
const WHILE_FETCHING: Duration = Duration::from_millis(500);

/// How far search by meaning is from covering every note.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "stage", rename_all = "lowercase")]
#[non_exhaustive]
pub enum IndexProgress {
    /// The model is being fetched.
    Fetching {
        /// Bytes so far.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// Notes are being embedded.
    Embedding {
        /// Notes with a vector.
        done: u64,
        /// Notes in all.
        total: u64,
    },
    /// Every note has been sent to the model.
    Ready {
        /// Notes with a vector: all but those that an endpoint refused.
        done: u64,
        /// Notes in all.
        total: u64,
    },
}

async fn embed(memory: &Memory, model: &Model, texts: Vec<String>) -> Result<Embeddings, EmbedError> {
    let embedded = model.embedder.embed(texts).await;
    if matches!(embedded, Err(EmbedError::Fetching { .. })) {
        memory.behind.notify_one();
    }
    embedded
}

/// The model's name comes only with a vector.
async fn model_name(memory: &Memory, model: &Model) -> Result<String, EmbedError> {
    Ok(embed(memory, model, vec!["memory".into()]).await?.model)
}

/// A query's vector. By the time it returns, a short backlog is gone.
pub(super) async fn meaning(memory: &Memory, query: &str) -> Result<Meaning, EmbedError> {
    let model = memory.model();
    let Embeddings { model: name, mut vectors, .. } = embed(memory, &model, vec![query.into()]).await?;
    catch_up(memory, &model, &name).await;
    Ok(Meaning::new(name, vectors.pop().unwrap_or_default(), memory.store.config().memory.min_similarity))
}

/// A new note goes ahead of the backlog.
pub(super) async fn embed_note(memory: &Memory, note: &Note) -> Result<(), EmbedError> {
    let model = memory.model();
    let embeddings = embed(memory, &model, vec![memory.store.mask(&note.text)]).await?;
    let name = embeddings.model.clone();
    if let Err(error) = store(memory, vec![note.id], embeddings).await {
        tracing::warn!(%error, "a note's vector was not stored");
    }
    catch_up(memory, &model, &name).await;
    Ok(())
}

async fn store(
    memory: &Memory,
    notes: Vec<u64>,
    Embeddings { model, vectors, .. }: Embeddings,
) -> Result<()> {
    let stored = memory.store.write(move |_, tx| {
        // Also so that vectors are committed in the order of their numbers, by which readers find the new ones.
        tx.lock_memory()?;
        Ok(notes.iter().zip(&vectors).try_for_each(|(note, vector)| tx.set_vector(*note, &model, vector))?)
    });
    stored.await
}

async fn catch_up(memory: &Memory, model: &Model, name: &str) {
    if !matches!(embed_batch(memory, model, name).await, Ok(false)) {
        memory.behind.notify_one();
    }
}

/// Returns whether more may wait.
async fn embed_batch(memory: &Memory, model: &Model, name: &str) -> Result<bool> {
    let mut backlog = model.backlog.lock().await;
    if backlog.model != name {
        *backlog = Backlog { model: name.into(), through: 0 };
    }
    let (own_name, after) = (backlog.model.clone(), backlog.through);
    let (notes, last) = memory
        .store
        .read(move |tx| Ok((tx.unembedded_notes(&own_name, after, BATCH)?, tx.last_note()?)))
        .await?;

    let mut groups = Vec::from_iter(notes.chunks(BATCH as usize));
    while let Some(group) = groups.pop() {
        match embed(memory, model, group.iter().map(|note| memory.store.mask(&note.text)).collect()).await {
            Ok(embeddings) if embeddings.model != name => {
                return Err(Error::Unavailable(
                    "the embeddings endpoint changed its model; try again".into(),
                ));
            }
            Ok(embeddings) => store(memory, group.iter().map(|note| note.id).collect(), embeddings).await?,
            // One note that an endpoint will not take must not hold up the others.
            Err(EmbedError::Refused(_)) if group.len() > 1 => groups.extend(group.chunks(1)),
            Err(why @ EmbedError::Refused(_)) => {
                tracing::warn!("a note is searched by its words only: {why}")
            }
            Err(why) => return Err(unavailable(&why)),
        }
    }
    let full_through = notes.last().filter(|_| notes.len() == BATCH as usize).map(|note| note.id);
    backlog.through = full_through.unwrap_or(last);
    Ok(full_through.is_some())
}

fn unavailable(why: &EmbedError) -> Error {
    Error::Unavailable(why.to_string())
}

/// Starts the background work, which sleeps until memory is first used.
pub(crate) fn start(memory: &Arc<Memory>) {
    memory.store.shutdown().spawn(embed_backlog(Arc::clone(memory)));
}

/// After a failure it sleeps until the next use of memory, which tries again.
async fn embed_backlog(memory: Arc<Memory>) {
    loop {
        memory.behind.notified().await;
        let model = memory.model();
        let worked = match model_name(&memory, &model).await {
            Ok(name) => loop {
                match embed_batch(&memory, &model, &name).await {
                    // No more notes go to an endpoint that a reload has replaced.
                    Ok(true) if Arc::ptr_eq(&model, &memory.model()) => {}
                    other => break other.map(drop),
                }
            },
            // `embed` has asked for another round.
            Err(EmbedError::Fetching { .. }) => {
                tokio::time::sleep(WHILE_FETCHING).await;
                Ok(())
            }
            Err(why) => Err(unavailable(&why)),
        };
        if let Err(error) = worked {
            tracing::info!("some notes have no vector yet: {error}");
        }
    }
}

/// Does one batch and reports. `afresh` tries again what has failed.
pub(crate) async fn progress(memory: &Memory, afresh: bool) -> Result<IndexProgress> {
    let model = memory.model();
    if afresh {
        model.embedder.forget_failure().await;
        *model.backlog.lock().await = Backlog::default();
    }
    let name = match model_name(memory, &model).await {
        Ok(name) => name,
        Err(EmbedError::Fetching { done, total }) => return Ok(IndexProgress::Fetching { done, total }),
        Err(why) => return Err(unavailable(&why)),
    };
    let more = embed_batch(memory, &model, &name).await?;
    let (total, done) = memory.store.read(move |tx| Ok(tx.count_embedded(&name)?)).await?;
    if !more {
        return Ok(IndexProgress::Ready { done, total });
    }
    memory.behind.notify_one();
    Ok(IndexProgress::Embedding { done, total })
}
