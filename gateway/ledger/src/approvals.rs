//! Actions that wait for a person, and what the person said.

use serde::Serialize;
use serde_json::Value;
use strum::{Display, EnumString, IntoStaticStr};

use crate::{
    error::Result,
    locks::Key,
    notice::Notice,
    sql::{Row, params},
    tx::Tx,
};

macro_rules! select_approvals {
    ($rest:literal) => {
        concat!(
            "SELECT id, task, thread, action, detail, summary, reason, answer, answered_by, created_at, expires_at \
             FROM approvals ",
            $rest
        )
    };
}

/// An action that policy wants a person to decide.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Approval {
    /// Short enough to type.
    pub id: String,
    /// The task that wants to act.
    pub task: String,
    /// That task's thread.
    pub thread: String,
    /// The policy's `action`.
    pub action: String,
    /// The policy's `detail`. The answer holds for exactly this.
    pub detail: Value,
    /// What would happen, in words.
    pub summary: String,
    /// Why policy asks.
    pub reason: String,
    /// `None` while it waits.
    pub answer: Option<Answer>,
    /// Who answered.
    pub answered_by: Option<String>,
    /// When it was asked.
    pub created_at: i64,
    /// When it expires.
    pub expires_at: i64,
}

/// The parts of an approval that are known when it is asked for.
#[derive(Debug)]
pub struct NewApproval {
    /// [`Approval::id`].
    pub id: String,
    /// [`Approval::task`].
    pub task: String,
    /// [`Approval::thread`].
    pub thread: String,
    /// [`Approval::action`].
    pub action: String,
    /// [`Approval::detail`].
    pub detail: Value,
    /// [`Approval::summary`].
    pub summary: String,
    /// [`Approval::reason`].
    pub reason: String,
    /// [`Approval::created_at`].
    pub created_at: i64,
    /// [`Approval::expires_at`].
    pub expires_at: i64,
}

impl Approval {
    /// An approval that waits.
    pub fn new(new: NewApproval) -> Self {
        let NewApproval { id, task, thread, action, detail, summary, reason, created_at, expires_at } = new;
        let (answer, answered_by) = (None, None);
        Self {
            id,
            task,
            thread,
            action,
            detail,
            summary,
            reason,
            answer,
            answered_by,
            created_at,
            expires_at,
        }
    }
}

/// How an approval ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Answer {
    /// A person said yes.
    Approved,
    /// A person said no.
    Denied,
    /// Nobody answered in time.
    Expired,
    /// Its task ended first.
    Withdrawn,
}

impl Tx<'_> {
    /// Stores a new approval.
    pub fn insert_approval(&mut self, approval: &Approval) -> Result<()> {
        self.lock_task_in(&approval.task, &approval.thread)?;
        let sql = "INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, $6, $7, NULL, NULL, $8, $9)";
        let Approval { id, task, thread, action, detail, summary, reason, created_at, expires_at, .. } =
            approval;
        self.execute(
            sql,
            params![id, task, thread, action, detail.to_string(), summary, reason, created_at, expires_at],
        )?;
        self.notify(Notice::Approval(id.clone()));
        Ok(())
    }

    /// Records an approval's answer.
    pub fn answer_approval(&mut self, id: &str, answer: Answer, by: &str) -> Result<()> {
        let answer: &str = answer.into();
        self.execute(
            "UPDATE approvals SET answer = $2, answered_by = $3 WHERE id = $1",
            params![id, answer, by],
        )
    }

    /// The approval with this id.
    pub fn approval(&self, id: &str) -> Result<Option<Approval>> {
        self.cover(id);
        self.read_locked(
            || self.one(select_approvals!("WHERE id = $1"), params![id], read),
            |found| {
                found.as_ref().map_or(Ok(false), |approval| self.lock_anew(Key::Thread, &approval.thread))
            },
        )
    }

    /// A task's approvals, oldest first.
    pub fn task_approvals(&self, task: &str) -> Result<Vec<Approval>> {
        self.lock_task(task)?;
        self.all(select_approvals!("WHERE task = $1 ORDER BY created_at"), params![task], read)
    }

    /// The approvals that wait, the first to expire first.
    pub fn open_approvals(&self) -> Result<Vec<Approval>> {
        self.all(select_approvals!("WHERE answer IS NULL ORDER BY expires_at"), params![], read)
    }
}

fn read(row: &mut Row) -> Result<Approval> {
    Ok(Approval {
        id: row.get()?,
        task: row.get()?,
        thread: row.get()?,
        action: row.get()?,
        detail: row.json()?,
        summary: row.get()?,
        reason: row.get()?,
        answer: row.optional_word()?,
        answered_by: row.get()?,
        created_at: row.get()?,
        expires_at: row.get()?,
    })
}
