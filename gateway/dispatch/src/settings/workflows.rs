//! The configured workflows, and the check that they can run.

use hopgate_launchers::AgentSpec;
use hopgate_tasks::{StartError, text};
use hopgate_workflows::{Contest, Graph, LoopSettings, Role};

use super::agent::Agent;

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
    /// Has several agents make a change on private branches, and keeps one.
    Contest(Contest),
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
            WorkflowKind::Contest(contest) => contest.agents(),
            WorkflowKind::ReviewLoop(_) if !self.listed => Vec::new(),
            WorkflowKind::ReviewLoop(settings) => Role::ALL.map(|role| settings.agent(role)).into(),
        }
    }

    pub(crate) fn spec(&self, agent: &str) -> Option<&AgentSpec> {
        self.specs.iter().find(|spec| spec.name.eq_ignore_ascii_case(agent))
    }

    /// One line for each role of a review loop: its agent, model and effort, and where these come from.
    /// `settings` are those in force, and `given` the ones that the latest request has set.
    pub fn describe_roles(&self, settings: &LoopSettings, given: &LoopSettings) -> Vec<String> {
        let preset = match &self.kind {
            WorkflowKind::ReviewLoop(preset) => preset,
            WorkflowKind::Graph(_) | WorkflowKind::Contest(_) => return Vec::new(),
        };
        let choosing_as = |source: &LoopSettings| {
            let mut probe = settings.clone();
            (probe.models, probe.efforts) = (source.models.clone(), source.efforts.clone());
            probe
        };
        let (given, preset) = (choosing_as(given), choosing_as(preset));
        let describe = |role| {
            let spec = self.spec(settings.agent(role));
            let choice =
                |what: &str, of: fn(&LoopSettings, Role) -> Option<&str>, own: Option<&String>| match (
                    of(settings, role),
                    own,
                ) {
                    (Some(value), _) if of(&given, role).is_some() => {
                        format!("{what} {value} (from --{what})")
                    }
                    (Some(value), _) if of(&preset, role) == Some(value) => {
                        format!("{what} {value} (from the workflow's config)")
                    }
                    (Some(value), _) => format!("{what} {value} (from the saved settings)"),
                    (None, Some(value)) => format!("{what} {value} (from the agent's config)"),
                    (None, None) => format!("{what} unset (the CLI's default)"),
                };
            let model = choice("model", LoopSettings::model, spec.and_then(|spec| spec.model.as_ref()));
            let effort = choice("effort", LoopSettings::effort, spec.and_then(|spec| spec.effort.as_ref()));
            text::line(&format!("{role}: {}, {model}, {effort}", settings.agent(role)), 1000)
        };
        let mut lines: Vec<_> = settings.roles().into_iter().map(describe).collect();
        if settings.agent(Role::Implementer).eq_ignore_ascii_case(settings.agent(Role::Reviewer)) {
            lines.push(
                "The implementer and the reviewer are the same agent, so hopgate will not merge this.".into(),
            );
        }
        lines
    }
}

/// Refuses an unknown agent, and workflows that would call each other for ever.
pub(crate) fn check(agents: &[Agent], workflows: &[Workflow]) -> Result<(), StartError> {
    let find = |name: &str| workflows.iter().find(|other| other.name.eq_ignore_ascii_case(name));
    for workflow in workflows {
        let wrong =
            |problem: String| Err(StartError::Settings(format!("workflow `{}`: {problem}", workflow.name)));
        for name in workflow.agents() {
            let is_agent = agents.iter().any(|agent| agent.name.eq_ignore_ascii_case(name));
            if find(name).is_some() && matches!(workflow.kind, WorkflowKind::Contest(_)) {
                return wrong(format!(
                    "`{name}` is a workflow, and a contest takes only agents; name another"
                ));
            }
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
