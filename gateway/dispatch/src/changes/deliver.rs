//! Carries out a permitted push from the outbox, and records the result in the task, the thread and the audit.
//!
//! Each try begins with a fetch. That shows whether an earlier try has arrived, and what people have done since.

use super::rounds;
use std::sync::Arc;

use hopgate_forge_mirror::render::code;
use hopgate_launchers::workspace::{GitError, Outline};
use hopgate_ledger::{AuditKind, CommitId, OutboxEntry, Repository, State, Tx};
use hopgate_tasks::{Change, Result, Rules, SpanKind, lifecycle, rows::load_task, traces::Attribute};
use serde_json::json;

use super::{
    cancel::is_canceled,
    push::{Push, side_target},
    refresh::{Follow, catch_up},
    remote::{self, Destination, Source},
    service::{Changes, failed, repository_of},
    share::with_branch,
    stage::report,
};
use crate::{
    mirror::{self, PUSHED},
    undelivered::Undelivered,
};

/// A push as it stands now. History may have moved since it was planned.
#[derive(Clone)]
struct Attempt {
    commit: CommitId,
    target: Destination,
    aside: bool,
    /// The branch's tip, where a later task's push has taken the commit along.
    tip: Option<String>,
}

#[derive(Clone)]
enum Outcome {
    /// With the name of the base.
    Pushed(String, Outline),
    Canceled,
    Failed(String),
}

pub(crate) async fn deliver(changes: &Arc<Changes>, entry: &OutboxEntry) -> Result<(), Undelivered> {
    let push: Push =
        serde_json::from_str(&entry.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let (task, thread) = changes.load(&push.task).await?;
    let repo = repository_of(&thread).map_err(|error| Undelivered::Never(error.to_string()))?;
    let mut span = changes.store.span(&task, "push");
    span.kind(SpanKind::Client)
        .set(Attribute::Repository, &*repo.to_string())
        .set(Attribute::Commit, push.commit.as_str())
        .set(Attribute::Attempt, u64::from(entry.attempts) + 1);
    let target = push.target.clone().unwrap_or(Destination { repo, branch: String::new() });
    let mut attempt = Attempt { commit: push.commit.clone(), target, aside: push.aside, tip: None };
    let tried = async {
        match attempt.run(changes, &push, false).await {
            Err(GitError::Moved) => attempt.run(changes, &push, true).await,
            outcome => outcome,
        }
    };
    let outcome = match with_branch(changes, &thread, tried).await {
        Ok(outcome) => outcome,
        Err(error) if is_retryable(&error, &attempt.target.repo, entry) => {
            span.fail("retry");
            return Err(Undelivered::Later(error.to_string()));
        }
        Err(error) => Outcome::Failed(error.to_string()),
    };
    match outcome {
        Outcome::Pushed(..) => span.set(Attribute::Outcome, "ok"),
        Outcome::Canceled => span.set(Attribute::Outcome, "canceled"),
        Outcome::Failed(_) => span.fail("given-up"),
    };
    drop(span);
    let recorded = outcome.clone();
    changes.store.write(move |rules, tx| attempt.record(rules, tx, &push.task, &recorded)).await?;
    if let Outcome::Failed(why) = outcome { Err(Undelivered::Never(why)) } else { Ok(()) }
}

/// Whether trying again may help.
fn is_retryable(error: &GitError, repo: &Repository, entry: &OutboxEntry) -> bool {
    const MOST_TRIES: u32 = 5;
    match error {
        GitError::Unreachable(_) if repo.is_local() => false,
        GitError::Unreachable(why) if why.contains("error: 403") => false,
        GitError::Unreachable(_) if !remote::is_redirect(error) => true,
        GitError::Failed(why) if why.contains("No space left") => true,
        GitError::Unreachable(_) | GitError::Failed(_) => entry.attempts < MOST_TRIES,
        GitError::Moved
        | GitError::Refused(_)
        | GitError::UnknownRef(_)
        | GitError::Empty
        | GitError::TooLarge(_)
        | GitError::Unsupported(_)
        | GitError::Unfinished(_)
        | GitError::Sandbox(_)
        | _ => false,
    }
}

impl Attempt {
    /// On the `last` run, a commit that the branch has moved away from goes to a side branch.
    async fn run(&mut self, changes: &Arc<Changes>, push: &Push, last: bool) -> Result<Outcome, GitError> {
        let (task, thread) = changes.load(&push.task).await.map_err(failed)?;
        if is_canceled(&task) && task.next.pushing.is_none() {
            return Ok(Outcome::Canceled);
        }
        Box::pin(remote::require_same_repo(changes, &thread)).await?;
        let (refreshed, source) = Box::pin(catch_up(changes, &thread.id, Follow::Base)).await?;
        let (branch, (_, thread)) = (refreshed.branch, changes.load(&push.task).await.map_err(failed)?);

        let no_issue = || GitError::Unreachable("the thread has no issue yet".into());
        let target = refreshed.place.and_then(|place| place.target).ok_or_else(no_issue)?;
        let landed = rounds::landed(&branch, &task).await?;
        self.commit =
            landed.as_ref().map_or_else(|| push.commit.clone(), |landed| CommitId::stored(&landed.commit));
        // Permission to push to one of the gateway's own branches does not cover a person's.
        self.aside |= push
            .target
            .as_ref()
            .is_some_and(|planned| planned.branch != target.branch && !remote::is_own(&target.branch));
        let outline = if thread.forge_repo().is_some() {
            branch.outline(self.commit.as_str()).await?
        } else {
            Outline::default()
        };
        let pushed = Outcome::Pushed(branch.base().await?, outline);
        if task.audit_seq < thread.restarted {
            let tip = branch.remote_tip(&self.target.branch).await?;
            return Ok(if tip.as_deref() == Some(self.commit.as_str()) { pushed } else { Outcome::Canceled });
        }

        if !self.aside {
            self.target = target;
            let is_there = branch.published().await? == self.commit.as_str() || !push.is_rewrite();
            if is_there && branch.is_published(self.commit.as_str()).await? {
                self.tip = Some(branch.published().await?);
                return Ok(pushed);
            }
        }
        if landed.is_some_and(|landed| landed.withheld) {
            return Ok(match is_canceled(&changes.load(&push.task).await.map_err(failed)?.0) {
                true => Outcome::Canceled,
                false => Outcome::Failed(
                    "commits were removed from the branch, and it does not fit without them".into(),
                ),
            });
        }
        if !self.aside {
            let mut target = push.lease(&self.target.branch);
            target.is_fork = repository_of(&thread)? != self.target.repo;
            let remote = if target.is_fork {
                &Source::present(changes, &self.target.repo).await?.remote
            } else {
                &source.remote
            };
            if !self.begin(changes, &push.task).await? {
                return Ok(Outcome::Canceled);
            }
            match branch.publish_to(remote, self.commit.as_str(), &target).await {
                Err(GitError::Moved) if last => self.aside = true,
                published => return published.map(|()| pushed),
            }
        }
        self.target = side_target(&source, &thread, &self.commit).await?.ok_or_else(no_issue)?;
        if branch.remote_tip(&self.target.branch).await?.as_deref() == Some(self.commit.as_str()) {
            return Ok(pushed);
        }
        if !self.begin(changes, &push.task).await? {
            return Ok(Outcome::Canceled);
        }
        branch.push(&source.remote, self.commit.as_str(), &self.target.branch).await.map(|()| pushed)
    }

    /// Records that the push begins, unless a cancel has come first.
    async fn begin(&self, changes: &Arc<Changes>, task: &str) -> Result<bool, GitError> {
        let (id, what) =
            (task.to_owned(), format!("commit {} to {}", self.short(), code(&self.target.branch)));
        let begun = changes.store.write(move |_, tx| {
            let mut task = load_task(tx, &id)?;
            if !task.state.is_settled() && !task.canceling {
                task.next.pushing = Some(what);
                tx.update_task(&task)?;
            }
            Ok(!is_canceled(&task))
        });
        begun.await.map_err(failed)
    }

    fn short(&self) -> &str {
        self.commit.as_str().get(..12).unwrap_or_default()
    }

    fn record(&self, rules: &Rules, tx: &mut Tx, task: &str, outcome: &Outcome) -> Result<()> {
        let Self { target: Destination { repo, branch: name }, aside, .. } = self;
        let (mut task, commit, shown) = (load_task(tx, task)?, self.short(), code(name));
        let (note, error) = match outcome {
            Outcome::Pushed(..) if *aside => (
                format!(
                    "Commit {commit} conflicts with the thread's branch, and is pushed to the side branch {shown}."
                ),
                None,
            ),
            Outcome::Pushed(..) if is_canceled(&task) => {
                (format!("The cancel came too late. {PUSHED}{commit} to {shown}."), None)
            }
            Outcome::Pushed(..) => (format!("{PUSHED}{commit} to {shown}."), None),
            Outcome::Canceled => {
                (format!("The task was canceled, so commit {commit} is not pushed."), Some("canceled"))
            }
            Outcome::Failed(why) => (
                format!(
                    "Commit {commit} is not pushed{}: {} The task's `patch` has the change.",
                    if name.is_empty() { String::new() } else { format!(" to {shown}") },
                    code(why)
                ),
                Some(why.as_str()),
            ),
        };
        let detail = json!({ "commit": self.commit, "repo": repo, "branch": name, "error": error });
        lifecycle::audit(tx, &task, AuditKind::Push, lifecycle::GATEWAY, &detail)?;
        let was_in_doubt = task.next.pushing.take().is_some() && task.state == State::Canceled;
        task.next.push = None;
        if !task.state.is_settled() {
            report(rules, tx, &mut task, &note)?;
            tx.update_task(&task)?;
        } else if was_in_doubt {
            task.next.report = format!("{} {}", task.next.report, rules.masker.mask(&note));
            task.note = lifecycle::canceled_note(&task);
            tx.update_task(&task)?;
            lifecycle::notify(rules, tx, &task, Change::Progress)?;
        }
        match outcome {
            Outcome::Pushed(base, outline) if !aside && rules.has_forge() && !repo.is_local() => {
                let head = self.tip.as_deref().unwrap_or(self.commit.as_str());
                mirror::pushed(tx, &task, name, base, outline, head)
            }
            Outcome::Pushed(..) if !aside => Ok(()),
            Outcome::Pushed(..) | Outcome::Failed(_) => {
                rules.notice(tx, task.shown_in(), &rules.masker.mask(&note))
            }
            Outcome::Canceled => Ok(()),
        }
    }
}
