//! Codex's `exec --json`. It has no deltas, and its usage covers the session.

use serde_json::Value;

use super::{Fields, Outcome, Reader, Report};
use crate::{Usage, trouble::Trouble};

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
            "error" => report.retrying(Trouble::from_words(event.word("/message"))),
            "turn.failed" => report.fail(None, event.word("/error/message")),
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
