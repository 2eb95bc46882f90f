//! Sets GitHub up, with an App or with the token of an account.

mod app;
mod browser;

use anyhow::{anyhow, bail};
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    credentials::Credentials,
    session::{Actor, Session, explained},
};

pub(super) async fn set_up(mut session: Session<'_>, credentials: Credentials) -> anyhow::Result<()> {
    let has = |key| session.table.get(session.draft, key).is_some();
    let uses_token = credentials.token.is_some() || has("token");
    if uses_token && (has("app") || session.flags.app_id.is_some()) {
        bail!(
            "`[{}]` can have `token` or `app`, not both; remove the old one first",
            session.wanted().name.table()
        );
    }
    let admin = session.admin(credentials.admin.as_ref()).await?;
    if !uses_token {
        if let Some(admin) = &admin {
            prepare(&mut session, admin).await?;
        }
        return app::set_up(session, admin).await;
    }
    let Some(system) = session.system(credentials.token.as_ref()).await? else {
        bail!(
            "the system account's token is missing or refused; give a new one with --with-token or --gh-token"
        );
    };
    let actor = admin.as_ref().unwrap_or(&system);
    let repos = prepare(&mut session, actor).await?;
    session.keep_token(&system.login, credentials.token.as_ref()).await?;
    if let Some(admin) = admin.as_ref().filter(|admin| admin.login != system.login) {
        for repo in &repos {
            invite(&mut session, admin, &system, repo).await?;
        }
    }
    session.webhooks(actor, &repos).await
}

/// Checks what the user may have mistyped, and only then makes the audit repository. Gives all repositories.
async fn prepare(session: &mut Session<'_>, actor: &Actor) -> anyhow::Result<Vec<String>> {
    let repos = session.existing_repos(actor).await?;
    session.check_people(actor).await?;
    if session.lacks_audit_repo(actor).await? {
        let audit_repo = &session.wanted().audit_repo;
        let (owner, name) = audit_repo.split_once('/').unwrap_or_default();
        let is_own = owner.eq_ignore_ascii_case(&actor.login);
        let path = if is_own { vec!["user", "repos"] } else { vec!["orgs", owner, "repos"] };
        let description = "Every task that hopgate ran without a repository";
        let made = async {
            let repo = json!({ "name": name, "private": true, "description": description });
            let made = actor.plain.write::<IgnoredAny>(Method::POST, &path, repo).await;
            made.map_err(|error| {
                anyhow!("{error}; make it by hand, or name an owner of {owner} with --admin")
            })
        };
        session.steps.take(format!("make the private repository {audit_repo}"), made).await?;
    }
    Ok(repos)
}

async fn invite(session: &mut Session<'_>, admin: &Actor, system: &Actor, repo: &str) -> anyhow::Result<()> {
    let may_write = async |session: &Session<'_>| {
        system.forge.repo(&session.repo(repo)).await.is_ok_and(|repo| repo.permissions.push)
    };
    if may_write(session).await {
        return Ok(());
    }
    let (login, (owner, name)) = (&system.login, repo.split_once('/').unwrap_or_default());
    let path = ["repos", owner, name, "collaborators", login];
    let added = async { admin.plain.put(&path, json!({ "permission": "push" })).await.map_err(explained) };
    let added = session.steps.take(format!("give {login} write access to {repo}"), added).await?;
    if added.is_some() && !may_write(session).await {
        let page = format!("{}/{repo}/invitations", session.wanted().url.as_str().trim_end_matches('/'));
        session.steps.warn(format!("{login} has yet to accept that, at {page}"))?;
    }
    Ok(())
}
