//! The gateway's signed statement of what it checked on one commit, in in-toto's form.
//!
//! Invariant: every field comes from the ledger's own records. Nothing that an agent said is in it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use hopgate_ledger::{
    Answer, Approval, AuditEntry, AuditKind, CheckRecord, Event, File, Repository, RunKind, Spent, Task,
    Thread, Tx,
};
use hopgate_tasks::{Error, Result, Rules, rows::load_thread, text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    live_turn::CONNECT_TO,
    settings::{RECEIPT_PREDICATE_TYPE, ReceiptSigner},
    store::Store,
};

const LONGEST_APPROVAL: usize = 300;

/// Signs receipts within a transaction. The default makes none.
#[derive(Clone, Default)]
pub(crate) struct Receipts(Option<Arc<dyn ReceiptSigner>>);

impl Receipts {
    /// Waits for the key, which a transaction must not do.
    pub(crate) async fn open(store: &Store) -> Self {
        let signer = store.config().receipt_signer.clone();
        if let Some(signer) = &signer {
            signer.ready().await;
        }
        Self(signer)
    }

    /// Makes the task's artifact `receipt`, and the file for the record's pull request. The caller stores the record.
    pub(crate) fn issue(
        &self,
        rules: &Rules,
        tx: &mut Tx,
        task: &Task,
        record: &mut CheckRecord,
    ) -> Result<()> {
        // A check that could not begin has read no commit to speak of.
        let Some(signer) = self.0.as_ref().filter(|_| !record.tree.is_empty()) else { return Ok(()) };
        let mut statement = statement(rules, tx, task, record)?;
        rules.masker.mask_json(&mut statement);
        let envelope = signer
            .sign(statement.to_string().as_bytes())
            .map_err(|why| Error::Unavailable(format!("the receipt could not be signed: {why}")))?;
        record.files =
            vec![tx.append(&task.id, Event::Artifact(File::new("receipt", "application/json", envelope)))?];
        Ok(())
    }

    /// Replaces the receipt of a commit that this task has checked, so that it has what happened since.
    pub(crate) fn renew(&self, rules: &Rules, tx: &mut Tx, task: &Task, commit: &str) -> Result<()> {
        let Some(mut record) = tx.check(&task.thread, commit)?.filter(|record| record.task == task.id) else {
            return Ok(());
        };
        self.issue(rules, tx, task, &mut record)?;
        Ok(tx.save_check(&task.thread, &record)?)
    }
}

fn statement(rules: &Rules, tx: &Tx, task: &Task, record: &CheckRecord) -> Result<Value> {
    let (thread, tasks) = (load_thread(tx, &task.thread)?, with_descendants(tx, task)?);
    let ids = HashSet::<&String>::from_iter(tasks.iter().map(|task| &task.id));
    let mut audit = tx.audit_entries_since(&thread.id, task.created_at)?;
    audit.retain(|entry| entry.task.as_ref().is_some_and(|id| ids.contains(id)));
    let mut approvals = Vec::new();
    for task in &tasks {
        approvals.extend(tx.task_approvals(&task.id)?);
    }
    let time = chrono::DateTime::from_timestamp_millis(tx.now()).unwrap_or_default();
    let summary = record.summary();
    let runs = record.runs.iter().map(
        |run| json!({ "on": run.kind, "tree": run.tree, "environment": run.environment, "exit": run.exit }),
    );
    Ok(json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{ "name": name_of(&thread), "digest": { "gitCommit": record.commit, "gitTree": record.tree } }],
        "predicateType": RECEIPT_PREDICATE_TYPE,
        "predicate": {
            "task": task.id,
            "issuedAt": time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
            "check": {
                "command": record.command,
                "base": record.base,
                "head": summary.head,
                "newTestsOnBase": summary.new_tests_on_base,
                "baseTestsOnHead": summary.base_tests_on_head,
                "runs": Vec::from_iter(runs),
            },
            "environment": { "key": record.run(RunKind::Head).and_then(|run| run.environment.as_ref()) },
            "agents": agents(rules, &audit),
            "hosts": hosts(&audit, &approvals),
            "approvals": Vec::from_iter(approvals.iter().filter_map(answered)),
            "cost": cost(rules, &tasks),
            "audit": { "thread": thread.id, "seq": thread.audit_seq, "hash": thread.audit_head },
        },
    }))
}

/// A task, and those in its thread that it has asked for, directly or not.
fn with_descendants(tx: &Tx, task: &Task) -> Result<Vec<Task>> {
    let (mut all, mut ids) = (tx.thread_tasks(&task.thread)?, HashSet::from([task.id.clone()]));
    // They are in the order of admission, so a parent comes first.
    all.retain(|other| {
        other.parent.as_ref().is_some_and(|id| ids.contains(id)) && ids.insert(other.id.clone())
    });
    all.insert(0, task.clone());
    Ok(all)
}

fn name_of(thread: &Thread) -> String {
    match thread.repository() {
        Some(Repository::Forge(repo)) => repo.to_string(),
        // A receipt is passed on, and where the folder lies on this machine is nobody's business.
        Some(Repository::Local(folder)) => {
            folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
        }
        None => String::new(),
    }
}

/// The details of the entries of one kind, each with its task.
fn details<'a, T: Deserialize<'a>>(
    audit: &'a [AuditEntry],
    kind: AuditKind,
) -> impl Iterator<Item = (&'a str, T)> {
    let entries = audit.iter().filter(move |entry| entry.is(kind));
    entries.filter_map(|entry| Some((entry.task.as_deref()?, serde_json::from_str(&entry.detail).ok()?)))
}

fn agents(rules: &Rules, audit: &[AuditEntry]) -> Vec<Value> {
    #[derive(Deserialize)]
    struct Launch {
        agent: String,
        model: Option<String>,
    }
    let mut turns = BTreeMap::<_, u64>::new();
    for (task, Launch { agent, model }) in details::<Launch>(audit, AuditKind::Launch) {
        if !rules.is_workflow(&agent) {
            *turns.entry((task, agent, model)).or_default() += 1;
        }
    }
    let agent =
        |((task, name, model), turns)| json!({ "name": name, "model": model, "task": task, "turns": turns });
    turns.into_iter().map(agent).collect()
}

/// Those that the policy allowed by itself, and those that a person did.
fn hosts(audit: &[AuditEntry], approvals: &[Approval]) -> BTreeSet<String> {
    #[derive(Deserialize)]
    struct Decision {
        action: String,
        what: String,
        decision: String,
    }
    let decisions = details::<Decision>(audit, AuditKind::Decision).map(|(_, it)| it);
    let allowed = decisions.filter(|it| it.decision == "allow").map(|it| (it.action, it.what));
    let approved = approvals.iter().filter(|it| it.answer == Some(Answer::Approved));
    allowed
        .chain(approved.map(|it| (it.action.clone(), it.summary.clone())))
        .filter(|(action, _)| action == "egress")
        .filter_map(|(_, what)| Some(what.strip_prefix(CONNECT_TO)?.to_owned()))
        .collect()
}

fn answered(approval: &Approval) -> Option<Value> {
    let (answer, what) = (approval.answer?, text::cut(&approval.summary, LONGEST_APPROVAL));
    Some(
        json!({ "id": approval.id, "action": approval.action, "what": what, "answer": answer, "by": approval.answered_by }),
    )
}

fn cost(rules: &Rules, tasks: &[Task]) -> Value {
    // A workflow's own figure is the sum of its steps'.
    let paid = tasks.iter().filter(|task| !rules.is_workflow(&task.worker));
    let mut by_agent = BTreeMap::<_, Vec<_>>::new();
    for (agent, spent) in paid.flat_map(Task::by_agent) {
        by_agent.entry(agent).or_default().push(spent);
    }
    let mut whole = sum(&Vec::from_iter(by_agent.values().flatten().copied()));
    if let Some(fields) = whole.as_object_mut() {
        fields.insert("byAgent".into(), by_agent.iter().map(|(agent, spent)| (agent, sum(spent))).collect());
    }
    whole
}

fn sum(spent: &[Spent]) -> Value {
    let total = |of: fn(&Spent) -> u64| spent.iter().map(of).fold(0, u64::saturating_add);
    let usd = spent.iter().filter_map(|it| it.cost_usd).reduce(|sum, usd| sum + usd);
    json!({
        "inputTokens": total(|it| it.input_tokens),
        "cachedTokens": total(|it| it.cached_tokens),
        "outputTokens": total(|it| it.output_tokens),
        // Or 0.1 and 0.2 would show as 0.30000000000000004.
        "costUsd": usd.map(|usd| (usd * 1e9).round() / 1e9),
        "isPartial": spent.iter().any(|it| it.cost_usd.is_none() || it.estimated_usd.is_some()),
    })
}
