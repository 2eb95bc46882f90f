//! The review loop: plan, review the plan, implement, review and fix, publish, merge.
//!
//! [`Phase`] always names the work that has not finished, so a resume does that work and no earlier one.
//!
//! Invariant: without `pr_review`, only a commit that the reviewer approved and the check passed is
//! pushed. No other commit is ever merged.

mod closeout;
mod merge;
mod plan;
mod planning;
mod prompts;
mod rehearsal;
mod report;
mod rounds;
mod settings;
mod verdict;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::{
    merge::Standing,
    rehearsal::rehearse,
    report::Summary,
    settings::{LoopSettings, Role, branch_name},
    verdict::{commit_subject, pull_title, without_suggestions},
};
use crate::{
    Answer, Ask, Change, Command, Effect, Event, Evidence, Invalid, Pull,
    markdown::{abridged, first_line, normalize},
    protocol::{CUT_SHORT_TOO_OFTEN, MOST_RESTARTS},
};

/// How much of a goal, a review, an account or a diff goes into a prompt.
const LONGEST_TEXT: usize = 48 << 10;

/// The work that a loop does next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Phase {
    /// The planner writes the plan.
    #[default]
    Plan,
    /// The implementer reviews and improves it.
    ImprovePlan,
    /// The reviewer judges it.
    ReviewPlan,
    /// The implementer implements, or fixes.
    Implement,
    /// The branch is compared with its base.
    Inspect,
    /// The check runs.
    Check,
    /// With `pr_review`, the change is published before its review.
    Show,
    /// The reviewer judges the change.
    Review,
    /// With `pr_review`, the review is posted.
    Comment,
    /// The approved change is published.
    Publish,
    /// The pull request is merged.
    Merge,
    /// Nothing is left.
    Done,
}

/// A review loop and how far it has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Loop {
    goal: String,
    settings: LoopSettings,
    phase: Phase,
    /// From a start or resume until the branch is ready, no phase begins.
    preparing: bool,
    /// Whether it has finished or asked, after which only a resume moves it.
    halted: bool,
    asked: u32,
    /// The step whose answer is due.
    awaited: Option<u32>,
    restarts: u32,
    branch: String,
    base: String,
    plan: String,
    /// The constraints of a person's plan and of the agreed one. No update lifts them.
    pinned: Vec<String>,
    plan_rounds: Rounds,
    rounds: Rounds,
    /// What people have told the agents since the start.
    notes: Vec<String>,
    /// What the implementer has to answer next.
    objection: String,
    /// Why the implementer's last update of the plan was refused.
    refused_update: Option<String>,
    /// The plan or commit that was last turned down, by which a round that changes nothing is known.
    rejected: Option<String>,
    work: Work,
    review: Option<Review>,
    pull: Option<Pull>,
    pushed: Option<String>,
    merged: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Rounds {
    done: u32,
    most: u32,
}

/// What the implementer has made so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Work {
    /// Every agent that has written some of it, in lower case.
    authors: BTreeSet<String>,
    account: String,
    closeout: Option<String>,
    /// Whether the last turn changed the closeout, as the review had asked.
    amended: bool,
    /// The commit for which a new closeout has been a whole round's change already.
    amended_at: Option<String>,
    subject: Option<String>,
    change: Change,
    evidence: Option<Evidence>,
}

/// The latest review of the change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Review {
    by: String,
    head: String,
    text: String,
    refusals: u32,
    /// Whether it approves and nothing overrides that.
    approves: bool,
}

impl Loop {
    pub(crate) fn new(settings: LoopSettings, goal: &str) -> Result<Self, Invalid> {
        settings.validate()?;
        Ok(Self {
            goal: abridged(&normalize(goal), LONGEST_TEXT),
            plan_rounds: Rounds { done: 0, most: settings.plan_rounds() },
            rounds: Rounds { done: 0, most: settings.rounds() },
            settings,
            halted: true,
            ..Self::default()
        })
    }

    /// What it is to achieve.
    pub fn goal(&self) -> &str {
        &self.goal
    }

    /// Its settings, with every override so far.
    pub fn settings(&self) -> &LoopSettings {
        &self.settings
    }

    /// Finds what is wrong with the overrides of an [`Event::Resume`], which would be ignored.
    pub fn validate(&self, overrides: &LoopSettings) -> Result<(), Invalid> {
        for (key, new, old) in
            [("branch", &overrides.branch, &self.branch), ("base", &overrides.base, &self.base)]
        {
            if !old.is_empty() && new.as_ref().is_some_and(|new| new != old) {
                return Err(Invalid(format!(
                    "this loop's {key} is `{old}`; start a new loop to use another"
                )));
            }
        }
        self.settings.clone().overlaid(overrides.clone()).validate()
    }

    pub(crate) fn step(&mut self, event: Event) -> Vec<Command> {
        let mut out = Vec::new();
        let is_waiting = !self.halted && self.awaited.is_none();
        match (event, self.phase) {
            (Event::Start, _) if self.halted && self.branch.is_empty() && self.plan.is_empty() => {
                self.take_plan(self.settings.plan.clone(), &mut out);
                self.prepare(&mut out);
            }
            (Event::Resume { overrides, note }, _) if self.validate(&overrides).is_ok() => {
                self.resume(*overrides, &note, &mut out);
            }
            (Event::Answered(id, answer), _) if self.awaited == Some(id) => self.answered(answer, &mut out),
            _ if !is_waiting => return out,
            (Event::Failed(reason), _) => self.stop(&reason, &mut out),
            (Event::Prepared { branch, base, head }, _) if self.preparing => {
                self.prepared(branch, base, &head, &mut out);
            }
            _ if self.preparing => return out,
            (Event::Inspected(change), Phase::Inspect) => self.inspected(change, &mut out),
            (Event::Checked(evidence), Phase::Check) => self.checked(evidence, &mut out),
            (Event::Published(pull), Phase::Show | Phase::Publish) => self.published(pull, &mut out),
            (Event::Commented, Phase::Comment) => self.phase = self.after_review(),
            (Event::Merged(by), Phase::Merge) => self.was_merged(&by, &mut out),
            _ => return out,
        }
        if !self.halted && !self.preparing {
            self.begin_phase(&mut out);
        }
        out
    }

    fn prepare(&mut self, out: &mut Vec<Command>) {
        (self.halted, self.preparing) = (false, true);
        out.push(Command::Do(Effect::Prepare));
    }

    fn resume(&mut self, overrides: LoopSettings, note: &str, out: &mut Vec<Command>) {
        out.push(Command::Log(format!("Resumed in the phase `{}`.", self.phase)));
        if self.merged {
            return self.finish(None, out);
        }
        out.extend(report::overrides(&self.settings, &overrides).into_iter().map(Command::Log));
        self.plan_rounds.most = self.plan_rounds.most.saturating_add(overrides.max_plan_rounds.unwrap_or(0));
        self.rounds.most = self.rounds.most.saturating_add(overrides.max_rounds.unwrap_or(0));
        let is_new_check = overrides.check.is_some() && overrides.check != self.settings.check;
        let is_corrected_check = is_new_check && self.is_held_by_check();
        self.take_plan(overrides.plan.clone(), out);
        self.settings = std::mem::take(&mut self.settings).overlaid(overrides);
        if !note.trim().is_empty() {
            out.push(Command::Log(format!("A person says: {}", first_line(note, 300))));
            self.notes.push(abridged(&normalize(note), LONGEST_TEXT));
            // No agent would read it otherwise, and it may be an objection to the merge.
            let is_approved = matches!(self.phase, Phase::Publish | Phase::Merge | Phase::Done);
            if is_approved && self.review_again() {
                self.phase = Phase::Implement;
            }
        }
        // A person has looked, so the next round is judged even if it changes nothing.
        (self.rejected, self.restarts) = (None, 0);
        if is_new_check {
            // A review that is under way has not seen this check.
            self.awaited.take_if(|_| self.phase == Phase::Review);
            self.review_again();
        }
        if is_corrected_check {
            self.rounds.most = self.rounds.most.max(self.rounds.done + 1);
            // The implementer would only be asked to please the old check. A note is for it, though.
            if note.trim().is_empty() {
                self.phase = Phase::Inspect;
            }
        }
        if matches!(self.phase, Phase::Merge | Phase::Done) {
            self.phase = if self.settings.merge == Some(true) { Phase::Merge } else { Phase::Done };
        }
        self.prepare(out);
    }

    fn prepared(&mut self, branch: String, base: String, head: &str, out: &mut Vec<Command>) {
        out.push(Command::Log(format!("The branch is `{branch}` at {head}, and its base is `{base}`.")));
        (self.branch, self.base, self.preparing) = (branch, base, false);
        if head != self.work.change.head && self.review_again() {
            out.push(Command::Log(
                "The branch has moved since it was last read, so it is reviewed anew.".into(),
            ));
        }
        if self.is_planning() && !self.plan.is_empty() && self.settings.skip_plan_review == Some(true) {
            self.agree_plan("The plan's review is skipped.".into(), out);
        }
        if let Some(reason) = self.futile_merge() {
            self.stop(&reason, out);
        }
    }

    /// Gives the command that does the current phase's work.
    fn begin_phase(&mut self, out: &mut Vec<Command>) {
        let head = self.work.change.head.clone();
        let effect = match self.phase {
            Phase::ImprovePlan if self.plan_rounds.done >= self.plan_rounds.most => {
                return self.out_of_rounds("plan", self.plan_rounds.done, "--max-plan-rounds", out);
            }
            Phase::Implement if self.rounds.done >= self.rounds.most => {
                return self.out_of_rounds("change", self.rounds.done, "--max-rounds", out);
            }
            Phase::Plan | Phase::ImprovePlan | Phase::ReviewPlan | Phase::Implement | Phase::Review => {
                return self.ask(out);
            }
            Phase::Inspect => Effect::Inspect,
            Phase::Check => Effect::Check { command: self.check().cloned().unwrap_or_default(), head },
            Phase::Show | Phase::Publish => {
                Effect::Publish { head, title: self.title(), body: self.description() }
            }
            Phase::Comment => self.comment(),
            Phase::Merge => match self.merge() {
                Ok(effect) => effect,
                Err(refusal) => return self.stop(&refusal, out),
            },
            Phase::Done => return self.finish(None, out),
        };
        out.push(Command::Do(effect));
    }

    fn ask(&mut self, out: &mut Vec<Command>) {
        let (plan_round, round) = (self.plan_rounds.done + 1, self.rounds.done + 1);
        let (role, name) = match self.phase {
            Phase::Plan => (Role::Planner, "plan".to_owned()),
            Phase::ImprovePlan => (Role::Implementer, format!("improve-plan-{plan_round}")),
            Phase::ReviewPlan => (Role::Reviewer, format!("plan-review-{plan_round}")),
            Phase::Implement if round == 1 => (Role::Implementer, "implement".to_owned()),
            Phase::Implement => (Role::Implementer, format!("fix-{round}")),
            Phase::Inspect
            | Phase::Check
            | Phase::Show
            | Phase::Review
            | Phase::Comment
            | Phase::Publish
            | Phase::Merge
            | Phase::Done => (Role::Reviewer, format!("review-{round}")),
        };
        self.asked += 1;
        self.awaited = Some(self.asked);
        out.push(Command::Ask(Ask {
            id: self.asked,
            name,
            agent: self.settings.agent(role).into(),
            seat: role.to_string(),
            prompt: self.prompt(),
            read_only: self.phase != Phase::Implement,
            is_entry: false,
            model: self.settings.model(role).map(Into::into),
            effort: self.settings.effort(role).map(Into::into),
        }));
    }

    fn answered(&mut self, answer: Answer, out: &mut Vec<Command>) {
        self.awaited = None;
        let phase = self.phase;
        let reason = match answer {
            Answer::Said { by, text, refusals } => {
                self.restarts = 0;
                return match phase {
                    Phase::Plan => self.planned(&by, &text, out),
                    Phase::ImprovePlan => self.improved(&by, &text, out),
                    Phase::ReviewPlan => self.plan_reviewed(&by, &text, out),
                    Phase::Implement => self.implemented(&by, &text, out),
                    Phase::Inspect
                    | Phase::Check
                    | Phase::Show
                    | Phase::Review
                    | Phase::Comment
                    | Phase::Publish
                    | Phase::Merge
                    | Phase::Done => self.reviewed(by, &text, refusals, out),
                };
            }
            Answer::CutShort | Answer::Failed(_) if self.preparing => return,
            Answer::CutShort if self.restarts < MOST_RESTARTS => {
                self.restarts += 1;
                return out.push(Command::Log(format!(
                    "The turn of `{phase}` was cut short, so it is asked again."
                )));
            }
            Answer::CutShort => CUT_SHORT_TOO_OFTEN.into(),
            Answer::Failed(reason) => reason,
        };
        self.stop(&format!("The turn of `{phase}` failed. {reason}"), out);
    }

    fn out_of_rounds(&mut self, what: &str, done: u32, flag: &str, out: &mut Vec<Command>) {
        let mut reason = format!(
            "The {what} is not approved after {done} round(s). Resume with `{flag} N` to add N more."
        );
        if self.is_held_by_check() {
            reason += " If the check itself is wrong, resume with a corrected `--check`.";
        }
        self.stop(&reason, out);
    }

    fn stop(&mut self, reason: &str, out: &mut Vec<Command>) {
        out.push(Command::Log(format!("Stopped: {}", reason.replace('\n', " "))));
        self.finish(Some(reason.into()), out);
    }

    fn finish(&mut self, failure: Option<String>, out: &mut Vec<Command>) {
        self.halted = true;
        out.push(Command::Finish { reply: self.reply(), failure });
    }

    fn question(&mut self, what: &str, out: &mut Vec<Command>) {
        self.halted = true;
        out.push(Command::Log(format!("{what} A person is asked.")));
        let objection = crate::markdown::quoted(&abridged(&self.objection, 8 << 10));
        out.push(Command::Question(format!(
            "{what} This still stands:\n\n{objection}\n\nWhat should the agents do? Answer, or cancel the task."
        )));
    }
}
