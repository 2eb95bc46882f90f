//! `hopgate memory`: the agents' memory tools for a person, on the running gateway or on one that lives for the call.

mod import;

use std::{
    io::{Read, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Method, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    connect::{Purpose, Session, Target},
    global::Global,
    send::repository,
};
use crate::{
    config::ConfigError,
    terminal::{inert, print, print_json},
};

const WHILE_FETCHING: Duration = Duration::from_millis(200);
/// More than any note may have, so that the gateway names the limit.
const LONGEST_INPUT: u64 = 1 << 20;

#[derive(Args)]
pub(super) struct Memory {
    #[command(subcommand)]
    command: Command,
    /// Use this repository's memory, not the client's own. An admin can name a folder too, such as `.`
    #[arg(long, global = true, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Use another client's memory. Only an admin can
    #[arg(long, global = true, value_name = "ID", conflicts_with = "repo")]
    client: Option<String>,
}

/// Each command's fields are the arguments of the tool that it calls.
#[derive(Subcommand, Serialize)]
#[serde(untagged)]
enum Command {
    /// Store a note
    Add {
        /// The note. `-` reads standard input
        text: String,
        /// A word or two to file it under
        #[arg(long)]
        topic: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        shared: Shared,
    },
    /// List the newest notes and facts. An admin gets those of every scope
    List {
        /// Only the notes under this topic
        #[arg(long)]
        topic: Option<String>,
        /// How many notes to show, and how many facts, up to 1000 [default: 50]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Search the notes by meaning and by words
    Search {
        /// A question, or some words
        query: String,
        /// Look only under this topic
        #[arg(long)]
        topic: Option<String>,
        /// How many notes to show, up to 50 [default: 5]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Delete a note or a fact
    Forget {
        /// Such as n12 or f3
        id: String,
        #[command(flatten)]
        #[serde(flatten)]
        shared: Shared,
    },
    /// Add or end a fact
    #[command(subcommand)]
    Fact(Fact),
    /// List the facts that hold, that held at a date, or of all dates
    Facts {
        /// A subject or an object
        about: Option<String>,
        /// Only facts with this subject
        #[arg(long)]
        subject: Option<String>,
        /// Only facts with this relation
        #[arg(long)]
        relation: Option<String>,
        /// Only facts with this object
        #[arg(long)]
        object: Option<String>,
        /// The date to ask about [default: now]
        #[arg(long, value_name = "DATE")]
        as_of: Option<String>,
        /// List the facts of all dates, oldest first
        #[arg(long, conflicts_with = "as_of")]
        timeline: bool,
    },
    /// Write the notes and facts as JSON Lines. An admin gets those of every scope
    Export,
    /// Store the notes and facts of an export. Safe to repeat
    Import {
        /// JSON Lines. `-` reads standard input
        file: PathBuf,
    },
    /// Fetch the sentence model, and embed the notes that have no vector from it
    Index,
}

#[derive(Subcommand, Serialize)]
#[serde(untagged)]
enum Fact {
    /// Store a fact, such as: billing "is owned by" alice
    Add {
        subject: String,
        relation: String,
        object: String,
        /// When it began, as 2026-03-01 or in RFC 3339 [default: now]
        #[arg(long, value_name = "DATE")]
        from: Option<String>,
        /// When it no longer holds
        #[arg(long, value_name = "DATE")]
        until: Option<String>,
        /// End the facts with this subject and relation and another object
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        #[serde(flatten)]
        shared: Shared,
    },
    /// Record that a fact no longer holds
    End {
        subject: String,
        relation: String,
        /// Left out: every object
        object: Option<String>,
        /// When it ended [default: now]
        #[arg(long, value_name = "DATE")]
        at: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        shared: Shared,
    },
}

#[derive(Args, Serialize)]
struct Shared {
    /// Use the memory that every client reads
    #[arg(long)]
    fleet: bool,
}

/// What is read of a tool's answer.
#[derive(Deserialize)]
struct ToolAnswer {
    summary: String,
    #[serde(default)]
    fetching: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Fetching,
    Embedding,
    Ready,
}

#[derive(Deserialize, Serialize)]
struct Progress {
    stage: Stage,
    done: u64,
    total: u64,
}

impl Memory {
    pub(super) async fn run(mut self, global: &Global) -> anyhow::Result<ExitCode> {
        if let Command::Add { text, .. } = &mut self.command
            && text == "-"
        {
            text.clear();
            let read = std::io::stdin().take(LONGEST_INPUT).read_to_string(text);
            read.map_err(|error| ConfigError(format!("cannot read a note from standard input: {error}")))?;
        }
        let session = Session::open(global, Purpose::Store).await?;
        let called = self.call(&session.target, session.own.is_some()).await;
        session.close().await;
        called
    }

    fn request(&self, target: &Target, method: Method, route: &str) -> RequestBuilder {
        let scope = [("repo", self.repo.as_deref().map(repository)), ("client", self.client.clone())];
        target.request(method, &["memory", route]).query(&scope)
    }

    async fn call(&self, target: &Target, own_gateway: bool) -> anyhow::Result<ExitCode> {
        let tool = match &self.command {
            Command::Add { .. } => "add",
            Command::List { .. } => "list",
            Command::Search { .. } => "search",
            Command::Forget { .. } => "forget",
            Command::Fact(Fact::Add { .. }) => "fact_add",
            Command::Fact(Fact::End { .. }) => "fact_end",
            Command::Facts { .. } => "facts",
            Command::Export => return self.export(target).await,
            Command::Import { file } => {
                return import::run(target, file, || self.request(target, Method::POST, "import")).await;
            }
            Command::Index => return report(target, &index(target, true).await?),
        };
        let answer: Value =
            target.connection.json(self.request(target, Method::POST, tool).json(&self.command)).await?;
        let ToolAnswer { summary, fetching } = ToolAnswer::deserialize(&answer)?;
        if target.json {
            print_json(&answer)?;
        } else {
            print(&summary)?;
        }
        // The download would end with this process. The call itself has succeeded, whatever becomes of that.
        if own_gateway
            && fetching
            && let Err(error) = index(target, false).await
        {
            eprintln!("warning: {}", inert(&format!("{error:#}")));
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn export(&self, target: &Target) -> anyhow::Result<ExitCode> {
        let mut response = target.connection.send(self.request(target, Method::GET, "export")).await?;
        while let Some(chunk) = response.chunk().await.context("the export broke off and is not complete")? {
            std::io::stdout().write_all(&chunk)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Waits until every note has been put to the model, with a progress bar if standard error is a terminal.
async fn index(target: &Target, mut afresh: bool) -> anyhow::Result<Progress> {
    let bar = ProgressBar::no_length().with_finish(indicatif::ProgressFinish::AndClear);
    loop {
        let request = target
            .request(Method::POST, &["memory", "index"])
            .query(&[("afresh", std::mem::take(&mut afresh))]);
        let progress: Progress = serde_json::from_value(target.connection.json(request).await?)?;
        let (template, pause) = match progress.stage {
            Stage::Fetching => (
                "Fetching the sentence model {wide_bar} {decimal_bytes}/{decimal_total_bytes}",
                WHILE_FETCHING,
            ),
            Stage::Embedding => ("Embedding notes {wide_bar} {pos}/{len}", Duration::ZERO),
            Stage::Ready => return Ok(progress),
        };
        bar.set_style(ProgressStyle::with_template(template)?);
        bar.update(|state| {
            state.set_len(progress.total);
            state.set_pos(progress.done);
        });
        tokio::time::sleep(pause).await;
    }
}

fn report(target: &Target, progress: &Progress) -> anyhow::Result<ExitCode> {
    if target.json {
        print_json(progress)?;
    } else {
        print(&format!("The model is ready. Notes with a vector: {} of {}.", progress.done, progress.total))?;
    }
    Ok(ExitCode::SUCCESS)
}
