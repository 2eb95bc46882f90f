//! The forge as a door and as the mirror.

use std::sync::Arc;

use hopgate_ledger::Tx;

use crate::{
    Agent, AuditEntry, Error, Letter, StartError, Task, Thread, Undelivered, core::Core, error::Result,
};

mod settings;

pub use settings::ForgeSettings;

impl crate::Dispatcher {
    /// Checks and stores a webhook delivery.
    pub async fn webhook(&self, _event: &str, _signature: &str, _body: &[u8]) -> Result<()> {
        Err(Error::Unavailable("the forge is not connected".into()))
    }
}

/// What has just happened to a task, in the transaction that stores it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// It was made. `Held`, `Waiting` or `Settled` may follow in the same transaction.
    Admitted,
    /// Its turn is running. This comes at most every five seconds, and not for a shorter turn.
    Progress,
    /// It is held at the hop cap, and is the `first` in its thread or not.
    Held { first: bool },
    /// It is no longer held.
    Released,
    /// It waits for an answer or an approval; its `note` says for what.
    Waiting,
    /// It goes on after a wait.
    Resumed,
    /// The agent's events after `after` are due as a reply. Event `through` is the status that ends them.
    Reply { after: u64, through: u64 },
    /// It has ended for good.
    Settled,
}

pub(crate) struct Forge {}

impl Forge {
    pub(crate) fn new(_settings: ForgeSettings, _agents: &[Agent]) -> Result<Self, StartError> {
        Ok(Self {})
    }

    /// The issue fields of a thread in a repository that a client has named and has the right to.
    pub(crate) async fn locate(&self, _repo: &str, _issue: Option<u64>) -> Result<Thread> {
        Err(Error::Unavailable("the forge is not connected".into()))
    }

    /// Writes the outbox rows for a change.
    pub(crate) fn changed(&self, _tx: &mut Tx, _task: &Task, _change: Change) -> Result<()> {
        Ok(())
    }
}

/// Starts the background work.
pub(crate) fn start(_core: &Arc<Core>) {}

/// Delivers one letter of a lane that is not a push lane.
pub(crate) async fn deliver(_core: &Arc<Core>, _letter: &Letter) -> Result<(), Undelivered> {
    Err(Undelivered::Never("the forge is not connected".into()))
}

/// Brings the thread's record up to date, and returns what the briefing says before it about the issue.
pub(crate) async fn brief(_core: &Arc<Core>, _thread: &Thread, _cold: bool) -> String {
    String::new()
}

/// The agents that a reply summons, each with its task.
pub(crate) fn summonses(core: &Core, reply: &str, speaker: &str) -> Vec<(String, String)> {
    let agents: Vec<_> = core.agents.iter().map(|agent| &agent.name).collect();
    let rules = hopgate_forge_mirror::SummonsRules { author: Some(speaker), in_quotes: false };
    hopgate_forge_mirror::summonses(reply, &agents, rules).into_iter().map(|it| (it.agent, it.task)).collect()
}

/// What is wrong with a thread's comments, against its audit.
pub(crate) async fn verify(_core: &Arc<Core>, _thread: &Thread, _entries: &[AuditEntry]) -> Vec<String> {
    Vec::new()
}
