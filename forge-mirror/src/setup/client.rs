//! Sends single JSON calls to GitHub or GitLab, with no cache and no pacing.

use chrono::{DateTime, Utc};
use reqwest::{Client, Method, Response, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::{access::ForgeAccess, error::ForgeError, github, http, kind::ForgeKind};

pub(super) type Result<T, E = ForgeError> = std::result::Result<T, E>;

const PAGE_SIZE: usize = 100;
const MOST_PAGES: usize = 100;

/// A client with a token, with none if that is empty, or as a GitHub App itself and not one of its installations.
#[derive(Debug, Clone)]
pub struct PlainClient {
    http: Client,
    api: Url,
    pub(super) access: ForgeAccess,
}

impl PlainClient {
    /// Nothing is sent yet.
    pub fn new(access: &ForgeAccess) -> Result<Self> {
        let api = access.api_url.clone().unwrap_or_else(|| match access.kind {
            ForgeKind::GitHub => github::api_of(&access.url),
            ForgeKind::GitLab => http::below(&access.url, ["api", "v4"]),
            ForgeKind::Gitea | ForgeKind::Forgejo => http::below(&access.url, ["api", "v1"]),
        });
        Ok(Self { http: http::client(&api)?, api, access: access.clone() })
    }

    /// The same server, as another account.
    #[must_use]
    pub fn with_token(&self, token: SecretString) -> Self {
        Self { access: ForgeAccess { token, app: None, ..self.access.clone() }, ..self.clone() }
    }

    /// Reads what is at `path` below the API's root. Each part is escaped.
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        http::json(self.send(Method::GET, path, &[], &Value::Null).await?).await
    }

    /// The same, or `None` if nothing is there.
    pub async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        match self.get(path).await {
            Err(ForgeError::NotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    /// A list's first 10,000 entries.
    pub async fn list<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<T>> {
        let (mut all, size) = (Vec::new(), PAGE_SIZE.to_string());
        for page in (1..=MOST_PAGES).map(|page| page.to_string()) {
            let query = [query, &[("per_page", size.as_str()), ("page", page.as_str())]].concat();
            let listed: Vec<T> =
                http::json(self.send(Method::GET, path, &query, &Value::Null).await?).await?;
            let is_last = listed.len() < PAGE_SIZE;
            all.extend(listed);
            if is_last {
                break;
            }
        }
        Ok(all)
    }

    /// Makes a change. A `body` of null is none.
    pub async fn write<T: DeserializeOwned>(&self, method: Method, path: &[&str], body: Value) -> Result<T> {
        http::json(self.send(method, path, &[], &body).await?).await
    }

    /// A `PUT` whose answer may be empty.
    pub async fn put(&self, path: &[&str], body: Value) -> Result<()> {
        self.send(Method::PUT, path, &[], &body).await.map(drop)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: &Value,
    ) -> Result<Response> {
        let mut url = http::below(&self.api, path.iter().copied());
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut response = self.send_at(Utc::now(), &method, &url, body).await?;
        // An App signs the time, and this machine's clock may be off.
        if self.access.app.is_some()
            && response.status() == StatusCode::UNAUTHORIZED
            && let Ok(theirs) = DateTime::parse_from_rfc2822(http::header_text(response.headers(), "date"))
        {
            response = self.send_at(theirs.to_utc(), &method, &url, body).await?;
        }
        match response.status() {
            status if status.is_success() => Ok(response),
            status if status.is_redirection() => Err(ForgeError::Redirected),
            status => {
                let retry_after = http::retry_after(response.headers());
                let said = http::json::<Value>(response).await.unwrap_or_default();
                Err(http::refusal(status, retry_after, message_in(&said)))
            }
        }
    }

    async fn send_at(
        &self,
        now: DateTime<Utc>,
        method: &Method,
        url: &Url,
        body: &Value,
    ) -> Result<Response> {
        let token = match &self.access.app {
            Some(app) => github::sign(app, now)?,
            None => self.access.token.clone(),
        };
        let mut request = self.http.request(method.clone(), url.clone());
        if !token.expose_secret().is_empty() {
            request = request.bearer_auth(token.expose_secret());
        }
        if !body.is_null() {
            request = request.json(body);
        } else if method != Method::GET {
            request = request.header(header::CONTENT_LENGTH, "0");
        }
        request.send().await.map_err(http::unreachable)
    }
}

/// GitLab's `message` may be an object, and GitHub has the cause in `errors`.
fn message_in(said: &Value) -> Option<String> {
    let parts =
        ["message", "error", "error_description", "errors"].into_iter().filter_map(|key| said.get(key));
    let parts =
        Vec::from_iter(parts.map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned)));
    (!parts.is_empty()).then(|| format!("{:.400}", parts.join(": ")))
}
