//! `[workflows.NAME]`, and the review loop that `hopgate loop` uses.

use std::collections::BTreeMap;

use hopgate_dispatch::{Workflow, WorkflowKind};
use hopgate_workflows::{Contest, Graph, LoopSettings, StepSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    agents::AgentConfig,
    resolver::{Named, Resolver},
    source::ConfigError,
    values::{List, Name, Spanned, Time, Word},
};

/// The workflow behind `hopgate loop`. Every gateway has it, and no directory lists it.
pub(crate) const BUILT_IN_LOOP: &str = "hopgate-loop";

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "WorkflowKind")]
enum Kind {
    Sequential,
    Parallel,
    Consensus,
    Pipeline,
    ReviewLoop,
    Contest,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WorkflowTable {
    #[schemars(with = "Kind")]
    kind: Word<Kind>,
    description: Option<String>,
    agents: Option<List<Name>>,
    synthesizer: Option<Name>,
    judge: Option<Name>,
    quorum: Option<usize>,
    steps: Option<Vec<StepTable>>,
    read_only: Option<bool>,
    planner: Option<Name>,
    implementer: Option<Name>,
    reviewer: Option<Name>,
    models: Option<BTreeMap<String, String>>,
    efforts: Option<BTreeMap<String, String>>,
    base: Option<String>,
    skip_plan_review: Option<bool>,
    max_plan_rounds: Option<u32>,
    max_rounds: Option<u32>,
    pr_review: Option<bool>,
    merge: Option<bool>,
    check: Option<String>,
    wait_for_checks: Option<Time>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StepTable {
    name: String,
    agent: Option<Name>,
    agents: Option<List<Name>>,
    prompt: Option<String>,
    needs: Option<List<String>>,
    for_each: Option<String>,
    max_items: Option<usize>,
    quorum: Option<usize>,
    read_only: Option<bool>,
}

impl From<StepTable> for StepSpec {
    fn from(table: StepTable) -> Self {
        let mut step = Self::default();
        (step.name, step.prompt, step.for_each) = (table.name, table.prompt, table.for_each);
        (step.agent, step.agents) = (table.agent.map(|name| name.0), names(table.agents));
        (step.needs, step.read_only) = (table.needs.unwrap_or_default().0, table.read_only == Some(true));
        (step.max_items, step.quorum) = (table.max_items, table.quorum);
        step
    }
}

fn names(list: Option<List<Name>>) -> Vec<String> {
    list.unwrap_or_default().0.into_iter().map(|name| name.0).collect()
}

impl Resolver<'_> {
    /// Adds a card for each workflow to `agents`.
    pub(super) fn workflows(
        &self,
        tables: Named<WorkflowTable>,
        agents: &mut Vec<AgentConfig>,
    ) -> Result<Vec<Workflow>, ConfigError> {
        let tables = self.named(tables)?;
        let mut names = Vec::from_iter(agents.iter().map(|agent| agent.name.clone()));
        names.extend(tables.iter().map(|(name, _)| name.get_ref().clone()));
        let mut workflows = Vec::new();
        for (name, mut table) in tables {
            let wrong = |problem: String| self.error(&name, format!("workflow `{name}`: {problem}"));
            let (description, kind) =
                (table.description.take().filter(|text| !text.trim().is_empty()), table.kind.0);
            let workflow = Workflow::new(name.get_ref(), table.read().map_err(wrong)?);
            for agent in workflow.agents() {
                let agent = Spanned::new(name.span(), Name(agent.into()));
                self.known("agent", &agent, &Vec::from_iter(names.iter().map(String::as_str)))?;
            }
            let description = description.unwrap_or_else(|| describe(kind, &workflow.agents()));
            agents.push(AgentConfig::new(&workflow.name, description, "workflow"));
            workflows.push(workflow);
        }
        let mut built_in = Workflow::new(BUILT_IN_LOOP, WorkflowKind::ReviewLoop(Box::default()));
        built_in.listed = false;
        workflows.push(built_in);
        Ok(workflows)
    }
}

impl AgentConfig {
    pub(crate) fn built_in_loop() -> Self {
        Self::new(BUILT_IN_LOOP, "Plans, implements and reviews a change, for `hopgate loop`.", "workflow")
    }
}

fn describe(kind: Kind, agents: &[&str]) -> String {
    let does = match kind {
        Kind::Sequential => "Generates, reviews and fixes",
        Kind::Parallel => "Asks each agent and returns every answer",
        Kind::Consensus => "Asks several agents and joins their answers into one",
        Kind::Pipeline => "Runs a pipeline of steps",
        Kind::Contest => "Has several agents make a change, and keeps the best",
        Kind::ReviewLoop => "Plans, implements and reviews a change, and opens its pull request",
    };
    format!("{does} ({}).", agents.join(", "))
}

impl WorkflowTable {
    /// Each kind takes the keys that it reads, so that one left over is a mistake.
    fn read(mut self) -> Result<WorkflowKind, String> {
        let kind = self.kind.0;
        let mut agents = || names(self.agents.take());
        let graph = match kind {
            Kind::Sequential => Graph::sequential(&agents()),
            Kind::Parallel => Graph::parallel(&agents(), self.quorum.take()),
            Kind::Consensus => {
                let synthesizer = self.synthesizer.take().ok_or("name its `synthesizer`")?;
                Graph::consensus(&agents(), &synthesizer.0, self.quorum.take())
            }
            Kind::Pipeline => {
                Graph::pipeline(self.steps.take().into_iter().flatten().map(Into::into).collect())
            }
            Kind::Contest => {
                let contest = Contest::new(agents(), self.judge.take().map(|judge| judge.0));
                return self.unless_a_key_is_left(WorkflowKind::Contest(
                    contest.map_err(|error| error.to_string())?,
                ));
            }
            Kind::ReviewLoop => {
                let settings = self.loop_settings();
                settings.validate().map_err(|error| error.to_string())?;
                return self.unless_a_key_is_left(WorkflowKind::ReviewLoop(Box::new(settings)));
            }
        };
        let graph = graph.map_err(|error| error.to_string())?;
        let graph = if self.read_only.take() == Some(true) { graph.read_only() } else { graph };
        self.unless_a_key_is_left(WorkflowKind::Graph(graph))
    }

    fn loop_settings(&mut self) -> LoopSettings {
        let mut settings = LoopSettings::default();
        [settings.planner, settings.implementer, settings.reviewer] =
            [&mut self.planner, &mut self.implementer, &mut self.reviewer]
                .map(|name| name.take().map(|name| name.0));
        (settings.models, settings.efforts) =
            (self.models.take().unwrap_or_default(), self.efforts.take().unwrap_or_default());
        (settings.base, settings.check) = (self.base.take(), self.check.take());
        (settings.max_plan_rounds, settings.max_rounds) =
            (self.max_plan_rounds.take(), self.max_rounds.take());
        (settings.skip_plan_review, settings.pr_review) =
            (self.skip_plan_review.take(), self.pr_review.take());
        settings.merge = self.merge.take();
        settings.wait_for_checks = self.wait_for_checks.take().map(|time| time.0.as_secs());
        settings
    }

    fn unless_a_key_is_left(&self, kind: WorkflowKind) -> Result<WorkflowKind, String> {
        macro_rules! given {
            ($($key:ident)*) => { [$((stringify!($key), self.$key.is_some())),*] };
        }
        let keys = given!(agents synthesizer judge quorum steps read_only planner implementer reviewer models efforts base
            skip_plan_review max_plan_rounds max_rounds pr_review merge check wait_for_checks);
        match keys.iter().find(|(_, given)| *given) {
            Some((key, _)) => Err(format!("`{key}` does nothing for this `kind`; take it out")),
            None => Ok(kind),
        }
    }
}
