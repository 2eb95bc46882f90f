//! Nothing is lost and nothing runs twice while nodes die or freeze and their connections break.

mod audit;
mod cuts;
mod database;
mod nodes;
mod storm;
mod witness;

use crate::support::*;

const TOKEN: &str = "token-of-every-node-0123456789abcdef";
const END_BUSY_LEASES: &str =
    "UPDATE nodes SET expires_at = 0 WHERE id IN (SELECT node FROM tasks WHERE live = 1)";

/// A running node, on `database` or on SQLite. On a database, `config` may start with more keys of `[node]`.
async fn node(database: Option<&Postgres>, lease_seconds: u64, config: &str) -> Gateway {
    let mut node = Gateway::stopped();
    node.database = database.cloned();
    let scopes = ["agent:read", "agent:execute", "agent:write", "agent:admin"];
    let lease = database.map(|_| format!("[node]\nlease = \"{lease_seconds}s\"\n")).unwrap_or_default();
    node.configure(&format!(
        "[clients.ops]\ntoken = {TOKEN:?}\nscopes = {scopes:?}\nrequests_per_minute = 0\nmax_concurrent = 16\n\
         {lease}{config}"
    ));
    node.serve().await;
    node
}

/// One caller's view of the agent `name`, through this node.
fn through(node: &Gateway, name: &str) -> Agent {
    Agent { url: format!("{}/agents/{name}", node.url), token: TOKEN.into() }
}
