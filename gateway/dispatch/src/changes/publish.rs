//! Pushes a commit through the outbox, once policy has let it.
//!
//! The gateway pushes only `hopgate/*` branches, a branch that a person named, and the head of the pull request
//! where it was summoned. It never pushes by force.

use std::sync::Arc;

use hopgate_forge_mirror::render::code;
use hopgate_launchers::workspace::GitError;
use hopgate_ledger::{AuditKind, Stage, Tx};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    advance, branch, permitted,
    remote::{remote, usual_name},
    report,
};
use crate::{
    Letter, Task, Thread, Undelivered,
    core::{Core, load_task, load_thread},
    error::Result,
    lifecycle, outbox,
    policy::Proposal,
    request::is_local,
    rights,
    scheduler::Run,
    text,
};

pub(crate) const LANE: &str = "branch:";
const MOST_LISTED: usize = 1000;
/// What a CI server runs, with its own secrets, as soon as it is pushed.
const CI_FILES: [&str; 14] = [
    ".gitea",
    ".gitea/workflows*",
    ".github",
    ".github/workflows*",
    ".github/actions*",
    ".forgejo",
    ".forgejo/workflows*",
    ".circleci*",
    ".buildkite*",
    ".woodpecker*",
    ".drone.*",
    ".gitlab-ci.yml",
    "azure-pipelines.yml",
    "Jenkinsfile",
];

/// A push as it is shown for approval, and later carried out.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Push {
    task: String,
    commit: String,
    /// The repository and branch. `None` is the thread's usual branch, whose issue has no number yet.
    target: Option<(String, String)>,
    aside: bool,
    files: Vec<String>,
    ci_files: Vec<String>,
}

impl Push {
    pub(crate) async fn plan(
        core: &Arc<Core>,
        task: &Task,
        commit: &str,
        aside: bool,
    ) -> Result<Self, GitError> {
        let mut files = branch(core, &task.thread).unpublished_paths(commit).await?;
        let mut ci_files: Vec<_> = files
            .iter()
            .filter(|path| CI_FILES.iter().any(|ci| rights::matches(ci, path)))
            .cloned()
            .collect();
        files.truncate(MOST_LISTED);
        ci_files.truncate(MOST_LISTED);
        let mut push =
            Self { task: task.id.clone(), commit: commit.into(), target: None, aside, files, ci_files };
        // The issue is usually open by now, and a policy or a person wants to see the branch's name.
        if load(core, &push).await.is_ok_and(|(_, thread)| usual_name(&thread).is_none()) {
            outbox::tried(core, &format!("thread:{}", task.thread)).await;
        }
        push.target = push.locate(core).await.ok();
        Ok(push)
    }

    /// The same push, to a repository that is not the thread's own.
    pub(crate) fn onto(self, repo: &str, branch: &str) -> Self {
        Self { target: Some((repo.into(), branch.into())), ..self }
    }

    pub(crate) fn proposal(&self) -> Proposal {
        let (repo, branch) = self.target.clone().unzip();
        let onto = self
            .target
            .as_ref()
            .map_or_else(|| "the thread's branch".into(), |(repo, branch)| format!("{branch} of {repo}"));
        let mut summary = format!("Push commit {} to {onto}. It changes:", self.commit);
        let others = self.files.iter().filter(|path| !self.ci_files.contains(path));
        for path in self.ci_files.iter().chain(others).take(50) {
            summary += &format!("\n  {}", text::line(path, 300));
        }
        if self.files.len() > 50 {
            summary += "\n  and more; the task's `patch` artifact has its change";
        }
        let detail = json!({ "commit": self.commit, "repo": repo, "branch": branch, "files": self.files, "ci_files": self.ci_files });
        let must_ask = (!self.ci_files.is_empty()).then_some("The change touches CI workflow files.");
        Proposal { must_ask, ..Proposal::new("push", detail, summary) }
    }

    pub(crate) fn post(&self, tx: &mut Tx, thread: &str) -> Result<()> {
        Ok(tx.post(&format!("{LANE}{thread}"), self)?)
    }

    async fn locate(&self, core: &Arc<Core>) -> Result<(String, String), Undelivered> {
        if let Some(target) = &self.target {
            return Ok(target.clone());
        }
        let (_, thread) = load(core, self).await?;
        let usual =
            usual_name(&thread).ok_or_else(|| Undelivered::Later("the thread has no issue yet".into()))?;
        let repo = thread.repo.clone().unwrap_or_default();
        if self.aside {
            return Ok((repo, self.side_name(&thread)));
        }
        let pull = match &core.forge {
            Some(forge) if thread.is_pull => forge.pull_head(core, &thread).await?,
            _ => None,
        };
        Ok(pull.filter(|pull| pull.open).map_or((repo, usual), |pull| (pull.repo, pull.branch)))
    }

    fn side_name(&self, thread: &Thread) -> String {
        let usual = usual_name(thread).unwrap_or_default();
        format!(
            "hopgate/{}-side-{}",
            usual.trim_start_matches("hopgate/"),
            self.commit.get(..8).unwrap_or_default()
        )
    }
}

/// The push stage of a task.
pub(super) async fn push(run: &Run, task: &Task) -> Result<()> {
    let push = task
        .next
        .push
        .clone()
        .map(serde_json::from_value::<Push>)
        .transpose()
        .map_err(hopgate_ledger::Error::from)?;
    let (lane, pushes) = (format!("{LANE}{}", task.thread), push.is_some());
    advance(run, move |core, tx, task| {
        if let Some(push) = &push {
            if !permitted(core, tx, task, &push.proposal())? {
                return Ok(());
            }
            push.post(tx, &task.thread)?;
        }
        (task.next.stage, task.next.push) = (Stage::Merge, None);
        Ok(())
    })
    .await?;
    if pushes {
        // With the remote up, whoever sees the task complete finds the branch. With it down, the task goes on.
        run.cancel.run_until_cancelled(outbox::tried(&run.core, &lane)).await;
    }
    Ok(())
}

async fn load(core: &Core, push: &Push) -> Result<(Task, Thread)> {
    let id = push.task.clone();
    core.read(move |tx| {
        load_task(tx, &id).and_then(|task| load_thread(tx, &task.thread).map(|thread| (task, thread)))
    })
    .await
}

pub(crate) async fn deliver(core: &Arc<Core>, letter: &Letter) -> Result<(), Undelivered> {
    let push: Push =
        serde_json::from_str(&letter.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let ((mut repo, mut name), (_, thread)) = (push.locate(core).await?, load(core, &push).await?);
    let (branch, mut aside) = (branch(core, &thread.id), push.aside);
    let pushed = async {
        if !aside {
            match branch.publish(&remote(core, &repo)?, &push.commit, &name).await {
                Err(GitError::Moved) => {}
                published => return published.and(branch.base().await),
            }
            (repo, name, aside) = (thread.repo.clone().unwrap_or_default(), push.side_name(&thread), true);
        }
        branch.push(&remote(core, &repo)?, &push.commit, &name).await.and(branch.base().await)
    };
    let pushed = match super::with_branch(core, &thread, pushed).await {
        Err(error @ GitError::Unreachable(_)) if !is_local(&repo) => {
            return Err(Undelivered::Later(error.to_string()));
        }
        pushed => pushed.map_err(|error| error.to_string()),
    };
    let outcome = pushed.clone();
    core.write(move |core, tx| {
        let mut task = load_task(tx, &push.task)?;
        let (commit, shown) = (push.commit.get(..12).unwrap_or_default(), code(&name));
        let news = match &outcome {
            Ok(_) if aside => format!("Commit {commit} conflicts with the thread's branch, and is pushed to the side branch {shown}."),
            Ok(_) => format!("Pushed {commit} to {shown}."),
            Err(error) => format!("Commit {commit} is not pushed to {shown}: {} The task's `patch` has the change.", code(error)),
        };
        let detail = json!({ "commit": push.commit, "repo": repo, "branch": name, "error": outcome.as_ref().err() });
        lifecycle::audit(tx, &task, AuditKind::Push, lifecycle::GATEWAY, &detail)?;
        if !task.state.is_settled() {
            report(core, tx, &mut task, &news)?;
            tx.update_task(&task)?;
        }
        match (&core.forge, &outcome) {
            (Some(forge), Ok(base)) if !aside && !is_local(&repo) => forge.pushed(tx, &task, &name, base),
            (Some(forge), _) if aside || outcome.is_err() => forge.notice(tx, &task.thread, &core.masker.mask(&news)),
            _ => Ok(()),
        }
    })
    .await?;
    pushed.map(drop).map_err(Undelivered::Never)
}
