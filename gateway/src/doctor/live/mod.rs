//! `doctor --live`: tries each agent on its real model, after saying what that costs.

mod exercise;

use std::io::{self, IsTerminal, Write};

use hopgate_dispatch::Prices;
use hopgate_launchers::{AgentSpec, Launcher, Usage};

use self::exercise::{Exercise, Step};
use super::finding::Finding;
use crate::{
    config::{Config, ConfigError, normalize_name},
    terminal::inert,
};

/// For one agent: some eight calls, each with the CLI's own instructions of up to 25,000 tokens.
const INPUT_TOKENS: u32 = 200_000;
const OUTPUT_TOKENS: u32 = 2_000;
/// For an agent with no `prices`: those of a large model.
const ASSUMED_PRICES: Prices = Prices::new(5.0, None, 25.0);

/// The agents that these names ask for. No name asks for all that can be tried.
pub(super) fn choose<'a>(
    config: &'a Config,
    names: Option<&[String]>,
) -> Result<Vec<&'a AgentSpec>, ConfigError> {
    let Some(names) = names else { return Ok(Vec::new()) };
    let names = Vec::from_iter(names.iter().map(|name| normalize_name(name)));
    // One that takes the bare request may be a shell, which would run the prompt.
    let has_model = |spec: &&AgentSpec| {
        spec.runner().is_ok_and(|runner| runner.needs().briefing || runner.needs().history)
    };
    let mut specs =
        Vec::from_iter(config.agents.iter().filter_map(|agent| agent.spec.as_ref()).filter(has_model));
    if let Some(name) = names.iter().find(|name| specs.iter().all(|spec| spec.name != **name)) {
        let known = Vec::from_iter(specs.iter().map(|spec| spec.name.as_str())).join(", ");
        return Err(ConfigError(format!(
            "`--live` cannot try `{name}`; the local agents with a model are: {known}"
        )));
    }
    specs.retain(|spec| names.is_empty() || names.contains(&spec.name));
    Ok(specs)
}

/// Says on standard error what the turns cost and who pays. At a terminal it asks whether to go on.
pub(super) fn announce(config: &Config, specs: &[&AgentSpec]) -> io::Result<bool> {
    let mut out = io::stderr();
    if specs.is_empty() {
        return writeln!(out, "\nNo agent with a model has passed its checks, so none is tried.")
            .map(|()| false);
    }
    writeln!(
        out,
        "\n--live gives each agent one real turn and resumes it. Expect up to {INPUT_TOKENS} input and \
         {OUTPUT_TOKENS} output tokens each, which no budget counts:"
    )?;
    for spec in specs {
        let own =
            config.settings.agents.iter().find(|agent| agent.name == spec.name).and_then(|it| it.prices);
        let Prices { input, output, .. } = own.unwrap_or(ASSUMED_PRICES);
        let cost = (input * f64::from(INPUT_TOKENS) + output * f64::from(OUTPUT_TOKENS)) / 1e6;
        let basis = if own.is_some() { "its `prices`" } else { "a large model's prices" };
        let line = format!("  {}: about ${cost:.2} at {basis}, paid by {}", spec.name, spec.payer());
        writeln!(out, "{}", inert(&line))?;
    }
    if !io::stdin().is_terminal() {
        return Ok(true);
    }
    write!(out, "Go on? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

pub(super) async fn examine(spec: &AgentSpec) -> anyhow::Result<Vec<Finding>> {
    let subject = format!("agent {}, live", spec.name);
    let mut exercise = Exercise::new(spec)?;
    let steps = exercise.run().await;
    anyhow::ensure!(!exercise.was_interrupted(), "interrupted");
    // A launcher of the user's own need not have tools or sessions.
    let is_built_in = Launcher::built_in(spec.launcher.name()).is_some();
    let remedy =
        "Try once more, as a model may disobey. If it fails again, install the tested version of the CLI.";
    let mut findings = Vec::from_iter(steps.into_iter().map(|step| match step {
        Step::Worked(what) => Finding::ok(&subject, what),
        Step::Missed(what) if is_built_in => Finding::failed(&subject, what, remedy),
        Step::Missed(what) | Step::Refused(what) => Finding::warning(&subject, what),
        Step::Failed(failure) => Finding::of(&subject, failure),
    }));
    let Usage { input_tokens, output_tokens, cost_usd, .. } = exercise.used;
    let cost = cost_usd.map(|cost| format!(", worth ${cost:.4}")).unwrap_or_default();
    findings.push(Finding::ok(
        &subject,
        format!("it used {input_tokens} input and {output_tokens} output tokens{cost}"),
    ));
    Ok(findings)
}
