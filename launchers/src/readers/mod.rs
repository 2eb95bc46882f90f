//! Reads each CLI's standard output into events.
//!
//! A reader only translates. It ignores what it does not know, since CLIs add events in every release.

pub(crate) mod acp;
mod antigravity;
mod claude;
mod codex;
mod copilot;
mod decoder;
mod gemini;
mod jsonl;
mod opencode;
mod report;
#[cfg(test)]
mod tests;

pub(crate) use decoder::{Decoder, Lines, Piece};
pub(crate) use report::{Outcome, Report};
use serde_json::Value;

use crate::table::{Format, Row};

/// Reads one dialect of JSON lines.
pub(crate) trait Reader: Send {
    fn read(&mut self, event: &Value, report: &Report);

    /// The CLI has ended. `usage_file` is what it left there, or null.
    fn finish(&mut self, _exited_well: bool, _usage_file: &Value, _report: &Report) {}
}

/// `None` for plain text, and for ACP, which is a conversation: see [`acp::connect`].
pub(crate) fn for_row(row: &Row) -> Option<Box<dyn Reader>> {
    Some(match row.output {
        Format::Text | Format::Acp => return None,
        Format::Jsonl => Box::new(jsonl::Jsonl::new(row.custom.as_ref()?.pointers().clone())),
        Format::Claude => Box::new(claude::Claude::default()),
        Format::Qwen => Box::new(claude::Claude::with_session_totals()),
        Format::Codex => Box::new(codex::Codex),
        Format::Copilot => Box::new(copilot::Copilot::default()),
        Format::Gemini => Box::new(gemini::Gemini),
        Format::Opencode => Box::new(opencode::Opencode::default()),
        Format::Antigravity => Box::new(antigravity::Antigravity),
    })
}

/// Look-ups by JSON pointer that treat a missing field as an empty one.
pub(crate) trait Fields {
    fn at(&self, pointer: &str) -> &Value;

    /// A string that is not empty.
    fn text(&self, pointer: &str) -> Option<&str> {
        self.at(pointer).as_str().filter(|text| !text.is_empty())
    }

    fn word(&self, pointer: &str) -> &str {
        self.text(pointer).unwrap_or_default()
    }

    /// Capped, so that sums of counts cannot overflow.
    fn count(&self, pointer: &str) -> u64 {
        self.at(pointer).as_u64().unwrap_or(0).min(1 << 40)
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }
}

impl Fields for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

/// A tool's arguments or result for a person: the command line or the text, else the JSON.
fn summarize(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) if parts.iter().any(|part| part.text("/text").is_some()) => {
            parts.iter().filter_map(|part| part.text("/text")).collect::<Vec<_>>().join("\n")
        }
        Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => {
            value.text("/command").map_or_else(|| value.to_string(), str::to_owned)
        }
    }
}
