//! Drives workflows: each is an agent whose turn admits steps and waits for them.
//!
//! What a workflow does next is decided in `hopgate_workflows`. Here its state is stored and its commands
//! are carried out.

mod advance;
mod driver;
mod journal;
mod open;
mod record;
mod review;

use std::sync::{Arc, Weak};

use futures::StreamExt;
use hopgate_launchers::{AgentSpec, Ending, Event, Events, Host, Needs, Runner, Turn};
use hopgate_workflows::{Graph, LoopSettings, Role};

use crate::{Agent, Settings, StartError, core::Core};

const UNKNOWN_STEP: &str = "The workflow asks for a step that this gateway cannot take.";

/// A workflow and the name that it is published under.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Workflow {
    /// Its name as an agent.
    pub name: String,
    /// What it does.
    pub kind: WorkflowKind,
    /// False for a review loop whose callers name the agents. It is offered to no agent and summoned by no mention.
    pub listed: bool,
    /// How the agents run. The review loop reads their models and logins here, and runs its check as the implementer.
    pub specs: Vec<AgentSpec>,
}

/// What a workflow does.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum WorkflowKind {
    /// Runs steps by their dependencies.
    Graph(Graph),
    /// Plans, implements and reviews, with these settings unless the caller gives others.
    ReviewLoop(Box<LoopSettings>),
}

impl Workflow {
    /// A listed workflow that knows no agent's spec.
    pub fn new(name: impl Into<String>, kind: WorkflowKind) -> Self {
        Self { name: name.into(), kind, listed: true, specs: Vec::new() }
    }

    /// The agents that it asks, unless a caller names others.
    pub fn agents(&self) -> Vec<&str> {
        match &self.kind {
            WorkflowKind::Graph(graph) => graph.agents(),
            WorkflowKind::ReviewLoop(_) if !self.listed => Vec::new(),
            WorkflowKind::ReviewLoop(settings) => Role::ALL.map(|role| settings.agent(role)).into(),
        }
    }

    fn spec(&self, agent: &str) -> Option<&AgentSpec> {
        self.specs.iter().find(|spec| spec.name.eq_ignore_ascii_case(agent))
    }
}

/// Refuses an unknown agent, and workflows that would call each other for ever.
pub(crate) fn check(settings: &Settings) -> Result<(), StartError> {
    let find = |name: &str| settings.workflows.iter().find(|other| other.name.eq_ignore_ascii_case(name));
    for workflow in &settings.workflows {
        let wrong =
            |problem: String| Err(StartError::Settings(format!("workflow `{}`: {problem}", workflow.name)));
        for name in workflow.agents() {
            let is_agent = settings.agents.iter().any(|agent| agent.name.eq_ignore_ascii_case(name));
            if !is_agent && (find(name).is_none() || matches!(workflow.kind, WorkflowKind::ReviewLoop(_))) {
                return wrong(format!("`{name}` is no configured agent; add it, or name another"));
            }
        }
        let (mut paths, mut seen) = (vec![(workflow, workflow.name.clone())], Vec::new());
        while let Some((from, path)) = paths.pop() {
            for next in from.agents().into_iter().filter_map(find) {
                let path = format!("{path} → {}", next.name);
                if next.name == workflow.name {
                    return wrong(format!("it calls itself in a cycle, {path}; name another agent"));
                }
                if !seen.contains(&&next.name) {
                    seen.push(&next.name);
                    paths.push((next, path));
                }
            }
        }
    }
    Ok(())
}

/// One agent for each workflow.
pub(crate) fn agents(workflows: Vec<Workflow>, core: &Weak<Core>) -> Vec<Agent> {
    let agent = |workflow: Workflow| {
        let (name, listed) = (workflow.name.clone(), workflow.listed);
        let runner = WorkflowRunner { core: core.clone(), workflow: Arc::new(workflow) };
        // Its reply repeats its steps' replies, from which no summons is read.
        Agent { is_workflow: true, may_summon: false, listed, ..Agent::new(name, Arc::new(runner)) }
    };
    workflows.into_iter().map(agent).collect()
}

/// The names that workflows are published under.
pub(crate) fn names(workflows: &[Workflow]) -> Vec<&String> {
    workflows.iter().map(|workflow| &workflow.name).collect()
}

struct WorkflowRunner {
    core: Weak<Core>,
    workflow: Arc<Workflow>,
}

impl Runner for WorkflowRunner {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// The driver stores its own events, each with the state that it follows from, so only the ending is yielded.
    fn run(&self, turn: Turn, _: Arc<dyn Host>) -> Events {
        let run = self.core.upgrade().and_then(|core| core.scheduler.run_of(&turn.task));
        let workflow = Arc::clone(&self.workflow);
        let ending =
            async move { turn.cancel.run_until_cancelled(driver::drive(run?, workflow, &turn.cancel)).await };
        futures::stream::once(ending).map(|ending| Event::Result(ending.unwrap_or(Ending::Canceled))).boxed()
    }
}
