//! Makes one snapshot: checks the commit out, runs the script in a sandbox, and keeps what it leaves.
//!
//! Set-up has no agent's key, login, session or mounts. It reaches `setup_hosts` and the registries.

use std::{fs, path::Path, sync::Arc};

use async_trait::async_trait;
use futures::StreamExt;
use hopgate_forge_mirror::render::{code, fenced};
use hopgate_launchers::{Action, Ending, Event, Failure, FailureKind, Host, Turn, Verdict};
use hopgate_tasks::{mask::MaskedStream, text};
use tokio_util::sync::CancellationToken;

use super::{
    blocking::blocking,
    contents::{self, Contents, ENV, HOME, Original, WORKSPACE},
    log::Log,
    plan::Plan,
    service::Environments,
    snapshots::{EnvironmentRecord, EnvironmentState, Hold},
};
use crate::shell;

pub(super) fn stopped() -> Failure {
    Failure::new(FailureKind::Environment, "Set-up was stopped", "Try again.")
}

pub(super) async fn build(
    environments: &Arc<Environments>,
    plan: &Plan,
    log: &Log,
    cancel: &CancellationToken,
) -> Result<Arc<Hold>, Failure> {
    let mut record = plan.record();
    let (own, begun) = (Arc::clone(environments), record.clone());
    let hold = Arc::new(blocking(move || own.snapshots.begin(&begun)).await?);
    log.write(&plan.announcement());
    tracing::info!(repo = record.repo, key = record.key, thread = record.thread, "set-up began");

    let made = fill(environments, plan, &hold, log, cancel).await;
    let made = made.map_err(|failure| with_log(environments, failure, log));
    match &made {
        Ok(size) => (record.state, record.size) = (EnvironmentState::Ready, *size),
        Err(Failure { reason, remedy, .. }) => {
            record.state = EnvironmentState::Failed;
            (record.reason, record.remedy) = (Some(reason.clone()), Some(remedy.clone()));
        }
    }
    tracing::info!(repo = record.repo, key = record.key, reason = record.reason, "set-up ended");
    let is_kept = made.is_ok() || !cancel.is_cancelled();
    let environments = Arc::clone(environments);
    let stored = blocking(move || {
        // A hold that is not kept is dropped here, so that the sweep removes it.
        let kept = is_kept
            .then_some(hold)
            .map(|hold| keep(&environments, &hold, &record).map(|()| hold))
            .transpose();
        environments.sweep();
        kept
    });
    let stored = stored.await;
    made?;
    stored?.ok_or_else(stopped)
}

/// Returns the snapshot's size.
async fn fill(
    environments: &Arc<Environments>,
    plan: &Plan,
    hold: &Arc<Hold>,
    log: &Log,
    cancel: &CancellationToken,
) -> Result<u64, Failure> {
    let script = plan.definition.setup.as_deref().filter(|script| !script.trim().is_empty());
    let mut turn = Turn::new("", script.unwrap_or_default(), cancel.child_token())
        .in_folders(hold.folder.join(HOME), hold.folder.join(WORKSPACE));
    let own = Arc::clone(hold);
    let folders = [WORKSPACE, HOME, "env/bin"];
    blocking(move || folders.iter().try_for_each(|name| fs::create_dir_all(own.folder.join(name)))).await?;
    if script.is_some() {
        let checked_out =
            cancel.run_until_cancelled(plan.source.check_out(&environments.changes, &turn.workspace)).await;
        turn.read_paths = checked_out.ok_or_else(stopped)??;
    }
    let own = Arc::clone(hold);
    let original = blocking(move || Original::list(&own.folder)).await?;
    if script.is_some() {
        let mut environment = plan.environment(environments, hold.folder.join(ENV));
        environment.services.clear();
        (turn.environment, turn.writable_git) = (Some(environment), true);
        turn.registries = environments.config().registries(Some(&plan.source.repo));
        run(environments, turn, log).await?;
    }
    let own = Arc::clone(hold);
    let Contents { size, changed } = blocking(move || original.finish(&own.folder)).await?;
    if let Some(first) = changed.first() {
        let more = if changed.len() > 1 { format!(" and {} more", changed.len() - 1) } else { String::new() };
        let first = code(&text::line(&first.to_string_lossy(), 200));
        log.write(&format!(
            "\nSet-up changed {first}{more}. Turns get the repository's files as committed.\n"
        ));
    }
    if let Some(limit) = environments.config().environments.cache_size.filter(|limit| size > *limit) {
        let [size, limit] =
            [size, limit].map(|bytes| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)));
        let reason = format!("Set-up left {size}, and all snapshots together may take {limit}");
        return Err(Failure::new(FailureKind::Environment, reason, "Raise `environments.cache_size`."));
    }
    Ok(size)
}

async fn run(environments: &Environments, turn: Turn, log: &Log) -> Result<(), Failure> {
    let settings = &environments.config().environments;
    let misconfigured =
        |error: String| Failure::new(FailureKind::Environment, error, "Check the gateway's config.");
    let mut spec = shell::spec("set-up", true).map_err(|error| misconfigured(error.to_string()))?;
    (spec.allow_hosts, spec.hidden) = (settings.setup_hosts.clone(), settings.hidden.clone());
    spec.limits = settings.setup_limits;
    let mut events =
        spec.runner().map_err(|error| misconfigured(error.to_string()))?.run(turn, Arc::new(SetupHost));
    let (mut output, mut refused, mut noted) = (MaskedStream::default(), None, None);
    let ending = loop {
        let Some(event) = events.next().await else { break Ending::Canceled };
        if let Event::Text(text) = event {
            log.write(&output.push(&environments.config().rules.masker, &text));
        } else if let Event::Refused(what) = event {
            // A turn's advice, to get an environment, does not fit here.
            let what = what.split(". It looks like a package registry").next().unwrap_or_default();
            let what =
                what.replace("the agent's `allow_hosts`", "`[registries]` or `environments.setup_hosts`");
            log.write(&format!("\n[{}]\n", refused.insert(environments.store().mask(&what))));
        } else if let Event::Note(note) = event {
            // The only notes of a script's turn are about registries, and the first is the cause.
            let note = environments.store().mask(&note);
            log.write(&format!("\n[{note}]\n"));
            noted.get_or_insert(note);
        } else if let Event::Result(ending) = event {
            break ending;
        }
    };
    log.write(&output.finish(&environments.config().rules.masker));
    if let Ending::Failed(failure) = ending {
        return Err(explain(failure, refused, noted));
    }
    matches!(ending, Ending::Done).then_some(()).ok_or_else(stopped)
}

/// Rewrites a turn's failure so that it speaks of set-up.
fn explain(failure: Failure, refused: Option<String>, noted: Option<String>) -> Failure {
    let remedy = match (failure.kind, refused) {
        (FailureKind::Sandbox | FailureKind::Environment, _) => return failure,
        (FailureKind::Timeout, _) => "Make it quicker, or raise `environments.setup_timeout`.".into(),
        (FailureKind::Limit, _) => "Make it lighter, or raise that limit in `[limits]`.".into(),
        (_, Some(refused)) => format!(
            "{}. If set-up needs that, the operator adds it there. If not, correct `setup`, and ask again.",
            refused.trim_end_matches('.')
        ),
        (_, None) => {
            noted.unwrap_or_else(|| "Correct `setup` or the files that it reads, and ask again.".into())
        }
    };
    let what = ["the CLI", "the turn", "the agent"].iter().find_map(|who| failure.reason.strip_prefix(who));
    let reason =
        what.map_or_else(|| format!("Set-up failed: {}", failure.reason), |what| format!("Set-up{what}"));
    Failure::new(FailureKind::Environment, reason, remedy)
}

fn with_log(environments: &Environments, mut failure: Failure, log: &Log) -> Failure {
    failure.reason = environments.store().mask(&failure.reason);
    failure.remedy += &format!("\n\nThe end of set-up's log:\n\n{}", fenced("text", &log.read(&mut 0)));
    failure
}

/// Stores the outcome in place of the last failure, and of a thread's last snapshot.
fn keep(environments: &Environments, hold: &Hold, record: &EnvironmentRecord) -> std::io::Result<()> {
    if record.state == EnvironmentState::Failed {
        [WORKSPACE, HOME, ENV]
            .iter()
            .try_for_each(|part| contents::remove(&hold.folder.join(Path::new(part))))?;
    }
    environments.snapshots.forget(|old| {
        let is_replaced = record.thread.is_some() && record.state == EnvironmentState::Ready;
        (&old.repo, &old.thread) == (&record.repo, &record.thread)
            && (old.state == EnvironmentState::Failed || is_replaced)
    });
    hold.save(record)
}

/// Set-up belongs to no single task, so there is no policy to ask: the operator's list of hosts decides.
struct SetupHost;

#[async_trait]
impl Host for SetupHost {
    async fn decide(&self, _: Action) -> Verdict {
        Verdict::Allow
    }
}
