//! Copilot's `--output-format json`. Its tokens are not there but in a file, and cover the session.

use serde_json::Value;

use super::{Fields, Outcome, Reader, Report};
use crate::{Usage, trouble::Trouble};

#[derive(Default)]
pub(super) struct Copilot {
    /// The message whose text has come as deltas.
    streamed: Option<String>,
    /// An error that no successful message has followed.
    error: Option<Trouble>,
}

impl Reader for Copilot {
    fn read(&mut self, event: &Value, report: &Report) {
        let data = event.at("/data");
        let own = data.at("/parentToolCallId").is_null() && event.at("/agentId").is_null();
        let status = data.at("/statusCode").as_u64();
        let (message, call) = (data.word("/messageId"), data.word("/toolCallId"));
        match event.word("/type") {
            "assistant.message_delta" if own => {
                self.streamed = Some(message.to_owned());
                report.text(data.word("/deltaContent"));
            }
            "assistant.message" if own => {
                if self.streamed.take().as_deref() != Some(message) {
                    report.text(data.word("/content"));
                }
                self.error = None;
                report.new_message();
            }
            "tool.execution_start" => {
                report.tool_started(call, data.word("/toolName"), data.at("/arguments"))
            }
            "tool.execution_complete" => {
                if data.word("/error/code") == "denied" {
                    report.tool_denied(call);
                }
                let output = data.pointer("/error/message").unwrap_or(data.at("/result/content"));
                report.tool_ended(call, output, data.at("/success") == false);
            }
            "model.call_failure" => report.retrying(Trouble::new(status, data.word("/errorMessage"))),
            "session.error" => self.error = Some(Trouble::new(status, data.word("/message"))),
            "result" => {
                report.session(event.text("/sessionId"));
                match self.error.take() {
                    Some(error) => report.end(Outcome::Failed(error)),
                    None if event.at("/exitCode") == 0 => report.end(Outcome::Done),
                    None => report.fail(None, ""),
                }
            }
            _ => {}
        }
    }

    fn finish(&mut self, _exited_well: bool, usage_file: &Value, report: &Report) {
        let models =
            usage_file.at("/modelMetrics").as_object().into_iter().flat_map(|models| models.values());
        let used = models.map(|model| Usage {
            input_tokens: model.count("/usage/inputTokens"),
            cached_tokens: model.count("/usage/cacheReadTokens"),
            output_tokens: model.count("/usage/outputTokens"),
            cost_usd: None,
        });
        report.session_usage(used.fold(Usage::default(), Usage::plus));
    }
}
