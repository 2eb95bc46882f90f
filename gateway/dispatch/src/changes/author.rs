//! Whose names the gateway's commits carry, and who signs them.

use super::{
    origin::{Host, Origin},
    remote::follows_origin,
};
use crate::sync::lock;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hopgate_forge_mirror::Audience;
use hopgate_launchers::workspace::{Author, Commit};
use hopgate_ledger::Thread;
use hopgate_tasks::lifecycle::GATEWAY;

use super::service::{Changes, Signer};

const ACCOUNT_LIFETIME: Duration = Duration::from_mins(10);
const ACCOUNT_TIMEOUT: Duration = Duration::from_secs(5);

/// The system account on the thread's forge. While that does not answer, the one that it named last.
async fn system_account(changes: &Changes, thread: &Thread) -> Option<Author> {
    let forge = changes.store.config().forges.of_thread(thread)?.clone();
    let connection = Arc::downgrade(&forge);
    let is_fresh = lock(&changes.signers).get(forge.name()).is_some_and(|known| {
        known.connection.ptr_eq(&connection) && known.fetched_at.elapsed() <= ACCOUNT_LIFETIME
    });
    if !is_fresh
        && let Ok(Ok((login, email))) =
            tokio::time::timeout(ACCOUNT_TIMEOUT, forge.client().own_address()).await
    {
        let signer = Signer { account: Author::new(login, email), connection, fetched_at: Instant::now() };
        lock(&changes.signers).insert(forge.name().clone(), signer);
    }
    lock(&changes.signers).get(forge.name()).map(|known| known.account.clone())
}

/// An agent, or the gateway, as the author of a thread's commits.
pub(crate) async fn author(changes: &Changes, thread: &Thread, name: &str) -> Author {
    let author = named(changes, thread, name);
    let Some(key) = changes.store.config().signing_key.clone() else { return author };
    author
        .signed(system_account(changes, thread).await.unwrap_or_else(|| named(changes, thread, GATEWAY)), key)
}

/// Gitea links `NAME@noreply.HOST` to the account of that name.
pub(super) fn named(changes: &Changes, thread: &Thread, name: &str) -> Author {
    let mirror = changes.mirror_of(thread);
    let url = mirror.as_ref().map(|mirror| mirror.forge.url());
    Author::new(name, format!("{name}@noreply.{}", url.and_then(|url| url.host_str()).unwrap_or("localhost")))
}

/// How many of these commits were written or amended by anyone but an agent or the gateway.
pub(super) async fn count_foreign(changes: &Changes, thread: &Thread, commits: &[Commit]) -> usize {
    let config = changes.store.config();
    let names = config.agents.iter().map(|agent| agent.name.as_str()).chain([GATEWAY]);
    let ours = Vec::from_iter(names.map(|name| named(changes, thread, name).email));
    let is_signed = config.signing_key.is_some() && !commits.is_empty();
    let signer =
        if is_signed { system_account(changes, thread).await.map(|account| account.email) } else { None };
    let is_ours = |commit: &&Commit| {
        ours.contains(&commit.author_email)
            && (ours.contains(&commit.committer_email) || signer.as_ref() == Some(&commit.committer_email))
    };
    commits.len() - commits.iter().filter(is_ours).count()
}

/// Nobody, by the rules of the forge to which the thread's commits are pushed.
pub(super) async fn commit_audience(changes: &Changes, thread: &Thread) -> Audience {
    let mut mirror = changes.mirror_of(thread);
    if let Some(checkout) = thread.repository().filter(|_| follows_origin(thread))
        && let Ok(origin) = Box::pin(Origin::of(changes, &checkout)).await
    {
        if origin.host == Host::GitHub {
            return Audience::nobody(hopgate_forge_mirror::ForgeKind::GitHub);
        }
        mirror = origin.mirror(changes);
    }
    Audience::nobody(mirror.map(|mirror| mirror.forge.kind()).unwrap_or_default())
}
