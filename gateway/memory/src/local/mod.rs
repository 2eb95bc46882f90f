//! The model that runs in this process: fetched if need be, and loaded at its first use.

mod bert;
mod fetch;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use tokio::{sync::Mutex, task::spawn_blocking};
use tokio_util::task::AbortOnDropHandle;

use self::{bert::Bert, fetch::Pin};
use crate::{Embeddings, Error};

const PUBLISHER: &str = "sentence-transformers";
const MODEL: &str = "all-MiniLM-L6-v2";
const FILES: [Pin; 3] = [
    Pin {
        name: "config.json",
        size: 612,
        sha256: "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
    },
    Pin {
        name: "tokenizer.json",
        size: 466_247,
        sha256: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    },
    Pin {
        name: "model.safetensors",
        size: 90_868_376,
        sha256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    },
];
/// How long a failed fetch or load is remembered before a use tries again.
const COOLDOWN: Duration = Duration::from_mins(5);

pub(crate) struct Local {
    folder: PathBuf,
    /// Where the folder's files come from. `None` for the operator's own folder.
    origin: Option<String>,
    state: Mutex<State>,
}

enum State {
    Unused,
    Fetching(Arc<AtomicU64>, AbortOnDropHandle<Result<(), Error>>),
    Ready(Arc<Bert>),
    Failed(Error, Instant),
}

impl Local {
    pub(crate) fn from_hub(hub: &str, downloads: &Path) -> Self {
        let origin = format!("{}/{PUBLISHER}/{MODEL}/resolve/main", hub.trim().trim_end_matches('/'));
        Self { origin: Some(origin), ..Self::from_folder(downloads.join(MODEL)) }
    }

    pub(crate) fn from_folder(folder: PathBuf) -> Self {
        Self { folder, origin: None, state: Mutex::new(State::Unused) }
    }

    pub(crate) async fn embed(&self, texts: Vec<String>) -> Result<Embeddings, Error> {
        let bert = self.loaded().await?;
        blocking(move || {
            let vectors = texts.iter().map(|text| bert.embed(text)).collect::<Result<_, _>>()?;
            Ok(Embeddings { model: bert.name.clone(), vectors })
        })
        .await
    }

    pub(crate) async fn forget_failure(&self) {
        let mut state = self.state.lock().await;
        if matches!(*state, State::Failed(..)) {
            *state = State::Unused;
        }
    }

    async fn loaded(&self) -> Result<Arc<Bert>, Error> {
        let mut state = self.state.lock().await;
        loop {
            *state = match &mut *state {
                State::Ready(bert) => return Ok(Arc::clone(bert)),
                State::Failed(error, at) if at.elapsed() < COOLDOWN => return Err(error.clone()),
                State::Fetching(done, fetch) if !fetch.is_finished() => {
                    return Err(Error::Fetching {
                        done: done.load(Ordering::Relaxed),
                        total: fetch::size(&FILES),
                    });
                }
                State::Fetching(_, fetch) => {
                    match fetch.await.unwrap_or_else(|error| Err(Error::Fetch(error.to_string()))) {
                        Ok(()) => State::Unused,
                        Err(error) => failed(error),
                    }
                }
                State::Unused | State::Failed(..) => self.fetch_or_load().await.unwrap_or_else(failed),
            };
        }
    }

    async fn fetch_or_load(&self) -> Result<State, Error> {
        let (folder, checked) = (self.folder.clone(), self.folder.clone());
        if let Some(origin) = self.origin.clone()
            && !blocking(move || Ok(FILES.iter().all(|pin| pin.is_in(&checked)))).await?
        {
            let done = Arc::<AtomicU64>::default();
            let progress = Arc::clone(&done);
            let fetch = tokio::spawn(async move { fetch::fetch(&origin, &FILES, &folder, &progress).await });
            return Ok(State::Fetching(done, AbortOnDropHandle::new(fetch)));
        }
        let bert = blocking(move || Bert::load(&folder)).await?;
        tracing::info!(model = bert.name, "loaded the sentence model");
        Ok(State::Ready(Arc::new(bert)))
    }
}

fn failed(error: Error) -> State {
    tracing::warn!("{error}");
    State::Failed(error, Instant::now())
}

/// A model's files are input too, and the libraries panic on some.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(Error::Model(error.to_string())))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
