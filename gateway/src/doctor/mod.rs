//! `hopgate doctor`: tries what a task would need, and names the fix for whatever fails.
//!
//! It runs no task. Without `--live` it calls no model, and so costs nothing.

mod agents;
mod config;
mod environments;
mod finding;
mod issuers;
mod live;

use std::{io::Write, process::ExitCode};

use self::finding::{Finding, Status};
use crate::{config::Config, terminal::inert};

/// Prints each finding as it is made, or all of them as JSON. Warnings leave the exit code at 0.
pub(crate) async fn run(config: &Config, live: Option<&[String]>, json: bool) -> anyhow::Result<ExitCode> {
    let mut chosen = live::choose(config, live)?;
    let mut findings = Vec::new();
    let mut record = |more: Vec<Finding>| -> std::io::Result<()> {
        more.iter().filter(|_| !json).try_for_each(print)?;
        findings.extend(more);
        Ok(())
    };
    record(config::examine(config))?;
    record(vec![data_folder(config), git()])?;

    let specs = || config.agents.iter().filter_map(|agent| agent.spec.as_ref());
    let mut has_sandbox = true;
    // Git runs in the sandbox too, so it is tried unless the operator has switched it off everywhere.
    if !config.settings.sandbox_off || specs().any(|spec| spec.is_sandboxed()) {
        let probed = hopgate_launchers::probe_sandbox().await;
        has_sandbox = probed.is_ok();
        let works = Finding::ok("sandbox", "bubblewrap starts, with its own network and a seccomp filter");
        record(vec![probed.map_or_else(|failure| Finding::of("sandbox", failure), |()| works)])?;
    }
    record(vec![Finding::ok("limits", limits())])?;
    for spec in specs() {
        let found = agents::examine(spec, has_sandbox).await;
        if (spec.is_sandboxed() && !has_sandbox) || found.iter().any(|it| it.status == Status::Failed) {
            chosen.retain(|other| other.name != spec.name);
        }
        record(found)?;
    }
    record(environments::examine(config).await)?;
    let base = config
        .public_url
        .as_ref()
        .map_or_else(|| format!("http://{}", config.listen), |url| url.base().to_owned());
    record(issuers::examine(config, &base).await)?;
    record(forge(config, &base).await)?;
    if live.is_some() && live::announce(config, &chosen)? {
        for spec in chosen {
            record(live::examine(spec).await?)?;
        }
    }

    let failures = findings.iter().filter(|finding| finding.status == Status::Failed).count();
    let summary = match failures {
        _ if json => {
            serde_json::to_string_pretty(&serde_json::json!({ "ok": failures == 0, "checks": findings }))?
        }
        0 => "\nNo check failed.".to_owned(),
        _ => format!("\n{failures} of {} checks failed.", findings.len()),
    };
    writeln!(std::io::stdout(), "{summary}")?;
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(finding: &Finding) -> std::io::Result<()> {
    let mark = match finding.status {
        Status::Ok => "ok",
        Status::Warning => "warn",
        Status::Failed => "FAIL",
    };
    let fix = finding.remedy.as_ref().map(|remedy| format!("\n      fix: {remedy}")).unwrap_or_default();
    writeln!(std::io::stdout(), "{}", inert(&format!("{mark:<6}{}: {}{fix}", finding.subject, finding.found)))
}

fn data_folder(config: &Config) -> Finding {
    let folder = &config.data_folder.0;
    let nearest = folder.ancestors().find(|path| path.exists());
    if nearest
        .is_some_and(|path| path.is_dir() && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok())
    {
        Finding::ok("data folder", format!("{} can be written", folder.display()))
    } else {
        let remedy = "Give it to the gateway's user, or set `data_dir` to a folder that this user may write.";
        Finding::failed("data folder", format!("{} cannot be written", folder.display()), remedy)
    }
}

fn git() -> Finding {
    match which::which("git") {
        Ok(path) => Finding::ok("git", path.display().to_string()),
        Err(_) => Finding::warning("git", "it is not on PATH, so tasks with a repository fail; install it"),
    }
}

fn limits() -> &'static str {
    if hopgate_launchers::has_cgroups() {
        "cgroups enforce `memory` and `processes`"
    } else {
        "no cgroup is delegated to this process, so a watch in each sandbox and rlimits enforce `memory` and \
         `processes`; a systemd unit with `Delegate=yes` gets cgroups"
    }
}

async fn forge(config: &Config, base: &str) -> Vec<Finding> {
    if config.settings.all_forges().next().is_none() {
        return vec![Finding::ok("forge", "none is configured, so nothing is mirrored")];
    }
    let mut checks = Vec::new();
    // One after another, as each may listen at the gateway's address.
    for settings in config.settings.all_forges() {
        let url = format!("{base}{}", settings.webhook_path());
        checks.extend(hopgate_dispatch::check_forge(settings, config.listen, &url).await);
        checks
            .extend(hopgate_dispatch::check_forge_triggers(settings, &config.settings.triggers, &url).await);
    }
    let finding = |check: hopgate_dispatch::ForgeCheck| match check.remedy {
        Some(remedy) => Finding::failed(&check.subject, check.found, remedy),
        None if check.is_warning => Finding::warning(&check.subject, check.found),
        None => Finding::ok(&check.subject, check.found),
    };
    checks.into_iter().map(finding).collect()
}
