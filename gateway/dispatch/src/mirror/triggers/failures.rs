//! Describes the checks on a pull request for an agent: which have failed, and the telling part of their logs.

use hopgate_forge_mirror::ForgeName;
use hopgate_forge_mirror::{
    CommitId,
    model::{Check, CheckState, Pull},
    render::log_excerpt,
};
use hopgate_ledger::RepoId;
use hopgate_tasks::text;

use crate::{forge::Fallible, mirror::service::Mirror};

/// How much of a log's end is read.
const LONGEST_LOG: usize = 4 << 20;
const MOST_LOGS: usize = 10;
const MOST_NAMED: usize = 100;
/// Of one log, and of all together.
const LONGEST_EXCERPT: usize = 12 << 10;
const ALL_EXCERPTS: usize = 40 << 10;

/// Where the id of a failed job is kept.
pub(super) fn job_source(forge: &ForgeName, repo: RepoId, commit: &CommitId, run: &str) -> String {
    format!("job:{}:{commit}:{run}", forge.qualify(repo))
}

/// Takes out of `failed` the checks that fail on the base too: where the branch left it, or at its newest commit.
pub(super) async fn take_inherited(
    mirror: &Mirror,
    pull: &Pull,
    failed: &mut Vec<Check>,
) -> Fallible<Vec<Check>> {
    let mut inherited = Vec::new();
    let start = pull.merge_base.as_ref().filter(|it| **it != pull.base.sha);
    for commit in [&pull.base.sha].into_iter().chain(start) {
        // A deleted base has no commit.
        if failed.is_empty() || commit.as_str().is_empty() {
            continue;
        }
        let on_base = mirror.forge.client().each_check(&pull.item.repo, commit).await?;
        let fails_there = |check: &mut Check| {
            on_base.iter().any(|other| other.job == check.job && other.state == CheckState::Failed)
        };
        inherited.extend(failed.extract_if(.., fails_there));
    }
    Ok(inherited)
}

/// The failed checks with their logs, masked, and whether the forge withheld a log that it should have.
pub(super) async fn describe(
    mirror: &Mirror,
    repo: RepoId,
    pull: &Pull,
    failed: &[Check],
) -> Fallible<(String, bool)> {
    let (mut out, mut lacks_log, head) = (String::new(), false, &pull.head.sha);
    let most = LONGEST_EXCERPT.min(ALL_EXCERPTS / failed.len().clamp(1, MOST_LOGS));
    let line = |words: &str| text::line(&mirror.store.mask(words), 200);
    for check in failed.iter().take(MOST_LOGS) {
        let source = job_source(mirror.forge.name(), repo, head, check.run.as_deref().unwrap_or_default());
        let job =
            mirror.store.read(move |tx| Ok(tx.processed(&source)?)).await?.and_then(|id| id.parse().ok());
        let log = mirror.forge.client().check_log(&pull.item.repo, head, check, job, LONGEST_LOG).await?;
        lacks_log |= log.is_none() && check.run.is_some();
        let excerpt = match (log, &check.run) {
            (Some(log), _) => log_excerpt(&log, most, |log| mirror.store.mask(log)),
            (None, Some(_)) => "The forge does not give its log to the gateway's account.\n".into(),
            (None, None) => format!("Its log is not on the forge. {}\n", line(&check.url)),
        };
        out += &format!("Failed: {} ({})\n{excerpt}\n", line(&check.name), line(&check.description));
    }
    out += &listed(mirror, "These have failed too", failed.get(MOST_LOGS..).unwrap_or_default());
    Ok((out, lacks_log))
}

/// One line with the names of these checks, if there are any.
pub(super) fn listed(mirror: &Mirror, title: &str, checks: &[Check]) -> String {
    let names = checks.iter().take(MOST_NAMED).map(|check| text::line(&mirror.store.mask(&check.name), 100));
    match checks.len().checked_sub(MOST_NAMED + 1) {
        _ if checks.is_empty() => String::new(),
        None => format!("{title}: {}\n", Vec::from_iter(names).join(", ")),
        Some(more) => format!("{title}: {}, and {} more\n", Vec::from_iter(names).join(", "), more + 1),
    }
}

pub(super) fn in_state(checks: &[Check], state: CheckState) -> Vec<Check> {
    checks.iter().filter(|check| check.state == state).cloned().collect()
}

/// What the tool `read_checks` answers.
pub(crate) async fn report(mirror: &Mirror, pull: &Pull) -> Fallible<String> {
    let (repo, head, link) = (&pull.item.repo, &pull.head.sha, pull.link());
    let checks = mirror.forge.client().each_check(repo, head).await?;
    if checks.is_empty() {
        return Ok(format!("No check has reported on {head}, the newest commit of pull request {link}."));
    }
    let failed = in_state(&checks, CheckState::Failed);
    let inherited = take_inherited(mirror, pull, &mut failed.clone()).await?;
    let (mut out, _) = describe(mirror, mirror.forge.repo(repo).await?.id, pull, &failed).await?;
    out += &listed(mirror, "These fail on the base too", &inherited);
    for (title, state) in [
        ("Still running", CheckState::Pending),
        ("Canceled", CheckState::Canceled),
        ("Passed", CheckState::Passed),
    ] {
        out += &listed(mirror, title, &in_state(&checks, state));
    }
    Ok(format!(
        "The checks on {head}, the newest commit of pull request {link}, as quoted data:\n{}",
        text::quote(&out)
    ))
}
