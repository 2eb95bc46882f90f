//! `hopgate triggers`.

use std::process::ExitCode;

use clap::Subcommand;
use hopgate_dispatch::{State, TriggerEventReport, TriggerReport};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    connect::{Purpose, Session, Target},
    global::Global,
};
use crate::{
    api::triggers::{Listing, Ran},
    config::{ConfigError, normalize_name, suggestion},
    terminal::{print, print_json, print_table},
};

/// Of each trigger, unless one is named.
const EVENTS_SHOWN: usize = 5;

#[derive(Subcommand)]
pub(super) enum Triggers {
    /// List the triggers, their last and next firing, and why an event did not fire
    List {
        /// Show only this one, with all its events that are kept
        name: Option<String>,
    },
    /// Fire a schedule or a webhook now. With no gateway running, run one for its tasks
    Run {
        name: String,
        /// One of the trigger's repositories [default: for a schedule, all]
        #[arg(long, value_name = "OWNER/NAME")]
        repo: Option<String>,
        /// For a webhook: the body of the call
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        data: Option<String>,
    },
}

impl Triggers {
    pub(super) async fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        match self {
            Self::List { name } => {
                Session::run(global, Purpose::Store, async |target| list(target, name.as_deref()).await).await
            }
            Self::Run { name, repo, data } => {
                Session::run(global, Purpose::Run, async |target| run(target, &name, repo, data).await).await
            }
        }
    }
}

async fn list(target: &Target, name: Option<&str>) -> anyhow::Result<ExitCode> {
    let mut listing: Listing =
        serde_json::from_value(target.call(Method::GET, &["admin", "triggers"], &[]).await?)?;
    if let Some(name) = name.map(normalize_name) {
        let known = listing.triggers.iter().map(|trigger| trigger.name.as_str());
        if !known.clone().any(|known| known == name) {
            return Err(
                ConfigError(format!("unknown trigger `{name:.80}`; {}", suggestion(&name, known))).into()
            );
        }
        listing.triggers.retain(|trigger| trigger.name == name);
    }
    if target.json {
        print_json(&listing)?;
    } else if listing.triggers.is_empty() {
        print(
            "There is no trigger. Add a `[triggers.NAME]` table to the config, or run `hopgate init --triggers`.",
        )?;
    } else {
        show(&listing.triggers, if name.is_some() { usize::MAX } else { EVENTS_SHOWN })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn show(triggers: &[TriggerReport], most: usize) -> std::io::Result<()> {
    let row = |trigger: &TriggerReport| {
        [
            trigger.name.clone(),
            trigger
                .detail
                .as_ref()
                .map_or(trigger.on.to_string(), |detail| format!("{} {detail}", trigger.on)),
            trigger.agent.clone().unwrap_or_else(|| "(last to push)".into()),
            trigger.last_fired_at.map_or_else(|| "never".into(), time),
            trigger.next_at.map(time).unwrap_or_default(),
        ]
    };
    print_table(["TRIGGER", "ON", "AGENT", "LAST", "NEXT"], triggers.iter().map(row))?;
    for trigger in triggers.iter().filter(|trigger| !trigger.events.is_empty()) {
        print(&format!("\n{}", trigger.name))?;
        for event in trigger.events.iter().take(most) {
            print(&format!("  {}  {}", time(event.at), describe(event)))?;
        }
    }
    Ok(())
}

async fn run(
    target: &Target,
    name: &str,
    repo: Option<String>,
    data: Option<String>,
) -> anyhow::Result<ExitCode> {
    let request = target.request(Method::POST, &["admin", "triggers", name, "run"]);
    let request = request.query(repo.map(|repo| ("repo", repo)).as_slice()).json(&json!({ "data": data }));
    let answer: Value = target.connection.json(request).await?;
    let ran: Ran = serde_json::from_value(answer)?;
    if target.json {
        print_json(&ran)?;
    } else {
        ran.events.iter().try_for_each(|event| print(&describe(event)))?;
    }
    let has_fired = |event: &TriggerEventReport| event.state.is_some_and(|state| state != State::Rejected);
    Ok(if ran.events.iter().all(has_fired) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(TriggerEventReport { what, task, state, reason, .. }: &TriggerEventReport) -> String {
    let result = task
        .as_ref()
        .zip(*state)
        .map_or_else(|| "not fired".into(), |(id, state)| format!("task {id} {state}"));
    format!("{what}: {result}{}", reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default())
}

fn time(at: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(at).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
