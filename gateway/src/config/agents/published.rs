//! A published agent, as the doors and `doctor` know it.

use hopgate_forge_mirror::ForgeName;
use hopgate_launchers::{AgentSpec, Sandbox};
use secrecy::SecretString;
use std::collections::BTreeMap;

pub(crate) struct AgentConfig {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) launcher: String,
    pub(crate) skills: Vec<hopgate_agent_cards::Skill>,
    /// `None` for an agent that launches nothing here, such as a remote one.
    pub(crate) spec: Option<AgentSpec>,
    /// Of its own accounts.
    pub(crate) forge_tokens: BTreeMap<ForgeName, SecretString>,
}

impl AgentConfig {
    /// An agent that launches nothing here.
    pub(crate) fn new(name: &str, description: impl Into<String>, launcher: &str) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            launcher: launcher.into(),
            skills: Vec::new(),
            spec: None,
            forge_tokens: BTreeMap::new(),
        }
    }

    pub(super) fn local(spec: AgentSpec) -> Self {
        let description = match spec.launcher.name() {
            "echo" => "Answers with the request itself.".to_owned(),
            _ => format!("Runs tasks with {}.", spec.launcher.title()),
        };
        let agent = Self::new(&spec.name, description, spec.launcher.name());
        Self { spec: Some(spec), ..agent }
    }

    /// Whether it starts a program outside any sandbox.
    pub(crate) fn unsandboxed(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.sandbox == Sandbox::Off)
            && !matches!(self.launcher.as_str(), "echo" | "chat")
    }
}
