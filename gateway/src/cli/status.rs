//! `hopgate status`.

use std::{collections::BTreeMap, process::ExitCode};

use reqwest::Method;
use serde::Deserialize;

use super::{connect::Target, follow::awaited};
use crate::{
    api::admin::FailedDelivery,
    terminal::{print, print_json},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    serving: bool,
    paused: bool,
    running: usize,
    queued: usize,
    queued_for: BTreeMap<String, usize>,
    waiting: Waiting,
    undelivered: Undelivered,
}

#[derive(Deserialize)]
struct Waiting {
    count: usize,
    tasks: Vec<WaitingTask>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WaitingTask {
    id: String,
    agent: String,
    thread: String,
    waits_for: Option<String>,
    approval: Option<String>,
    summary: String,
}

#[derive(Deserialize)]
struct Undelivered {
    count: usize,
    untried: usize,
    entries: Vec<FailedDelivery>,
}

pub(super) async fn show(target: &Target) -> anyhow::Result<ExitCode> {
    let answer = target.call(Method::GET, &["admin", "status"], &[]).await?;
    if target.json {
        print_json(&answer)?;
    } else {
        print(&describe(serde_json::from_value(answer)?).join("\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(
    Report { serving, paused, running, queued, queued_for, waiting, undelivered }: Report,
) -> Vec<String> {
    let mut lines = Vec::new();
    if !serving {
        lines.push("No gateway is taking tasks here. `hopgate serve` starts one.".into());
    }
    if paused {
        lines.push("The gateway is paused. Nothing starts until `hopgate resume`.".into());
    } else if serving {
        lines.push("The gateway is running.".into());
    }
    lines.push(format!("Queue: {running} running, {queued} queued"));
    lines.extend(queued_for.iter().map(|(wait, count)| format!("  {count} for {}", awaited(wait))));

    let more = |all: usize, shown: usize, command: &str| {
        (all > shown).then(|| format!("  and {} more; see `hopgate {command}`", all - shown))
    };
    lines.push(format!("Waiting for a person: {}", waiting.count));
    for WaitingTask { id, agent, thread, waits_for, approval, summary } in &waiting.tasks {
        let what = format!(
            "{} {}",
            waits_for.as_deref().unwrap_or_default(),
            approval.as_deref().unwrap_or_default()
        );
        lines.push(format!("  {id}  {agent}  {thread}  {}: {summary}", what.trim()));
    }
    lines.extend(more(waiting.count, waiting.tasks.len(), "tasks list"));

    let Undelivered { count, untried, entries } = undelivered;
    let behind = if untried > 0 { format!(", and {untried} not tried yet") } else { String::new() };
    lines.push(format!("Undelivered: {count}{behind}"));
    for FailedDelivery { lane, state, error, .. } in &entries {
        lines.push(format!("  {lane}  {state}  {}", error.as_deref().unwrap_or_default()));
    }
    lines.extend(more(count, entries.len(), "outbox list"));
    lines.extend((count > 0).then(|| "  Fix the cause, then run `hopgate outbox retry`.".into()));
    lines
}
