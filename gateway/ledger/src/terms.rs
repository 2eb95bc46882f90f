//! What is fixed when a task is admitted: whose rights it has, and how it is to run.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// An authenticated client and its rights. The default may do nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Caller {
    /// Callers with different ids do not see each other's threads.
    pub id: String,
    /// The configured client, whose budget and `max_concurrent` apply. Several ids may share one.
    pub client: String,
    /// What it is, which decides how hops are counted.
    pub kind: CallerKind,
    /// What it may do.
    pub scopes: Vec<Scope>,
    /// The agents that it may use. `None` is all.
    pub agents: Option<Vec<String>>,
    /// The skills that it may use. `None` is all, and also no skill.
    pub skills: Option<Vec<String>>,
    /// Patterns of the repositories that it may name, such as `acme/*`.
    pub repos: Vec<String>,
    /// How many of its tasks run at once. 0 is no limit of its own.
    pub max_concurrent: u32,
    /// What it may spend in a day.
    pub budget: Budget,
    /// What an identity provider calls the person who signed in. It is only shown, and grants nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Caller {
    /// A caller that may use every agent and skill, may name no repository, and has no limits of its own.
    pub fn new(
        id: impl Into<String>,
        client: impl Into<String>,
        kind: CallerKind,
        scopes: Vec<Scope>,
    ) -> Self {
        Self { id: id.into(), client: client.into(), kind, scopes, ..Self::default() }
    }

    /// How approvals, tasks and the audit name it. A name can change or be another's too, so the id follows it.
    pub fn actor(&self) -> String {
        match &self.name {
            Some(name) if *name != self.id => format!("{name} ({})", self.id),
            Some(_) | None => self.id.clone(),
        }
    }

    /// The same caller, with only these agents. `None` is all.
    pub fn with_agents(self, agents: Option<Vec<String>>) -> Self {
        Self { agents, ..self }
    }

    /// The same caller, with only these skills. `None` is all.
    pub fn with_skills(self, skills: Option<Vec<String>>) -> Self {
        Self { skills, ..self }
    }

    /// The same caller, with the repositories that match these patterns.
    pub fn with_repos(self, repos: Vec<String>) -> Self {
        Self { repos, ..self }
    }

    /// The same caller, with limits of its own.
    pub fn with_limits(self, max_concurrent: u32, budget: Budget) -> Self {
        Self { max_concurrent, budget, ..self }
    }
}

/// What a client is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum CallerKind {
    /// Its message resets a thread's hop count.
    Person,
    /// Its message neither counts nor resets.
    #[default]
    Service,
    /// Its message is a hop.
    Agent,
}

/// A right that a token carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[non_exhaustive]
pub enum Scope {
    /// Get, list and subscribe.
    #[serde(rename = "agent:read")]
    #[strum(serialize = "agent:read")]
    Read,
    /// Send.
    #[serde(rename = "agent:execute")]
    #[strum(serialize = "agent:execute")]
    Execute,
    /// Cancel, and push settings.
    #[serde(rename = "agent:write")]
    #[strum(serialize = "agent:write")]
    Write,
    /// Pause, hops, approvals, the audit, and every task.
    #[serde(rename = "agent:admin")]
    #[strum(serialize = "agent:admin")]
    Admin,
}

/// Caps on spending. `None` is no cap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    /// Runs of a CLI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<u64>,
    /// Input and output tokens together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

impl Budget {
    /// A budget with all its caps.
    pub fn new(turns: Option<u64>, tokens: Option<u64>, cost_usd: Option<f64>) -> Self {
        Self { turns, tokens, cost_usd }
    }
}

/// How a task is to run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Terms {
    /// The chain's first caller, with the rights that it had then.
    pub caller: Caller,
    /// Replaces the agent's model.
    pub model: Option<String>,
    /// Replaces the agent's effort.
    pub effort: Option<String>,
    /// One of the agent's skills.
    pub skill: Option<String>,
    /// The W3C trace context of the chain's first caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// The W3C `tracestate` that came with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
    /// Its own span, if tracing was on at its admission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<Box<TaskSpan>>,
    /// Whether the workspace must stay as it is.
    pub read_only: bool,
    /// The trigger that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// Whether a stranger's text is behind it.
    pub untrusted: bool,
    /// Gives a parallel workflow step a session and checkout of its own.
    pub seat: Option<String>,
    /// Whether its changes are committed and not pushed, as the review loop's are before approval.
    pub keep_local: bool,
    /// Whether it is a contest's entry. It then works on a private branch, which its `seat` names.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_entry: bool,
    /// Whether it merges the base into the thread's branch, as `/hopgate update` asks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub update: bool,
    /// The findings whose suggested changes it commits, as `/hopgate apply` asks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub apply: Vec<u32>,
    /// The thread of the pull request that has those findings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewed: Option<String>,
    /// What the caller told a workflow besides the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<serde_json::Value>,
    /// The thread of the pull request on which it was asked for, if that is not its own thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown_in: Option<String>,
    /// The lines of a diff on which it was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<DiffLine>,
    /// The base that its mention named. A read-only task sees that branch in place of the thread's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// The earlier task whose unfinished edits it starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumes: Option<String>,
}

/// What any node needs to continue a task's trace, and to end its span.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskSpan {
    /// The span, as a W3C `traceparent`.
    pub traceparent: String,
    /// Its parent, likewise.
    pub parent: Option<String>,
    /// When it began, in microseconds since 1970.
    pub began: u64,
}

impl TaskSpan {
    /// A span with all its parts.
    pub fn new(traceparent: String, parent: Option<String>, began: u64) -> Self {
        Self { traceparent, parent, began }
    }

    /// The trace's id, as tracing tools show it. `None` if the trace is not recorded.
    pub fn recorded_trace(&self) -> Option<&str> {
        let flags = u8::from_str_radix(self.traceparent.rsplit('-').next()?, 16).ok()?;
        self.traceparent.split('-').nth(1).filter(|_| flags & 1 != 0)
    }
}

/// A line of a pull request's diff.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DiffLine {
    /// The file.
    pub path: String,
    /// The line's number.
    pub number: u64,
    /// Whether that is its number before the change.
    pub is_old: bool,
}

impl DiffLine {
    /// A line with all its parts.
    pub fn new(path: String, number: u64, is_old: bool) -> Self {
        Self { path, number, is_old }
    }
}
