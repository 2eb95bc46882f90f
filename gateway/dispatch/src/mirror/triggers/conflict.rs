//! `conflict`: has the session that wrote a pull request merge its base in, once that no longer merges.
//!
//! Git decides. Gitea calls a pull request unmergeable also while it checks it and while it is a draft.

use async_trait::async_trait;
use hopgate_forge_mirror::model::Pull;
use hopgate_launchers::workspace::GitError;
use hopgate_tasks::{text, triggers::Trigger};

use super::{
    sight::{Event, Sight},
    work::{give_to_pusher, hop_from},
};
use crate::forge::{Fallible, Fault};

const MOST_PATHS: usize = 100;
const REQUEST: &str = "Merge the base into this thread's branch, and resolve any conflicts.";

/// Tries merges, for which the mirror has no git.
#[async_trait]
pub(crate) trait MergeTester: Sync {
    /// The paths in which a pull request's newest commit conflicts with its base's. `None` if they merge.
    async fn conflicts(&self, pull: &Pull) -> Result<Option<Vec<String>>, GitError>;
}

/// One commit gets one task, however often the base moves.
fn event_of(sight: &Sight, trigger: &Trigger) -> Event {
    sight.event(trigger, "the base conflicts with", sight.pull.head.sha.as_str())
}

pub(super) async fn is_due(sight: &Sight, trigger: &Trigger) -> Fallible<bool> {
    let (pull, event) = (&sight.pull, event_of(sight, trigger));
    let Some(work) = sight.work_unless_done(&event).await? else { return Ok(false) };
    Ok(work.is_agents
        && !work.is_changing(&sight.mirror.store.config().rules)
        && sight.recall(event.source("tried")).await?.as_deref() != Some(pull.base.sha.as_str()))
}

pub(super) async fn act(sight: &Sight, trigger: &Trigger, tester: &dyn MergeTester) -> Fallible<()> {
    if !is_due(sight, trigger).await? {
        return Ok(());
    }
    let (pull, event) = (&sight.pull, event_of(sight, trigger));
    let tried = || sight.remember(event.source("tried"), pull.base.sha.to_string());
    let paths = match tester.conflicts(pull).await {
        Ok(Some(paths)) => paths,
        Ok(None) => return tried().await,
        Err(GitError::Unreachable(why)) => return Err(Fault::Local(hopgate_tasks::Error::Unavailable(why))),
        Err(error) => return sight.skip(&event, &format!("git could not try the merge: {error}")).await,
    };
    let (trigger, link) = (trigger.clone(), pull.link());
    let fired = sight.fire(&event, move |rules, tx, _, work, firing| {
        let Some(pusher) = work.last_pusher() else { return Ok(Some("no agent's task has pushed to it")) };
        if work.open.iter().any(|task| task.terms.update) {
            return Ok(Some("an update of its branch is open already"));
        }
        firing.terms.update = !trigger.agent.as_ref().is_some_and(|agent| rules.is_workflow(agent));
        give_to_pusher(rules, tx, &trigger, firing, pusher)?;
        (firing.cause, firing.request) = (hop_from(tx, pusher)?, REQUEST.into());
        firing.guidance = format!("Pull request {link} no longer merges with its base.");
        firing.data = paths
            .iter()
            .take(MOST_PATHS)
            .map(|path| format!("Conflict in {}\n", text::line(path, 300)))
            .collect();
        Ok(None)
    });
    fired.await
}
