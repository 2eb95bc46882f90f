//! Merge requests.

use std::collections::HashMap;

use chrono::SubsecRound;
use hopgate_refs::{CommitId, ItemKind, ItemRef, RepoRef};
use serde_json::json;

use super::{
    client::{GitLab, Result, allowed},
    convert, limit, notes, repos,
    route::Route,
    text,
    types::{MergeRequest, Project, Version},
};
use crate::{
    error::ForgeError,
    model::{Act, Branch, HeadRepo, NewPull, Pull, PullState},
};

/// How many digits of a commit GitLab's notes show.
const SHORT_SHA: usize = 8;

pub(super) async fn get(gitlab: &GitLab, item: &ItemRef) -> Result<Pull> {
    one(gitlab, &item.repo, gitlab.get(Route::item(item)).await?).await
}

fn open_ones(repo: &RepoRef) -> Route {
    Route::items(repo, ItemKind::Pull).with("state", "opened").oldest_first()
}

pub(super) async fn all_open(gitlab: &GitLab, repo: &RepoRef) -> Result<Vec<Pull>> {
    let (mut pulls, mut known) = (Vec::new(), Known::default());
    for request in gitlab.list::<MergeRequest>(open_ones(repo)).await? {
        pulls.push(known.pull(gitlab, repo, request).await?);
    }
    Ok(pulls)
}

pub(super) async fn find_open(gitlab: &GitLab, repo: &RepoRef, head: &str) -> Result<Option<Pull>> {
    let listed: Vec<MergeRequest> = gitlab.list(open_ones(repo).with("source_branch", head)).await?;
    match listed
        .iter()
        .find(|it| it.source_branch == head && it.source_project_id == Some(it.item.project_id))
    {
        Some(own) => get(gitlab, &repo.item(ItemKind::Pull, own.item.iid)).await.map(Some),
        None => Ok(None),
    }
}

pub(super) async fn open(gitlab: &GitLab, repo: &RepoRef, pull: NewPull<'_>) -> Result<Pull> {
    let new = json!({
        "source_branch": pull.head,
        "target_branch": pull.base,
        "title": text::write_title(pull.title, ""),
        "description": text::write_description(pull.body, ""),
    });
    match gitlab.post(Route::items(repo, ItemKind::Pull), new).await {
        // A try whose answer was lost may arrive between the caller's look and this request.
        Err(exists @ ForgeError::Refused { status: 409, .. }) => {
            find_open(gitlab, repo, pull.head).await?.ok_or(exists)
        }
        // It is open by now, so an error must not say that it is not.
        opened => one(gitlab, repo, opened?).await.map_err(|error| ForgeError::Malformed(error.to_string())),
    }
}

pub(super) async fn edit(gitlab: &GitLab, item: &ItemRef, title: &str, body: &str) -> Result<Pull> {
    let stored = gitlab.get::<MergeRequest>(Route::item(item)).await?.item;
    let changes = json!({
        "title": text::write_title(title, &stored.title),
        "description": text::write_description(body, &stored.description),
    });
    one(gitlab, &item.repo, gitlab.put(Route::item(item), changes).await?).await
}

pub(super) async fn request_review(gitlab: &GitLab, item: &ItemRef, login: &str) -> Result<()> {
    let is_asked =
        |request: &MergeRequest| request.reviewers.iter().any(|it| it.username.eq_ignore_ascii_case(login));
    let before: MergeRequest = gitlab.get(Route::item(item)).await?;
    if is_asked(&before) {
        return Ok(());
    }
    // The free tier keeps only the first, and nobody is pushed out.
    let new = repos::account(gitlab, login).await?.id;
    let ids = Vec::from_iter(before.reviewers.iter().map(|reviewer| reviewer.id).chain([new]));
    if is_asked(&gitlab.put(Route::item(item), json!({ "reviewer_ids": ids })).await?) {
        return Ok(());
    }
    let message = format!("{login} may not see the merge request, or it can have no further reviewer");
    Err(ForgeError::Refused { status: 422, message })
}

/// Newest first.
pub(super) async fn versions(gitlab: &GitLab, item: &ItemRef) -> Result<Vec<Version>> {
    gitlab.list(Route::item(item).path("versions")).await
}

/// Only GitLab's note "added 2 commits" says who pushed.
pub(super) async fn last_push(gitlab: &GitLab, pull: &Pull) -> Result<Option<Act>> {
    let (notes, head) = (notes::all(gitlab, &pull.item).await?, pull.head.sha.as_str());
    let is_push = |body: &str| {
        let mut words = body.split_whitespace();
        words.next() == Some("added") && words.nth(1).is_some_and(|word| word.starts_with("commit"))
    };
    let last = notes.iter().rfind(|note| note.system && is_push(&note.body));
    if let Some(last) = last.filter(|last| last.body.contains(head.get(..SHORT_SHA).unwrap_or(head))) {
        return Ok(Some(Act { id: last.id, by: last.author.user(), at: last.created_at.trunc_subsecs(0) }));
    }
    if versions(gitlab, &pull.item)
        .await?
        .iter()
        .all(|version| version.head_commit_sha.as_deref() == Some(head))
    {
        return Ok(None);
    }
    let now = limit::date(gitlab.open(Route::new("version")).await?.headers());
    Ok(Some(Act { id: 0, by: pull.user.clone(), at: now }))
}

async fn one(gitlab: &GitLab, repo: &RepoRef, request: MergeRequest) -> Result<Pull> {
    Known::default().pull(gitlab, repo, request).await
}

/// What a merge request leaves out, so that a list asks for each thing once.
#[derive(Default)]
struct Known {
    tips: HashMap<String, CommitId>,
    forks: HashMap<u64, HeadRepo>,
}

impl Known {
    async fn pull(&mut self, gitlab: &GitLab, repo: &RepoRef, request: MergeRequest) -> Result<Pull> {
        let MergeRequest { item, source_branch, target_branch, source_project_id, sha, diff_refs, .. } =
            request;
        let head_repo = match source_project_id {
            Some(id) if id == item.project_id => HeadRepo::Same,
            Some(id) => self.fork(gitlab, id).await?,
            None => HeadRepo::DeletedFork,
        };
        let base = self.tip(gitlab, repo, &target_branch).await?;
        let state = match item.state.as_str() {
            "merged" => PullState::Merged,
            state if convert::is_open(state) => PullState::Open,
            _ => PullState::Closed,
        };
        let branch = |name: String, sha| Branch { label: name.clone(), name, sha };
        let issue = convert::issue(gitlab, repo, ItemKind::Pull, item);
        Ok(Pull {
            item: issue.item,
            title: issue.title,
            body: issue.body,
            user: issue.user,
            state,
            url: issue.url,
            base: branch(target_branch, base),
            head: branch(source_branch, CommitId::stored(&sha)),
            head_repo,
            is_draft: issue.is_draft,
            merge_base: diff_refs.and_then(|refs| refs.base_sha).map(|sha| CommitId::stored(&sha)),
            created_at: issue.created_at,
        })
    }

    /// Empty for a deleted branch.
    async fn tip(&mut self, gitlab: &GitLab, repo: &RepoRef, branch: &str) -> Result<CommitId> {
        if let Some(tip) = self.tips.get(branch) {
            return Ok(tip.clone());
        }
        let tip = repos::branch_tip(gitlab, repo, branch).await?.unwrap_or_else(|| CommitId::stored(""));
        self.tips.insert(branch.to_owned(), tip.clone());
        Ok(tip)
    }

    /// A fork that we may not see is as good as deleted.
    async fn fork(&mut self, gitlab: &GitLab, id: u64) -> Result<HeadRepo> {
        if let Some(fork) = self.forks.get(&id) {
            return Ok(fork.clone());
        }
        let project = allowed(gitlab.get::<Project>(Route::project(id)).await)?;
        let fork =
            project.map_or(HeadRepo::DeletedFork, |it| HeadRepo::Fork(gitlab.named(&it.path_with_namespace)));
        self.forks.insert(id, fork.clone());
        Ok(fork)
    }
}
