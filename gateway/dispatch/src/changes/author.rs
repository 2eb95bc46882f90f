//! Whose names the gateway's commits carry, and who signs them.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use hopgate_launchers::workspace::{Author, Commit, SigningKey};

use crate::{
    Thread,
    core::{Core, lock},
    lifecycle::GATEWAY,
    request::is_local,
};

const MEMORY: Duration = Duration::from_mins(10);
const PATIENCE: Duration = Duration::from_secs(5);

/// The signing key, and the forge account that is to hold its public half.
pub(super) struct Signer {
    key: SigningKey,
    account: Mutex<Option<(Author, Instant)>>,
}

impl Signer {
    pub(super) fn new(key: SigningKey) -> Self {
        Self { key, account: Mutex::default() }
    }

    /// The system account as the forge knows it, or as it last did while the forge does not say.
    async fn account(&self, core: &Core) -> Option<Author> {
        let known = lock(&self.account).clone();
        if known.as_ref().is_none_or(|(_, at)| at.elapsed() > MEMORY)
            && let Ok(Ok((login, email))) =
                tokio::time::timeout(PATIENCE, core.forge.as_ref()?.gitea().own_address()).await
        {
            *lock(&self.account) = Some((Author::new(login, email), Instant::now()));
        }
        lock(&self.account).clone().map(|(account, _)| account)
    }
}

/// An agent, or the gateway, as the author of a thread's commits.
pub(crate) async fn author(core: &Core, thread: &Thread, name: &str) -> Author {
    let author = named(core, thread, name);
    let Some(signer) = &core.changes.signer else { return author };
    author.signed(
        signer.account(core).await.unwrap_or_else(|| named(core, thread, GATEWAY)),
        signer.key.clone(),
    )
}

/// Gitea links `NAME@noreply.HOST` to the account of that name.
pub(super) fn named(core: &Core, thread: &Thread, name: &str) -> Author {
    let forge = core.forge.as_ref().filter(|_| !thread.repo.as_deref().is_none_or(is_local));
    let url = forge.map(|forge| forge.url());
    Author::new(
        name,
        format!("{name}@noreply.{}", url.as_ref().and_then(|url| url.host_str()).unwrap_or("localhost")),
    )
}

/// How many of these commits were written or amended by anyone but an agent or the gateway.
pub(super) async fn count_foreign(core: &Core, thread: &Thread, commits: &[Commit]) -> usize {
    let agents = core.agents();
    let names = agents.iter().map(|agent| agent.name.as_str()).chain([GATEWAY]);
    let ours = Vec::from_iter(names.map(|name| named(core, thread, name).email));
    let signer = match &core.changes.signer {
        Some(signer) if !commits.is_empty() => signer.account(core).await.map(|account| account.email),
        _ => None,
    };
    let is_ours = |commit: &&Commit| {
        ours.contains(&commit.author_email)
            && (ours.contains(&commit.committer_email) || signer.as_ref() == Some(&commit.committer_email))
    };
    commits.len() - commits.iter().filter(is_ours).count()
}
