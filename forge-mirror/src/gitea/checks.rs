//! A commit's statuses one by one, and the logs of those that Gitea Actions ran.
//!
//! Invariant: a log's address is made here from numbers. Any writer can set a status with any link.

use hopgate_refs::{CommitId, RepoRef};

use super::client::{Gitea, Status};
use crate::{
    error::ForgeError,
    model::{Check, CheckState},
};

type Result<T> = std::result::Result<T, ForgeError>;

pub(super) async fn each(gitea: &Gitea, repo: &RepoRef, commit: &CommitId) -> Result<Vec<Check>> {
    let statuses = gitea.statuses(repo.path(), commit.as_str()).await?;
    Ok(statuses.into_iter().map(check).collect())
}

fn check(Status { context: name, status, description, target_url: url }: Status) -> Check {
    // Gitea has no state for it, so Actions and other CI servers say it in words.
    let words = description.to_lowercase();
    let is_canceled =
        ["canceled", "cancelled"].iter().any(|word| words.trim_end_matches('.').ends_with(word));
    let state = match &*status {
        "pending" => CheckState::Pending,
        status if !is_failure(status) => CheckState::Passed,
        _ if is_canceled => CheckState::Canceled,
        _ => CheckState::Failed,
    };
    let job = [" (push)", " (pull_request)", " (pull_request_target)"]
        .iter()
        .find_map(|event| name.strip_suffix(event));
    Check { job: job.unwrap_or(&name).to_owned(), run: run_of(&url), name, state, description, url }
}

pub(super) fn is_failure(status: &str) -> bool {
    !matches!(status, "success" | "warning" | "skipped" | "pending")
}

/// `RUN/jobs/JOB`, from the address of a job's page.
pub(super) fn run_of(url: &str) -> Option<String> {
    let (run, job) = url.rsplit_once("/actions/runs/")?.1.split_once("/jobs/")?;
    // Forgejo may add the attempt.
    let job = job.split_once("/attempt/").map_or(job, |(job, _)| job);
    Some(format!("{}/jobs/{}", run.parse::<u64>().ok()?, job.parse::<u64>().ok()?))
}

/// The API wants a job's id, which is not in its page's address, and which only the repository's owners may list.
pub(super) async fn log(
    gitea: &Gitea,
    repo: &RepoRef,
    commit: &CommitId,
    check: &Check,
    mut job: Option<u64>,
    limit: usize,
) -> Result<Option<String>> {
    let (Some(run), repo) = (&check.run, repo.path()) else { return Ok(None) };
    if job.is_none() {
        let jobs = unless_refused(gitea.jobs(repo, commit.as_str()).await)?.unwrap_or_default();
        job = jobs.iter().find(|job| run_of(&job.html_url).as_ref() == Some(run)).map(|job| job.id);
    }
    let mut end = match job {
        Some(job) => unless_refused(gitea.job_log(repo, job, limit).await)?,
        None => None,
    };
    if end.is_none() {
        end = gitea.public_job_log(repo, run, limit).await?;
    }
    Ok(end.map(|end| {
        let text = String::from_utf8_lossy(&end);
        // Half of a secret would not be masked.
        let whole = if end.len() < limit { &*text } else { text.split_once('\n').unwrap_or_default().1 };
        whole.to_owned()
    }))
}

/// Gitea answers 500 for a log whose file is gone. An older Forgejo lacks these routes.
fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ForgeError::Busy { status: 500, .. }) => Ok(None),
        Err(error) if error.is_temporary() => Err(error),
        result => Ok(result.ok()),
    }
}
