//! The outbox entries that ask for a look at pull requests, and what stores them.
//!
//! Invariant: with no trigger that needs one, no look is stored. Looks have lanes of their own, as one may wait.

use hopgate_forge_mirror::{
    CommitId, ItemKind, ItemRef, RepoRef,
    model::{ForgeEvent, ItemChange},
};
use hopgate_ledger::{Door, Task, Tx};
use hopgate_tasks::{
    Change, Result, Rules, TaskObserver,
    rows::load_thread,
    triggers::{Trigger, TriggerKind},
};
use serde::{Deserialize, Serialize};

use super::failures::job_source;
use crate::store::Store;

pub(crate) const LANE: &str = "look:";
/// In the order in which they are tried. A repair comes before a review, and git, which may be out of reach, last.
const KINDS: [TriggerKind; 4] =
    [TriggerKind::CheckFailed, TriggerKind::PullOpened, TriggerKind::PullUpdated, TriggerKind::Conflict];

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Look {
    /// At all that are open.
    Repo(RepoRef),
    /// At those that have a commit on which a check has ended.
    Commit {
        repo: RepoRef,
        commit: CommitId,
        has_failed: bool,
    },
    Pull(ItemRef),
}

impl Look {
    pub(crate) fn repo(&self) -> &RepoRef {
        match self {
            Self::Repo(repo) | Self::Commit { repo, .. } | Self::Pull(ItemRef { repo, .. }) => repo,
        }
    }

    pub(crate) fn store(&self, tx: &mut Tx) -> Result<()> {
        let place = if let Self::Pull(pull) = self { pull.to_string() } else { self.repo().to_string() };
        Ok(tx.enqueue_once(&format!("{LANE}{place}"), self)?)
    }
}

/// The triggers that a look in this repository serves.
pub(crate) fn looks_at(rules: &Rules, repo: &RepoRef) -> Vec<Trigger> {
    KINDS.iter().flat_map(|kind| rules.triggers_on(*kind, repo)).cloned().collect()
}

/// Stores the look that a webhook calls for. It names its repository as that is called now, so `repos` is tried later.
pub(crate) async fn wake(store: &Store, event: &ForgeEvent) -> Result<()> {
    let config = store.config();
    let has = |kinds: &[TriggerKind]| config.rules.triggers.iter().any(|trigger| kinds.contains(&trigger.on));
    let look = match event {
        // `read_checks` needs it with no trigger too.
        ForgeEvent::JobFailed(repo, job) => {
            let (source, id) =
                (job_source(repo.name.forge(), repo.id, &job.commit, &job.run), job.id.to_string());
            return store.write(move |_, tx| Ok(tx.mark_processed(&source, &id).map(drop)?)).await;
        }
        ForgeEvent::CheckEnded { repo, commit, has_failed } if has(&[TriggerKind::CheckFailed]) => {
            Look::Commit { repo: repo.name.clone(), commit: commit.clone(), has_failed: *has_failed }
        }
        ForgeEvent::DefaultBranchPushed(repo) | ForgeEvent::BranchPushed(repo)
            if has(&[TriggerKind::Conflict]) =>
        {
            Look::Repo(repo.name.clone())
        }
        ForgeEvent::PullChanged(pull) if has(&KINDS) => Look::Pull(pull.clone()),
        ForgeEvent::Item(event)
            if has(&KINDS)
                && event.issue.is_pull()
                && matches!(event.change, ItemChange::Opened | ItemChange::Edited { .. }) =>
        {
            Look::Pull(event.issue.item.clone())
        }
        ForgeEvent::Item(_)
        | ForgeEvent::CheckEnded { .. }
        | ForgeEvent::DefaultBranchPushed(_)
        | ForgeEvent::BranchPushed(_)
        | ForgeEvent::PullChanged(_)
        | _ => return Ok(()),
    };
    store.write(move |_, tx| look.store(tx)).await
}

/// Triggers hold back while a task works on a pull request, so its end asks for another look.
pub(crate) struct Observer;

impl Observer {
    pub(crate) fn is_needed(triggers: &[Trigger]) -> bool {
        triggers.iter().any(|trigger| KINDS.contains(&trigger.on))
    }
}

impl TaskObserver for Observer {
    fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
        if !matches!(change, Change::Settled | Change::Waiting) || task.door == Door::Step {
            return Ok(());
        }
        let thread = load_thread(tx, &task.thread)?;
        let Some(repo) = thread.forge_repo() else { return Ok(()) };
        let numbers = thread.issue.filter(|_| thread.is_pull).into_iter().chain(tx.pull_of(&thread.id)?);
        numbers.into_iter().try_for_each(|number| Look::Pull(repo.item(ItemKind::Pull, number)).store(tx))
    }
}
