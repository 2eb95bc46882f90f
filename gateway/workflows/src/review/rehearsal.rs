//! Plays a loop through with made-up answers, to show what it would do.
//!
//! It drives the real state machine, so what it shows cannot drift from what a run does.

use super::{
    Loop, LoopSettings, Phase, closeout,
    verdict::{CHANGE_APPROVED, CHANGE_REJECTED, PLAN_APPROVED},
};
use crate::{Answer, Change, Command, Effect, Event, Evidence, Invalid, Pull};

/// The steps and effects of a loop whose first change is turned down once, where its rounds allow that.
pub fn rehearse(settings: LoopSettings, goal: &str, branch: &str) -> Result<Vec<Command>, Invalid> {
    let mut run = Loop::new(settings, goal)?;
    let (mut shown, mut next) = (Vec::new(), Some(Event::Start));
    while let Some(event) = next.take() {
        for command in run.step(event) {
            next = match &command {
                Command::Ask(ask) => Some(Event::Answered(ask.id, Answer::said(&ask.agent, answer(&run)))),
                Command::Do(effect) => Some(outcome(&run, effect, branch)),
                Command::Log(_)
                | Command::Save { .. }
                | Command::Keep(_)
                | Command::Finish { failure: None, .. } => continue,
                Command::Question(_) | Command::Finish { .. } => None,
            };
            shown.push(command);
        }
    }
    Ok(shown)
}

fn answer(run: &Loop) -> String {
    match run.phase {
        Phase::Plan => "(the planner's plan)".into(),
        Phase::ImprovePlan => "(the implementer's remarks)".into(),
        Phase::ReviewPlan => PLAN_APPROVED.into(),
        Phase::Implement => {
            format!("(the implementer's account)\n\n## Closeout\n{} …", closeout::LABELS.join(" …\n"))
        }
        _ if run.rounds.done == 0 && run.rounds.most > 1 => {
            format!("(the reviewer's findings)\n\n{CHANGE_REJECTED}")
        }
        Phase::Inspect
        | Phase::Check
        | Phase::Show
        | Phase::Review
        | Phase::Comment
        | Phase::Publish
        | Phase::Merge
        | Phase::Done => format!("(the reviewer's briefing)\n\n{CHANGE_APPROVED}"),
    }
}

fn outcome(run: &Loop, effect: &Effect, branch: &str) -> Event {
    match effect {
        Effect::Prepare => {
            let base = run.settings.base.clone().unwrap_or_else(|| "BASE".into());
            Event::Prepared { branch: branch.into(), base, head: "START".into() }
        }
        Effect::Inspect => {
            let head = format!("COMMIT-{}", run.rounds.done + 1);
            Event::Inspected(Change::new(head, "START".into(), "(the diff)".into()))
        }
        Effect::Check { .. } => Event::Checked(Evidence { passed: true, output: "(its output)".into() }),
        Effect::Publish { .. } => Event::Published(Some(Pull { number: 1, url: String::new() })),
        Effect::Comment { .. } => Event::Commented,
        Effect::Merge { .. } => Event::Merged(String::new()),
        Effect::Measure { .. } => Event::Measured(Vec::new()),
    }
}
