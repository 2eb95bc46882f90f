//! Reads the loop's change, pushes it, and opens and comments on its pull request.

use hopgate_launchers::workspace::GitError;
use hopgate_ledger::{AuditKind, CommitId};
use hopgate_tasks::rows::load_task;
use hopgate_workflows::{Change, Event};
use serde_json::json;

use super::{
    pulls::Pulls,
    setback::{Attempt, stop},
    work::Work,
};
use crate::{
    changes::{self, push::Push, remote},
    mirror,
    receipt::Receipts,
};

impl Work<'_> {
    pub(super) async fn inspect(&self) -> Attempt<Event> {
        let branch = changes::branch(self.changes(), &self.thread.id);
        let compared = async {
            let head = branch.head().await?;
            Ok((branch.against_base(&head).await?, branch.outline(&head).await?, head))
        };
        let ((start, diff), outline, head) =
            changes::with_branch(self.changes(), &self.thread, compared).await?;
        let mut change =
            Change::new(head, start, self.store().mask(&diff)).described(outline.title, outline.subjects);
        change.check = self.declared_check().await?;
        Ok(Event::Inspected(change))
    }

    pub(super) async fn publish(&mut self, head: &str, title: &str, body: &str) -> Attempt<Event> {
        self.on_forge(remote::require_same_repo(self.changes(), &self.thread)).await?;
        let (origin, summary) = (self.on_forge(self.origin()).await?, self.state.summary());
        let (name, base) = (summary.branch.unwrap_or_default(), summary.base.unwrap_or_default());
        let branch = changes::branch(self.changes(), &self.thread.id);
        // A rewrite may go back to a commit that was pushed before.
        let is_pushed = async {
            let goes_back = branch.head().await? == head && branch.published().await? != head;
            Ok(!goes_back && branch.is_published(head).await?)
        };
        if !changes::with_branch(self.changes(), &self.thread, is_pushed).await? {
            let mut push = self
                .on_forge(Push::plan(self.changes(), &self.driver.task, CommitId::stored(head), false))
                .await?;
            let (thread, commit) = (self.thread.id.clone(), head.to_owned());
            let record = self.store().read_retrying(move |tx| Ok(tx.check(&thread, &commit)?)).await?;
            push.check = record.map(|record| record.summary());
            self.permit(push.proposal_onto(&origin.name, &name), None).await?;
            // Its review and its approval came after its check.
            let (receipts, id, commit) =
                (Receipts::open(self.store()).await, self.driver.task.id.clone(), head.to_owned());
            self.store()
                .write_retrying(move |rules, tx| {
                    let task = load_task(tx, &id)?;
                    receipts.renew(rules, tx, &task, &commit)
                })
                .await?;
            let target = push.lease_onto(&name);
            match self
                .on_forge(changes::with_branch(
                    self.changes(),
                    &self.thread,
                    branch.publish_to(&origin.remote, head, &target),
                ))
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
        let pull = match Pulls::of(self, &origin).await? {
            Some(pulls) => Some(self.on_forge(pulls.publish(&name, &base, head, title, body)).await?),
            None => None,
        };
        if let Some(pull) = &pull {
            let (task, url) = (self.driver.task.id.clone(), pull.url.clone());
            self.store().write_retrying(move |_, tx| mirror::name_pull(tx, &task, &url)).await?;
        }
        Ok(Event::Published(pull))
    }

    pub(super) async fn comment(&self, pull: u64, id: u32, agent: &str, text: &str) -> Attempt<Event> {
        let origin = self.origin().await?;
        if let Some(pulls) = Pulls::of(self, &origin).await? {
            pulls.comment(pull, &format!("review-{id}"), agent, text).await?;
        }
        Ok(Event::Commented)
    }
}
