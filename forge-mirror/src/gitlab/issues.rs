//! Issues, and what merge requests have in common with them.
//!
//! Invariant: a confidential issue is never returned. What an agent makes of one would be seen by all who see the project.

use hopgate_refs::{ItemKind, ItemRef, RepoRef};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    client::{GitLab, Result, found},
    convert,
    route::Route,
    text,
    types::Item,
};
use crate::{
    error::ForgeError,
    model::{Issue, Label},
};

pub(super) async fn get(gitlab: &GitLab, item: &ItemRef) -> Result<Issue> {
    shown(gitlab, &item.repo, item.kind, gitlab.get(Route::item(item)).await?).ok_or(ForgeError::NotFound)
}

/// `None` if it is confidential.
pub(super) fn shown(gitlab: &GitLab, repo: &RepoRef, kind: ItemKind, item: Item) -> Option<Issue> {
    gitlab.server.logins.insert(item.author.id, item.author.username.clone());
    (!item.confidential).then(|| convert::issue(gitlab, repo, kind, item))
}

/// The issues that the route lists, oldest first.
pub(super) async fn list(gitlab: &GitLab, repo: &RepoRef, route: Route) -> Result<Vec<Issue>> {
    let items: Vec<Item> = gitlab.list(route.oldest_first()).await?;
    Ok(items.into_iter().filter_map(|item| shown(gitlab, repo, ItemKind::Issue, item)).collect())
}

pub(super) async fn open(gitlab: &GitLab, repo: &RepoRef, title: &str, body: &str) -> Result<Issue> {
    let issue = json!({ "title": title, "description": text::write(body) });
    let opened = gitlab.post(Route::items(repo, ItemKind::Issue), issue).await?;
    Ok(convert::issue(gitlab, repo, ItemKind::Issue, opened))
}

pub(super) async fn update(gitlab: &GitLab, item: &ItemRef, changes: Value) -> Result<()> {
    gitlab.put::<IgnoredAny>(Route::item(item), changes).await.map(drop)
}

pub(super) async fn set_label(
    gitlab: &GitLab,
    item: &ItemRef,
    label: Label<'_>,
    present: bool,
) -> Result<()> {
    let Label { name, color, description } = label;
    if !present {
        return update(gitlab, item, json!({ "remove_labels": name })).await;
    }
    // GitLab would make the label by itself, but without its color and meaning.
    let labels = Route::repo(&item.repo).path("labels");
    if found(gitlab.get::<IgnoredAny>(labels.clone().name(name)).await)?.is_none() {
        let new = json!({ "name": name, "color": color, "description": description });
        match gitlab.post::<IgnoredAny>(labels, new).await {
            // Another call has just made it.
            Ok(_) | Err(ForgeError::Refused { status: 400 | 409, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    update(gitlab, item, json!({ "add_labels": name })).await
}
