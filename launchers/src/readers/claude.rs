//! Claude Code's `stream-json`, which Grok and Qwen imitate.
//!
//! Claude and Qwen also print an API error as if the model had said it. That is never the answer.

use std::{collections::HashMap, time::Duration};

use serde_json::Value;

use super::{Fields, Outcome, Reader, Report};
use crate::{
    FailureKind, Usage,
    trouble::{self, Trouble},
    watch::SHORT_WAIT,
};

const QWEN_ERROR: &str = "[API Error:";

#[derive(Default)]
pub(super) struct Claude {
    session_totals: bool,
    /// Whether the current message's text has come as deltas already.
    streamed: bool,
    /// A whole message that reads like an error, until the next event shows whether it is one.
    possible_error: Option<String>,
    /// The usage of each model call, by its message's id, and their sum.
    calls: HashMap<String, Usage>,
    used: Usage,
    /// The id of the message that is being streamed.
    streaming: String,
    /// When the subscription's used-up window resets, in seconds since 1970.
    resets_at: Option<u64>,
    /// What it had used by a result that came with messages still to be answered.
    answered: Option<Usage>,
}

impl Reader for Claude {
    fn read(&mut self, event: &Value, report: &Report) {
        let kind = event.word("/type");
        let own = event.at("/parent_tool_use_id").is_null();
        if matches!(kind, "stream_event" | "assistant" | "user") {
            self.release_possible_error(report);
        }
        match (kind, event.word("/subtype")) {
            ("user", _) if event.at("/isReplay") == true => report.heard(event.word("/uuid")),
            ("command_lifecycle", _) if event.word("/state") == "started" => {
                report.heard(event.word("/command_uuid"))
            }
            ("system", "init") => report.session(event.text("/session_id")),
            ("system", "api_retry" | "retry") => report.retrying(retry(event)),
            ("rate_limit_event", _) => {
                let limit = event.at("/rate_limit_info");
                // A window is `rejected` also while extra usage carries on.
                let stops = limit.word("/status") == "rejected" && limit.at("/isUsingOverage") != true;
                self.resets_at = limit.at("/resetsAt").as_u64().filter(|_| stops);
            }
            ("stream_event", _) if own => self.delta(event.at("/event"), report),
            ("assistant", _) if event.at("/error").is_null() && event.at("/is_api_error_message") != true => {
                self.message(event.at("/message"), own, report);
            }
            ("user", _) => {
                event.items("/message/content").iter().for_each(|block| tool_result(block, report))
            }
            ("result", _) => self.result(event, report),
            _ => {}
        }
    }

    fn finish(&mut self, exited_well: bool, _usage_file: &Value, report: &Report) {
        self.release_possible_error(report);
        if exited_well && self.answered.is_some() {
            report.end(Outcome::Done);
        }
        if report.outcome().is_none() {
            report.usage(self.used);
        }
    }
}

impl Claude {
    pub(super) fn with_session_totals() -> Self {
        Self { session_totals: true, ..Self::default() }
    }

    fn release_possible_error(&mut self, report: &Report) {
        report.text(&self.possible_error.take().unwrap_or_default());
    }

    fn delta(&mut self, event: &Value, report: &Report) {
        if event.word("/type") == "message_start" {
            self.streamed = false;
            report.watch.recovered();
            report.new_message();
            event.word("/message/id").clone_into(&mut self.streaming);
            self.count(event.word("/message/id"), event.at("/message/usage"));
        } else if event.word("/type") == "message_delta" {
            // Only this event has the whole of the call's output.
            self.count(&self.streaming.clone(), event.at("/usage"));
            report.usage(self.used);
        } else if let Some(text) = event.text("/delta/text") {
            self.streamed = true;
            if !text.starts_with(QWEN_ERROR) {
                report.text(text);
            }
        }
    }

    fn message(&mut self, message: &Value, own: bool, report: &Report) {
        for block in message.items("/content") {
            match (block.word("/type"), block.word("/text")) {
                ("tool_use", _) => {
                    report.tool_started(block.word("/id"), block.word("/name"), block.at("/input"))
                }
                ("text", text) if own && !self.streamed && !text.starts_with(QWEN_ERROR) => {
                    self.release_possible_error(report);
                    report.new_message();
                    if Trouble::from_words(text).kind == FailureKind::Error {
                        report.text(text);
                    } else {
                        self.possible_error = Some(text.to_owned());
                    }
                }
                _ => {}
            }
        }
        self.count(message.word("/id"), message.at("/usage"));
        report.usage(self.used);
    }

    /// One model call arrives as several events, each with its usage so far.
    fn count(&mut self, message: &str, usage: &Value) {
        let stated = self.tokens(usage);
        let call = self.calls.entry(message.to_owned()).or_default();
        self.used = self.used.plus(stated.minus(*call));
        *call = call.at_least(stated);
    }

    fn result(&mut self, event: &Value, report: &Report) {
        if event.word("/startup_failure_reason") == "resume_target_not_found" {
            return report.end(Outcome::SessionGone);
        }
        report.session(event.text("/session_id"));
        let (used, has_more) = (self.tokens(event.at("/usage")), report.close_inbox());
        let total = self.answered.unwrap_or_default().plus(with_cost(used, event));
        if self.session_totals {
            report.session_usage(used);
        } else if used != Usage::default() {
            report.usage(total);
        }
        for denial in event.items("/permission_denials") {
            report.denied(denial.word("/tool_name"), denial.at("/tool_input"));
        }

        if event.at("/is_error") == true || event.word("/subtype").starts_with("error") {
            let cause =
                ["/error/message", "/errors/0", "/result", "/subtype"].iter().find_map(|at| event.text(at));
            let status = event.at("/api_error_status").as_u64();
            let mut trouble = Trouble::new(status, cause.unwrap_or("the CLI failed"));
            if let Some(moment) = self.resets_at.filter(|_| matches!(status, None | Some(429))) {
                (trouble.kind, trouble.resets_in) = (FailureKind::Quota, Some(trouble::until(moment)));
            }
            return report.end(Outcome::Failed(trouble));
        }
        self.release_possible_error(report);
        if !report.has_text() {
            report.text(event.word("/result"));
        }
        if has_more {
            // They came after its last tool call. It answers them now, with a result of their own.
            self.answered = Some(total);
            return;
        }
        report.end(Outcome::Done);
    }

    /// Anthropic counts cached tokens beside the input; Qwen, like OpenAI, within it.
    fn tokens(&self, usage: &Value) -> Usage {
        let cached_tokens = usage.count("/cache_read_input_tokens");
        let beside =
            if self.session_totals { 0 } else { cached_tokens + usage.count("/cache_creation_input_tokens") };
        let input_tokens = usage.count("/input_tokens") + beside;
        Usage { input_tokens, cached_tokens, output_tokens: usage.count("/output_tokens"), cost_usd: None }
    }
}

/// Where the turn has figures of its own, which count subagents too, `total_cost_usd` covers the session.
fn with_cost(used: Usage, result: &Value) -> Usage {
    let of_model = |model: &Value| Usage {
        input_tokens: model.count("/inputTokens")
            + model.count("/cacheReadInputTokens")
            + model.count("/cacheCreationInputTokens"),
        cached_tokens: model.count("/cacheReadInputTokens"),
        output_tokens: model.count("/outputTokens"),
        cost_usd: model.at("/costUSD").as_f64(),
    };
    let models = result.at("/model_usage_since_last_result").as_object();
    let own = models.and_then(|models| models.values().map(of_model).reduce(Usage::plus));
    own.unwrap_or(Usage { cost_usd: result.at("/total_cost_usd").as_f64(), ..used })
}

fn retry(event: &Value) -> Trouble {
    let status = event.at("/error_status").as_u64();
    let cause = event.text("/error").or(event.text("/data/message")).unwrap_or("the model call failed");
    let message = status.map_or_else(|| cause.to_owned(), |status| format!("{cause} (status {status})"));
    let trouble = Trouble::new(status, &message);
    // A short delay is only the CLI's own back-off.
    let delay = Duration::from_millis(event.count("/retry_delay_ms"));
    let asked = (trouble.kind == FailureKind::Quota && delay > SHORT_WAIT).then_some(delay);
    Trouble { resets_in: asked.or(trouble.resets_in), ..trouble }
}

fn tool_result(block: &Value, report: &Report) {
    // Grok's result is JSON in a string.
    let inner: Value =
        block.text("/content").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let output = inner.get("output_for_prompt").unwrap_or(block.at("/content"));
    report.tool_ended(block.word("/tool_use_id"), output, block.at("/is_error") == true);
}
