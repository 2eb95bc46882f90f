//! Long-term memory: who may read and write what, the agents' tools, and recollections for briefings.
//!
//! An agent's tool call and a client's direct call are the same [`Call`], made with an [`Access`].
//!
//! Invariant: a note is stored before it is embedded, and no failure of a model fails a call.

mod access;
mod answer;
mod direct;
mod embedding;
mod facts;
mod input;
mod notes;
mod store;
mod tools;

use std::{path::Path, sync::Arc};

pub use answer::{MemoryAnswer, MemoryEntry};
pub use direct::MemoryScope;
pub use embedding::IndexProgress;
pub use hopgate_memory::Source as EmbeddingSource;
use hopgate_memory::{Embedder, Index};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::sync::{Mutex, Notify};
pub(crate) use tools::{call, recollections, tools};

use self::access::Access;
use crate::{Error, StartError, core::Core, error::Result, text};

/// How notes are embedded and shared.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MemorySettings {
    /// Where vectors come from.
    pub embeddings: EmbeddingSource,
    /// The cosine that a note needs in order to be found with none of the query's words.
    pub min_similarity: f32,
    /// Whether there is a scope that every client reads.
    pub fleet: bool,
    /// How many notes a cold turn is briefed with.
    pub recall: usize,
    /// How many bytes a note may have.
    pub note_size: usize,
    /// How many notes a scope may have.
    pub max_notes: u64,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            embeddings: EmbeddingSource::default(),
            min_similarity: 0.2,
            fleet: false,
            recall: 3,
            note_size: 2 << 10,
            max_notes: 200_000,
        }
    }
}

pub(crate) struct Memory {
    settings: MemorySettings,
    embedder: Embedder,
    /// Searches take turns, so they hold one of the ledger's readers and never all.
    index: Arc<Mutex<Index>>,
    backlog: Mutex<embedding::Backlog>,
    /// Wakes the background work on the backlog.
    behind: Notify,
}

impl Memory {
    pub(crate) fn new(settings: MemorySettings, data_dir: &Path) -> Result<Self, StartError> {
        let embedder = Embedder::new(settings.embeddings.clone(), &data_dir.join("models"))
            .map_err(|error| StartError::Settings(error.to_string()))?;
        Ok(Self {
            settings,
            embedder,
            index: Arc::default(),
            backlog: Mutex::default(),
            behind: Notify::new(),
        })
    }
}

/// Starts the background work, which sleeps until memory is first used.
pub(crate) fn start(core: &Arc<Core>) {
    core.spawn(embedding::work_off_backlog(Arc::clone(core)));
}

/// Something that memory can be asked, by the name of its tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
enum Call {
    #[strum(serialize = "memory_add")]
    Add,
    #[strum(serialize = "memory_search")]
    Search,
    #[strum(serialize = "memory_forget")]
    Forget,
    #[strum(serialize = "memory_fact_add")]
    AddFact,
    #[strum(serialize = "memory_fact_end")]
    EndFact,
    #[strum(serialize = "memory_facts")]
    Facts,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Forget {
    id: String,
    fleet: Option<bool>,
}

impl Call {
    fn writes(self) -> bool {
        !matches!(self, Self::Search | Self::Facts)
    }

    async fn run(self, access: &Access<'_>, arguments: &Map<String, Value>) -> Result<MemoryAnswer> {
        match self {
            Self::Add => notes::add(access, self.read(access, arguments)?).await,
            Self::Search => notes::search(access, self.read(access, arguments)?).await,
            Self::Forget => forget(access, self.read(access, arguments)?).await,
            Self::AddFact => facts::add(access, self.read(access, arguments)?).await,
            Self::EndFact => facts::end(access, self.read(access, arguments)?).await,
            Self::Facts => facts::query(access, self.read(access, arguments)?).await,
        }
    }

    /// Strict, because policy has judged these very arguments: `fleet` must have no second spelling.
    fn read<T: DeserializeOwned>(self, access: &Access, arguments: &Map<String, Value>) -> Result<T> {
        T::deserialize(arguments).map_err(|error| {
            let error = text::line(&access.core.masker.mask(&error.to_string()), 300);
            Error::Invalid(format!("the arguments of `{self}` are wrong: {error}"))
        })
    }
}

async fn forget(access: &Access<'_>, Forget { id, fleet }: Forget) -> Result<MemoryAnswer> {
    let (id, scope) = (id.parse::<input::Id>()?, access.written_scope(fleet)?);
    let missing = Error::NotFound(format!("`{id}` of `{scope}`"));
    let forgetting = access.write(move |_, tx, writer| {
        let gone = match id {
            input::Id::Note(note) => tx.delete_note(&scope, note)?.map(MemoryEntry::from),
            input::Id::Fact(fact) => tx.delete_fact(&scope, fact)?.map(MemoryEntry::from),
        };
        let gone = gone.ok_or(missing)?;
        writer.audit(tx, "forget", &gone)?;
        Ok(gone)
    });
    let gone = forgetting.await?;
    if let input::Id::Note(note) = id {
        access.core.memory.index.lock().await.forget(note);
    }
    Ok(MemoryAnswer::new(format!("Forgot {id}."), vec![gone]))
}
