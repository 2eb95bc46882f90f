//! The stored record of one pull request's reviews.
//!
//! Invariant: a number names one finding for ever, and its suggested change is the one that was posted, or none.

use std::collections::BTreeSet;

use hopgate_forge_mirror::render::code;
use hopgate_ledger::{CommitId, ItemKind, Thread, Tx};
use hopgate_tasks::{Result, text};
use serde::{Deserialize, Serialize};

use super::anchor::{Anchor, Lines, Whereabouts};

/// Beyond these, the oldest are forgotten.
const MOST_OPEN: usize = 200;
const MOST_REVIEWS: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ReviewLog {
    /// Oldest first.
    pub(crate) reviews: Vec<PastReview>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) last_number: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PastReview {
    pub(crate) id: String,
    pub(crate) agent: String,
    pub(crate) commit: CommitId,
    /// Its conclusion and its text.
    pub(crate) said: String,
}

/// A review's comment on some lines.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Finding {
    pub(crate) number: u32,
    /// The review that raised it, whose that was, and when.
    pub(crate) review: String,
    pub(crate) agent: String,
    pub(crate) at: i64,
    pub(crate) path: String,
    /// Its last line, where a review last saw it.
    pub(crate) line: usize,
    pub(crate) text: String,
    pub(crate) anchor: Option<Anchor>,
    pub(crate) suggestion: Option<String>,
    /// The task that set out to commit the suggestion. Whether it did is for the branch to say.
    pub(crate) applied_by: Option<String>,
    /// The review that found it fixed, or replaced it.
    pub(crate) closed_by: Option<String>,
}

impl Finding {
    /// Where its lines are in a version of its file. Lines that read as it suggests count as changed.
    pub(crate) fn find(&self, file: &Lines) -> Whereabouts {
        match (
            self.anchor.as_ref().map_or(Whereabouts::Unknown, |anchor| anchor.find(file)),
            &self.suggestion,
        ) {
            (Whereabouts::At(range), Some(new)) if file.read_as(&range, new) => Whereabouts::Changed,
            (found, _) => found,
        }
    }

    pub(crate) fn place(&self) -> String {
        code(&format!("{}:{}", self.path, self.line))
    }

    /// Whether the two have seven in ten of their words in common.
    pub(crate) fn says_the_same(&self, other: &Self) -> bool {
        let words = |text: &str| {
            let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            BTreeSet::from_iter(words.map(str::to_lowercase))
        };
        let (own, others) = (words(&self.text), words(&other.text));
        own.intersection(&others).count() * 10 >= own.union(&others).count() * 7
    }
}

impl ReviewLog {
    /// `pull` is the pull request's own thread.
    pub(crate) fn load(tx: &Tx, pull: &str) -> Result<Self> {
        Ok(tx.review_log(pull)?.unwrap_or_default())
    }

    pub(crate) fn save(mut self, tx: &mut Tx, pull: &str) -> Result<()> {
        self.reviews.drain(..self.reviews.len().saturating_sub(MOST_REVIEWS));
        let oldest = self.open().rev().nth(MOST_OPEN - 1).map_or(0, |finding| finding.number);
        // A closed finding opens again if the forge refuses the review that closed it.
        let is_recent = |id: &String| self.reviews.iter().any(|review| review.id == *id);
        self.findings
            .retain(|finding| finding.number >= oldest && finding.closed_by.as_ref().is_none_or(is_recent));
        Ok(tx.save_review_log(pull, &self)?)
    }

    pub(crate) fn open(&self) -> impl DoubleEndedIterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.closed_by.is_none())
    }

    /// Takes back a review that nobody will see.
    pub(crate) fn withdraw(&mut self, review: &str) {
        self.reviews.retain(|past| past.id != review);
        self.findings.retain(|finding| finding.review != review);
        for finding in &mut self.findings {
            finding.closed_by.take_if(|by| by == review);
        }
    }

    /// The open findings for an agent to read, in about `budget` bytes. Empty if there are none.
    pub(crate) fn list_open(&self, budget: usize) -> String {
        let count = self.open().count();
        let entry = |finding: &Finding| {
            let Finding { number, agent, .. } = finding;
            let words = text::quote(&text::cut(&finding.text, (budget / count.max(1)).max(80)));
            format!("\nFinding {number}, by {agent}, last seen at {}:\n{words}", finding.place())
        };
        if count == 0 {
            return String::new();
        }
        format!(
            "These findings of earlier reviews are open. If you review, give the numbers of those that are fixed in \
             `fixed`, and repeat none, with one exception: a finding of yours whose lines have changed counts as fixed \
             unless you raise it again in the same words.\n{}",
            self.open().map(entry).collect::<String>()
        )
    }
}

/// The own thread of the pull request that a thread is on, or else of the last that was opened for it.
pub(crate) fn reviewed_thread(tx: &Tx, thread: &Thread) -> Result<Option<String>> {
    match (thread.forge_repo(), tx.pull_of(&thread.id)?) {
        (Some(repo), Some(number)) if !thread.is_pull || thread.branch.is_some() => {
            Ok(tx.thread_by_item(&repo.item(ItemKind::Pull, number))?.map(|pull| pull.id))
        }
        _ => Ok(thread.is_pull.then(|| thread.id.clone())),
    }
}
