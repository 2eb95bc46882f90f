//! A commit's statuses and check runs, and the logs of those that GitHub Actions ran.
//!
//! Invariant: a check that was run again counts only as its newest run. GitHub keeps every run on the commit.

use std::collections::BTreeMap;

use hopgate_refs::{CommitId, RepoRef};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    client::GitHub,
    server::{Result, unless_refused},
};
use crate::{
    error::ForgeError,
    http,
    model::{CHECK_STATUS, Check, CheckState},
};

/// GitHub refuses a longer description of a status.
const LONGEST_DESCRIPTION: usize = 140;
/// A log is read from its start, as its store takes no range from the end.
const LONGEST_LOG: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Serialize, Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Serialize, Deserialize)]
struct CheckRun {
    /// Of a job of Actions, it is the job's id too.
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Option<Output>,
    check_suite: Option<Id>,
    app: Option<Maker>,
}

#[derive(Serialize, Deserialize)]
struct Output {
    title: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Id {
    id: u64,
}

#[derive(Serialize, Deserialize)]
struct Maker {
    slug: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Runs {
    workflow_runs: Vec<Run>,
}

/// One run of a workflow, whose jobs are the check runs of one suite.
#[derive(Serialize, Deserialize)]
struct Run {
    id: u64,
    workflow_id: u64,
    event: String,
    name: Option<String>,
    status: Option<String>,
    conclusion: Option<String>,
    check_suite_id: Option<u64>,
    html_url: String,
    head_repository: Option<Id>,
}

impl Run {
    /// Whether both are of one workflow. Anyone can have one run on a commit from a fork, so that is another.
    fn is_like(&self, other: &Self) -> bool {
        let home = |run: &Self| run.head_repository.as_ref().map(|repo| repo.id);
        self.workflow_id == other.workflow_id && home(self) == home(other)
    }

    fn repeats(&self, earlier: &Self) -> bool {
        self.is_like(earlier) && self.event == earlier.event && self.id > earlier.id
    }
}

pub(super) async fn each(hub: &GitHub, repo: &RepoRef, commit: &CommitId) -> Result<Vec<Check>> {
    let at = |list: &str| hub.in_repo(repo, &format!("commits/{}/{list}", hash(commit)?));
    let statuses = hub.list_in(at("status")?, |page: Statuses| page.statuses).await?;
    let jobs = hub.list_in(at("check-runs")?, |page: CheckRuns| page.check_runs).await?;
    let runs = hub.in_repo(repo, "actions/runs")?.query([("head_sha", commit.as_str())]);
    // Actions may be off, or closed to this account.
    let runs = unless_refused(hub.list_in(runs, |page: Runs| page.workflow_runs).await)?.unwrap_or_default();
    let others = statuses.into_iter().filter(|status| status.context != CHECK_STATUS);
    Ok(others.map(of_status).chain(current(jobs, &runs)).collect())
}

/// What a status's state, or a check run's conclusion, means.
pub(super) fn state_of(word: &str) -> CheckState {
    match word {
        "" | "pending" => CheckState::Pending,
        "success" | "neutral" | "skipped" => CheckState::Passed,
        "cancelled" | "stale" => CheckState::Canceled,
        _ => CheckState::Failed,
    }
}

fn of_status(status: Status) -> Check {
    let description = status.description.unwrap_or_default();
    // A status has no state for it, so CI servers say it in words.
    let words = description.to_lowercase();
    let is_canceled =
        ["canceled", "cancelled"].iter().any(|word| words.trim_end_matches('.').ends_with(word));
    let state = state_of(&status.state);
    Check {
        job: status.context.clone(),
        name: status.context,
        state: if state == CheckState::Failed && is_canceled { CheckState::Canceled } else { state },
        description,
        url: status.target_url.unwrap_or_default(),
        run: None,
    }
}

/// The check runs that nothing has superseded. A whole run is superseded at once, as the jobs of one that was canceled
/// early have other names, such as `test (${{ matrix.os }})`.
fn current(mut jobs: Vec<CheckRun>, runs: &[Run]) -> Vec<Check> {
    let is_superseded = |run: &Run| {
        let is_canceled = |run: &Run| run.conclusion.as_deref() == Some("cancelled");
        // A skipped run has tested nothing, as when only a label was added.
        let tried = runs.iter().filter(|other| other.conclusion.as_deref() != Some("skipped"));
        tried.filter(|other| other.is_like(run)).any(|other| {
            // The runs for a push and for its pull request often share a concurrency group.
            other.repeats(run) || (other.event != run.event && is_canceled(run) && !is_canceled(other))
        })
    };
    let suite_of = |job: &CheckRun| job.check_suite.as_ref().map(|suite| suite.id);
    let run_of = |job: &CheckRun| {
        runs.iter().find(|run| run.check_suite_id.is_some() && run.check_suite_id == suite_of(job))
    };
    let mut newest = BTreeMap::new();
    jobs.sort_by_key(|job| job.id);
    // A later run may pass although it skips the job that failed.
    let is_retried = |job: &CheckRun, run: &Run| {
        let mut namesakes =
            jobs.iter().filter(|it| it.name == job.name && it.conclusion.as_deref() != Some("skipped"));
        runs.iter().any(|other| other.repeats(run) && other.conclusion.is_none())
            || namesakes.any(|it| run_of(it).is_some_and(|other| other.repeats(run)))
    };
    for job in &jobs {
        let run = run_of(job);
        let maker = job.app.as_ref().and_then(|app| app.slug.clone()).unwrap_or_default();
        let conclusion = job.conclusion.clone().filter(|_| job.status == "completed");
        let title = job.output.as_ref().and_then(|output| output.title.clone());
        let check = Check {
            name: job.name.clone(),
            job: job.name.clone(),
            state: state_of(conclusion.as_deref().unwrap_or_default()),
            description: title.or(conclusion).unwrap_or_else(|| job.status.clone()),
            url: job.html_url.clone().unwrap_or_default(),
            run: (maker == "github-actions").then(|| job.id.to_string()),
        };
        let has_failed = check.state == CheckState::Failed;
        // Where the runs cannot be read, a job of the same name may be another workflow's.
        let suite = suite_of(job).filter(|_| has_failed && run.is_none() && check.run.is_some());
        if !run.is_some_and(|run| is_superseded(run) && (!has_failed || is_retried(job, run))) {
            newest.insert((run.map(|run| run.id), maker, job.name.clone(), suite), check);
        }
    }
    // A run has no check run for a job that has not been reached, or when its file is wrong.
    for run in runs.iter().filter(|run| !is_superseded(run)) {
        let conclusion = run.conclusion.as_deref().filter(|_| run.status.as_deref() == Some("completed"));
        // One that waits for a maintainer's approval has not failed.
        let state = state_of(conclusion.filter(|word| *word != "action_required").unwrap_or_default());
        let mut own = newest.iter().filter(|((id, ..), _)| *id == Some(run.id));
        let is_shown = own.any(|(_, check)| state != CheckState::Pending || check.state == state);
        if !is_shown && state != CheckState::Passed {
            let name = run.name.clone().unwrap_or_else(|| format!("run {}", run.id));
            let description = conclusion.or(run.status.as_deref()).unwrap_or_default().to_owned();
            let check =
                Check { job: name.clone(), name, state, description, url: run.html_url.clone(), run: None };
            newest.insert((Some(run.id), String::new(), String::new(), None), check);
        }
    }
    newest.into_values().collect()
}

pub(super) async fn set_status(
    hub: &GitHub,
    repo: &RepoRef,
    commit: &CommitId,
    passed: bool,
    description: &str,
) -> Result<()> {
    // GitHub refuses characters of four bytes there.
    let description =
        String::from_iter(description.chars().filter(|c| c.len_utf8() < 4).take(LONGEST_DESCRIPTION));
    let state = if passed { "success" } else { "failure" };
    let status = json!({ "context": CHECK_STATUS, "state": state, "description": description });
    let call = hub.in_repo(repo, &format!("statuses/{}", hash(commit)?))?;
    hub.send(call.writing(Method::POST, status)).await.map(drop)
}

pub(super) async fn log(hub: &GitHub, repo: &RepoRef, check: &Check, limit: usize) -> Result<Option<String>> {
    let Some(job) = check.run.as_ref().and_then(|id| id.parse::<u64>().ok()) else { return Ok(None) };
    let mut call = hub.in_repo(repo, &format!("actions/jobs/{job}/logs"))?;
    call.is_download = true;
    let Some(redirect) = unless_refused(hub.send(call).await)? else { return Ok(None) };
    let Some(mut response) = unless_refused(hub.server.download(redirect).await)? else {
        return Ok(None);
    };
    let (mut end, mut read) = (Vec::new(), 0);
    while let Some(chunk) = response.chunk().await.map_err(http::unreachable)? {
        read += chunk.len();
        if read > LONGEST_LOG {
            return Ok(None);
        }
        end.extend_from_slice(&chunk);
        if end.len() / 2 > limit {
            end.drain(..end.len() - limit);
        }
    }
    end.drain(..end.len().saturating_sub(limit));
    let text = String::from_utf8_lossy(&end);
    // Half of a secret would not be masked.
    let whole = if read > limit { text.split_once('\n').unwrap_or_default().1 } else { &text };
    Ok(Some(whole.trim_start_matches('\u{feff}').to_owned()))
}

fn hash(commit: &CommitId) -> Result<CommitId> {
    commit.as_str().parse().map_err(|_| ForgeError::Invalid("a commit is named by its hash".into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::summarize;
    use hopgate_refs::Checks;

    /// Each run is its workflow, event, conclusion and one job's name. Later ones are newer.
    fn summary(runs: &[(u64, &str, Option<&str>, Option<&str>)]) -> Checks {
        let (mut jobs, mut listed) = (Vec::new(), Vec::new());
        for ((workflow, event, conclusion, job), id) in runs.iter().zip(1..) {
            let status = if conclusion.is_some() { "completed" } else { "queued" };
            let both = json!({
                "id": id, "workflow_id": workflow, "event": event, "name": job.unwrap_or("run"), "status": status,
                "conclusion": conclusion, "check_suite_id": id, "check_suite": {"id": id}, "html_url": "",
            });
            jobs.extend(job.map(|_| serde_json::from_value::<CheckRun>(both.clone()).unwrap()));
            listed.push(serde_json::from_value(both).unwrap());
        }
        summarize(&current(jobs, &listed))
    }

    #[test]
    fn a_failed_job_stands_until_it_is_run_again_in_its_own_repository() {
        let job = |id: u64, name: &str, conclusion: &str| {
            let app = json!({"slug": "github-actions"});
            json!({"id": id, "name": name, "status": "completed", "conclusion": conclusion, "check_suite": {"id": id}, "app": app})
        };
        let run = |id: u64, home: u64, conclusion: &str| {
            json!({
                "id": id, "workflow_id": 1, "event": "pull_request", "name": "run", "status": "completed",
                "conclusion": conclusion, "check_suite_id": id, "html_url": "", "head_repository": {"id": home},
            })
        };
        let summary = |jobs: serde_json::Value, runs: serde_json::Value| {
            let runs: Vec<Run> = serde_json::from_value(runs).unwrap();
            summarize(&current(serde_json::from_value(jobs).unwrap(), &runs))
        };
        let (failed, failing) = (job(1, "test", "failure"), Checks::Failing(vec!["test".into()]));
        let (again, twice) =
            (json!([failed, job(2, "test", "success")]), json!([run(1, 7, "failure"), run(2, 7, "success")]));
        assert_eq!(summary(again.clone(), twice.clone()), Checks::Passing);
        assert_eq!(
            summary(json!([failed, job(2, "lint", "success"), job(2, "test", "skipped")]), twice),
            failing
        );
        assert_eq!(summary(again.clone(), json!([run(1, 7, "failure"), run(2, 8, "success")])), failing);
        assert_eq!(summary(again, json!([])), failing);
        assert_eq!(
            summary(json!([]), json!([run(1, 8, "action_required")])),
            Checks::Pending(vec!["run".into()])
        );
    }

    #[test]
    fn only_a_run_of_the_same_workflow_supersedes() {
        let (passed, failed) =
            ((1, "push", Some("success"), Some("test")), (1, "push", Some("failure"), Some("test")));
        let canceled = |event| (1, event, Some("cancelled"), Some("test (${{ matrix.os }})"));
        let failing = Checks::Failing(vec!["test".into()]);
        assert_eq!(summary(&[failed, canceled("push"), passed]), Checks::Passing);
        assert_eq!(summary(&[passed, canceled("pull_request")]), Checks::Passing);
        assert_eq!(summary(&[failed, (2, "push", Some("success"), Some("test"))]), failing);
        assert_eq!(summary(&[failed, (1, "pull_request", Some("success"), Some("test"))]), failing);
        assert_eq!(summary(&[failed, (1, "push", Some("skipped"), Some("test"))]), failing);
        assert_eq!(summary(&[failed, (1, "push", None, None)]), Checks::Pending(vec!["run".into()]));
    }
}
