//! What the dashboard shows: the queue, agents' health, a thread's chains and spend by day.
//!
//! Each view holds only what its caller may see, and has a fixed largest size.

use std::collections::BTreeMap;

use futures::StreamExt;
use hopgate_ledger::{Caller, Outcome, Scope, State, Task, Tx};
use hopgate_tasks::{
    Error, Result,
    budget::DAY,
    rights::{self, require, visible_task},
    rows::{load_task, load_thread, not_found},
    text, threads,
};

use super::views::{Content, Group, Health, SpendRow, Standing, TaskLine, ThreadLine, View};
use crate::{dispatcher::Dispatcher, streams::Updates};

/// How many running, queued and waiting tasks are listed, each.
const MOST_OPEN: usize = 50;
const MOST_RECENT: u32 = 200;
const MOST_IN_THREAD: u32 = 200;
const MOST_DAYS: u32 = 366;
const OUTCOMES_SHOWN: u32 = 10;
/// This many failures in a row are no longer put down to the tasks.
const FAILING_AFTER: usize = 3;
const LONGEST_TITLE: usize = 200;
const LONGEST_NOTE: usize = 2000;

impl Dispatcher {
    /// The kill switch, the open tasks, the `recent` latest changes, and each agent's health.
    pub async fn overview(&self, caller: &Caller, recent: u32) -> Result<View> {
        require(caller, Scope::Read)?;
        let member = (!rights::is_admin(caller)).then(|| caller.id.clone());
        let mut agents = Vec::from_iter(self.store.config().agents.iter().map(|agent| agent.name.clone()));
        agents.retain(|agent| rights::may_use_agent(caller, agent));
        let view = move |tx: &Tx| {
            let open = tx.open_task_states(member.as_deref())?;
            let group = |belongs: fn(State) -> bool| -> Result<Group> {
                let all = open.iter().filter(|(.., state)| belongs(*state));
                let listed = all.clone().take(MOST_OPEN).map(|(id, ..)| line(tx, &load_task(tx, id)?));
                Ok(Group { tasks: listed.collect::<Result<_>>()?, count: all.count() })
            };
            let latest = load(tx, tx.latest_task_ids(member.as_deref(), MOST_RECENT)?)?;
            let mut settled = latest.iter().filter(|task| task.state.is_settled());
            let mut health = BTreeMap::new();
            for agent in &agents {
                let outcomes = match member {
                    None => tx.latest_outcomes(agent, OUTCOMES_SHOWN)?,
                    // How another client's task went is that client's business.
                    Some(_) => (settled.clone().filter(|task| task.worker == *agent))
                        .filter_map(|task| Some((task.id.clone(), task.outcome?)))
                        .take(OUTCOMES_SHOWN as usize)
                        .collect(),
                };
                let running = open.iter().filter(|(_, by, state)| by == agent && *state == State::Working);
                health.insert(agent.clone(), standing(tx, &outcomes, running.count())?);
            }
            let recent = settled.by_ref().take(recent as usize).map(|task| line(tx, task));
            Ok(View(Content::Overview {
                now: tx.now(),
                paused: tx.paused()?,
                waiting: group(State::is_waiting)?,
                running: group(|state| state == State::Working)?,
                queued: group(|state| state == State::Submitted)?,
                recent: recent.collect::<Result<_>>()?,
                has_more: settled.next().is_some(),
                agents: health,
            }))
        };
        self.store.read(view).await
    }

    /// A task and the newest tasks of its thread. A context id or `OWNER/REPO#N` means that thread's last task.
    pub async fn thread_view(&self, caller: &Caller, name: &str) -> Result<View> {
        require(caller, Scope::Read)?;
        let (caller, name, cap) =
            (caller.clone(), name.trim().to_owned(), self.store.config().rules.limits.hop_cap);
        let view = move |tx: &Tx| {
            let task = match find(tx, &name)? {
                Some(task) if rights::sees(tx, &caller, &task.thread)? => task,
                _ => return Err(not_found("a task or thread named", &name)),
            };
            let thread = load_thread(tx, &task.thread)?;
            let mut tasks = load(tx, tx.latest_thread_task_ids(&thread.id, MOST_IN_THREAD + 1)?)?;
            let issue = thread.item().map(|item| item.to_string());
            let has_more = tasks.len() > MOST_IN_THREAD as usize;
            tasks.truncate(MOST_IN_THREAD as usize);
            Ok(View(Content::Thread {
                now: tx.now(),
                paused: tx.paused()?,
                task: Box::new(line(tx, &task)?),
                tasks: tasks.iter().rev().map(|task| line(tx, task)).collect::<Result<_>>()?,
                has_more,
                thread: ThreadLine {
                    context: thread.context,
                    repo: thread.repo,
                    issue_url: thread.issue_url,
                    issue,
                    hops: thread.hops,
                    cap,
                },
            }))
        };
        self.store.read(view).await
    }

    /// The last `days` days in UTC: each agent's spend for an admin, and its own client's for anyone else.
    pub async fn spend_view(&self, caller: &Caller, days: u32) -> Result<View> {
        require(caller, Scope::Read)?;
        let (kind, names) = if rights::is_admin(caller) {
            ("agent", self.store.config().agents.iter().map(|agent| agent.name.clone()).collect())
        } else {
            ("client", vec![caller.client.clone()])
        };
        let view = move |tx: &Tx| {
            let (today, days) = (tx.now() / DAY, i64::from(days.clamp(1, MOST_DAYS)));
            let mut rows = Vec::new();
            for name in names {
                for (day, total) in tx.daily_totals(&format!("{kind} {name}"), today - days + 1)? {
                    let (turns, tokens, cost) = (total.turns, total.tokens, total.cost_usd);
                    rows.push(SpendRow { name: name.clone(), day, turns, tokens, cost });
                }
            }
            Ok(View(Content::Spend { today, days, rows }))
        };
        self.store.read(view).await
    }

    /// A task's events after the one numbered `after`, stored and then live, to the one that settles it.
    pub async fn replay(&self, caller: &Caller, id: &str, after: u64) -> Result<Updates> {
        require(caller, Scope::Read)?;
        let (caller, task) = (caller.clone(), id.to_owned());
        let position = move |tx: &Tx| Ok((visible_task(tx, &caller, &task)?.state, tx.last_event(&task)?));
        let (state, last) = self.store.read(position).await?;
        if state.is_settled() && after >= last {
            return Ok(futures::stream::empty().boxed());
        }
        Ok(self.streams.follow(id, after.min(last)))
    }
}

fn load(tx: &Tx, ids: Vec<String>) -> Result<Vec<Task>> {
    ids.iter().map(|id| load_task(tx, id)).collect()
}

fn find(tx: &Tx, name: &str) -> Result<Option<Task>> {
    if let Some(task) = tx.task(&name.to_lowercase())? {
        return Ok(Some(task));
    }
    let thread = match threads::find(tx, name) {
        Err(Error::NotFound(_)) => return Ok(None),
        found => found?,
    };
    let mut latest = tx.latest_thread_task_ids(&thread.id, 1)?;
    // A pull request where nobody was asked stands for the thread that made it.
    if latest.is_empty()
        && let Some(item) = thread.item()
        && let Some(origin) = tx.thread_of_pull(&item)?
    {
        latest = tx.latest_thread_task_ids(&origin.id, 1)?;
    }
    Ok(load(tx, latest)?.pop())
}

/// A task as a list shows it. An approval comes whole: a person must see all that they approve.
fn line(tx: &Tx, task: &Task) -> Result<TaskLine> {
    let approval = task.approval.as_deref().map(|id| tx.approval(id)).transpose()?.flatten();
    Ok(TaskLine {
        id: task.id.clone(),
        agent: task.agent.clone(),
        worker: task.worker.clone(),
        author: task.author.clone(),
        door: task.door.to_string(),
        parent: task.parent.clone(),
        hop: task.hop,
        state: task.state,
        outcome: task.outcome,
        canceling: task.canceling,
        note: text::cut(&task.note, LONGEST_NOTE),
        spent: task.spent,
        created_at: task.created_at,
        updated_at: task.updated_at,
        title: tx.short_request(&task.id)?.map(|request| text::line(&request, LONGEST_TITLE)),
        context: load_thread(tx, &task.thread)?.context,
        approval: approval.filter(|approval| approval.answer.is_none()),
    })
}

/// How an agent is doing, by its latest outcomes, latest first.
fn standing(tx: &Tx, outcomes: &[(String, Outcome)], running: usize) -> Result<Standing> {
    let health = health(outcomes.iter().map(|(_, outcome)| *outcome));
    let failure = outcomes.iter().find(|(_, outcome)| blames_agent(*outcome) && health != Health::Healthy);
    Ok(Standing {
        health,
        running,
        outcomes: outcomes.iter().map(|(_, outcome)| *outcome).collect(),
        failure: failure.map(|(id, _)| line(tx, &load_task(tx, id)?)).transpose()?,
    })
}

/// A cancel, a refusal, a repository's set-up or a restart of the gateway says nothing about the agent.
fn blames_agent(outcome: Outcome) -> bool {
    outcome.state() == State::Failed && !matches!(outcome, Outcome::Interrupted | Outcome::Environment)
}

fn health(latest_first: impl Iterator<Item = Outcome>) -> Health {
    let telling =
        Vec::from_iter(latest_first.filter(|&outcome| outcome == Outcome::Ok || blames_agent(outcome)));
    let failures = telling.iter().take_while(|&&outcome| outcome != Outcome::Ok).count();
    match telling.first() {
        None => Health::Unknown,
        Some(Outcome::Ok) => Health::Healthy,
        // The next task would fail the same way.
        Some(Outcome::Login | Outcome::Quota | Outcome::Sandbox) => Health::Failing,
        Some(_) if failures >= FAILING_AFTER => Health::Failing,
        Some(_) => Health::Unsteady,
    }
}

#[cfg(test)]
mod tests {
    use super::{Health, Outcome::*, health};

    #[test]
    fn health_follows_the_outcomes_that_are_the_agents_doing() {
        for (latest_first, expected) in [
            (&[Canceled, Denied, Interrupted][..], Health::Unknown),
            (&[Canceled, Ok, Login], Health::Healthy),
            (&[Error, Timeout, Ok, Error], Health::Unsteady),
            (&[Error, Budget, Timeout, Limit], Health::Failing),
            (&[Login, Ok], Health::Failing),
        ] {
            assert_eq!(health(latest_first.iter().copied()), expected, "{latest_first:?}");
        }
    }
}
