//! Runs a graph: a step starts when all that it needs have succeeded, and is skipped when one has not.

use serde::{Deserialize, Serialize};

use super::{Graph, StepSpec, USUAL_ITEMS, items::items, report, template};
use crate::{
    Answer, Ask, Command, Event,
    markdown::{abridged, first_line},
    protocol::{CUT_SHORT_TOO_OFTEN, MOST_RESTARTS},
};

/// How much of an answer is handed on. The step's own task keeps all of it.
const LONGEST_ANSWER: usize = 1 << 20;

/// A graph and how far it has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GraphRun {
    request: String,
    steps: Vec<Step>,
    asked: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) spec: StepSpec,
    pub(super) stage: Stage,
    pub(super) tasks: Vec<Task>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    Waiting,
    Running,
    Succeeded,
    /// With the reason, unless the failure of its only task says it all.
    Failed(Option<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Task {
    id: u32,
    restarts: u32,
    pub(super) agent: String,
    pub(super) item: Option<String>,
    pub(super) result: Option<Result<String, String>>,
}

impl Step {
    pub(super) fn answers(&self) -> impl Iterator<Item = &String> {
        self.tasks.iter().filter_map(|task| task.result.as_ref()?.as_ref().ok())
    }

    fn conclude(&mut self) {
        if self.stage != Stage::Running || self.tasks.iter().any(|task| task.result.is_none()) {
            return;
        }
        let (all, answered) = (self.tasks.len(), self.answers().count());
        let quorum = self.spec.quorum.unwrap_or(all).min(all);
        let shortfall = format!("{answered} of {all} answered, and the quorum is {quorum}.");
        self.stage =
            if answered >= quorum { Stage::Succeeded } else { Stage::Failed((all > 1).then_some(shortfall)) };
    }
}

impl GraphRun {
    pub(crate) fn new(graph: Graph, request: &str) -> Self {
        let steps =
            graph.steps.into_iter().map(|spec| Step { spec, stage: Stage::Waiting, tasks: Vec::new() });
        Self { request: request.into(), steps: steps.collect(), asked: 0 }
    }

    pub(crate) fn step(&mut self, event: Event) -> Vec<Command> {
        let mut commands = match event {
            Event::Start if self.asked == 0 => Vec::new(),
            Event::Answered(id, answer) => match self.record(id, answer) {
                Some(commands) => commands,
                None => return Vec::new(),
            },
            Event::Start
            | Event::Resume { .. }
            | Event::Prepared { .. }
            | Event::Inspected(_)
            | Event::Checked(_)
            | Event::Published(_)
            | Event::Commented
            | Event::Merged(_)
            | Event::Measured(_)
            | Event::Failed(_) => return Vec::new(),
        };
        // Steps stand in order, so one pass carries a failure through to all that depend on it.
        for at in 0..self.steps.len() {
            commands.extend(self.start_if_ready(at).unwrap_or_default());
        }
        if self.steps.iter().all(|step| matches!(step.stage, Stage::Succeeded | Stage::Failed(_))) {
            commands.push(report::finish(&self.steps));
        }
        commands
    }

    fn record(&mut self, id: u32, answer: Answer) -> Option<Vec<Command>> {
        let is_it = |task: &Task| task.id == id && task.result.is_none();
        let at = self.steps.iter().position(|step| step.tasks.iter().any(is_it))?;
        let step = self.steps.get_mut(at)?;
        let (number, task) = step.tasks.iter_mut().enumerate().find(|(_, task)| is_it(task))?;
        let (name, agent) = (step.spec.name.clone(), task.agent.clone());
        let result = match answer {
            Answer::CutShort if task.restarts < MOST_RESTARTS => {
                task.restarts += 1;
                let log = Command::Log(format!("`{name}` ({agent}) was cut short, so it is asked again."));
                return Some(vec![log, self.ask(at, number)?]);
            }
            Answer::CutShort => Err(CUT_SHORT_TOO_OFTEN.to_owned()),
            Answer::Failed(reason) => Err(reason),
            Answer::Said { by, text, .. } => {
                task.agent = by;
                Ok(abridged(text.trim_end(), LONGEST_ANSWER))
            }
        };
        let log = match &result {
            Ok(_) => format!("`{name}` ({}) has answered.", task.agent),
            Err(reason) => format!("`{name}` ({agent}) failed: {}", first_line(reason, 300)),
        };
        task.result = Some(result);
        step.conclude();
        Some(vec![Command::Log(log)])
    }

    fn named(&self, name: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.spec.name == name)
    }

    fn start_if_ready(&mut self, at: usize) -> Option<Vec<Command>> {
        let spec = &self.steps.get(at).filter(|step| step.stage == Stage::Waiting)?.spec;
        let needed: Vec<_> = spec.needs.iter().filter_map(|name| self.named(name)).collect();
        let tasks = match needed.iter().find(|step| matches!(step.stage, Stage::Failed(_))) {
            Some(failed) => Err(format!("It did not run, as `{}` did not succeed.", failed.spec.name)),
            None if needed.iter().all(|step| step.stage == Stage::Succeeded) => self.tasks_of(spec),
            None => return None,
        };
        let step = self.steps.get_mut(at)?;
        match tasks {
            Ok(tasks) => (step.stage, step.tasks) = (Stage::Running, tasks),
            Err(reason) => step.stage = Stage::Failed(Some(reason)),
        }
        (0..step.tasks.len()).map(|number| self.ask(at, number)).collect()
    }

    fn tasks_of(&self, spec: &StepSpec) -> Result<Vec<Task>, String> {
        let task = |agent: &String, item| Task { agent: agent.clone(), item, ..Task::default() };
        let Some(planner) = &spec.for_each else {
            return Ok(spec.agents.iter().map(|agent| task(agent, None)).collect());
        };
        let answers = self.named(planner).into_iter().flat_map(Step::answers);
        let items: Vec<_> = answers.flat_map(|answer| items(answer)).collect();
        match (items.len(), spec.max_items.unwrap_or(USUAL_ITEMS)) {
            (0, _) => Err(format!("`{planner}` gave no list; ask it for a Markdown list or a JSON array.")),
            (count, most) if count > most => Err(format!(
                "`{planner}` listed {count} items and `max_items` is {most}; ask for fewer, or raise it."
            )),
            _ => Ok(spec
                .agents
                .iter()
                .cycle()
                .zip(items)
                .map(|(agent, item)| task(agent, Some(item)))
                .collect()),
        }
    }

    fn ask(&mut self, at: usize, number: usize) -> Option<Command> {
        self.asked += 1;
        self.steps.get_mut(at)?.tasks.get_mut(number)?.id = self.asked;
        let Step { spec, tasks, .. } = self.steps.get(at)?;
        let task = tasks.get(number)?;
        let name = if tasks.len() == 1 { spec.name.clone() } else { format!("{}.{}", spec.name, number + 1) };
        let output = |name: &str| self.named(name).map(report::output).unwrap_or_default();
        Some(Command::Ask(Ask {
            id: self.asked,
            seat: name.clone(),
            name,
            agent: task.agent.clone(),
            prompt: template::fill(
                spec.template(),
                &self.request,
                task.item.as_deref().unwrap_or(""),
                output,
            ),
            read_only: spec.read_only,
            ..Ask::default()
        }))
    }
}
