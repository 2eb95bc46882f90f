//! Checks the audit against itself, against the tasks and against the forge, and exports it.

use std::collections::{BTreeMap, HashMap, HashSet};

use hopgate_ledger::{
    AuditEntry, AuditFault, AuditKind, Caller, CallerKind, Event, Outcome, Scope, Task, Thread, Tx,
};
use hopgate_tasks::{
    Error, Result,
    audit::{AdmissionDetail, EndingDetail, ReplyDetail, detail},
    rights::require,
    rows::{load_thread, not_found},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    discrepancy::{Discrepancy, Weight},
    dispatcher::Dispatcher,
    mirror,
};

const THREADS_PER_READ: u32 = 100;
const LONGEST_NAME: usize = 100;
const LONGEST_REASON: usize = 1000;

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
    /// What differs and is no fault: a person's change to their own comment, and what was acknowledged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Finding>,
}

/// One thing that is not as it was written, or that could not be checked.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `OWNER/REPO#N`, or the context id.
    pub thread: String,
    /// What is wrong with which row or comment.
    pub problem: String,
    /// For [`Dispatcher::acknowledge_findings`]. A note has none, and neither has what could not be checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip)]
    thread_id: String,
}

/// The detail of the [`AuditKind::Control`] entry that acknowledges a finding.
#[derive(Serialize, Deserialize)]
#[serde(tag = "did", rename = "acknowledged")]
struct Acknowledgement {
    finding: String,
    problem: String,
    name: String,
    reason: String,
}

impl AuditReport {
    fn add(&mut self, thread: &Thread, entries: &[AuditEntry], found: Vec<Discrepancy>) {
        self.threads += 1;
        self.entries += entries.len() as u64;
        let controls = entries.iter().filter(|entry| entry.is(AuditKind::Control));
        let acknowledged: HashMap<_, _> =
            controls.filter_map(detail::<Acknowledgement>).map(|it| (it.finding.clone(), it)).collect();
        let name = thread.reference().unwrap_or_else(|| thread.context.clone());
        let finding =
            |problem, id| Finding { thread: name.clone(), problem, id, thread_id: thread.id.clone() };
        for discrepancy in found {
            let (id, Discrepancy { problem, weight }) = (discrepancy.id(&thread.id), discrepancy);
            match (id.as_ref().and_then(|id| acknowledged.get(id)), weight) {
                (Some(Acknowledgement { name, reason, .. }), _) => {
                    self.notes.push(finding(format!("{problem}. Acknowledged by {name}: {reason}"), None));
                }
                (None, Weight::Note) => self.notes.push(finding(problem, None)),
                (None, Weight::Finding(_) | Weight::Unchecked) => self.findings.push(finding(problem, id)),
            }
        }
    }
}

impl Dispatcher {
    /// Names each altered or missing ledger row, and each edited or deleted comment.
    pub async fn verify_audit(&self, caller: &Caller) -> Result<AuditReport> {
        require(caller, Scope::Admin)?;
        let mut report = AuditReport::default();
        for thread in self.store.read(|tx| Ok(tx.lost_threads()?)).await? {
            let problem = "the thread's own row is missing".into();
            report.findings.push(Finding { thread_id: thread.clone(), thread, problem, id: None });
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
                report.add(&thread, &entries, problems);
            }
        }
    }

    /// Records in each finding's chain who accepts it and why, which makes it a note for as long as nothing more
    /// changes. Records none unless every id is that of an open finding. Returns the report as it is then.
    pub async fn acknowledge_findings(
        &self,
        caller: &Caller,
        ids: &[String],
        name: &str,
        reason: &str,
    ) -> Result<AuditReport> {
        require(caller, Scope::Admin)?;
        if caller.kind == CallerKind::Agent {
            return Err(Error::Forbidden(
                "a client of the kind `agent` cannot acknowledge a finding; a person has to".into(),
            ));
        }
        let words = |what: &str, words: &str, most: usize| {
            if words.trim().is_empty() || words.len() > most || words.contains(char::is_control) {
                return Err(Error::Invalid(format!("the {what} must be one line of 1 to {most} bytes")));
            }
            Ok(self.store.mask(words.trim()))
        };
        let (name, reason) = (words("name", name, LONGEST_NAME)?, words("reason", reason, LONGEST_REASON)?);
        let open = self.verify_audit(caller).await?.findings;
        let mut open: HashMap<_, _> = open.into_iter().filter_map(|it| Some((it.id.clone()?, it))).collect();
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        for id in ids.iter().filter(|id| seen.insert(*id)) {
            let Finding { thread_id, problem, .. } =
                open.remove(id).ok_or_else(|| not_found("an open finding with the id", id))?;
            let detail =
                Acknowledgement { finding: id.clone(), problem, name: name.clone(), reason: reason.clone() };
            entries.push(AuditEntry::new(&thread_id, AuditKind::Control, &caller.actor(), &json!(detail)));
        }
        self.store
            .write(move |_, tx| Ok(entries.into_iter().try_for_each(|entry| tx.audit(entry).map(drop))?))
            .await?;
        self.verify_audit(caller).await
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

fn verify_rows(tx: &Tx, id: &str) -> Result<(Thread, Vec<AuditEntry>, Vec<Discrepancy>)> {
    let (thread, entries) = (load_thread(tx, id)?, tx.audit_entries(id)?);
    let gone = |problem| Discrepancy::finding(problem, "");
    let describe = |fault| match fault {
        AuditFault::Missing(first, last) if first == last => gone(format!("audit entry {first} is missing")),
        AuditFault::Missing(first, last) => gone(format!("audit entries {first} to {last} are missing")),
        AuditFault::Altered(seq) => {
            let now = json!(entries.iter().find(|entry| entry.seq == seq)).to_string();
            Discrepancy::finding(format!("audit entry {seq} was altered"), &now)
        }
        other => gone(format!("{other:?}")),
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
            Ok(Some(parts)) => problems.extend(parts.iter().map(|(part, now)| {
                Discrepancy::finding(format!("the {part} of task {task} was altered"), now)
            })),
            Ok(None) => problems.push(gone(format!("task {task} is missing"))),
            Err(hopgate_ledger::Error::Corrupt(cause)) => {
                problems.push(gone(format!("task {task} was altered: {cause}")))
            }
            Err(error) => return Err(error.into()),
        }
    }
    let unadmitted =
        tx.thread_tasks(id).unwrap_or_default().into_iter().filter(|task| !seen.contains(&*task.id));
    problems.extend(
        unadmitted
            .map(|task| gone(format!("task {} has no admission in the audit", task.id)))
            .collect::<Vec<_>>(),
    );
    Ok((thread, entries, problems))
}

/// The parts of a task that differ from what its audit entries say, each with what it is now.
fn verify_task(
    tx: &Tx,
    task: &Task,
    entries: &[&AuditEntry],
) -> Result<BTreeMap<&'static str, String>, hopgate_ledger::Error> {
    let mut altered = BTreeMap::<_, String>::new();
    let mut check = |part, is_same: bool, now: &str| {
        if !is_same {
            altered.entry(part).or_default().push_str(&text::digest([now]));
        }
    };
    let mut requests = tx.requests(&task.id)?.into_iter();
    let mut ending = None;
    for entry in entries {
        if entry.is(AuditKind::Admission) {
            let admission: AdmissionDetail = detail(entry).unwrap_or_default();
            let asked = requests.next().unwrap_or_default();
            check("request", text::digest([&asked.text]) == admission.request, &asked.text);
            check("author", asked.author == entry.actor, &asked.author);
            check("agent", task.agent == admission.agent, &task.agent);
        } else if entry.is(AuditKind::Reply) {
            let ReplyDetail { after, through, reply: digest, .. } = detail(entry).unwrap_or_default();
            let reply = tx.reply(&task.id, after, through)?;
            check("reply", text::digest([&reply]) == digest, &reply);
        }
        ending = detail::<EndingDetail>(entry).filter(|it| it.outcome.is_some()).or(ending);
    }
    if let Some(first) = entries.first().filter(|first| first.is(AuditKind::Admission)) {
        check("author", first.actor == task.author, &task.author);
    }
    let EndingDetail { outcome: recorded, usage, .. } = ending.unwrap_or_default();
    if task.state.is_settled() || recorded.is_some_and(|outcome| outcome.state().is_settled()) {
        let is_same = recorded == task.outcome && recorded.map(|it| it.state()) == Some(task.state);
        check("outcome", is_same, &format!("{} {}", task.state, json!(task.outcome)));
        check("usage", usage.unwrap_or_default() == task.spent, &json!(task.spent).to_string());
    }
    // A changed event makes the copy differ too, and is named above.
    if altered.is_empty()
        && let Some((_, copy)) = tx.summary(&task.id)?
    {
        let mut said = Vec::new();
        tx.each_event(&task.id, true, |update| said.push(update))?;
        said.retain(|it| !matches!(&it.event, Event::Status(to) if to.outcome != Some(Outcome::Question)));

        if copy != said {
            altered.insert("summary", text::digest([format!("{copy:?}")]));
        }
    }
    Ok(altered)
}
