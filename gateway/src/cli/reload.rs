//! `hopgate reload`.

use std::process::ExitCode;

use anyhow::Context;
use reqwest::Method;

use super::{connect::Target, global::Global};
use crate::{
    config::Reloaded,
    terminal::{inert, print, print_json},
};

pub(super) async fn run(global: &Global) -> anyhow::Result<ExitCode> {
    let target = Target::find(global)
        .context("nothing is reloaded, and the old config stays")?
        .context("no gateway is running; `hopgate serve` reads the config, or name a gateway with --url")?;
    let answer = target.call(Method::POST, &["admin", "reload"], &[]).await?;
    if target.json {
        return print_json(&answer).map(|()| ExitCode::SUCCESS);
    }
    let Reloaded { added, changed, removed, warnings } = serde_json::from_value(answer)?;
    let lines = [("added", added), ("changed", changed), ("removed", removed)]
        .iter()
        .flat_map(|(label, keys)| keys.iter().map(move |key| format!("\n{label:<8} {key}")))
        .collect::<String>();
    print(&format!("Reloaded.{}", if lines.is_empty() { " Nothing has changed." } else { &lines }))?;
    warnings.iter().for_each(|warning| eprintln!("warning: {}", inert(warning)));
    Ok(ExitCode::SUCCESS)
}
