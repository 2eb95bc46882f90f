//! Named steps with prompts and dependencies. Every workflow but the review loop is such a graph.
//!
//! Invariant: a [`Graph`] has no cycle, and each step comes after all that it needs.

mod items;
mod report;
mod run;
mod shapes;
mod template;

use std::collections::HashSet;

pub use run::GraphRun;
use serde::{Deserialize, Serialize};

use self::template::Piece;
use crate::Invalid;

const MOST_STEPS: usize = 64;
/// For the agents of one step, and for the items that one step fans out over.
const MOST_TASKS: usize = 64;
const USUAL_ITEMS: usize = 16;

/// One step of a pipeline, as a config has it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StepSpec {
    /// What other steps call it.
    pub name: String,
    /// Who takes it.
    pub agent: Option<String>,
    /// In place of `agent`: each of them takes it, or with `for_each` they take the items in turn.
    pub agents: Vec<String>,
    /// May hold `{{request}}`, `{{item}}` and `{{steps.NAME}}`. The default is the request alone.
    pub prompt: Option<String>,
    /// The steps that go first, besides those that `prompt` and `for_each` name.
    pub needs: Vec<String>,
    /// The step whose answer is a list. This step then runs once for each item.
    pub for_each: Option<String>,
    /// How long that list may be.
    pub max_items: Option<usize>,
    /// How many of its tasks must complete. The default is all, and 0 makes the step optional.
    pub quorum: Option<usize>,
    /// Whether the workspace must stay as it is.
    pub read_only: bool,
}

/// Steps that have been checked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Graph {
    /// Here `agents` holds `agent` too, and `needs` holds every step that is named.
    steps: Vec<StepSpec>,
}

impl Graph {
    /// Checks steps, which may come in any order.
    pub fn pipeline(steps: Vec<StepSpec>) -> Result<Self, Invalid> {
        if !(1..=MOST_STEPS).contains(&steps.len()) {
            return Err(Invalid(format!("it has {} `steps`; give it 1 to {MOST_STEPS}", steps.len())));
        }
        let mut names = HashSet::new();
        if let Some(twice) = steps.iter().find(|step| !names.insert(step.name.to_lowercase())) {
            return Err(Invalid(format!("two steps are named `{}`; rename one", twice.name)));
        }
        let names: Vec<_> = steps.iter().map(|step| step.name.clone()).collect();
        let complete = |mut step: StepSpec| match step.complete(&names) {
            Ok(()) => Ok(step),
            Err(problem) => Err(Invalid(format!("step `{}`: {problem}", step.name))),
        };
        in_order(steps.into_iter().map(complete).collect::<Result<_, _>>()?).map(|steps| Self { steps })
    }

    /// Makes every step leave the workspace as it is.
    pub fn read_only(mut self) -> Self {
        self.steps.iter_mut().for_each(|step| step.read_only = true);
        self
    }

    /// The agents that it asks, each once.
    pub fn agents(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let all = self.steps.iter().flat_map(|step| &step.agents);
        all.filter(|agent| seen.insert(agent.to_lowercase())).map(String::as_str).collect()
    }
}

impl StepSpec {
    fn template(&self) -> &str {
        self.prompt.as_deref().unwrap_or("{{request}}")
    }

    fn complete(&mut self, names: &[String]) -> Result<(), String> {
        let is_plain = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_plain || !(1..=40).contains(&self.name.len()) {
            return Err("its `name` must be 1 to 40 letters, digits, `-` and `_`".into());
        }
        if self.agent.is_some() && !self.agents.is_empty() {
            return Err("it has both `agent` and `agents`; keep one".into());
        }
        self.agents.extend(self.agent.take());
        if !(1..=MOST_TASKS).contains(&self.agents.len()) {
            return Err(format!("name its `agent`, or 1 to {MOST_TASKS} `agents`"));
        }
        if self.template().trim().is_empty() {
            return Err("its `prompt` is empty; leave it out to send the request alone".into());
        }
        let (mut needs, mut has_item) = (self.needs.clone(), false);
        for piece in template::parse(self.template()) {
            match piece {
                Piece::Step(name) => needs.push(name.into()),
                Piece::Item => has_item = true,
                Piece::Unknown(name) => {
                    return Err(format!(
                        "its `prompt` has `{{{{{name}}}}}`; use `{{{{request}}}}`, `{{{{item}}}}` or \
                         `{{{{steps.NAME}}}}`, or write `\\{{{{` for the braces themselves"
                    ));
                }
                Piece::Text(_) | Piece::Request => {}
            }
        }
        if has_item != self.for_each.is_some() {
            return Err("`for_each` and `{{item}}` in the `prompt` go together; add the other".into());
        }
        needs.extend(self.for_each.clone());
        if let Some(unknown) = needs.iter().find(|need| !names.contains(need)) {
            return Err(format!("there is no step `{unknown}`; the steps are {}", names.join(", ")));
        }
        self.needs = names.iter().filter(|name| needs.contains(name)).cloned().collect();
        let most = match (&self.for_each, self.max_items) {
            (None, None) => self.agents.len(),
            (Some(_), None) => USUAL_ITEMS,
            (Some(_), Some(most @ 1..=MOST_TASKS)) => most,
            _ => return Err(format!("`max_items` goes with `for_each`, and is 1 to {MOST_TASKS}")),
        };
        match self.quorum {
            Some(quorum) if quorum > most => {
                Err(format!("a `quorum` of {quorum} cannot be met by {most} answers; lower it"))
            }
            _ => Ok(()),
        }
    }
}

fn in_order(mut waiting: Vec<StepSpec>) -> Result<Vec<StepSpec>, Invalid> {
    let mut ordered: Vec<StepSpec> = Vec::new();
    while !waiting.is_empty() {
        let is_placed = |name: &String| ordered.iter().any(|step| step.name == *name);
        match waiting.iter().position(|step| step.needs.iter().all(is_placed)) {
            Some(ready) => ordered.push(waiting.remove(ready)),
            None => {
                let cycle = cycle(&waiting).join(" → ");
                return Err(Invalid(format!("its steps form a cycle, {cycle}; remove one dependency")));
            }
        }
    }
    Ok(ordered)
}

/// Each of these steps needs another of them, so following the needs finds a cycle.
fn cycle(stuck: &[StepSpec]) -> Vec<&str> {
    let (mut path, mut next): (Vec<&str>, _) = (Vec::new(), stuck.first());
    while let Some(step) = next {
        let seen = path.iter().position(|name| *name == step.name);
        path.push(&step.name);
        if let Some(start) = seen {
            return path.split_off(start);
        }
        next = stuck.iter().find(|other| step.needs.contains(&other.name));
    }
    path
}
