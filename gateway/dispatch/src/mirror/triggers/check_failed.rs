//! `check-failed`: gives the failures on an agent's newest commit to the session that pushed it.

use std::time::Duration;

use hopgate_forge_mirror::{
    CommitId,
    model::{Check, CheckState},
};
use hopgate_tasks::{
    text,
    triggers::{Trigger, TriggerKind},
};

use super::{
    failures::{describe, in_state, listed, take_inherited},
    sight::{Event, SUPERSEDED, Sight},
    work::{AT_WORK, give_to_pusher, hop_from},
};
use crate::forge::Fallible;

/// How long a failure waits for the commit's other checks. One with no runner never ends.
const OTHERS_TIME: Duration = Duration::from_mins(15);
/// How long it waits for the webhook that names a job, which the forge sends after the job's status.
const JOB_TIME: Duration = Duration::from_secs(5);
const WHAT: &str = "checks failed on";
const REQUEST: &str = "Repair what makes these checks fail. Do not weaken or remove a check to make it pass. If the \
                       cause is not in the change, say so and change nothing.";

/// The checks that have failed on the newest commit, if there may be a task for them.
pub(super) async fn due(sight: &Sight, trigger: &Trigger) -> Fallible<Option<(Event, Vec<Check>)>> {
    let (mirror, head) = (&sight.mirror, &sight.pull.head.sha);
    let event = sight.event(trigger, WHAT, head.as_str());
    let work = sight.work_unless_done(&event).await?;
    let Some(work) = work.filter(|work| work.is_agents || work.pusher_of(head).is_some()) else {
        return Ok(None);
    };
    let checks = mirror.forge.client().each_check(&sight.pull.item.repo, head).await?;
    let (failed, has) =
        (in_state(&checks, CheckState::Failed), |state| checks.iter().any(|it| it.state == state));
    let reason = if failed.is_empty() && has(CheckState::Canceled) {
        "its run was canceled"
    } else if failed.is_empty() || sight.recall(event.source("inherited")).await? == Some(digest(&failed)) {
        return Ok(None);
    } else if work.is_changing(&mirror.store.config().rules) {
        AT_WORK
    } else if work.pusher_of(head).is_none() {
        "it is a person's commit: no agent's task pushed it"
    } else if has(CheckState::Pending) && sight.left_of(OTHERS_TIME, event.source("failed")).await?.is_some()
    {
        "it waits for the commit's other checks, for up to 15 minutes"
    } else {
        return Ok(Some((event, failed)));
    };
    sight.skip(&event, reason).await.map(|()| None)
}

pub(super) async fn act(sight: &Sight, trigger: &Trigger) -> Fallible<Option<Duration>> {
    let Some((event, mut failed)) = due(sight, trigger).await? else { return Ok(None) };
    let (Sight { mirror, pull, .. }, all) = (sight, digest(&failed));
    let inherited = take_inherited(mirror, pull, &mut failed).await?;
    if failed.is_empty() {
        sight.skip(&event, &listed(mirror, "it fails on the base too", &inherited)).await?;
        return sight.remember(event.source("inherited"), all).await.map(|()| None);
    }
    let (mut data, lacks_log) = describe(mirror, sight.repo_id, pull, &failed).await?;
    if lacks_log && let Some(left) = sight.left_of(JOB_TIME, event.source("no-log")).await? {
        return Ok(Some(left));
    }
    data += &listed(mirror, "These fail on the base too, and are not for you to repair", &inherited);
    let (trigger, head, link) = (trigger.clone(), pull.head.sha.clone(), pull.link());
    let fired = sight.fire(&event, move |rules, tx, _, work, firing| {
        let Some(pusher) = work.pusher_of(&head) else { return Ok(Some("its thread has started over")) };
        give_to_pusher(rules, tx, &trigger, firing, pusher)?;
        (firing.cause, firing.request, firing.data) = (hop_from(tx, pusher)?, REQUEST.into(), data);
        firing.guidance = format!(
            "Checks have failed on {head}, the newest commit of pull request {link}. The tool `read_checks` tells \
             how they stand now."
        );
        Ok(None)
    });
    fired.await.map(|()| None)
}

/// Records that a check has failed on a commit which an agent had pushed to the pull request before its newest.
pub(crate) async fn note_superseded(sight: &Sight, trigger: &Trigger, commit: &CommitId) -> Fallible<()> {
    let event = sight.event(trigger, WHAT, commit.as_str());
    if trigger.on == TriggerKind::CheckFailed
        && sight.work_unless_done(&event).await?.is_some_and(|work| work.pusher_of(commit).is_some())
    {
        sight.skip(&event, SUPERSEDED).await?;
    }
    Ok(())
}

fn digest(checks: &[Check]) -> String {
    let mut names = Vec::from_iter(checks.iter().map(|check| &check.name));
    names.sort();
    text::digest(names)
}
