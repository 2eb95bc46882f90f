//! Describes the agents' tools, and reads their arguments.

use hopgate_launchers::Tool;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// `properties` is an object with each argument's JSON Schema.
pub(crate) fn tool(name: &str, description: &str, required: &[&str], properties: Value) -> Tool {
    Tool::with_arguments(name, description, required, properties)
}

/// The schema of an argument that is a string.
pub(crate) fn string(about: &str) -> Value {
    json!({ "type": "string", "description": about })
}

pub(crate) fn arguments<T: DeserializeOwned>(given: Map<String, Value>) -> Result<T, String> {
    serde_json::from_value(Value::Object(given)).map_err(|error| format!("The arguments are wrong: {error}."))
}
