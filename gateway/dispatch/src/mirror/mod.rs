//! The forge as a door and as the mirror.
//!
//! Both directions are letters in the outbox, so both are stored first, worked off in order and retried:
//! [`inbound`] has a lane for each issue, and [`outbound`] one for each thread.
//!
//! Invariant: no task waits for the forge, unless `require_mirror` says so.

mod attachments;
mod briefing;
mod doctor;
mod fault;
mod inbound;
mod outbound;
mod pulls;
mod repos;
mod roster;
mod settings;
pub(crate) mod tools;
mod verify;

use std::sync::{Arc, Mutex};

use hopgate_forge_mirror::{Gitea, Summons, SummonsRules};
use hopgate_ledger::Tx;
use tokio::sync::{Notify, Semaphore};

pub(crate) use self::{briefing::brief, outbound::Change, verify::verify};
pub use self::{
    doctor::{ForgeCheck, check_forge},
    settings::ForgeSettings,
};
use self::{repos::RepoCache, roster::RosterCache};
use crate::{
    Agent, Error, OutboxEntry, StartError, Task, Undelivered,
    core::{Core, load_thread, lock},
    error::Result,
};

/// How many letters of one direction are worked on at once.
const MOST_AT_ONCE: usize = 8;

pub(crate) struct Forge {
    /// With the system account's client. A reload replaces both.
    current: Mutex<(Arc<ForgeSettings>, Gitea)>,
    reloaded: Notify,
    roster: RosterCache,
    repos: RepoCache,
    /// Apart, so that a `/hopgate cancel` never queues behind a backlog of comments.
    inbound_slots: Semaphore,
    outbound_slots: Semaphore,
}

impl Forge {
    pub(crate) fn new(settings: ForgeSettings, agents: &[Agent]) -> Result<Self, StartError> {
        Ok(Self {
            current: Mutex::new(connect(settings, agents)?),
            reloaded: Notify::new(),
            roster: RosterCache::default(),
            repos: RepoCache::default(),
            inbound_slots: Semaphore::new(MOST_AT_ONCE),
            outbound_slots: Semaphore::new(MOST_AT_ONCE),
        })
    }

    /// Takes new tokens, people and repositories. After an error the old ones hold.
    pub(crate) async fn reload(
        &self,
        core: &Arc<Core>,
        settings: ForgeSettings,
        agents: &[Agent],
    ) -> Result<(), StartError> {
        let new = connect(settings, agents)?;
        inbound::watch(core, &new.0).await?;
        // A roster that is being fetched under the old settings must not outlive them.
        let _asking = self.roster.asking.lock().await;
        *lock(&self.current) = new;
        self.roster.forget();
        self.repos.forget();
        self.reloaded.notify_one();
        Ok(())
    }

    fn settings(&self) -> Arc<ForgeSettings> {
        Arc::clone(&lock(&self.current).0)
    }

    /// The client, as the system account.
    pub(crate) fn gitea(&self) -> Gitea {
        lock(&self.current).1.clone()
    }

    pub(crate) fn poll_interval(&self) -> std::time::Duration {
        self.settings().poll_interval
    }

    /// The client whose rights a mention has.
    pub(crate) fn caller(&self) -> crate::Caller {
        self.settings().caller.clone()
    }

    pub(crate) fn url(&self) -> url::Url {
        self.settings().url.clone()
    }
}

fn connect(settings: ForgeSettings, agents: &[Agent]) -> Result<(Arc<ForgeSettings>, Gitea), StartError> {
    let mut settings = settings.checked()?;
    let tokens = std::mem::take(&mut settings.agent_tokens).into_iter().filter_map(|(name, token)| {
        let agent = agents.iter().find(|agent| agent.name.eq_ignore_ascii_case(&name))?;
        Some((agent.name.clone(), token))
    });
    settings.agent_tokens = tokens.collect();
    let gitea = Gitea::new(&settings.url, settings.token.clone())
        .map_err(|error| StartError::Settings(format!("`forge.url` cannot be used: {error}")))?;
    Ok((Arc::new(settings), gitea))
}

fn configured(core: &Core) -> Result<&Forge> {
    core.forge.as_ref().ok_or_else(|| Error::NotFound("a `[forge]` table in the config".into()))
}

/// Notes from when each repository counts, and starts the poller.
pub(crate) async fn start(core: &Arc<Core>) -> Result<()> {
    if let Some(forge) = &core.forge {
        inbound::watch(core, &forge.settings()).await?;
        core.spawn(inbound::keep_polling(Arc::clone(core)));
    }
    Ok(())
}

/// Delivers one letter of a lane that is not a push lane.
pub(crate) async fn deliver(core: &Arc<Core>, letter: &OutboxEntry) -> Result<(), Undelivered> {
    let forge = configured(core)?;
    if letter.lane.starts_with(inbound::LANE) {
        let _slot = forge.inbound_slots.acquire().await;
        inbound::deliver(core, forge, letter).await
    } else {
        let _slot = forge.outbound_slots.acquire().await;
        outbound::deliver(core, forge, letter).await
    }
}

/// False while `require_mirror` keeps a task back. It is queued again when its issue exists.
pub(crate) fn may_launch(core: &Core, tx: &Tx, task: &Task) -> Result<bool> {
    Ok(!requires_mirror(core) || load_thread(tx, &task.thread)?.issue.is_some())
}

pub(crate) fn requires_mirror(core: &Core) -> bool {
    core.forge.as_ref().is_some_and(|forge| forge.settings().require_mirror)
}

/// The agents that a reply summons, each with its task.
pub(crate) fn summonses(core: &Core, reply: &str, speaker: &str) -> Vec<(String, String)> {
    summonses_in(core, reply, Some(speaker))
        .into_iter()
        .map(|summons| (summons.agent, summons.task))
        .collect()
}

fn summonses_in(core: &Core, text: &str, author: Option<&str>) -> Vec<Summons> {
    let in_quotes = core.forge.as_ref().is_some_and(|forge| forge.settings().summon_in_quotes);
    let agents: Vec<_> =
        core.agents().iter().filter(|agent| agent.listed).map(|agent| agent.name.clone()).collect();
    hopgate_forge_mirror::summonses(text, &agents, SummonsRules::new(author, in_quotes))
}
