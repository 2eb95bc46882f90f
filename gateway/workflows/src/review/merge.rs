//! The reasons not to merge.

use hopgate_refs::Checks;

use super::{Loop, Phase, Role};
use crate::{Command, Effect};

/// A pull request as the forge has it now.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    /// Its latest commit.
    pub head: String,
    /// The checks on that commit.
    pub checks: Checks,
    /// Whether it is merged already.
    pub merged: bool,
}

impl Standing {
    /// Makes a standing.
    pub fn new(head: String, checks: Checks, merged: bool) -> Self {
        Self { head, checks, merged }
    }

    /// Why it must not be merged, if `approved` is the commit that was reviewed.
    pub fn refusal(&self, approved: &str) -> Option<String> {
        let Self { head, checks, .. } = self;
        let wait = "Resume when they have passed, or with `--wait-for-checks 30m`";
        let reason = match checks {
            _ if head != approved => {
                format!(
                    "the head has moved since the review, from {approved} to {head}. Resume to review it anew"
                )
            }
            Checks::Passing => return None,
            Checks::Absent => format!("there are no checks on {head}. {wait}, or merge by hand"),
            Checks::Pending(names) => format!("checks on {head} are pending ({}). {wait}", names.join(", ")),
            Checks::Failing(names) => {
                format!(
                    "checks on {head} are failing ({}). Push a fix or run them again, then resume",
                    names.join(", ")
                )
            }
        };
        Some(format!("The merge is refused: {reason}."))
    }

    /// Whether waiting could lift the refusal.
    pub fn may_improve(&self, approved: &str) -> bool {
        self.head == approved && matches!(self.checks, Checks::Absent | Checks::Pending(_))
    }
}

impl Loop {
    /// Why the merge that is asked for would be refused, however the rounds to come may go.
    pub(super) fn futile_merge(&self) -> Option<String> {
        let reviewer = self.settings.agent(Role::Reviewer).to_lowercase();
        let is_author = self.settings.agent(Role::Implementer).eq_ignore_ascii_case(&reviewer)
            || self.work.authors.contains(&reviewer);
        (self.settings.merge == Some(true) && self.approval().is_none() && is_author).then(|| {
            format!(
                "The merge cannot be made: {reviewer} would review its own work. Resume with another \
                 `--reviewer`, or with `--no-merge`."
            )
        })
    }

    pub(super) fn merge(&self) -> Result<Effect, String> {
        let refused = |reason: &str| Err(format!("The merge is refused: {reason}."));
        match (self.approval(), &self.pull) {
            (None, _) => refused("the head is not approved"),
            (_, None) => refused(
                "this origin has no pull request that hopgate can merge. Merge the pushed branch by hand",
            ),
            (Some(review), _) if self.work.authors.contains(&review.by.to_lowercase()) => refused(&format!(
                "the implementer and the reviewer are the same agent, {}. Review and merge it by hand",
                review.by
            )),
            (Some(review), Some(pull)) => {
                Ok(Effect::Merge { pull: pull.number, head: review.head.clone(), title: self.title() })
            }
        }
    }

    pub(super) fn was_merged(&mut self, by: &str, out: &mut Vec<Command>) {
        out.push(Command::Log(format!(
            "Merged {} into `{}`, on the word of {by}.",
            self.work.change.head, self.base
        )));
        (self.merged, self.phase) = (true, Phase::Done);
    }
}
