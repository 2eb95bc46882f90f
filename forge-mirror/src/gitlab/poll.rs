//! Lists what has changed in a project. GitLab has no list of a project's notes.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use hopgate_refs::{ItemKind, ItemRef, RepoRef};

use super::{
    activity,
    client::{GitLab, Result},
    issues, notes,
    route::Route,
    types::{Item, Note},
};
use crate::{
    error::ForgeError,
    model::{Issue, Text},
};

/// A note moves its issue's time only if that is over a minute old. The rest is for the time in between.
const TOUCH_INTERVAL: TimeDelta = TimeDelta::seconds(65);
/// Of each kind, on a page of [`texts_since`]. Each costs a call.
const ITEMS_PER_PAGE: usize = 5;

pub(super) async fn changed_since(
    gitlab: &GitLab,
    repo: &RepoRef,
    since: DateTime<Utc>,
) -> Result<BTreeSet<ItemRef>> {
    let mut changed = BTreeSet::new();
    for Issue { item, updated_at, .. } in touched(gitlab, repo, since, None).await? {
        if updated_at.timestamp() >= since.timestamp() || has_news(gitlab, &item, since).await? {
            changed.insert(item);
        }
    }
    Ok(changed)
}

pub(super) async fn texts_since(
    gitlab: &GitLab,
    repo: &RepoRef,
    since: DateTime<Utc>,
    page: usize,
) -> Result<Vec<Text>> {
    let mut texts = Vec::new();
    for issue in touched(gitlab, repo, since, Some(page)).await? {
        let mut comments =
            notes::comments_among(gitlab, &issue.item, &notes::all(gitlab, &issue.item).await?);
        comments.retain(|comment| comment.updated_at.timestamp() >= since.timestamp());
        texts.push(issue.into());
        texts.extend(comments.into_iter().map(Text::from));
    }
    Ok(texts)
}

/// The issues and merge requests on which something may have happened: all, or one page of them.
async fn touched(
    gitlab: &GitLab,
    repo: &RepoRef,
    since: DateTime<Utc>,
    page: Option<usize>,
) -> Result<Vec<Issue>> {
    let (mut found, mut was_forbidden) = (Vec::new(), false);
    for kind in [ItemKind::Issue, ItemKind::Pull] {
        let route =
            Route::items(repo, kind).with_time("updated_after", since - TOUCH_INTERVAL).oldest_first();
        let listed: Result<Vec<Item>> = match page {
            Some(page) => gitlab.get(route.with("per_page", ITEMS_PER_PAGE).with("page", page)).await,
            None => gitlab.list(route).await,
        };
        match listed {
            // One of the two may be turned off.
            Err(ForgeError::Forbidden(_)) if !was_forbidden => was_forbidden = true,
            listed => {
                found.extend(listed?.into_iter().filter_map(|item| issues::shown(gitlab, repo, kind, item)))
            }
        }
    }
    Ok(found)
}

async fn has_news(gitlab: &GitLab, item: &ItemRef, since: DateTime<Utc>) -> Result<bool> {
    // More than one, since GitLab drops those that we may not see after cutting the page.
    let newest = notes::route(item).with("order_by", "updated_at").with("sort", "desc").with("per_page", 5);
    let notes = match gitlab.get::<Vec<Note>>(newest).await {
        Err(ForgeError::NotFound) => return Ok(false),
        notes => notes?,
    };
    Ok(notes.iter().any(|note| note.updated_at >= since)
        || activity::label_events(gitlab, item).await?.iter().any(|event| event.created_at >= since))
}
