//! Issues, their labels and comments, and the lists that a poll reads.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use hopgate_refs::{ItemKind, ItemRef, RepoRef};
use reqwest::Method;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    client::{Answer, GitHub, PAGE_SIZE},
    graphql, repos,
    server::{Call, Result, if_found},
    types::{self, Present},
};
use crate::{
    error::ForgeError,
    forge::TextFilter,
    model::{Comment, Issue, Label, Text},
};

/// How far GitHub's clock may be behind ours when an issue is looked for.
const CLOCK_SLACK: TimeDelta = TimeDelta::hours(1);
/// Small, since each change has the first page sent again.
const POLL_PAGE: usize = 30;
const DELETE: &str = "mutation($id:ID!){deleteIssue(input:{issueId:$id}){clientMutationId}}";

pub(super) async fn raw(hub: &GitHub, item: &ItemRef) -> Result<types::Issue> {
    hub.get(hub.on_item("issues", item, "")?).await
}

/// An issue does not name its repository's id. That is read first, so that a successor's never gets onto an old issue.
pub(super) async fn one(hub: &GitHub, item: &ItemRef) -> Result<Issue> {
    let id = repos::one(hub, &item.repo).await?.id;
    Ok(raw(hub, item).await?.into_model(&item.repo, Some(id)))
}

pub(super) async fn open(hub: &GitHub, repo: &RepoRef, title: &str, body: &str) -> Result<Issue> {
    let id = repos::one(hub, repo).await?.id;
    let call = hub.in_repo(repo, "issues")?.writing(Method::POST, json!({ "title": title, "body": body }));
    Ok(hub.write::<types::Issue>(call).await?.into_model(repo, Some(id)))
}

pub(super) async fn find(
    hub: &GitHub,
    repo: &RepoRef,
    sent_at: DateTime<Utc>,
    wanted: TextFilter<'_>,
) -> Result<Option<Issue>> {
    let id = repos::one(hub, repo).await?.id;
    let found =
        recent(hub, all_issues(hub, repo)?, sent_at - CLOCK_SLACK, |it: &types::Issue| it.updated_at).await?;
    let found = found.into_iter().map(|issue| issue.into_model(repo, Some(id)));
    Ok(found.filter(|issue| wanted(&issue.user, &issue.body)).min_by_key(|issue| issue.item.number))
}

pub(super) async fn closed_by(hub: &GitHub, repo: &RepoRef, login: &str) -> Result<Vec<Issue>> {
    let id = repos::one(hub, repo).await?.id;
    let call = hub.in_repo(repo, "issues")?.query([("state", "closed"), ("creator", login)]);
    let found =
        hub.list::<types::Issue>(call).await?.into_iter().map(|issue| issue.into_model(repo, Some(id)));
    Ok(found.filter(|issue| !issue.is_pull() && issue.user.login.eq_ignore_ascii_case(login)).collect())
}

pub(super) async fn change(hub: &GitHub, item: &ItemRef, fields: Value) -> Result<()> {
    hub.send(hub.on_item("issues", item, "")?.writing(Method::PATCH, fields)).await.map(drop)
}

pub(super) async fn delete(hub: &GitHub, item: &ItemRef) -> Result<()> {
    let id = raw(hub, item).await?.node_id;
    graphql::ask::<IgnoredAny>(hub, &item.repo, DELETE, json!({ "id": id })).await.map(drop)
}

pub(super) async fn set_label(hub: &GitHub, item: &ItemRef, label: Label<'_>, present: bool) -> Result<()> {
    let is_there =
        raw(hub, item).await?.labels.iter().any(|other| other.name.eq_ignore_ascii_case(label.name));
    let (of_issue, of_repo) = (hub.on_item("issues", item, "labels")?, hub.in_repo(&item.repo, "labels")?);
    if is_there == present {
        return Ok(());
    } else if is_there {
        return if_found(hub.send(of_issue.below([label.name]).deleting()).await).map(drop);
    }
    // GitHub would make it by itself, grey and without a description.
    if if_found(hub.get::<Present>(of_repo.clone().below([label.name])).await)?.is_none() {
        let color = label.color.trim_start_matches('#');
        let new = json!({ "name": label.name, "color": color, "description": label.description });
        match hub.send(of_repo.writing(Method::POST, new)).await {
            Ok(_) | Err(ForgeError::Refused { status: 422, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    hub.send(of_issue.writing(Method::POST, json!({ "labels": [label.name] }))).await.map(drop)
}

pub(super) async fn comments(hub: &GitHub, item: &ItemRef) -> Result<Vec<types::Comment>> {
    hub.list(hub.on_item("issues", item, "comments")?).await
}

/// The address of a comment of either kind.
pub(super) fn comment_at(hub: &GitHub, repo: &RepoRef, id: u64) -> Result<Call> {
    match types::line_id(id) {
        Some(id) => hub.in_repo(repo, &format!("pulls/comments/{id}")),
        None => hub.in_repo(repo, &format!("issues/comments/{id}")),
    }
}

pub(super) async fn write_comment(hub: &GitHub, call: Call, method: Method, body: &str) -> Result<Comment> {
    Ok(hub.write::<types::Comment>(call.writing(method, json!({ "body": body }))).await?.to_model())
}

pub(super) async fn texts_since(
    hub: &GitHub,
    repo: &RepoRef,
    since: DateTime<Utc>,
    page: usize,
) -> Result<Vec<Text>> {
    let (since, size, page) =
        (since.to_rfc3339_opts(SecondsFormat::Secs, true), PAGE_SIZE.to_string(), page.to_string());
    let query = [("since", &*since), ("per_page", &*size), ("page", &*page)];
    let issues: Vec<types::Issue> = hub.get(all_issues(hub, repo)?.query(query)).await?;
    let comments: Vec<types::Comment> = hub.get(hub.in_repo(repo, "issues/comments")?.query(query)).await?;
    let issues = issues.into_iter().map(|issue| Text::from(issue.into_model(repo, None)));
    Ok(issues.chain(comments.iter().map(|comment| comment.to_model().into())).collect())
}

pub(super) async fn changed_since(
    hub: &GitHub,
    repo: &RepoRef,
    since: DateTime<Utc>,
    wanted: TextFilter<'_>,
) -> Result<BTreeSet<ItemRef>> {
    #[derive(Serialize, Deserialize)]
    struct Changed {
        number: u64,
        updated_at: DateTime<Utc>,
        pull_request: Option<Present>,
    }
    let issues = recent(hub, all_issues(hub, repo)?, since, |it: &Changed| it.updated_at).await?;
    let item = |it: Changed| repo.item(ItemKind::from_is_pull(it.pull_request.is_some()), it.number);
    let mut changed = BTreeSet::from_iter(issues.into_iter().map(item));
    // Editing a comment need not move its issue's time. A list is not found if its feature is off.
    for path in ["issues/comments", "pulls/comments"] {
        let comments =
            recent(hub, hub.in_repo(repo, path)?, since, |it: &types::Comment| it.updated_at).await;
        for comment in if_found(comments)?.unwrap_or_default() {
            let (text, item) = (comment.to_model(), comment.item());
            changed.extend(
                item.filter(|_| wanted(&text.user, &text.body)).map(|(kind, number)| repo.item(kind, number)),
            );
        }
    }
    Ok(changed)
}

fn all_issues(hub: &GitHub, repo: &RepoRef) -> Result<Call> {
    Ok(hub.in_repo(repo, "issues")?.query([("state", "all")]))
}

/// What changed at or after `since`. That is not sent, as an address that differs at each poll would have no ETag:
/// the list is read from its newest end, as far as is needed.
async fn recent<T: Answer>(
    hub: &GitHub,
    call: Call,
    since: DateTime<Utc>,
    time: fn(&T) -> DateTime<Utc>,
) -> Result<Vec<T>> {
    let call = call.query([("sort", "updated"), ("direction", "desc")]);
    hub.list_while(call, POLL_PAGE, |page: Vec<T>| page, move |item| time(item) >= since).await
}
