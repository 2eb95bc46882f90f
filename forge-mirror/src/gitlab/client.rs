//! Calls GitLab's API as one account.
//!
//! Invariant: the token goes only to the configured address. It follows no redirect but to a project's id. A project is
//! named by its path for as long as that works, so one that is deleted and made again is never taken for the old one.

use std::sync::Arc;

use hopgate_refs::{ForgeName, RepoRef};
use moka::sync::Cache;
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::{limit::Limit, route::Route, types::Project};
use crate::{
    access::ForgeAccess,
    error::ForgeError,
    http::{self, LARGEST_ANSWER, header_text, read_up_to, unreachable},
    render::cut,
};

const PAGE_SIZE: usize = 100;
const MOST_PAGES: usize = 1000;
/// Of uploads, and of logins.
const REMEMBERED: u64 = 100_000;

pub(super) type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// A GitLab server and the account that we act as. Clones share their connections.
#[derive(Debug, Clone)]
pub(crate) struct GitLab {
    pub(super) server: Arc<Server>,
    pub(super) token: SecretString,
    limit: Limit,
}

/// What all accounts on one server share.
#[derive(Debug)]
pub(super) struct Server {
    http: reqwest::Client,
    name: ForgeName,
    pub(super) root: Url,
    api: Url,
    /// By an upload's UUID, the project and file name without which it cannot be fetched.
    pub(super) uploads: Cache<String, (RepoRef, String)>,
    /// By an account's id, its login. A webhook gives an author only by id.
    pub(super) logins: Cache<u64, String>,
}

impl GitLab {
    pub(crate) fn new(access: &ForgeAccess) -> Result<Self> {
        let api = access.api_url.clone().unwrap_or_else(|| http::below(&access.url, ["api", "v4"]));
        let server = Server {
            http: http::client(&api)?,
            name: access.name.clone(),
            root: http::below(&access.url, []),
            api,
            uploads: Cache::new(REMEMBERED),
            logins: Cache::new(REMEMBERED),
        };
        Ok(Self::on(Arc::new(server), access.token.clone()))
    }

    pub(super) fn on(server: Arc<Server>, token: SecretString) -> Self {
        Self { limit: Limit::of(&server.api, &token), server, token }
    }

    /// A project of this forge.
    pub(super) fn named(&self, path: &str) -> RepoRef {
        RepoRef::stored_on(self.server.name.clone(), path)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let busy = |wait| ForgeError::Busy { status: 429, retry_after: Some(wait) };
        if let Some(wait) = self.limit.left() {
            return Err(busy(wait));
        }
        let response = request.bearer_auth(self.token.expose_secret()).send().await.map_err(unreachable)?;
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            return Err(busy(self.limit.hit(response.headers())));
        }
        Ok(response)
    }

    pub(super) async fn call(
        &self,
        method: Method,
        route: &Route,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        checked(self.call_unchecked(method, route, fill).await?).await
    }

    async fn call_unchecked(
        &self,
        method: Method,
        route: &Route,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let Server { http, api, .. } = &*self.server;
        let mut response = self.send(fill(http.request(method.clone(), route.url(api)?))).await?;
        if let Some(id) = self.moved_to(route, &response).await? {
            let mut moved = route.clone();
            moved.project = Some(id.to_string());
            response = self.send(fill(http.request(method, moved.url(api)?))).await?;
        }
        Ok(response)
    }

    /// The id of the route's project, if it was renamed. GitLab then redirects a read, and refuses a write with 405.
    async fn moved_to(&self, route: &Route, response: &Response) -> Result<Option<u64>> {
        let Some(path) = &route.project else { return Ok(None) };
        if response.status() != StatusCode::METHOD_NOT_ALLOWED {
            return Ok(redirected_to(response));
        }
        let asked = self.send(self.server.http.get(Route::project(path).url(&self.server.api)?)).await?;
        if let Some(id) = redirected_to(&asked) {
            return Ok(Some(id));
        }
        let project: Project = http::json(checked(asked).await?).await?;
        Ok((!project.path_with_namespace.eq_ignore_ascii_case(path)).then_some(project.id))
    }

    /// The answer to a `GET`, not yet read.
    pub(super) async fn open(&self, route: Route) -> Result<Response> {
        self.call(Method::GET, &route, |request| request).await
    }

    /// Like [`GitLab::open`]. A server with object storage redirects to a signed link, which is not sent the token.
    pub(super) async fn open_upload(&self, route: Route) -> Result<Response> {
        let Server { http, api, .. } = &*self.server;
        let response = self.call_unchecked(Method::GET, &route, |request| request).await?;
        let location = header_text(response.headers(), header::LOCATION.as_str());
        let stored = Url::parse(location).ok().filter(|url| url.origin() != api.origin());
        match stored.filter(|_| response.status().is_redirection()) {
            Some(url) => checked(http.get(url).send().await.map_err(unreachable)?).await,
            None => checked(response).await,
        }
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, route: Route) -> Result<T> {
        http::json(self.open(route).await?).await
    }

    pub(super) async fn post<T: DeserializeOwned>(&self, route: Route, body: Value) -> Result<T> {
        http::json(self.call(Method::POST, &route, |request| request.json(&body)).await?).await
    }

    pub(super) async fn put<T: DeserializeOwned>(&self, route: Route, body: Value) -> Result<T> {
        http::json(self.call(Method::PUT, &route, |request| request.json(&body)).await?).await
    }

    pub(super) async fn delete(&self, route: Route) -> Result<()> {
        self.call(Method::DELETE, &route, |request| request).await.map(drop)
    }

    /// Every item of a list. GitLab filters some lists after cutting the page, so a short page may not be the last.
    pub(super) async fn list<T: DeserializeOwned>(&self, route: Route) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let response = self.open(route.clone().with("per_page", PAGE_SIZE).with("page", page)).await?;
            let has_next = response.headers().get("x-next-page").map(|next| !next.is_empty());
            let items: Vec<T> = http::json(response).await?;
            let has_next = has_next.unwrap_or(items.len() >= PAGE_SIZE);
            all.extend(items);
            if !has_next {
                return Ok(all);
            }
        }
        Err(ForgeError::TooLarge(LARGEST_ANSWER))
    }

    /// The `data` of a GraphQL query's answer. What could not be read is null there.
    pub(super) async fn query(&self, query: &str, variables: Value) -> Result<Value> {
        let mut url = http::below(&self.server.api, []);
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop().push("graphql");
        }
        let request = self.server.http.post(url).json(&json!({ "query": query, "variables": variables }));
        let mut answer: Value = http::json(checked(self.send(request).await?).await?).await?;
        Ok(answer.get_mut("data").map(Value::take).unwrap_or_default())
    }
}

/// `None` for what does not exist, or is hidden.
pub(super) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ForgeError::NotFound) => Ok(None),
        result => result.map(Some),
    }
}

/// Like [`found`], and `None` for what is forbidden. GitLab forbids what belongs to a feature that is turned off.
pub(super) fn allowed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ForgeError::Forbidden(_)) => Ok(None),
        result => found(result),
    }
}

fn redirected_to(response: &Response) -> Option<u64> {
    let location = header_text(response.headers(), header::LOCATION.as_str());
    let id = location.split_once("/projects/")?.1.split(['/', '?']).next()?;
    id.parse().ok().filter(|_| response.status().is_redirection())
}

async fn checked(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    } else if status.is_redirection() {
        return Err(ForgeError::Redirected);
    }
    let retry_after = http::retry_after(response.headers());
    let body = read_up_to(response, 16 << 10).await.map(|(body, _)| body).unwrap_or_default();
    let said: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = ["message", "error_description", "error"].iter().find_map(|key| said.get(*key));
    Err(http::refusal(status, retry_after, message.map(|message| cut(&words(message), 300).to_owned())))
}

/// A message is a text, a list of them, or such lists by field.
fn words(message: &Value) -> String {
    match message {
        Value::String(text) => text.clone(),
        Value::Array(all) => Vec::from_iter(all.iter().map(words)).join("; "),
        Value::Object(fields) => {
            Vec::from_iter(fields.iter().map(|(field, said)| format!("{field} {}", words(said)))).join("; ")
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => message.to_string(),
    }
}
