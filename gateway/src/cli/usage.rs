//! `hopgate usage`.

use std::process::ExitCode;

use clap::Args;
use hopgate_dispatch::{UsageGroup, UsageReport, UsageRow};
use reqwest::Method;

use super::connect::Target;
use crate::{
    config::ConfigError,
    terminal::{print, print_json, print_table},
    usage_csv::{self, has_no_merge},
};

#[derive(Args)]
pub(super) struct Usage {
    /// The period's start: an age such as 7d or 12h, a date in UTC, or an RFC 3339 time [default: 7 days before its end]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Its end, in the same forms. A date includes that day [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// What a row stands for
    #[arg(long, default_value = "agent", ignore_case = true, value_parser = ["agent", "client", "repo", "model", "day"])]
    by: String,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

impl Usage {
    pub(super) async fn run(self, target: &Target) -> anyhow::Result<ExitCode> {
        if self.csv && target.json {
            return Err(ConfigError("--csv and --json do not go together; leave one out".into()).into());
        }
        let (since, until) = (self.since.unwrap_or_default(), self.until.unwrap_or_default());
        let query = [("since", &*since), ("until", &*until), ("by", &*self.by)];
        let answer = target.call(Method::GET, &["admin", "usage"], &query).await?;
        if target.json {
            print_json(&answer)?;
        } else if self.csv {
            print(usage_csv::render(&serde_json::from_value(answer)?)?.trim_end_matches('\n'))?;
        } else {
            show(&serde_json::from_value(answer)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn show(UsageReport { by, since, until, rows, total, .. }: &UsageReport) -> std::io::Result<()> {
    let [since, until] = [since, until].map(|time| time.format("%Y-%m-%d %H:%M"));
    if rows.is_empty() {
        return print(&format!("No tasks from {since} to {until} UTC."));
    }
    print(&format!("From {since} to {until} UTC\n"))?;
    let first = if *by == UsageGroup::Day { "DAY (UTC)".into() } else { by.to_string().to_uppercase() };
    let heading = [
        &*first,
        "TASKS",
        "TOKENS IN",
        "TOKENS OUT",
        "COST",
        "PRS OPENED",
        "MERGED",
        "CLOSED",
        "COST PER MERGED",
    ];
    let lines = rows.iter().map(|row| line(row.name.as_deref().unwrap_or("(none)"), row));
    print_table(heading, lines.chain([line("Total", total)]))?;
    if total.tasks_of_unknown_cost > 0 {
        print(&format!(
            "\nThe cost of {} of {} tasks is unknown. Where a CLI reports tokens and no cost, set its agent's `prices`.",
            total.tasks_of_unknown_cost, total.tasks
        ))?;
    }
    if total.pulls_unknown > 0 {
        print(&format!(
            "\nThe forge has not said what became of {} of {} pull requests.",
            total.pulls_unknown, total.pulls_opened
        ))?;
    }
    Ok(())
}

fn line(name: &str, row: &UsageRow) -> [String; 9] {
    let cost = match (row.cost_usd, row.known_cost_usd) {
        (Some(whole), _) => dollars(whole),
        (None, Some(part)) if part > 0.0 => format!("{} + unknown", dollars(part)),
        (None, _) => "unknown".into(),
    };
    let lacking = if has_no_merge(row) { "-" } else { "unknown" };
    [
        name.replace(['\n', '\t'], " "),
        row.tasks.to_string(),
        row.input_tokens.to_string(),
        row.output_tokens.to_string(),
        cost,
        row.pulls_opened.to_string(),
        row.pulls_merged.to_string(),
        row.pulls_closed.to_string(),
        row.cost_per_merged_usd.map_or_else(|| lacking.into(), dollars),
    ]
}

fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.01 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}
