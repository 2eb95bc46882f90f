//! The launcher for a script of the repository's own, such as its set-up or its check.

use std::path::Path;

use hopgate_launchers::{AgentSpec, Launcher};
use serde_json::json;

/// An agent that runs its request with `sh`, and answers with all that it prints. It has no key or login.
pub(crate) fn spec(name: &str, stops_at_error: bool) -> Result<AgentSpec, Box<dyn std::error::Error>> {
    let flags = if stops_at_error { "-ec" } else { "-c" };
    let row = json!({ "command": ["sh", flags, "exec 2>&1; eval \"$(cat)\""], "briefing": false });
    Ok(AgentSpec::new(name, Launcher::custom(name, &serde_json::from_value(row)?, Path::new("/"))?))
}
