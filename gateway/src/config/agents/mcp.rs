//! `[agents.NAME.mcp_servers.SERVER]`.

use std::collections::BTreeMap;

use hopgate_dispatch::McpServer;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{
    resolver::Resolver,
    source::ConfigError,
    values::{Address, List, Secret, Spanned},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct McpTable {
    command: List<String>,
    env: BTreeMap<String, Secret>,
    url: Option<Address>,
    token: Option<Secret>,
}

impl Resolver<'_> {
    pub(super) fn mcp_server(
        &mut self,
        name: &Spanned<String>,
        table: McpTable,
    ) -> Result<McpServer, ConfigError> {
        match table.url {
            Some(url) if table.command.0.is_empty() && table.env.is_empty() => {
                Ok(McpServer::Http { url: url.0.into(), token: self.optional_secret(table.token)? })
            }
            None if !table.command.0.is_empty() && table.token.is_none() => {
                let env = table
                    .env
                    .into_iter()
                    .map(|(key, value)| Ok((key, self.secret(&value)?)))
                    .collect::<Result<_, _>>()?;
                Ok(McpServer::Command { command: self.command(table.command), env })
            }
            _ => {
                Err(self.error(name, "an MCP server takes either `command` and `env`, or `url` and `token`"))
            }
        }
    }
}
