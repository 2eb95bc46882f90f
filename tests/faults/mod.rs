//! Nothing is lost and nothing runs twice while nodes die or freeze and their connections break.

mod audit;
mod cuts;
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
    supervise(&mut node).await;
    node
}

/// Starts a node as a supervisor does. On a busy machine a short lease can run out during the start, and
/// the node then exits.
async fn supervise(node: &mut Gateway) {
    for _ in 0..5 {
        if node.try_serve(&[]).await.is_ok() {
            return;
        }
        assert!(
            node.log().lines().last().is_some_and(|line| line.contains("lease")),
            "the node did not start"
        );
    }
    panic!("the node lost its lease at every start");
}

/// One caller's view of the agent `name`, through this node.
fn through(node: &Gateway, name: &str) -> Agent {
    Agent { url: format!("{}/agents/{name}", node.url), token: TOKEN.into() }
}
