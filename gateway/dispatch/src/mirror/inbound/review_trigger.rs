//! Fires `changes-requested` for a review that was read from the forge.

use hopgate_forge_mirror::model::{Issue, IssueState};
use hopgate_ledger::Tx;
use hopgate_tasks::{
    Result, Rules, text,
    triggers::{Cause, MOST_DATA, TriggerKind, fire},
};

use super::{mention::Mention, requester::Requester};
use crate::mirror::{
    said::{Kind, Said},
    triggers::{Feedback, agent_of, hop_from, plan_feedback},
};

/// Returns whether the review has become a task. If it mentions the agent, that mention is the task and gets all of it.
pub(super) fn handle(
    requester: &Requester<'_>,
    tx: &mut Tx,
    said: &Said,
    mentions: &mut [Mention],
) -> Result<bool> {
    let (rules, issue, mut is_taken) = (requester.rules, requester.issue, false);
    for trigger in rules
        .triggers_on(TriggerKind::ChangesRequested, &issue.item.repo)
        .filter(|_| said.kind == Kind::Review)
    {
        let review = feedback(issue, said, cause(requester, tx)?);
        if !said.requests_changes || issue.state != IssueState::Open {
            let reason = if said.requests_changes {
                "the pull request is closed"
            } else {
                "it does not ask for changes"
            };
            review.skip(rules, tx, trigger, reason)?;
            continue;
        }
        let Some(firing) = plan_feedback(rules, tx, trigger, &review)? else { continue };
        let agent = agent_of(trigger, &firing);
        if let Some(mention) = mentions.iter_mut().find(|it| it.request.agent.eq_ignore_ascii_case(agent)) {
            let whole = text::cut(&text::quote(&rules.masker.mask(&firing.data)), MOST_DATA);
            mention.request.text += &format!("\n\n{} The whole review follows:\n{whole}", firing.guidance);
            mention.lines = firing.terms.lines;
            review.skip(rules, tx, trigger, "it mentions the agent, and that task has all of it")?;
        } else if said.speaker.agent().is_some_and(|own| own.eq_ignore_ascii_case(agent)) {
            review.skip(rules, tx, trigger, "it is the agent's own review")?;
        } else {
            if said.speaker.is_person() && rules.is_workflow(agent) {
                requester.interrupt_merge(tx, agent)?;
            }
            fire(rules, tx, trigger, firing)?;
            is_taken = true;
        }
    }
    Ok(is_taken)
}

/// Records that a stranger has asked for changes.
pub(super) fn skip_stranger(rules: &Rules, tx: &mut Tx, issue: &Issue, said: &Said) -> Result<()> {
    if !said.requests_changes || tx.processed(&said.source)?.is_some() {
        return Ok(());
    }
    let review = feedback(issue, said, Cause::Service);
    let reason = format!("its author is not in `{}.people`", issue.item.repo.forge().table());
    rules
        .triggers_on(TriggerKind::ChangesRequested, &issue.item.repo)
        .try_for_each(|trigger| review.skip(rules, tx, trigger, &reason))
}

/// An agent's account joins the chain of the task that it runs in the thread, if it runs one.
fn cause(requester: &Requester<'_>, tx: &Tx) -> Result<Cause> {
    let name = requester.name().to_owned();
    if requester.speaker.is_person() {
        return Ok(Cause::Person { name, said_at: requester.said_at });
    }
    let running =
        tx.open_thread_tasks(requester.thread)?.into_iter().find(|task| task.live && task.worker == name);
    running.map_or(Ok(Cause::Agent(name)), |task| hop_from(tx, &task.id))
}

fn feedback(issue: &Issue, said: &Said, cause: Cause) -> Feedback {
    Feedback {
        pull: issue.item.clone(),
        link: issue.link(),
        key: said.source.clone(),
        reviewer: said.speaker.name().unwrap_or("a stranger").to_owned(),
        text: said.text(),
        lines: said.parts.iter().filter_map(|part| part.line.clone()).collect(),
        cause,
    }
}
