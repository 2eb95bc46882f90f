//! The forge's part of `hopgate doctor`: tokens, rights, teams, and a webhook that really arrives.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::future::join_all;
use hopgate_forge_mirror::{Forge, ForgeError, model::Repo};
use hopgate_ledger::RepoRef;

use super::{
    connection::Connection,
    fault::Fault,
    probe::{listen_for_probes, probe},
};
use crate::settings::ForgeSettings;

/// One thing that was checked.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ForgeCheck {
    /// What was checked, such as `webhook of acme/widgets`.
    pub subject: String,
    /// What was found.
    pub found: String,
    /// What to do about it. `None` if all is well.
    pub remedy: Option<String>,
}

impl ForgeCheck {
    pub(super) fn passed(subject: impl Into<String>, found: impl Into<String>) -> Self {
        Self { subject: subject.into(), found: found.into(), remedy: None }
    }

    pub(super) fn failed(
        subject: impl Into<String>,
        found: impl ToString,
        remedy: impl Into<String>,
    ) -> Self {
        Self { subject: subject.into(), found: found.to_string(), remedy: Some(remedy.into()) }
    }

    fn refused(subject: impl Into<String>, error: &ForgeError) -> Self {
        Self::failed(subject, error, error.remedy())
    }
}

/// Checks the forge against its settings, whether or not a gateway is running on `listen`.
///
/// `webhook_url` is where the forge should deliver. Each repository is left with one closed issue, which is used again.
pub async fn check_forge(settings: &ForgeSettings, listen: SocketAddr, webhook_url: &str) -> Vec<ForgeCheck> {
    let forge = match Connection::new(settings.clone(), &[]) {
        Ok(forge) => forge,
        Err(error) => return vec![ForgeCheck::failed("forge", error, "Correct the `[forge]` table.")],
    };
    let system = match forge.client().whoami().await {
        Ok(system) => system.login,
        // Every Gitea has this route, whatever the token's rights.
        Err(ForgeError::NotFound) => {
            let remedy = "Set `forge.url` to Gitea's own address, its `ROOT_URL`, with no repository or page after it.";
            return vec![ForgeCheck::failed("forge.url", "no Gitea answers there", remedy)];
        }
        Err(error) => return vec![ForgeCheck::refused("forge.token", &error)],
    };
    let mut checks = vec![ForgeCheck::passed("forge.token", format!("belongs to {system}"))];
    let mut repos = Vec::new();
    for watched in forge.settings().watched() {
        match forge.covered_by(watched).await {
            Ok(covered) => repos.extend(covered),
            Err(Fault::Forge(error)) => checks.push(ForgeCheck::refused(watched, &error)),
            Err(fault) => checks.push(ForgeCheck::failed(watched, fault, "Try again.")),
        }
    }
    let rights: Vec<_> =
        repos.iter().map(|(name, repo)| check_repo(forge.settings(), &system, name, repo)).collect();
    let usable = repos.iter().filter(|(_, repo)| repo.permissions.push && repo.has_issues && !repo.archived);
    checks.extend(rights);
    for (agent, token) in &settings.agent_tokens {
        checks.push(check_account(agent, &*forge.client().as_account(token.clone()), &repos).await);
    }
    checks.extend(check_people(&forge, &system).await);
    for (org, team) in forge.settings().teams() {
        let subject = format!("team {org}/{team}");
        checks.push(match forge.client().team_members(org, team).await {
            Ok(members) => ForgeCheck::passed(subject, format!("has {} members", members.len())),
            Err(error) => ForgeCheck::failed(
                subject,
                error,
                format!(
                    "Check the name, and add {system} to the team: Gitea shows a team only to its members."
                ),
            ),
        });
    }
    if forge.settings().webhook_secret.is_none() {
        checks.push(if forge.settings().poll_interval.is_zero() {
            ForgeCheck::failed("webhooks", "neither they nor polling are on", "Set `forge.webhook_secret`.")
        } else {
            ForgeCheck::passed(
                "webhooks",
                "are off, as there is no `forge.webhook_secret`; only the poller listens",
            )
        });
        return checks;
    }
    let badly_signed = Arc::new(AtomicBool::new(false));
    let _listener = listen_for_probes(&forge, listen, &badly_signed).await;

    let probes = usable
        .map(|(name, repo)| check_webhook(forge.client(), &system, name, repo, webhook_url, &badly_signed));
    checks.extend(join_all(probes).await);
    checks
}

fn check_repo(settings: &ForgeSettings, system: &str, name: &RepoRef, repo: &Repo) -> ForgeCheck {
    let is_named = settings.watched().any(|watch| watch == name.path());
    let (is_audit, name) = (*name == settings.audit(), name.to_string());
    let (found, remedy) = match repo {
        Repo { private: false, .. } if is_audit => (
            "the audit repository is public".into(),
            "Make it private: it holds every request and answer.".into(),
        ),
        Repo { archived: true, .. } => ("it is archived".into(), ForgeError::Archived.remedy().to_owned()),
        Repo { has_issues: false, .. } if is_named => {
            ("its issues are off".into(), "Turn on its built-in issue tracker.".into())
        }
        _ if !repo.permissions.push => {
            (format!("{system} may not write"), format!("Give {system} write access."))
        }
        Repo { has_issues: false, .. } => {
            return ForgeCheck::passed(
                name,
                format!("{system} may write; it has only pull requests, so its webhook is not tried"),
            );
        }
        _ if is_audit => return ForgeCheck::passed(name, format!("is private, and {system} may write")),
        _ => return ForgeCheck::passed(name, format!("{system} may write")),
    };
    ForgeCheck::failed(name, found, remedy)
}

/// The users in `people`. A gateway that watches no repository may be a mirror alone, and need none.
async fn check_people(forge: &Connection, system: &str) -> Vec<ForgeCheck> {
    let settings = forge.settings();
    if settings.people.is_empty() {
        let (subject, found) = ("forge.people", "is empty, so no mention or command counts");
        return vec![if settings.repos.is_empty() {
            ForgeCheck::passed(subject, found)
        } else {
            ForgeCheck::failed(subject, found, "List the users and teams that may summon.")
        }];
    }
    let mut checks = Vec::new();
    for name in settings.people.iter().filter(|name| !name.contains('/')) {
        let subject = format!("person {name}");
        checks.push(match forge.client().owner(name).await {
            // A token that may not read organisations still finds users.
            Ok(_) if forge.client().is_organisation(name).await.unwrap_or(false) => {
                let remedy = format!("Name one of its teams in `forge.people`, as {name}/TEAM.");
                ForgeCheck::failed(subject, "is an organisation", remedy)
            }
            Ok(user) if user.login.eq_ignore_ascii_case(name) => ForgeCheck::passed(subject, "has an account"),
            Ok(user) => {
                let remedy = format!("Write {} in `forge.people`.", user.login);
                ForgeCheck::failed(subject, "the account was renamed", remedy)
            }
            Err(ForgeError::NotFound) => {
                let remedy = format!(
                    "Correct the name in `forge.people`. If the account is private, put it into a team with {system}."
                );
                ForgeCheck::failed(subject, "Gitea shows no such user", remedy)
            }
            Err(error) => ForgeCheck::refused(subject, &error),
        });
    }
    checks
}

async fn check_account(agent: &str, account: &dyn Forge, repos: &[(RepoRef, Repo)]) -> ForgeCheck {
    let subject = format!("agents.{agent}.forge_token");
    let login = match account.whoami().await {
        Ok(user) => user.login,
        Err(error) => return ForgeCheck::refused(subject, &error),
    };
    for (name, _) in repos {
        if let Err(error) = account.repo(name).await {
            return ForgeCheck::failed(
                subject,
                format!("{name}: {error}"),
                format!("Give {login} access to {name}."),
            );
        }
    }
    ForgeCheck::passed(subject, format!("belongs to {login}"))
}

async fn check_webhook(
    client: &dyn Forge,
    system: &str,
    name: &RepoRef,
    repo: &Repo,
    url: &str,
    badly_signed: &AtomicBool,
) -> ForgeCheck {
    let subject = format!("webhook of {name}");
    match probe(client, system, name, badly_signed).await {
        Err(error) => return ForgeCheck::refused(subject, &error),
        Ok(false) if badly_signed.load(Ordering::Relaxed) => {
            let remedy = "Make the webhook anew with the secret in `forge.webhook_secret`.";
            return ForgeCheck::failed(subject, "a delivery arrived with a wrong signature", remedy);
        }
        Ok(false) => {
            let remedy = format!(
                "If the gateway is on a loopback or private address, list it in `ALLOWED_HOST_LIST` under `[webhook]` \
                 in Gitea's app.ini (`loopback`, `private`, or its host) and restart Gitea. Check too that {name} has \
                 an active webhook to {url}, as JSON, with the secret in `forge.webhook_secret` and all issue and pull \
                 request events."
            );
            return ForgeCheck::failed(subject, "no delivery arrived", remedy);
        }
        Ok(true) => {}
    }
    // Only a repository's admin may read which events its hooks take.
    let missing = match repo.permissions.admin {
        true => client.admin().missing_webhook_events(name, url).await.unwrap_or_default(),
        false => Vec::new(),
    };
    match missing.as_slice() {
        [] => ForgeCheck::passed(subject, "a delivery arrived"),
        missing => {
            let found = format!("it leaves out {}", missing.join(", "));
            ForgeCheck::failed(subject, found, "Turn on all its issue and pull request events.")
        }
    }
}
