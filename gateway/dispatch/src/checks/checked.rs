//! A finished check with its logs, and how it is stored.

use std::sync::Arc;

use hopgate_launchers::Failure;
use hopgate_ledger::{AuditKind, CheckRecord, CheckRun, Event, File, RunKind, Task, Tx};
use hopgate_tasks::{Result, Rules, lifecycle, text};
use serde_json::json;

use crate::receipt::Receipts;

#[derive(Clone, Default)]
pub(crate) struct Checked {
    pub(crate) record: CheckRecord,
    /// The output of each of the record's runs, with secrets masked.
    logs: Vec<Arc<str>>,
    pub(super) receipts: Receipts,
}

impl Checked {
    /// A check that could not begin.
    pub(super) fn not_run(commit: &str, failure: &Failure) -> Self {
        let (mut checked, mut run) = (Self::default(), CheckRun::default());
        (checked.record.commit, run.commit) = (commit.into(), commit.into());
        run.reason = format!("{}. {}", failure.reason.trim_end_matches('.'), failure.remedy);
        checked.add(run, String::new());
        checked
    }

    /// A stored check with its logs, for another task to take as its own.
    pub(super) fn load(tx: &Tx, record: CheckRecord) -> Result<Self> {
        let mut logs = Vec::new();
        for event in record.runs.iter().map(|run| run.log_event) {
            logs.push(
                if let Some(Event::Artifact(log)) =
                    tx.files_and_notes(&record.task, event.saturating_sub(1), event)?.pop()
                {
                    String::from_utf8_lossy(&log.content).into()
                } else {
                    "".into()
                },
            );
        }
        let mut checked = Self { record, logs, ..Self::default() };
        checked.record.files.clear();
        Ok(checked)
    }

    pub(super) fn add(&mut self, mut run: CheckRun, mut output: String) {
        output += &match run.reason.as_str() {
            "" => "\n[The check passed.]\n".into(),
            reason => format!("\n[{reason}]\n"),
        };
        (run.log, run.reason) = (run.kind.log_name(), text::line(&run.reason, 500));
        self.record.runs.push(run);
        self.logs.push(output.into());
    }

    /// What the run on the commit itself printed, and how it ended.
    pub(crate) fn output(&self) -> &str {
        self.logs.first().map_or("", |log| log)
    }

    /// Why the commit did not pass.
    pub(crate) fn reason(&self) -> &str {
        self.record.run(RunKind::Head).map_or("", |run| &run.reason)
    }

    /// Makes the logs the task's artifacts, and audits the runs.
    pub(super) fn log(&self, rules: &Rules, tx: &mut Tx, task: &Task) -> Result<CheckRecord> {
        let mut record = self.record.clone();
        (record.task, record.command) = (task.id.clone(), rules.masker.mask(&record.command));
        for (run, log) in record.runs.iter_mut().zip(&self.logs) {
            let file = File::new(&run.log, "text/plain", rules.masker.mask(log).into_bytes());
            run.log_event = tx.append(&task.id, Event::Artifact(file))?;
            run.reason = rules.masker.mask(&run.reason);
        }
        let runs =
            record.runs.iter().map(|run| json!({ "on": run.kind, "tree": run.tree, "exit": run.exit }));
        let command = text::cut(&record.command, 1000);
        let detail = json!({ "commit": record.commit, "command": command, "runs": Vec::from_iter(runs) });
        lifecycle::audit(tx, task, AuditKind::Check, lifecycle::GATEWAY, &detail)?;
        Ok(record)
    }

    /// Makes it the verdict on its commit, and the task's, with a receipt. The caller stores the task.
    pub(crate) fn store(&self, rules: &Rules, tx: &mut Tx, task: &mut Task) -> Result<CheckRecord> {
        let mut record = self.log(rules, tx, task)?;
        self.receipts.issue(rules, tx, task, &mut record)?;
        tx.save_check(&task.thread, &record)?;
        task.next.check = Some(record.summary());
        Ok(record)
    }
}
