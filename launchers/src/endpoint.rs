//! Calls to an agent's model: the one place where its real key is used.
//!
//! Invariant: the key goes only to addresses below `base_url`. Redirects are not followed, and an
//! error that quotes the key is masked.

use std::{
    collections::{BTreeMap, HashMap},
    error::Error,
    sync::OnceLock,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use reqwest::{Client, Request, Response, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::{
    AgentSpec, FailureKind, address,
    table::KeyCheck,
    text,
    trouble::{self, Trouble},
    watch::{RETRY_WINDOW, SHORT_WAIT},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ERROR_BODY: usize = 64 << 10;
const SHORTEST_WAIT: Duration = Duration::from_millis(500);

/// An agent's model server.
pub(crate) struct Endpoint {
    base: Url,
    key: Option<SecretString>,
}

/// An answer that is no success, read whole.
pub(crate) struct Rejection {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) trouble: Trouble,
    /// Whether the server never answered, so that the status is ours.
    pub(crate) unreachable: bool,
    /// Whether the wait that the server asks for has been tried, or is too long to try.
    pub(crate) waited_out: bool,
}

impl Endpoint {
    /// A `base_url` with no path gets the vendor's usual one, such as `/v1`.
    pub(crate) fn of(agent: &AgentSpec) -> Option<Self> {
        let usual = agent.row().map(|row| row.base_url.as_ref());
        let mut base = agent.base_url.as_ref().or(usual.flatten())?.clone();
        if base.path() == "/" {
            base.set_path(usual.map_or("/v1", |usual| usual.map_or("/", Url::path)));
        }
        Some(Self { base, key: agent.api_key.clone() })
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.expose_secret().trim())
    }

    /// The address of a path below the base. `None` if it would lead elsewhere.
    pub(crate) fn url(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let base = self.base.path().trim_end_matches('/');
        // People write `/v1` into `base_url` whether or not their CLI adds it.
        let version = base.rsplit('/').next().filter(|last| last.starts_with("v1"));
        let shortened = version.and_then(|version| path.strip_prefix('/')?.strip_prefix(version));
        let path = shortened.filter(|rest| rest.starts_with('/')).unwrap_or(path);

        let mut url = self.base.clone();
        url.set_path(&format!("{base}{path}"));
        let queries: Vec<&str> = [self.base.query(), query].into_iter().flatten().collect();
        url.set_query(Some(queries.join("&")).filter(|query| !query.is_empty()).as_deref());
        // Servers differ on whether these spell `..`, so all of them are refused.
        let lower = path.to_ascii_lowercase();
        let climbs = lower.replace("%2e", ".").contains("..") || lower.contains("%25");
        (!climbs && format!("{}/", url.path()).starts_with(&format!("{base}/"))).then_some(url)
    }

    /// The request for the server's list of models, in OpenAI's form unless the row says otherwise.
    pub(crate) fn list_models(&self, form: Option<&KeyCheck>) -> Option<Request> {
        let mut request =
            Request::new(Method::GET, self.url(form.map_or("/models", |form| &form.path), None)?);
        *request.timeout_mut() = Some(CONNECT_TIMEOUT);
        let bearer = BTreeMap::from([("authorization".to_owned(), "Bearer {api_key}".to_owned())]);
        if let Some(key) = self.key() {
            let headers = form.map_or(&bearer, |form| &form.headers).iter();
            let headers: HashMap<_, _> =
                headers.map(|(name, value)| (name.clone(), value.replace("{api_key}", key))).collect();
            *request.headers_mut() = HeaderMap::try_from(&headers).ok()?;
        }
        Some(request)
    }

    /// Sends a request, and again after each short `Retry-After`, which it first tells `on_wait` about.
    pub(crate) async fn send(
        &self,
        mut request: Request,
        on_wait: impl Fn(String),
    ) -> Result<Response, Rejection> {
        let client = self.client().map_err(Rejection::unreachable)?;
        let mut first_refusal: Option<Instant> = None;
        loop {
            let again = request.try_clone();
            let response = client
                .execute(request)
                .await
                .map_err(|error| Rejection::unreachable(&error.without_url()))?;
            if response.status().is_success() {
                return Ok(response);
            }
            let mut rejection = self.read(response).await;
            let asked =
                rejection.trouble.resets_in.filter(|_| rejection.status == StatusCode::TOO_MANY_REQUESTS);
            let (Some(wait), Some(again)) = (asked, again) else { return Err(rejection) };
            let wait = wait.max(SHORTEST_WAIT);
            if first_refusal.map_or(wait > SHORT_WAIT, |first| first.elapsed() + wait > RETRY_WINDOW) {
                rejection.waited_out = true;
                return Err(rejection);
            }
            first_refusal.get_or_insert_with(Instant::now);
            on_wait(format!("The model is rate-limited; trying again in {}.", text::duration(wait)));
            tokio::time::sleep(wait).await;
            request = again;
        }
    }

    async fn read(&self, mut response: Response) -> Rejection {
        let mut body = Vec::new();
        while let Ok(Some(chunk)) = response.chunk().await {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ERROR_BODY {
                break;
            }
        }
        let body = self.mask(&String::from_utf8_lossy(&body));
        let (status, headers) = (response.status(), response.headers().clone());
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let said = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
        let said = said.iter().find_map(|pointer| json.pointer(pointer)?.as_str()).unwrap_or(&body);

        let mut trouble = Trouble::new(Some(status.as_u16().into()), &body);
        let code = json.pointer("/error/code").and_then(Value::as_str).map(|code| format!(" ({code})"));
        trouble.message = text::one_line(&format!(
            "the model's server answered {status}: {said}{}",
            code.unwrap_or_default()
        ));
        if trouble.kind == FailureKind::Quota {
            trouble.resets_in = retry_after(&headers).or(trouble.resets_in);
        }
        Rejection { status, headers, body: body.into(), trouble, unreachable: false, waited_out: false }
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        self.key().map_or_else(|| text.to_owned(), |key| text.replace(key, "[masked]"))
    }

    /// Clients are shared, since making one reads every certificate. Loopback never goes through a proxy.
    fn client(&self) -> Result<&'static Client, &'static reqwest::Error> {
        static LOCAL: OnceLock<reqwest::Result<Client>> = OnceLock::new();
        static REMOTE: OnceLock<reqwest::Result<Client>> = OnceLock::new();
        let builder =
            || Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        if address::is_loopback(&address::normalise(self.base.host_str().unwrap_or_default())) {
            LOCAL.get_or_init(|| builder().no_proxy().build()).as_ref()
        } else {
            REMOTE.get_or_init(|| builder().build()).as_ref()
        }
    }
}

impl Rejection {
    /// For [`ModelCall::error`](crate::ModelCall::error).
    pub(crate) fn word(&self) -> String {
        if self.unreachable { "unreachable".into() } else { self.status.as_str().into() }
    }

    fn unreachable(error: &reqwest::Error) -> Self {
        let cause = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
        let cause = cause.map(ToString::to_string).unwrap_or_default();
        let message = format!("the model's server at the agent's `base_url` could not be reached: {cause}");
        Self {
            status: StatusCode::BAD_GATEWAY,
            headers: HeaderMap::new(),
            body: serde_json::json!({"error": {"message": message}}).to_string().into(),
            trouble: Trouble::plain(&message),
            unreachable: true,
            waited_out: false,
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?;
    let date = || httpdate::parse_http_date(value).ok()?.duration_since(std::time::UNIX_EPOCH).ok();
    trouble::seconds(value).or_else(|| Some(trouble::until(date()?.as_secs())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Launcher;

    fn url(launcher: &str, base: &str, path: &str) -> Option<String> {
        let mut agent = AgentSpec::new("a", Launcher::built_in(launcher).unwrap());
        agent.base_url = Some(base.parse().unwrap());
        Endpoint::of(&agent).unwrap().url(path, Some("a=1")).map(String::from)
    }

    #[test]
    fn a_base_url_works_with_or_without_its_version() {
        for base in ["http://m", "http://m/", "http://m/v1", "http://m/v1/"] {
            assert_eq!(url("claude", base, "/v1/messages").unwrap(), "http://m/v1/messages?a=1");
            assert_eq!(url("codex", base, "/responses").unwrap(), "http://m/v1/responses?a=1");
        }
    }

    #[test]
    fn no_path_leads_above_the_base() {
        for path in ["/../admin", "/%2E%2e/admin", "/..%2fadmin", "/a\\..\\..\\admin", "x", "/%252e%252e/"] {
            assert_eq!(url("codex", "http://m/team", path), None, "{path}");
        }
        assert_eq!(url("claude", "http://m", "//other/x").unwrap(), "http://m//other/x?a=1");
    }
}
