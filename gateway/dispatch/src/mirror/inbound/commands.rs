//! Does what a person's `/hopgate` command says, within the thread where it stands.

use hopgate_forge_mirror::{Command, render::code};
use hopgate_ledger::{Answer, Approval, Door, Scope, State, Task, Tx};
use hopgate_tasks::{
    Error, Result, Rules, approvals, control,
    names::{self, task_in},
    rights,
    rows::{load_thread, not_found},
};

use super::{
    hint, requester::Requester, start_over, steering, suggestions::request_apply, update::request_update,
};
use crate::mirror::{outgoing::state_of, triggers::vouch};

const MOST_LISTED: usize = 30;

pub(super) fn run_command(person: &Requester<'_>, tx: &mut Tx, command: &Command) -> Result<()> {
    let (rules, thread, by) = (person.rules, person.thread, person.name());
    let nothing = |what: &str| Err(Error::WrongState(format!("this thread has no task {what}")));
    match command {
        Command::Continue if vouch(rules, tx, person.here)? => {
            control::release(rules, tx, thread, by)?;
            person.tell(tx, "Triggers now act on this pull request, and on what is pushed to it later.")
        }
        Command::Continue if control::release(rules, tx, thread, by)?.is_empty() => {
            person.tell(tx, "The hop count is reset. This thread has no task that is held.")
        }
        Command::Continue => Ok(()),
        Command::Cancel(named) => {
            rights::require(person.caller, Scope::Write)?;
            let tasks = match named {
                Some(id) => vec![task_in(tx, thread, &person.config.forges.spell(id))?],
                None => tx.open_thread_tasks(thread)?,
            };
            if tasks.is_empty() {
                return nothing("to cancel");
            }
            tasks.iter().try_for_each(|task| control::cancel(rules, tx, &task.id, by).map(drop))
        }
        Command::Retry(named) => {
            let task = match named {
                Some(id) => Some(task_in(tx, thread, &person.config.forges.spell(id))?),
                None => last_unfinished(tx.thread_tasks(thread)?),
            };
            let Some(task) = task else {
                return nothing("that ended unfinished; to run another again, add its id");
            };
            let origin = person.origin(tx)?;
            control::retry(rules, tx, &task, Door::Forge, origin).map(drop)
        }
        Command::Update(words) => request_update(person, tx, words),
        Command::Apply(numbers) => request_apply(person, tx, numbers),
        Command::Steer(words) => steering::steer(person, tx, words),
        Command::Handoff(agent, id) => steering::hand_over(person, tx, agent, id.as_deref()),
        Command::Restart => start_over::on_command(person, tx),
        Command::Approve(id) => answer(person, tx, id, Answer::Approved),
        Command::Deny(id) => answer(person, tx, id, Answer::Denied),
        Command::Status => {
            let overview = overview(rules, tx, thread)?;
            person.tell(tx, &overview)
        }
        Command::Unknown(line) => person.tell(tx, &(help(line) + &hint::on_agents(person, line))),
        // Only a command that is newer than this crate.
        _ => person.tell(tx, &help("That")),
    }
}

fn help(line: &str) -> String {
    format!(
        "{} is not a command. These are: `/hopgate continue`, `/hopgate cancel [TASK]`, `/hopgate retry [TASK]`, \
         `/hopgate approve [ID]`, `/hopgate deny [ID]`, `/hopgate steer TEXT`, `/hopgate handoff AGENT`, \
         `/hopgate update`, `/hopgate apply [FINDING…]`, `/hopgate restart` and `/hopgate status`.",
        code(line)
    )
}

/// The latest task that ended badly and whose agent has not been asked again since.
fn last_unfinished(tasks: Vec<Task>) -> Option<Task> {
    let mut asked_since = Vec::new();
    tasks.into_iter().rev().filter(|task| task.door != Door::Step).find(|task| {
        let is_latest = !asked_since.contains(&task.agent);
        asked_since.push(task.agent.clone());
        is_latest && task.state.is_settled() && task.state != State::Completed
    })
}

fn answer(person: &Requester<'_>, tx: &mut Tx, id: &str, said: Answer) -> Result<()> {
    let is_here = |approval: &Approval| {
        Ok(approval.thread == person.thread || is_pull_of(tx, &person.here.id, &approval.thread)?)
    };
    let id = if id.is_empty() {
        only_open(tx, person.said_at, is_here)?
    } else {
        names::approval(tx, id, is_here)?.ok_or_else(|| not_found("in this thread, approval", id))?.id
    };
    approvals::answer(person.rules, tx, &id, said, person.name()).map(drop)
}

/// An answer that names no approval is never taken for one that was asked for after it was written.
fn only_open(tx: &Tx, said_at: Option<i64>, is_here: impl Fn(&Approval) -> Result<bool>) -> Result<String> {
    let mut ids = Vec::new();
    for open in tx.open_approvals()? {
        if is_here(&open)? && said_at.is_none_or(|time| open.created_at <= time) {
            ids.push(open.id);
        }
    }
    match ids.as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(Error::WrongState("this thread had no open approval".into())),
        _ => Err(Error::Invalid(format!("several approvals are open, so add one's id: {}", ids.join(", ")))),
    }
}

/// A merge is asked for in the thread that made the change, and people answer where they review it.
fn is_pull_of(tx: &Tx, thread: &str, origin: &str) -> Result<bool> {
    let here = load_thread(tx, thread)?;
    Ok(here.is_pull
        && here.repository() == load_thread(tx, origin)?.repository()
        && here.issue == tx.pull_of(origin)?)
}

fn overview(rules: &Rules, tx: &Tx, thread: &str) -> Result<String> {
    let tasks = tx.thread_tasks(thread)?;
    let hops = load_thread(tx, thread)?.hops;
    let mut out = format!("Hops since a person last spoke: {hops} of {}.", rules.limits.hop_cap);
    if tx.paused()? {
        out += " The gateway is paused.";
    }
    let older = tasks.len().saturating_sub(MOST_LISTED);
    match (tasks.len(), older) {
        (0, _) => return Ok(out + " This thread has no task."),
        (all, 1..) => out += &format!(" These are the last {MOST_LISTED} of {all} tasks."),
        _ => {}
    }
    out += "\n\n| task | agent | hop | state |\n|---|---|---|---|\n";
    for task in tasks.iter().skip(older) {
        let approval = task.approval.as_ref().map(|id| format!(" `{id}`")).unwrap_or_default();
        out +=
            &format!("| `{}` | {} | {} | {}{approval} |\n", task.id, task.worker, task.hop, state_of(task));
    }
    Ok(out)
}
