//! Codex's `exec --json`. It has no deltas, and its usage covers the session.

use serde_json::Value;

use super::{Fields, Outcome, Reader, Report};
use crate::{FailureKind, Usage, trouble::Trouble};

pub(super) struct Codex;

impl Reader for Codex {
    fn read(&mut self, event: &Value, report: &Report) {
        let item = event.at("/item");
        match event.word("/type") {
            "thread.started" => report.session(event.text("/thread_id")),
            "item.completed" if item.word("/type") == "agent_message" => {
                report.new_message();
                report.text(item.word("/text"));
            }
            "item.completed" if item.word("/type") == "reasoning" => report.watch.recovered(),
            "item.started" => tool(item, false, report),
            "item.completed" => tool(item, true, report),
            // Only `turn.failed` is final.
            "error" => report.retrying(trouble(event.word("/message"), report)),
            "turn.failed" => match event.text("/error/message") {
                Some(message) => report.end(Outcome::Failed(trouble(message, report))),
                None => report.fail(None, ""),
            },
            "turn.completed" => {
                report.session_usage(Usage {
                    input_tokens: event.count("/usage/input_tokens"),
                    cached_tokens: event.count("/usage/cached_input_tokens"),
                    output_tokens: event.count("/usage/output_tokens"),
                    cost_usd: None,
                });
                report.end(Outcome::Done);
            }
            _ => {}
        }
    }
}

/// Codex gives the end of a limit as a time of day.
fn trouble(message: &str, report: &Report) -> Trouble {
    let mut trouble = Trouble::from_words(message);
    if trouble.kind == FailureKind::Quota {
        trouble.resets_in = trouble.resets_in.or_else(|| report.clock().wait_named_in(message));
    }
    trouble
}

fn tool(item: &Value, ended: bool, report: &Report) {
    let (name, input, output) = match item.word("/type") {
        "command_execution" => ("shell", "/command", "/aggregated_output"),
        "mcp_tool_call" => (item.word("/tool"), "/arguments", "/result/content"),
        "file_change" => ("apply_patch", "/changes", "/status"),
        "web_search" => ("web_search", "/query", "/status"),
        _ => return,
    };
    let id = item.word("/id");
    report.tool_started(id, name, item.at(input));
    if ended {
        let status = item.word("/status");
        if status == "declined" {
            report.tool_denied(id);
        }
        let output = item.pointer("/error/message").unwrap_or(item.at(output));
        report.tool_ended(id, output, matches!(status, "failed" | "declined"));
    }
}
