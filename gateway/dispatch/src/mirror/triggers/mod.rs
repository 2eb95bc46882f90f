//! The triggers on a pull request.
//!
//! A review is an event, and fires when it is read or posted. Failed checks, conflicts and new commits are states: a
//! webhook, a poll or a task's end only asks for a [`Look`], which reads how things stand and fires once for a commit.

mod check_failed;
mod conflict;
mod entry;
mod failures;
mod new_commits;
mod reviews;
mod sight;
mod since;
mod work;

use std::time::Duration;

use hopgate_tasks::triggers::{Trigger, TriggerKind};

pub(crate) use self::{
    check_failed::note_superseded,
    conflict::MergeTester,
    entry::{LANE, Look, Observer, looks_at, wake},
    failures::report,
    new_commits::vouch,
    reviews::{Feedback, plan_feedback},
    sight::Sight,
    since::note_new,
    work::{agent_of, firing_in, hop_from},
};
use crate::forge::Fallible;

/// Whether a trigger may fire on a pull request as it stands. Where it may not, the reason is recorded.
pub(crate) async fn is_due(sight: &Sight, trigger: &Trigger) -> Fallible<bool> {
    match trigger.on {
        TriggerKind::CheckFailed => Ok(check_failed::due(sight, trigger).await?.is_some()),
        TriggerKind::Conflict => conflict::is_due(sight, trigger).await,
        TriggerKind::PullOpened | TriggerKind::PullUpdated => new_commits::is_due(sight, trigger).await,
        TriggerKind::ChangesRequested
        | TriggerKind::Label
        | TriggerKind::Schedule
        | TriggerKind::Webhook
        | _ => Ok(false),
    }
}

/// Fires a trigger if it is due, or says how long to wait for another look.
pub(crate) async fn act(
    sight: &Sight,
    trigger: &Trigger,
    tester: &dyn MergeTester,
) -> Fallible<Option<Duration>> {
    match trigger.on {
        TriggerKind::CheckFailed => check_failed::act(sight, trigger).await,
        TriggerKind::Conflict => conflict::act(sight, trigger, tester).await.map(|()| None),
        TriggerKind::PullOpened | TriggerKind::PullUpdated => new_commits::act(sight, trigger).await,
        TriggerKind::ChangesRequested
        | TriggerKind::Label
        | TriggerKind::Schedule
        | TriggerKind::Webhook
        | _ => Ok(None),
    }
}
