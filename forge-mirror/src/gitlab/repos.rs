//! Accounts, groups, projects, branches and hooks.

use std::collections::HashSet;

use hopgate_refs::{CommitId, RepoId, RepoRef};
use serde::Deserialize;
use serde_json::Value;

use super::{
    client::{GitLab, Result, allowed, found},
    route::Route,
    types::{Account, Membership, Project},
};
use crate::{
    error::ForgeError,
    model::{MergeStyle, Permissions, Repo, User},
};

const DEVELOPER: u64 = 30;
const MAINTAINER: u64 = 40;

#[derive(Deserialize)]
struct Group {
    full_path: String,
}

pub(super) async fn me(gitlab: &GitLab) -> Result<Account> {
    gitlab.get(Route::new("user")).await
}

pub(super) async fn own_address(gitlab: &GitLab) -> Result<(String, String)> {
    #[derive(Deserialize)]
    struct Own {
        id: u64,
        username: String,
        commit_email: Option<String>,
        email: Option<String>,
    }
    let Own { id, username, commit_email, email } = gitlab.get(Route::new("user")).await?;
    let host = gitlab.server.root.host_str().unwrap_or_default();
    let address = commit_email.into_iter().chain(email).find(|address| address.contains('@'));
    let address = address.unwrap_or_else(|| format!("{id}-{username}@users.noreply.{host}"));
    Ok((username, address))
}

pub(super) async fn account(gitlab: &GitLab, login: &str) -> Result<Account> {
    let accounts: Vec<Account> = gitlab.get(Route::new("users").with("username", login)).await?;
    accounts.into_iter().find(|it| it.username.eq_ignore_ascii_case(login)).ok_or(ForgeError::NotFound)
}

async fn group(gitlab: &GitLab, path: &str) -> Result<Option<Group>> {
    found(gitlab.get(Route::new("groups").name(path).with("with_projects", false)).await)
}

/// The owner, and whether it is a group. A group's login is its whole path.
pub(super) async fn owner(gitlab: &GitLab, name: &str) -> Result<(User, bool)> {
    // GitLab would take a name of digits for a group's id.
    match group(gitlab, name).await?.filter(|_| name.parse::<u64>().is_err()) {
        Some(group) => Ok((User { login: group.full_path }, true)),
        None => Ok((account(gitlab, name).await?.user(), false)),
    }
}

/// The direct members of a subgroup. Those of its parents are not in the team.
pub(super) async fn team_members(gitlab: &GitLab, org: &str, team: &str) -> Result<Vec<User>> {
    #[derive(Deserialize)]
    struct Member {
        username: String,
        state: Option<String>,
        membership_state: Option<String>,
    }
    let route = Route::new("groups").name(format!("{org}/{team}")).path("members");
    let mut members: Vec<Member> = gitlab.list(route).await?;
    members
        .retain(|it| [&it.state, &it.membership_state].into_iter().flatten().all(|state| state == "active"));
    Ok(members.into_iter().map(|member| User { login: member.username }).collect())
}

pub(super) async fn repo(gitlab: &GitLab, name: &RepoRef) -> Result<Repo> {
    let project: Project = gitlab.get(Route::repo(name)).await?;
    let mut level = access_level(&project);
    if level < DEVELOPER {
        // A project does not list the rights that come from a group which it is shared with.
        let route = Route::project(project.id).path("members/all").name(me(gitlab).await?.id);
        level = allowed(gitlab.get::<Membership>(route).await)?.map_or(level, |member| member.access_level);
    }
    Ok(convert(gitlab, project, level))
}

/// A group's include those of its subgroups.
pub(super) async fn repos_of(gitlab: &GitLab, owner: &str) -> Result<Vec<Repo>> {
    let of_group = Route::new("groups").name(owner).path("projects");
    let mut route = of_group.with("include_subgroups", true).with("with_shared", false).oldest_first();
    let projects: Vec<Project> = match found(gitlab.list(route.clone()).await)? {
        Some(projects) => projects,
        None if owner.contains('/') => return Err(ForgeError::NotFound),
        None => {
            route = Route::new("users").name(owner).path("projects").oldest_first();
            gitlab.list(route.clone()).await?
        }
    };
    // These lists do not say what we may do.
    let writable: Vec<Project> =
        gitlab.list(route.with("min_access_level", DEVELOPER).with("simple", true)).await?;
    let writable = HashSet::<u64>::from_iter(writable.iter().map(|project| project.id));
    let repo = |project: Project| {
        let level = access_level(&project).max(if writable.contains(&project.id) { DEVELOPER } else { 0 });
        convert(gitlab, project, level)
    };
    Ok(projects.into_iter().map(repo).collect())
}

fn access_level(project: &Project) -> u64 {
    let memberships = project.permissions.iter().flat_map(|it| [&it.project_access, &it.group_access]);
    memberships.flatten().map(|membership| membership.access_level).max().unwrap_or(0)
}

fn convert(gitlab: &GitLab, project: Project, level: u64) -> Repo {
    let method = match project.merge_method.as_deref() {
        Some("rebase_merge") => MergeStyle::RebaseMerge,
        Some("ff") => MergeStyle::FastForwardOnly,
        _ => MergeStyle::Merge,
    };
    Repo {
        id: RepoId(project.id),
        name: gitlab.named(&project.path_with_namespace),
        private: project.visibility.as_deref() != Some("public"),
        archived: project.archived == Some(true) || project.marked_for_deletion_on.is_some(),
        has_issues: project.issues_enabled != Some(false),
        has_pulls: project.merge_requests_enabled != Some(false),
        default_branch: project.default_branch.unwrap_or_default(),
        permissions: Permissions { admin: level >= MAINTAINER, push: level >= DEVELOPER },
        merge_styles: match project.squash_option.as_deref() {
            Some("never") => vec![method],
            Some("always") => vec![MergeStyle::Squash],
            _ => vec![MergeStyle::Squash, method],
        },
        created_at: project.created_at,
    }
}

pub(super) async fn branch_tip(gitlab: &GitLab, repo: &RepoRef, name: &str) -> Result<Option<CommitId>> {
    #[derive(Deserialize)]
    struct Branch {
        commit: Commit,
    }
    #[derive(Deserialize)]
    struct Commit {
        id: String,
    }
    if name.contains("..") {
        return Ok(None);
    }
    match gitlab.get::<Branch>(Route::repo(repo).path("repository/branches").name(name)).await {
        // The second is for a name that no branch can have.
        Err(ForgeError::NotFound | ForgeError::Refused { status: 400, .. }) => Ok(None),
        branch => Ok(Some(CommitId::stored(&branch?.commit.id))),
    }
}

/// Those of `events` that the best working hook to `url` does not send.
pub(super) async fn missing_events(
    gitlab: &GitLab,
    repo: &RepoRef,
    url: &str,
    events: &[&'static str],
) -> Result<Vec<&'static str>> {
    let hooks: Vec<Value> = gitlab.list(Route::repo(repo).path("hooks")).await?;
    let says = |hook: &Value, key: &str, text: &str| hook.get(key).and_then(Value::as_str) == Some(text);
    let ours = hooks.iter().filter(|hook| says(hook, "url", url) && !says(hook, "alert_status", "disabled"));
    let missing = |hook: &Value| {
        Vec::from_iter(events.iter().copied().filter(|event| hook.get(*event) != Some(&Value::Bool(true))))
    };
    Ok(ours.map(missing).min_by_key(Vec::len).unwrap_or_default())
}
