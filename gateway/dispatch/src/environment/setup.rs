//! Makes one snapshot: checks the commit out, runs the script in a sandbox, and keeps what it leaves.
//!
//! Set-up has no agent's key, login, session or mounts. It reaches `setup_hosts` and the registries.

use std::{fs, path::Path, sync::Arc};

use async_trait::async_trait;
use futures::StreamExt;
use hopgate_forge_mirror::render::{code, fenced};
use hopgate_launchers::{Action, Ending, Event, Failure, FailureKind, Host, Turn, Verdict};
use tokio_util::sync::CancellationToken;

use super::{
    EnvironmentRecord, EnvironmentState, blocking,
    builds::{Log, stopped},
    contents::{self, Contents, ENV, HOME, Original, WORKSPACE},
    plan::Plan,
    store::Hold,
};
use crate::{core::Core, mask::MaskedStream, shell, text};

pub(super) async fn build(
    core: &Arc<Core>,
    plan: &Plan,
    log: &Log,
    cancel: &CancellationToken,
) -> Result<Arc<Hold>, Failure> {
    let mut record = plan.record();
    let (own, begun) = (Arc::clone(core), record.clone());
    let hold = Arc::new(blocking(move || own.environments.store.begin(&begun)).await?);
    log.write(&plan.announcement());
    tracing::info!(repo = record.repo, key = record.key, thread = record.thread, "set-up began");

    let made = fill(core, plan, &hold, log, cancel).await;
    let made = made.map_err(|failure| with_log(core, failure, log));
    match &made {
        Ok(size) => (record.state, record.size) = (EnvironmentState::Ready, *size),
        Err(Failure { reason, remedy, .. }) => {
            record.state = EnvironmentState::Failed;
            (record.reason, record.remedy) = (Some(reason.clone()), Some(remedy.clone()));
        }
    }
    tracing::info!(repo = record.repo, key = record.key, reason = record.reason, "set-up ended");
    let is_kept = made.is_ok() || !cancel.is_cancelled();
    let core = Arc::clone(core);
    let stored = blocking(move || {
        // What is not kept is let go of here, so that the sweep removes it.
        let kept = is_kept.then_some(hold).map(|hold| keep(&core, &hold, &record).map(|()| hold)).transpose();
        core.environments.sweep();
        kept
    });
    let stored = stored.await;
    made?;
    stored?.ok_or_else(stopped)
}

/// Returns the snapshot's size.
async fn fill(
    core: &Arc<Core>,
    plan: &Plan,
    hold: &Arc<Hold>,
    log: &Log,
    cancel: &CancellationToken,
) -> Result<u64, Failure> {
    let mut turn = Turn::default();
    (turn.home, turn.workspace) = (hold.folder.join(HOME), hold.folder.join(WORKSPACE));
    let own = Arc::clone(hold);
    let folders = [WORKSPACE, HOME, "env/bin"];
    blocking(move || folders.iter().try_for_each(|name| fs::create_dir_all(own.folder.join(name)))).await?;
    let script = plan.definition.setup.as_deref().filter(|script| !script.trim().is_empty());
    if script.is_some() {
        let checked_out = cancel.run_until_cancelled(plan.source.check_out(core, &turn.workspace)).await;
        turn.read_paths = checked_out.ok_or_else(stopped)??;
    }
    let own = Arc::clone(hold);
    let original = blocking(move || Original::list(&own.folder)).await?;
    if let Some(script) = script {
        let mut environment = plan.environment(core, hold.folder.join(ENV));
        environment.services.clear();
        (turn.request, turn.environment) = (script.into(), Some(environment));
        (turn.writable_git, turn.cancel) = (true, cancel.child_token());
        turn.registries = core.registries(Some(&plan.source.repo));
        run(core, turn, log).await?;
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
    if let Some(limit) = core.environments.settings().cache_size.filter(|limit| size > *limit) {
        let [size, limit] =
            [size, limit].map(|bytes| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)));
        let reason = format!("Set-up left {size}, and all snapshots together may take {limit}");
        return Err(Failure::new(FailureKind::Environment, reason, "Raise `environments.cache_size`."));
    }
    Ok(size)
}

async fn run(core: &Core, turn: Turn, log: &Log) -> Result<(), Failure> {
    let settings = core.environments.settings();
    let unfit = |error: String| Failure::new(FailureKind::Environment, error, "Check the gateway's config.");
    let mut spec = shell::spec("set-up", true).map_err(|error| unfit(error.to_string()))?;
    (spec.allow_hosts, spec.hidden) = (settings.setup_hosts.clone(), settings.hidden.clone());
    spec.limits = settings.setup_limits;
    let mut events = spec.runner().map_err(|error| unfit(error.to_string()))?.run(turn, Arc::new(SetupHost));
    let (mut output, mut refused, mut noted) = (MaskedStream::default(), None, None);
    let ending = loop {
        match events.next().await {
            Some(Event::Text(text)) => log.write(&output.push(&core.masker, &text)),
            Some(Event::Refused(what)) => {
                // A turn's advice, to get an environment, does not fit here.
                let what = what.split(". It looks like a package registry").next().unwrap_or_default();
                let what =
                    what.replace("the agent's `allow_hosts`", "`[registries]` or `environments.setup_hosts`");
                log.write(&format!("\n[{}]\n", refused.insert(core.masker.mask(&what))));
            }
            // The only notes of a script's turn are about registries, and the first is the cause.
            Some(Event::Note(note)) => {
                let note = core.masker.mask(&note);
                log.write(&format!("\n[{note}]\n"));
                noted.get_or_insert(note);
            }
            Some(Event::Result(ending)) => break ending,
            Some(_) => {}
            None => break Ending::Canceled,
        }
    };
    log.write(&output.finish(&core.masker));
    match ending {
        Ending::Done => Ok(()),
        Ending::Failed(failure) => Err(explain(failure, refused, noted)),
        _ => Err(stopped()),
    }
}

/// Puts a turn's failure into set-up's words.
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

fn with_log(core: &Core, mut failure: Failure, log: &Log) -> Failure {
    failure.reason = core.masker.mask(&failure.reason);
    failure.remedy += &format!("\n\nThe end of set-up's log:\n\n{}", fenced("text", &log.read(&mut 0)));
    failure
}

/// Stores the outcome in place of the last failure, and of a thread's last snapshot.
fn keep(core: &Core, hold: &Hold, record: &EnvironmentRecord) -> std::io::Result<()> {
    if record.state == EnvironmentState::Failed {
        [WORKSPACE, HOME, ENV]
            .iter()
            .try_for_each(|part| contents::remove(&hold.folder.join(Path::new(part))))?;
    }
    core.environments.store.forget(|old| {
        let is_replaced = record.thread.is_some() && record.state == EnvironmentState::Ready;
        (&old.repo, &old.thread) == (&record.repo, &record.thread)
            && (old.state == EnvironmentState::Failed || is_replaced)
    });
    hold.save(record)
}

/// Set-up serves many tasks and is none's, so there is no policy to ask: the operator's list of hosts decides.
struct SetupHost;

#[async_trait]
impl Host for SetupHost {
    async fn decide(&self, _: Action) -> Verdict {
        Verdict::Allow
    }
}
