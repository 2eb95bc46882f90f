//! Turns Gitea's objects into those of [`crate::model`].

use hopgate_refs::ForgeName;
use hopgate_refs::{CommitId, ItemKind, ItemRef, RepoId, RepoRef};

use super::{
    types,
    webhook::{Change, Delivery},
};
use crate::model::{
    Branch, Comment, HeadRepo, Issue, IssueState, ItemChange, ItemEvent, Line, Pull, PullState, Repo, Review,
    ReviewComment,
};

pub(super) fn repo(forge: &ForgeName, repo: types::Repo) -> Repo {
    Repo {
        id: RepoId(repo.id),
        name: RepoRef::stored_on(forge.clone(), &repo.full_name),
        merge_styles: repo.merge_styles(),
        private: repo.private,
        archived: repo.archived,
        has_issues: repo.has_issues,
        has_pulls: repo.has_pull_requests,
        default_branch: repo.default_branch,
        permissions: repo.permissions,
        created_at: repo.created_at,
    }
}

fn kind(is_pull: bool) -> ItemKind {
    if is_pull { ItemKind::Pull } else { ItemKind::Issue }
}

pub(super) fn issue(repo: &RepoRef, issue: types::Issue) -> Issue {
    let named = ["refs/heads/", "refs/tags/"].iter().find_map(|folder| issue.git_ref.strip_prefix(folder));
    let branch =
        Some(named.unwrap_or(&issue.git_ref).to_owned()).filter(|name| !name.is_empty() && !issue.is_pull());
    Issue {
        item: repo.item(kind(issue.is_pull()), issue.number),
        repo_id: issue.repository.map(|repo| RepoId(repo.id)),
        title: issue.title,
        body: issue.body,
        user: issue.user,
        state: if issue.state == "open" { IssueState::Open } else { IssueState::Closed },
        url: issue.html_url,
        created_at: issue.created_at,
        updated_at: issue.updated_at,
        assets: issue.assets,
        branch,
        is_draft: issue.pull_request.is_some_and(|pull| pull.draft),
    }
}

pub(super) fn comment(comment: types::Comment) -> Comment {
    let types::Comment { id, user, body, created_at, updated_at, assets, .. } = comment;
    Comment { id, user, body, created_at, updated_at, assets }
}

/// The item that a comment is on, which Gitea gives only inside addresses.
pub(super) fn item_of(repo: &RepoRef, comment: &types::Comment) -> Option<ItemRef> {
    let is_pull = comment.html_url.rsplit('/').nth(1) == Some("pulls");
    Some(repo.item(kind(is_pull), comment.issue_number()?))
}

pub(super) fn pull(repo: &RepoRef, pull: types::Pull) -> Pull {
    let head_repo = match (pull.is_from_fork(), &pull.head.repo) {
        (false, _) => HeadRepo::Same,
        (true, Some(fork)) => HeadRepo::Fork(RepoRef::stored_on(repo.forge().clone(), &fork.full_name)),
        (true, None) => HeadRepo::DeletedFork,
    };
    let state = match (pull.merged, pull.state.as_str()) {
        (true, _) => PullState::Merged,
        (false, "open") => PullState::Open,
        (false, _) => PullState::Closed,
    };
    let branch =
        |end: types::Branch| Branch { name: end.name, label: end.label, sha: CommitId::stored(&end.sha) };
    Pull {
        item: repo.item(ItemKind::Pull, pull.number),
        title: pull.title,
        body: pull.body,
        user: pull.user,
        state,
        url: pull.html_url,
        base: branch(pull.base),
        head: branch(pull.head),
        head_repo,
        is_draft: pull.draft,
        merge_base: (!pull.merge_base.is_empty()).then(|| CommitId::stored(&pull.merge_base)),
        created_at: pull.created_at,
    }
}

pub(super) fn review(review: types::Review, lines: Vec<ReviewComment>) -> Review {
    let requests_changes = review.state == "REQUEST_CHANGES";
    Review {
        id: review.id,
        user: review.user,
        body: review.body,
        created_at: review.submitted_at,
        lines,
        requests_changes,
    }
}

pub(super) fn review_comment(comment: types::ReviewComment) -> ReviewComment {
    let types::ReviewComment { id, user, body, path, position, original_position, created_at, updated_at } =
        comment;
    let line = if position == 0 { Line::Old(original_position) } else { Line::New(position) };
    ReviewComment { id, user, body, path, line, created_at, updated_at }
}

impl From<Delivery> for ItemEvent {
    fn from(delivery: Delivery) -> Self {
        event(&ForgeName::default(), delivery)
    }
}

pub(super) fn event(forge: &ForgeName, delivery: Delivery) -> ItemEvent {
    let repo = repo(forge, delivery.repo);
    let issue = Issue { repo_id: Some(repo.id), ..issue(&repo.name, delivery.issue) };
    let change = match delivery.change {
        Change::Opened => ItemChange::Opened,
        Change::Edited { from } => ItemChange::Edited { from },
        Change::Assigned => ItemChange::Assigned,
        Change::ReviewRequested => ItemChange::ReviewRequested,
        Change::Closed => ItemChange::Closed,
        Change::Labeled => ItemChange::Labeled,
        Change::Commented(new) => ItemChange::Commented(comment(new)),
        Change::CommentEdited { comment: now, from } => {
            ItemChange::CommentEdited { comment: comment(now), from }
        }
        Change::CommentDeleted(old) => ItemChange::CommentDeleted(comment(old)),
        Change::Reviewed { .. } => ItemChange::Reviewed,
    };
    ItemEvent { repo, sender: delivery.sender, issue, change }
}
