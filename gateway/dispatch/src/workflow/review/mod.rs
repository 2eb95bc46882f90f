//! The review loop's work outside the ledger: on git, in the sandbox and on the forge. All of it is safe to repeat.

mod check;
mod crew;
mod github;
mod merge;
mod pulls;
mod start;

use hopgate_forge_mirror::ForgeError;
use hopgate_launchers::{Failure, Verdict, workspace::GitError};
use hopgate_ledger::AuditKind;
use hopgate_workflows::{Change, Effect, Event, Loop};
use serde_json::{Value, json};

use self::pulls::Pulls;
use super::driver::Driver;
use crate::{
    Answer, Error, Thread,
    changes::{self, origin::Origin, publish::Push},
    core::load_thread,
    error::Result,
    lifecycle::{self, GATEWAY},
    policy::{Decision, Proposal},
    turn::TurnHost,
};

/// Why an effect did not work.
enum Setback {
    /// The loop stops with this reason and remedy, and can be resumed.
    Stop(String),
    Ledger(Error),
}

type Attempt<T> = std::result::Result<T, Setback>;

fn stop<T>(reason: impl Into<String>) -> Attempt<T> {
    Err(Setback::Stop(reason.into()))
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        match error {
            Error::Ledger(_) => Self::Ledger(error),
            _ => Self::Stop(format!("{error}.")),
        }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Stop(format!("{}. {}", failure.reason.trim_end_matches('.'), failure.remedy))
    }
}

impl From<GitError> for Setback {
    fn from(error: GitError) -> Self {
        Failure::from(error).into()
    }
}

impl From<ForgeError> for Setback {
    fn from(error: ForgeError) -> Self {
        Self::Stop(format!("The forge did not do it: {error}."))
    }
}

/// One effect in the making.
struct Work<'a> {
    driver: &'a mut Driver,
    state: Loop,
    thread: Thread,
}

pub(super) async fn perform(driver: &mut Driver, effect: Effect) -> Result<Event> {
    let (state, thread) = (driver.record.review_loop().cloned().unwrap_or_default(), driver.thread().await?);
    let mut work = Work { driver, state, thread };
    // Each is boxed, or this function would need the stack of all of them at once.
    let done = match effect {
        Effect::Prepare => Box::pin(work.prepare()).await,
        Effect::Inspect => Box::pin(work.inspect()).await,
        Effect::Check { command, head } => Box::pin(work.check(&command, &head)).await,
        Effect::Publish { head, title, body } => Box::pin(work.publish(&head, &title, &body)).await,
        Effect::Comment { pull, id, agent, text } => Box::pin(work.comment(pull, id, &agent, &text)).await,
        Effect::Merge { pull, head, title } => Box::pin(work.merge(pull, &head, &title)).await,
        _ => stop(super::UNKNOWN_STEP),
    };
    match done {
        Ok(event) => Ok(event),
        Err(Setback::Stop(reason)) => Ok(Event::Failed(work.driver.run.core.masker.mask(&reason))),
        Err(Setback::Ledger(error)) => Err(error),
    }
}

impl Work<'_> {
    async fn origin(&self) -> Attempt<Origin> {
        Ok(Origin::of(&self.driver.run.core, self.thread.repo.as_deref().unwrap_or_default()).await?)
    }

    async fn log(&mut self, line: String) -> Attempt<()> {
        Ok(self.driver.advance(move |advance| advance.log(&line)).await?)
    }

    async fn audit(&self, kind: AuditKind, detail: Value) -> Attempt<()> {
        let task = self.driver.task.clone();
        Ok(self
            .driver
            .run
            .core
            .write_retrying(move |_, tx| lifecycle::audit(tx, &task, kind, GATEWAY, &detail))
            .await?)
    }

    async fn inspect(&self) -> Attempt<Event> {
        let core = &self.driver.run.core;
        let branch = changes::branch(core, &self.thread.id);
        let compared = async {
            let head = branch.head().await?;
            Ok((branch.against_base(&head).await?, head))
        };
        let ((start, diff), head) = changes::with_branch(core, &self.thread, compared).await?;
        Ok(Event::Inspected(Change::new(head, start, core.masker.mask(&diff))))
    }

    async fn publish(&mut self, head: &str, title: &str, body: &str) -> Attempt<Event> {
        let (core, origin, summary) =
            (self.driver.run.core.clone(), self.origin().await?, self.state.summary());
        let (name, base) = (summary.branch.unwrap_or_default(), summary.base.unwrap_or_default());
        let branch = changes::branch(&core, &self.thread.id);
        // A rewrite may go back to a commit that was pushed before.
        let is_pushed = async {
            let goes_back = branch.head().await? == head && branch.published().await? != head;
            Ok(!goes_back && branch.is_published(head).await?)
        };
        if !changes::with_branch(&core, &self.thread, is_pushed).await? {
            let push = Push::plan(&core, &self.driver.task, head, false).await?.onto(&origin.name, &name);
            self.permit(push.proposal(), None).await?;
            let target = push.lease(&name);
            match changes::with_branch(&core, &self.thread, branch.publish_to(&origin.remote, head, &target))
                .await
            {
                Err(GitError::Moved) => {
                    return stop(format!(
                        "Someone else has pushed to `{name}`. Resume to take that up and review it."
                    ));
                }
                pushed => pushed?,
            }
            self.audit(AuditKind::Push, json!({ "commit": head, "repo": origin.name, "branch": name }))
                .await?;
        }
        let pull = match Pulls::of(self, &origin) {
            Some(pulls) => Some(pulls.publish(&name, &base, head, title, body).await?),
            None => None,
        };
        Ok(Event::Published(pull))
    }

    async fn comment(&self, pull: u64, id: u32, agent: &str, text: &str) -> Attempt<Event> {
        let origin = self.origin().await?;
        if let Some(pulls) = Pulls::of(self, &origin) {
            pulls.comment(pull, &format!("review-{id}"), agent, text).await?;
        }
        Ok(Event::Commented)
    }

    /// Puts an action before the policy, and before a person unless one has agreed already: with a flag
    /// (`agreed_by`), or in a task that this one resumes. Returns that person.
    async fn permit(&self, proposal: Proposal, agreed_by: Option<String>) -> Attempt<Option<String>> {
        let Driver { run, task, over, record, .. } = &*self.driver;
        let agreed = async || {
            let (tasks, task, proposal, agreed_by) =
                (record.tasks.clone(), task.clone(), proposal.clone(), agreed_by.clone());
            let (core, mut detail) = (run.core.clone(), proposal.detail.clone());
            core.masker.mask_json(&mut detail);
            run.core
                .read_retrying(move |tx| {
                    if core.policy.decide(&proposal.input(&task, &load_thread(tx, &task.thread)?)).0
                        == Decision::Deny
                    {
                        return Ok(None);
                    }
                    let approvals =
                        tasks.iter().map(|id| Ok(tx.task_approvals(id)?)).collect::<Result<Vec<_>>>()?;
                    let approval = approvals.into_iter().flatten().find(|it| {
                        it.answer == Some(Answer::Approved)
                            && it.action == proposal.action
                            && it.detail == detail
                            // A merge that was approved and then refused is asked for anew.
                            && (it.action != "merge" || it.task == task.id)
                    });
                    Ok(agreed_by.or_else(|| approval?.answered_by))
                })
                .await
        };
        if let Some(by) = agreed().await? {
            let detail =
                json!({ "action": proposal.action, "what": proposal.summary, "decision": "allow", "by": by });
            self.audit(AuditKind::Decision, detail).await?;
            return Ok(Some(by));
        }
        match TurnHost::new(run, task, over.clone()).permit(proposal.clone()).await {
            Verdict::Allow => Ok(agreed().await?),
            Verdict::Deny(reason) => stop(reason),
        }
    }
}
