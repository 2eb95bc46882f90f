//! Merges an approved pull request, on a person's word and with passing checks.
//!
//! Invariant: the head and its checks are read again after any wait for a person, and the merge itself
//! names the head, so the forge refuses it if that moves in between.

use std::time::Duration;

use hopgate_ledger::AuditKind;
use hopgate_workflows::Event;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Attempt, Work, pulls::Pulls, stop};
use crate::{changes::merge::Merge, policy::Proposal};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl Work<'_> {
    pub(super) async fn merge(&mut self, pull: u64, head: &str, title: &str) -> Attempt<Event> {
        let wait = Duration::from_secs(self.state.settings().wait_for_checks.unwrap_or(0));
        if !wait.is_zero() {
            self.log(format!("The merge waits up to {} s for the checks on {head}.", wait.as_secs())).await?;
        }
        let (origin, base) = (self.origin().await?, self.state.summary().base.unwrap_or_default());
        let Some(pulls) = Pulls::of(self, &origin) else {
            return stop("The merge is refused: the checkout's origin is no longer the pull request's.");
        };
        let mut merge = Merge { pull, head: head.into(), base: base.clone(), style: None };
        let mut by = self.driver.record.merge_by.clone();
        if self.is_ready(&pulls, pull, head, &base, wait).await? {
            let style = pulls.merge_style().await?;
            merge.style = Some(style);
            let must_ask = Some("The review loop merges only on a person's word.");
            by = self.permit(Proposal { must_ask, ..merge.proposal(&origin.name) }, by).await?;
            if self.is_ready(&pulls, pull, head, &base, Duration::ZERO).await? {
                pulls.merge(pull, head, style, title).await?;
            }
        }
        self.audit(AuditKind::Merge, json!(merge)).await?;
        Ok(Event::Merged(by.unwrap_or_else(|| "whoever merged it".into())))
    }

    /// False if that very head is merged already, as it is after a crash just then.
    async fn is_ready(
        &self,
        pulls: &Pulls<'_>,
        pull: u64,
        head: &str,
        base: &str,
        wait: Duration,
    ) -> Attempt<bool> {
        let (deadline, mut pause) = (Instant::now() + wait, Duration::from_millis(500));
        loop {
            let (standing, target) = pulls.standing(pull).await?;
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
            self.driver.run.aside(None, sleep(pause.min(deadline - Instant::now()))).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}
