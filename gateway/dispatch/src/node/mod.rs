//! This gateway as one node of several on a shared ledger. On SQLite it is the only one, and its term never ends.

mod lease;
pub(crate) mod placement;

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

pub(crate) use lease::{follow_news, join, keep, leave, reap, renew};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    core::{Core, lock},
    text,
};

/// How this node takes part in a shared ledger.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeSettings {
    /// How long after its last sign of life the others take a node's work.
    pub lease: Duration,
    /// The agents that this node launches. `None` is every one that is installed.
    pub agents: Option<Vec<String>>,
}

impl Default for NodeSettings {
    fn default() -> Self {
        Self { lease: Duration::from_secs(15), agents: None }
    }
}

pub(crate) struct Node {
    /// Names this node's disk. Only on a shared ledger.
    pub(crate) name: Option<String>,
    pub(crate) settings: NodeSettings,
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
    pub(crate) fn new(name: Option<String>, settings: NodeSettings) -> Self {
        Self { name, settings, agents: Mutex::default(), term: Mutex::default() }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.name.is_some()
    }

    pub(crate) fn term(&self) -> Term {
        lock(&self.term).clone()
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
        std::fs::write(&file, crate::core::new_id())?;
    }
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let folder =
        text::digest([data_dir.canonicalize()?.as_os_str().as_encoded_bytes(), &std::fs::read(file)?]);
    Ok(format!("{host}-{}", folder.get(..12).unwrap_or_default()))
}

/// The agents that this node offers to launch now.
fn offered(core: &Core) -> Vec<String> {
    let wanted = |name: &str| {
        core.node
            .settings
            .agents
            .as_ref()
            .is_none_or(|names| names.iter().any(|it| it.eq_ignore_ascii_case(name)))
    };
    let agents = core.agents();
    let able = agents
        .iter()
        .filter(|agent| agent.is_workflow || (wanted(&agent.name) && agent.runner.is_installed()));
    able.filter(|_| !core.draining.is_cancelled()).map(|agent| agent.name.clone()).collect()
}
