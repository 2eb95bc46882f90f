//! Repositories, their files and branches, and the token for git.

use hopgate_refs::{CommitId, RepoRef};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{
    accounts,
    client::{GitHub, parts_of, scope_of},
    server::{Result, Scope},
    types,
};
use crate::{
    error::ForgeError,
    http::{self, header_text},
    model::{Permissions, Repo},
};

pub(super) async fn one(hub: &GitHub, repo: &RepoRef) -> Result<Repo> {
    let mut found = hub.get::<types::Repo>(hub.in_repo(repo, "")?).await?.into_model(&hub.name);
    found.permissions = of_app(hub, &scope_of(repo)?).await?.unwrap_or(found.permissions);
    Ok(found)
}

/// An App's rights are those of its installation, and do not show on a repository.
async fn of_app(hub: &GitHub, scope: &Scope) -> Result<Option<Permissions>> {
    let Some(app) = hub.app() else { return Ok(None) };
    let installation = app.installation(scope).await?;
    let push = ["contents", "issues", "pull_requests"].iter().all(|what| installation.may_write(what));
    Ok(Some(Permissions { admin: installation.may_write("administration"), push }))
}

pub(super) async fn of_owner(hub: &GitHub, owner: &str) -> Result<Vec<Repo>> {
    #[derive(Serialize, Deserialize)]
    struct Installed {
        repositories: Vec<types::Repo>,
    }
    let scope = Scope::Owner(accounts::checked(owner)?.to_lowercase());
    let at = |path: &[&str]| hub.server.call(scope.clone(), path.iter().copied());
    let rights = of_app(hub, &scope).await?;
    let mut found = if rights.is_some() {
        hub.list_in(at(&["installation", "repositories"]), |page: Installed| page.repositories).await?
    } else if accounts::is_organisation(hub, owner).await? {
        hub.list(at(&["orgs", owner, "repos"])).await?
    } else {
        // A user's own list has only the public ones.
        let mut both: Vec<types::Repo> =
            hub.list(at(&["user", "repos"]).query([("affiliation", "owner,collaborator")])).await?;
        both.extend(hub.list::<types::Repo>(at(&["users", owner, "repos"])).await?);
        both
    };
    found.sort_by_key(|repo| repo.id);
    found.dedup_by_key(|repo| repo.id);
    let found = found.into_iter().map(|repo| repo.into_model(&hub.name));
    let owned = found.filter(|repo| repo.name.owner().eq_ignore_ascii_case(owner));
    Ok(owned.map(|repo| Repo { permissions: rights.unwrap_or(repo.permissions), ..repo }).collect())
}

pub(super) async fn file(
    hub: &GitHub,
    repo: &RepoRef,
    commit: &CommitId,
    path: &str,
    limit: usize,
) -> Result<(Vec<u8>, bool)> {
    let call = hub.in_repo(repo, "contents")?.below(parts_of(path).ok_or(ForgeError::NotFound)?);
    let response =
        hub.send(call.query([("ref", commit.as_str())]).accepting("application/vnd.github.raw+json")).await?;
    // A folder or a submodule is described in place of a content.
    if header_text(response.headers(), "content-type").starts_with("application/json") {
        return Err(ForgeError::NotFound);
    }
    http::read_up_to(response, limit).await
}

pub(super) async fn branch_tip(hub: &GitHub, repo: &RepoRef, name: &str) -> Result<Option<CommitId>> {
    #[derive(Serialize, Deserialize)]
    struct Ref {
        object: Object,
    }
    #[derive(Serialize, Deserialize)]
    struct Object {
        sha: CommitId,
    }
    let Some(parts) = parts_of(name) else { return Ok(None) };
    match hub.get::<Ref>(hub.in_repo(repo, "git/ref/heads")?.below(parts)).await {
        // 409 is an empty repository.
        Err(ForgeError::NotFound | ForgeError::Refused { status: 409, .. }) => Ok(None),
        found => Ok(Some(found?.object.sha)),
    }
}

pub(super) async fn git_token(hub: &GitHub, repo: &RepoRef) -> Result<SecretString> {
    let Some(app) = hub.app() else { return Ok(hub.account.token.clone()) };
    let scope = scope_of(repo)?;
    if let Some(kept) = app.kept_git_token(&scope, true).await {
        return Ok(kept);
    }
    // By its id, as the name may be an old one.
    match async { app.git_token(&scope, one(hub, repo).await?.id.0).await }.await {
        Err(error) if error.is_temporary() => app.kept_git_token(&scope, false).await.ok_or(error),
        made => made,
    }
}
