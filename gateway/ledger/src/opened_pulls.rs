//! The pull requests that the gateway has opened, and what has become of each.
//!
//! Invariant: a pull request counts for one task, so no report counts it twice. It is named by its own thread, which
//! is on one forge, follows a rename, and is not the thread of a later repository with the same name.

use hopgate_refs::{ForgeName, ItemKind, RepoRef};
use strum::{EnumString, IntoStaticStr};

use crate::{
    error::Result,
    locks::Key,
    sql::params,
    task::{Door, Task},
    tx::Tx,
};

const IN_STATE: &str = "SELECT p.thread FROM opened_pulls p CROSS JOIN threads h \
    WHERE p.state = $1 AND p.thread > $2 AND h.id = p.thread AND h.forge = $3 ORDER BY p.thread LIMIT 1";
/// Only a thread that has a pull request now is read, and not the whole audit.
const AUDITED: &str = r#"SELECT h.forge, h.repo, a.task, a.detail FROM forge_pulls p CROSS JOIN threads h CROSS JOIN audit a
    WHERE h.id = p.thread AND h.repo IS NOT NULL AND a.thread = p.thread AND a.kind = 'comment'
    AND a.task IS NOT NULL AND a.detail LIKE '%"did":"opened"%' ORDER BY a.thread, a.seq"#;

/// What the forge last said of a pull request that the gateway opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum PullStatus {
    /// It is open.
    Open,
    /// It was merged, which is final.
    Merged,
    /// It was closed without a merge, and may be reopened.
    Closed,
    /// The forge has not been asked yet, or no longer has it.
    Unknown,
}

impl Tx<'_> {
    /// Records that `task` has opened the pull request whose own thread this is, unless an earlier task did.
    pub fn add_opened_pull(&mut self, thread: &str, task: &Task, status: PullStatus) -> Result<()> {
        if self.pull_status(thread)?.is_some() {
            return Ok(());
        }
        let (author, status): (_, &str) = (self.author_of_change(task)?, status.into());
        self.execute("INSERT INTO opened_pulls VALUES ($1, $2, $3)", params![thread, author, status])
    }

    /// A workflow costs nothing itself, so its pull request counts for the kept entry, or the last step that could edit.
    fn author_of_change(&self, task: &Task) -> Result<String> {
        let is_editing_step = |step: &Task| {
            step.door == Door::Step && step.parent.as_ref() == Some(&task.id) && !step.terms.read_only
        };
        let step = self.thread_tasks(&task.thread)?.into_iter().rfind(is_editing_step).map(|step| step.id);
        Ok(task.next.kept.clone().or(step).unwrap_or_else(|| task.id.clone()))
    }

    /// `None` unless this is the own thread of a pull request that the gateway opened.
    pub fn pull_status(&self, thread: &str) -> Result<Option<PullStatus>> {
        self.lock(Key::Thread, thread)?;
        self.one("SELECT state FROM opened_pulls WHERE thread = $1", params![thread], |row| row.word())
    }

    /// Stores what the forge has said of such a pull request.
    pub fn set_pull_status(&mut self, thread: &str, status: PullStatus) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let status: &str = status.into();
        self.execute("UPDATE opened_pulls SET state = $2 WHERE thread = $1", params![thread, status])
    }

    /// The next thread after `after`, by id, of a pull request on this forge that has this status.
    pub fn next_pull_with(
        &self,
        status: PullStatus,
        forge: &ForgeName,
        after: &str,
    ) -> Result<Option<String>> {
        let status: &str = status.into();
        self.one(IN_STATE, params![status, after, forge], |row| row.get())
    }

    /// Adds those that earlier formats have only in the audit. What became of them was never stored.
    pub(crate) fn add_audited_pulls(&mut self) -> Result<()> {
        let audited = self.all(AUDITED, params![], |row| {
            let repo = RepoRef::stored_on(ForgeName::stored(&row.get::<String>()?), &row.get::<String>()?);
            Ok((repo, row.get::<String>()?, row.get::<String>()?))
        })?;
        for (repo, task, detail) in audited {
            // A damaged entry is for `audit verify` to report, and must not stop the upgrade.
            let detail: serde_json::Value = serde_json::from_str(&detail).unwrap_or_default();
            let Some(number) = detail.get("pull").and_then(serde_json::Value::as_u64) else { continue };
            let own = self.thread_by_item(&repo.item(ItemKind::Pull, number))?;
            if let Some((own, task)) = own.zip(self.task(&task)?) {
                self.add_opened_pull(&own.id, &task, PullStatus::Unknown)?;
            }
        }
        Ok(())
    }
}
