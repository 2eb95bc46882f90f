//! Pull requests, their diffs, and who pushed to them.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use hopgate_refs::{CommitId, ItemRef, RepoRef};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    accounts,
    client::{GitHub, scope_of},
    repos,
    server::{Call, Result, unless_refused},
    types,
};
use crate::{
    error::ForgeError,
    http,
    model::{Act, HeadRepo, NewPull, Pull, User},
    render::cut,
};

/// GitHub lists no more of a pull request's files.
const MOST_FILES: usize = 3000;

/// One file of a pull request's diff.
#[derive(Serialize, Deserialize)]
pub(super) struct File {
    pub(super) filename: String,
    previous_filename: Option<String>,
    status: String,
    changes: u64,
    /// `None` if it is binary or too large.
    pub(super) patch: Option<String>,
}

pub(super) async fn raw(hub: &GitHub, item: &ItemRef) -> Result<types::Pull> {
    hub.get(hub.on_item("pulls", item, "")?).await
}

pub(super) async fn one(hub: &GitHub, item: &ItemRef) -> Result<Pull> {
    let mut pull = raw(hub, item).await?.into_model(&item.repo);
    update_bases(hub, std::slice::from_mut(&mut pull)).await?;
    Ok(pull)
}

pub(super) async fn all_open(hub: &GitHub, repo: &RepoRef) -> Result<Vec<Pull>> {
    listed(hub, repo, hub.in_repo(repo, "pulls")?).await
}

pub(super) async fn find_open(hub: &GitHub, repo: &RepoRef, head: &str) -> Result<Option<Pull>> {
    // The filter takes the owner's present name.
    let branch = format!("{}:{head}", repos::one(hub, repo).await?.name.owner());
    let found = listed(hub, repo, hub.in_repo(repo, "pulls")?.query([("head", &branch)])).await?;
    Ok(found.into_iter().find(|pull| pull.head.name == head && !pull.is_from_fork()))
}

async fn listed(hub: &GitHub, repo: &RepoRef, call: Call) -> Result<Vec<Pull>> {
    let found = hub.list::<types::Pull>(call.query([("state", "open")])).await?;
    let mut pulls = Vec::from_iter(found.into_iter().map(|pull| pull.into_model(repo)));
    update_bases(hub, &mut pulls).await?;
    Ok(pulls)
}

/// GitHub's copy of the base's commit does not follow a push to the base.
async fn update_bases(hub: &GitHub, pulls: &mut [Pull]) -> Result<()> {
    let mut tips = HashMap::<String, Option<CommitId>>::new();
    for pull in pulls.iter_mut().filter(|pull| pull.is_open()) {
        if !tips.contains_key(&pull.base.name) {
            let tip = repos::branch_tip(hub, &pull.item.repo, &pull.base.name).await?;
            tips.insert(pull.base.name.clone(), tip);
        }
        if let Some(Some(tip)) = tips.get(&pull.base.name) {
            pull.base.sha = tip.clone();
        }
    }
    Ok(())
}

pub(super) async fn open(hub: &GitHub, repo: &RepoRef, pull: NewPull<'_>) -> Result<Pull> {
    let NewPull { head, base, title, body } = pull;
    let new = json!({ "head": head, "base": base, "title": title, "body": body });
    match hub.write::<types::Pull>(hub.in_repo(repo, "pulls")?.writing(Method::POST, new)).await {
        // One cause is that it exists, as after a try whose answer was lost.
        Err(refused @ ForgeError::Refused { status: 422, .. }) => {
            find_open(hub, repo, head).await?.ok_or(refused)
        }
        opened => Ok(opened?.into_model(repo)),
    }
}

pub(super) async fn edit(hub: &GitHub, item: &ItemRef, title: &str, body: &str) -> Result<Pull> {
    let call =
        hub.on_item("pulls", item, "")?.writing(Method::PATCH, json!({ "title": title, "body": body }));
    Ok(hub.write::<types::Pull>(call).await?.into_model(&item.repo))
}

pub(super) async fn files(hub: &GitHub, item: &ItemRef) -> Result<Vec<File>> {
    hub.list(hub.on_item("pulls", item, "files")?).await
}

pub(super) async fn diff(hub: &GitHub, item: &ItemRef, limit: usize) -> Result<(String, bool)> {
    match hub.send(hub.on_item("pulls", item, "")?.accepting("application/vnd.github.diff")).await {
        // It is too large to be sent in one piece.
        Err(ForgeError::Refused { status: 406 | 422, .. }) => Ok(joined(&files(hub, item).await?, limit)),
        response => {
            let (diff, is_whole) = http::read_up_to(response?, limit).await?;
            Ok((String::from_utf8_lossy(&diff).into_owned(), is_whole))
        }
    }
}

fn joined(files: &[File], limit: usize) -> (String, bool) {
    let mut diff = String::new();
    for file in files {
        let (old, new) = (file.previous_filename.as_ref().unwrap_or(&file.filename), &file.filename);
        diff += &format!("diff --git a/{old} b/{new}\n");
        if let Some(patch) = &file.patch {
            let old = if file.status == "added" { "/dev/null".into() } else { format!("a/{old}") };
            let new = if file.status == "removed" { "/dev/null".into() } else { format!("b/{new}") };
            diff += &format!("--- {old}\n+++ {new}\n{}\n", patch.trim_end_matches('\n'));
        }
        if diff.len() > limit {
            return (cut(&diff, limit).to_owned(), false);
        }
    }
    (diff, files.len() < MOST_FILES && files.iter().all(|file| file.patch.is_some() || file.changes == 0))
}

/// A pull request's timeline names who wrote a commit, which anyone can claim. The repository's activity names who pushed.
pub(super) async fn last_push(hub: &GitHub, pull: &Pull) -> Result<Option<Act>> {
    #[derive(Serialize, Deserialize)]
    struct Push {
        id: u64,
        after: CommitId,
        timestamp: DateTime<Utc>,
        actor: Option<User>,
    }
    let home = if let HeadRepo::Fork(fork) = &pull.head_repo { fork } else { &pull.item.repo };
    let branch = format!("refs/heads/{}", pull.head.name);
    let mut call = hub.in_repo(home, "activity")?.query([("ref", &branch), ("per_page", "1")]);
    // An App is seldom installed on a fork.
    call.scope = scope_of(&pull.item.repo)?;
    let pushes = unless_refused(hub.get::<Vec<Push>>(call).await)?.unwrap_or_default();
    Ok(match pushes.into_iter().next().filter(|last| last.after == pull.head.sha) {
        Some(last) if last.timestamp <= pull.created_at => None,
        Some(last) => Some(Act { id: last.id, by: last.actor.unwrap_or_default(), at: last.timestamp }),
        None => Some(Act { id: 0, by: pull.user.clone(), at: accounts::now(hub).await? }),
    })
}
