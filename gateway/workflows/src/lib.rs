//! Pipelines, consensus and the review loop, as pure state machines.
//!
//! [`step`] takes a [`State`] and an [`Event`] and returns [`Command`]s. It reads no clock, disk or network.
//! A driver stores the state with the commands, carries them out, and feeds back what came of them.
//!
//! ```
//! use hopgate_workflows::{Answer, Command, Event, Graph, State, step};
//!
//! let mut state = State::graph(Graph::parallel(&["claude".into()], None)?, "Name a colour.");
//! let commands = step(&mut state, Event::Start);
//! let Some(Command::Ask(ask)) = commands.last() else { unreachable!() };
//! let commands = step(&mut state, Event::Answered(ask.id, Answer::said("claude", "Teal.")));
//! assert!(matches!(commands.last(), Some(Command::Finish { failure: None, .. })));
//! # Ok::<(), hopgate_workflows::Invalid>(())
//! ```

mod contest;
mod graph;
mod markdown;
mod protocol;
mod review;

pub use hopgate_refs::Checks;
use serde::{Deserialize, Serialize};

pub use self::{
    contest::{Contest, ContestRun, Measured},
    graph::{Graph, GraphRun, StepSpec},
    protocol::{Answer, Ask, Change, Command, Effect, Event, Evidence, Pull},
    review::{
        Loop, LoopSettings, Phase, Role, Standing, Summary, branch_name, commit_subject, pull_title,
        rehearse, without_suggestions,
    },
};

/// A workflow that cannot work, with what to change.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

/// All that a running workflow knows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// A sequential, parallel, consensus or pipeline workflow.
    Graph(GraphRun),
    /// The review loop.
    Loop(Box<Loop>),
    /// A contest.
    Contest(ContestRun),
}

impl State {
    /// A graph of steps that has not started.
    pub fn graph(graph: Graph, request: &str) -> Self {
        Self::Graph(GraphRun::new(graph, request))
    }

    /// A contest that has not started.
    pub fn contest(contest: Contest, request: &str) -> Self {
        Self::Contest(ContestRun::new(contest, request))
    }

    /// A review loop that has not started.
    pub fn review_loop(settings: LoopSettings, goal: &str) -> Result<Self, Invalid> {
        Ok(Self::Loop(Box::new(Loop::new(settings, goal)?)))
    }
}

/// Moves a workflow on. An event that it does not wait for changes nothing.
pub fn step(state: &mut State, event: Event) -> Vec<Command> {
    match state {
        State::Graph(run) => run.step(event),
        State::Loop(run) => run.step(event),
        State::Contest(run) => run.step(event),
    }
}
