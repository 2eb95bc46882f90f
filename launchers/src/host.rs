//! The interface through which a running turn asks things of the gateway.

use async_trait::async_trait;
use serde_json::{Map, Value};

/// What a running turn may ask of the gateway. Each turn has its own host, so the turn is the identity.
///
/// A call may wait a long time for a person or another task. The turn's idle timer stops meanwhile.
#[async_trait]
pub trait Host: Send + Sync {
    /// Decides on something that the agent's own config already permits.
    async fn decide(&self, action: Action) -> Verdict;

    /// Whether shell commands need [`Host::decide`]. Asking costs a process per command.
    fn decides_commands(&self) -> bool {
        false
    }

    /// The tools that this turn may call.
    async fn tools(&self) -> Vec<Tool> {
        Vec::new()
    }

    /// Calls one of [`Host::tools`].
    async fn call_tool(&self, name: &str, _arguments: Map<String, Value>) -> ToolReply {
        Err(format!("there is no tool named `{name}`"))
    }
}

/// A tool's answer, or why it failed. The model reads either.
pub type ToolReply = Result<String, String>;

/// Something that a turn wants to do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Connect to a host in `allow_hosts`.
    Egress {
        /// The host's name or address, in lower case.
        host: String,
        /// Its port.
        port: u16,
    },
    /// Run a shell command.
    Command {
        /// The command line.
        command: String,
    },
}

/// The answer to an [`Action`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// Go ahead.
    Allow,
    /// Refused, for this reason.
    Deny(String),
}

/// A tool as the model sees it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tool {
    /// The name it is called by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Map<String, Value>,
}

impl Tool {
    /// Makes a tool.
    pub fn new(name: String, description: String, schema: Map<String, Value>) -> Self {
        Self { name, description, schema }
    }

    /// Makes a tool from its arguments. `properties` is an object with each one's JSON Schema.
    pub fn with_arguments(name: &str, description: &str, required: &[&str], properties: Value) -> Self {
        let schema = [("type", "object".into()), ("properties", properties), ("required", required.into())];
        Self::new(
            name.into(),
            description.into(),
            Map::from_iter(schema.map(|(key, value)| (key.into(), value))),
        )
    }
}
