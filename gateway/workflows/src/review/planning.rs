//! The phases that agree on the plan.

use super::{
    LONGEST_TEXT, Loop, Phase, plan,
    verdict::{self, PLAN_APPROVED, Verdict},
};
use crate::{
    Command,
    markdown::{abridged, normalize},
};

impl Loop {
    pub(super) fn is_planning(&self) -> bool {
        matches!(self.phase, Phase::Plan | Phase::ImprovePlan | Phase::ReviewPlan)
    }

    /// The constraints in force: the pinned ones, and any that the plan has gained since.
    pub(super) fn constraints(&self) -> Vec<String> {
        let gained = plan::constraints(&self.plan).into_iter().filter(|line| !self.pinned.contains(line));
        self.pinned.iter().cloned().chain(gained).collect()
    }

    fn store_plan(&mut self, plan: String, out: &mut Vec<Command>) {
        out.push(Command::Save { name: "plan.md".into(), text: format!("{plan}\n") });
        self.plan = plan;
    }

    /// A person's plan replaces whatever there was, with its constraints.
    pub(super) fn take_plan(&mut self, plan: Option<String>, out: &mut Vec<Command>) {
        let Some(plan) = plan.map(|plan| normalize(&plan)) else { return };
        if plan == self.plan {
            return self.store_plan(plan, out);
        }
        out.push(Command::Log("A person gave the plan.".into()));
        self.pinned = plan::constraints(&plan);
        self.store_plan(plan, out);
        // A turn that is under way was given another plan.
        self.awaited.take_if(|_| self.phase != Phase::Implement);
        if self.is_planning() {
            self.phase = Phase::ImprovePlan;
        } else {
            self.review_again();
        }
    }

    pub(super) fn planned(&mut self, by: &str, answer: &str, out: &mut Vec<Command>) {
        let plan = plan::offered(answer).unwrap_or_else(|| normalize(answer));
        if let Err(problem) = plan::fit(&plan) {
            return self
                .stop(&format!("The plan of {by} cannot be used: {problem}. Resume to ask again."), out);
        }
        out.push(Command::Log(format!("{by} wrote the plan.")));
        self.store_plan(plan, out);
        self.phase = Phase::ImprovePlan;
        if self.settings.skip_plan_review == Some(true) {
            self.agree_plan("The plan's review is skipped.".into(), out);
        }
    }

    /// Stores an agent's update of the plan, unless it breaks the contract.
    pub(super) fn update_plan(&mut self, by: &str, update: Option<String>, out: &mut Vec<Command>) {
        self.refused_update = None;
        let Some(update) = update.filter(|update| *update != self.plan) else { return };
        match plan::may_replace(&self.plan, &update) {
            Ok(()) => {
                out.push(Command::Log(format!("{by} updated the plan.")));
                self.store_plan(update, out);
            }
            Err(problem) => {
                out.push(Command::Log(format!("The update of the plan by {by} is refused: {problem}.")));
                self.refused_update = Some(problem);
            }
        }
    }

    pub(super) fn improved(&mut self, by: &str, answer: &str, out: &mut Vec<Command>) {
        let was_told = self.refused_update.is_some();
        self.update_plan(by, plan::offered(answer), out);
        let (marked, rest) = plan::marked(answer);
        let is_only_remarks = marked.is_some() || plan::offered(answer).is_none();
        self.work.account = if is_only_remarks { abridged(rest.trim(), LONGEST_TEXT) } else { String::new() };
        if self.rejected.as_ref() != Some(&self.plan) {
            self.phase = Phase::ReviewPlan;
        } else if was_told || self.refused_update.is_none() {
            self.question(&format!("Plan round {} changed nothing.", self.plan_rounds.done + 1), out);
        }
    }

    pub(super) fn plan_reviewed(&mut self, by: &str, answer: &str, out: &mut Vec<Command>) {
        self.plan_rounds.done += 1;
        let round = self.plan_rounds.done;
        out.push(Command::Save { name: format!("plan-review-{round}.md"), text: answer.into() });
        let (verdict, review) = verdict::read(answer, PLAN_APPROVED);
        let decision = format!("Plan round {round}: {by} {verdict} the plan.");
        if verdict == Verdict::Approved {
            return self.agree_plan(decision, out);
        }
        out.push(Command::Log(decision));
        self.objection = abridged(&review, LONGEST_TEXT);
        (self.rejected, self.phase) = (Some(self.plan.clone()), Phase::ImprovePlan);
    }

    pub(super) fn agree_plan(&mut self, decision: String, out: &mut Vec<Command>) {
        out.push(Command::Log(decision));
        self.pinned = self.constraints();
        (self.objection, self.work.account) = Default::default();
        (self.rejected, self.refused_update, self.phase) = (None, None, Phase::Implement);
    }
}
