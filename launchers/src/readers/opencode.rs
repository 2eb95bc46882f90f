//! OpenCode's `run --format json`. It has no result event: a turn is done when its last model call
//! finished and it then ended well.

use serde_json::Value;

use super::{Fields, Outcome, Reader, Report};
use crate::{Usage, trouble::Trouble};

#[derive(Default)]
pub(super) struct Opencode {
    used: Usage,
    /// How the latest model call ended.
    latest: Option<Outcome>,
}

impl Reader for Opencode {
    fn read(&mut self, event: &Value, report: &Report) {
        report.session(event.text("/sessionID"));
        let part = event.at("/part");
        match event.word("/type") {
            "step_start" => self.latest = None,
            "text" => {
                report.new_message();
                report.text(part.word("/text"));
            }
            "tool_use" => {
                let (call, state) = (part.word("/callID"), part.at("/state"));
                report.tool_started(call, part.word("/tool"), state.at("/input"));
                report.tool_ended(
                    call,
                    state.get("error").unwrap_or(state.at("/output")),
                    state.word("/status") == "error",
                );
            }
            "step_finish" => {
                let cached_tokens = part.count("/tokens/cache/read");
                self.used = self.used.plus(Usage {
                    input_tokens: part.count("/tokens/input")
                        + cached_tokens
                        + part.count("/tokens/cache/write"),
                    cached_tokens,
                    output_tokens: part.count("/tokens/output") + part.count("/tokens/reasoning"),
                    cost_usd: part.at("/cost").as_f64(),
                });
                report.usage(self.used);
                self.latest.get_or_insert(Outcome::Done);
            }
            "error" => {
                let message = event.text("/error/data/message").unwrap_or(event.word("/error/name"));
                self.latest =
                    Some(Outcome::Failed(Trouble::new(event.at("/error/data/statusCode").as_u64(), message)));
            }
            _ => {}
        }
    }

    fn finish(&mut self, exited_well: bool, _usage_file: &Value, report: &Report) {
        if let Some(outcome) = self.latest.take().filter(|outcome| exited_well || *outcome != Outcome::Done) {
            report.end(outcome);
        }
    }
}
