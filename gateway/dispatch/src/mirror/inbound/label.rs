//! Fires `label` when a person puts a trigger's label on an issue or a pull request.

use hopgate_forge_mirror::{
    RepoRef,
    model::{Edited, Issue, IssueState, Labeling},
};
use hopgate_ledger::Tx;
use hopgate_tasks::{
    Result, Rules,
    triggers::{Cause, Trigger, TriggerKind, fire, skip},
};

use super::{requester::Requester, start_over};
use crate::mirror::{said::source, summons::summonses_in, triggers::firing_in};

/// The triggers for a label, in any letter case.
pub(super) fn triggers_for<'a>(rules: &'a Rules, repo: &RepoRef, label: &str) -> Vec<&'a Trigger> {
    let is_named = |trigger: &&Trigger| {
        trigger.label.as_ref().is_some_and(|own| own.trim().to_lowercase() == label.trim().to_lowercase())
    };
    rules.triggers_on(TriggerKind::Label, repo).filter(is_named).collect()
}

pub(super) fn source_of(issue: &Issue, labeling: &Labeling) -> String {
    source(issue.item.repo.forge(), "label", labeling.act.id, labeling.act.at)
}

/// Says whether a label counts, and else records why not.
pub(super) fn counts(
    rules: &Rules,
    tx: &mut Tx,
    issue: &Issue,
    labeling: &Labeling,
    by_person: bool,
) -> Result<bool> {
    let stranger = format!("that account is not in `{}.people`", issue.item.repo.forge().table());
    let reason = match issue.state {
        _ if !by_person => &stranger,
        IssueState::Closed => "it is closed",
        IssueState::Open if issue.is_draft => "it is a draft; add the label again once it is ready",
        IssueState::Open => return Ok(true),
    };
    for trigger in triggers_for(rules, &issue.item.repo, &labeling.label) {
        skip(rules, tx, trigger, &source_of(issue, labeling), &what(issue, labeling), reason)?;
    }
    Ok(false)
}

/// `has_copy` says whether the ledger had the issue's text before, which only a person's edit changes.
pub(super) fn handle(person: &Requester<'_>, tx: &mut Tx, labeling: &Labeling, has_copy: bool) -> Result<()> {
    let Requester { rules, config, issue, here, .. } = *person;
    let (key, what) = (source_of(issue, labeling), what(issue, labeling));
    let opening = tx.opening(&here.id)?.unwrap_or_default();
    for trigger in triggers_for(rules, &issue.item.repo, &labeling.label) {
        let Ok(agent) = rules.agent(trigger.agent.as_deref().unwrap_or_default()) else { continue };
        if labeling.at_opening
            && summonses_in(config, person.forge, &opening.body, None).iter().any(|it| it.agent == agent.name)
        {
            skip(rules, tx, trigger, &key, &what, "its text mentions the agent, which has that task")?;
            continue;
        }
        let skill = trigger.skill.as_ref().and_then(|skill| agent.skill(skill));
        let only_reads = agent.read_only || skill.is_some_and(|skill| skill.read_only);
        let prepared = start_over::before_request(person, tx, None, only_reads);
        if let Err(refusal) = prepared {
            skip(rules, tx, trigger, &key, &what, &refusal.to_string())?;
            person.report_refusal(tx, Err(refusal))?;
            continue;
        }
        let cause = Cause::Person { name: person.name().to_owned(), said_at: person.said_at };
        let mut firing = firing_in(tx, here, &key, &what, cause)?;
        let kind = if issue.is_pull() { "pull request" } else { "issue" };
        firing.request = format!("Work on this {kind}.");
        firing.guidance = format!("{} has labeled {kind} {} for you.", person.name(), issue.link());
        firing.data = format!("{}\n\n{}", opening.title, opening.body);
        // Any writer can edit anyone's text, and the labeler may have seen another.
        firing.terms.untrusted |= labeling.edited != Edited::No && !has_copy;
        fire(rules, tx, trigger, firing)?;
    }
    Ok(())
}

fn what(issue: &Issue, labeling: &Labeling) -> String {
    format!("{}: {} added the label {}", issue.reference(), labeling.act.by.login, labeling.label)
}
