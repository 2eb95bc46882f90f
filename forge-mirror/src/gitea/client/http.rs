//! Calls Gitea's API as one account.
//!
//! Invariant: the token goes only to the configured address. The one redirect that is followed is that of
//! a renamed repository or owner, with the same method and body: as a `GET`, a write would seem to succeed.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use reqwest::{Method, RequestBuilder, Response, header};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

use crate::{
    error::ForgeError,
    http::{self, LARGEST_ANSWER, json, read_up_to, unreachable},
    render::cut,
};

const MOST_RENAMES: usize = 3;
/// Gitea's default `MAX_RESPONSE_ITEMS`. An operator may have lowered it.
const PAGE_SIZE: usize = 50;
const MOST_PAGES: usize = 2000;

pub(super) type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// A Gitea server and the account that we act as. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Gitea {
    pub(super) http: reqwest::Client,
    pub(crate) root: Url,
    pub(crate) api_root: Url,
    pub(crate) is_forgejo: bool,
    pub(crate) token: SecretString,
    /// Set when `token` is sent as this user's password.
    pub(super) login: Option<String>,
}

impl Gitea {
    /// A client for the Gitea at `url`, which may have a path. Nothing is sent yet.
    pub fn new(url: &Url, token: SecretString) -> Result<Self> {
        let mut root = url.clone();
        root.set_query(None);
        root.set_fragment(None);
        Ok(Self {
            http: http::client(url)?,
            api_root: http::below(&root, ["api", "v1"]),
            is_forgejo: false,
            root,
            token,
            login: None,
        })
    }

    /// The same server, as another account.
    pub fn with_token(&self, token: SecretString) -> Self {
        Self { token, login: None, ..self.clone() }
    }

    /// Where git fetches a repository from.
    pub fn clone_url(&self, repo: &str) -> String {
        format!("{}/{repo}.git", self.root.as_str().trim_end_matches('/'))
    }

    /// The address of `segments` under the root. Each is escaped, so a name stays one name.
    pub(super) fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        http::below(&self.root, segments)
    }

    pub(super) fn api(&self, segments: &[&str]) -> Url {
        http::below(&self.api_root, segments.iter().copied())
    }

    /// The API's address of `path` in a repository. Callers put only numbers and fixed words in `path`.
    pub(super) fn in_repo(&self, repo: &str, path: &str) -> Result<Url> {
        let (owner, name) = split_repo(repo)?;
        Ok(http::below(&self.api_root, ["repos", owner, name].into_iter().chain(path.split_terminator('/'))))
    }

    pub(super) async fn call(
        &self,
        method: Method,
        mut url: Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        for _ in 0..=MOST_RENAMES {
            let request = self.http.request(method.clone(), url.clone());
            let request = match &self.login {
                Some(login) => request.basic_auth(login, Some(self.token.expose_secret())),
                None => request.bearer_auth(self.token.expose_secret()),
            };
            let response = fill(request).send().await.map_err(unreachable)?;
            if response.status().is_success() {
                return Ok(response);
            }
            if !response.status().is_redirection() {
                return Err(refusal(response).await);
            }
            let location = response.headers().get(header::LOCATION).and_then(|to| to.to_str().ok());
            url = location.and_then(|to| self.renamed(&method, &url, to)).ok_or(ForgeError::Redirected)?;
        }
        Err(ForgeError::Redirected)
    }

    /// The new address, if nothing differs but the name of the repository or, for a read, of the owner.
    fn renamed(&self, method: &Method, from: &Url, location: &str) -> Option<Url> {
        let to = from.join(location).ok()?;
        let api = self.api(&[""]);
        let without_name = |url: &Url| {
            let (kind, path) = url.path().strip_prefix(api.path())?.split_once('/')?;
            let parts = match kind {
                "repos" => 2,
                "users" | "orgs" if method == Method::GET => 1,
                _ => return None,
            };
            Some((kind.to_owned(), path.splitn(parts + 1, '/').nth(parts).unwrap_or_default().to_owned()))
        };
        (to.origin() == api.origin() && without_name(&to)? == without_name(from)?).then_some(to)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        json(self.call(Method::GET, url, |request| request).await?).await
    }

    pub(super) async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Value,
    ) -> Result<T> {
        json(self.send(method, url, &body).await?).await
    }

    /// Every JSON body goes through here.
    pub(super) async fn send(&self, method: Method, url: Url, body: &Value) -> Result<Response> {
        let body = ascii_json(body);
        self.call(method, url, |request| {
            request.header(header::CONTENT_TYPE, "application/json").body(body.clone())
        })
        .await
    }

    /// One page of a list, counted from 1.
    pub(super) async fn page<T: DeserializeOwned>(&self, url: &Url, page: usize) -> Result<T> {
        self.get(with_page(url, page)).await
    }

    /// The answer, and the number of items that Gitea says the whole list has, or else 0.
    async fn get_counted<T: DeserializeOwned>(&self, url: Url) -> Result<(T, usize)> {
        let response = self.call(Method::GET, url, |request| request).await?;
        let total =
            response.headers().get("x-total-count").and_then(|total| total.to_str().ok()?.parse().ok());
        Ok((json(response).await?, total.unwrap_or(0)))
    }

    /// How many pages so many items fill on this server.
    async fn pages_for(&self, items: usize) -> Result<usize> {
        #[derive(Deserialize)]
        struct Settings {
            max_response_items: usize,
        }

        if items == 0 {
            return Ok(0);
        }
        let size = match self.get::<Settings>(self.api(&["settings", "api"])).await {
            Ok(settings) => settings.max_response_items.clamp(1, PAGE_SIZE),
            Err(error) if error.is_temporary() => return Err(error),
            Err(_) => PAGE_SIZE,
        };
        Ok(items.div_ceil(size))
    }

    /// Every item of a list whose pages are arrays.
    pub(super) async fn list<T: DeserializeOwned>(&self, url: Url) -> Result<Vec<T>> {
        self.list_in(url, Option::unwrap_or_default).await
    }

    /// The `items` of every page. Gitea filters some lists after cutting the page, so neither a short page nor
    /// an empty one is the last while its count says that more follow.
    pub(super) async fn list_in<P: DeserializeOwned, T>(
        &self,
        url: Url,
        items: fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let (mut all, mut last_page) = (Vec::new(), None);
        for page in 1..=MOST_PAGES {
            let (answer, total) = self.get_counted(with_page(&url, page)).await?;
            let items = items(answer);
            if items.is_empty() {
                if last_page.is_none() && total > all.len() {
                    last_page = Some(self.pages_for(total).await?);
                }
                if last_page.is_none_or(|last| page >= last) {
                    return Ok(all);
                }
            }
            all.extend(items);
        }
        Err(ForgeError::TooLarge(LARGEST_ANSWER))
    }

    /// Every item of a list whose count covers only the page, and from whose pages about `hidden` items are
    /// dropped. It ends after more empty pages than those can fill.
    pub(super) async fn list_with_gaps<T: DeserializeOwned>(
        &self,
        url: Url,
        hidden: usize,
    ) -> Result<Vec<T>> {
        let longest_gap = self.pages_for(hidden).await?.saturating_add(1);
        let (mut all, mut last_filled) = (Vec::new(), 0);
        for page in 1..=MOST_PAGES {
            let items = self.page::<Option<Vec<T>>>(&url, page).await?.unwrap_or_default();
            if !items.is_empty() {
                last_filled = page;
            } else if page - last_filled > longest_gap {
                return Ok(all);
            }
            all.extend(items);
        }
        Err(ForgeError::TooLarge(LARGEST_ANSWER))
    }

    /// Every item of a list that Gitea 1.25 sends whole, whichever page is asked for. It is paged only if the
    /// count shows that it was cut.
    pub(super) async fn list_at_once<T: DeserializeOwned>(
        &self,
        url: Url,
        id: fn(&T) -> u64,
    ) -> Result<Vec<T>> {
        let (first, total) = self.get_counted::<Option<Vec<T>>>(url.clone()).await?;
        let first = first.unwrap_or_default();
        if first.len() >= total {
            return Ok(first);
        }
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for page in 1..=self.pages_for(total).await?.min(MOST_PAGES) {
            let items = self.page::<Option<Vec<T>>>(&url, page).await?.unwrap_or_default();
            all.extend(items.into_iter().filter(|item| seen.insert(id(item))));
            if all.len() >= total {
                break;
            }
        }
        Ok(all)
    }
}

fn with_page(url: &Url, page: usize) -> Url {
    let mut url = url.clone();
    url.query_pairs_mut().append_pair("limit", &PAGE_SIZE.to_string()).append_pair("page", &page.to_string());
    url
}

/// Gitea 1.25 breaks a raw character that lies across two reads of a body, but never a `\u` escape.
fn ascii_json(value: &Value) -> String {
    let mut escaped = String::new();
    for c in value.to_string().chars() {
        if c.is_ascii() {
            escaped.push(c);
        } else {
            escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    escaped
}

pub(super) fn split_repo(repo: &str) -> Result<(&str, &str)> {
    let is_name = |name: &str| {
        !matches!(name, "" | "." | "..")
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    repo.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name)).ok_or_else(|| {
        ForgeError::Invalid(format!("{:?} is not a repository: write owner/name", cut(repo, 100)))
    })
}

pub(super) fn with_since(mut url: Url, since: DateTime<Utc>) -> Url {
    url.query_pairs_mut().append_pair("since", &since.to_rfc3339_opts(chrono::SecondsFormat::Secs, true));
    url
}

async fn refusal(response: Response) -> ForgeError {
    #[derive(Deserialize)]
    struct Refusal {
        message: String,
    }
    let status = response.status();
    let retry_after = http::retry_after(response.headers());
    let body = read_up_to(response, 16 << 10).await.map(|(body, _)| body).unwrap_or_default();
    let message =
        serde_json::from_slice::<Refusal>(&body).ok().map(|said| cut(&said.message, 300).to_owned());
    http::refusal(status, retry_after, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gitea() -> Gitea {
        Gitea::new(&"https://git.example/forge/".parse().unwrap(), "token".into()).unwrap()
    }

    #[test]
    fn only_a_renamed_repository_is_followed() {
        let gitea = gitea();
        let from = gitea.in_repo("acme/old", "issues/1/comments").unwrap();
        assert_eq!(from.as_str(), "https://git.example/forge/api/v1/repos/acme/old/issues/1/comments");
        assert!(
            gitea.renamed(&Method::POST, &from, "/forge/api/v1/repos/other/new/issues/1/comments").is_some()
        );
        for location in [
            "https://elsewhere.example/forge/api/v1/repos/acme/new/issues/1/comments",
            "http://git.example/forge/api/v1/repos/acme/new/issues/1/comments",
            "/forge/api/v1/repos/acme/new/pulls/1/merge",
            "/forge/user/login",
        ] {
            assert_eq!(gitea.renamed(&Method::POST, &from, location), None, "{location}");
        }
    }

    #[test]
    fn a_renamed_owner_is_followed_only_to_read_the_same_thing() {
        let (gitea, to) = (gitea(), "/forge/api/v1/orgs/new/teams?page=1");
        let from = gitea.api(&["orgs", "old", "teams"]);
        assert!(gitea.renamed(&Method::GET, &from, to).is_some());
        assert_eq!(gitea.renamed(&Method::POST, &from, to), None);
        for to in ["/forge/api/v1/orgs/new/members", "/forge/api/v1/users/new/teams"] {
            assert_eq!(gitea.renamed(&Method::GET, &from, to), None, "{to}");
        }
    }

    #[test]
    fn a_name_cannot_leave_its_place_in_the_path() {
        for repo in ["acme", "acme/..", "acme/a/b", "acme/a?b", "/a", "a%2Fb/c"] {
            assert!(matches!(gitea().in_repo(repo, "issues"), Err(ForgeError::Invalid(_))), "{repo}");
        }
        assert_eq!(gitea().api(&["orgs", "a/b?c"]).path(), "/forge/api/v1/orgs/a%2Fb%3Fc");
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_body_is_ascii_and_says_the_same(text in "(?s).*") {
            let value = serde_json::json!({ &text: [&text] });
            let body = ascii_json(&value);
            assert!(body.is_ascii());
            assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), value);
        }
    }
}
