//! Formats the steps' results.
//!
//! Invariant: where several agents answer, each answer has its agent's name, and no failure is left out.

use super::run::{Stage, Step, Task};
use crate::{Command, markdown::first_line};

/// What `{{steps.NAME}}` stands for: one agent's bare answer, or else each result under a heading.
pub(super) fn output(step: &Step) -> String {
    match (step.tasks.as_slice(), step.spec.quorum) {
        ([Task { result: Some(Ok(answer)), item: None, .. }], None | Some(0)) => answer.clone(),
        (tasks, _) => tasks.iter().map(attributed).collect::<Vec<_>>().join("\n\n"),
    }
}

fn attributed(task: &Task) -> String {
    let about = task.item.as_ref().map(|item| format!(": {}", first_line(item, 100))).unwrap_or_default();
    match &task.result {
        Some(Err(reason)) => format!("### {}{about} (failed)\n\n{reason}", task.agent),
        result => {
            let answer = result.iter().flatten().next().map_or("", String::as_str);
            format!("### {}{about}\n\n{answer}", task.agent)
        }
    }
}

/// The reply holds the steps that no successful step has built on, and then every failure.
pub(super) fn finish(steps: &[Step]) -> Command {
    let is_built_on = |step: &Step| {
        steps
            .iter()
            .any(|other| other.answers().next().is_some() && other.spec.needs.contains(&step.spec.name))
    };
    let shown: Vec<_> =
        steps.iter().filter(|step| step.answers().next().is_some() && !is_built_on(step)).collect();
    let failed: Vec<_> = steps.iter().filter(|step| step.stage != Stage::Succeeded).collect();
    let mut parts: Vec<_> = match shown.as_slice() {
        [only] if failed.is_empty() => vec![output(only)],
        _ => shown.iter().map(|step| format!("## {}\n\n{}", step.spec.name, output(step))).collect(),
    };
    let failures: Vec<_> = steps.iter().flat_map(failures).collect();
    if !failures.is_empty() {
        parts.push(format!("## Failed steps\n\n- {}", failures.join("\n- ")));
    }
    let failure = failed.first().map(|first| format!("A step failed. {}", self::failures(first).join(" ")));
    Command::Finish { reply: parts.join("\n\n"), failure }
}

fn failures(step: &Step) -> Vec<String> {
    let name = &step.spec.name;
    let of_tasks = step.tasks.iter().filter_map(|task| {
        let reason = task.result.as_ref()?.as_ref().err()?.replace('\n', " ");
        Some(format!("`{name}` ({}): {}", task.agent, first_line(&reason, 1000)))
    });
    let own = if let Stage::Failed(Some(reason)) = &step.stage {
        Some(format!("`{name}`: {reason}"))
    } else {
        None
    };
    of_tasks.chain(own).collect()
}
