//! The log, and the trace context of a request.

use std::io::IsTerminal;

use axum::http::HeaderMap;
use tracing_subscriber::EnvFilter;

/// What W3C asks everyone to pass on of a `tracestate`.
const LONGEST_STATE: usize = 512;
const MOST_STATE_ENTRIES: usize = 32;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Sends the log to standard error. `level` holds unless `HOPGATE_LOG` is set.
pub(crate) fn start_log(format: LogFormat, level: &str) {
    // The OTLP library warns of every batch that fails. `otlp` says it once.
    let filter = EnvFilter::try_from_env("HOPGATE_LOG")
        .unwrap_or_else(|_| format!("{level},opentelemetry-otlp=error").into());
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    // Reporting that the log's disk is full would panic on that same disk.
    let log = log.log_internal_errors(false);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// The caller's W3C trace context. One that is malformed or sent twice is ignored, as the standard asks.
pub(crate) fn traceparent(headers: &HeaderMap) -> Option<String> {
    let mut values = headers.get_all("traceparent").into_iter();
    let text = values.next().filter(|_| values.next().is_none())?.to_str().ok()?.trim();
    let fields = Vec::from_iter(text.splitn(5, '-'));
    let [version, trace, parent, flags, later @ ..] = fields.as_slice() else { return None };
    let is_hex = |field: &str, length| {
        field.len() == length && field.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, length| is_hex(field, length) && field.contains(|digit| digit != '0');
    let known_version = is_hex(version, 2) && *version != "ff" && (*version != "00" || later.is_empty());
    (known_version && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2))
        .then(|| format!("00-{trace}-{parent}-{flags}"))
}

/// The caller's W3C `tracestate`, less the last entries of one that is too long. A malformed one is ignored.
pub(crate) fn tracestate(headers: &HeaderMap) -> Option<String> {
    let lines: Vec<_> =
        headers.get_all("tracestate").iter().map(|line| line.to_str().ok()).collect::<Option<_>>()?;
    let entries =
        lines.iter().flat_map(|line| line.split(',')).map(str::trim).filter(|entry| !entry.is_empty());
    let entries = Vec::from_iter(entries);
    let is_entry = |entry: &&str| {
        let Some((key, value)) = entry.split_once('=') else { return false };
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        key.starts_with(is_plain)
            && key.chars().all(|c| is_plain(c) || "_-*/@".contains(c))
            && key.len() <= 256
            && (1..=256).contains(&value.len())
            && !value.contains(['=', '\t'])
    };
    if entries.len() > MOST_STATE_ENTRIES || !entries.iter().all(is_entry) {
        return None;
    }
    let mut length = 0;
    let kept = Vec::from_iter(entries.into_iter().take_while(|entry| {
        length += entry.len() + 1;
        length <= LONGEST_STATE + 1
    }));
    (!kept.is_empty()).then(|| kept.join(","))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn headers(name: &str, lines: &[&str]) -> HeaderMap {
        HeaderMap::from_iter(lines.iter().map(|line| (name.parse().unwrap(), line.parse().unwrap())))
    }

    #[test]
    fn a_tracestate_is_joined_and_cut_at_an_entry() {
        let read = |lines: &[&str]| tracestate(&headers("tracestate", lines));
        assert_eq!(read(&["a=1 , ,b@c=2", "d=x y"]).as_deref(), Some("a=1,b@c=2,d=x y"));
        let long = format!("k={}", "v".repeat(250));
        assert_eq!(read(&[&long, &long, &long]), Some(format!("{long},{long}")));
        for bad in ["", "a", "A=1", "a=", "a=1,b=2=3", &"a=1,".repeat(33)] {
            assert_eq!(read(&[bad]), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_kept_of_a_trace_context_is_kept_whole_by_the_next_gateway(
            parent in "[0f][01f]-[0-9a-g]{32}-[0-9a-f]{15,16}-[0-9a-f]{2}(-x)?",
            state in "( ?[a-z@]{1,3}=[a-z0-9 ]{0,200},){0,6}[ -~]{0,2}",
        ) {
            if let Some(kept) = traceparent(&headers("traceparent", &[&parent])) {
                prop_assert_eq!(traceparent(&headers("traceparent", &[&kept])), Some(kept.clone()));
                prop_assert_eq!(traceparent(&headers("traceparent", &[&kept, &kept])), None);
            }
            if let Some(kept) = tracestate(&headers("tracestate", &[&state])) {
                prop_assert!(kept.len() <= LONGEST_STATE);
                prop_assert_eq!(tracestate(&headers("tracestate", &[&kept])), Some(kept.clone()));
            }
        }
    }

    #[test]
    fn only_a_well_formed_traceparent_is_kept() {
        let read = |text: &str| {
            traceparent(&HeaderMap::from_iter([("traceparent".parse().unwrap(), text.parse().unwrap())]))
        };
        let ids = format!("{}-{}", "ab".repeat(16), "cd".repeat(8));
        for good in [format!("00-{ids}-01"), format!("01-{ids}-01-more")] {
            assert_eq!(read(&good), Some(format!("00-{ids}-01")));
        }
        let zeros = ids.replace("ab", "00");
        for bad in [
            format!("ff-{ids}-01"),
            format!("00-{ids}-01-x"),
            format!("00-{zeros}-01"),
            format!("00-{ids}"),
            "a b".into(),
        ] {
            assert_eq!(read(&bad), None, "{bad}");
        }
    }
}
