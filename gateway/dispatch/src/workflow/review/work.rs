//! What every effect of the review loop has at hand: its run, its origin, the log, the audit and the policy.

use std::sync::Arc;

use hopgate_launchers::Verdict;
use hopgate_ledger::{Answer, AuditKind, Thread};
use hopgate_tasks::{
    Result,
    lifecycle::{self, GATEWAY},
    policy::{Decision, Proposal},
    rows::load_thread,
};
use hopgate_workflows::Loop;
use serde_json::{Value, json};

use super::setback::{Attempt, stop};
use crate::{
    changes::{Changes, origin::Origin, repository_of},
    store::Store,
    workflow::driver::Driver,
};

/// One effect that is being carried out.
pub(super) struct Work<'a> {
    pub(super) driver: &'a mut Driver,
    pub(super) state: Loop,
    pub(super) thread: Thread,
}

impl Work<'_> {
    pub(super) fn store(&self) -> &Store {
        &self.driver.services.store
    }

    pub(super) fn changes(&self) -> &Arc<Changes> {
        &self.driver.services.changes
    }

    /// Lends the run's slot while the origin is slow.
    pub(super) fn on_forge<T>(&self, call: impl Future<Output = T>) -> impl Future<Output = T> {
        self.driver.run.on_forge(call)
    }

    /// Where the loop pushes and has its pull request. A repository that only has the old one's name is refused.
    pub(super) async fn origin(&self) -> Attempt<Origin> {
        // A forge that is down fails the work that needs it, and comments wait in the outbox.
        if let Some(mirror) = self.changes().mirror_of(&self.thread)
            && matches!(mirror.is_repo_replaced(&self.thread).await, Ok(true))
        {
            return stop(
                "The thread's repository was deleted, and another has its name. Start a new thread.",
            );
        }
        Ok(Origin::of(self.changes(), &repository_of(&self.thread)?).await?)
    }

    pub(super) async fn log(&mut self, line: String) -> Attempt<()> {
        Ok(self.driver.advance(move |advance| advance.log(&line)).await?)
    }

    pub(super) async fn audit(&self, kind: AuditKind, detail: Value) -> Attempt<()> {
        let task = self.driver.task.clone();
        Ok(self
            .store()
            .write_retrying(move |_, tx| lifecycle::audit(tx, &task, kind, GATEWAY, &detail))
            .await?)
    }

    /// Puts an action before the policy, and before a person unless one has agreed already: with a flag
    /// (`agreed_by`), or in a task that this one resumes. Returns that person.
    pub(super) async fn permit(
        &self,
        proposal: Proposal,
        agreed_by: Option<String>,
    ) -> Attempt<Option<String>> {
        let Driver { task, record, .. } = &*self.driver;
        let agreed = async || {
            let (tasks, task, proposal, agreed_by) =
                (record.tasks.clone(), task.clone(), proposal.clone(), agreed_by.clone());
            let (config, mut detail) = (self.store().config(), proposal.detail.clone());
            config.rules.masker.mask_json(&mut detail);
            self.store()
                .read_retrying(move |tx| {
                    if config.rules.policy.decide(&proposal.input(&task, &load_thread(tx, &task.thread)?)).0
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
        match self.driver.live_turn().permit(proposal.clone()).await {
            Verdict::Allow => Ok(agreed().await?),
            Verdict::Deny(reason) => stop(reason),
        }
    }
}
