//! A commit's checks: the jobs of its pipelines and their children, and the statuses that other services have set.
//!
//! Invariant: a job that was retried, or whose pipeline was followed by another for the same ref, does not count. A
//! log's address is made here from numbers, as any developer can set a status with any link.

use std::collections::{BTreeMap, HashSet};

use hopgate_refs::{CommitId, ItemKind, RepoRef};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{
    client::{GitLab, Result, allowed},
    route::Route,
    types::{MergeRequest, Pipeline, or_default},
};
use crate::{
    error::ForgeError,
    http::unreachable,
    model::{CHECK_STATUS, Check, CheckState},
    render::cut,
};

/// GitLab's own limit for one tree of pipelines.
const MOST_PIPELINES: usize = 1000;
const LONGEST_DESCRIPTION: usize = 255;

/// A job, a job that starts another pipeline, or a status from outside.
#[derive(Deserialize)]
struct Status {
    id: u64,
    name: String,
    status: String,
    #[serde(default, deserialize_with = "or_default")]
    allow_failure: bool,
    description: Option<String>,
    failure_reason: Option<String>,
    web_url: Option<String>,
    target_url: Option<String>,
    pipeline_id: Option<u64>,
    downstream_pipeline: Option<Pipeline>,
}

pub(super) fn state(status: &str, may_fail: bool) -> CheckState {
    match status {
        "success" | "skipped" => CheckState::Passed,
        "failed" | "canceled" | "canceling" | "manual" if may_fail => CheckState::Passed,
        "failed" => CheckState::Failed,
        "canceled" | "canceling" => CheckState::Canceled,
        _ => CheckState::Pending,
    }
}

/// The newest check of each name, with its id.
#[derive(Default)]
struct Latest(BTreeMap<String, (u64, Check)>);

impl Latest {
    fn add(&mut self, prefix: &str, status: Status, run: Option<String>) {
        let name = format!("{prefix}{}", status.name);
        if self.0.get(&name).is_some_and(|(id, _)| *id > status.id) || name == CHECK_STATUS {
            return;
        }
        let check = Check {
            job: name.clone(),
            name: name.clone(),
            state: state(&status.status, status.allow_failure),
            description: status.description.or(status.failure_reason).unwrap_or(status.status),
            url: status.web_url.or(status.target_url).unwrap_or_default(),
            run,
        };
        self.0.insert(name, (status.id, check));
    }

    /// For a pipeline whose jobs tell nothing.
    fn add_whole(&mut self, prefix: &str, pipeline: Pipeline) {
        let name = format!("{prefix}pipeline");
        let (state, description) = (state(&pipeline.status, false), pipeline.status);
        let check = Check {
            job: name.clone(),
            name: name.clone(),
            state,
            description,
            url: pipeline.web_url,
            run: None,
        };
        self.0.insert(name, (0, check));
    }
}

pub(super) async fn each(gitlab: &GitLab, repo: &RepoRef, commit: &CommitId) -> Result<Vec<Check>> {
    let statuses: Vec<Status> = gitlab.list(commit_route(repo, commit.as_str()).path("statuses")).await?;
    let pipelines = current_pipelines(gitlab, repo, commit).await?;
    let current = HashSet::<u64>::from_iter(pipelines.iter().map(|pipeline| pipeline.id));
    let (mut latest, mut jobs_seen) = (Latest::default(), HashSet::new());

    let mut waiting = Vec::from_iter(pipelines.into_iter().map(|pipeline| (String::new(), pipeline)));
    waiting.retain(|(_, pipeline)| pipeline.source != "external");
    for _ in 0..MOST_PIPELINES {
        let Some((prefix, pipeline)) = waiting.pop() else { break };
        let project = pipeline.project_id.map_or_else(|| Route::repo(repo), Route::project);
        let route = project.path("pipelines").name(pipeline.id);
        let jobs: Vec<Status> = allowed(gitlab.list(route.clone().path("jobs")).await)?.unwrap_or_default();
        let bridges: Vec<Status> = allowed(gitlab.list(route.path("bridges")).await)?.unwrap_or_default();
        jobs_seen.extend(jobs.iter().chain(&bridges).map(|job| job.id));
        let project = pipeline.project_id;
        // Its configuration is broken, it is just being made, or it ran in a fork that we may not read.
        if jobs.is_empty() && bridges.is_empty() {
            latest.add_whole(&prefix, pipeline);
        }
        for job in jobs {
            let run = project.map(|project| format!("{project}/jobs/{}", job.id));
            latest.add(&prefix, job, run);
        }
        for mut bridge in bridges {
            // A bridge passes as soon as its child is made, unless it was told to wait for it.
            let child = bridge.downstream_pipeline.take().filter(|_| !bridge.allow_failure);
            match child.filter(|child| child.project_id.is_none() || child.project_id == project) {
                Some(child) => {
                    waiting.push((
                        format!("{prefix}{} / ", bridge.name),
                        Pipeline { project_id: project, ..child },
                    ));
                }
                None => latest.add(&prefix, bridge, None),
            }
        }
    }
    for status in statuses {
        let is_current = current.is_empty() || status.pipeline_id.is_none_or(|id| current.contains(&id));
        if is_current && !jobs_seen.contains(&status.id) {
            latest.add("", status, None);
        }
    }
    Ok(latest.0.into_values().map(|(_, check)| check).collect())
}

fn commit_route(repo: &RepoRef, sha: &str) -> Route {
    Route::repo(repo).path("repository/commits").name(sha)
}

/// The newest for each ref, and those of the merge requests whose head the commit is.
async fn current_pipelines(gitlab: &GitLab, repo: &RepoRef, commit: &CommitId) -> Result<Vec<Pipeline>> {
    #[derive(Deserialize)]
    struct Commit {
        parent_ids: Vec<String>,
    }
    let listed = gitlab.list(Route::repo(repo).path("pipelines").with("sha", commit)).await;
    let mut all: Vec<Pipeline> = allowed(listed)?.unwrap_or_default();

    // Such a pipeline may have run in a fork, or on the result of the merge, which is another commit.
    let requests = gitlab.list(commit_route(repo, commit.as_str()).path("merge_requests")).await;
    let requests: Vec<MergeRequest> = allowed(requests)?.unwrap_or_default();
    for listed in requests.iter().filter(|it| it.item.state == "opened" && it.sha == commit.as_str()) {
        let request: MergeRequest =
            gitlab.get(Route::item(&repo.item(ItemKind::Pull, listed.item.iid))).await?;
        let Some(pipeline) = request.head_pipeline else { continue };
        // After a push it is the last commit's until GitLab has made a new one.
        let is_of_commit = pipeline.sha == commit.as_str()
            || (pipeline.git_ref.ends_with("/merge")
                && allowed(gitlab.get::<Commit>(commit_route(repo, &pipeline.sha)).await)?
                    .is_some_and(|merged| merged.parent_ids.iter().any(|id| id == commit.as_str())));
        all.extend(is_of_commit.then_some(pipeline));
    }
    all.sort_by_key(|pipeline| std::cmp::Reverse(pipeline.id));
    let (mut ids, mut refs) = (HashSet::new(), HashSet::new());
    all.retain(|it| ids.insert(it.id) && refs.insert((it.git_ref.clone(), it.source == "external")));
    Ok(all)
}

pub(super) async fn set_status(
    gitlab: &GitLab,
    repo: &RepoRef,
    commit: &CommitId,
    passed: bool,
    description: &str,
) -> Result<()> {
    let state = if passed { "success" } else { "failed" };
    let status =
        json!({ "name": CHECK_STATUS, "state": state, "description": cut(description, LONGEST_DESCRIPTION) });
    match gitlab.post::<IgnoredAny>(Route::repo(repo).path("statuses").name(commit), status).await {
        // Another status of this commit is being set.
        Err(ForgeError::Refused { status: 409, .. }) => {
            Err(ForgeError::Busy { status: 409, retry_after: None })
        }
        Err(ForgeError::Refused { message, .. }) if message.contains("Cannot transition status") => Ok(()),
        set => set.map(drop),
    }
}

/// GitLab sends a log only whole, so all but its end is read and dropped.
pub(super) async fn log(gitlab: &GitLab, check: &Check, limit: usize) -> Result<Option<String>> {
    let ids = check.run.as_deref().and_then(|run| run.split_once("/jobs/"));
    let Some((Ok(project), Ok(job))) = ids.map(|(project, job)| (project.parse::<u64>(), job.parse::<u64>()))
    else {
        return Ok(None);
    };
    let route = Route::project(project).path("jobs").name(job).path("trace");
    let Some(mut response) = allowed(gitlab.open(route).await)? else { return Ok(None) };
    // One byte more tells whether the first line is whole.
    let (mut end, kept) = (Vec::new(), limit.saturating_add(1));
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        end.extend_from_slice(&chunk);
        if end.len() / 2 > kept {
            end.drain(..end.len() - kept);
        }
    }
    end.drain(..end.len().saturating_sub(kept));
    let text = String::from_utf8_lossy(&end);
    // Half of a secret would not be masked.
    Ok(Some(if end.len() <= limit { &*text } else { text.split_once('\n').unwrap_or_default().1 }.to_owned()))
}
