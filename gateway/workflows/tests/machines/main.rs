//! The state machines, driven by scripts and by seeded random events.

mod contest;
mod graphs;
mod review_loop;
mod review_properties;

use hopgate_workflows::{Command, Event, State};
use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { cases: 256, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}

/// One step on a state that has just come from storage, as after a restart.
fn step(state: &mut State, event: Event) -> Vec<Command> {
    let stored = serde_json::to_string(state).and_then(|json| serde_json::from_str::<State>(&json));
    assert_eq!(stored.as_ref().ok(), Some(&*state));
    hopgate_workflows::step(state, event)
}
