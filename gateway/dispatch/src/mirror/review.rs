//! An agent's review as the outbox stores it, and what has become of it.

use hopgate_forge_mirror::{
    Audience, Marker,
    model::{NewLineComment, Verdict},
    render::tame,
};
use hopgate_ledger::{CommitId, ItemRef, Tx};
use hopgate_tasks::Result;
use serde::{Deserialize, Serialize};

use crate::findings::ReviewLog;

/// What the agent concludes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(super) enum Conclusion {
    #[strum(to_string = "approves")]
    Approve,
    #[strum(to_string = "requests changes")]
    RequestChanges,
    #[strum(to_string = "comments")]
    Comment,
    #[strum(to_string = "answers")]
    Answer,
}

impl Conclusion {
    /// Reads it as a model writes it.
    pub(super) fn parse(verdict: &str) -> Option<Self> {
        match verdict.to_lowercase().replace(['-', ' '], "_").as_str() {
            "approve" | "approved" => Some(Self::Approve),
            "request_changes" => Some(Self::RequestChanges),
            "comment" => Some(Self::Comment),
            _ => None,
        }
    }

    /// What the forge is told. A real approval would count towards a branch rule that is there to involve a person.
    pub(super) fn verdict(self) -> Verdict {
        match self {
            Self::Approve | Self::Comment | Self::Answer => Verdict::Comment,
            Self::RequestChanges => Verdict::RequestChanges,
        }
    }
}

/// A review in the agent's own words, with secrets masked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct QueuedReview {
    pub(super) id: String,
    pub(super) task: String,
    pub(super) agent: String,
    pub(super) pull: ItemRef,
    /// The commit that the agent reviewed. The pull request may have moved on before the review is delivered.
    pub(super) head: CommitId,
    pub(super) conclusion: Conclusion,
    pub(super) text: String,
    pub(super) lines: Vec<NewLineComment>,
}

/// How the delivery of a review ended.
pub(super) enum ReviewOutcome {
    Posted,
    /// With the reason.
    Refused(String),
}

impl QueuedReview {
    pub(super) fn marker(&self) -> Marker {
        Marker::new("review", &self.id)
    }

    /// All of it, as the thread's record has it.
    pub(super) fn transcript(&self) -> String {
        let lines =
            self.lines.iter().map(|line| format!("\n\nOn {}:{}: {}", line.path, line.line, line.body));
        format!("{} {}. {}{}", self.agent, self.conclusion, self.text, lines.collect::<String>())
    }

    /// Its body and its line comments, as the forge is given them.
    pub(super) fn render(&self, audience: &Audience) -> (String, Vec<NewLineComment>) {
        let marker = self.marker();
        let body =
            marker.stamp(&format!("**{} {}.**\n\n{}", self.agent, self.conclusion, tame(&self.text, true)));
        let stamped = |line: &NewLineComment| {
            let mut line = line.clone();
            line.body = audience.markdown(&marker.stamp(&tame(&line.body, true)));
            line
        };
        (audience.markdown(&body), self.lines.iter().map(stamped).collect())
    }

    /// `None` while it is on its way.
    pub(super) fn outcome(&self, tx: &Tx, thread: &str) -> Result<Option<ReviewOutcome>> {
        if tx.forge_post(thread, self.marker().key())?.is_some_and(|post| post.comment.is_some()) {
            return Ok(Some(ReviewOutcome::Posted));
        }
        Ok(tx.processed(&self.refusal_key())?.map(ReviewOutcome::Refused))
    }

    /// Records that it will not be posted. Returns false if that was recorded before.
    pub(super) fn mark_refused(&self, tx: &mut Tx, reason: &str) -> Result<bool> {
        if let Some(pull) = tx.thread_by_item(&self.pull)? {
            let mut log = ReviewLog::load(tx, &pull.id)?;
            log.withdraw(&self.id);
            log.save(tx, &pull.id)?;
        }
        Ok(tx.mark_processed(&self.refusal_key(), reason)?)
    }

    fn refusal_key(&self) -> String {
        format!("refused-review:{}", self.id)
    }
}
