//! `[node]` and `[cleanup]`.

use hopgate_dispatch::{Cleanup, NodeSettings};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    resolver::Resolver,
    source::ConfigError,
    values::{List, Name, SizeLimit, Spanned, Time},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct NodeTable {
    /// How long after its last sign of life the others take a node's work. Default: `"15s"`.
    lease: Option<Time>,
    /// The agents that this node launches. Default: all that are installed.
    agents: Option<List<Spanned<Name>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CleanupTable {
    /// How long an idle thread keeps its homes and workspaces. `"0"` is for ever. Default: `"30d"`.
    after: Option<Time>,
    /// How much they may take in all. Default: no limit.
    size: Option<SizeLimit>,
}

impl Resolver<'_> {
    pub(super) fn node(&self, table: NodeTable, agents: &[&str]) -> Result<NodeSettings, ConfigError> {
        let mut node = NodeSettings::default();
        node.lease = table.lease.map_or(node.lease, |time| time.0);
        let known =
            |List(names): List<_>| names.iter().map(|name| self.known("agent", name, agents)).collect();
        node.agents = table.agents.map(known).transpose()?;
        Ok(node)
    }
}

impl From<CleanupTable> for Cleanup {
    fn from(table: CleanupTable) -> Self {
        let mut cleanup = Self::default();
        cleanup.after = table.after.map_or(cleanup.after, Time::limit);
        cleanup.size = table.size.and_then(|size| size.0);
        cleanup
    }
}
