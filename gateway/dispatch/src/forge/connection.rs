//! One forge's settings, client and caches.
//!
//! A reload makes a new [`Connection`], so nothing that was cached under the old settings outlives them.

use std::{sync::Arc, time::Duration};

use hopgate_forge_mirror::{Forge, ForgeKind, ForgeName, ItemRef, model::Repo};
use hopgate_ledger::{Caller, RepoRef};
use hopgate_tasks::StartError;
use url::Url;

use super::{fault::Fallible, pace::Pace, repo_cache::RepoCache, roster::Roster, roster_cache::RosterCache};
use crate::settings::{Agent, ForgeSettings};

pub(crate) struct Connection {
    settings: ForgeSettings,
    client: Arc<dyn Forge>,
    roster: RosterCache,
    repos: RepoCache,
    pace: Option<Pace>,
}

impl Connection {
    /// Checks the settings, and keeps only the tokens of `agents`. Nothing is sent yet.
    pub(crate) fn new(settings: ForgeSettings, agents: &[Agent]) -> Result<Self, StartError> {
        let mut settings = settings.checked()?;
        let tokens = std::mem::take(&mut settings.agent_tokens).into_iter().filter_map(|(name, token)| {
            let agent = agents.iter().find(|agent| agent.name.eq_ignore_ascii_case(&name))?;
            Some((agent.name.clone(), token))
        });
        settings.agent_tokens = tokens.collect();
        let client = hopgate_forge_mirror::connect(&settings.access()).map_err(|error| {
            StartError::Settings(format!("`[{}]` cannot be used: {error}", settings.name.table()))
        })?;
        Ok(Self {
            pace: Pace::of(settings.kind),
            settings,
            client,
            roster: RosterCache::new(),
            repos: RepoCache::new(),
        })
    }

    pub(crate) fn settings(&self) -> &ForgeSettings {
        &self.settings
    }

    pub(crate) fn name(&self) -> &ForgeName {
        &self.settings.name
    }

    pub(crate) fn kind(&self) -> ForgeKind {
        self.settings.kind
    }

    /// How a text in its repository links to the pull request with this number.
    pub(crate) fn pull_link(&self, number: u64) -> String {
        format!("{}{number}", self.kind().pull_sign())
    }

    /// How a text in its repository links to an issue or a pull request.
    pub(crate) fn link(&self, item: &ItemRef) -> String {
        if item.is_pull() { self.pull_link(item.number) } else { format!("#{}", item.number) }
    }

    /// That link after its repository.
    pub(crate) fn reference(&self, item: &ItemRef) -> String {
        format!("{}{}", item.repo, self.link(item))
    }

    pub(crate) fn url(&self) -> &Url {
        &self.settings.url
    }

    /// The client whose rights a mention has.
    pub(crate) fn caller(&self) -> &Caller {
        &self.settings.caller
    }

    /// `None` if the forge does not limit writes.
    pub(crate) fn pace(&self) -> Option<&Pace> {
        self.pace.as_ref()
    }

    pub(crate) fn poll_interval(&self) -> Duration {
        self.settings.poll_interval
    }

    /// The forge, as the system account.
    pub(crate) fn client(&self) -> &dyn Forge {
        &*self.client
    }

    /// Like [`Connection::client`], to keep.
    pub(crate) fn system_account(&self) -> Arc<dyn Forge> {
        Arc::clone(&self.client)
    }

    /// The agent's own account. We never write from one whose webhooks we would not know as ours.
    pub(crate) fn account_of(&self, roster: &Roster, agent: &str) -> Option<Arc<dyn Forge>> {
        let token = self.settings.agent_tokens.get(agent)?;
        roster.accounts().any(|(name, _)| name == agent).then(|| self.client.as_account(token.clone()))
    }

    /// The roster as it is, or as it last was while the forge does not answer.
    pub(crate) async fn roster(&self) -> Fallible<Arc<Roster>> {
        self.roster.get(self.client(), &self.settings).await
    }

    /// The last roster, however old.
    pub(crate) fn last_roster(&self) -> Option<Arc<Roster>> {
        self.roster.last()
    }

    /// A repository as it was within the last minute, or earlier while the forge does not answer.
    ///
    /// Its id may be that of a deleted repository, so it must not be claimed. Use [`Connection::repo_now`] for that.
    pub(crate) async fn repo(&self, name: &RepoRef) -> Fallible<Repo> {
        self.repos.get(self.client(), name).await
    }

    /// Asks the forge which repository has this name now.
    pub(crate) async fn repo_now(&self, name: &RepoRef) -> Fallible<Repo> {
        self.repos.fetch(self.client(), name).await
    }

    /// The last that was seen of a repository, however old.
    pub(crate) fn last_repo(&self, name: &RepoRef) -> Option<Repo> {
        self.repos.last(name)
    }
}
