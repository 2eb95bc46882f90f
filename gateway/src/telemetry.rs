//! The log, and the trace context of a request.

use std::io::IsTerminal;

use axum::http::HeaderMap;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Sends the log to standard error. `level` holds unless `HOPGATE_LOG` is set.
pub(crate) fn start_log(format: LogFormat, level: &str) {
    let filter = EnvFilter::try_from_env("HOPGATE_LOG").unwrap_or_else(|_| level.into());
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    // Reporting that the log's disk is full would panic on that same disk.
    let log = log.log_internal_errors(false);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// The caller's W3C trace context. One that is malformed is ignored, as the standard asks.
pub(crate) fn traceparent(headers: &HeaderMap) -> Option<String> {
    let text = headers.get("traceparent")?.to_str().ok()?.trim();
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

#[cfg(test)]
mod tests {
    use super::*;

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
