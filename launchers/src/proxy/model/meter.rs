//! Reads the usage out of a model's answer as it passes the key proxy.
//!
//! Most CLIs report their usage only with their result, which a turn that is cut short never gives.

use serde_json::Value;

use crate::{
    ModelCall, Usage,
    readers::{Fields, Lines, Piece, Report},
};

/// Of one event, or of an answer that is not streamed. A larger one passes uncounted.
const LARGEST_EVENT: usize = 4 << 20;

/// Counts one model call. The count is sent on when the call ends, however it ends.
pub(super) struct Meter {
    body: Body,
    used: Usage,
    report: Report,
    traced: Traced,
}

/// A call for the turn's trace, if it has one. It is reported when this is dropped.
#[derive(Default)]
pub(super) struct Traced(Option<(ModelCall, Report)>);

impl Traced {
    pub(super) fn new(call: Option<ModelCall>, report: &Report) -> Self {
        Self(call.map(|call| (call, report.clone())))
    }

    pub(super) fn update(&mut self, change: impl FnOnce(&mut ModelCall)) {
        if let Some((call, _)) = &mut self.0 {
            change(call);
        }
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        if let Some((call, report)) = self.0.take() {
            report.model_call(call.ended());
        }
    }
}

enum Body {
    Events(Lines),
    Whole(Vec<u8>),
}

impl Meter {
    pub(super) fn new(is_json: bool, report: Report, traced: Traced) -> Self {
        let body =
            if is_json { Body::Whole(Vec::new()) } else { Body::Events(Lines::new(LARGEST_EVENT as u64)) };
        Self { body, used: Usage::default(), report, traced }
    }

    pub(super) fn broke_off(&mut self) {
        self.traced.update(|call| call.error = Some("incomplete".into()));
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        let Self { body, used, report, traced } = self;
        match body {
            Body::Whole(body) => body.extend(bytes.iter().take(LARGEST_EVENT - body.len())),
            Body::Events(lines) => lines.feed(bytes, |piece| {
                if let Piece::Line(line) = piece
                    && let Some(data) = line.strip_prefix("data:").filter(|data| data.contains("\"usage"))
                {
                    count(data.as_bytes(), used, report, traced);
                }
            }),
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        match &self.body {
            Body::Whole(body) => count(body, &mut self.used, &self.report, &mut self.traced),
            Body::Events(_) => self.feed(b"\n"),
        }
        self.report.send_usage();
    }
}

/// Each API gives the call's totals so far, and may leave out those that have not changed.
fn count(json: &[u8], used: &mut Usage, report: &Report, traced: &mut Traced) {
    let value: Value = serde_json::from_slice(json).unwrap_or_default();
    let events = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    let now = events.iter().filter_map(usage_in).fold(*used, Usage::at_least);
    report.metered(now.minus(*used));
    *used = now;
    traced.update(|call| {
        events.iter().for_each(|event| call.read_answer(event));
        call.usage = Some(now).filter(|now| *now != Usage::default());
    });
}

fn usage_in(event: &Value) -> Option<Usage> {
    let places = ["/usage", "/message/usage", "/response/usage", "/usageMetadata"];
    let usage = places.into_iter().map(|place| event.at(place)).find(|usage| usage.is_object())?;
    let sum = |pointers: &[&str]| pointers.iter().map(|pointer| usage.count(pointer)).sum();
    let (input_tokens, cached_tokens, output_tokens) = if usage.get("promptTokenCount").is_some() {
        // Gemini.
        (
            sum(&["/promptTokenCount"]),
            sum(&["/cachedContentTokenCount"]),
            sum(&["/candidatesTokenCount", "/thoughtsTokenCount"]),
        )
    } else if usage.get("prompt_tokens").is_some() {
        // OpenAI's Chat Completions.
        (
            sum(&["/prompt_tokens"]),
            sum(&["/prompt_tokens_details/cached_tokens"]),
            sum(&["/completion_tokens"]),
        )
    } else {
        // Anthropic counts cached tokens beside the input, and OpenAI's Responses within it.
        (
            sum(&["/input_tokens", "/cache_read_input_tokens", "/cache_creation_input_tokens"]),
            sum(&["/cache_read_input_tokens", "/input_tokens_details/cached_tokens"]),
            sum(&["/output_tokens"]),
        )
    };
    Some(Usage { input_tokens, cached_tokens, output_tokens, cost_usd: None })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Event;

    fn metered(is_json: bool, body: &str, piece: usize) -> Vec<Event> {
        let (report, mut events) = Report::new(None);
        let mut meter = Meter::new(is_json, report, Traced::default());
        body.as_bytes().chunks(piece).for_each(|piece| meter.feed(piece));
        drop(meter);
        std::iter::from_fn(|| events.try_recv().ok()).collect()
    }

    #[test]
    fn each_api_is_counted_once_wherever_its_writes_end() {
        let used = Usage { input_tokens: 100, cached_tokens: 60, output_tokens: 9, cost_usd: None };
        let start = json!({"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 1});
        let gemini = |thoughts| json!({"usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 4, "thoughtsTokenCount": thoughts}});
        for events in [
            [json!({"message": {"usage": start}}), json!({"usage": {"output_tokens": 9}})],
            [
                json!({"response": {"usage": null}}),
                json!({"response": {"usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 9}}}),
            ],
            [
                json!({"choices": [{"delta": {"content": "data: {\"usage\": {\"prompt_tokens\": 999}}"}}]}),
                json!({"usage": {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens": 9}}),
            ],
            [gemini(1), gemini(5)],
        ] {
            let stream = events.each_ref().map(|event| format!("event: x\r\ndata: {event}")).join("\r\n\r\n");
            for piece in 1..40 {
                assert_eq!(metered(false, &stream, piece), [Event::Usage(used)], "{stream}");
                assert_eq!(metered(true, &format!("{:#}", json!(events)), piece), [Event::Usage(used)]);
            }
        }
    }

    #[test]
    fn an_answer_with_no_usage_counts_nothing() {
        for body in
            ["", "data: {\"usage", "{\"input_tokens\": 5}", "data: {\"usage\": {\"input_tokens\": -1}}"]
        {
            assert_eq!((metered(false, body, 3), metered(true, body, 3)), (vec![], vec![]));
        }
    }
}
