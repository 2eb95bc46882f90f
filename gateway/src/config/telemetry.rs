//! `[telemetry]`, and the standard `OTEL_*` variables that say whether and where spans are sent.
//!
//! A wrong variable is only a warning, as OpenTelemetry asks: it may have been set for other programs.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{resolver::Resolver, values::Address};

const TRACES_PATH: &str = "/v1/traces";
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
/// A header's value of this length is masked, whatever the header's name.
const SHORTEST_KEY: usize = 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TelemetryTable {
    /// The OTLP collector that gets traces. Default: `OTEL_EXPORTER_OTLP_ENDPOINT`, else there are none.
    otlp_endpoint: Option<Address>,
}

/// Where spans go. The exporter reads its headers and its other variables by itself.
#[derive(Clone, PartialEq)]
pub(crate) struct Collector {
    pub(crate) url: url::Url,
    pub(crate) is_grpc: bool,
    pub(crate) timeout: Duration,
}

/// Gives a variable that is set and not blank.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Resolver<'_> {
    pub(super) fn collector(&mut self, table: TelemetryTable) -> Option<Collector> {
        let variables = |name: &str| {
            std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let collector = find(table.otlp_endpoint, &variables, &mut self.cautions)?;
        let keys = keys_in(&exporter_variable(&variables, "HEADERS").unwrap_or_default());
        if !keys.is_empty() {
            self.sends_secret_to("telemetry.otlp_endpoint", &Address(collector.url.clone()));
        }
        self.secrets.extend(keys.into_iter().map(Into::into));
        Some(collector)
    }
}

/// The variable for traces wins over that for all signals.
fn exporter_variable(variables: Variables, name: &str) -> Option<String> {
    variables(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variables(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn find(written: Option<Address>, variables: Variables, cautions: &mut Vec<String>) -> Option<Collector> {
    let is_true = |value: Option<String>| value.is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let exporters = variables("OTEL_TRACES_EXPORTER").map(|names| names.to_lowercase());
    if is_true(variables("OTEL_SDK_DISABLED")) || exporters.as_deref() == Some("none") {
        return None;
    }
    if exporters.as_ref().is_some_and(|names| names.split(',').all(|name| name.trim() != "otlp")) {
        cautions.push("no traces are sent, as OTEL_TRACES_EXPORTER does not name `otlp`; add it".into());
        return None;
    }
    let named = exporter_variable(variables, "ENDPOINT");
    if written.is_none() && named.is_none() && exporters.is_none() {
        return None;
    }

    let protocol = exporter_variable(variables, "PROTOCOL").map(|protocol| protocol.to_lowercase());
    let is_grpc = protocol.as_deref() == Some("grpc");
    if !is_grpc && protocol.is_some_and(|protocol| protocol != "http/protobuf") {
        cautions
            .push("OTEL_EXPORTER_OTLP_PROTOCOL must be `grpc` or `http/protobuf`; the latter is used".into());
    }
    if exporter_variable(variables, "HEADERS").is_some_and(|headers| !headers.contains('=')) {
        cautions.push("OTEL_EXPORTER_OTLP_HEADERS is ignored; write it as `name=value,name=value`".into());
    }
    for name in ["CERTIFICATE", "CLIENT_CERTIFICATE"] {
        if exporter_variable(variables, name).is_some() {
            cautions.push(format!(
                "OTEL_EXPORTER_OTLP_{name} is not read; name a private CA in SSL_CERT_FILE, or send through a local collector"
            ));
        }
    }

    let is_whole = written.is_none() && variables("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some();
    let address = written.map(Ok).unwrap_or_else(|| {
        Address::try_from(match named {
            Some(host) if is_grpc && !host.contains("://") => {
                let scheme = if is_true(exporter_variable(variables, "INSECURE")) { "http" } else { "https" };
                format!("{scheme}://{host}")
            }
            Some(url) => url,
            None => format!("http://localhost:{}", if is_grpc { 4317 } else { 4318 }),
        })
    });
    let Ok(Address(mut url)) = address else {
        let problem = "no traces are sent, as OTEL_EXPORTER_OTLP_ENDPOINT must start with `https://` or \
                       `http://` and hold no password; keys go in OTEL_EXPORTER_OTLP_HEADERS";
        cautions.push(problem.into());
        return None;
    };
    if !is_grpc && !is_whole {
        let path = format!("{}{TRACES_PATH}", url.path().trim_end_matches('/').trim_end_matches(TRACES_PATH));
        url.set_path(&path);
    }
    let millis = exporter_variable(variables, "TIMEOUT").and_then(|millis| millis.parse::<u32>().ok());
    let timeout = millis.filter(|millis| *millis > 0).map(|millis| Duration::from_millis(millis.into()));
    Some(Collector { url, is_grpc, timeout: timeout.unwrap_or(USUAL_TIMEOUT) })
}

/// The keys in `name=value,…`. Another value, such as a data set's name, may be an ordinary word in tasks.
fn keys_in(headers: &str) -> Vec<String> {
    let key = |header: &str| {
        let (name, value) = header.split_once('=')?;
        let (name, value) = (name.to_lowercase(), percent_decode_str(value).decode_utf8_lossy());
        // Without a scheme such as `Bearer`.
        let key = value.split_whitespace().next_back()?;
        let is_named = ["auth", "key", "token", "secret", "password"].iter().any(|word| name.contains(word));
        (is_named || key.len() >= SHORTEST_KEY).then(|| key.to_owned())
    };
    headers.split(',').filter_map(key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The address, if any, and the number of warnings. `set` has `NAME=value` for each `OTEL_NAME`.
    fn found(written: Option<&str>, set: &str) -> (Option<String>, usize) {
        let variables = |name: &str| {
            let name = format!("{}=", name.strip_prefix("OTEL_")?.trim_start_matches("EXPORTER_OTLP_"));
            set.split(' ').find_map(|it| it.strip_prefix(&name)).map(str::to_owned)
        };
        let (written, mut cautions) = (written.map(|url| url.to_owned().try_into().unwrap()), Vec::new());
        let collector = find(written, &variables, &mut cautions);
        (collector.map(|collector| collector.url.into()), cautions.len())
    }

    #[test]
    fn the_config_wins_and_the_variables_mean_what_the_standard_says() {
        for (written, set, url, warnings) in [
            (None, "", None, 0),
            (Some("http://c:1/"), "TRACES_ENDPOINT=http://e", Some("http://c:1/v1/traces"), 0),
            (Some("http://c/otlp/v1/traces/"), "", Some("http://c/otlp/v1/traces"), 0),
            (None, "ENDPOINT=http://e/otlp", Some("http://e/otlp/v1/traces"), 0),
            (None, "ENDPOINT=http://e TRACES_ENDPOINT=http://t/in", Some("http://t/in"), 0),
            (None, "ENDPOINT=e:4317 PROTOCOL=GRPC", Some("https://e:4317/"), 0),
            (None, "ENDPOINT=e:4317 PROTOCOL=grpc INSECURE=true", Some("http://e:4317/"), 0),
            (None, "TRACES_EXPORTER=console,otlp", Some("http://localhost:4318/v1/traces"), 0),
            (None, "ENDPOINT=http://e PROTOCOL=http/json", Some("http://e/v1/traces"), 1),
            (None, "ENDPOINT=e:4318", None, 1),
            (Some("http://c"), "HEADERS=abc", Some("http://c/v1/traces"), 1),
            (Some("http://c"), "SDK_DISABLED=TRUE", None, 0),
            (Some("http://c"), "TRACES_EXPORTER=none", None, 0),
            (Some("http://c"), "TRACES_EXPORTER=zipkin", None, 1),
        ] {
            assert_eq!(found(written, set), (url.map(str::to_owned), warnings), "{written:?} {set}");
        }
    }

    #[test]
    fn keys_in_headers_are_secrets_and_other_values_are_not() {
        let headers = "Authorization=Basic%20YTpi==, x-dataset=production,x-team=0123456789abcdef0123,odd";
        assert_eq!(keys_in(headers), ["YTpi==", "0123456789abcdef0123"]);
    }
}
