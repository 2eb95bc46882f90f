//! Checks the audit against itself, against the tasks and against the forge, and exports it.

use std::collections::HashSet;

use hopgate_ledger::{AuditEntry, AuditFault, AuditKind, Caller, Scope, Task, Thread, Tx};
use hopgate_tasks::{
    Result,
    audit::{AdmissionDetail, EndingDetail, ReplyDetail, detail},
    rights::require,
    rows::load_thread,
    text,
};
use serde::Serialize;

use crate::{dispatcher::Dispatcher, mirror};

const THREADS_PER_READ: u32 = 100;

/// What `audit verify` found.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AuditReport {
    /// How many threads were checked.
    pub threads: u64,
    /// How many entries they have.
    pub entries: u64,
    /// Empty if all is as it was written.
    pub findings: Vec<Finding>,
}

/// One thing that is not as it was written, or that could not be checked.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `OWNER/REPO#N`, or the context id.
    pub thread: String,
    /// What is wrong with which row or comment.
    pub problem: String,
}

impl Dispatcher {
    /// Names each altered or missing ledger row, and each edited or deleted comment.
    pub async fn verify_audit(&self, caller: &Caller) -> Result<AuditReport> {
        require(caller, Scope::Admin)?;
        let mut report = AuditReport::default();
        for thread in self.store.read(|tx| Ok(tx.lost_threads()?)).await? {
            report.findings.push(Finding { thread, problem: "the thread's own row is missing".into() });
        }
        let mut after = String::new();
        loop {
            let threads = self.store.read(move |tx| Ok(tx.threads_after(&after, THREADS_PER_READ)?)).await?;
            let Some(last) = threads.last() else { return Ok(report) };
            after = last.id.clone();
            for listed in threads {
                let (thread, entries, mut problems) =
                    self.store.read(move |tx| verify_rows(tx, &listed.id)).await?;
                problems.extend(mirror::verify(&self.store, &thread, &entries).await);
                report.threads += 1;
                report.entries += entries.len() as u64;
                let name = thread.item().map_or(thread.context, |item| item.to_string());
                report
                    .findings
                    .extend(problems.into_iter().map(|problem| Finding { thread: name.clone(), problem }));
            }
        }
    }

    /// The entries of the next few threads. Pass `""` first, then the last entry's `thread`, until none come.
    pub async fn export_audit(&self, caller: &Caller, after_thread: &str) -> Result<Vec<AuditEntry>> {
        require(caller, Scope::Admin)?;
        let mut after = after_thread.to_owned();
        let page = move |tx: &Tx| {
            let mut entries = Vec::new();
            while entries.len() < 1000
                && let Some(thread) = tx.threads_after(&after, 1)?.pop()
            {
                entries.extend(tx.audit_entries(&thread.id)?);
                after = thread.id;
            }
            Ok(entries)
        };
        self.store.read(page).await
    }
}

fn verify_rows(tx: &Tx, id: &str) -> Result<(Thread, Vec<AuditEntry>, Vec<String>)> {
    let (thread, entries) = (load_thread(tx, id)?, tx.audit_entries(id)?);
    let describe = |fault| match fault {
        AuditFault::Missing(first, last) if first == last => format!("audit entry {first} is missing"),
        AuditFault::Missing(first, last) => format!("audit entries {first} to {last} are missing"),
        AuditFault::Altered(seq) => format!("audit entry {seq} was altered"),
        other => format!("{other:?}"),
    };
    let mut problems: Vec<_> = thread.audit_faults(&entries).into_iter().map(describe).collect();
    let admissions = entries.iter().filter(|entry| entry.is(AuditKind::Admission));
    let mut admitted: Vec<&str> = admissions.filter_map(|entry| entry.task.as_deref()).collect();
    let mut seen = HashSet::new();
    admitted.retain(|task| seen.insert(*task));
    for task in admitted {
        let own: Vec<_> = entries.iter().filter(|entry| entry.task.as_deref() == Some(task)).collect();
        let checked = tx.task(task).and_then(|row| row.map(|row| verify_task(tx, &row, &own)).transpose());
        match checked {
            Ok(Some(parts)) => {
                problems.extend(parts.iter().map(|part| format!("the {part} of task {task} was altered")))
            }
            Ok(None) => problems.push(format!("task {task} is missing")),
            Err(hopgate_ledger::Error::Corrupt(cause)) => {
                problems.push(format!("task {task} was altered: {cause}"))
            }
            Err(error) => return Err(error.into()),
        }
    }
    let unadmitted =
        tx.thread_tasks(id).unwrap_or_default().into_iter().filter(|task| !seen.contains(&*task.id));
    problems.extend(
        unadmitted.map(|task| format!("task {} has no admission in the audit", task.id)).collect::<Vec<_>>(),
    );
    Ok((thread, entries, problems))
}

/// The parts of a task that differ from what its audit entries say.
fn verify_task(
    tx: &Tx,
    task: &Task,
    entries: &[&AuditEntry],
) -> Result<Vec<&'static str>, hopgate_ledger::Error> {
    let mut altered = Vec::new();
    let mut requests = tx.requests(&task.id)?.into_iter();
    let mut ending = None;
    for entry in entries {
        if entry.is(AuditKind::Admission) {
            let admission: AdmissionDetail = detail(entry).unwrap_or_default();
            let asked = requests.next().unwrap_or_default();
            altered.extend((text::digest([&asked.text]) != admission.request).then_some("request"));
            altered.extend((asked.author != entry.actor).then_some("author"));
            altered.extend((task.agent != admission.agent).then_some("agent"));
        } else if entry.is(AuditKind::Reply) {
            let ReplyDetail { after, through, reply: digest, .. } = detail(entry).unwrap_or_default();
            let reply = tx.reply(&task.id, after, through)?;
            altered.extend((text::digest([&reply]) != digest).then_some("reply"));
        }
        ending = detail::<EndingDetail>(entry).filter(|it| it.outcome.is_some()).or(ending);
    }
    altered.extend(
        entries
            .first()
            .filter(|first| first.is(AuditKind::Admission) && first.actor != task.author)
            .map(|_| "author"),
    );
    let EndingDetail { outcome: recorded, usage, .. } = ending.unwrap_or_default();

    if task.state.is_settled() || recorded.is_some_and(|outcome| outcome.state().is_settled()) {
        altered.extend(
            (recorded != task.outcome || recorded.map(|it| it.state()) != Some(task.state))
                .then_some("outcome"),
        );
        altered.extend((usage.unwrap_or_default() != task.spent).then_some("usage"));
    }
    altered.dedup();
    Ok(altered)
}
