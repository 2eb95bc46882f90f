//! Tells a turn about its thread: all of it when cold, what is new when resumed, within a size budget.

use std::sync::Arc;

use hopgate_launchers::{Remark, Turn};
use hopgate_ledger::{AuditEntry, Door};
use hopgate_tasks::{Result, rights};

use super::{launch::Launch, service::Turns};
use crate::{
    changes, memory, mirror,
    runtime::Run,
    settings::Agent,
    transcript::{self, is_own},
};

/// `folders` is what to say of the checkout, its environment and the files in `/input`.
pub(super) async fn brief(
    turns: &Turns,
    run: &Run,
    agent: &Agent,
    launch: &Launch,
    folders: &str,
    turn: &mut Turn,
) -> Result<()> {
    let (task, needs) = (&launch.task, agent.runner.needs());
    let (store, config) = (&turns.store, turns.store.config());
    let instruction =
        |name: &String| Some(config.rules.agent(&task.agent).ok()?.skill(name)?.instruction.clone());
    let instruction = task.terms.skill.as_ref().and_then(instruction).unwrap_or_default();
    if !needs.briefing && !needs.history {
        turn.briefing = instruction;
        return Ok(());
    }
    let seen = launch.session.as_ref().map(|(_, seen)| *seen).filter(|_| !needs.history);
    let issue = run.on_forge(mirror::brief(store, task, &launch.thread, seen.is_none())).await;
    let (own, budget) = (task.clone(), config.rules.limits.briefing_size);
    let (said, cut_short) =
        store.read_retrying(move |tx| transcript::for_turn(tx, &own, seen, budget)).await?;

    let mut parts = Vec::new();
    if seen.is_none() && needs.briefing {
        parts.push(introduction(&config.agents, agent, launch));
    }
    if seen.is_none() && needs.briefing && !needs.remote {
        parts.push(Box::pin(memory::recollections(&turns.memory, task, &launch.thread, &turn.request)).await);
    }
    parts.push(store.mask(&issue));
    if needs.history {
        let remark = |entry: AuditEntry| {
            Remark::new(entry.actor.clone(), is_own(&entry, task), entry.said.unwrap_or_default())
        };
        turn.history = said.into_iter().map(remark).collect();
    } else if !said.is_empty() {
        parts.push(transcript::render(&said, cut_short, seen.is_none()));
    }
    if needs.briefing && !needs.remote {
        parts.push(folders.to_owned());
        parts.extend(turn.read_only.then(|| "The workspace is read-only for this request.".to_owned()));
    }
    let reviews = Box::pin(changes::recall_reviews(&turns.changes, run, task, &launch.thread)).await?;
    parts.push(store.mask(&reviews));
    if needs.briefing && !task.terms.lines.is_empty() {
        parts.push("Your answer is also posted at each line that the request names. To say something at one alone, start a paragraph with its `PATH:LINE`.".into());
    }
    parts.extend([instruction, launch.preface(), launch.resume_prompt.clone().unwrap_or_default()]);
    if needs.briefing {
        parts.push(format!(
            "The request, from {}:",
            launch.due().next().map_or(&task.author, |asked| &asked.author)
        ));
    }
    parts.retain(|part| !part.trim().is_empty());
    turn.briefing = parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n");
    Ok(())
}

fn introduction(agents: &[Arc<Agent>], agent: &Agent, launch: &Launch) -> String {
    let (task, needs) = (&launch.task, agent.runner.needs());
    let mut out = format!(
        "You are `{}`, an agent in a thread that people and other agents read. Your answer is posted there.",
        agent.name
    );
    if needs.folders && !needs.remote {
        if launch.thread.repo.is_some() {
            out += " Your working folder is a checkout of the thread's branch. You may commit, and merge or \
                    rebase onto the remote's branches, which are fresh under `origin/`. You cannot push: when you \
                    are done, the gateway pushes your commits, and one more with what you left uncommitted. Give that \
                    one's subject in your answer, on a line that starts with `COMMIT_SUBJECT:`. Your answer also \
                    becomes the pull request's text, so say what you changed and why. If its title no longer fits \
                    the whole change, give a new one on a line that starts with `PULL_TITLE:`.";
        }
        out += " Files that you leave in /output go to your caller, and are attached to your answer in the thread.";
    }
    let reachable = |other: &&Arc<Agent>| {
        other.listed && other.name != agent.name && rights::may_use_agent(&task.terms.caller, &other.name)
    };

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
