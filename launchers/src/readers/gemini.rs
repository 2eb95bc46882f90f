//! Gemini CLI's `stream-json`. Its answer comes only as deltas.

use serde_json::Value;

use super::{Fields, Outcome, Reader, Report};
use crate::Usage;

pub(super) struct Gemini;

impl Reader for Gemini {
    fn read(&mut self, event: &Value, report: &Report) {
        let call = event.word("/tool_id");
        let failed = event.word("/status") != "success";
        match event.word("/type") {
            "init" => report.session(event.text("/session_id")),
            "message" if event.word("/role") == "assistant" => report.text(event.word("/content")),
            "tool_use" => report.tool_started(call, event.word("/tool_name"), event.at("/parameters")),
            "tool_result" => {
                if event.word("/error/type") == "policy_violation" {
                    report.tool_denied(call);
                }
                report.tool_ended(
                    call,
                    event.pointer("/error/message").unwrap_or(event.at("/output")),
                    failed,
                );
            }
            "error" => report.note(event.word("/message")),
            "result" => {
                report.usage(Usage {
                    input_tokens: event.count("/stats/input_tokens"),
                    cached_tokens: event.count("/stats/cached"),
                    output_tokens: event.count("/stats/output_tokens"),
                    cost_usd: None,
                });
                if failed {
                    report.fail(None, event.word("/error/message"))
                } else {
                    report.end(Outcome::Done)
                }
            }
            _ => {}
        }
    }
}
