//! What the dashboard shows: the queue, agents' health, a thread's chains and spend by day.
//!
//! Each view holds only what its caller may see, and has a fixed largest size.

use std::collections::{BTreeMap, HashSet};

use futures::StreamExt;
use hopgate_ledger::{Caller, Door, OpenTask, Outcome, Scope, State, Task, Tx};
use hopgate_tasks::{
    Error, Result,
    budget::DAY,
    names,
    rights::{self, require, visible_task},
    rows::{load_task, load_thread, not_found},
};

use super::{
    admin::require_operator,
    decisions,
    lines::Lines,
    open_tasks::Sorted,
    status,
    views::{
        Action, Content, Cost, Counts, Frame, Health, Page, Recent, SpendRow, Standing, ThreadLine, View,
    },
};
use crate::{dispatcher::Dispatcher, streams::Updates};

/// How many tasks a page of each list holds.
const WAITING_PAGE: usize = 5;
const QUEUE_PAGE: usize = 20;
const MOST_RECENT: u32 = 200;
const MOST_IN_THREAD: u32 = 200;
const MOST_DAYS: u32 = 366;
const OUTCOMES_SHOWN: u32 = 10;
/// This many failures in a row are no longer put down to the tasks.
const FAILING_AFTER: usize = 3;

impl Dispatcher {
    /// The kill switch, the first open tasks, the `recent` tasks that ended last, and each agent's health.
    pub async fn overview(&self, caller: &Caller, recent: u32) -> Result<View> {
        self.overview_from(caller, recent, 0, 0, None).await
    }

    /// Like [`Dispatcher::overview`], with later pages. It passes over so many `waiting` tasks and so many in the
    /// `queue`, and the ended ones begin after the task whose `updated_at` and id are `before`.
    pub async fn overview_from(
        &self,
        caller: &Caller,
        recent: u32,
        waiting: usize,
        queue: usize,
        before: Option<(i64, String)>,
    ) -> Result<View> {
        require(caller, Scope::Read)?;
        let (caller, config, recent) = (caller.clone(), self.store.config(), recent.min(MOST_RECENT));
        let view = move |tx: &Tx| {
            let member = (!rights::is_admin(&caller)).then_some(caller.id.as_str());
            let mut lines = Lines::new(tx, &config.rules, &caller);
            let open = tx.open_task_rows(member)?;
            let open = Sorted::new(&open);
            // How another client's task went is that client's business.
            let own =
                member.map(|_| load(tx, tx.settled_task_ids(member, None, MOST_RECENT)?.0)).transpose()?;
            let mut agents = BTreeMap::new();
            for agent in config.agents.iter().map(|agent| &agent.name) {
                let outcomes = match &own {
                    _ if !rights::may_use_agent(&caller, agent) => continue,
                    None => tx.latest_outcomes(agent, OUTCOMES_SHOWN)?,
                    Some(own) => (own.iter().filter(|task| task.worker == *agent))
                        .filter_map(|task| Some((task.id.clone(), task.outcome?)))
                        .take(OUTCOMES_SHOWN as usize)
                        .collect(),
                };
                let running = open.running.iter().filter(|task| task.worker == *agent).count();
                agents.insert(agent.clone(), standing(&mut lines, &outcomes, running)?);
            }
            let (ended, count) = tx.settled_task_ids(member, before, recent + 1)?;
            let tasks = ended.iter().take(recent as usize).map(|id| lines.load(id)).collect::<Result<_>>()?;
            Ok(View(Content::Overview {
                frame: frame(tx, &caller, &open)?,
                counts: Counts {
                    waiting: open.waiting.len(),
                    running: open.running.len(),
                    queued: open.queued.len(),
                },
                waiting: page(&mut lines, &open.waiting, waiting, WAITING_PAGE)?,
                queue: page(&mut lines, &[open.running, open.queued].concat(), queue, QUEUE_PAGE)?,
                recent: Recent { tasks, count, has_more: ended.len() > recent as usize },
                agents,
                undelivered: member.is_none().then(|| status::undelivered(tx)).transpose()?,
            }))
        };
        self.store.read(view).await
    }

    /// A task and the newest tasks of its thread. A context id or `OWNER/REPO#N` means that thread's current task.
    pub async fn thread_view(&self, caller: &Caller, name: &str) -> Result<View> {
        require(caller, Scope::Read)?;
        let (caller, name, config) = (caller.clone(), self.spell(name.trim()), self.store.config());
        let view = move |tx: &Tx| {
            let task = match names::task(tx, &caller, &name) {
                Err(Error::NotFound(_)) => return Err(not_found("a task or thread named", &name)),
                found => found?,
            };
            let thread = load_thread(tx, &task.thread)?;
            let mut tasks = load(tx, tx.latest_thread_task_ids(&thread.id, MOST_IN_THREAD + 1)?)?;
            let (issue, repo) = (thread.reference(), thread.repository().map(|repo| repo.to_string()));
            let has_more = tasks.len() > MOST_IN_THREAD as usize;
            tasks.truncate(MOST_IN_THREAD as usize);
            let mut lines = Lines::new(tx, &config.rules, &caller);
            let open = if rights::is_admin(&caller) { tx.open_task_rows(None)? } else { Vec::new() };
            let is_workflow = |name: &str| config.rules.is_workflow(name);
            Ok(View(Content::Thread {
                frame: frame(tx, &caller, &Sorted::new(&open))?,
                tasks: tasks.iter().rev().map(|task| lines.of(task)).collect::<Result<_>>()?,
                task: Box::new(lines.of(&task)?),
                decisions: decisions::about(tx, &task)?,
                has_more,
                thread: ThreadLine {
                    context: thread.context,
                    repo,
                    issue_url: thread.issue_url,
                    issue,
                    hops: thread.hops,
                    cap: config.rules.limits.hop_cap,
                    cost: cost(&tasks, is_workflow),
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

pub(super) fn frame(tx: &Tx, caller: &Caller, open: &Sorted) -> Result<Frame> {
    let is_admin = rights::is_admin(caller);
    let actions = Action::those([
        (Action::Send, require(caller, Scope::Execute).is_ok()),
        (Action::Pause, is_admin),
        (Action::Resume, require_operator(caller).is_ok()),
        (Action::Environments, is_admin),
        (Action::Triggers, is_admin),
    ]);
    Ok(Frame {
        now: tx.now(),
        paused: tx.paused()?,
        actions,
        cancelable: is_admin.then(|| open.cancelable()),
    })
}

/// The page that begins at `from`, or the last one if the list has shrunk since.
fn page(lines: &mut Lines, list: &[&OpenTask], from: usize, size: usize) -> Result<Page> {
    let from = from.min(list.len().saturating_sub(1) / size * size);
    let tasks = list.iter().skip(from).take(size).map(|task| lines.load(&task.id));
    Ok(Page { tasks: tasks.collect::<Result<_>>()?, from, size, count: list.len() })
}

/// A workflow spends nothing but its steps, which are tasks of the thread too.
fn cost(tasks: &[Task], is_workflow: impl Fn(&str) -> bool) -> Cost {
    let steps = tasks.iter().filter(|task| task.door == Door::Step);
    let has_steps: HashSet<_> = steps.filter_map(|step| step.parent.as_ref()).collect();
    let own = tasks.iter().filter(|task| !has_steps.contains(&task.id) && !is_workflow(&task.worker));
    let spent = own.map(|task| task.spent);
    Cost {
        usd: spent.clone().filter_map(|spent| spent.cost_usd).reduce(|sum, cost| sum + cost),
        unknown: spent
            .filter(|spent| (spent.turns > 0 && spent.cost_usd.is_none()) || spent.estimated_usd.is_some())
            .count(),
    }
}

/// How an agent is doing, by its latest outcomes, latest first.
fn standing(lines: &mut Lines, outcomes: &[(String, Outcome)], running: usize) -> Result<Standing> {
    let health = health(outcomes.iter().map(|(_, outcome)| *outcome));
    let failure = outcomes.iter().find(|(_, outcome)| blames_agent(*outcome) && health != Health::Healthy);
    Ok(Standing {
        health,
        running,
        outcomes: outcomes.iter().map(|(_, outcome)| *outcome).collect(),
        failure: failure.map(|(id, _)| lines.load(id)).transpose()?,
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
    use hopgate_ledger::Spent;

    use super::{Cost, Door, Health, Outcome::*, Task, cost, health};

    #[test]
    fn a_threads_cost_counts_a_step_once_and_names_what_it_lacks() {
        let task = |id: &str, door, turns, usd| {
            let mut task = Task::default();
            (task.id, task.worker, task.door) = (id.into(), id.into(), door);
            (task.parent, task.spent) = (Some("removed".into()), Spent::tokens(0, 0, 0, usd));
            task.spent.turns = turns;
            task
        };
        let tasks = [
            task("removed", Door::A2a, 1, Some(0.5)),
            task("resumed", Door::A2a, 1, Some(0.5)),
            task("priced", Door::Step, 1, Some(0.5)),
            task("unpriced", Door::Step, 1, None),
            task("queued", Door::A2a, 0, None),
            task("plain", Door::A2a, 1, Some(0.25)),
        ];
        assert_eq!(cost(&tasks, |name| name == "resumed"), Cost { usd: Some(0.75), unknown: 1 });
    }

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
