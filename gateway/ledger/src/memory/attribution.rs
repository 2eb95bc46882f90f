//! Who wrote a note or a fact.

use serde::{Deserialize, Serialize};

/// Who wrote something to memory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Attribution {
    /// The agent, unless a client wrote it directly.
    pub agent: Option<String>,
    /// The agent's task.
    pub task: Option<String>,
    /// The client that wrote it, or that began the task's chain.
    pub client: String,
}

impl Attribution {
    /// A client, or an agent in a task of that client's.
    pub fn new(client: String, agent: Option<String>, task: Option<String>) -> Self {
        Self { agent, task, client }
    }
}
