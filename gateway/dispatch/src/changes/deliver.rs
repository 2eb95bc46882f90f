//! Carries out a permitted push from the outbox, and tells the task, the thread and the audit how it came out.
//!
//! Each try begins with a fetch. That shows whether an earlier try has arrived, and what people have done since.

use std::sync::Arc;

use hopgate_forge_mirror::render::code;
use hopgate_launchers::workspace::GitError;
use hopgate_ledger::{AuditKind, Tx};
use serde_json::json;

use super::{
    Follow,
    cancel::{self, is_canceled},
    publish::{Push, load, side_target},
    refresh::{catch_up, failed},
    remote::{self, Source},
    report, with_branch,
};
use crate::{
    OutboxEntry, State, Undelivered,
    core::{Core, load_task},
    error::Result,
    forge::Change,
    lifecycle,
    request::is_local,
};

/// How a task's report says that its commit is on the thread's branch.
pub(super) const PUSHED: &str = "Pushed ";

/// A push as it stands now. History may have moved since it was planned.
#[derive(Clone)]
struct Attempt {
    commit: String,
    repo: String,
    name: String,
    aside: bool,
}

#[derive(Clone)]
enum Outcome {
    /// With the name of the base.
    Pushed(String),
    Canceled,
    Failed(String),
}

pub(crate) async fn deliver(core: &Arc<Core>, letter: &OutboxEntry) -> Result<(), Undelivered> {
    let push: Push =
        serde_json::from_str(&letter.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let (_, thread) = load(core, &push.task).await?;
    let (repo, name) =
        push.target.clone().unwrap_or_else(|| (thread.repo.clone().unwrap_or_default(), String::new()));
    let mut attempt = Attempt { commit: push.commit.clone(), repo, name, aside: push.aside };
    let tried = async {
        match attempt.run(core, &push, &thread.id, false).await {
            Err(GitError::Moved) => attempt.run(core, &push, &thread.id, true).await,
            outcome => outcome,
        }
    };
    let outcome = match with_branch(core, &thread, tried).await {
        Ok(outcome) => outcome,
        Err(error) if may_pass(&error, &attempt.repo, letter) => {
            return Err(Undelivered::Later(error.to_string()));
        }
        Err(error) => Outcome::Failed(error.to_string()),
    };
    let told = outcome.clone();
    core.write(move |core, tx| attempt.tell(core, tx, &push.task, &told)).await?;
    if let Outcome::Failed(why) = outcome { Err(Undelivered::Never(why)) } else { Ok(()) }
}

/// Whether trying again may help.
fn may_pass(error: &GitError, repo: &str, letter: &OutboxEntry) -> bool {
    const MOST_TRIES: u32 = 5;
    match error {
        GitError::Unreachable(_) if is_local(repo) => false,
        GitError::Unreachable(why) if why.contains("error: 403") => false,
        GitError::Unreachable(_) if !remote::is_redirect(error) => true,
        GitError::Failed(why) if why.contains("No space left") => true,
        GitError::Unreachable(_) | GitError::Failed(_) => letter.attempts < MOST_TRIES,
        _ => false,
    }
}

impl Attempt {
    /// On the `last` run, a commit that the branch has moved away from goes to a side branch.
    async fn run(
        &mut self,
        core: &Arc<Core>,
        push: &Push,
        thread: &str,
        last: bool,
    ) -> Result<Outcome, GitError> {
        let (task, _) = load(core, &push.task).await.map_err(failed)?;
        if is_canceled(&task) && task.next.pushing.is_none() {
            return Ok(Outcome::Canceled);
        }
        let (refreshed, source) = Box::pin(catch_up(core, thread, Follow::Base)).await?;
        let (branch, (_, thread)) = (refreshed.branch, load(core, &push.task).await.map_err(failed)?);
        let no_issue = || GitError::Unreachable("the thread has no issue yet".into());
        let (repo, name) = refreshed.place.and_then(|place| place.target).ok_or_else(no_issue)?;
        let landed = branch.landed(&push.task).await?;
        self.commit = landed.as_ref().map_or(&push.commit, |landed| &landed.commit).clone();
        // Leave for one of the gateway's own branches is none for a person's.
        self.aside |=
            push.target.as_ref().is_some_and(|(_, planned)| *planned != name && !remote::is_own(&name));
        let pushed = Outcome::Pushed(branch.base().await?);

        if !self.aside {
            (self.repo, self.name) = (repo, name);
            let is_there = branch.published().await? == self.commit || !push.is_rewrite();
            if is_there && branch.is_published(&self.commit).await? {
                return Ok(pushed);
            }
        }
        if landed.is_some_and(|landed| landed.withheld) {
            return Ok(match is_canceled(&load(core, &push.task).await.map_err(failed)?.0) {
                true => Outcome::Canceled,
                false => Outcome::Failed(
                    "commits were removed from the branch, and it does not fit without them".into(),
                ),
            });
        }
        if !self.aside {
            let mut target = push.lease(&self.name);
            target.is_fork = thread.repo.as_ref() != Some(&self.repo);
            let remote = if target.is_fork {
                &Source::present(core, &self.repo).await?.remote
            } else {
                &source.remote
            };
            if !self.begin(core, &push.task).await? {
                return Ok(Outcome::Canceled);
            }
            match branch.publish_to(remote, &self.commit, &target).await {
                Err(GitError::Moved) if last => self.aside = true,
                published => return published.map(|()| pushed),
            }
        }
        (self.repo, self.name) = side_target(&source, &thread, &self.commit).await?.ok_or_else(no_issue)?;
        if branch.remote_tip(&self.name).await?.as_ref() == Some(&self.commit) {
            return Ok(pushed);
        }
        if !self.begin(core, &push.task).await? {
            return Ok(Outcome::Canceled);
        }
        branch.push(&source.remote, &self.commit, &self.name).await.map(|()| pushed)
    }

    /// Records that the push begins, unless a cancel has come first.
    async fn begin(&self, core: &Arc<Core>, task: &str) -> Result<bool, GitError> {
        let (id, what) = (task.to_owned(), format!("commit {} to {}", self.short(), code(&self.name)));
        let begun = core.write(move |_, tx| {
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
        self.commit.get(..12).unwrap_or_default()
    }

    fn tell(&self, core: &Core, tx: &mut Tx, task: &str, outcome: &Outcome) -> Result<()> {
        let Self { repo, name, aside, .. } = self;
        let (mut task, commit, shown) = (load_task(tx, task)?, self.short(), code(name));
        let (news, error) = match outcome {
            Outcome::Pushed(_) if *aside => (
                format!(
                    "Commit {commit} conflicts with the thread's branch, and is pushed to the side branch {shown}."
                ),
                None,
            ),
            Outcome::Pushed(_) if is_canceled(&task) => {
                (format!("The cancel came too late. {PUSHED}{commit} to {shown}."), None)
            }
            Outcome::Pushed(_) => (format!("{PUSHED}{commit} to {shown}."), None),
            Outcome::Canceled => {
                (format!("The task was canceled, so commit {commit} is not pushed."), Some("canceled"))
            }
            Outcome::Failed(why) => (
                format!(
                    "Commit {commit} is not pushed to {shown}: {} The task's `patch` has the change.",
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
            report(core, tx, &mut task, &news)?;
            tx.update_task(&task)?;
        } else if was_in_doubt {
            task.next.report = format!("{} {}", task.next.report, core.masker.mask(&news));
            task.note = cancel::canceled_note(&task);
            tx.update_task(&task)?;
            lifecycle::mirror(core, tx, &task, Change::Progress)?;
        }
        match (&core.forge, outcome) {
            (Some(forge), Outcome::Pushed(base)) if !aside && !is_local(repo) => {
                forge.pushed(tx, &task, name, base)
            }
            (Some(forge), Outcome::Pushed(_)) if *aside => {
                forge.notice(tx, &task.thread, &core.masker.mask(&news))
            }
            (Some(forge), Outcome::Failed(_)) => forge.notice(tx, &task.thread, &core.masker.mask(&news)),
            _ => Ok(()),
        }
    }
}
