//! All configured forges, and which of them a name, an address or a thread belongs to.

use std::sync::Arc;

use hopgate_forge_mirror::{ForgeKind, ForgeName, RepoRef};
use hopgate_ledger::Thread;
use hopgate_tasks::{Error, Result, StartError};

use super::{addresses::Address, connection::Connection};
use crate::settings::{Agent, ForgeSettings};

/// The default forge comes first, if there is one.
pub(crate) struct Forges(Vec<Arc<Connection>>);

impl Forges {
    pub(crate) fn new(
        all: impl Iterator<Item = ForgeSettings>,
        agents: &[Agent],
    ) -> Result<Self, StartError> {
        all.map(|settings| Connection::new(settings, agents).map(Arc::new))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.0.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn settings(&self) -> Vec<&ForgeSettings> {
        self.iter().map(|forge| forge.settings()).collect()
    }

    pub(crate) fn get(&self, name: &ForgeName) -> Option<&Arc<Connection>> {
        self.iter().find(|forge| forge.name() == name)
    }

    /// Where threads get their issues unless their repository is on a forge.
    pub(crate) fn home(&self) -> Option<&Arc<Connection>> {
        self.iter().find(|forge| !forge.settings().audit_repo.is_empty())
    }

    /// Where a thread's issue is, or is to be.
    pub(crate) fn of_thread(&self, thread: &Thread) -> Option<&Arc<Connection>> {
        thread.on_forge().map_or_else(|| self.home(), |name| self.get(name))
    }

    /// The forge of a repository that somebody has named, or why there can be no such repository.
    pub(crate) fn of_repo(&self, repo: &RepoRef) -> Result<&Arc<Connection>> {
        let found = self.get(repo.forge());
        let is_misshapen = match found {
            Some(forge) => repo.is_nested() && !forge.settings().has_subgroups(),
            None => repo.is_nested() && self.is_empty(),
        };
        let problem = match found {
            _ if is_misshapen => "is not a repository; write it as owner/name".into(),
            Some(forge) => return Ok(forge),
            None if self.is_empty() => {
                format!(
                    "cannot be reached, as no forge is configured; add `[{}]` to the config",
                    repo.forge().table()
                )
            }
            None => {
                let names = Vec::from_iter(
                    self.iter().map(|forge| format!("`{}`", forge.name().qualify(repo.path()))),
                );
                format!(
                    "cannot be reached, as the config has no `[{}]`; write {}",
                    repo.forge().table(),
                    names.join(" or ")
                )
            }
        };
        Err(Error::Invalid(format!("`{repo}` {problem}")))
    }

    /// The repository at a web or git address.
    pub(crate) fn repo_at(&self, address: &str) -> Option<RepoRef> {
        Address::parse(address)?.repo(&self.settings())
    }

    /// A task's or a thread's name, with the address of an issue spelled as the rules can read it.
    pub(crate) fn spell(&self, name: &str) -> String {
        let spelled = || {
            let item =
                Address::parse(name.trim()).filter(|_| name.contains("://"))?.item(&self.settings())?;
            let forge = self.get(item.repo.forge())?;
            // The rules read these themselves, and first try them as a context.
            let is_known =
                forge.name().is_default() && matches!(forge.kind(), ForgeKind::Gitea | ForgeKind::Forgejo);
            (!is_known).then(|| forge.reference(&item))
        };
        spelled().unwrap_or_else(|| name.to_owned())
    }
}
