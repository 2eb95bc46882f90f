//! Reads the query of a search, for `/tasks:search` and the dashboard alike.

use axum::{extract::Query, http::Uri};
use chrono::DateTime;
use hopgate_dispatch::TaskSearch;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{error::ApiError, moment, state::Gateway};

const DEFAULT_PAGE_SIZE: u32 = 50;

/// An empty value is no filter. An unknown key is refused, since ignoring it would find too much.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Typed {
    search: String,
    repo: String,
    client: String,
    agent: String,
    context: String,
    state: String,
    outcome: String,
    since: String,
    until: String,
    page_size: String,
    page_token: String,
}

pub(crate) fn read(gateway: &Gateway, uri: &Uri) -> Result<TaskSearch, ApiError> {
    let Query(typed) = Query::<Typed>::try_from_uri(uri)
        .map_err(|wrong| ApiError::invalid(format!("{:.400}", wrong.body_text())))?;
    let now = DateTime::from_timestamp_millis(hopgate_ledger::now()).unwrap_or_default();
    let bad_time = |error: moment::BadMoment| ApiError::invalid(error.to_string());
    let repo = given(&typed.repo).map(|repo| gateway.dispatcher.repository_named(repo));

    let mut search = TaskSearch::default();
    search.text = given(&typed.search).map(Into::into);
    search.repo = repo.transpose().map_err(|error| gateway.refusal(error))?;
    search.client = given(&typed.client).map(Into::into);
    search.outcome = word("outcome", &typed.outcome)?;
    search.updated_before =
        given(&typed.until).map(|it| moment::until(it, now)).transpose().map_err(bad_time)?;
    let filter = &mut search.filter;
    filter.updated_since =
        given(&typed.since).map(|it| moment::since(it, now)).transpose().map_err(bad_time)?;
    if filter.updated_since.zip(search.updated_before).is_some_and(|(since, until)| since > until) {
        return Err(ApiError::invalid("`since` must be before `until`; swap them"));
    }
    filter.agent = given(&typed.agent).map(|agent| agent.trim_start_matches('@').into());
    filter.context = Some(typed.context).filter(|context| !context.is_empty());
    filter.state = word("state", &typed.state)?;
    filter.after = given(&typed.page_token).map(cursor).transpose()?;
    filter.limit = given(&typed.page_size).map_or(Ok(DEFAULT_PAGE_SIZE), page_size)?;
    Ok(search)
}

/// The token of the page that follows the task with this time and id. The dashboard makes its own.
pub(crate) fn page_token((at, id): (i64, String)) -> String {
    format!("{at}_{id}")
}

fn cursor(token: &str) -> Result<(i64, String), ApiError> {
    token.split_once('_').and_then(|(at, id)| Some((at.parse().ok()?, id.into()))).ok_or_else(|| {
        ApiError::invalid("`pageToken` is not one that this server gave; leave it out to start again")
    })
}

fn page_size(text: &str) -> Result<u32, ApiError> {
    let size = text.parse().ok().filter(|size| (1..=100).contains(size));
    size.ok_or_else(|| ApiError::invalid("`pageSize` must be from 1 to 100"))
}

fn given(value: &str) -> Option<&str> {
    Some(value.trim()).filter(|value| !value.is_empty())
}

/// Serde's error lists the words that there are.
fn word<T: DeserializeOwned>(key: &str, value: &str) -> Result<Option<T>, ApiError> {
    let word = given(value).map(|word| serde_json::from_value(format!("{:.40}", word.to_lowercase()).into()));
    word.transpose().map_err(|error| ApiError::invalid(format!("`{key}` is wrong: {error}")))
}
