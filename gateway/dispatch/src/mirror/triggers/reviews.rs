//! `changes-requested`: makes one task of a review of an agent's pull request.

use hopgate_forge_mirror::ItemRef;
use hopgate_ledger::{DiffLine, Tx};
use hopgate_tasks::{
    Result, Rules,
    triggers::{self, Cause, Firing, Trigger},
};

use super::work::{PullWork, firing_in, give_to_pusher};

/// How many line comments get an answer in their place.
const MOST_LINES: usize = 50;
const REQUEST: &str = "Make the changes that this review asks for. Say what you did about each of its comments, and \
                       where you disagree, say why.";

/// A review that was sent.
pub(crate) struct Feedback {
    pub(crate) pull: ItemRef,
    /// `#N` or `!N`.
    pub(crate) link: String,
    pub(crate) key: String,
    pub(crate) reviewer: String,
    /// All of it, with its line comments.
    pub(crate) text: String,
    pub(crate) lines: Vec<DiffLine>,
    pub(crate) cause: Cause,
}

impl Feedback {
    /// Records why it makes no task.
    pub(crate) fn skip(&self, rules: &Rules, tx: &mut Tx, trigger: &Trigger, reason: &str) -> Result<()> {
        triggers::skip(rules, tx, trigger, &self.key, &self.what(), reason)
    }

    fn what(&self) -> String {
        format!("{}{}: a review by {}", self.pull.repo, self.link, self.reviewer)
    }
}

/// The firing for a review that asks for changes on an open pull request, or else `None` with the reason recorded.
pub(crate) fn plan_feedback(
    rules: &Rules,
    tx: &mut Tx,
    trigger: &Trigger,
    review: &Feedback,
) -> Result<Option<Firing>> {
    let (work, here) = (PullWork::load(tx, &review.pull)?, tx.thread_by_item(&review.pull)?);
    let (Some(here), Some(pusher)) = (here, work.last_pusher().filter(|_| work.is_agents)) else {
        return review.skip(rules, tx, trigger, "it is not an agent's pull request").map(|()| None);
    };
    let mut firing = firing_in(tx, &here, &review.key, &review.what(), review.cause.clone())?;
    give_to_pusher(rules, tx, trigger, &mut firing, pusher)?;
    (firing.request, firing.data) = (REQUEST.into(), review.text.clone());
    firing.guidance = format!("{} has asked for changes to pull request {}.", review.reviewer, review.link);
    for line in &review.lines {
        if firing.terms.lines.len() < MOST_LINES && !firing.terms.lines.contains(line) {
            firing.terms.lines.push(line.clone());
        }
    }
    Ok(Some(firing))
}
