//! A note that stays on its task, where progress shows only while the task runs.

use serde::{Deserialize, Serialize};

/// Something that a task's readers should know afterwards, such as a file that was left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskNote {
    /// The number of the event that told it.
    pub seq: u64,
    /// What it is about.
    pub topic: Topic,
    /// The words.
    pub text: String,
}

impl TaskNote {
    /// A note with all its parts.
    pub fn new(seq: u64, topic: Topic, text: impl Into<String>) -> Self {
        Self { seq, topic, text: text.into() }
    }
}

/// What a note is about, which decides where the thread shows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Topic {
    /// A file of the request. The status comment shows it, and the agent is told.
    Input,
    /// The turn. The status comment shows it.
    Turn,
    /// A file in `/output`. The reply shows it.
    Output,
    /// The thread, which has it as a comment of its own.
    Thread,
}
