//! `pull-opened` and `pull-updated`: a task for a pull request's newest commit, once pushes have stopped.
//!
//! Invariant: a stranger starts nothing alone, and what anyone but a person pushes counts as a hop.

use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use hopgate_forge_mirror::{ItemRef, Marker, model::User};
use hopgate_ledger::{Thread, Tx};
use hopgate_tasks::{
    Result, Rules, rights,
    triggers::{Cause, Firing, Trigger, TriggerKind},
};

use super::{
    entry::{Look, looks_at},
    sight::{Event, Sight},
    since,
    work::{AT_WORK, PullWork, hop_from, whole_task},
};
use crate::{
    forge::{Fallible, Roster, Speaker},
    mirror::threads,
};

/// How long a commit must have been the newest, unless a task pushed it.
const QUIET_TIME: Duration = Duration::from_secs(10);
/// How soon to look again whether the ledger has the push behind a pull request that the gateway opened.
const RECORD_TIME: Duration = Duration::from_secs(1);
const OLD_PUSH: &str = "it was pushed before the trigger was set up";
const REVIEW: &str = "Review this pull request. Give your verdict and line comments with the `review` tool.";

/// Lets triggers act on a stranger's pull request. Returns whether that is news to any.
pub(crate) fn vouch(rules: &Rules, tx: &mut Tx, here: &Thread) -> Result<bool> {
    let Some(pull) = here.item().filter(|item| item.is_pull() && here.untrusted && here.origin.is_none())
    else {
        return Ok(false);
    };
    let waits = |trigger: &Trigger| matches!(trigger.on, TriggerKind::PullOpened | TriggerKind::PullUpdated);
    if !looks_at(rules, &pull.repo).iter().any(waits) || !tx.mark_processed(&vouched(here), "")? {
        return Ok(false);
    }
    Look::Pull(pull).store(tx).map(|()| true)
}

fn vouched(here: &Thread) -> String {
    format!("vouched:{}", here.id)
}

/// Whether a person has written `/hopgate continue` there, or has asked an agent for anything.
fn has_persons_word(tx: &Tx, roster: &Roster, pull: &ItemRef) -> Result<bool> {
    let Some(here) = tx.thread_by_item(pull)? else { return Ok(false) };
    let is_persons = |task: &hopgate_ledger::Task| task.parent.is_none() && roster.is_person(&task.author);
    Ok(tx.processed(&vouched(&here))?.is_some() || tx.thread_tasks(&here.id)?.iter().any(is_persons))
}

fn event_of(sight: &Sight, trigger: &Trigger) -> Event {
    let head = sight.pull.head.sha.as_str();
    match trigger.on == TriggerKind::PullOpened {
        true => Event { key: sight.name(), ..sight.event(trigger, "opened with", head) },
        false => sight.event(trigger, "updated to", head),
    }
}

pub(super) async fn is_due(sight: &Sight, trigger: &Trigger) -> Fallible<bool> {
    Ok(due(sight, &event_of(sight, trigger)).await?.is_some())
}

async fn due(sight: &Sight, event: &Event) -> Fallible<Option<PullWork>> {
    let Sight { mirror, pull, roster, .. } = sight;
    let Some(work) = sight.work_unless_done(event).await? else { return Ok(None) };
    let (item, people) = (pull.item.clone(), roster.clone());
    let reason = if pull.is_draft {
        sight.remember(format!("draft:{}", sight.name()), String::new()).await?;
        "it is a draft"
    } else if roster.speaker(&pull.user, &pull.body) == Speaker::Stranger
        && !mirror.store.read(move |tx| has_persons_word(tx, &people, &item)).await?
    {
        "it is a stranger's; a person can allow it by writing `/hopgate continue` there"
    } else if work.is_changing(&mirror.store.config().rules) {
        AT_WORK
    } else if work.open.iter().any(|task| task.terms.trigger.is_some() && is_for(&event.trigger, &task.agent))
    {
        "the agent's last task there is still open; it is looked at again when that ends"
    } else {
        return Ok(Some(work));
    };
    sight.skip(event, reason).await.map(|()| None)
}

fn is_for(trigger: &Trigger, agent: &str) -> bool {
    trigger.agent.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(agent))
}

pub(super) async fn act(sight: &Sight, trigger: &Trigger) -> Fallible<Option<Duration>> {
    let (Sight { pull, roster, .. }, event) = (sight, event_of(sight, trigger));
    let Some(work) = due(sight, &event).await? else { return Ok(None) };
    let (head, is_opening) = (pull.head.sha.clone(), trigger.on == TriggerKind::PullOpened);
    // Before a wait, so that the pull requests which are open when a trigger is added cost none.
    if is_opening
        && pull.created_at < counts_from(sight, trigger).await?
        && sight.recall(format!("draft:{}", sight.name())).await?.is_none()
    {
        return sight.dismiss(&event, "it was opened before the trigger was set up").await.map(|()| None);
    }
    if work.pusher_of(&head).is_none()
        && let Some(left) = sight.left_of(QUIET_TIME, format!("head:{}:{head}", sight.name())).await?
    {
        let is_ours = !work.is_agents && roster.marker(&pull.user, &pull.body).is_some();
        return Ok(Some(if is_ours { left.min(RECORD_TIME) } else { left }));
    }
    let agent = trigger.agent.clone().unwrap_or_default().to_lowercase();
    let covered = format!("covered:{}:{head}:{agent}", sight.name());
    let mut actor = pull.user.clone();
    if !is_opening {
        match last_push(sight, trigger, &work, covered.clone()).await? {
            Ok(pusher) => actor = pusher,
            Err(reason) => return sight.dismiss(&event, reason).await.map(|()| None),
        }
    } else if was_asked(sight, trigger).await? {
        sight.remember(covered, String::new()).await?;
        return sight.dismiss(&event, "the agent has been asked there already").await.map(|()| None);
    }
    let (speaker, own, pull) = (roster.speaker(&actor, ""), trigger.clone(), pull.clone());
    let fired = sight.fire(&event, move |rules, tx, here, work, firing| {
        firing.cause = match (work.pusher_of(&head), &speaker) {
            (Some(task), _) => hop_from(tx, task)?,
            // A script may push with a person's token, so that resets no count.
            (None, Speaker::Person(_)) => Cause::Service,
            (None, Speaker::Agent(_) | Speaker::Gateway | Speaker::Stranger) => Cause::Agent(actor.login),
        };
        firing.terms.untrusted |= speaker == Speaker::Stranger;
        ask_for_review(rules, &own, firing);
        let happened = if is_opening { "has been opened" } else { "has new commits" };
        firing.guidance =
            format!("Pull request {} {happened}, and its newest commit is {head}.", pull.link());
        let opening = tx.opening(&here.id)?.unwrap_or_default();
        firing.data = format!("{}\n\n{}", opening.title, Marker::strip(&opening.body));
        if is_opening {
            tx.mark_processed(&covered, "")?;
        }
        Ok(None)
    });

    fired.await.map(|()| None)
}

/// With neither a `prompt` nor a `skill`, the task is a review and changes nothing.
fn ask_for_review(rules: &Rules, trigger: &Trigger, firing: &mut Firing) {
    firing.request = match &trigger.skill {
        Some(skill) if !skill.eq_ignore_ascii_case("review") => {
            format!("Use your skill `{skill}` on this pull request.")
        }
        Some(_) | None => REVIEW.into(),
    };
    if trigger.prompt.is_none() && trigger.skill.is_none() {
        let caller = if let Cause::Task(parent) = &firing.cause {
            &parent.terms.caller
        } else {
            &rules.trigger_caller
        };
        let skill = trigger.agent.as_ref().and_then(|agent| rules.agent(agent).ok()?.skill("review"));
        let may_use = |skill: &String| {
            [caller, &rules.trigger_caller].iter().all(|it| rights::may_use_skill(it, skill))
        };
        firing.terms.skill = skill.map(|skill| skill.name.clone()).filter(may_use);
        firing.terms.read_only = true;
    }
}

/// Who pushed the newest commit, or why that push is no event.
async fn last_push(
    sight: &Sight,
    trigger: &Trigger,
    work: &PullWork,
    covered: String,
) -> Fallible<Result<User, &'static str>> {
    let pusher = work.pusher_of(&sight.pull.head.sha).map(str::to_owned);
    let pusher = sight.mirror.store.read(move |tx| pusher.map(|id| whole_task(tx, &id)).transpose()).await?;
    if pusher.as_ref().is_some_and(|task| task.terms.trigger.as_ref() == Some(&trigger.name)) {
        return Ok(Err("the trigger's own task pushed it"));
    } else if sight.recall(covered).await?.is_some() {
        return Ok(Err("the agent got that commit when the pull request was opened"));
    }
    // The forge writes a push down a moment after it, and a task's push is not waited for.
    if let Some(task) = pusher.filter(|_| !work.is_opened_with(&sight.pull.head.sha)) {
        let own = trigger.clone();
        let is_old = task.updated_at < sight.mirror.store.write(move |_, tx| since::of(tx, &own)).await?;
        return Ok(if is_old { Err(OLD_PUSH) } else { Ok(sight.pull.user.clone()) });
    }
    let since = counts_from(sight, trigger).await?;
    Ok(match sight.mirror.forge.client().last_push(&sight.pull).await? {
        None => Err("nothing has been pushed since it was opened"),
        Some(push) if push.at < since => Err(OLD_PUSH),
        Some(push) => Ok(push.by),
    })
}

/// Whether the trigger's agent has a task there that no trigger made, as from a mention in the description.
async fn was_asked(sight: &Sight, trigger: &Trigger) -> Fallible<bool> {
    let (item, trigger) = (sight.pull.item.clone(), trigger.clone());
    let asked = sight.mirror.store.read(move |tx| {
        let Some(here) = tx.thread_by_item(&item)? else { return Ok(false) };
        let tasks = tx.thread_tasks(&threads::working(tx, &here, true)?.id)?;
        Ok(tasks
            .iter()
            .any(|it| it.shown_in() == here.id && it.terms.trigger.is_none() && is_for(&trigger, &it.agent)))
    });
    Ok(asked.await?)
}

/// On the forge's clock, which may keep only whole seconds.
async fn counts_from(sight: &Sight, trigger: &Trigger) -> Fallible<DateTime<Utc>> {
    let (mirror, trigger) = (&sight.mirror, trigger.clone());
    let since = mirror.store.write(move |_, tx| since::of(tx, &trigger)).await?.max(sight.watched_since);
    let skew = mirror.forge.client().clock_skew().await?;
    Ok((DateTime::from_timestamp_millis(since).unwrap_or_default() + skew).trunc_subsecs(0))
}
