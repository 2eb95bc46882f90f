//! Sequential, parallel, consensus and pipeline workflows.
#![cfg(test)]

use std::collections::{HashMap, HashSet};

use hopgate_workflows::{Answer, Ask, Command, Event, Graph, State, StepSpec};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{seeded, step};

struct Played {
    asks: Vec<Ask>,
    reply: String,
    failure: Option<String>,
}

/// Runs a graph to its end. `pick` chooses which of the running steps ends next.
fn play_in_order(
    graph: Graph,
    mut answer: impl FnMut(&Ask) -> Answer,
    mut pick: impl FnMut() -> usize,
) -> Played {
    let mut state = State::graph(graph, "the request");
    let (mut asks, mut running, mut event) = (Vec::new(), Vec::new(), Event::Start);
    loop {
        let commands = step(&mut state, event.clone());
        assert_eq!(step(&mut state, event), [], "a repeated event was acted on");
        for command in commands {
            match command {
                Command::Ask(ask) => running.push(ask),
                Command::Finish { reply, failure } => {
                    assert_eq!(running, []);
                    return Played { asks, reply, failure };
                }
                Command::Do(_) | Command::Log(_) | Command::Save { .. } | Command::Question(_) | _ => {}
            }
        }
        let ask = running.remove(pick() % running.len());
        event = Event::Answered(ask.id, answer(&ask));
        asks.push(ask);
    }
}

/// Agents named `broken…` fail, and the others say their step's name and their own.
fn play(graph: Graph) -> Played {
    let answer = |ask: &Ask| match &*ask.agent {
        "planner" => Answer::said("planner", "- red\n- green\n- blue"),
        agent if agent.starts_with("broken") => Answer::Failed("out of quota".into()),
        agent => Answer::said(agent, format!("{} by {agent}", ask.name)),
    };
    play_in_order(graph, answer, || 0)
}

fn names(agents: &str) -> Vec<String> {
    agents.split_whitespace().map(Into::into).collect()
}

fn pipeline(steps: Value) -> Result<Graph, String> {
    Graph::pipeline(serde_json::from_value::<Vec<StepSpec>>(steps).unwrap())
        .map_err(|error| error.to_string())
}

#[test]
fn sequential_generates_reviews_and_fixes() {
    let played = play(Graph::sequential(&names("a b")).unwrap());
    let turns: Vec<_> = played.asks.iter().map(|ask| (&*ask.name, &*ask.agent, ask.read_only)).collect();
    assert_eq!(turns, [("generate", "a", false), ("review", "b", true), ("fix", "a", false)]);
    assert!(
        ["the request", "generate by a", "review by b"].iter().all(|it| played.asks[2].prompt.contains(it))
    );
    assert_eq!((&*played.reply, played.failure), ("fix by a", None));
}

#[test]
fn a_failed_step_stops_those_after_it_and_the_work_so_far_is_kept() {
    let played = play(Graph::sequential(&names("a broken c")).unwrap());
    assert_eq!(
        played.reply,
        "## generate\n\ngenerate by a\n\n## Failed steps\n\n- `review` (broken): out of quota\n\
         - `fix`: It did not run, as `review` did not succeed."
    );
    assert_eq!(played.failure.unwrap(), "A step failed. `review` (broken): out of quota");
}

#[test]
fn parallel_attributes_every_answer_and_every_failure() {
    let played = play(Graph::parallel(&names("a broken a"), None).unwrap());
    assert!(
        played.reply.starts_with("### a\n\nanswer.1 by a\n\n### broken (failed)\n\nout of quota\n\n### a\n")
    );
    assert_eq!(played.failure, None);
    assert_eq!(played.asks.iter().map(|ask| &ask.seat).collect::<HashSet<_>>().len(), 3);
    assert!(play(Graph::parallel(&names("a"), None).unwrap()).reply.starts_with("### a\n"));
    assert!(play(Graph::parallel(&names("broken"), None).unwrap()).failure.is_some());
}

#[test]
fn consensus_needs_its_quorum() {
    let met = play(Graph::consensus(&names("a b broken"), "s", None).unwrap());
    assert_eq!(met.reply, "synthesize by s\n\n## Failed steps\n\n- `answer` (broken): out of quota");
    assert!(met.failure.is_none() && met.asks[3].prompt.contains("### b\n\nanswer.2 by b"));

    let missed = play(Graph::consensus(&names("a broken"), "s", None).unwrap());
    assert!(missed.failure.unwrap().contains("1 of 2 answered, and the quorum is 2"));
    assert!(missed.asks.iter().all(|ask| ask.agent != "s"));
    assert!(Graph::consensus(&names("a b"), "s", Some(3)).is_err());
    assert!(Graph::consensus(&names("a b"), "s", Some(0)).is_err());
}

#[test]
fn a_step_fans_out_over_a_list_within_its_limit() {
    let steps = |planner, most| {
        json!([
            { "name": "paint", "agents": ["a", "b"], "for_each": "plan", "prompt": "Paint {{item}}", "max_items": most },
            { "name": "plan", "agent": planner },
        ])
    };
    let played = play(pipeline(steps("planner", 3)).unwrap());
    let turns: Vec<_> = played.asks[1..].iter().map(|ask| (&*ask.agent, &*ask.prompt)).collect();
    assert_eq!(turns, [("a", "Paint red"), ("b", "Paint green"), ("a", "Paint blue")]);
    assert!(played.reply.contains("### b: green\n\npaint.2 by b"));

    assert!(play(pipeline(steps("planner", 2)).unwrap()).failure.unwrap().contains("listed 3 items"));
    assert!(play(pipeline(steps("talker", 2)).unwrap()).failure.unwrap().contains("gave no list"));
}

#[test]
fn a_pipeline_that_cannot_work_is_refused_with_the_reason() {
    let one = |mut step: Value| {
        (step["name"], step["agent"]) = (json!("a"), json!("x"));
        json!([step])
    };
    let cycle = json!([
        { "name": "tail", "agent": "x", "needs": ["a"] },
        { "name": "a", "agent": "x", "needs": ["b"] },
        { "name": "b", "agent": "x", "prompt": "{{steps.a}}" },
    ]);
    for (steps, reason) in [
        (cycle, "a cycle, a → b → a;"),
        (json!([]), "0 `steps`"),
        (json!([{ "name": "a" }]), "name its `agent`"),
        (json!([{ "name": "../a", "agent": "x" }]), "its `name`"),
        (json!([{ "name": "a", "agent": "x" }, { "name": "A", "agent": "x" }]), "two steps"),
        (one(json!({ "needs": ["b"] })), "no step `b`"),
        (one(json!({ "prompt": "{{reqest}}" })), "has `{{reqest}}`"),
        (one(json!({ "prompt": "{{item}}" })), "go together"),
        (one(json!({ "quorum": 2 })), "cannot be met"),
    ] {
        let error = pipeline(steps).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_graph_ends_runs_each_step_once_after_its_needs_and_hides_no_failure(
        needs in prop::collection::vec(any::<u8>(), 1..8),
        dice in prop::collection::vec(0_usize..8, 80),
    ) {
        let needs_of = |at: usize| -> Vec<_> { (0..at).filter(|on| needs[at] >> on & 1 == 1).map(|on| format!("s{on}")).collect() };
        let steps = (0..needs.len()).rev().map(|at| json!({ "name": format!("s{at}"), "agent": "x", "needs": needs_of(at) }));
        let (mut answers, mut picks, mut ended) = (dice.iter(), dice.iter().rev(), HashMap::new());
        let answer = |ask: &Ask| {
            assert!(needs_of(ask.name.split_at(1).1.parse().unwrap()).iter().all(|need| ended[need]));
            match answers.next().unwrap() {
                0 | 1 => Answer::CutShort,
                &die => {
                    assert_eq!(ended.insert(ask.name.clone(), die != 2), None, "a finished step ran again");
                    if die == 2 { Answer::Failed("broke".into()) } else { Answer::said("x", "fine") }
                }
            }
        };
        let played = play_in_order(pipeline(steps.collect()).unwrap(), answer, || *picks.next().unwrap());
        let lost: Vec<_> = (0..needs.len()).map(|at| format!("s{at}")).filter(|name| ended.get(name) != Some(&true)).collect();
        prop_assert_eq!(played.failure.is_some(), !lost.is_empty());
        for name in lost {
            let entry = format!("- `{name}`");
            prop_assert!(played.reply.contains(&entry), "{}", played.reply);
        }
    }

    #[test]
    fn any_prompt_is_taken_or_refused_without_a_panic(prompt in r"([{}\\ é]|request|item|steps\.a){0,12}") {
        if let Ok(graph) = pipeline(json!([{ "name": "a", "agent": "x" }, { "name": "b", "agent": "x", "prompt": prompt }])) {
            prop_assert_eq!(play(graph).failure, None);
        }
    }
}
