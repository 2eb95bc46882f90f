//! A planned push: what it changes, and how it is shown to the policy and to people.
//!
//! The gateway pushes only `hopgate/*` branches, a branch that a person named, and the head of the pull request
//! where it was summoned. It replaces history unasked only on a `hopgate/*` branch, and only agents' commits.

use hopgate_ledger::CheckSummary;
use std::sync::Arc;

use hopgate_launchers::workspace::{GitError, Target};
use hopgate_ledger::{CommitId, Task, Thread};
use hopgate_tasks::{Result, policy::Proposal, rights, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    author,
    remote::{self, Destination, Place, Source},
    secrets,
    service::{Changes, branch, failed, repository_of},
};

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

/// A push as it is shown for approval, and later carried out. It is stored in `Next::push`, then in the outbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Push {
    pub(super) task: String,
    pub(super) commit: CommitId,
    /// `None` is the thread's usual branch, whose issue has no number yet.
    pub(super) target: Option<Destination>,
    pub(super) aside: bool,
    files: Vec<String>,
    ci_files: Vec<String>,
    #[serde(default)]
    rewrite: Option<Rewrite>,
    /// Whether any of its commits holds what looks like a secret.
    #[serde(default)]
    secret: bool,
    /// How the repository's check came out, if it has one.
    #[serde(skip)]
    pub(crate) check: Option<CheckSummary>,
}

/// History that a push replaces.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Rewrite {
    /// The commit that the remote's branch must still be at.
    replaces: CommitId,
    /// How many commits go, and how many of those are not an agent's.
    dropped: usize,
    foreign: usize,
}

/// A push as the policy reads it.
#[derive(Serialize)]
struct Detail<'a> {
    commit: &'a CommitId,
    repo: Option<String>,
    branch: Option<&'a str>,
    files: &'a [String],
    ci_files: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    rewrite: Option<&'a Rewrite>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<CheckSummary>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    secret: bool,
}

impl Push {
    pub(crate) async fn plan(
        changes: &Arc<Changes>,
        task: &Task,
        id: CommitId,
        aside: bool,
    ) -> Result<Self, GitError> {
        let (branch, commit) = (branch(changes, &task.thread), id.as_str());
        let mut files = branch.unpublished_paths(commit).await?;
        let mut ci_files: Vec<_> = files
            .iter()
            .filter(|path| CI_FILES.iter().any(|ci| rights::matches(ci, path)))
            .cloned()
            .collect();
        files.truncate(MOST_LISTED);
        ci_files.truncate(MOST_LISTED);
        let secret = secrets::adds_secret(&changes.store.config().rules.masker, &branch, commit).await?;

        let mut thread = changes.load(&task.id).await.map_err(failed)?.1;
        // The issue is usually open by now, and a policy or a person wants to see the branch's name.
        if thread.branch.is_none() && remote::short_name(&thread).is_none() {
            changes.outbox.tried(&format!("thread:{}", task.thread)).await;
            thread = changes.load(&task.id).await.map_err(failed)?.1;
        }
        let (replaces, mut rewrite) = (branch.published().await?, None);
        if !aside && !branch.contains(commit, &replaces).await? {
            let dropped = branch.dropped_by(commit).await?;
            let foreign = author::count_foreign(changes, &thread, &dropped).await;
            let was_pushed = !dropped.is_empty() || replaces != branch.first().await?;
            rewrite = was_pushed.then_some(Rewrite {
                replaces: CommitId::stored(&replaces),
                dropped: dropped.len(),
                foreign,
            });
        }
        let target = locate(changes, &thread, &id, aside).await.ok().flatten();
        Ok(Self {
            task: task.id.clone(),
            commit: id,
            target,
            aside,
            files,
            ci_files,
            rewrite,
            secret,
            check: None,
        })
    }

    /// The push that a task's commit waits for.
    pub(super) fn load(task: &Task) -> Result<Option<Self>> {
        Ok(task.next.push.as_ref().map(Self::deserialize).transpose().map_err(hopgate_ledger::Error::from)?)
    }

    pub(super) fn store(push: Option<&Self>, task: &mut Task) -> Result<()> {
        task.next.push = push.map(serde_json::to_value).transpose().map_err(hopgate_ledger::Error::from)?;
        Ok(())
    }

    /// The remote's branch `name`, whose history may be replaced only if that was planned for it.
    pub(super) fn lease(&self, name: &str) -> Target {
        let is_planned = self.target.as_ref().is_none_or(|planned| planned.branch == name);
        if is_planned { self.lease_onto(name) } else { Target::new(name) }
    }

    /// The branch that [`Push::proposal_onto`] was given, whose history may be replaced if the push is a rewrite.
    pub(crate) fn lease_onto(&self, name: &str) -> Target {
        let mut target = Target::new(name);
        target.replaces = self.rewrite.as_ref().map(|rewrite| rewrite.replaces.to_string());
        target
    }

    pub(super) fn is_rewrite(&self) -> bool {
        self.rewrite.is_some()
    }

    pub(super) fn holds_secret(&self) -> bool {
        self.secret
    }

    pub(super) fn proposal(&self) -> Proposal {
        self.propose(self.target.as_ref().map(|target| (target.repo.to_string(), target.branch.as_str())))
    }

    /// The proposal to push to a branch of the review loop's origin, which need not be the thread's repository.
    pub(crate) fn proposal_onto(&self, origin: &str, branch: &str) -> Proposal {
        self.propose(Some((origin.into(), branch)))
    }

    fn propose(&self, target: Option<(String, &str)>) -> Proposal {
        let onto = target
            .as_ref()
            .map_or_else(|| "the thread's branch".into(), |(repo, branch)| format!("{branch} of {repo}"));
        let (repo, branch) = target.unzip();
        let mut summary = format!("Push commit {} to {onto}.", self.commit);
        let mut must_ask = (!self.ci_files.is_empty()).then_some("The change touches CI workflow files.");
        if let Some(Rewrite { replaces, dropped, foreign }) = &self.rewrite {
            summary += &format!(
                " It replaces the history at {replaces}, and drops {dropped} commit(s), {foreign} of them not an agent's."
            );

            if *foreign > 0 {
                must_ask = Some("The push rewrites commits that are not an agent's.");
            } else if !branch.is_some_and(remote::is_own) {
                must_ask = Some("The push rewrites a branch that is not the gateway's own.");
            }
        }
        if self.secret {
            summary += " A commit in it holds what looks like a secret.";
        }
        if let Some(check) = self.check {
            summary += &format!(" Its check has {}.", check.head);
        }
        summary += " It changes:";
        let others = self.files.iter().filter(|path| !self.ci_files.contains(path));
        for path in self.ci_files.iter().chain(others).take(50) {
            summary += &format!("\n  {}", text::line(path, 300));
        }
        if self.files.len() > 50 {
            summary += "\n  and more; the task's `patch` artifact has its change";
        }
        let Self { commit, files, ci_files, rewrite, secret, .. } = self;
        let detail = Detail {
            commit,
            repo,
            branch,
            files,
            ci_files,
            rewrite: rewrite.as_ref(),
            check: self.check,
            secret: *secret,
        };
        Proposal { must_ask, ..Proposal::new("push", json!(detail), summary) }
    }
}

async fn locate(
    changes: &Arc<Changes>,
    thread: &Thread,
    commit: &CommitId,
    aside: bool,
) -> Result<Option<Destination>, GitError> {
    let source = Source::of(changes, thread).await?;
    if aside {
        return side_target(&source, thread, commit).await;
    }
    let pull = if remote::is_on_pull(thread) { remote::pull_of(changes, thread).await? } else { None };
    Ok(Place::of(&source.mirror, thread, pull).await?.target)
}

/// Where a commit goes that conflicts with its thread's branch.
pub(super) async fn side_target(
    source: &Source,
    thread: &Thread,
    commit: &CommitId,
) -> Result<Option<Destination>, GitError> {
    let named = thread.branch.as_ref().map(|name| name.trim_start_matches("hopgate/").to_owned());
    let Some(short) = named.or_else(|| remote::short_name(thread)) else { return Ok(None) };
    let short = format!("{short}-side-{}", commit.as_str().get(..8).unwrap_or_default());
    Ok(Some(Destination {
        repo: repository_of(thread)?,
        branch: remote::own_name(&source.mirror, &short).await?,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_push_keeps_its_shape() {
        let stored = json!({
            "task": "t", "commit": "a".repeat(40), "target": ["acme/widgets", "hopgate/issue-1"], "aside": false,
            "files": ["a.txt"], "ci_files": [], "secret": false,
            "rewrite": { "replaces": "b".repeat(40), "dropped": 1, "foreign": 0 },
        });
        let push = Push::deserialize(&stored).unwrap();
        assert_eq!(json!(push), stored);
        assert_eq!(push.lease("hopgate/issue-1").replaces, Some("b".repeat(40)));
        assert_eq!(push.lease("main").replaces, None);
    }
}
