//! This gateway as one node of several on a shared ledger. On SQLite it is the only one, and its term never ends.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use hopgate_tasks::{rows::new_id, text};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::sync::lock;

pub(crate) struct Node {
    /// Names this node's disk. Only on a shared ledger.
    pub(crate) name: Option<String>,

    /// The agents that it launches, as of its last renewal.
    agents: Mutex<Vec<String>>,
    term: Mutex<Term>,
}

/// The time under one lease. Turns and deliveries end with it.
#[derive(Clone, Default)]
pub(crate) struct Term {
    pub(crate) ended: CancellationToken,
    /// Before the others may take over.
    safe_until: Arc<Mutex<Option<Instant>>>,
}

impl Term {
    /// When this node must stop, unless it renews its lease first.
    pub(crate) fn safe_until(&self) -> Instant {
        lock(&self.safe_until).unwrap_or_else(Instant::now)
    }

    /// Takes note of a renewal for `lease` that was sent at `asked`.
    pub(crate) fn extend(&self, asked: Instant, lease: Duration) {
        let mut safe_until = lock(&self.safe_until);
        // A term that has run out stays so, as its deliveries have stopped.
        if safe_until.is_none_or(|end| Instant::now() < end) {
            *safe_until = Some(asked + lease.mul_f32(0.9));
        }
    }

    /// Runs `work` until the term ends. After a freeze it takes not one more step, whichever timer fires first.
    pub(crate) async fn within(self, work: impl Future<Output = ()>) {
        let mut work = std::pin::pin!(self.ended.run_until_cancelled(work));
        let guarded = |context: &mut std::task::Context| match *lock(&self.safe_until) {
            Some(end) if Instant::now() >= end => std::task::Poll::Ready(None),
            _ => work.as_mut().poll(context),
        };
        std::future::poll_fn(guarded).await;
    }
}

impl Node {
    pub(crate) fn new(name: Option<String>) -> Self {
        Self { name, agents: Mutex::default(), term: Mutex::default() }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.name.is_some()
    }

    pub(crate) fn term(&self) -> Term {
        lock(&self.term).clone()
    }

    pub(crate) fn begin_term(&self) {
        *lock(&self.term) = Term::default();
    }

    pub(crate) fn set_agents(&self, agents: Vec<String>) {
        *lock(&self.agents) = agents;
    }

    /// Whether tasks for an agent are this node's to launch. Alone it takes all, to say why one cannot run.
    pub(crate) fn launches(&self, agent: &str) -> bool {
        !self.is_shared() || lock(&self.agents).iter().any(|own| own == agent)
    }
}

/// The same for every start on one data folder, and different for a copy of it.
pub(crate) fn name(data_dir: &Path) -> std::io::Result<String> {
    let file = data_dir.join("node.id");
    if !file.exists() {
        std::fs::write(&file, new_id())?;
    }
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let folder =
        text::digest([data_dir.canonicalize()?.as_os_str().as_encoded_bytes(), &std::fs::read(file)?]);
    Ok(format!("{host}-{}", folder.get(..12).unwrap_or_default()))
}
