//! Reads what the tasks of a period have used.
//!
//! Invariant: the cost depends on how many tasks the reader has in the period, and not on how many are stored. Settled
//! tasks are found through the reader's `listings`, so a report has the tasks that the same reader can list.

use std::ops::Range;

use hopgate_refs::{ForgeName, Repository};

use crate::{
    error::{Error, Result},
    listing::reader,
    opened_pulls::PullStatus,
    spent::Spent,
    sql::{Row, params},
    task::Task,
    thread::Thread,
    tx::Tx,
};

macro_rules! select_usage {
    ($rest:literal) => {
        concat!(
            "SELECT t.id, t.updated_at, t.agent, t.worker, t.spent, t.terms, t.next, h.forge, h.repo, \
             (SELECT string_agg(p.state, ' ') FROM opened_pulls p WHERE p.task = t.id) FROM ",
            $rest
        )
    };
}

/// As in `SETTLED`. With so few rows at a time, PostgreSQL looks each task up and never reads the whole table.
const PAGE: usize = 500;
// SQLite keeps the order of a `CROSS JOIN`.
const SETTLED: &str = select_usage!(
    "(SELECT at, task FROM listings WHERE reader = $1 AND agent = $2 AND state = $3 AND (at, task) > ($4, $5) \
     AND at < $6 ORDER BY at, task LIMIT 500) AS l CROSS JOIN tasks t CROSS JOIN threads h \
     WHERE t.id = l.task AND h.id = t.thread ORDER BY l.at, l.task"
);
const OPEN: &str = select_usage!(
    "tasks t CROSS JOIN threads h WHERE t.settled_at IS NULL AND t.updated_at >= $2 AND t.updated_at < $3 \
     AND h.id = t.thread AND ($1 = '*' OR (SELECT COUNT(*) FROM members m WHERE m.thread = t.thread \
     AND '@' || m.caller = $1) > 0) ORDER BY t.id"
);

/// What one task has used, and what came of it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskUsage {
    /// When its state last changed.
    pub at: i64,
    /// The client whose budget it spent.
    pub client: String,
    /// Its thread's repository.
    pub repository: Option<Repository>,
    /// One for each agent that worked on it, in order, or else one for the agent that was to.
    pub shares: Vec<Share>,
    /// The pull requests that it opened.
    pub pulls: Vec<PullStatus>,
}

/// One agent's part of a task.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Share {
    /// The agent.
    pub agent: String,
    /// The model that was named, or else the one that was used most.
    pub model: Option<String>,
    /// What its turns used.
    pub spent: Spent,
    /// Whether `spent` has the whole cost of every turn.
    pub is_priced: bool,
}

impl Tx<'_> {
    /// How many tasks settled in a period. With a `member`, only those of that caller's threads.
    pub fn count_settled(&self, member: Option<&str>, period: Range<i64>) -> Result<u64> {
        let reader = reader(member);
        self.listing_groups(&reader)?.iter().try_fold(0, |sum, (agent, state, _)| {
            let since = |time| self.count_filed_since(&reader, agent, *state, time);
            Ok(sum + since(period.start)?.saturating_sub(since(period.end)?))
        })
    }

    /// Visits each task whose state last changed in a period. With a `member`, only those of that caller's threads.
    pub fn each_usage(
        &self,
        member: Option<&str>,
        period: Range<i64>,
        mut visit: impl FnMut(TaskUsage),
    ) -> Result<()> {
        let reader = reader(member);
        self.each(OPEN, params![reader, period.start, period.end], |row| {
            visit(read(row)?.1);
            Ok(true)
        })?;
        for (agent, state, _) in self.listing_groups(&reader)? {
            let (word, mut after): (&str, _) = (state.into(), (period.start, String::new()));
            loop {
                let page =
                    self.all(SETTLED, params![reader, agent, word, after.0, after.1, period.end], read)?;
                let next = page.get(PAGE - 1).map(|(id, last)| (last.at, id.clone()));
                page.into_iter().for_each(|(_, usage)| visit(usage));
                let Some(next) = next else { break };
                after = next;
            }
        }
        Ok(())
    }
}

/// With the task's id.
fn read(row: &mut Row) -> Result<(String, TaskUsage)> {
    let task = Task {
        id: row.get()?,
        updated_at: row.get()?,
        agent: row.get()?,
        worker: row.get()?,
        spent: row.json()?,
        terms: row.json()?,
        next: row.json()?,
        ..Task::default()
    };
    let thread =
        Thread { forge: ForgeName::stored(&row.get::<String>()?), repo: row.get()?, ..Thread::default() };
    let status = |word: &str| word.parse().map_err(|_| Error::Corrupt(format!("unknown word `{word}`")));
    let pulls = row.get::<Option<String>>()?.unwrap_or_default();
    let usage = TaskUsage {
        at: task.updated_at,
        repository: thread.repository(),
        shares: shares(&task),
        pulls: pulls.split_whitespace().map(status).collect::<Result<_>>()?,
        client: task.terms.caller.client,
    };
    Ok((task.id, usage))
}

fn shares(task: &Task) -> Vec<Share> {
    // An earlier version stored only the model that the request named.
    let asked = |agent: &String| task.terms.model.clone().filter(|_| *agent == task.agent);
    let earlier = task.next.earlier.iter().map(|stint| (&stint.agent, &stint.model, stint.spent));
    let (mut shares, mut turns) = (Vec::new(), 0);
    for (agent, model, spent) in earlier.chain([(&task.worker, &task.next.model, task.spent_by_worker())]) {
        let own_turns = turns + 1..=turns + spent.turns;
        turns += spent.turns;
        let has_gap =
            spent.estimated_usd.is_some() || task.next.unpriced.iter().any(|turn| own_turns.contains(turn));
        let is_priced = spent.turns == 0 || (spent.cost_usd.is_some() && !has_gap);
        shares.push(Share {
            agent: agent.clone(),
            model: model.clone().or_else(|| asked(agent)),
            spent,
            is_priced,
        });
    }
    if turns == 0 {
        shares.drain(..task.next.earlier.len());
    } else {
        shares.retain(|share| share.spent.turns > 0);
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{in_memory::InMemory, task::State};

    #[test]
    fn no_query_reads_tasks_outside_its_period() -> Result<()> {
        InMemory::new()?.write(|tx| {
            for (sql, way) in [(SETTLED, "state=? AND (at,task)>(?,?) AND at<?)"), (OPEN, "tasks_open")] {
                let explain = format!("EXPLAIN QUERY PLAN {sql}");
                let steps = tx.all(&explain, params!["", "", "", 0_u32, "", 0_u32], |row| {
                    (0..3).try_for_each(|_| row.count().map(drop))?;
                    row.get::<String>()
                })?;
                let is_scan =
                    |step: &String| step.starts_with("SCAN") && step != "SCAN l" && !step.contains(way);
                assert!(steps.concat().contains(way) && !steps.iter().any(is_scan), "{steps:#?}");
            }
            Ok(())
        })
    }

    #[test]
    fn each_task_of_a_period_is_visited_once_also_where_a_page_ends_among_equal_times() -> Result<()> {
        InMemory::new()?.write(|tx| {
            tx.save_thread(&Thread { id: "t".into(), context: "t".into(), ..Thread::default() })?;
            for number in 0..1600_i64 {
                let mut task = Task { id: format!("{number:04}"), thread: "t".into(), ..Task::default() };
                tx.insert_task(&task)?;
                (task.state, task.updated_at, task.spent.turns) = (State::Failed, number % 4, 1);
                task.spent.input_tokens = number.unsigned_abs();
                tx.update_task(&task)?;
            }
            for (member, period) in [(None, 1..4), (None, 0..1), (Some("stranger"), 0..4)] {
                let mut seen = Vec::new();
                tx.each_usage(member, period.clone(), |usage| seen.push(usage.shares[0].spent.input_tokens))?;
                seen.sort_unstable();
                let wanted =
                    (0..1600_i64).filter(|number| member.is_none() && period.contains(&(number % 4)));
                assert_eq!(seen, Vec::from_iter(wanted.map(i64::unsigned_abs)));
                assert_eq!(tx.count_settled(member, period)?, seen.len() as u64);
            }
            Ok(())
        })
    }
}
