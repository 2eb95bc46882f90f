//! The operator's commands: the kill switch, hops, approvals, the audit and the outbox.

use std::{io::Write, process::ExitCode};

use anyhow::Context;
use clap::Subcommand;
use reqwest::Method;
use serde_json::Value;

use super::{Target, follow::plain, print, print_json};

#[derive(Subcommand)]
pub(super) enum Admin {
    /// Launch nothing more. Tasks queue, and the pause outlasts a restart
    Pause {
        /// Also cancel what is running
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
    Verify,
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
            Self::Audit(Audit::Verify) => (Method::GET, vec!["audit", "verify"], None),
            Self::Audit(Audit::Export) => return export(target).await,
            Self::Outbox(Outbox::List) => (Method::GET, vec!["outbox"], None),
            Self::Outbox(Outbox::Retry) => (Method::POST, vec!["outbox", "retry"], None),
        };
        let answer = target.call(method, &[&["admin"], path.as_slice()].concat(), query.as_slice()).await?;
        if target.json {
            print_json(&answer)?
        } else {
            print(&self.in_words(&answer))?
        }
        Ok(if items(&answer, "findings").is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn in_words(&self, answer: &Value) -> String {
        let said = |template| fill(template, answer);
        let lines = |key, template: &str| {
            items(answer, key).iter().map(|item| format!("\n{}", fill(template, item))).collect::<String>()
        };
        let listed = |key, template, none: &str| {
            if items(answer, key).is_empty() {
                none.to_owned()
            } else {
                lines(key, template).trim().to_owned()
            }
        };
        match self {
            Self::Pause { cancel_running: false } => "Paused. New tasks queue until `hopgate resume`.".into(),
            Self::Pause { cancel_running: true } => {
                said("Paused, and canceled {canceled} running. New tasks queue until `hopgate resume`.")
            }
            Self::Resume => "Resumed.".into(),
            Self::Hops(Hops::Show { .. }) => {
                said("{hops} of {cap} hops used in {contextId}") + &lines("held", "held: {id} for {agent}")
            }
            Self::Hops(Hops::Reset { .. }) => {
                said("Reset the hops of {contextId}.") + &lines("released", "released: {id} for {agent}")
            }
            Self::Approvals(Approvals::List) => listed(
                "approvals",
                "{id}  {action}  task {task}\n{summary}\nAsked because: {reason}\n",
                "Nothing waits for approval.",
            ),
            Self::Approvals(_) => said("{id} is {answer}: {summary}"),
            Self::Audit(_) => {
                let findings = listed("findings", "{thread}: {problem}", "The audit is intact.");
                findings + &said("\nChecked {entries} entries in {threads} threads.")
            }
            Self::Outbox(Outbox::List) => {
                listed("undelivered", "{lane}  {state}  {error}", "No delivery has failed.")
            }
            Self::Outbox(Outbox::Retry) => {
                said("Trying again {retried} that had been given up. The others are retried by themselves.")
            }
        }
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

fn items<'a>(answer: &'a Value, key: &str) -> &'a [Value] {
    answer.get(key).and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default()
}

/// `template` with each `{key}` replaced by that field.
fn fill(template: &str, fields: &Value) -> String {
    let pieces = template.split(['{', '}']).zip([false, true].into_iter().cycle());
    pieces
        .map(
            |(piece, is_key)| {
                if is_key { fields.get(piece).map(plain).unwrap_or_default() } else { piece.to_owned() }
            },
        )
        .collect()
}
