//! Records what somebody has written, and runs its commands and summonses.

use hopgate_forge_mirror::{Command, MentionOptions, commands};
use hopgate_ledger::{AuditEntry, AuditKind, Outcome, Tx};
use hopgate_tasks::{Request, Result, admission, lifecycle::LONGEST_SAID, text};
use serde::Serialize;
use serde_json::json;

use super::{commands::run_command, hint, mention::Mention, requester::Requester, review_trigger};
use crate::mirror::{
    comment_record::CommentAction,
    said::{Kind, Part, Said},
    summons::{commands_among, summonses_among},
};

/// How many line comments of one request get an answer in their place.
const MOST_LINES: usize = 50;

/// The audit's detail of a text that was read. One that is a comment is read back as a `CommentRecord`.
#[derive(Serialize)]
struct TextRecord<'a> {
    did: CommentAction,
    source: &'a str,
    issue: Option<u64>,
    comment: Option<u64>,
    digest: String,
}

pub(super) fn handle(requester: &Requester<'_>, tx: &mut Tx, said: &Said) -> Result<()> {
    let (mut mentions, mut found_commands) = (Vec::new(), Vec::new());
    let unlisted = unlisted_workflows(requester, tx)?;
    for part in &said.parts {
        let words = requester.rules.masker.mask(&part.text);
        // On GitLab a line comment arrives alone, and again with the request for changes that follows it.
        if !tx.mark_processed(&part.source, &words)? && said.kind == Kind::Review {
            continue;
        }
        if said.kind != Kind::Opening && !words.trim().is_empty() {
            record(requester, tx, part, &words)?;
        }
        for summons in
            summonses_among(requester.config, requester.forge, &unlisted, &words, said.speaker.agent())
        {
            add(&mut mentions, summons.agent, &summons.task, part, said.speaker.is_person());
        }
        found_commands.extend(commands_among(requester.config, requester.forge, &unlisted, &words));
    }

    if said.speaker.is_person() {
        let mut asking = tx.open_thread_tasks(requester.thread)?;
        asking.retain(|task| task.outcome == Some(Outcome::Question) && task.shown_in() == requester.here.id);
        admission::reset_hops(tx, requester.thread, requester.said_at)?;
        for command in &found_commands {
            let done = run_command(requester, tx, command);
            requester.report_refusal(tx, done)?;
        }
        let is_feedback = review_trigger::handle(requester, tx, said, &mut mentions)?;
        if mentions.is_empty() && found_commands.is_empty() && !is_feedback {
            match (asking.as_slice(), said.kind) {
                // With one question open, a person's next words to nobody in particular are its answer.
                ([only], Kind::Comment)
                    if !said.text().starts_with('@') && commands(&said.text()).is_empty() =>
                {
                    mentions.push(Request::new(&only.agent, said.text()).into());
                }
                _ => said.parts.iter().try_for_each(|part| hint::give(requester, tx, &part.text))?,
            }
        }
    } else {
        review_trigger::handle(requester, tx, said, &mut mentions)?;
    }
    if said.speaker.agent().is_some() {
        // An agent controls nothing, but it may add to a task as it may ask for one: as a hop.
        for command in found_commands.iter().filter(|command| matches!(command, Command::Steer(_))) {
            let done = run_command(requester, tx, command);
            requester.report_refusal(tx, done)?;
        }
    }
    for mut mention in mentions {
        let open = tx.open_thread_tasks(requester.thread)?;
        let asked = open.into_iter().find(|task| {
            task.outcome == Some(Outcome::Question)
                && [&task.agent, &task.worker].contains(&&mention.request.agent)
        });
        mention.request.task = asked.map(|task| task.id);
        requester.summon(tx, &said.source, mention)?;
    }
    Ok(())
}

/// The loop that `hopgate loop` runs is summoned only where it has run.
fn unlisted_workflows(requester: &Requester<'_>, tx: &Tx) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for agent in requester.rules.agents.iter().filter(|agent| !agent.listed && requester.speaker.is_person())
    {
        let run = tx.latest_workflow_run::<serde::de::IgnoredAny>(requester.thread, &agent.name)?;
        names.extend(run.map(|_| agent.name.clone()));
    }
    Ok(names)
}

/// All that one text asks of one agent is one task.
fn add(mentions: &mut Vec<Mention>, agent: String, task: &str, part: &Part, is_person: bool) {
    let mut options = MentionOptions::default();
    let task = match (if is_person { options.take(task) } else { task }, &options.skill) {
        ("", Some(skill)) => format!("{}Use your skill `{skill}` on this.", part.lead),
        (task, _) => format!("{}{task}", part.lead),
    };
    if !mentions.iter().any(|known| known.request.agent == agent) {
        mentions.push(Request::new(&agent, "").into());
    }
    let Some(Mention { request, base, lines, .. }) = mentions.iter_mut().find(|it| it.request.agent == agent)
    else {
        return;
    };
    request.text = format!("{}\n\n{task}", request.text).trim().to_owned();
    (request.skill, request.model) =
        (request.skill.take().or(options.skill), request.model.take().or(options.model));
    *base = base.take().or(options.base);
    lines.extend(part.line.clone().filter(|line| lines.len() < MOST_LINES && !lines.contains(line)));
}

/// The pull request's own audit vouches for the comment, and the thread that does the work gets its words too.
fn record(requester: &Requester<'_>, tx: &mut Tx, part: &Part, words: &str) -> Result<()> {
    let (here, by) = (requester.here, requester.name());
    let detail = json!(TextRecord {
        did: CommentAction::Read,
        source: &part.source,
        issue: here.issue,
        comment: part.comment,
        digest: text::digest([words])
    });
    let copy = format!("{}{}", part.lead, text::cut(words, LONGEST_SAID));
    if here.id != requester.thread {
        let detail = json!({ "did": "read on the pull request", "pull": here.issue, "source": part.source });
        let copy = format!("(On pull request {}) {copy}", requester.issue.link());
        tx.audit(AuditEntry::new(requester.thread, AuditKind::Comment, by, &detail).saying(Some(copy)))?;
    }
    tx.audit(AuditEntry::new(&here.id, AuditKind::Comment, by, &detail).saying(Some(copy)))?;
    Ok(())
}
