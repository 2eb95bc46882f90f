//! Sends one request to GitHub's API, and says what a refusal means.
//!
//! Invariant: a token goes only below the API's root. The one redirect that is followed is that of a renamed
//! repository, with the same method and body: as a `GET`, a write would seem to succeed.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use chrono::{DateTime, TimeDelta, Utc};
use reqwest::{
    Method, Response, StatusCode,
    header::{self, HeaderMap},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::limits::{self, Limits};
use crate::{
    access::ForgeAccess,
    error::ForgeError,
    http::{self, header_text},
    render::cut,
};

pub(super) type Result<T, E = ForgeError> = std::result::Result<T, E>;

const API_VERSION: &str = "2022-11-28";
const MOST_RENAMES: usize = 3;
/// How long one reading of GitHub's clock is used.
const CLOCK_LIFE: Duration = Duration::from_mins(10);

pub(super) struct Server {
    http: reqwest::Client,
    pub(super) web: Url,
    pub(super) api: Url,
    /// When its clock was last read, and how far ahead that was.
    clock: Mutex<Option<(Instant, TimeDelta)>>,
}

/// What a call is about, by which an App picks its installation.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Scope {
    /// The App itself.
    App,
    /// Something that every installation may read.
    Public,
    Owner(String),
    /// An owner and a name.
    Repo(String, String),
}

#[derive(Clone)]
pub(super) struct Call {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) scope: Scope,
    pub(super) body: Option<Value>,
    pub(super) accept: &'static str,
    pub(super) etag: Option<String>,
    /// Whether it counts against the limits on making content.
    pub(super) is_write: bool,
    /// Whether a redirect to a download is an answer.
    pub(super) is_download: bool,
}

impl Call {
    pub(super) fn below<'a>(mut self, segments: impl IntoIterator<Item = &'a str>) -> Self {
        self.url = http::below(&self.url, segments);
        self
    }

    pub(super) fn query<const N: usize>(mut self, pairs: [(&str, &str); N]) -> Self {
        self.url.query_pairs_mut().extend_pairs(pairs);
        self
    }

    pub(super) fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(super) fn writing(self, method: Method, body: Value) -> Self {
        Self { method, body: Some(body), is_write: true, ..self }
    }

    pub(super) fn deleting(self) -> Self {
        Self { method: Method::DELETE, is_write: true, ..self }
    }

    /// A `POST` that makes no content.
    pub(super) fn asking(self, body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), ..self }
    }
}

impl Server {
    pub(super) fn new(access: &ForgeAccess) -> Result<Self> {
        let api = http::below(&access.api_url.clone().unwrap_or_else(|| api_of(&access.url)), []);
        Ok(Self {
            http: http::client(&api)?,
            web: http::below(&access.url, []),
            api,
            clock: Mutex::default(),
        })
    }

    /// A `GET` of `segments` under the API's root.
    pub(super) fn call<'a>(&self, scope: Scope, segments: impl IntoIterator<Item = &'a str>) -> Call {
        Call {
            method: Method::GET,
            url: http::below(&self.api, segments),
            scope,
            body: None,
            accept: "application/vnd.github+json",
            etag: None,
            is_write: false,
            is_download: false,
        }
    }

    pub(super) fn graphql(&self, scope: Scope) -> Call {
        let mut call = self.call(scope, []);
        if let (true, Ok(mut path)) = (self.is_enterprise(), call.url.path_segments_mut()) {
            path.pop();
        }
        call.below(["graphql"])
    }

    fn is_enterprise(&self) -> bool {
        self.api.path().ends_with("/api/v3")
    }

    /// Answers with a success, a 304, or the redirect of a download.
    pub(super) async fn send(&self, call: &Call, token: &SecretString, limits: &Limits) -> Result<Response> {
        // Enterprise Server has no limits unless its administrator sets them.
        let mut turn = match call.is_write {
            true => Some(limits.turn_to_write(!self.is_enterprise()).await?),
            false => None,
        };
        let sent = self.send_to_present_name(call, token, limits).await;
        if let (Some(writes), Err(_)) = (&mut turn, &sent) {
            writes.refund();
        }
        sent
    }

    async fn send_to_present_name(
        &self,
        call: &Call,
        token: &SecretString,
        limits: &Limits,
    ) -> Result<Response> {
        let mut url = call.url.clone();
        for _ in 0..=MOST_RENAMES {
            limits.check()?;
            let response = self.send_once(call, &url, token).await?;
            let status = response.status();
            if status.is_client_error() || status.is_server_error() {
                return Err(refusal(response, limits).await);
            }
            limits.passed(response.headers());
            if status.is_success()
                || (status == StatusCode::NOT_MODIFIED && call.etag.is_some())
                || (status == StatusCode::FOUND && call.is_download)
            {
                return Ok(response);
            }
            url = self.renamed(&url, header_text(response.headers(), "location"))?;
        }
        Err(ForgeError::Redirected)
    }

    async fn send_once(&self, call: &Call, url: &Url, token: &SecretString) -> Result<Response> {
        let mut request = self
            .http
            .request(call.method.clone(), url.clone())
            .bearer_auth(token.expose_secret())
            .header(header::ACCEPT, call.accept)
            .header("x-github-api-version", API_VERSION);
        if let Some(etag) = &call.etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        if let Some(body) = &call.body {
            request = request.json(body);
        }
        let asked = Utc::now();
        let response = request.send().await.map_err(http::unreachable)?;
        if let Some(date) = limits::date(response.headers()) {
            let ahead = date - date.min(Utc::now()).max(asked);
            *self.clock.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), ahead));
        }
        Ok(response)
    }

    /// The time on GitHub's clock, if a recent answer has told it.
    pub(super) fn now(&self) -> Option<DateTime<Utc>> {
        let (read_at, ahead) = (*self.clock.lock().unwrap_or_else(PoisonError::into_inner))?;
        (read_at.elapsed() < CLOCK_LIFE).then(|| Utc::now() + ahead)
    }

    /// The part of an address after the API's root, if it is below that.
    fn inside<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let path = url.path().strip_prefix(self.api.path().trim_end_matches('/'))?.strip_prefix('/');
        path.filter(|_| url.origin() == self.api.origin())
    }

    /// The new address, if nothing differs but how the repository is named.
    fn renamed(&self, from: &Url, location: &str) -> Result<Url> {
        let in_repo = |url: &Url| {
            let (kind, path) = self.inside(url)?.split_once('/')?;
            let parts = [("repositories", 1), ("repos", 2)].into_iter().find(|(name, _)| *name == kind)?.1;
            Some(path.splitn(parts + 1, '/').nth(parts).unwrap_or_default().to_owned())
        };
        let mut to = from.join(location).map_err(|_| ForgeError::Redirected)?;
        to.set_query(from.query());
        match in_repo(from).zip(in_repo(&to)) {
            Some((old, new)) if old == new => Ok(to),
            // An issue that was transferred has another number in another repository.
            Some((old, _)) if old.starts_with("issues/") => Err(ForgeError::NotFound),
            _ => Err(ForgeError::Redirected),
        }
    }

    /// The address of a list's next page, if it has one.
    pub(super) fn next_page(&self, headers: &HeaderMap) -> Result<Option<Url>> {
        let mut links = header_text(headers, "link").split('<').filter_map(|link| link.split_once('>'));
        let Some((next, _)) = links.find(|(_, words)| words.contains("rel=\"next\"")) else {
            return Ok(None);
        };
        let next = Url::parse(next).ok().filter(|next| self.inside(next).is_some());
        next.map(Some).ok_or(ForgeError::Redirected)
    }

    /// Follows the redirect of a download. Its address is signed and may be anywhere, so it gets no token.
    pub(super) async fn download(&self, response: Response) -> Result<Response> {
        if response.status().is_success() {
            return Ok(response);
        }
        let url = response.url().join(header_text(response.headers(), "location")).ok();
        let url = url.filter(|url| ["https", self.api.scheme()].contains(&url.scheme()));
        let response =
            self.http.get(url.ok_or(ForgeError::Redirected)?).send().await.map_err(http::unreachable)?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(http::refusal(status, None, None)),
        }
    }
}

/// github.com and its regional copies have the API on a host of its own.
pub(crate) fn api_of(web: &Url) -> Url {
    let host = web.host_str().unwrap_or_default().trim_start_matches("www.");
    let own = (host == "github.com" || host.ends_with(".ghe.com")).then(|| format!("https://api.{host}"));
    own.and_then(|api| api.parse().ok()).unwrap_or_else(|| http::below(web, ["api", "v3"]))
}

async fn refusal(response: Response, limits: &Limits) -> ForgeError {
    let (status, headers) = (response.status(), response.headers().clone());
    let body = http::read_up_to(response, 16 << 10).await.map(|(body, _)| body).unwrap_or_default();
    let message = serde_json::from_slice(&body).ok().and_then(|said| message_of(&said));
    let words = message.as_deref().unwrap_or_default();
    if limits::is_limit(status.as_u16(), &headers, words) {
        return limits.hit(&headers);
    }
    let needed = header_text(&headers, "x-accepted-github-permissions");
    match status {
        StatusCode::GONE => ForgeError::NotFound,
        StatusCode::FORBIDDEN if words.contains("archived") => ForgeError::Archived,
        StatusCode::FORBIDDEN if !needed.is_empty() => {
            ForgeError::Forbidden(format!("{words} (it takes the permission {})", cut(needed, 100)))
        }
        _ => http::refusal(status, http::retry_after(&headers), message),
    }
}

/// A 422 says only "Validation Failed", and has the cause among its `errors`.
fn message_of(said: &Value) -> Option<String> {
    let mut parts = vec![said.get("message")?.as_str()?.to_owned()];
    for error in said.get("errors").and_then(Value::as_array).into_iter().flatten() {
        let field = |name: &str| error.get(name).and_then(Value::as_str);
        let coded = || Some(format!("{} is {}", field("field")?, field("code")?));
        parts.extend(error.as_str().or_else(|| field("message")).map(str::to_owned).or_else(coded));
    }
    Some(cut(&parts.join(": "), 300).to_owned())
}

/// `None` for what does not exist.
pub(super) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ForgeError::NotFound) => Ok(None),
        result => result.map(Some),
    }
}

/// `None` for what asking again would not bring.
pub(super) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_temporary() => Err(error),
        result => Ok(result.ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kind::ForgeKind;

    fn server(url: &str) -> Server {
        Server::new(&ForgeAccess::new(ForgeKind::GitHub, url.parse().unwrap(), "token".into())).unwrap()
    }

    #[test]
    fn the_api_follows_from_the_start_page() {
        for (web, rest, graphql) in [
            ("https://www.github.com/", "https://api.github.com/user", "https://api.github.com/graphql"),
            ("https://acme.ghe.com", "https://api.acme.ghe.com/user", "https://api.acme.ghe.com/graphql"),
            (
                "https://git.test:8443/",
                "https://git.test:8443/api/v3/user",
                "https://git.test:8443/api/graphql",
            ),
        ] {
            assert_eq!(server(web).call(Scope::Public, ["user"]).url.as_str(), rest);
            assert_eq!(server(web).graphql(Scope::Public).url.as_str(), graphql);
        }
    }

    #[test]
    fn only_a_rename_and_a_page_of_the_same_api_are_followed() {
        let server = server("https://git.test");
        let from = "https://git.test/api/v3/repos/a/b/issues/1?page=2".parse().unwrap();
        let to = server.renamed(&from, "/api/v3/repositories/7/issues/1").unwrap();
        assert_eq!(to.as_str(), "https://git.test/api/v3/repositories/7/issues/1?page=2");
        assert!(matches!(server.renamed(&from, "/api/v3/repos/a/c/issues/9"), Err(ForgeError::NotFound)));
        for away in
            ["https://other.test/api/v3/repositories/7/issues/1", "/login", "/api/v3x/repos/a/b/issues/1"]
        {
            assert!(matches!(server.renamed(&from, away), Err(ForgeError::Redirected)), "{away}");
        }
        let next =
            |link: &str| server.next_page(&HeaderMap::from_iter([(header::LINK, link.parse().unwrap())]));
        let both =
            r#"<https://git.test/api/v3/a?p=1>; rel="prev", <https://git.test/api/v3/a?p=3>; rel="next""#;
        assert_eq!(next(both).unwrap().unwrap().query(), Some("p=3"));
        assert!(next(r#"<https://other.test/api/v3/a>; rel="next""#).is_err());
    }
}
