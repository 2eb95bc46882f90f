//! Antigravity's `stream-json`, as its release notes and its users describe it. It has not been run.

use serde_json::Value;

use super::{Fields, Outcome, Reader, Report};
use crate::Usage;

pub(super) struct Antigravity;

impl Reader for Antigravity {
    fn read(&mut self, event: &Value, report: &Report) {
        let (step, result) = (event.at("/step_update"), event.at("/result"));
        match (event.word("/event"), step.word("/step_type")) {
            ("init", _) => report.session(event.text("/conversation_id")),
            ("step_update", "agent_response") => report.text(step.word("/text_delta")),
            ("step_update", "tool") => {
                let (call, tool) = (step.count("/step_index").to_string(), step.at("/tool_info"));
                report.tool_started(&call, step.word("/tool_name"), tool.at("/parameters"));
                if let state @ ("DONE" | "ERROR") = step.word("/state") {
                    report.tool_ended(
                        &call,
                        tool.pointer("/error/message").unwrap_or(tool.at("/output")),
                        state == "ERROR",
                    );
                }
            }
            ("result", _) => {
                report.session_usage(Usage {
                    input_tokens: result.count("/usage/input_tokens"),
                    cached_tokens: result.count("/usage/cache_read_tokens"),
                    output_tokens: result.count("/usage/output_tokens"),
                    cost_usd: None,
                });
                if result.word("/status") != "SUCCESS" {
                    return report.fail(None, result.text("/error").unwrap_or(result.word("/response")));
                }
                if !report.has_text() {
                    report.text(result.word("/response"));
                }
                report.end(Outcome::Done);
            }
            _ => {}
        }
    }
}
