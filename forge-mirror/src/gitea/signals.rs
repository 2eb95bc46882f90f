//! Reads the webhooks that are about no issue's conversation: pushes and checks.

use hopgate_refs::ForgeName;
use hopgate_refs::{CommitId, ItemKind};
use serde::Deserialize;

use super::{checks, convert, types::Repo};
use crate::{
    error::WebhookError,
    model::{FailedJob, ForgeEvent},
};

#[derive(Deserialize)]
struct Payload {
    repository: Repo,
    action: Option<String>,
    #[serde(rename = "ref")]
    pushed: Option<String>,
    pull_request: Option<Pull>,
    sha: Option<String>,
    state: Option<String>,
    workflow_job: Option<Job>,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    head_sha: String,
    html_url: String,
    conclusion: Option<String>,
}

/// Forgejo's event for a run of its Actions that has failed.
pub(super) const RUN_FAILED: &str = "action_run_failure";

#[derive(Deserialize)]
struct RunPayload {
    run: Run,
}

#[derive(Deserialize)]
struct Run {
    repository: Repo,
    commit_sha: String,
}

/// The caller has checked the signature.
pub(super) fn read(forge: &ForgeName, event: &str, body: &[u8]) -> Result<Option<ForgeEvent>, WebhookError> {
    if event.starts_with("action_run_") {
        let RunPayload { run } = serde_json::from_slice(body).map_err(WebhookError::Shape)?;
        let (repo, commit) = (convert::repo(forge, run.repository), CommitId::stored(&run.commit_sha));
        return Ok(Some(ForgeEvent::CheckEnded { repo, commit, has_failed: event == RUN_FAILED }));
    }
    if !matches!(event, "push" | "status" | "workflow_job" | "pull_request" | "pull_request_sync") {
        return Ok(None);
    }
    Ok(serde_json::from_slice::<Payload>(body).map_err(WebhookError::Shape)?.into_event(forge))
}

impl Payload {
    fn into_event(self, forge: &ForgeName) -> Option<ForgeEvent> {
        let repo = convert::repo(forge, self.repository);
        if let Some(job) = self.workflow_job {
            let (run, commit) = (checks::run_of(&job.html_url)?, CommitId::stored(&job.head_sha));
            return (job.conclusion? == "failure")
                .then_some(ForgeEvent::JobFailed(repo, FailedJob { id: job.id, commit, run }));
        }
        if let Some(pull) = self.pull_request {
            return matches!(&*self.action?, "synchronized" | "reopened" | "edited")
                .then(|| ForgeEvent::PullChanged(repo.name.item(ItemKind::Pull, pull.number)));
        }
        if let Some((sha, state)) = self.sha.zip(self.state) {
            let (commit, has_failed) = (CommitId::stored(&sha), checks::is_failure(&state));
            return (state != "pending").then_some(ForgeEvent::CheckEnded { repo, commit, has_failed });
        }
        let is_default = self.pushed?.strip_prefix("refs/heads/")? == repo.default_branch;
        Some(if is_default { ForgeEvent::DefaultBranchPushed(repo) } else { ForgeEvent::BranchPushed(repo) })
    }
}
