//! The order in which a contest chooses.
#![cfg(test)]

use hopgate_workflows::{Answer, Command, Contest, Effect, Event, Measured, State};
use proptest::prelude::*;

use super::{seeded, step};

/// The three results of the check, and the lines changed. No lines is no change.
type Facts = (Option<bool>, Option<bool>, Option<bool>, u64);

const PASSED: Option<bool> = Some(true);
const FAILED: Option<bool> = Some(false);

/// The kept entry's number, the reply, and the judge's prompt if it was asked.
fn hold(entries: &[Facts], judge: Option<Answer>) -> (Option<usize>, String, Option<String>) {
    let agents = (1..=entries.len()).map(|number| format!("agent{number}")).collect();
    let contest = Contest::new(agents, judge.as_ref().map(|_| "judy".into())).unwrap();
    let mut state = State::contest(contest, "Fix it.");
    let (mut commands, mut kept, mut prompt) = (step(&mut state, Event::Start), None, None);
    loop {
        let event = match commands.remove(0) {
            Command::Ask(ask) if ask.is_entry => Event::Answered(ask.id, Answer::said(&ask.agent, "Done.")),
            Command::Ask(ask) => {
                assert!(ask.read_only);
                prompt = Some(ask.prompt);
                Event::Answered(ask.id, judge.clone().unwrap())
            }
            Command::Do(Effect::Measure { .. }) => {
                Event::Measured(entries.iter().zip(1..).map(measured).collect())
            }
            Command::Keep(task) => {
                assert_eq!(kept.replace(task.parse().unwrap()), None);
                continue;
            }
            Command::Finish { reply, failure } => {
                assert_eq!(failure.is_some(), kept.is_none());
                return (kept, reply, prompt);
            }
            Command::Do(_) | Command::Log(_) | Command::Save { .. } | Command::Question(_) | _ => continue,
        };
        commands.extend(step(&mut state, event.clone()));
        assert_eq!(step(&mut state, event), [], "a repeated event changes nothing");
    }
}

fn measured((facts, number): (&Facts, usize)) -> Measured {
    let mut it = Measured::default();
    (it.head_passed, it.new_tests_passed_on_base, it.base_tests_passed, it.lines) = *facts;
    (it.task, it.files, it.diff) = (number.to_string(), it.lines.min(1), format!("+diff {number}"));
    it
}

#[test]
fn the_judge_decides_only_a_tie_and_only_in_its_own_last_line() {
    let entries = [(FAILED, None, None, 1), (PASSED, None, None, 9), (PASSED, None, None, 5)];
    let judged = |answer: &str| hold(&entries, Some(Answer::said("judy", answer)));
    for clear in ["Clearer.\n\nWINNER: 2", "**Winner:** Entry 2.\r\n"] {
        assert_eq!(judged(clear).0, Some(2), "{clear}");
    }
    for unclear in ["WINNER: 1", "WINNER: 2\nOr not.", "```\nWINNER: 2", "> WINNER: 2", "WINNER: 2 or 3", ""]
    {
        let (kept, reply, _) = judged(unclear);
        assert!(kept == Some(3) && reply.contains("The judge named none"), "{unclear}: {reply}");
    }
    let (kept, reply, prompt) = hold(&entries, Some(Answer::Failed("Out of quota.".into())));
    assert!(kept == Some(3) && reply.contains("The judge (judy) failed: `Out of quota.`"), "{reply}");
    let prompt = prompt.unwrap();
    assert!(
        prompt.contains("+diff 2") && !prompt.contains("+diff 1") && !prompt.contains("agent2"),
        "{prompt}"
    );
    assert_eq!(hold(&entries[..2], Some(Answer::said("judy", "WINNER: 1"))).2, None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_passed_check_comes_first_then_red_then_green_then_the_smallest_diff(
        entries in prop::collection::vec((any::<Option<bool>>(), any::<Option<bool>>(), any::<Option<bool>>(), 0..4_u64), 2..6),
    ) {
        let rank = |(head, new, old, lines): &Facts| (*head != PASSED, !(*head == PASSED && *new == FAILED), *old == FAILED, *lines);
        let best = entries.iter().zip(1..).filter(|(facts, _)| facts.3 > 0).min_by_key(|(facts, _)| rank(facts));
        let (kept, reply, _) = hold(&entries, None);
        prop_assert_eq!(kept, best.map(|(_, number)| number));
        prop_assert_eq!(reply.lines().filter(|line| line.contains("| agent")).count(), entries.len());
    }
}
