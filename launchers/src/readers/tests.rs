//! The readers against what the real CLIs printed (in `transcripts/`), and against noise.

use std::{fs, path::Path};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Decoder, Outcome, Report, for_row};
use crate::{Event, FailureKind, Launcher, Session, ToolState, Usage, table::Kind};

const CLIS: [&str; 7] = ["claude", "codex", "copilot", "gemini", "grok", "opencode", "qwen"];

struct Reading {
    events: Vec<Event>,
    text: String,
    outcome: Option<Outcome>,
}

fn transcript(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("transcripts/{name}.jsonl"))).unwrap()
}

/// A name that is no CLI's reads plain text.
fn read_in_pieces(cli: &str, resumed: Option<Session>, bytes: &[u8], piece: usize) -> Reading {
    let reader = match Launcher::built_in(cli).map(|launcher| launcher.kind) {
        Some(Kind::Cli(row)) => for_row(&row),
        _ => None,
    };
    let (report, mut received) = Report::new(resumed);
    let mut decoder = Decoder::new(reader, 1 << 20);
    bytes.chunks(piece).for_each(|piece| decoder.feed(piece, &report));
    decoder.finish(true, &Value::Null, &report);
    let events: Vec<Event> = std::iter::from_fn(|| received.try_recv().ok()).collect();
    let text = events
        .iter()
        .filter_map(|event| if let Event::Text(text) = event { Some(text.as_str()) } else { None });
    Reading { text: text.collect(), outcome: report.outcome(), events }
}

fn read(cli: &str, bytes: &[u8]) -> Reading {
    read_in_pieces(cli, None, bytes, 4096)
}

fn lines(events: &[Value]) -> Vec<u8> {
    events.iter().map(|event| format!("{event}\r\n")).collect::<String>().into_bytes()
}

#[test]
fn a_tool_call_starts_and_ends_and_the_answer_comes_once() {
    for cli in CLIS {
        let reading = read(cli, &transcript(&format!("{cli}-tool-call")));
        let calls = reading
            .events
            .iter()
            .filter_map(|event| if let Event::ToolCall(call) = event { Some(call) } else { None });
        let [start, end] = calls.collect::<Vec<_>>()[..] else { panic!("{cli}: {:?}", reading.events) };
        assert_eq!((start.state, end.state), (ToolState::Started, ToolState::Done), "{cli}");
        assert!(start.input.contains("echo hello") && end.output.contains("hello"), "{cli}");
        assert_eq!(reading.text.replace("echo hello", "").matches("hello").count(), 1, "{cli}");
        assert!(reading.events.iter().any(|event| matches!(event, Event::Session(_))), "{cli}");
        assert_eq!(reading.outcome, Some(Outcome::Done), "{cli}");
    }
}

#[test]
fn an_api_error_is_never_the_answer() {
    for cli in CLIS {
        for (status, kind) in [(401, FailureKind::Login), (429, FailureKind::Quota)] {
            let reading = read(cli, &transcript(&format!("{cli}-http-{status}")));
            assert_eq!(reading.text, "", "{cli} {status}");
            let told = match reading.outcome {
                Some(Outcome::Failed(trouble)) => Some(trouble.kind),
                other => other.map(|other| panic!("{cli} {status}: {other:?}")),
            };
            let expected = match (cli, status) {
                // It names the status only on standard error.
                ("gemini", 401) => Some(FailureKind::Error),
                // It was still retrying when the recording stopped.
                ("qwen", 429) => None,
                _ => Some(kind),
            };
            assert_eq!(told, expected, "{cli} {status}");
        }
    }
}

#[test]
fn a_denied_tool_is_a_refusal() {
    for cli in ["claude", "copilot"] {
        let events = read(cli, &transcript(&format!("{cli}-denied"))).events;
        assert!(
            events
                .iter()
                .any(|event| matches!(event, Event::Refused(what) if what.contains("touch made.txt"))),
            "{cli}"
        );
    }
}

#[test]
fn a_sessions_total_becomes_the_turns_share() {
    let used = Usage { input_tokens: 100, output_tokens: 10, ..Usage::default() };
    let session = Session { id: "s".into(), used, ..Session::default() };
    let end = json!({"type": "turn.completed", "usage": {"input_tokens": 250, "output_tokens": 30}});
    let events = read_in_pieces("codex", Some(session), &lines(&[end]), 7).events;
    assert_eq!(events[0], Event::Usage(Usage { input_tokens: 150, output_tokens: 20, ..Usage::default() }));
}

#[test]
fn a_turn_with_no_result_has_used_what_its_calls_showed() {
    let stream = |event| json!({"type": "stream_event", "event": event});
    let message = |id| json!({"id": id, "usage": {"input_tokens": 100, "output_tokens": 1}});
    let events = [
        stream(json!({"type": "message_start", "message": message("a")})),
        json!({"type": "assistant", "message": message("a")}),
        stream(json!({"type": "message_delta", "usage": {"output_tokens": 40}})),
        stream(json!({"type": "message_start", "message": message("b")})),
    ];
    let used = Usage { input_tokens: 200, output_tokens: 41, ..Usage::default() };
    assert_eq!(read("claude", &lines(&events)).events.last(), Some(&Event::Usage(used)));
}

#[test]
fn an_answer_about_rate_limits_is_still_an_answer() {
    let said = json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "I added a rate limit."}]}});
    let result = |failed| json!({"type": "result", "is_error": failed, "result": "I added a rate limit."});
    assert_eq!(read("claude", &lines(&[said.clone(), result(false)])).text, "I added a rate limit.");
    assert_eq!(read("claude", &lines(&[said, result(true)])).text, "");
}

#[test]
fn a_used_up_window_is_the_cause_only_if_it_stopped_the_turn() {
    let limit = |status, overage| {
        let info = json!({"status": status, "isUsingOverage": overage, "resetsAt": 4_102_444_800_u64});
        json!({"type": "rate_limit_event", "rate_limit_info": info})
    };
    for (limits, status, kind) in [
        (vec![limit("rejected", false)], None, FailureKind::Quota),
        (vec![limit("rejected", true)], None, FailureKind::Error),
        (vec![limit("rejected", false), limit("allowed", false)], None, FailureKind::Error),
        (vec![limit("rejected", false)], Some(401), FailureKind::Login),
    ] {
        let end =
            json!({"type": "result", "is_error": true, "result": "It broke", "api_error_status": status});
        let outcome = read("claude", &lines(&[limits, vec![end]].concat())).outcome;
        assert!(matches!(&outcome, Some(Outcome::Failed(trouble)) if trouble.kind == kind), "{outcome:?}");
    }
}

#[test]
fn antigravitys_described_events_are_read() {
    let step = |step| json!({"event": "step_update", "step_update": step});
    let reading = read(
        "antigravity",
        &lines(&[
            json!({"event": "init", "conversation_id": "c1"}),
            step(json!({"step_type": "tool", "step_index": 1, "state": "DONE", "tool_name": "run_command"})),
            step(json!({"step_type": "agent_response", "text_delta": "Done."})),
            json!({"event": "result", "result": {"status": "SUCCESS", "response": "Done."}}),
        ]),
    );
    assert_eq!(
        (reading.text.as_str(), reading.events.len(), reading.outcome),
        ("Done.", 4, Some(Outcome::Done))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn text_does_not_depend_on_where_writes_end(text: String, noise: Vec<u8>, piece in 1..9_usize) {
        let bytes = [text.as_bytes(), &noise, text.as_bytes()].concat();
        prop_assert_eq!(read_in_pieces("text", None, &bytes, piece).text, String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn damaged_output_reads_the_same_in_any_pieces(cli in 0..CLIS.len(), damage: Vec<(usize, u8)>, piece in 1..200_usize) {
        let mut bytes = transcript(&format!("{}-tool-call", CLIS[cli]));
        let size = bytes.len();
        damage.into_iter().take(4).for_each(|(at, byte)| bytes[at % size] = byte);
        prop_assert_eq!(read_in_pieces(CLIS[cli], None, &bytes, piece).events, read(CLIS[cli], &bytes).events);
    }
}
