//! `hopgate env`: a repository's environment, and its snapshots on the gateway.

mod init;

use std::process::ExitCode;

use anyhow::Context;
use bytesize::ByteSize;
use clap::Subcommand;
use futures::{StreamExt, TryStreamExt};
use hopgate_dispatch::EnvironmentRecord;
use reqwest::Method;
use serde_json::json;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    connect::{Purpose, Session, Target},
    global::Global,
    send::repository,
};
use crate::{
    api::environments::{BuildEvent, Listing},
    terminal::{inert, print, print_json, print_table},
};

#[derive(Subcommand)]
pub(super) enum Env {
    /// Write .hopgate.toml for this checkout, and print what the gateway's config needs for it
    Init(init::Init),
    /// Run a repository's set-up now, unless its snapshot is ready
    Build {
        /// OWNER/NAME, or the path of a local repository
        repo: String,
    },
    /// List the snapshots, and the set-ups that are running or have failed
    List,
    /// Drop snapshots, so that set-up runs again
    Clear {
        /// OWNER/NAME, or the path of a local repository [default: all]
        repo: Option<String>,
    },
}

impl Env {
    pub(super) async fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        match self {
            Self::Init(init) => return init.run(global.json).await,
            Self::Build { repo } => {
                Session::run(global, Purpose::Store, async |target| build(target, &repo).await).await
            }
            Self::List => Session::run(global, Purpose::Inspect, list).await,
            Self::Clear { repo } => {
                Session::run(global, Purpose::Inspect, async |target| clear(target, repo.as_deref()).await)
                    .await
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

async fn build(target: &Target, repo: &str) -> anyhow::Result<()> {
    let request = target
        .request(Method::POST, &["admin", "environments", "build"])
        .query(&[("repo", repository(repo))]);
    let body = target.connection.send(request).await?.bytes_stream().map_err(std::io::Error::other);
    let mut lines = FramedRead::new(StreamReader::new(body), LinesCodec::new());
    loop {
        let line = lines.next().await.context("the gateway stopped before set-up had ended")??;
        match serde_json::from_str(&line)? {
            BuildEvent::Output(text) if text.is_empty() => {}
            BuildEvent::Output(text) => eprintln!("{}", inert(&text)),
            BuildEvent::Failed(why) => anyhow::bail!(why),
            BuildEvent::Ready(record) if target.json => return print_json(&record),
            BuildEvent::Ready(EnvironmentRecord { repo, key, size, .. }) => {
                return Ok(print(&format!(
                    "The environment of {repo} is ready: {key:.12}, {}.",
                    ByteSize(size)
                ))?);
            }
        }
    }
}

async fn list(target: &Target) -> anyhow::Result<()> {
    let answer = target.call(Method::GET, &["admin", "environments"], &[]).await?;
    if target.json {
        return print_json(&answer);
    }
    let Listing { environments } = serde_json::from_value(answer)?;
    if environments.is_empty() {
        return Ok(print("There is no snapshot. A task or `hopgate env build REPO` makes one.")?);
    }
    let row = |record: &EnvironmentRecord| {
        let used = chrono::DateTime::from_timestamp_millis(record.used_at).unwrap_or_default();
        [
            record.repo.clone(),
            record.state.to_string(),
            format!("{:.12}", record.key),
            ByteSize(record.size).to_string(),
            used.to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
            record.thread.as_ref().map_or_else(|| "all threads".into(), |thread| format!("thread {thread}")),
            record.reason.clone().unwrap_or_default(),
        ]
    };
    Ok(print_table(
        ["REPOSITORY", "STATE", "KEY", "SIZE", "USED", "FOR", "REASON"],
        environments.iter().map(row),
    )?)
}

async fn clear(target: &Target, repo: Option<&str>) -> anyhow::Result<()> {
    let repo = repo.map(repository);
    let query = repo.as_deref().map(|repo| ("repo", repo));
    let answer = target.call(Method::POST, &["admin", "environments", "clear"], query.as_slice()).await?;
    let Listing { environments } = serde_json::from_value(answer)?;
    if target.json {
        return print_json(&json!({ "cleared": environments }));
    }
    let size = ByteSize(environments.iter().map(|record| record.size).sum());
    Ok(print(&match environments.len() {
        0 => "There was nothing to clear.".into(),
        count => format!("Cleared {count}, with {size}. The next task runs set-up again."),
    })?)
}
