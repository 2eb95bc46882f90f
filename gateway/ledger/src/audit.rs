//! Each thread's hash-chained record. It is also the ledger's copy of what was said, which briefings read.

use serde::{Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::fmt::Write;
use strum::IntoStaticStr;

use crate::{
    error::{Error, Result},
    locks::Key,
    sql::{Row, params, without_nul},
    thread::Thread,
    tx::Tx,
};

/// What an audit entry records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum AuditKind {
    /// A task, or an answer to one, came in.
    Admission,
    /// A task or an action was refused.
    Refusal,
    /// A turn began.
    Launch,
    /// An agent called a tool.
    Tool,
    /// Policy decided.
    Decision,
    /// An approval was asked for or answered.
    Approval,
    /// The gateway ran a repository's check.
    Check,
    /// The gateway pushed a branch.
    Push,
    /// The gateway merged a pull request.
    Merge,
    /// A comment was read from, or written to, the forge.
    Comment,
    /// A task ended or asked its caller, with what the agent said.
    Reply,
    /// Someone canceled a task or reset the hops.
    Control,
    /// Long-term memory was changed.
    Memory,
}

/// One link of a thread's chain.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// The thread's id.
    pub thread: String,
    /// Consecutive from 1 within the thread.
    pub seq: u64,
    /// When.
    pub at: i64,
    /// An [`AuditKind`] in lower case.
    pub kind: String,
    /// The task that it is about.
    pub task: Option<String>,
    /// Who acted.
    pub actor: String,
    /// The particulars, as the JSON text that was hashed.
    #[serde(serialize_with = "as_json")]
    pub detail: String,
    /// Words that the thread's agents are to be briefed with.
    pub said: Option<String>,
    /// SHA-256 over the previous hash and the fields above.
    pub hash: String,
}

fn as_json<S: Serializer>(text: &str, out: S) -> Result<S::Ok, S::Error> {
    match serde_json::from_str::<&serde_json::value::RawValue>(text) {
        Ok(json) => json.serialize(out),
        Err(_) => text.serialize(out),
    }
}

impl AuditEntry {
    /// An entry for [`Tx::audit`], which numbers and hashes it.
    pub fn new(thread: &str, kind: AuditKind, actor: &str, detail: &Value) -> Self {
        let kind: &str = kind.into();
        Self {
            thread: thread.into(),
            kind: kind.into(),
            actor: actor.into(),
            detail: detail.to_string(),
            ..Self::default()
        }
    }

    /// The same entry, about a task.
    pub fn about(self, task: &str) -> Self {
        Self { task: Some(task.into()), ..self }
    }

    /// The same entry, with words for briefings.
    pub fn saying(self, said: Option<String>) -> Self {
        Self { said, ..self }
    }

    /// Whether it is of this kind.
    pub fn is(&self, kind: AuditKind) -> bool {
        self.kind == <&str>::from(kind)
    }

    /// Each field goes in as `LENGTH:BYTES`, and an absent one as `-`, so no two entries give the same input.
    fn hash_after(&self, previous: &str) -> String {
        let (seq, at) = (self.seq.to_string(), self.at.to_string());
        let present = [previous, &self.thread, &seq, &at, &self.kind, &self.actor, &self.detail].map(Some);
        let (mut hash, mut length) = (Sha256::new(), String::new());
        for field in present.into_iter().chain([self.task.as_deref(), self.said.as_deref()]) {
            length.clear();
            let _ = match field {
                Some(field) => write!(length, "{}:", field.len()),
                None => write!(length, "-"),
            };
            hash.update(&length);
            hash.update(field.unwrap_or_default());
        }
        hex::encode(hash.finalize())
    }
}

/// A place where a thread's chain does not hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AuditFault {
    /// The entries from the first number to the second are gone.
    Missing(u64, u64),
    /// This entry is not as it was written.
    Altered(u64),
}

impl Tx<'_> {
    /// Adds an entry to its thread's chain, and returns its number.
    pub fn audit(&mut self, mut entry: AuditEntry) -> Result<u64> {
        let Thread { audit_seq: last, audit_head: previous, .. } = self
            .thread(&entry.thread)?
            .ok_or_else(|| Error::Corrupt(format!("thread {} is gone", entry.thread)))?;
        (entry.seq, entry.at) = (last + 1, self.now());
        // What is hashed must be what either database stores.
        entry.actor = without_nul(&entry.actor).into_owned();
        entry.said = entry.said.map(|said| without_nul(&said).into_owned());
        entry.hash = entry.hash_after(&previous);
        let AuditEntry { thread, seq, at, kind, task, actor, detail, said, hash } = entry;
        let sql = "INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        self.execute(sql, params![thread, seq, at, kind, task, actor, detail, said, hash])?;
        let held_back = self.with_recent(|recent| {
            let row = recent.new_thread.as_mut().filter(|row| row.id == thread)?;
            (row.audit_seq, row.audit_head) = (seq, hash.clone());
            Some(())
        });
        if held_back.flatten().is_none() {
            self.execute(
                "UPDATE threads SET audit_seq = $2, audit_head = $3 WHERE id = $1",
                params![thread, seq, hash],
            )?;
        }
        self.update_cached(
            |recent| &mut recent.threads,
            &thread,
            |row| (row.audit_seq, row.audit_head) = (seq, hash),
        );
        Ok(seq)
    }

    /// A thread's whole chain.
    pub fn audit_entries(&self, thread: &str) -> Result<Vec<AuditEntry>> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT thread, seq, at, kind, task, actor, detail, said, hash FROM audit WHERE thread = $1 ORDER BY seq";
        self.all(sql, params![thread], read)
    }

    /// A thread's entries from the time `at` on, in order.
    pub fn audit_entries_since(&self, thread: &str, at: i64) -> Result<Vec<AuditEntry>> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT thread, seq, at, kind, task, actor, detail, said, hash FROM audit \
                   WHERE thread = $1 AND at >= $2 ORDER BY seq";
        self.all(sql, params![thread, at], read)
    }

    /// A thread's entries of one kind, in order.
    pub fn audit_entries_of(&self, thread: &str, kind: AuditKind) -> Result<Vec<AuditEntry>> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT thread, seq, at, kind, task, actor, detail, said, hash FROM audit \
                   WHERE thread = $1 AND kind = $2 ORDER BY seq";
        let kind: &str = kind.into();
        self.all(sql, params![thread, kind], read)
    }

    /// When a thread's first entry was written.
    pub fn first_audited_at(&self, thread: &str) -> Result<Option<i64>> {
        self.lock(Key::Thread, thread)?;
        self.one("SELECT at FROM audit WHERE thread = $1 AND seq = 1", params![thread], |row| row.get())
    }

    /// Visits what was said after entry `after`, latest first, for as long as `visit` returns true.
    pub fn each_said(
        &self,
        thread: &str,
        after: u64,
        mut visit: impl FnMut(AuditEntry) -> bool,
    ) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT thread, seq, at, kind, task, actor, detail, said, hash FROM audit \
                   WHERE thread = $1 AND seq > $2 AND said IS NOT NULL ORDER BY seq DESC";
        self.each(sql, params![thread, after], |row| Ok(visit(read(row)?)))
    }

    /// The ids of threads whose own row is gone while their entries or tasks remain.
    pub fn lost_threads(&self) -> Result<Vec<String>> {
        let sql = "SELECT thread FROM audit UNION SELECT thread FROM tasks EXCEPT SELECT id FROM threads";
        self.all(sql, params![], |row| row.get())
    }
}

impl Thread {
    /// Checks this thread's entries, given in order, against each other and against the head that it recorded.
    pub fn audit_faults(&self, entries: &[AuditEntry]) -> Vec<AuditFault> {
        let mut faults = Vec::new();
        // After an altered entry the next may follow its stored hash or its true one.
        let (mut last, mut previous) = (0, [String::new(), String::new()]);
        for entry in entries {
            let hashes = previous.each_ref().map(|previous| entry.hash_after(previous));
            if entry.seq > last + 1 {
                faults.push(AuditFault::Missing(last + 1, entry.seq - 1));
            } else if !hashes.contains(&entry.hash) || entry.seq > self.audit_seq {
                faults.push(AuditFault::Altered(entry.seq));
            }
            let [computed, _] = hashes;
            (last, previous) = (entry.seq, [entry.hash.clone(), computed]);
        }
        if last < self.audit_seq {
            faults.push(AuditFault::Missing(last + 1, self.audit_seq));
        } else if !previous.contains(&self.audit_head) && faults.last() != Some(&AuditFault::Altered(last)) {
            faults.push(AuditFault::Altered(last));
        }
        faults
    }
}

fn read(row: &mut Row) -> Result<AuditEntry> {
    Ok(AuditEntry {
        thread: row.get()?,
        seq: row.count()?,
        at: row.get()?,
        kind: row.get()?,
        task: row.get()?,
        actor: row.get()?,
        detail: row.get()?,
        said: row.get()?,
        hash: row.get()?,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{AuditFault::*, *};
    use crate::ledger::Ledger;

    async fn faults_after(tampering: &'static str) -> Vec<AuditFault> {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, _) = Ledger::open(folder.path()).unwrap();
        let work = move |tx: &mut Tx| -> Result<_> {
            tx.save_thread(&Thread { id: "t".into(), ..Thread::default() })?;
            for n in 1..=4 {
                tx.audit(AuditEntry::new("t", AuditKind::Tool, "claude", &json!({ "n": n })))?;
            }
            tx.execute(tampering, params![])
        };
        ledger.write(work).await.unwrap();
        let faults =
            |tx: &Tx| -> Result<_> { Ok(tx.thread("t")?.unwrap().audit_faults(&tx.audit_entries("t")?)) };
        ledger.read(faults).await.unwrap()
    }

    #[tokio::test]
    async fn each_altered_or_missing_entry_is_named_and_no_other() {
        assert_eq!(faults_after("DELETE FROM audit WHERE seq = 9").await, []);
        assert_eq!(
            faults_after("UPDATE audit SET actor = 'x' WHERE seq IN (1, 3)").await,
            [Altered(1), Altered(3)]
        );
        assert_eq!(faults_after("UPDATE audit SET said = '' WHERE seq = 4").await, [Altered(4)]);
        assert_eq!(faults_after("UPDATE audit SET hash = 'x' WHERE seq = 2").await, [Altered(2)]);
        assert_eq!(faults_after("DELETE FROM audit WHERE seq = 2").await, [Missing(2, 2)]);
        assert_eq!(faults_after("DELETE FROM audit WHERE seq > 2").await, [Missing(3, 4)]);
        assert_eq!(faults_after("UPDATE threads SET audit_head = 'x'").await, [Altered(4)]);
    }
}
