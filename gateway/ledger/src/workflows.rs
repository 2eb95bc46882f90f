//! The state of workflows. What a run's body holds is its caller's business.

use serde::{Serialize, de::DeserializeOwned};

use crate::{error::Result, locks::Key, spent::Spent, sql::params, task::Task, thread::Thread, tx::Tx};

impl Tx<'_> {
    /// Stores a run, and that this task drives it.
    pub fn save_workflow_run(&mut self, id: &str, task: &Task, body: &impl Serialize) -> Result<()> {
        self.lock_task_in(&task.id, &task.thread)?;
        let sql = "INSERT INTO workflow_runs VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (id) DO UPDATE SET task = excluded.task, body = excluded.body";
        self.execute(sql, params![id, task.thread, task.worker, task.id, serde_json::to_string(body)?])
    }

    /// The run that a task drives.
    pub fn workflow_run<B: DeserializeOwned>(&self, task: &str) -> Result<Option<B>> {
        self.lock_task(task)?;
        self.one("SELECT body FROM workflow_runs WHERE task = $1", params![task], |row| row.json())
    }

    /// A workflow's latest run in a thread.
    pub fn latest_workflow_run<B: DeserializeOwned>(
        &self,
        thread: &str,
        workflow: &str,
    ) -> Result<Option<B>> {
        self.lock(Key::Thread, thread)?;
        let sql =
            "SELECT body FROM workflow_runs WHERE thread = $1 AND workflow = $2 ORDER BY id DESC LIMIT 1";
        self.one(sql, params![thread, workflow], |row| row.json())
    }

    /// What each step of a workflow's task has used, and whether it is running.
    pub fn spent_by_steps(&self, task: &Task) -> Result<Vec<(Spent, bool)>> {
        self.lock(Key::Thread, &task.thread)?;
        let sql = "SELECT spent, live FROM tasks WHERE thread = $1 AND parent = $2 AND door = 'step'";
        self.all(sql, params![task.thread, task.id], |row| Ok((row.json()?, row.get()?)))
    }

    /// How many hosts, commands and tools a task was refused.
    pub fn refusals(&self, task: &str) -> Result<u32> {
        let sql = "SELECT COUNT(*) FROM events WHERE task = $1 AND kind = 'refused'";
        Ok(self.one(sql, params![task], |row| row.get())?.unwrap_or(0))
    }

    /// Whether another thread on this one's repository has a branch of this name.
    pub fn is_branch_taken(&self, thread: &Thread, branch: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM threads WHERE branch = $1 AND repo = $2 AND (forge = $3 OR substr(repo, 1, 1) = '/') \
                   AND id <> $4 LIMIT 1";
        Ok(self.one(sql, params![branch, thread.repo, thread.forge, thread.id], |_| Ok(()))?.is_some())
    }
}
