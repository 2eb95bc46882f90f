//! Tells a refused login from a used-up quota from any other error, by status or by wording.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{
    AgentSpec, Failure, FailureKind,
    text::{self, Pattern, is_match, pattern},
};

/// No provider's window is longer than a month, and a wild figure must not overflow a clock.
pub(crate) const LONGEST_RESET: Duration = Duration::from_secs(31 * 24 * 60 * 60);

static QUOTA: Pattern = pattern!(
    r"(?i-u)(status|error|code|http)\W{0,3}429\b|\b429\W{1,3}too many|too many requests|rate.limit|ratelimiterror|quota.{0,40}(exceed|exhaust|used up|reset|reached|increase)|(exceed|exhaust|insufficient|daily|out of).{0,40}quota|resource.exhausted|usage limit|(hit|reached) your .{0,20}limit|limit reached|credit balance|out of credits|spend(ing)? cap"
);
static LOGIN: Pattern = pattern!(
    r"(?i-u)(status|error|code|http)\W{0,3}401\b|unauthori[sz]ed|unauthenticated|authentication.(failed|error|required)|failed to authenticate|no auth(entication| type)|set an auth method|(invalid|incorrect|missing).(x-)?api.key|api key (is )?not valid|not (logged|signed) in|/login\b|(log|sign) in again|token (has |was )?(expired|revoked)|refresh token"
);
/// Google has taken the login, and will not serve its account.
static ACCOUNT: Pattern = pattern!(
    r"(?i-u)unsupported_client|ineligibletier|(no longer supported|not eligible) for (gemini|antigravity)|eligibility check failed|requires setting the google_cloud_project|invalid google cloud project|must be a named user"
);
static LASTING: Pattern = pattern!(
    r"(?i-u)insufficient_quota|daily|per.?day|usage.limit|credit balance|out of credits|spend(ing)? cap"
);
static RESETS_IN: Pattern = pattern!(
    r"(?i-u)(?:resets?|retry|try again)(?: in| after|Delay\W+|_in_seconds\W+) *((?:[0-9]+(?:\.[0-9]+)? ?(?:days?|hours?|minutes?|mins?|seconds?|secs?|ms|[dhms])? ?)+)"
);
static RESETS_AT: Pattern = pattern!(r"(?i-u)(?:limit reached\||resets_?at\W+)([0-9]{10})\b");

/// Something that went wrong between a CLI and its model.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Trouble {
    pub(crate) kind: FailureKind,
    pub(crate) message: String,
    pub(crate) resets_in: Option<Duration>,
}

impl Trouble {
    /// An error whose words are not to be interpreted.
    pub(crate) fn plain(message: &str) -> Self {
        Self { kind: FailureKind::Error, message: text::one_line(message), resets_in: None }
    }

    pub(crate) fn from_words(message: &str) -> Self {
        Self::new(None, message)
    }

    /// The HTTP status decides, where there is one that means something.
    pub(crate) fn new(status: Option<u64>, message: &str) -> Self {
        let kind = match status {
            Some(401) => FailureKind::Login,
            Some(402 | 429) => FailureKind::Quota,
            Some(500..) => FailureKind::Error,
            _ if is_match(&QUOTA, message) && !message.contains("Disk quota") => FailureKind::Quota,
            _ if is_match(&LOGIN, message) || is_match(&ACCOUNT, message) => FailureKind::Login,
            Some(403) => FailureKind::Login,
            _ => FailureKind::Error,
        };
        let resets_in = if kind == FailureKind::Quota { reset_named_in(message) } else { None };
        Self { kind, resets_in, ..Self::plain(message) }
    }

    /// Whether its words say that waiting a few seconds will not help.
    pub(crate) fn is_lasting(&self) -> bool {
        self.kind == FailureKind::Quota && is_match(&LASTING, &self.message)
    }

    pub(crate) fn into_failure(self, agent: &AgentSpec) -> Failure {
        let remedy = match self.kind {
            FailureKind::Login => agent.login_remedy(),
            FailureKind::Quota => format!(
                "Retry when the quota has reset{}, or give the agent `wait_for_quota` or a `fallback`.",
                self.resets_in.map(|wait| format!(" (in {})", text::duration(wait))).unwrap_or_default()
            ),
            FailureKind::Error
            | FailureKind::Timeout
            | FailureKind::Limit
            | FailureKind::Sandbox
            | FailureKind::Environment => {
                "Retry the task. If it fails again, run `hopgate doctor` and read the gateway's log.".into()
            }
        };
        Failure { resets_in: self.resets_in, ..Failure::new(self.kind, self.message, remedy) }
    }
}

/// The time until a moment that is given in seconds since 1970.
pub(crate) fn until(seconds: u64) -> Duration {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Duration::from_secs(seconds).saturating_sub(now).min(LONGEST_RESET)
}

/// A wait that is given as a number of seconds.
pub(crate) fn seconds(text: &str) -> Option<Duration> {
    Some(Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()?.min(LONGEST_RESET))
}

fn reset_named_in(message: &str) -> Option<Duration> {
    let find = |pattern: &Pattern| {
        let found = pattern.as_ref()?.captures(message.as_bytes())?.get(1)?;
        Some(message.get(found.range())?.trim().to_lowercase())
    };
    if let Some(moment) = find(&RESETS_AT) {
        return Some(until(moment.parse().ok()?));
    }
    let span = find(&RESETS_IN)?;
    seconds(&span)
        .or_else(|| Some(humantime::parse_duration(&span.replace(' ', "")).ok()?.min(LONGEST_RESET)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_tell_the_kind() {
        for (message, kind) in [
            ("exceeded retry limit, last status: 429 Too Many Requests", FailureKind::Quota),
            ("You've hit your limit · resets 3pm", FailureKind::Quota),
            ("[API Error: 401 scripted failure]", FailureKind::Login),
            ("Invalid API key · Please run /login", FailureKind::Login),
            ("You hit your spend cap set by the owner of your workspace.", FailureKind::Quota),
            (
                "This client is no longer supported for Gemini Code Assist for individuals.",
                FailureKind::Login,
            ),
            ("reasonCode: 'UNSUPPORTED_CLIENT',", FailureKind::Login),
            ("This account requires setting the GOOGLE_CLOUD_PROJECT env var.", FailureKind::Login),
            ("syntax error on line 429", FailureKind::Error),
            ("cp: Disk quota exceeded", FailureKind::Error),
            ("Compiling ratelimit v0.1.0", FailureKind::Error),
            ("test quota::is_counted ... ok", FailureKind::Error),
            ("could not reach 127.0.0.1:44010", FailureKind::Error),
        ] {
            assert_eq!(Trouble::from_words(message).kind, kind, "{message}");
        }
        assert!(Trouble::from_words("429: daily quota exceeded").is_lasting());
    }

    #[test]
    fn a_named_reset_is_read() {
        for (message, seconds) in [
            ("Rate limit reached. Resets in 3s", 3.0),
            ("usage limit: try again in 2 hours 5 minutes.", 7500.0),
            ("quota exceeded: Please retry in 1.5s.", 1.5),
            (r#"RESOURCE_EXHAUSTED {"retryDelay": "39s"}"#, 39.0),
            (r#"usage limit {"resets_in_seconds":60}"#, 60.0),
            ("Claude AI usage limit reached|1000000000", 0.0),
        ] {
            assert_eq!(
                Trouble::from_words(message).resets_in,
                Some(Duration::from_secs_f64(seconds)),
                "{message}"
            );
        }
    }
}
