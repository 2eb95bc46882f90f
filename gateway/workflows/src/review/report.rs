//! What people read of a loop: the pull request, the final answer and the summary.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Loop, LoopSettings, Phase, rounds::flag, verdict::without_suggestions};
use crate::{
    Pull,
    markdown::{abridged, fenced, first_line, quoted, section},
};

/// Where a loop stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The work that has not finished.
    pub phase: Phase,
    /// Its branch, once that is made.
    pub branch: Option<String>,
    /// The branch that it is to be merged into.
    pub base: Option<String>,
    /// The commit that was last inspected.
    pub head: Option<String>,
    /// How many reviews the plan has had.
    pub plan_rounds: u32,
    /// How many reviews the change has had.
    pub rounds: u32,
    /// Whether `head` is approved.
    pub approved: bool,
    /// Its pull request.
    pub pull: Option<Pull>,
    /// Whether that is merged.
    pub merged: bool,
}

impl Loop {
    /// Where it stands.
    pub fn summary(&self) -> Summary {
        let known = |text: &String| (!text.is_empty()).then(|| text.clone());
        Summary {
            phase: self.phase,
            branch: known(&self.branch),
            base: known(&self.base),
            head: known(&self.work.change.head),
            plan_rounds: self.plan_rounds.done,
            rounds: self.rounds.done,
            approved: self.approval().is_some(),
            pull: self.pull.clone(),
            merged: self.merged,
        }
    }

    pub(super) fn title(&self) -> String {
        let of_commits = Some(self.work.change.title.clone()).filter(|title| !title.is_empty());
        self.work.subject.clone().or(of_commits).unwrap_or_else(|| first_line(&self.goal, 72))
    }

    /// The closeout comes last and the rest is quoted, so that an open fence can swallow no section.
    pub(super) fn description(&self) -> String {
        let constraints: Vec<_> = self.constraints().iter().map(|line| format!("- {line}")).collect();
        let constraints =
            if constraints.is_empty() { "The plan has none.".into() } else { constraints.join("\n") };
        let mut parts = vec![
            format!("## Goal\n\n{}", quoted(&abridged(&self.goal, 4 << 10))),
            format!("## Constraints acknowledged\n\n{constraints}"),
        ];
        if !self.work.change.subjects.is_empty() {
            let subjects = self.work.change.subjects.iter().map(|subject| format!("- {subject}"));
            parts.insert(0, format!("## Change\n\n{}", quoted(&Vec::from_iter(subjects).join("\n"))));
        }
        parts.push(match self.approval() {
            None => format!("## Review\n\nNot approved yet: round {} is under review.", self.rounds.done + 1),
            Some(review) => {
                let briefing =
                    section(&review.text, |title| title.contains("briefing")).unwrap_or(&review.text);
                format!(
                    "## Reviewer's briefing\n\n{} approved {} in round {}. {}\n\n{}",
                    review.by,
                    review.head,
                    self.rounds.done,
                    if review.refusals > 0 { flag(review.refusals) } else { String::new() },
                    quoted(&abridged(&without_suggestions(briefing), 12 << 10)),
                )
            }
        });
        if let (Some(command), Some(evidence)) = (self.check(), &self.work.evidence) {
            let result = if evidence.passed { "passed" } else { "failed" };
            let command = fenced(&abridged(command, 1 << 10));
            parts.push(format!("## Evidence\n\nThis check {result} in the sandbox:\n\n{command}"));
        }
        parts.push(format!("## Closeout\n\n{}", self.closeout().unwrap_or_default()));
        parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n")
    }

    pub(super) fn pull_text(&self) -> String {
        format!("# {}\n\n{}\n", self.title(), self.description())
    }

    pub(super) fn reply(&self) -> String {
        let Self { branch, base, .. } = self;
        let mut reply = match self.approval() {
            Some(review) => format!("{} approved {} in round {}.", review.by, review.head, self.rounds.done),
            None => format!("Not approved. The loop stands at the phase `{}`.", self.phase),
        };
        reply += &match (&self.pull, &self.pushed) {
            (Some(pull), _) if self.merged => {
                format!(" The pull request is merged into `{base}`: {}", pull.url)
            }
            (Some(pull), _) => format!(" The pull request is open: {}", pull.url),
            (None, Some(_)) if self.approval().is_some() => format!(
                " The branch `{branch}` is pushed. Open a pull request into `{base}` with this text:\n\n{}",
                self.pull_text()
            ),
            (None, Some(_)) => format!(" The branch `{branch}` is pushed."),
            (None, None) => " Nothing is pushed.".into(),
        };
        if !self.objection.is_empty() {
            reply += &format!("\n\nThe last review:\n\n{}", quoted(&self.objection));
        }
        reply
    }
}

/// One line for each saved setting that a resume changes.
pub(super) fn overrides(saved: &LoopSettings, overrides: &LoopSettings) -> Vec<String> {
    let fields = |settings| match serde_json::to_value(settings) {
        Ok(Value::Object(fields)) => fields,
        _ => serde_json::Map::new(),
    };
    let (old, given) = (fields(saved.clone()), fields(overrides.clone()));
    let changes = fields(saved.clone().overlaid(overrides.clone())).into_iter().filter_map(|(key, new)| {
        let (old, given) = (old.get(&key)?, given.get(&key)?);
        match key.as_str() {
            "plan" => None,
            "max_rounds" | "max_plan_rounds" => {
                (!given.is_null()).then(|| format!("Override: `{key}` adds {given} round(s)."))
            }
            _ if *old == new => None,
            _ if old.is_null() => Some(format!("Override: `{key}` is now {new}, and had its default.")),
            _ => Some(format!("Override: `{key}` is now {new}, and was {old}.")),
        }
    });
    changes.collect()
}
