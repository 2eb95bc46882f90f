//! An A2A 1.0 task as a client sees it. It reads the raw JSON, so no test shares the product's wire types.

use std::fmt;

use serde_json::Value;

#[derive(Clone, PartialEq)]
pub struct Task(pub Value);

impl Task {
    pub fn id(&self) -> &str {
        self.0["id"].as_str().unwrap_or_else(|| panic!("no id in {self:?}"))
    }

    pub fn context(&self) -> &str {
        self.0["contextId"].as_str().unwrap_or_else(|| panic!("no contextId in {self:?}"))
    }

    /// `completed`, `auth-required` and so on.
    pub fn state(&self) -> String {
        state_name(&self.0["status"])
    }

    /// Whether it has ended, or waits for someone.
    pub fn is_settled(&self) -> bool {
        !matches!(self.state().as_str(), "submitted" | "working")
    }

    /// A value of `metadata.hopgate`.
    pub fn meta(&self, key: &str) -> &Value {
        &self.0["metadata"]["hopgate"][key]
    }

    pub fn outcome(&self) -> &str {
        self.meta("outcome").as_str().unwrap_or_default()
    }

    /// The text of the status message: progress, a question, or a failure's reason and remedy.
    pub fn status_text(&self) -> String {
        text_of(&self.0["status"]["message"])
    }

    pub fn artifact(&self, name: &str) -> Option<&Value> {
        self.0["artifacts"].as_array()?.iter().find(|artifact| artifact["name"] == name)
    }

    /// The answer so far, without the white space around it.
    pub fn reply(&self) -> String {
        self.artifact("reply").map(text_of).unwrap_or_default().trim().to_owned()
    }

    /// [`Self::reply`], after a check that the task completed.
    #[track_caller]
    pub fn answer(&self) -> String {
        assert_eq!((self.state().as_str(), self.outcome()), ("completed", "ok"), "{self:?}");
        self.reply()
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.4000}", self.0.to_string())
    }
}

pub(super) fn state_name(status: &Value) -> String {
    let state = status["state"].as_str().and_then(|state| state.strip_prefix("TASK_STATE_"));
    state.unwrap_or_else(|| panic!("no 1.0 state in {status}")).to_lowercase().replace('_', "-")
}

/// The text parts of a message or an artifact, joined.
pub(super) fn text_of(holder: &Value) -> String {
    holder["parts"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str()).collect()
}
