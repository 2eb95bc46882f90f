//! What the dashboard reads, again and again. A `member` limits a query to that caller's threads.
//!
//! Invariant: no query here costs more as settled tasks pile up. Each walks an index for a fixed number
//! of rows, or visits only the tasks that are still open or one thread's audit.

use serde_json::Value;

use crate::{
    audit::AuditEntry,
    error::Result,
    event::Event,
    listing::{PAGE, TaskFilter, reader},
    locks::Key,
    spend::Total,
    sql::params,
    task::{Door, Outcome, State},
    tx::Tx,
};

/// A larger request is not loaded just to show its first line.
const LARGEST_PREVIEWED: u32 = 128 << 10;

const OPEN: &str = "SELECT id, worker, state, live, door, parent FROM tasks WHERE settled_at IS NULL \
    ORDER BY approval IS NULL, id";
const OPEN_OF_MEMBER: &str = "SELECT id, worker, state, live, door, parent FROM tasks WHERE settled_at IS NULL \
    AND EXISTS (SELECT 1 FROM members WHERE members.thread = tasks.thread AND caller = $1) \
    ORDER BY approval IS NULL, id";
const LATEST_OF_THREAD: &str = "SELECT id FROM tasks WHERE thread = $1 ORDER BY id DESC LIMIT $2";
const LATEST_OUTCOMES: &str = "SELECT id, outcome FROM tasks WHERE worker = $1 AND settled_at IS NOT NULL ORDER BY settled_at DESC LIMIT $2";
const DAILY: &str = "SELECT day, CAST(SUM(turns) AS BIGINT), CAST(SUM(tokens) AS BIGINT), SUM(cost_usd) FROM spend \
    WHERE account = $1 AND day >= $2 GROUP BY day ORDER BY day";
const PUSHES: &str = "SELECT task, detail FROM audit \
    WHERE thread = $1 AND seq > $2 AND kind = 'push' AND task IS NOT NULL ORDER BY seq";
const CONTROLS: &str = "SELECT kind, task, actor, detail FROM audit WHERE thread = $1 AND at >= $3 \
    AND kind IN ('control', 'refusal') AND (task IS NULL OR task = $2) ORDER BY seq";

/// What it takes to sort and count a task that has not settled. The fields are those of [`Task`](crate::Task).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenTask {
    /// Its id.
    pub id: String,
    /// The agent that takes the turns.
    pub worker: String,
    /// Its A2A state.
    pub state: State,
    /// Whether the gateway is running it.
    pub live: bool,
    /// How it came in.
    pub door: Door,
    /// The task that asked for it.
    pub parent: Option<String>,
}

impl Tx<'_> {
    /// The id, worker and state of each task that has not settled: those with an approval, then the rest, each
    /// oldest first.
    pub fn open_task_states(&self, member: Option<&str>) -> Result<Vec<(String, String, State)>> {
        let open = self.open_task_rows(member)?.into_iter();
        Ok(open.map(|task| (task.id, task.worker, task.state)).collect())
    }

    /// The same tasks, with more of each.
    pub fn open_task_rows(&self, member: Option<&str>) -> Result<Vec<OpenTask>> {
        let sql = if member.is_some() { OPEN_OF_MEMBER } else { OPEN };
        self.all(sql, params![member], |row| {
            let (id, worker, state) = (row.get()?, row.get()?, row.word()?);
            Ok(OpenTask { id, worker, state, live: row.get()?, door: row.word()?, parent: row.get()? })
        })
    }

    /// The ids of settled tasks, latest first, and how many have settled in all. They begin after the task whose
    /// `updated_at` and id are `before`.
    pub fn settled_task_ids(
        &self,
        member: Option<&str>,
        before: Option<(i64, String)>,
        limit: u32,
    ) -> Result<(Vec<String>, u64)> {
        let (reader, (at, id)) = (reader(member), before.unwrap_or((i64::MAX, String::new())));
        let groups = self.listing_groups(&reader)?;
        let mut keys = Vec::<(i64, String)>::new();
        for (agent, state, _) in &groups {
            let state: &str = state.into();
            let values = params![reader, agent, state, i64::MIN, at, id, limit];
            keys.append(&mut self.all(PAGE, values, |row| Ok((row.get()?, row.get()?)))?);
        }
        keys.sort_unstable();
        let ids = keys.into_iter().rev().take(limit as usize).map(|(_, id)| id);
        Ok((ids.collect(), groups.iter().map(|(.., tasks)| tasks).sum()))
    }

    /// The task and the detail of each push that a thread's audit has after the entry numbered `after`.
    pub fn pushes_after(&self, thread: &str, after: u64) -> Result<Vec<(String, Value)>> {
        self.lock(Key::Thread, thread)?;
        self.all(PUSHES, params![thread, after], |row| Ok((row.get()?, row.json()?)))
    }

    /// The audit's controls and refusals of a task or of its whole thread, from the time `since` on. Each has
    /// only its kind, task, actor and detail.
    pub fn controls_and_refusals(&self, thread: &str, task: &str, since: i64) -> Result<Vec<AuditEntry>> {
        self.lock(Key::Thread, thread)?;
        self.all(CONTROLS, params![thread, task, since], |row| {
            let (kind, task, actor, detail) = (row.get()?, row.get()?, row.get()?, row.get()?);
            Ok(AuditEntry { kind, task, actor, detail, ..AuditEntry::default() })
        })
    }

    /// The ids of the tasks that changed last, latest first.
    pub fn latest_task_ids(&self, member: Option<&str>, limit: u32) -> Result<Vec<String>> {
        Ok(self.list_task_ids(member, &TaskFilter { limit, ..TaskFilter::default() })?.0)
    }

    /// The ids of a thread's newest tasks, newest first.
    pub fn latest_thread_task_ids(&self, thread: &str, limit: u32) -> Result<Vec<String>> {
        self.lock(Key::Thread, thread)?;
        self.all(LATEST_OF_THREAD, params![thread, limit], |row| row.get())
    }

    /// The id and outcome of the tasks that an agent settled last, latest first.
    pub fn latest_outcomes(&self, worker: &str, limit: u32) -> Result<Vec<(String, Outcome)>> {
        self.all(LATEST_OUTCOMES, params![worker, limit], |row| Ok((row.get()?, row.word()?)))
    }

    /// The text of a task's request, unless the request is large.
    pub fn short_request(&self, task: &str) -> Result<Option<String>> {
        let sql = "SELECT body FROM events WHERE task = $1 AND seq = 1 AND octet_length(body) <= $2";
        let first = self.one(sql, params![task, LARGEST_PREVIEWED], |row| row.json())?;
        Ok(if let Some(Event::Asked(asked)) = first { Some(asked.text) } else { None })
    }

    /// An account's totals from `first_day` on. A day without spend is left out.
    pub fn daily_totals(&self, account: &str, first_day: i64) -> Result<Vec<(i64, Total)>> {
        self.all(DAILY, params![account, first_day], |row| {
            Ok((row.get()?, Total { turns: row.count()?, tokens: row.count()?, cost_usd: row.get()? }))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ledger::Ledger, task::Task};

    async fn in_a_ledger(test: fn(&mut Tx) -> Result<()>) {
        let folder = tempfile::tempdir().unwrap();
        Ledger::open(folder.path()).unwrap().0.write(test).await.unwrap();
    }

    #[tokio::test]
    async fn no_query_reads_a_whole_table() {
        in_a_ledger(|tx| {
            for (sql, index) in [
                (OPEN, "tasks_open"),
                (OPEN_OF_MEMBER, "tasks_open"),
                (LATEST_OF_THREAD, "tasks_by_thread"),
                (LATEST_OUTCOMES, "tasks_by_worker"),
                (DAILY, "account=? AND day>?"),
                (PUSHES, "thread=? AND seq>?"),
                (CONTROLS, "(thread=?)"),
            ] {
                let steps =
                    tx.all(&format!("EXPLAIN QUERY PLAN {sql}"), params!["a", 1_u32, 1_u32], |row| {
                        (0..3).try_for_each(|_| row.count().map(drop))?;
                        row.get::<String>()
                    })?;
                let scans = |step: &String| ["SCAN tasks", "SCAN members", "SCAN spend"].contains(&&**step);
                assert!(steps.iter().any(|step| step.contains(index)), "{sql}: {steps:#?}");
                assert!(!steps.iter().any(scans), "{sql}: {steps:#?}");
            }
            Ok(())
        })
        .await;
    }

    #[tokio::test]
    async fn a_member_finds_its_tasks_behind_thousands_of_others_and_in_its_oldest_thread() {
        in_a_ledger(|tx| {
            let mut add = |number: i64, thread: i64, caller: &str| {
                let (id, thread) = (format!("{number:05}"), format!("{thread:05}"));
                tx.add_member(&thread, caller)?;
                tx.insert_task(&Task { id, thread, created_at: number, ..Task::default() })
            };
            add(1, 1, "quiet")?;
            (2..2500).try_for_each(|number| add(number, number, "busy"))?;
            add(2500, 2, "busy")?;
            assert_eq!(tx.latest_task_ids(Some("quiet"), 2)?, ["00001"]);
            assert_eq!(tx.latest_task_ids(Some("busy"), 2)?, ["02500", "02499"]);
            assert_eq!(tx.open_task_states(Some("quiet"))?.len(), 1);
            assert!(tx.latest_task_ids(Some("stranger"), 2)?.is_empty());
            Ok(())
        })
        .await;
    }
}
