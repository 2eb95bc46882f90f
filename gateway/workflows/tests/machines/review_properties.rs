//! What holds for the review loop whatever the agents say and whenever it is stopped.
#![cfg(test)]

use std::collections::HashSet;

use hopgate_workflows::{Answer, Change, Command, Effect, Event, Evidence, Pull, State};
use proptest::prelude::*;
use serde_json::json;

use crate::{
    review_loop::{APPROVE, CLOSEOUT, REJECT, settings},
    seeded, step,
};

/// What has really happened, kept apart from what the loop believes.
#[derive(Default)]
struct World {
    commits: u32,
    approved: Option<u32>,
    passed: Option<u32>,
    reviews: HashSet<String>,
}

impl World {
    fn head(&self) -> String {
        self.commits.to_string()
    }

    fn answer(&mut self, step: &str, die: u8) -> String {
        if step.contains("review-") {
            assert!(self.reviews.insert(step.into()), "the finished turn {step} was repeated");
        }
        match (step.trim_end_matches(|c: char| c.is_ascii_digit()), die % 4) {
            ("plan-review-", 0) => "No.".into(),
            ("plan-review-", _) => "PLAN_STATUS: approved".into(),
            ("implement" | "fix-", 0) => "Nothing to do.".into(),
            ("implement" | "fix-", _) => {
                self.commits += 1;
                CLOSEOUT.into()
            }
            ("review-", 0) => REJECT.into(),
            ("review-", 1) => "```\nMERGE_DECISION: APPROVE".into(),
            ("review-", _) => {
                self.approved = Some(self.commits);
                APPROVE.into()
            }
            _ => format!("# Plan\nDECISION: take {die}"),
        }
    }

    fn outcome(&mut self, effect: Effect, die: u8, pr_review: bool) -> Event {
        let is_cleared = |head: &str| self.approved == head.parse().ok() && self.passed == self.approved;
        match effect {
            Effect::Prepare => {
                Event::Prepared { branch: "work".into(), base: "main".into(), head: self.head() }
            }
            Effect::Inspect => {
                Event::Inspected(Change::new(self.head(), "0".into(), "+".repeat(self.commits as usize)))
            }
            Effect::Check { .. } => {
                self.passed = (!die.is_multiple_of(4)).then_some(self.commits);
                Event::Checked(Evidence::new(self.passed.is_some(), String::new()))
            }
            Effect::Publish { head, body, .. } => {
                assert!(pr_review || is_cleared(&head), "{head} was pushed without approval");
                assert!(body.contains("Not claimed: speed") && body.contains("- DECISION: take"));
                Event::Published(Some(Pull::new(1, String::new())))
            }
            Effect::Comment { .. } => Event::Commented,
            Effect::Merge { head, .. } => {
                assert!(is_cleared(&head) && head == self.head(), "{head} was merged without approval");
                Event::Merged("alice".into())
            }
            other @ (Effect::Measure { .. } | _) => panic!("this test does not know {other:?}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn nothing_is_pushed_or_merged_without_approval_and_no_review_is_repeated(
        pr_review: bool,
        dice in prop::collection::vec(any::<u8>(), 60),
    ) {
        let options = settings(json!({ "check": "make", "merge": true, "pr_review": pr_review, "max_rounds": 2 }));
        let (mut state, mut world) = (State::review_loop(options, "Goal").unwrap(), World::default());
        let (mut events, mut asked) = (vec![Event::Start], HashSet::new());
        let resume = || Event::Resume { overrides: Box::new(settings(json!({ "max_rounds": 1 }))), note: String::new() };
        for die in dice {
            let commands: Vec<_> = events.drain(..).flat_map(|event| step(&mut state, event)).collect();
            let mut wishes = commands.into_iter().filter(|it| !matches!(it, Command::Log(_) | Command::Save { .. }));
            let command = wishes.next().expect("the loop is stuck");
            prop_assert_eq!(wishes.next(), None);
            match command {
                Command::Ask(ask) => {
                    prop_assert!(asked.insert(ask.id));
                    let answer = match die {
                        0..20 => Answer::CutShort,
                        20..30 => Answer::Failed("quota".into()),
                        _ => Answer::said(ask.agent, world.answer(&ask.name, die)),
                    };
                    // The gateway died after the turn, and a resume finds its answer.
                    events.extend(die.is_multiple_of(7).then(resume));
                    events.push(Event::Answered(ask.id, answer));
                }
                Command::Do(_) if die < 20 => events.push(Event::Failed("offline".into())),
                Command::Do(effect) => events.push(world.outcome(effect, die, pr_review)),
                Command::Log(_) | Command::Save { .. } | Command::Question(_) | Command::Finish { .. } | _ => {
                    // Someone else pushes to the branch.
                    world.commits += u32::from(die < 60);
                    events.push(resume());
                }
            }
        }
    }

    #[test]
    fn no_answer_approves_unless_it_ends_in_the_token(
        lines in prop::collection::vec("```|~~~|> |<!--|-->|<plan>|</plan>|## Closeout|Verified \\(|é|\r| {4}|- |MERGE_DECISION: APPROVE|", 0..8),
    ) {
        let text = lines.join("\n");
        let options = settings(json!({ "plan": CLOSEOUT, "skip_plan_review": true }));
        let mut state = State::review_loop(options, &text).unwrap();
        let events = [
            Event::Start,
            Event::Prepared { branch: "work".into(), base: "main".into(), head: "0".into() },
            Event::Answered(1, Answer::said("codex", &text)),
            Event::Inspected(Change::new("1".into(), "0".into(), format!("+{text}"))),
            Event::Answered(2, Answer::said("claude", &text)),
        ];
        let last = events.into_iter().flat_map(|event| step(&mut state, event)).last();
        let is_published = matches!(last, Some(Command::Do(Effect::Publish { .. })));
        prop_assert!(!is_published || text.trim_end().lines().last() == Some("MERGE_DECISION: APPROVE"));
        prop_assert!(is_published || lines != ["MERGE_DECISION: APPROVE"]);
    }
}
