//! The flags of `hopgate loop`, and what they come to.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use hopgate_workflows::LoopSettings;

use crate::{
    config::{ConfigError, normalize_name},
    text_file::expand_home,
};

#[derive(Args)]
pub(in crate::cli) struct Flags {
    /// What the change is to achieve [default: the first line of --plan]
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT", required_unless_present_any = ["plan", "resume"])]
    pub(super) goal: Option<String>,
    /// Start from this plan. Updates are written back to it
    #[arg(long, value_name = "FILE")]
    pub(super) plan: Option<PathBuf>,
    /// Take the first plan as it is
    #[arg(long)]
    skip_plan_review: bool,
    /// A checkout, or OWNER/NAME on the forge [default: the checkout that this runs in]
    #[arg(long)]
    repo: Option<String>,
    /// The branch to start from and merge into [default: the origin's]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The branch to work on. One that exists is continued, never reset [default: hopgate/SLUG-YYYYMMDD]
    #[arg(long)]
    branch: Option<String>,
    /// Writes the plan [default: claude]
    #[arg(long, value_name = "AGENT")]
    planner: Option<String>,
    /// Improves the plan and changes the code [default: codex]
    #[arg(long, value_name = "AGENT")]
    implementer: Option<String>,
    /// Approves the plan and the change [default: claude]
    #[arg(long, value_name = "AGENT")]
    reviewer: Option<String>,
    /// The model of an agent or a role. May be repeated
    #[arg(long, value_name = "AGENT=MODEL", value_parser = choice)]
    model: Vec<(String, String)>,
    /// The reasoning effort of an agent or a role. May be repeated
    #[arg(long, value_name = "AGENT=EFFORT", value_parser = choice)]
    effort: Vec<(String, String)>,
    /// How many reviews the plan may have [default: 3]. With --resume, how many more
    #[arg(long, value_name = "N")]
    max_plan_rounds: Option<u32>,
    /// How many reviews the change may have [default: 5]. With --resume, how many more
    #[arg(long, value_name = "N")]
    max_rounds: Option<u32>,
    /// A shell command that runs in the sandbox in each round, and must pass
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Open the pull request first, and post each review there
    #[arg(long)]
    pr_review: bool,
    /// Merge the approved pull request, if the forge's checks on it pass
    #[arg(long)]
    merge: bool,
    /// With --resume: take back an earlier --merge
    #[arg(long, conflicts_with = "merge")]
    no_merge: bool,
    /// How long the merge waits for those checks, such as 30m [default: 0s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait_for_checks: Option<Duration>,
    /// Print the steps and their prompts, and change nothing
    #[arg(long, conflicts_with = "resume")]
    pub(super) dry_run: bool,
    /// Show each step's prompt, tool calls and answer
    #[arg(long, short)]
    pub(super) verbose: bool,
    /// Go on with a loop, with its saved settings and these flags [default: this repository's latest]
    #[arg(long, value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    pub(super) resume: Option<String>,
    /// With --resume: tell the agents this, or answer the loop's question
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT", requires = "resume")]
    pub(super) note: Option<String>,
}

fn choice(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=').map(|(agent, value)| (normalize_name(agent), value.trim())) {
        Some((agent, value)) if !agent.is_empty() && !value.is_empty() => Ok((agent, value.into())),
        _ => Err("name the agent too, as in claude=VALUE"),
    }
}

impl Flags {
    /// Only what was given, so that a resume keeps the rest.
    pub(super) fn settings(&self) -> LoopSettings {
        let mut settings = LoopSettings::default();
        [settings.planner, settings.implementer, settings.reviewer] =
            [&self.planner, &self.implementer, &self.reviewer]
                .map(|agent| agent.as_deref().map(normalize_name));
        settings.models.extend(self.model.clone());
        settings
            .efforts
            .extend(self.effort.iter().map(|(agent, effort)| (agent.clone(), effort.to_lowercase())));
        (settings.base, settings.branch, settings.check) =
            (self.base.clone(), self.branch.clone(), self.check.clone());
        (settings.max_plan_rounds, settings.max_rounds) = (self.max_plan_rounds, self.max_rounds);
        settings.skip_plan_review = self.skip_plan_review.then_some(true);
        settings.pr_review = self.pr_review.then_some(true);
        settings.merge = (self.merge || self.no_merge).then_some(self.merge);
        settings.wait_for_checks = self.wait_for_checks.map(|time| time.as_secs());
        settings
    }

    /// The top folder of the checkout, or a repository on the forge.
    pub(super) fn repository(&self) -> Result<String, ConfigError> {
        let typed = self.repo.as_deref().map_or(".", str::trim);
        let folder = expand_home(Path::new(typed));
        if !folder.exists() && !matches!(typed.split('/').next(), Some("" | "." | ".." | "~")) {
            return Ok(typed.trim_end_matches('/').trim_end_matches(".git").to_lowercase());
        }
        let folder =
            folder.canonicalize().map_err(|error| ConfigError(format!("cannot open {typed}: {error}")))?;
        let top = folder.ancestors().find(|folder| folder.join(".git").exists()).ok_or_else(|| {
            ConfigError(format!(
                "{} is in no git checkout; run this in one, or name one with --repo",
                folder.display()
            ))
        })?;
        Ok(top.to_string_lossy().into_owned())
    }
}
