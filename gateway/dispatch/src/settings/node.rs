//! How a node takes part in a shared ledger.

use std::time::Duration;

/// How this node takes part in a shared ledger.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeSettings {
    /// How long after its last sign of life the others take a node's work.
    pub lease: Duration,
    /// The agents that this node launches. `None` is every one that is installed.
    pub agents: Option<Vec<String>>,
}

impl Default for NodeSettings {
    fn default() -> Self {
        Self { lease: Duration::from_secs(15), agents: None }
    }
}
