//! The operator's commands: the kill switch, hops, approvals, the audit and the outbox.

use std::{io::Write, process::ExitCode};

use anyhow::Context;
use clap::Subcommand;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::connect::Target;
use crate::{
    api::admin::{Acknowledge, ApprovalList, HopCount, HopTask, HopTasks, OutboxList, PauseState, Retried},
    terminal::{print, print_json},
};

#[derive(Subcommand)]
pub(super) enum Admin {
    /// Launch nothing more. Tasks queue, and the pause outlasts a restart
    Pause {
        /// Also cancel what is running, and turns that wait for an answer
        #[arg(long)]
        cancel_running: bool,
    },
    /// End the pause
    Resume,
    /// Show or reset a thread's hop count
    #[command(subcommand)]
    Hops(Hops),
    /// List and answer what waits for a person
    #[command(subcommand)]
    Approvals(Approvals),
    /// Verify or export the audit
    #[command(subcommand)]
    Audit(Audit),
    /// See and retry comments and notifications that were not delivered
    #[command(subcommand)]
    Outbox(Outbox),
}

#[derive(Subcommand)]
pub(super) enum Hops {
    /// Show the count and the held tasks
    Show {
        /// OWNER/REPO#N, or a context id
        thread: String,
    },
    /// Reset the count and launch the held tasks
    Reset {
        /// OWNER/REPO#N, or a context id
        thread: String,
    },
}

#[derive(Subcommand)]
pub(super) enum Approvals {
    /// List the waiting approvals, each with what would happen
    List,
    /// Let it happen
    Approve { id: String },
    /// Refuse it
    Deny { id: String },
}

#[derive(Subcommand)]
pub(super) enum Audit {
    /// Name each altered or missing ledger row, and each edited or deleted comment
    Verify {
        /// Accept these findings, by their ids. Each becomes a note
        #[arg(long, value_name = "ID", num_args = 1.., requires_all = ["name", "reason"])]
        acknowledge: Vec<String>,
        /// Who accepts them, for the audit
        #[arg(long, requires = "acknowledge")]
        name: Option<String>,
        /// Why, for the audit
        #[arg(long, requires = "acknowledge")]
        reason: Option<String>,
    },
    /// Write every entry as JSON Lines
    Export,
}

#[derive(Subcommand)]
pub(super) enum Outbox {
    /// List what could not be delivered, and why
    List,
    /// Try what is stuck again
    Retry,
}

/// What is read of an approval.
#[derive(Deserialize)]
struct Approval {
    id: String,
    task: String,
    action: String,
    summary: String,
    reason: String,
    answer: Option<String>,
}

#[derive(Deserialize)]
struct AuditReport {
    threads: u64,
    entries: u64,
    findings: Vec<Finding>,
    #[serde(default)]
    notes: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    thread: String,
    problem: String,
    id: Option<String>,
}

impl Admin {
    pub(super) async fn run(self, target: &Target) -> anyhow::Result<ExitCode> {
        let (method, path, query) = match &self {
            Self::Pause { cancel_running } => (
                Method::POST,
                vec!["pause"],
                Some(("cancelRunning", if *cancel_running { "true" } else { "false" })),
            ),
            Self::Resume => (Method::POST, vec!["resume"], None),
            Self::Hops(Hops::Show { thread }) => {
                (Method::GET, vec!["hops"], Some(("thread", thread.as_str())))
            }
            Self::Hops(Hops::Reset { thread }) => {
                (Method::POST, vec!["hops", "reset"], Some(("thread", thread.as_str())))
            }
            Self::Approvals(Approvals::List) => (Method::GET, vec!["approvals"], None),
            Self::Approvals(Approvals::Approve { id }) => {
                (Method::POST, vec!["approvals", id, "approve"], None)
            }
            Self::Approvals(Approvals::Deny { id }) => (Method::POST, vec!["approvals", id, "deny"], None),
            Self::Audit(Audit::Verify { acknowledge, name: Some(name), reason: Some(reason) }) => {
                let body =
                    Acknowledge { findings: acknowledge.clone(), name: name.clone(), reason: reason.clone() };
                let request = target.request(Method::POST, &["admin", "audit", "acknowledge"]).json(&body);
                return self.report(target, &target.connection.json(request).await?);
            }
            Self::Audit(Audit::Verify { .. }) => (Method::GET, vec!["audit", "verify"], None),
            Self::Audit(Audit::Export) => return export(target).await,
            Self::Outbox(Outbox::List) => (Method::GET, vec!["outbox"], None),
            Self::Outbox(Outbox::Retry) => (Method::POST, vec!["outbox", "retry"], None),
        };
        let answer = target.call(method, &[&["admin"], path.as_slice()].concat(), query.as_slice()).await?;
        self.report(target, &answer)
    }

    fn report(&self, target: &Target, answer: &Value) -> anyhow::Result<ExitCode> {
        if target.json {
            print_json(answer)?
        } else {
            print(&self.describe(answer)?)?
        }
        let has_failed =
            matches!(self, Self::Audit(_)) && !AuditReport::deserialize(answer)?.findings.is_empty();
        Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn describe(&self, answer: &Value) -> serde_json::Result<String> {
        Ok(match self {
            Self::Pause { cancel_running: false } => "Paused. New tasks queue until `hopgate resume`.".into(),
            Self::Pause { cancel_running: true } => {
                let canceled = PauseState::deserialize(answer)?.canceled.unwrap_or_default();
                format!(
                    "Paused, and canceled {canceled} that were running or waited for an answer in their turn. New \
                     tasks queue until `hopgate resume`."
                )
            }
            Self::Resume => "Resumed.".into(),
            Self::Hops(_) => {
                let HopCount { context_id, hops, cap, tasks, .. } = HopCount::deserialize(answer)?;
                let (first, label, tasks) = match tasks {
                    HopTasks::Held(tasks) => {
                        (format!("{hops} of {cap} hops used in {context_id}"), "held", tasks)
                    }
                    HopTasks::Released(tasks) => {
                        (format!("Reset the hops of {context_id}."), "released", tasks)
                    }
                };
                let line = |HopTask { id, agent, .. }| format!("\n{label}: {id} for {agent}");
                first + &tasks.into_iter().map(line).collect::<String>()
            }
            Self::Approvals(Approvals::List) => {
                let line = |Approval { id, action, task, summary, reason, .. }| {
                    format!("{id}  {action}  task {task}\n{summary}\nAsked because: {reason}\n")
                };
                lines(ApprovalList::deserialize(answer)?.approvals, line, "Nothing waits for approval.")
            }
            Self::Approvals(Approvals::Approve { .. } | Approvals::Deny { .. }) => {
                let Approval { id, answer, summary, .. } = Approval::deserialize(answer)?;
                format!("{id} is {}: {summary}", answer.unwrap_or_default())
            }
            Self::Audit(_) => {
                let AuditReport { threads, entries, findings, notes } = AuditReport::deserialize(answer)?;
                let note = |Finding { thread, problem, .. }| format!("note: {thread}: {problem}\n");
                let notes: String = notes.into_iter().map(note).collect();
                let advice = if findings.iter().any(|finding| finding.id.is_some()) {
                    "\nTo accept a finding, add `--acknowledge ID --name NAME --reason TEXT`."
                } else {
                    ""
                };
                let line = |Finding { thread, problem, id }| match id {
                    Some(id) => format!("{thread}: {problem} [{id}]"),
                    None => format!("{thread}: {problem}"),
                };
                let findings = lines(
                    findings,
                    line,
                    if notes.is_empty() { "The audit is intact." } else { "There is no open finding." },
                );
                format!("{notes}{findings}\nChecked {entries} entries in {threads} threads.{advice}")
            }
            Self::Outbox(Outbox::List) => lines(
                OutboxList::deserialize(answer)?.undelivered,
                |it| format!("{}  {}  {}", it.lane, it.state, it.error.unwrap_or_default()),
                "No delivery has failed.",
            ),
            Self::Outbox(Outbox::Retry) => {
                let Retried { retried } = Retried::deserialize(answer)?;
                format!(
                    "Trying again {retried} that had been given up. The others are retried by themselves."
                )
            }
        })
    }
}

async fn export(target: &Target) -> anyhow::Result<ExitCode> {
    let mut response =
        target.connection.send(target.request(Method::GET, &["admin", "audit", "export"])).await?;
    while let Some(chunk) = response.chunk().await.context("the export broke off and is not complete")? {
        std::io::stdout().write_all(&chunk)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A line for each item, or `none` if there are no items.
fn lines<T>(items: Vec<T>, line: impl Fn(T) -> String, none: &str) -> String {
    if items.is_empty() {
        return none.to_owned();
    }
    Vec::from_iter(items.into_iter().map(line)).join("\n").trim().to_owned()
}
