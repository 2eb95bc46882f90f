//! Tells a turn about its thread: all of it when cold, what is new when resumed, within a size budget.

use std::sync::Arc;

use hopgate_launchers::{Remark, Turn};
use hopgate_ledger::{AuditKind, Tx};

use super::prepare::Launch;
use crate::{Agent, AuditEntry, Door, Task, Thread, core::Core, error::Result, forge, rights, text};

/// `folders` is what to say of the checkout, its environment and the files in `/input`.
pub(super) async fn brief(
    core: &Arc<Core>,
    agent: &Agent,
    launch: &Launch,
    folders: &str,
    turn: &mut Turn,
) -> Result<()> {
    let (task, needs) = (&launch.task, agent.runner.needs());
    let instruction = |name: &String| Some(core.agent(&task.agent).ok()?.skill(name)?.instruction.clone());
    let instruction = task.terms.skill.as_ref().and_then(instruction).unwrap_or_default();
    if !needs.briefing && !needs.history {
        turn.briefing = instruction;
        return Ok(());
    }
    let seen = launch.session.as_ref().map(|(_, seen)| *seen).filter(|_| !needs.history);
    let issue = forge::brief(core, &launch.thread, seen.is_none()).await;
    let (own, budget) = (task.clone(), core.limits.briefing_size);
    let (said, cut_short) = core.read_retrying(move |tx| said_in_thread(tx, &own, seen, budget)).await?;

    let mut parts = Vec::new();
    if seen.is_none() && needs.briefing {
        parts.push(introduction(core, agent, launch));
    }
    if seen.is_none() && needs.briefing && !needs.remote {
        parts.push(crate::memory::recollections(core, task, &launch.thread, &turn.request).await);
    }
    parts.push(core.masker.mask(&issue));
    if needs.history {
        let remark = |entry: AuditEntry| {
            Remark::new(entry.actor.clone(), is_own(&entry, task), entry.said.unwrap_or_default())
        };
        turn.history = said.into_iter().map(remark).collect();
    } else if !said.is_empty() {
        parts.push(transcript(&said, cut_short, seen.is_none()));
    }
    if needs.briefing && !needs.remote {
        parts.push(folders.to_owned());
        parts.extend(turn.read_only.then(|| "The workspace is read-only for this request.".to_owned()));
    }
    parts.extend([instruction, launch.news.clone().unwrap_or_default()]);
    if needs.briefing {
        parts.push(format!(
            "The request, from {}:",
            launch.requests.last().map_or(&task.author, |asked| &asked.author)
        ));
    }
    parts.retain(|part| !part.trim().is_empty());
    turn.briefing = parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n");
    Ok(())
}

/// The issue and all that was said, for an agent that asks.
pub(crate) async fn read_thread(core: &Arc<Core>, thread: &Thread, budget: usize) -> Result<String> {
    let issue = forge::brief(core, thread, true).await;
    let mut reader = Task::default();
    (reader.thread, reader.audit_seq) = (thread.id.clone(), u64::MAX);
    let (said, cut_short) = core.read_retrying(move |tx| said_in_thread(tx, &reader, None, budget)).await?;
    Ok(format!("{issue}\n\n{}", transcript(&said, cut_short, true)).trim().into())
}

fn is_own(entry: &AuditEntry, task: &Task) -> bool {
    entry.is(AuditKind::Reply) && entry.actor == task.worker
}

/// What was said, oldest first, and whether the budget left some out.
fn said_in_thread(
    tx: &Tx,
    task: &Task,
    seen: Option<u64>,
    mut budget: usize,
) -> Result<(Vec<AuditEntry>, bool)> {
    let (mut said, mut cut_short) = (Vec::new(), false);
    tx.each_said(&task.thread, seen.unwrap_or(0), |entry| {
        // A later request gets its own turn, and must not be carried out in this one too.
        let later_request = entry.seq >= task.audit_seq && !entry.is(AuditKind::Reply);
        // Steps that run side by side answer on their own.
        let other_step = task.terms.seat.is_some() && entry.seq >= task.audit_seq;
        if later_request || other_step || (seen.is_some() && is_own(&entry, task)) {
            return true;
        }
        let size = entry.said.as_ref().map_or(0, String::len) + entry.actor.len();
        cut_short = size > budget;
        if !cut_short {
            budget -= size;
            said.push(entry);
        }
        !cut_short
    })?;
    said.reverse();
    Ok((said, cut_short))
}

fn transcript(said: &[AuditEntry], cut_short: bool, cold: bool) -> String {
    let mut out =
        String::from(if cold { "The thread so far" } else { "New in the thread since your last turn" });
    out += if cut_short { ", without its oldest part:\n" } else { ":\n" };
    for entry in said {
        out += &format!(
            "\n{} wrote:\n{}",
            text::line(&entry.actor, 100),
            text::quote(entry.said.as_deref().unwrap_or_default())
        );
    }
    out
}

fn introduction(core: &Core, agent: &Agent, launch: &Launch) -> String {
    let (task, needs) = (&launch.task, agent.runner.needs());
    let mut out = format!(
        "You are `{}`, an agent in a thread that people and other agents read. Your answer is posted there.",
        agent.name
    );
    if needs.folders && !needs.remote {
        if launch.thread.repo.is_some() {
            out += " Your working folder is a checkout of the thread's branch. You may commit, and merge or \
                    rebase onto the remote's branches, which are fresh under `origin/`. You cannot push: when you \
                    are done, the gateway pushes your commits, and one more with what you left uncommitted.";
        }
        out += " Files that you leave in /output go to your caller, and are attached to your answer in the thread.";
    }
    let reachable = |other: &&Arc<Agent>| {
        other.listed && other.name != agent.name && rights::may_use_agent(&task.terms.caller, &other.name)
    };
    let agents = core.agents();
    let others: Vec<_> = agents.iter().filter(reachable).map(|other| &*other.name).collect();
    if agent.may_summon && task.door != Door::Step && !others.is_empty() {
        out += &format!(
            " To hand work to another agent, and only when that is needed, start a line of your answer with an @ sign \
             and its name, and write the task after it. The others are: {}.",
            others.join(", ")
        );
    }
    out
}
