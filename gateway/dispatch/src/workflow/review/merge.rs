//! Merges an approved pull request, on a person's word and with passing checks.
//!
//! Invariant: the head and its checks are read again after any wait for a person, and the merge itself
//! names the head, so the forge refuses it if that moves in between.
//!
//! While a merge is being sent, the task holds it in `Next::merge`. So a task that is cut short just then says
//! that the result is unknown.

use hopgate_forge_mirror::model::Checks;
use std::time::Duration;

use hopgate_ledger::CommitId;
use hopgate_tasks::{policy::Proposal, rows::load_task};
use hopgate_workflows::Event;
use tokio::time::{Instant, sleep};

use super::{
    pulls::Pulls,
    setback::{Attempt, stop},
    work::Work,
};
use crate::{
    changes::{merge::Merge, merge_retry::until_known, origin::Origin},
    mirror::MergeReport,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long a merge that may wait gives a CI server to show up, before the gateway's own check is enough.
const CI_GRACE: Duration = Duration::from_secs(15);

impl Work<'_> {
    /// Refuses a merge that this origin cannot make, before any turn is paid for.
    pub(super) async fn check_merge(&self, origin: &Origin) -> Attempt<()> {
        if self.state.settings().merge != Some(true) {
            return Ok(());
        }
        match Pulls::of(self, origin).await? {
            Some(pulls) => pulls.merge_style().await.map(drop),
            None => stop(format!(
                "The merge cannot be made: the origin is {}, where hopgate opens no pull requests. Resume with \
                 `--no-merge`.",
                origin.name
            )),
        }
    }

    pub(super) async fn merge(&mut self, pull: u64, head: &str, title: &str) -> Attempt<Event> {
        let wait = Duration::from_secs(self.state.settings().wait_for_checks.unwrap_or(0));
        if !wait.is_zero() {
            self.log(format!("The merge waits up to {} s for the checks on {head}.", wait.as_secs())).await?;
        }
        let (origin, base) =
            (self.on_forge(self.origin()).await?, self.state.summary().base.unwrap_or_default());
        let Some(pulls) = Pulls::of(self, &origin).await? else {
            return stop("The merge is refused: the checkout's origin is no longer the pull request's.");
        };
        let is_merge_request = pulls.is_numbered_apart();
        let mut merge = Merge {
            pull,
            head: CommitId::stored(head),
            base: base.clone(),
            style: None,
            check: None,
            is_merge_request,
        };
        let mut by = self.driver.record.merge_by.clone();
        if let Some(sent) = Merge::load(&self.driver.task)? {
            // The gateway stopped while it was sending the merge.
            let found = self.on_forge(until_known(&self.driver.over, || pulls.find_result(&sent))).await;
            self.record(&sent, found.clone()).await?;
            match found {
                MergeReport::Merged(_) => return Ok(merged(by)),
                MergeReport::Unknown(why) => return unknown(&sent, &why),
                MergeReport::Queued(_) | MergeReport::Refused(_) => {}
            }
        }
        let mut result = MergeReport::Merged(String::new());
        merge.check = Box::pin(self.check_for_merge(head)).await?;
        if self.is_ready(&pulls, &merge, wait).await? {
            merge.style = Some(self.on_forge(pulls.merge_style()).await?);
            let must_ask = Some("The review loop merges only on a person's word.");
            by = self.permit(Proposal { must_ask, ..merge.proposal(&origin.name) }, by).await?;
            if self.is_ready(&pulls, &merge, Duration::ZERO).await? {
                self.mark_sent(&merge).await?;
                result = self.on_forge(until_known(&self.driver.over, || pulls.merge(&merge, title))).await;
            }
        }
        self.record(&merge, result.clone()).await?;
        match result {
            MergeReport::Merged(_) => Ok(merged(by)),
            MergeReport::Queued(why) | MergeReport::Refused(why) => stop(why),
            MergeReport::Unknown(why) => unknown(&merge, &why),
        }
    }

    async fn mark_sent(&self, merge: &Merge) -> Attempt<()> {
        let (id, merge) = (self.driver.task.id.clone(), merge.clone());
        let marked = self.store().write_retrying(move |_, tx| {
            let mut task = load_task(tx, &id)?;
            merge.store(&mut task);
            Ok(tx.update_task(&task)?)
        });
        Ok(marked.await?)
    }

    async fn record(&self, merge: &Merge, result: MergeReport) -> Attempt<()> {
        let (id, merge) = (self.driver.task.id.clone(), merge.clone());
        let recorded = self.store().write_retrying(move |rules, tx| {
            let mut task = load_task(tx, &id)?;
            merge.record(rules, tx, &mut task, &result)?;
            Ok(tx.update_task(&task)?)
        });
        Ok(recorded.await?)
    }

    /// False if that very head is merged already.
    async fn is_ready(&self, pulls: &Pulls<'_>, merge: &Merge, wait: Duration) -> Attempt<bool> {
        let (pull, head, base) = (merge.pull, merge.head.as_str(), merge.base.as_str());
        let enough_at = merge.check.is_some().then(|| Instant::now() + wait.min(CI_GRACE));
        let (deadline, mut pause) = (Instant::now() + wait, Duration::from_millis(500));
        loop {
            let (mut standing, target) = self.on_forge(pulls.standing(pull)).await?;
            // What the gateway's own check says is for the policy to judge.
            if standing.checks == Checks::Absent && enough_at.is_some_and(|at| Instant::now() >= at) {
                standing.checks = Checks::Passing;
            }
            match standing.refusal(head) {
                _ if standing.merged && standing.head == head => return Ok(false),
                _ if target != base => {
                    return stop(format!(
                        "The merge is refused: the pull request's base is no longer `{base}`."
                    ));
                }
                None => return Ok(true),
                Some(_) if standing.may_improve(head) && Instant::now() < deadline => {}
                Some(refusal) => return stop(refusal),
            }
            self.driver.run.without_slot(None, sleep(pause.min(deadline - Instant::now()))).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

fn merged(by: Option<String>) -> Event {
    Event::Merged(by.unwrap_or_else(|| "whoever merged it".into()))
}

fn unknown(merge: &Merge, why: &str) -> Attempt<Event> {
    stop(format!("{} A resume finds out, and does not merge twice.", merge.unknown_note(why)))
}
