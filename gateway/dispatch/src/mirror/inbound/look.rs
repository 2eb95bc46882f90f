//! Carries out a look at pull requests for the triggers that go by their state.

use std::time::Duration;

use hopgate_forge_mirror::{ForgeError, ItemKind, model::Pull};
use hopgate_ledger::{OutboxEntry, now};
use tokio::sync::Semaphore;

use super::claim::claim;
use crate::{
    forge::{Fallible, Fault},
    mirror::{
        service::Mirror,
        triggers::{self, Look, MergeTester, Sight},
    },
    store::Store,
    undelivered::Undelivered,
};

/// A look that waits holds none of the `slots`.
pub(crate) async fn deliver_look(
    store: &Store,
    entry: &OutboxEntry,
    slots: &Semaphore,
    tester: &dyn MergeTester,
) -> Result<(), Undelivered> {
    let look: Look =
        serde_json::from_str(&entry.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    loop {
        let (slot, mirror) = (slots.acquire().await, Mirror::required(store, look.repo().forge())?);
        let pause = match Box::pin(carry_out(&mirror, &look, tester)).await {
            Ok(Some(pause)) => pause,
            // It is deleted, or the repository takes no pull requests.
            Ok(None) | Err(Fault::Forge(ForgeError::NotFound)) => return Ok(()),
            Err(fault) => return Err(fault.undelivered(mirror.forge.settings(), look.repo(), entry)),
        };
        drop(slot);
        tokio::time::sleep(pause).await;
    }
}

/// Returns how long to wait before it is done again.
async fn carry_out(mirror: &Mirror, look: &Look, tester: &dyn MergeTester) -> Fallible<Option<Duration>> {
    let (forge, client) = (&mirror.forge, mirror.forge.client());
    let repo = forge.repo_now(look.repo()).await?;
    let Some((watch, name)) = forge.watch_of(&repo).await? else { return Ok(None) };
    let name = mirror.ledger_name(repo.id, &watch, name).await?;
    let wanted = triggers::looks_at(&mirror.store.config().rules, &name);
    if wanted.is_empty() || repo.archived || claim(mirror, &name, repo.id).await?.is_none() {
        return Ok(None);
    }
    let (roster, watches) = (forge.roster().await?, mirror.store.read(|tx| Ok(tx.watches()?)).await?);
    let watched_since = watches
        .iter()
        .find(|known| known.name == forge.name().qualify(&watch))
        .map_or_else(now, |known| known.since);
    let sight_of = |pull: Pull| Sight {
        mirror: mirror.clone(),
        roster: roster.clone(),
        repo_id: repo.id,
        watched_since,
        pull,
    };

    if let Look::Pull(item) = look {
        let sight = sight_of(client.pull(&name.item(ItemKind::Pull, item.number)).await?);
        if !sight.pull.is_open() {
            return Ok(None);
        }
        for trigger in &wanted {
            if let Some(pause) = triggers::act(&sight, trigger, tester).await? {
                return Ok(Some(pause));
            }
        }
        return Ok(None);
    }
    for pull in client.open_pulls(&name).await? {
        let sight = sight_of(pull);
        for trigger in &wanted {
            match look {
                Look::Commit { commit, has_failed, .. } if *commit != sight.pull.head.sha => {
                    if *has_failed {
                        triggers::note_superseded(&sight, trigger, commit).await?;
                    }
                }
                Look::Commit { .. } | Look::Repo(_) | Look::Pull(_) => {
                    if triggers::is_due(&sight, trigger).await? {
                        let closer = Look::Pull(sight.pull.item.clone());
                        mirror.store.write(move |_, tx| closer.store(tx)).await?;
                        break;
                    }
                }
            }
        }
    }
    Ok(None)
}
