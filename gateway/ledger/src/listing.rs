//! Lists tasks, latest change first, with an exact total.
//!
//! Invariant: a page and its total cost the same however many tasks have settled. A task is filed once for each of its
//! readers when it settles, and counted there. Only open tasks, or those of one thread, are gone through.

use crate::{
    error::Result,
    recent::Filing,
    sql::{Row, params},
    task::{State, Task},
    tx::Tx,
};

pub(crate) const PAGE: &str = "SELECT at, task FROM listings WHERE reader = $1 AND agent = $2 AND state = $3 AND at >= $4 \
                    AND (at, task) < ($5, $6) ORDER BY at DESC, task DESC LIMIT $7";

const OPEN: &str = "SELECT agent, state, updated_at, id FROM tasks WHERE settled_at IS NULL ORDER BY id";
const OPEN_OF_MEMBER: &str = "SELECT agent, state, updated_at, id FROM tasks WHERE settled_at IS NULL \
    AND (SELECT COUNT(*) FROM members WHERE members.thread = tasks.thread AND caller = $1) > 0 ORDER BY id";
const OF_THREAD: &str = "SELECT agent, state, updated_at, id FROM tasks WHERE thread = $1";

/// Which tasks to list.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TaskFilter {
    /// Only those of this agent.
    pub agent: Option<String>,
    /// Only those of this A2A context.
    pub context: Option<String>,
    /// Only those in this state.
    pub state: Option<State>,
    /// Only those whose state changed at this time or later.
    pub updated_since: Option<i64>,
    /// Continue after the task with this `updated_at` and id.
    pub after: Option<(i64, String)>,
    /// How many at most.
    pub limit: u32,
}

impl TaskFilter {
    fn admits(&self, agent: &str, state: State) -> bool {
        self.agent.as_ref().is_none_or(|wanted| wanted == agent)
            && self.state.is_none_or(|wanted| wanted == state)
    }
}

/// A task's `updated_at` and id, by which lists are ordered.
type SortKey = (i64, String);

struct Entry {
    agent: String,
    state: State,
    key: SortKey,
}

fn entry(row: &mut Row) -> Result<Entry> {
    Ok(Entry { agent: row.get()?, state: row.word()?, key: (row.get()?, row.get()?) })
}

/// The name of a member's list, or of the list of all tasks. No caller's name can make the two meet.
pub(crate) fn reader(member: Option<&str>) -> String {
    member.map_or_else(|| "*".into(), |caller| format!("@{caller}"))
}

impl Tx<'_> {
    /// One page of tasks, latest change first, and how many match in all.
    /// With a `member`, only the tasks of that caller's threads.
    pub fn list_tasks(&self, member: Option<&str>, filter: &TaskFilter) -> Result<(Vec<Task>, u64)> {
        let (ids, total) = self.list_task_ids(member, filter)?;
        Ok((ids.iter().filter_map(|id| self.task(id).transpose()).collect::<Result<_>>()?, total))
    }

    pub(crate) fn list_task_ids(
        &self,
        member: Option<&str>,
        filter: &TaskFilter,
    ) -> Result<(Vec<String>, u64)> {
        let since = filter.updated_since.unwrap_or(i64::MIN);
        let after = filter.after.clone().unwrap_or((i64::MAX, String::new()));
        let unfiled = match &filter.context {
            Some(context) => self.entries_of_context(member, context)?,
            None => self.all(member.map_or(OPEN, |_| OPEN_OF_MEMBER), params![member], entry)?,
        };
        let matching =
            unfiled.into_iter().filter(|each| filter.admits(&each.agent, each.state) && each.key.0 >= since);
        let mut keys: Vec<SortKey> = matching.map(|each| each.key).collect();
        let mut total = keys.len() as u64;
        keys.retain(|key| *key < after);

        let reader = reader(member);
        let groups: Vec<(String, State, u64)> = match filter.context {
            Some(_) => Vec::new(),
            None => self.listing_groups(&reader)?,
        };
        for (agent, state, tasks) in groups.into_iter().filter(|group| filter.admits(&group.0, group.1)) {
            let word: &str = state.into();
            let values = params![reader, agent, word, since, after.0, after.1, filter.limit];
            keys.append(&mut self.all(PAGE, values, |row| Ok((row.get()?, row.get()?)))?);
            total += match filter.updated_since {
                Some(_) => self.count_filed_since(&reader, &agent, state, since)?,
                None => tasks,
            };
        }
        keys.sort_unstable();
        Ok((keys.into_iter().rev().take(filter.limit as usize).map(|(_, id)| id).collect(), total))
    }

    fn entries_of_context(&self, member: Option<&str>, context: &str) -> Result<Vec<Entry>> {
        let Some(thread) = self.thread_by_context(context)? else { return Ok(Vec::new()) };
        match member {
            Some(caller) if !self.is_member(&thread.id, caller)? => Ok(Vec::new()),
            _ => self.all(OF_THREAD, params![thread.id], entry),
        }
    }

    /// Files a task that has settled for all who may see it. `was_open` says that it cannot be filed yet.
    pub(crate) fn file_task(&mut self, task: &Task, was_open: bool) -> Result<()> {
        let members = self.members(&task.thread)?;
        let entry =
            Entry { agent: task.agent.clone(), state: task.state, key: (task.updated_at, task.id.clone()) };
        self.index_task_later(&task.id)?;
        self.file(None, &entry, was_open)?;
        members.iter().try_for_each(|member| self.file(Some(member), &entry, was_open))
    }

    /// Files what had settled in a thread before this member joined.
    pub(crate) fn file_thread(&mut self, thread: &str, member: &str) -> Result<()> {
        let entries = self.all(OF_THREAD, params![thread], entry)?;
        self.index_thread_later(thread)?;
        entries
            .iter()
            .filter(|each| each.state.is_settled())
            .try_for_each(|each| self.file(Some(member), each, false))
    }

    fn file(
        &mut self,
        member: Option<&str>,
        Entry { agent, state, key }: &Entry,
        is_new: bool,
    ) -> Result<()> {
        let (reader, word): (_, &str) = (reader(member), (*state).into());
        let sql = "INSERT INTO listings VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        let values = params![reader, agent, word, key.0, key.1];
        // Asking PostgreSQL whether the row is new takes a round trip.
        let added =
            if is_new { self.execute(sql, values).map(|()| 1) } else { self.count_changes(sql, values) };
        if added? > 0 {
            self.filings.push(Filing { reader, agent: agent.clone(), state: *state, at: key.0 });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        audit::{AuditEntry, AuditKind},
        ledger::Ledger,
        thread::Thread,
    };

    async fn in_a_ledger(test: fn(&mut Tx) -> Result<()>) {
        let folder = tempfile::tempdir().unwrap();
        Ledger::open(folder.path()).unwrap().0.write(test).await.unwrap();
    }

    /// Sixty tasks in five threads. Bob joins two of them halfway, and several tasks share each time.
    fn fill(tx: &mut Tx) -> Result<Vec<Task>> {
        for id in ["0", "1", "2", "3", "4"] {
            tx.save_thread(&Thread { id: id.into(), context: id.into(), ..Thread::default() })?;
            tx.add_member(id, if id == "4" { "*" } else { "alice" })?;
            tx.audit(AuditEntry::new(id, AuditKind::Admission, "alice", &serde_json::Value::Null))?;
        }
        let add = |number: u8| {
            if number >= 30 {
                ["1", "2"].iter().try_for_each(|thread| tx.add_member(thread, "bob"))?;
            }
            let (id, thread) = (format!("{number:02}"), (number % 5).to_string());
            let mut task = Task { id, thread, agent: (number % 2).to_string(), ..Task::default() };
            tx.insert_task(&task)?;
            task.state = [State::Completed, State::Working, State::Failed][usize::from(number % 3)];
            task.updated_at = i64::from(number % 7);
            (0..2).try_for_each(|_| tx.update_task(&task))?;
            Ok(task)
        };
        (0..60).map(add).collect()
    }

    #[tokio::test]
    async fn every_filter_pages_through_what_a_plain_scan_finds() {
        in_a_ledger(|tx| {
            let mut tasks = fill(tx)?;
            tasks.sort_by_key(|task| std::cmp::Reverse((task.updated_at, task.id.clone())));
            for (member, choice) in [None, Some("alice"), Some("bob"), Some("*"), Some("carol")]
                .into_iter()
                .flat_map(|member| (0..32).map(move |choice| (member, choice)))
            {
                let mut filter = TaskFilter {
                    agent: (choice & 1 > 0).then(|| "1".into()),
                    context: (choice & 2 > 0).then(|| "2".into()),
                    updated_since: (choice & 4 > 0).then_some(3),
                    state: [None, Some(State::Completed), Some(State::Working), Some(State::Canceled)]
                        [choice >> 3],
                    after: None,
                    limit: 4,
                };
                let wanted = tasks.iter().filter(|task| {
                    member.is_none_or(|caller| tx.is_member(&task.thread, caller).unwrap())
                        && filter.agent.iter().all(|agent| *agent == task.agent)
                        && filter.context.iter().all(|context| *context == task.thread)
                        && filter.state.iter().all(|state| *state == task.state)
                        && task.updated_at >= filter.updated_since.unwrap_or(0)
                });
                let wanted: Vec<_> = wanted.collect();
                for expected in wanted.chunks(4).chain([&[][..]]) {
                    let (page, total) = tx.list_tasks(member, &filter)?;
                    assert!(page.iter().map(|task| &task.id).eq(expected.iter().map(|task| &task.id)));
                    assert_eq!(total, wanted.len() as u64, "{member:?} {filter:?}");
                    filter.after = page.last().map(|last| (last.updated_at, last.id.clone()));
                }
            }
            Ok(())
        })
        .await;
    }

    #[tokio::test]
    async fn no_query_reads_or_sorts_the_settled_tasks() {
        in_a_ledger(|tx| {
            for (sql, way) in [
                (crate::listing_counts::GROUPS, "(reader=? AND span=?)"),
                (PAGE, "state=? AND at>? AND (at,task)<(?,?))"),
                (OPEN, "tasks_open"),
                (OPEN_OF_MEMBER, "tasks_open"),
                (OF_THREAD, "tasks_by_thread"),
            ] {
                let explain = format!("EXPLAIN QUERY PLAN {sql}");
                let steps = tx.all(&explain, params!["", "", "", 0_u32, 0_u32, "", 1_u32], |row| {
                    (0..3).try_for_each(|_| row.count().map(drop))?;
                    row.get::<String>()
                })?;
                assert!(steps[0].contains(way) && !steps.concat().contains("TEMP"), "{sql}: {steps:#?}");
            }
            Ok(())
        })
        .await;
    }
}
