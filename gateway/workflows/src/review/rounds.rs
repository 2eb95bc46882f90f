//! The phases of one round on the change: implement, inspect, check, review, and publish.

use super::{
    LONGEST_TEXT, Loop, Phase, Review, closeout, plan,
    verdict::{self, CHANGE_APPROVED, Verdict, commit_subject},
};
use crate::{Change, Command, Effect, Evidence, Pull, markdown::abridged};

const LONGEST_OUTPUT: usize = 16 << 10;

impl Loop {
    /// The implementer's closeout, or else the plan's.
    pub(super) fn closeout(&self) -> Option<String> {
        self.work.closeout.clone().or_else(|| closeout::find(&self.plan))
    }

    /// The command that must pass: the loop's own, or else the repository's.
    pub(super) fn check(&self) -> Option<&String> {
        self.settings.check.as_ref().or(self.work.change.check.as_ref())
    }

    /// The review that approves the branch as it stands.
    pub(super) fn approval(&self) -> Option<&Review> {
        self.review.as_ref().filter(|review| review.approves && review.head == self.work.change.head)
    }

    /// Takes back what was concluded from the last inspection. False where nothing was.
    pub(super) fn review_again(&mut self) -> bool {
        if self.is_planning() || matches!(self.phase, Phase::Implement | Phase::Inspect) {
            return false;
        }
        self.review.iter_mut().for_each(|review| review.approves = false);
        self.rounds.most = self.rounds.most.max(self.rounds.done + 1);
        (self.phase, self.rejected) = (Phase::Inspect, None);
        true
    }

    /// Whether a fix is due for a change that has not passed the check.
    pub(super) fn is_held_by_check(&self) -> bool {
        let is_fix_due = self.phase == Phase::Implement && self.review.is_some() && self.awaited.is_none();
        let has_passed = self.work.evidence.as_ref().is_some_and(|evidence| evidence.passed);
        is_fix_due && self.check().is_some() && !has_passed
    }

    pub(super) fn implemented(&mut self, by: &str, answer: &str, out: &mut Vec<Command>) {
        let (before, (update, account)) = (self.closeout(), plan::marked(answer));
        self.update_plan(by, update, out);
        let work = &mut self.work;
        work.authors.extend(by.split(" and ").map(str::to_lowercase));
        work.closeout = closeout::find(&account).or(work.closeout.take());
        work.subject = work.subject.take().or_else(|| commit_subject(&account));
        work.account = abridged(account.trim(), LONGEST_TEXT);
        let objection = self.objection.to_lowercase();
        self.work.amended =
            self.closeout() != before && ["closeout", "claim"].iter().any(|word| objection.contains(word));
        self.phase = Phase::Inspect;
    }

    pub(super) fn inspected(&mut self, mut change: Change, out: &mut Vec<Command>) {
        let (round, head) = (self.rounds.done + 1, change.head.clone());
        change.diff = abridged(&change.diff, LONGEST_TEXT);
        (self.work.change, self.work.evidence, self.phase) = (change, None, Phase::Implement);
        if self.work.change.diff.is_empty() {
            let reason = format!(
                "The branch has no commits ahead of `{}` that change anything, so there is nothing to review or \
                 merge. Read the implementer's answer; resume to let it try again.",
                self.base
            );
            return self.stop(&reason, out);
        }
        if self.rejected.as_ref() == Some(&head) {
            if !self.work.amended || self.work.amended_at.as_ref() == Some(&head) {
                return self.question(
                    &format!("Round {round} changed nothing: the branch is still at {head}."),
                    out,
                );
            }
            self.work.amended_at = Some(head.clone());
        }
        out.push(Command::Log(format!("Round {round}: the change is at {head}.")));
        self.phase = if self.check().is_some() { Phase::Check } else { self.before_review() };
    }

    pub(super) fn checked(&mut self, mut evidence: Evidence, out: &mut Vec<Command>) {
        let (round, head) = (self.rounds.done + 1, &self.work.change.head);
        let result = if evidence.passed { "passed" } else { "failed" };
        out.push(Command::Save { name: format!("check-{round}.txt"), text: evidence.output.clone() });
        out.push(Command::Log(format!("Round {round}: the check {result} on {head}.")));
        evidence.output = abridged(&evidence.output, LONGEST_OUTPUT);
        (self.work.evidence, self.phase) = (Some(evidence), self.before_review());
    }

    fn before_review(&self) -> Phase {
        if self.settings.pr_review == Some(true) && self.closeout().is_some() {
            Phase::Show
        } else {
            Phase::Review
        }
    }

    pub(super) fn reviewed(&mut self, by: String, answer: &str, refusals: u32, out: &mut Vec<Command>) {
        self.rounds.done += 1;
        let (round, head) = (self.rounds.done, self.work.change.head.clone());
        let (verdict, text) = verdict::read(answer, CHANGE_APPROVED);
        out.push(Command::Save { name: format!("review-{round}.md"), text: answer.into() });
        out.push(Command::Log(format!("Round {round}: {by} {verdict} {head}.")));

        let mut blocks = Vec::new();
        if self.work.evidence.as_ref().is_some_and(|evidence| !evidence.passed) {
            blocks.push("The check failed, which blocks approval.");
        }
        if self.closeout().is_none() {
            blocks.push("There is no complete `## Closeout` section, and no pull request opens without one.");
        }
        out.extend(blocks.iter().map(|block| Command::Log(format!("Round {round}: {block}"))));
        let approves = verdict == Verdict::Approved && blocks.is_empty();
        if approves && refusals > 0 {
            out.push(Command::Log(format!("Round {round}: {}", flag(refusals))));
        }
        if verdict == Verdict::Missing {
            blocks.push("The review has no verdict, which is not approval.");
        }
        let text = abridged(&text, LONGEST_TEXT);
        self.objection =
            if approves { String::new() } else { format!("{text}\n\n{}", blocks.join("\n")).trim().into() };
        self.rejected = (!approves).then(|| head.clone());
        let is_shown = self.settings.pr_review == Some(true)
            && self.pull.is_some()
            && self.pushed.as_ref() == Some(&head);
        self.review = Some(Review { by, head, text, refusals, approves });
        self.phase = if is_shown { Phase::Comment } else { self.after_review() };
    }

    pub(super) fn after_review(&self) -> Phase {
        if self.approval().is_some() { Phase::Publish } else { Phase::Implement }
    }

    pub(super) fn comment(&self) -> Effect {
        let (agent, review) = self.review.as_ref().map(|it| (it.by.clone(), &*it.text)).unwrap_or_default();
        let (result, text) =
            if self.approval().is_some() { ("approved", review) } else { ("not approved", &*self.objection) };
        let text =
            format!("**Review {} of {}: {result}**\n\n{text}", self.rounds.done, self.work.change.head);
        Effect::Comment {
            pull: self.pull.as_ref().map_or(0, |pull| pull.number),
            id: self.rounds.done,
            agent,
            text,
        }
    }

    pub(super) fn published(&mut self, pull: Option<Pull>, out: &mut Vec<Command>) {
        let head = self.work.change.head.clone();
        let place =
            pull.as_ref().map(|pull| format!(" The pull request is {}", pull.url)).unwrap_or_default();
        out.push(Command::Save { name: "pull-request.md".into(), text: self.pull_text() });
        out.push(Command::Log(format!("Pushed {head} to `{}`.{place}", self.branch)));
        (self.pull, self.pushed) = (pull, Some(head));
        self.phase = if self.phase == Phase::Show {
            Phase::Review
        } else if self.settings.merge == Some(true) {
            Phase::Merge
        } else {
            Phase::Done
        };
    }
}

/// A reviewer that was kept from looking may have approved what it never saw.
pub(super) fn flag(refusals: u32) -> String {
    format!("This approval is flagged: the reviewer was refused {refusals} time(s) during its turn.")
}
