//! A user's CLI that prints JSON lines, read through the pointers in its launcher.

use serde_json::Value;

use super::{Fields, Outcome, Reader, Report, summarize};
use crate::{Usage, table::Pointers};

pub(super) struct Jsonl {
    pointers: Pointers,
    question: Option<String>,
    error: Option<String>,
    used: Usage,
}

impl Jsonl {
    pub(super) fn new(pointers: Pointers) -> Self {
        Self { pointers, question: None, error: None, used: Usage::default() }
    }
}

impl Reader for Jsonl {
    fn read(&mut self, event: &Value, report: &Report) {
        let Self { pointers, question, error, used } = self;
        let find = |pointer: &Option<String>| {
            pointer
                .as_deref()
                .map(|pointer| event.at(pointer))
                .filter(|value| !value.is_null() && *value != false && *value != "")
        };
        report.session(find(&pointers.session).map(summarize).as_deref());
        if pointers.text_when.iter().all(|(pointer, wanted)| event.word(pointer) == wanted) {
            report.text(find(&pointers.text).and_then(Value::as_str).unwrap_or_default());
        }
        *question = find(&pointers.question).map(summarize).or(question.take());
        *error = find(&pointers.error).map(summarize).or(error.take());

        let before = *used;
        used.input_tokens = find(&pointers.input_tokens).map_or(used.input_tokens, |value| value.count(""));
        used.output_tokens =
            find(&pointers.output_tokens).map_or(used.output_tokens, |value| value.count(""));
        used.cost_usd = find(&pointers.cost_usd).and_then(Value::as_f64).or(used.cost_usd);
        if *used != before {
            report.usage(*used);
        }
    }

    fn finish(&mut self, exited_well: bool, _usage_file: &Value, report: &Report) {
        match (self.error.take(), self.question.take()) {
            (Some(error), _) => report.fail(None, &error),
            (None, Some(question)) if exited_well => report.end(Outcome::Question(question)),
            (None, None) if exited_well && report.has_text() => report.end(Outcome::Done),
            _ => {}
        }
    }
}
