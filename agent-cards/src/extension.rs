//! The extension `urn:hopgate:task:v1`: what a message may say in `metadata.hopgate`.

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::v1::Message;

/// The URI under which cards declare the extension.
pub const EXTENSION_URI: &str = "urn:hopgate:task:v1";
/// Its key in the metadata of a message or a task.
pub const EXTENSION_KEY: &str = "hopgate";

/// How a caller wants its task run. An unknown key is an error: a mistyped `repo` must not run elsewhere.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskOptions {
    /// The repository, as `owner/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// The issue whose thread the task joins.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "whole_number")]
    pub issue: Option<u64>,
    /// Where a new thread's branch starts.
    #[serde(skip_serializing_if = "Option::is_none", rename = "ref")]
    pub git_ref: Option<String>,
    /// Replaces the agent's model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Replaces the agent's reasoning effort.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// One of the skills on the agent's card.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// The sending chain's hop count.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "whole_number")]
    pub hop: Option<u64>,
    /// Settings for an agent that is a workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Value>,
}

impl TaskOptions {
    /// The options that `message` carries.
    pub fn of(message: &Message) -> Result<Self, serde_json::Error> {
        match message.metadata.as_ref().and_then(|metadata| metadata.get(EXTENSION_KEY)) {
            None | Some(Value::Null) => Ok(Self::default()),
            Some(options @ Value::Object(_)) => {
                serde_path_to_error::deserialize(options).map_err(Error::custom)
            }
            Some(_) => Err(Error::custom("expected an object")),
        }
    }

    /// Puts these options into `message`.
    pub fn attach(&self, message: &mut Message) {
        if *self != Self::default() {
            message.metadata.get_or_insert_default().insert(EXTENSION_KEY.into(), serde_json::json!(self));
        }
    }
}

/// Clients built on protobuf send 7 as `7.0`, and people write `"7"` or `"#7"`.
fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let digits = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) => text,
        other @ (Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_)) => other.to_string(),
    };
    let bare = digits.trim().trim_start_matches('#');
    let number = bare.strip_suffix(".0").unwrap_or(bare).parse();
    number.map(Some).map_err(|_| Error::custom(format!("expected a whole number, found `{digits:.40}`")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_issue_number_is_read_as_clients_send_it() {
        for issue in [json!(7), json!(7.0), json!("7"), json!("#7")] {
            assert_eq!(TaskOptions::deserialize(json!({ "issue": issue })).unwrap().issue, Some(7));
        }
        for issue in [json!(-7), json!(7.5), json!("seven"), json!([7])] {
            assert!(TaskOptions::deserialize(json!({ "issue": issue })).is_err(), "{issue}");
        }
    }
}
