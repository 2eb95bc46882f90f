//! Plans a push, and puts it before the policy.
//!
//! The gateway pushes only `hopgate/*` branches, a branch that a person named, and the head of the pull request
//! where it was summoned. It replaces history unasked only on a `hopgate/*` branch, and only agents' commits.

use std::{sync::Arc, time::Duration};

use hopgate_launchers::workspace::{GitError, Target};
use hopgate_ledger::Stage;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use super::deliver::deliver;
use super::{
    advance, author, branch, permitted,
    refresh::failed,
    remote::{self, Place, Source},
};
use crate::{
    File, Task, Thread,
    core::{Core, load_task, load_thread},
    error::Result,
    outbox,
    policy::Proposal,
    rights,
    scheduler::Run,
    text,
};

pub(crate) const LANE: &str = "branch:";
const MOST_LISTED: usize = 1000;
/// How much of the commits' changes is searched for secrets.
const LARGEST_SEARCHED: usize = 64 << 20;
/// How long a cancel waits to learn how a push that has begun comes out.
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);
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
    pub(super) task: String,
    pub(super) commit: String,
    /// The repository and branch. `None` is the thread's usual branch, whose issue has no number yet.
    pub(super) target: Option<(String, String)>,
    pub(super) aside: bool,
    files: Vec<String>,
    ci_files: Vec<String>,
    #[serde(default)]
    rewrite: Option<Rewrite>,
    /// Whether any of its commits holds what looks like a secret.
    #[serde(default)]
    secret: bool,
}

/// History that a push replaces.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Rewrite {
    /// The commit that the remote's branch must still be at.
    replaces: String,
    /// How many commits go, and how many of those are not an agent's.
    dropped: usize,
    foreign: usize,
}

impl Push {
    pub(crate) async fn plan(
        core: &Arc<Core>,
        task: &Task,
        commit: &str,
        aside: bool,
    ) -> Result<Self, GitError> {
        let branch = branch(core, &task.thread);
        let mut files = branch.unpublished_paths(commit).await?;
        let mut ci_files: Vec<_> = files
            .iter()
            .filter(|path| CI_FILES.iter().any(|ci| rights::matches(ci, path)))
            .cloned()
            .collect();
        files.truncate(MOST_LISTED);
        ci_files.truncate(MOST_LISTED);
        let secret = match branch.unpublished_lines(commit, LARGEST_SEARCHED).await {
            Err(GitError::TooLarge(_)) => false,
            lines => holds_secret(core, lines?),
        };

        let mut thread = load(core, &task.id).await.map_err(failed)?.1;
        // The issue is usually open by now, and a policy or a person wants to see the branch's name.
        if thread.branch.is_none() && remote::short_name(&thread).is_none() {
            outbox::tried(core, &format!("thread:{}", task.thread)).await;
            thread = load(core, &task.id).await.map_err(failed)?.1;
        }
        let (replaces, mut rewrite) = (branch.published().await?, None);
        if !aside && !branch.contains(commit, &replaces).await? {
            let dropped = branch.dropped_by(commit).await?;
            let foreign = author::count_foreign(core, &thread, &dropped).await;
            let was_pushed = !dropped.is_empty() || replaces != branch.first().await?;
            rewrite = was_pushed.then_some(Rewrite { replaces, dropped: dropped.len(), foreign });
        }
        let (task, commit) = (task.id.clone(), commit.to_owned());
        let mut push = Self { task, commit, target: None, aside, files, ci_files, rewrite, secret };
        push.target = push.locate(core, &thread).await.ok().flatten();
        Ok(push)
    }

    /// The same push, to a repository that is not the thread's own.
    pub(crate) fn onto(self, repo: &str, branch: &str) -> Self {
        Self { target: Some((repo.into(), branch.into())), ..self }
    }

    /// The remote's branch `name`, with leave to replace its history if that was planned for it.
    pub(crate) fn lease(&self, name: &str) -> Target {
        let mut target = Target::new(name);
        let is_planned = self.target.as_ref().is_none_or(|(_, planned)| planned == name);
        target.replaces =
            self.rewrite.as_ref().filter(|_| is_planned).map(|rewrite| rewrite.replaces.clone());
        target
    }

    pub(crate) fn is_rewrite(&self) -> bool {
        self.rewrite.is_some()
    }

    pub(super) fn holds_secret(&self) -> bool {
        self.secret
    }

    pub(crate) fn proposal(&self) -> Proposal {
        let (repo, branch) = self.target.clone().unzip();
        let onto = self
            .target
            .as_ref()
            .map_or_else(|| "the thread's branch".into(), |(repo, branch)| format!("{branch} of {repo}"));
        let mut summary = format!("Push commit {} to {onto}.", self.commit);
        let mut detail = json!({ "commit": self.commit, "repo": repo, "branch": branch, "files": self.files, "ci_files": self.ci_files });
        let mut must_ask = (!self.ci_files.is_empty()).then_some("The change touches CI workflow files.");
        let mut add =
            |key: &str, value| detail.as_object_mut().map(|detail| detail.insert(key.into(), value));
        if let Some(rewrite @ Rewrite { replaces, dropped, foreign }) = &self.rewrite {
            summary += &format!(
                " It replaces the history at {replaces}, and drops {dropped} commit(s), {foreign} of them not an agent's."
            );
            add("rewrite", json!(rewrite));
            if *foreign > 0 {
                must_ask = Some("The push rewrites commits that are not an agent's.");
            } else if !branch.as_deref().is_some_and(remote::is_own) {
                must_ask = Some("The push rewrites a branch that is not the gateway's own.");
            }
        }
        if self.secret {
            summary += " A commit in it holds what looks like a secret.";
            add("secret", json!(true));
        }
        summary += " It changes:";
        let others = self.files.iter().filter(|path| !self.ci_files.contains(path));
        for path in self.ci_files.iter().chain(others).take(50) {
            summary += &format!("\n  {}", text::line(path, 300));
        }
        if self.files.len() > 50 {
            summary += "\n  and more; the task's `patch` artifact has its change";
        }
        Proposal { must_ask, ..Proposal::new("push", detail, summary) }
    }

    async fn locate(&self, core: &Arc<Core>, thread: &Thread) -> Result<Option<(String, String)>, GitError> {
        let source = Source::of(core, thread).await?;
        if self.aside {
            return side_target(&source, thread, &self.commit).await;
        }
        let pull = if remote::is_on_pull(thread) { remote::pull_of(core, thread).await? } else { None };
        Ok(Place::of(&source.mirror, thread, pull).await?.target)
    }
}

/// Where a commit goes that conflicts with its thread's branch.
pub(super) async fn side_target(
    source: &Source,
    thread: &Thread,
    commit: &str,
) -> Result<Option<(String, String)>, GitError> {
    let named = thread.branch.as_ref().map(|name| name.trim_start_matches("hopgate/").to_owned());
    let Some(short) = named.or_else(|| remote::short_name(thread)) else { return Ok(None) };
    let short = format!("{short}-side-{}", commit.get(..8).unwrap_or_default());
    Ok(thread.repo.clone().zip(Some(remote::own_name(&source.mirror, &short).await?)))
}

/// Whether masking would change a line that a diff adds.
fn holds_secret(core: &Core, diff: Vec<u8>) -> bool {
    let added = diff.split_inclusive(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"+"));
    let added = added.collect::<Vec<_>>().concat();
    let mut masked = File::new("", "", added.clone());
    core.masker.mask_file(&mut masked);
    masked.content != added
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
            tx.enqueue(&format!("{LANE}{}", task.thread), push)?;
        }
        task.next.stage = Stage::Merge;
        Ok(())
    })
    .await?;
    // With the remote up, whoever sees the task complete finds the branch. With it down, the task goes on.
    if pushes && run.cancel.run_until_cancelled(outbox::tried(&run.core, &lane)).await.is_none() {
        let (task, _) = load(&run.core, &task.id).await?;
        if task.canceling && task.next.pushing.is_some() {
            let _ = tokio::time::timeout(CANCEL_PATIENCE, outbox::tried(&run.core, &lane)).await;
        }
    }
    Ok(())
}

pub(super) async fn load(core: &Core, task: &str) -> Result<(Task, Thread)> {
    let id = task.to_owned();
    core.read_retrying(move |tx| {
        load_task(tx, &id).and_then(|task| load_thread(tx, &task.thread).map(|thread| (task, thread)))
    })
    .await
}
