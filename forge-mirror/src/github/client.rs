//! Calls GitHub's API as one account: signs each call, reads conditionally, and pages through lists.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use hopgate_refs::{ForgeName, ItemRef, RepoRef};
use moka::sync::Cache;
use reqwest::{Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use url::Url;

use super::{
    app::{AppLogin, AppSession},
    etags::Etags,
    limits::Limits,
    server::{Call, Result, Scope, Server},
};
use crate::{
    access::ForgeAccess,
    error::ForgeError,
    http::{self, header_text},
};

pub(super) const PAGE_SIZE: usize = 100;
const MOST_PAGES: usize = 1000;
const MOST_ACCOUNTS: u64 = 1000;

/// By a digest of the token or key.
type Accounts = Cache<Vec<u8>, Arc<Account>>;

/// The accounts of each API that has a client. A reload makes new clients, and a rate limit must outlast that.
static ACCOUNTS: Mutex<BTreeMap<Url, Weak<Accounts>>> = Mutex::new(BTreeMap::new());

/// What can be read from an answer and kept.
pub(super) trait Answer: Serialize + DeserializeOwned + Send {}

impl<T: Serialize + DeserializeOwned + Send> Answer for T {}

/// A GitHub and the account that we act as. All clients of one account share its limits, tokens and ETags.
#[derive(Clone)]
pub(crate) struct GitHub {
    pub(super) name: ForgeName,
    pub(super) server: Arc<Server>,
    pub(super) account: Arc<Account>,
    accounts: Arc<Accounts>,
}

pub(super) struct Account {
    /// Not used with an `app`.
    pub(super) token: SecretString,
    app: Option<AppLogin>,
    pub(super) limits: Limits,
    etags: Etags,
}

struct Page<T> {
    value: T,
    next: Option<Url>,
    is_kept: bool,
}

impl fmt::Debug for GitHub {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("GitHub").field("api", &self.server.api.as_str()).finish_non_exhaustive()
    }
}

impl GitHub {
    /// Nothing is sent yet.
    pub(crate) fn new(access: &ForgeAccess) -> Result<Self> {
        let server = Arc::new(Server::new(access)?);
        let accounts = accounts_of(&server.api);
        let account = match &access.app {
            Some(app) => {
                let key = format!("{}\n{}", app.id, app.private_key.expose_secret()).into();
                account(&accounts, key, Some(AppLogin::new(app)?))
            }
            None => account(&accounts, access.token.clone(), None),
        };
        Ok(Self { name: access.name.clone(), server, account, accounts })
    }

    pub(super) fn with_token(&self, token: SecretString) -> Self {
        Self { account: account(&self.accounts, token, None), ..self.clone() }
    }

    pub(super) fn app(&self) -> Option<AppSession<'_>> {
        self.account.app.as_ref().map(|app| AppSession {
            app,
            server: &self.server,
            limits: &self.account.limits,
        })
    }

    /// A `GET` of `path` in a repository. Callers put only numbers and fixed words in `path`.
    pub(super) fn in_repo(&self, repo: &RepoRef, path: &str) -> Result<Call> {
        let segments = ["repos", repo.owner(), repo.name()].into_iter().chain(path.split_terminator('/'));
        Ok(self.server.call(scope_of(repo)?, segments))
    }

    /// The same below an item's number, where `folder` is `issues` or `pulls`.
    pub(super) fn on_item(&self, folder: &str, item: &ItemRef, path: &str) -> Result<Call> {
        self.in_repo(&item.repo, &format!("{folder}/{}/{path}", item.number))
    }

    pub(super) async fn send(&self, call: Call) -> Result<Response> {
        match self.app() {
            Some(app) => Box::pin(app.send(&call)).await,
            None => Box::pin(self.server.send(&call, &self.account.token, &self.account.limits)).await,
        }
    }

    pub(super) async fn write<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        http::json(self.send(call).await?).await
    }

    pub(super) async fn get<T: Answer>(&self, call: Call) -> Result<T> {
        Ok(self.page(call, true).await?.value)
    }

    async fn page<T: Answer>(&self, mut call: Call, is_conditional: bool) -> Result<Page<T>> {
        let (url, etags) = (call.url.clone(), &self.account.etags);
        let kept = etags.get::<T>(&url).filter(|_| is_conditional);
        call.etag = kept.as_ref().map(|kept| kept.etag.clone());
        let response = self.send(call).await?;
        if let Some(kept) = kept.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
            let value = serde_json::from_slice(&kept.json)
                .map_err(|error| ForgeError::Malformed(error.to_string()))?;
            return Ok(Page { value, next: kept.next.clone(), is_kept: true });
        }
        let etag = header_text(response.headers(), "etag").to_owned();
        let next = self.server.next_page(response.headers())?;
        let value = http::json(response).await?;
        etags.keep(url, etag, &value, next.clone());
        Ok(Page { value, next, is_kept: false })
    }

    /// Every item of a list whose pages are arrays.
    pub(super) async fn list<T: Answer>(&self, call: Call) -> Result<Vec<T>> {
        self.list_in(call, |page: Vec<T>| page).await
    }

    /// The `items` of every page.
    pub(super) async fn list_in<P: Answer, T: Send>(
        &self,
        call: Call,
        items: fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        self.list_while(call, PAGE_SIZE, items, |_| true).await
    }

    /// The items before the first that is not `wanted`. The page that has it is the last to be read.
    pub(super) async fn list_while<P: Answer, T: Send>(
        &self,
        call: Call,
        page_size: usize,
        items: fn(P) -> Vec<T>,
        wanted: impl Fn(&T) -> bool + Send + Sync,
    ) -> Result<Vec<T>> {
        let mut call = call.query([("per_page", &page_size.to_string())]);
        let (mut all, mut is_conditional) = (Vec::new(), true);
        for _ in 0..MOST_PAGES {
            let Page { value, next, is_kept } = self.page(call.clone(), is_conditional).await?;
            let items = items(value);
            let goes_on = items.iter().all(&wanted);
            // A full last page keeps its ETag when the list grows past it.
            is_conditional = !(goes_on && is_kept && next.is_none() && items.len() >= page_size);
            if !is_conditional {
                continue;
            }
            all.extend(items.into_iter().take_while(&wanted));
            match next.filter(|_| goes_on) {
                Some(next) => call.url = next,
                None => return Ok(all),
            }
        }
        Err(ForgeError::TooLarge(http::LARGEST_ANSWER))
    }
}

pub(super) fn scope_of(repo: &RepoRef) -> Result<Scope> {
    if repo.is_nested() || repo.path().parse::<RepoRef>().is_err() {
        return Err(ForgeError::Invalid("a repository on GitHub is written as owner/name".into()));
    }
    Ok(Scope::Repo(repo.owner().into(), repo.name().into()))
}

/// The parts of a branch's or a file's name. `None` if git has no such name, and an address would lose a part.
pub(super) fn parts_of(name: &str) -> Option<Vec<&str>> {
    Some(Vec::from_iter(name.split('/')))
        .filter(|parts| !parts.iter().any(|part| matches!(*part, "" | "." | "..")))
}

fn accounts_of(api: &Url) -> Arc<Accounts> {
    let mut all = ACCOUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    all.retain(|_, accounts| accounts.strong_count() > 0);
    let accounts =
        all.get(api).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Cache::new(MOST_ACCOUNTS)));
    all.insert(api.clone(), Arc::downgrade(&accounts));
    accounts
}

fn account(accounts: &Accounts, token: SecretString, app: Option<AppLogin>) -> Arc<Account> {
    accounts.get_with(Sha256::digest(token.expose_secret()).to_vec(), || {
        Arc::new(Account { token, app, limits: Limits::default(), etags: Etags::new() })
    })
}
