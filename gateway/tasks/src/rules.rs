//! All that the rules need to know besides the ledger. A reload makes a new [`Rules`] and changes none.

use hopgate_ledger::{ForgeName, Thread};
use std::sync::Arc;

use hopgate_ledger::{Budget, Caller, RepoRef, Task, Tx};

use crate::{
    error::{Error, Result},
    mask::Masker,
    observer::TaskObserver,
    policy::Policy,
    settings::{Limits, Skill},
    span::Tracer,
    text,
    trigger::{Trigger, TriggerKind},
    wait::Wait,
};

/// The configuration that one transaction is decided by.
pub struct Rules {
    /// Limits that hold for all agents.
    pub limits: Limits,
    /// The published agents and workflows.
    pub agents: Vec<AgentRules>,
    /// Decides what is allowed, denied or put to a person.
    pub policy: Policy,
    /// Masks secrets before they are stored.
    pub masker: Masker,
    /// Whether tasks are mirrored to a forge.
    pub mirror: MirrorMode,
    /// The forge on which threads with no repository there get their issues.
    pub home_forge: ForgeName,
    /// The forges whose tasks wait for their issues.
    pub required_forges: Vec<ForgeName>,
    /// Whether other nodes use the ledger too.
    pub is_shared: bool,
    /// Told of each change, in this order.
    pub observers: Vec<Arc<dyn TaskObserver>>,
    /// Finds the summonses in a reply.
    pub summons: Arc<dyn SummonsReader>,
    /// This node's queue.
    pub queue: Arc<dyn QueueLength>,
    /// The standing rules that make tasks from events.
    pub triggers: Vec<Trigger>,
    /// The client that they run as.
    pub trigger_caller: Caller,
    /// Takes spans. `None` is tracing off.
    pub tracer: Option<Arc<dyn Tracer>>,
}

impl Rules {
    /// The agent with this name, in any letter case.
    pub fn agent(&self, name: &str) -> Result<&AgentRules> {
        let found = self.agents.iter().find(|agent| agent.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::UnknownAgent(text::line(name, 80)))
    }

    /// The trigger with this name, in any letter case.
    pub fn trigger(&self, name: &str) -> Result<&Trigger> {
        let found = self.triggers.iter().find(|trigger| trigger.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| Error::NotFound(format!("the trigger `{}`", text::line(name, 80))))
    }

    /// The triggers for this kind of event in this repository.
    pub fn triggers_on(&self, kind: TriggerKind, repo: &RepoRef) -> impl Iterator<Item = &Trigger> + use<'_> {
        let repo = repo.to_string();
        self.triggers.iter().filter(move |it| it.on == kind && (it.repos.is_empty() || it.lists(&repo)))
    }

    /// Whether a forge is configured.
    pub fn has_forge(&self) -> bool {
        self.mirror != MirrorMode::Off
    }

    /// Whether a thread's tasks wait for its issue to be opened.
    pub fn awaits_issue(&self, thread: &Thread) -> bool {
        thread.issue.is_none() && self.required_forges.contains(thread.on_forge().unwrap_or(&self.home_forge))
    }

    /// Has the gateway say something in a thread, wherever threads are shown.
    pub fn notice(&self, tx: &mut Tx, thread: &str, markdown: &str) -> Result<()> {
        self.observers.iter().try_for_each(|observer| observer.notice(tx, thread, markdown))
    }

    /// Whether this name is a workflow's.
    pub fn is_workflow(&self, agent: &str) -> bool {
        self.agent(agent).is_ok_and(|agent| agent.is_workflow)
    }
}

/// What the rules know of an agent.
#[derive(Debug, Clone, Default)]
pub struct AgentRules {
    /// Its published name.
    pub name: String,
    /// The model that its turns ask for by default.
    pub model: Option<String>,
    /// What callers may ask it for by name.
    pub skills: Vec<Skill>,
    /// What it may spend in a day.
    pub budget: Budget,
    /// Whether every turn leaves the workspace as it is.
    pub read_only: bool,
    /// Whether summonses in its replies count.
    pub may_summon: bool,
    /// Whether other agents are told of it.
    pub listed: bool,
    /// A workflow keeps its state in the ledger, so a restart continues its turn.
    pub is_workflow: bool,
    /// Whether another gateway or A2A server runs it.
    pub is_remote: bool,
}

impl AgentRules {
    /// Its skill with this name, in any letter case.
    pub fn skill(&self, name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name))
    }
}

/// Whether tasks are mirrored to a forge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MirrorMode {
    /// There is no forge.
    Off,
    /// Tasks are mirrored, and run while the forge is away.
    On,
    /// On some forge, a task runs only once its thread has an issue.
    Required,
}

/// Finds the agents that a reply hands work to.
pub trait SummonsReader: Send + Sync {
    /// Each summoned agent's name, with the text of its task. `speaker` is the agent that replied.
    fn summonses(&self, reply: &str, speaker: &str) -> Vec<(String, String)>;
}

/// What the rules ask of this node's queue.
pub trait QueueLength: Send + Sync {
    /// How many tasks of this client wait to be launched.
    fn queued(&self, client: &str) -> u32;

    /// Why a task that needs a place gets none now. Its thread is not looked at.
    fn hold_up(&self, _task: &Task) -> Option<Wait> {
        None
    }
}
