//! Gives every note a vector from the current model.
//!
//! The backlog is whatever the ledger holds without one, so a crash, an outage and a change of model all mend
//! the same way. Each use of memory works off one batch, and leaves the rest to the background.

use std::{sync::Arc, time::Duration};

use hopgate_ledger::memory::Note;
use hopgate_memory::{Embeddings, Error as Trouble, Meaning};
use serde::Serialize;

use crate::{Error, core::Core, error::Result};

const BATCH: u32 = 16;
const WHILE_FETCHING: Duration = Duration::from_millis(500);

/// Every note up to `through` has been put to `model`.
#[derive(Default)]
pub(super) struct Backlog {
    model: String,
    through: u64,
}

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
    /// Every note has been put to the model.
    Ready {
        /// Notes with a vector: all but those that an endpoint refused.
        done: u64,
        /// Notes in all.
        total: u64,
    },
}

async fn embed(core: &Core, texts: Vec<String>) -> Result<Embeddings, Trouble> {
    let embedded = core.memory.embedder.embed(texts).await;
    if matches!(embedded, Err(Trouble::Fetching { .. })) {
        core.memory.behind.notify_one();
    }
    embedded
}

/// The model's name comes only with a vector.
async fn current_model(core: &Core) -> Result<String, Trouble> {
    Ok(embed(core, vec!["memory".into()]).await?.model)
}

/// A query's vector. By the time it returns, a short backlog is gone.
pub(super) async fn meaning(core: &Arc<Core>, query: &str) -> Result<Meaning, Trouble> {
    let Embeddings { model, mut vectors, .. } = embed(core, vec![query.into()]).await?;
    catch_up(core, &model).await;
    Ok(Meaning::new(model, vectors.pop().unwrap_or_default(), core.memory.settings.min_similarity))
}

/// A new note goes ahead of the backlog.
pub(super) async fn embed_note(core: &Arc<Core>, note: &Note) -> Result<(), Trouble> {
    let embeddings = embed(core, vec![core.masker.mask(&note.text)]).await?;
    let model = embeddings.model.clone();
    if let Err(error) = store(core, vec![note.id], embeddings).await {
        tracing::warn!(%error, "a note's vector was not stored");
    }
    catch_up(core, &model).await;
    Ok(())
}

async fn store(
    core: &Arc<Core>,
    notes: Vec<u64>,
    Embeddings { model, vectors, .. }: Embeddings,
) -> Result<()> {
    let stored = core.write(move |_, tx| {
        Ok(notes.iter().zip(&vectors).try_for_each(|(note, vector)| tx.set_vector(*note, &model, vector))?)
    });
    stored.await
}

async fn catch_up(core: &Arc<Core>, model: &str) {
    if !matches!(embed_batch(core, model).await, Ok(false)) {
        core.memory.behind.notify_one();
    }
}

/// Returns whether more may wait.
async fn embed_batch(core: &Arc<Core>, model: &str) -> Result<bool> {
    let mut backlog = core.memory.backlog.lock().await;
    if backlog.model != model {
        *backlog = Backlog { model: model.into(), through: 0 };
    }
    let (name, after) = (backlog.model.clone(), backlog.through);
    let (notes, last) =
        core.read(move |tx| Ok((tx.unembedded_notes(&name, after, BATCH)?, tx.last_note()?))).await?;

    let mut groups = Vec::from_iter(notes.chunks(BATCH as usize));
    while let Some(group) = groups.pop() {
        match embed(core, group.iter().map(|note| core.masker.mask(&note.text)).collect()).await {
            Ok(embeddings) if embeddings.model != model => {
                return Err(Error::Unavailable(
                    "the embeddings endpoint changed its model; try again".into(),
                ));
            }
            Ok(embeddings) => store(core, group.iter().map(|note| note.id).collect(), embeddings).await?,
            // One note that an endpoint will not take must not hold up the others.
            Err(Trouble::Refused(_)) if group.len() > 1 => groups.extend(group.chunks(1)),
            Err(why @ Trouble::Refused(_)) => tracing::warn!("a note is searched by its words only: {why}"),
            Err(why) => return Err(unavailable(&why)),
        }
    }
    let full_through = notes.last().filter(|_| notes.len() == BATCH as usize).map(|note| note.id);
    backlog.through = full_through.unwrap_or(last);
    Ok(full_through.is_some())
}

fn unavailable(why: &Trouble) -> Error {
    Error::Unavailable(why.to_string())
}

/// After a failure it sleeps until the next use of memory, which tries again.
pub(super) async fn work_off_backlog(core: Arc<Core>) {
    loop {
        core.memory.behind.notified().await;
        let worked = match current_model(&core).await {
            Ok(model) => loop {
                match embed_batch(&core, &model).await {
                    Ok(true) => {}
                    other => break other.map(drop),
                }
            },
            // `embed` has asked for another round.
            Err(Trouble::Fetching { .. }) => {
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
pub(super) async fn progress(core: &Arc<Core>, afresh: bool) -> Result<IndexProgress> {
    if afresh {
        core.memory.embedder.forget_failure().await;
        *core.memory.backlog.lock().await = Backlog::default();
    }
    let model = match current_model(core).await {
        Ok(model) => model,
        Err(Trouble::Fetching { done, total }) => return Ok(IndexProgress::Fetching { done, total }),
        Err(why) => return Err(unavailable(&why)),
    };
    let more = embed_batch(core, &model).await?;
    let (total, done) = core.read(move |tx| Ok(tx.count_embedded(&model)?)).await?;
    if !more {
        return Ok(IndexProgress::Ready { done, total });
    }
    core.memory.behind.notify_one();
    Ok(IndexProgress::Embedding { done, total })
}
