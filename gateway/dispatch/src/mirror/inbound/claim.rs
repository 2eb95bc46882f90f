//! Notices that a repository was deleted and made again under its name.
//!
//! Invariant: a name passes to another id only on the forge's word. An event can be late or replayed, and one of the
//! former repository must not take the name back.

use hopgate_forge_mirror::model::Issue;
use hopgate_ledger::{RepoId, RepoRef, Tx};
use hopgate_tasks::Result;

use crate::{forge::Fallible, mirror::service::Mirror};

/// Stands for a former repository whose id was never recorded.
const UNKNOWN_REPO: RepoId = RepoId(0);
/// How much older than its issue a thread may seem, as the two are timed by different clocks.
const CLOCK_SLACK_MILLIS: i64 = 60 * 60 * 1000;

/// Returns the name's generation if `id` has the name now. The forge is asked only if the ledger knows another id.
///
/// `opened` is an issue that somebody other than the gateway has just opened there.
pub(super) async fn claim(
    mirror: &Mirror,
    repo: &RepoRef,
    id: RepoId,
    opened: Option<&Issue>,
) -> Fallible<Option<u32>> {
    let name = repo.clone();
    let (known, generation) =
        mirror.store.read(move |tx| Ok((tx.repo_id(&name)?, tx.repo_generation(&name)?))).await?;
    let current = match known {
        Some(known) if known == id => return Ok(Some(generation)),
        Some(_) => mirror.forge.repo_now(repo).await?.id,
        None => id,
    };
    let (name, opened) = (repo.clone(), opened.filter(|_| known.is_none()).cloned());
    let claimed = mirror.store.write(move |_, tx| {
        // If another lane has claimed it meanwhile, that one's answer may be the newer.
        if tx.repo_id(&name)? == known {
            if let Some(issue) = &opened
                && has_older_thread(tx, issue)?
            {
                tx.claim_repo(&name, UNKNOWN_REPO)?;
            }
            tx.claim_repo(&name, current)?;
        }
        Ok((tx.repo_id(&name)?, tx.repo_generation(&name)?))
    });
    match claimed.await? {
        (Some(holder), generation) if holder == id => Ok(Some(generation)),
        (holder, _) if holder == Some(current) && known.is_some() => Ok(None),
        // Another lane came first with another id, so the forge has to decide.
        _ => Box::pin(claim(mirror, repo, id, None)).await,
    }
}

/// Earlier versions stored no id. A thread that is older than the issue with its number was a former repository's.
fn has_older_thread(tx: &Tx, issue: &Issue) -> Result<bool> {
    let Some(thread) = tx.thread_by_item(&issue.item)? else { return Ok(false) };
    let limit = issue.created_at.timestamp_millis() - CLOCK_SLACK_MILLIS;
    Ok(tx.audit_entries(&thread.id)?.first().is_some_and(|first| first.at < limit))
}
