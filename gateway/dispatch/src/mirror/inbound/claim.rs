//! Notices that a repository was deleted and made again under its name.
//!
//! Invariant: a name passes to another id only on the forge's word. An event can be late or replayed, and one of the
//! former repository must not take the name back.

use hopgate_ledger::{RepoId, RepoRef};

use crate::{forge::Fallible, mirror::service::Mirror};

/// Returns the name's generation if `id` has the name now. The forge is asked only if the ledger knows another id.
pub(super) async fn claim(mirror: &Mirror, repo: &RepoRef, id: RepoId) -> Fallible<Option<u32>> {
    let name = repo.clone();
    let (known, generation) =
        mirror.store.read(move |tx| Ok((tx.repo_id(&name)?, tx.repo_generation(&name)?))).await?;
    let current = match known {
        Some(known) if known == id => return Ok(Some(generation)),
        Some(_) => mirror.forge.repo_now(repo).await?.id,
        // That makes the first claim, with a fresh id.
        None if mirror.identify_threads(repo).await? => return Box::pin(claim(mirror, repo, id)).await,
        None => id,
    };
    let name = repo.clone();
    let claimed = mirror.store.write(move |_, tx| {
        // If another lane has claimed it meanwhile, that one's answer may be the newer.
        if tx.repo_id(&name)? == known {
            tx.claim_repo(&name, current)?;
        }
        Ok((tx.repo_id(&name)?, tx.repo_generation(&name)?))
    });
    match claimed.await? {
        (Some(holder), generation) if holder == id => Ok(Some(generation)),
        (holder, _) if holder == Some(current) && known.is_some() => Ok(None),
        // Another lane came first with another id, so the forge has to decide.
        _ => Box::pin(claim(mirror, repo, id)).await,
    }
}
