//! The details of the audit entries that are read back: by `hopgate audit verify`, and to count hops.
//!
//! Invariant: fields keep their names and their order, since stored entries are hashed and never rewritten.

use hopgate_ledger::{AuditEntry, AuditKind, Outcome, Spent, Task, Tx};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::error::Result;

/// The audit's name for the gateway itself.
pub const GATEWAY: &str = "hopgate";
/// How much of a request or reply the thread's own record keeps for briefings.
pub const LONGEST_SAID: usize = 32 << 10;

/// Of an [`AuditKind::Admission`]: a request, or an answer to a task's question.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AdmissionDetail {
    /// The agent that was asked.
    pub agent: String,
    /// The id of the caller whose rights apply.
    pub client: String,
    /// The door that it came in by.
    pub door: String,
    /// Which hop the task is.
    pub hop: u32,
    /// The task that asked for it.
    pub parent: Option<String>,
    /// The digest of its text.
    pub request: String,
    /// What asked, such as a comment.
    pub source: Option<String>,
    /// Whether it raised the thread's hop count.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counted: bool,
    /// For a steering message, the agent that it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steers: Option<String>,
}

/// Of an [`AuditKind::Reply`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ReplyDetail {
    /// How the task ended, or what it waits for.
    pub outcome: Option<Outcome>,
    /// The last event that an earlier reply covers.
    pub after: u64,
    /// The status event that ends the reply.
    pub through: u64,
    /// The digest of its text.
    pub reply: String,
    /// What the task had used by then.
    pub usage: Spent,
}

/// The part that a reply shares with the refusal of a whole task, and with its completion without a turn.
/// Other entries name no outcome.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EndingDetail {
    /// How the task ended, or what it waits for.
    pub outcome: Option<Outcome>,
    /// What it had used by then, if it ran.
    pub usage: Option<Spent>,
}

/// Of an [`AuditKind::Control`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "did")]
pub(crate) enum ControlDetail {
    #[serde(rename = "cancel")]
    Cancel,
    #[serde(rename = "reset hops")]
    ResetHops { released: u32 },
    #[serde(rename = "restart")]
    Restart,
}

/// An entry's detail, if it can be read as a `T`. The caller checks the entry's kind.
pub fn detail<T: DeserializeOwned>(entry: &AuditEntry) -> Option<T> {
    serde_json::from_str(&entry.detail).ok()
}

/// Adds an entry about a task to its thread's audit.
pub fn audit(tx: &mut Tx, task: &Task, kind: AuditKind, actor: &str, detail: &impl Serialize) -> Result<()> {
    tx.audit(entry(&task.thread, kind, actor, detail)?.about(&task.id))?;
    Ok(())
}

pub(crate) fn entry(
    thread: &str,
    kind: AuditKind,
    actor: &str,
    detail: &impl Serialize,
) -> Result<AuditEntry> {
    let mut entry = AuditEntry::new(thread, kind, actor, &serde_json::Value::Null);
    entry.detail = serde_json::to_string(detail).map_err(hopgate_ledger::Error::from)?;
    Ok(entry)
}
