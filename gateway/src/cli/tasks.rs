//! `hopgate agents` and `hopgate tasks`.

use std::{path::PathBuf, process::ExitCode};

use clap::Subcommand;
use hopgate_agent_cards::v1::Task;
use hopgate_dispatch::Spent;
use hopgate_launchers::remote::{Follower, text_of};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    connect::{Purpose, Target},
    follow::{self, Metadata, OnInterrupt, awaited, state_name},
    global::Global,
    output,
    task_list::{List, Listed},
};
use crate::terminal::{print, print_json, print_table};

#[derive(Subcommand)]
#[command(
    after_help = "An ID may be a unique prefix. A context id or OWNER/REPO#N means that thread's current task."
)]
pub(super) enum Tasks {
    /// List or search tasks, the latest change first
    List(Box<List>),
    /// Show a task and its answer
    Show { id: String },
    /// Save a task's files and its patch, with their folders. Nothing is overwritten
    Files {
        id: String,
        /// Where to save them
        #[arg(long, default_value = ".", value_name = "DIR")]
        output: PathBuf,
    },
    /// Stream a task from its beginning
    Watch { id: String },
    /// Cancel a task
    Cancel { id: String },
    /// Run a finished task's request again, as a new task in the same thread
    Retry { id: String },
    /// Give a working task's agent a message, which it gets without losing its work
    Steer {
        id: String,
        /// The message
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Have another agent go on with a task, from its files and commits
    Handoff { id: String, agent: String },
}

impl Tasks {
    pub(super) fn purpose(&self) -> Purpose {
        if matches!(self, Self::Watch { .. } | Self::Retry { .. } | Self::Steer { .. } | Self::Handoff { .. })
        {
            Purpose::Run
        } else {
            Purpose::Inspect
        }
    }

    pub(super) async fn run(self, target: &Target) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(filters) => list(target, filters.fetch(target).await?)?,
            Self::Show { id } => show(target, &target.client(None).task(&id).await?)?,
            Self::Files { id, output } => {
                let task = target.client(None).task(&id).await?;
                let saved = output::save(&task, &output)?;
                if target.json {
                    let files = Value::from_iter(saved.iter().map(|path| path.to_string_lossy()));
                    print_json(&json!({ "task": task.id, "files": files }))?;
                } else if saved.is_empty() {
                    print(&format!("The task is {} and has no files.", state_name(&task.status.state)))?;
                }
            }
            Self::Watch { id } => {
                let follower = Follower::watch(target.client(None), &id).await?;
                return Ok(follow::exit_code(&follow::show(target, follower, OnInterrupt::Leave).await?));
            }
            Self::Cancel { id } => brief(target, &target.client(None).cancel(&id).await?)?,
            Self::Steer { id, text } => {
                post(target, &format!("{id}:steer"), json!({ "text": text.join(" ") })).await?
            }
            Self::Handoff { id, agent } => {
                post(target, &format!("{id}:handoff"), json!({ "agent": agent })).await?
            }
            Self::Retry { id } => {
                let task = target.call(Method::POST, &["tasks", &format!("{id}:retry")], &[]).await?;
                brief(target, &serde_json::from_value(task)?)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn post(target: &Target, action: &str, body: Value) -> anyhow::Result<()> {
    let task: Value =
        target.connection.json(target.request(Method::POST, &["tasks", action]).json(&body)).await?;
    brief(target, &serde_json::from_value(task)?)
}

/// What is read of `/agents`.
#[derive(Deserialize)]
struct Listing {
    agents: Vec<ListedCard>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedCard {
    name: String,
    description: String,
    #[serde(default)]
    supported_interfaces: Vec<Interface>,
}

#[derive(Deserialize)]
struct Interface {
    url: String,
}

/// With no gateway running, the agents are those that `send` would run.
pub(super) async fn agents(global: &Global) -> anyhow::Result<ExitCode> {
    let directory = match Target::find(global)? {
        Some(target) => target.call(Method::GET, &["agents"], &[]).await?,
        None => {
            let agents = global.load()?.agents.into_iter();
            json!({ "agents": Value::from_iter(agents.map(|agent| json!({ "name": agent.name, "description": agent.description }))) })
        }
    };
    if global.json {
        print_json(&directory)?;
    } else {
        let row = |card: ListedCard| {
            let url = card.supported_interfaces.first().map(|interface| format!("{}/", interface.url));
            [card.name, url.unwrap_or_else(|| "(not serving)".into()), card.description]
        };
        let Listing { agents } = serde_json::from_value(directory)?;
        print_table(["NAME", "URL", "DESCRIPTION"], agents.into_iter().map(row))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn list(target: &Target, Listed { tasks, total, is_total_capped, has_more }: Listed) -> anyhow::Result<()> {
    if target.json {
        return print_json(&json!({ "tasks": tasks, "totalSize": total, "isTotalCapped": is_total_capped }));
    }
    let row = |task: &Task| {
        let request = request(task).split_whitespace().take(20).collect::<Vec<_>>().join(" ");
        let Metadata { agent, outcome, waits_for, usage, issue_ref, .. } = Metadata::of(task);
        let outcome =
            if waits_for.is_empty() { outcome } else { format!("waits for {}", awaited(&waits_for)) };
        let or_dash = |cell: String| if cell.is_empty() { "-".into() } else { cell };
        [
            task.id.clone(),
            agent,
            state_name(&task.status.state),
            or_dash(outcome),
            or_dash(usage.and_then(|usage| Spent::deserialize(usage).ok()).map(cost).unwrap_or_default()),
            or_dash(issue_ref),
            changed(task),
            format!("{request:.50}"),
        ]
    };
    print_table(
        ["ID", "AGENT", "STATE", "OUTCOME", "COST", "ISSUE", "CHANGED", "REQUEST"],
        tasks.iter().map(row),
    )?;
    if has_more {
        let more = if is_total_capped { "more than " } else { "" };
        eprintln!("{} of {more}{total} shown; see more with --limit", tasks.len());
    }
    Ok(())
}

/// Empty if it is unknown, and with a `+` if a part of it is.
fn cost(spent: Spent) -> String {
    let more = if spent.is_partial || spent.estimated_usd.is_some() { "+" } else { "" };
    spent.cost_usd.map(|usd| format!("${usd:.4}{more}")).unwrap_or_default()
}

fn show(target: &Target, task: &Task) -> anyhow::Result<()> {
    if target.json {
        return print_json(task);
    }
    let named = |artifact: &hopgate_agent_cards::v1::Artifact| artifact.name.clone().unwrap_or_default();
    let artifacts = task.artifacts.as_deref().unwrap_or_default();
    let mut facts = vec![
        ("task", task.id.clone()),
        ("context", task.context_id.clone()),
        ("state", state_name(&task.status.state)),
        ("status", task.status.message.as_ref().map(|message| text_of(&message.parts)).unwrap_or_default()),
        ("changed", changed(task)),
    ];
    let Metadata { agent, outcome, approval, repo, issue_url, pull, hop, parent, notes, usage, .. } =
        Metadata::of(task);
    facts.extend([
        ("agent", agent),
        ("outcome", outcome),
        ("approval", approval),
        ("repo", repo),
        ("issueUrl", issue_url),
        ("pull", pull),
        ("hop", hop.map(|hop| hop.to_string()).unwrap_or_default()),
        ("parent", parent),
        ("usage", usage.map(|usage| usage.to_string()).unwrap_or_default()),
    ]);
    let shares = task.metadata.as_ref().and_then(|all| all.get("hopgate")?.get("usageByAgent")?.as_array());
    facts.extend(shares.into_iter().flatten().map(|share| ("share", share.to_string())));
    facts.push(("artifacts", Vec::from_iter(artifacts.iter().map(named)).join(", ")));
    facts.extend(notes.into_iter().map(|note| ("note", note)));
    facts.push(("request", request(task)));
    for (label, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
        print(&format!("{label:<10} {fact}"))?;
    }
    if let Some(reply) = artifacts.iter().find(|artifact| named(artifact) == "reply") {
        print(&format!("\n{}", text_of(&reply.parts).trim_end()))?;
    }
    Ok(())
}

fn brief(target: &Target, task: &Task) -> anyhow::Result<()> {
    if target.json {
        print_json(task)
    } else {
        Ok(print(&format!("{} {}", task.id, state_name(&task.status.state)))?)
    }
}

fn request(task: &Task) -> String {
    task.history.iter().flatten().next().map(|message| text_of(&message.parts)).unwrap_or_default()
}

fn changed(task: &Task) -> String {
    task.status.timestamp.map(|at| at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)).unwrap_or_default()
}
