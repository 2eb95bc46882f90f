//! What a review loop can be told, by a config, by flags or by a caller.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::plan;
use crate::{Invalid, markdown::first_line};

const MOST_ROUNDS: u32 = 100;
const LONGEST_CHECK: usize = 8 << 10;
const LONGEST_WAIT: u64 = 24 * 60 * 60;

/// A part in the loop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Writes the plan.
    Planner,
    /// Improves the plan, and changes the code.
    Implementer,
    /// Approves the plan and the change.
    Reviewer,
}

impl Role {
    /// All of them, in the order in which they first speak.
    pub const ALL: [Self; 3] = [Self::Planner, Self::Implementer, Self::Reviewer];
}

/// What is not set has its default, or on a resume its saved value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LoopSettings {
    /// The default is `claude`.
    pub planner: Option<String>,
    /// The default is `codex`.
    pub implementer: Option<String>,
    /// The default is `claude`.
    pub reviewer: Option<String>,
    /// Models, by the name of an agent or a role.
    pub models: BTreeMap<String, String>,
    /// Reasoning efforts, by the name of an agent or a role.
    pub efforts: BTreeMap<String, String>,
    /// A plan's text, in place of the planner's.
    pub plan: Option<String>,
    /// Whether the first plan is taken as it is.
    pub skip_plan_review: Option<bool>,
    /// The branch to start from and to merge into. The default is the origin's own.
    pub base: Option<String>,
    /// The branch to work on. One that exists is continued.
    pub branch: Option<String>,
    /// The default is 3.
    pub max_plan_rounds: Option<u32>,
    /// The default is 5.
    pub max_rounds: Option<u32>,
    /// Whether the pull request opens before the review, which is then posted there.
    pub pr_review: Option<bool>,
    /// Whether an approved pull request is to be merged.
    pub merge: Option<bool>,
    /// A shell command that must pass in each round.
    pub check: Option<String>,
    /// How many seconds a merge waits for the forge's checks. The default is 0.
    pub wait_for_checks: Option<u64>,
}

impl LoopSettings {
    /// The agent that has a role.
    pub fn agent(&self, role: Role) -> &str {
        match role {
            Role::Planner => self.planner.as_deref().unwrap_or("claude"),
            Role::Implementer => self.implementer.as_deref().unwrap_or("codex"),
            Role::Reviewer => self.reviewer.as_deref().unwrap_or("claude"),
        }
    }

    /// The roles that will take a turn.
    pub fn roles(&self) -> Vec<Role> {
        Role::ALL.into_iter().filter(|role| *role != Role::Planner || self.plan.is_none()).collect()
    }

    /// The model that these settings give a role.
    pub fn model(&self, role: Role) -> Option<&str> {
        self.choice(&self.models, role)
    }

    /// The effort that these settings give a role.
    pub fn effort(&self, role: Role) -> Option<&str> {
        self.choice(&self.efforts, role)
    }

    fn choice<'a>(&self, choices: &'a BTreeMap<String, String>, role: Role) -> Option<&'a str> {
        let named = |name: &str| choices.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        named(&role.to_string()).or_else(|| named(self.agent(role))).map(|(_, value)| value.as_str())
    }

    pub(super) fn plan_rounds(&self) -> u32 {
        self.max_plan_rounds.unwrap_or(3)
    }

    pub(super) fn rounds(&self) -> u32 {
        self.max_rounds.unwrap_or(5)
    }

    /// These settings, with each that `over` has set replaced.
    pub fn overlaid(mut self, over: Self) -> Self {
        // A model that was chosen for one agent does not fit another.
        let agents = Role::ALL.map(|role| self.agent(role).to_lowercase());
        macro_rules! overlay {
            ($($field:ident)*) => { $(self.$field = over.$field.or(self.$field);)* };
        }
        overlay!(planner implementer reviewer plan skip_plan_review base branch);
        overlay!(max_plan_rounds max_rounds pr_review merge check wait_for_checks);
        let now = Role::ALL.map(|role| self.agent(role).to_lowercase());
        for (choices, over) in [(&mut self.models, over.models), (&mut self.efforts, over.efforts)] {
            for ((role, was), is) in Role::ALL.iter().zip(&agents).zip(&now) {
                let is_replaced = was != is || over.keys().any(|key| key.eq_ignore_ascii_case(is));
                choices.retain(|key, _| !(is_replaced && key.eq_ignore_ascii_case(&role.to_string())));
                choices.retain(|key, _| now.contains(was) || !key.eq_ignore_ascii_case(was));
            }
            choices.retain(|key, _| !over.keys().any(|other| other.eq_ignore_ascii_case(key)));
            choices.extend(over);
        }
        self
    }

    /// Finds what cannot work, whatever the agents and the repository are.
    pub fn validate(&self) -> Result<(), Invalid> {
        let wrong = |message: String| Err(Invalid(message));
        for (key, rounds) in [("max_plan_rounds", self.plan_rounds()), ("max_rounds", self.rounds())] {
            if !(1..=MOST_ROUNDS).contains(&rounds) {
                return wrong(format!("`{key}` is {rounds}; set it to 1 to {MOST_ROUNDS}"));
            }
        }
        let has_part = |key: &&String| {
            Role::ALL.iter().any(|role| {
                key.eq_ignore_ascii_case(self.agent(*role)) || key.eq_ignore_ascii_case(&role.to_string())
            })
        };
        if let Some(key) = self.models.keys().chain(self.efforts.keys()).find(|key| !has_part(key)) {
            let [planner, implementer, reviewer] = Role::ALL.map(|role| self.agent(role));
            return wrong(format!(
                "a model or effort is set for `{}`, which has no role here; name the planner ({planner}), the \
                 implementer ({implementer}) or the reviewer ({reviewer})",
                first_line(key, 80)
            ));
        }
        if let Some(name) = [&self.base, &self.branch].into_iter().flatten().find(|name| !is_branch(name)) {
            return wrong(format!(
                "`{}` cannot name a branch; use up to 200 letters, digits and `-_./+`, as git takes them",
                first_line(name, 80)
            ));
        }
        if self
            .check
            .as_ref()
            .is_some_and(|it| it.trim().is_empty() || it.len() > LONGEST_CHECK || it.contains('\0'))
        {
            return wrong(format!("`check` must be a shell command of 1 to {LONGEST_CHECK} bytes"));
        }
        if self.wait_for_checks.is_some_and(|seconds| seconds > LONGEST_WAIT) {
            return wrong("`wait_for_checks` is longer than a day; shorten it".into());
        }
        match self.plan.as_deref().map(plan::fit) {
            Some(Err(problem)) => wrong(format!("the plan cannot be used: {problem}")),
            _ => Ok(()),
        }
    }
}

fn is_branch(name: &str) -> bool {
    let fits = |part: &str| {
        part.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c))
            && !(part.ends_with('.') || part.ends_with(".lock") || part.contains(".."))
    };
    name.len() <= 200 && name != "HEAD" && !name.starts_with("refs/") && name.split('/').all(fits)
}

/// The usual name of a loop's branch. `date` is `yyyymmdd`.
///
/// ```
/// assert_eq!(hopgate_workflows::branch_name("Fix the log-in!", "20260131"), "hopgate/fix-the-log-in-20260131");
/// ```
pub fn branch_name(goal: &str, date: &str) -> String {
    const LONGEST_SLUG: usize = 40;
    let line = first_line(goal, 200).to_ascii_lowercase();
    let mut slug = String::new();
    for word in line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if !slug.is_empty() && slug.len() + word.len() > LONGEST_SLUG {
            break;
        }
        slug.extend(word.chars().take(LONGEST_SLUG).chain(['-']));
    }
    format!("hopgate/{}{date}", if slug.is_empty() { "change-" } else { &slug })
}
