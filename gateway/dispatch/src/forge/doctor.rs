//! The forge's part of `hopgate doctor`: tokens, rights, teams, and a webhook that really arrives.

use std::net::SocketAddr;

use hopgate_forge_mirror::{ForgeError, ForgeKind, model::Repo};
use hopgate_ledger::RepoRef;
use secrecy::SecretString;

use super::{
    connection::Connection,
    fault::Fault,
    finding::ForgeCheck,
    rights_doctor::{check_app, check_token, wrong_kind},
    webhook_doctor::check_webhooks,
};
use crate::settings::ForgeSettings;

/// Checks the forge against its settings, whether or not a gateway is running on `listen`.
///
/// `webhook_url` is where the forge should deliver. A repository whose webhook is tried is left with one closed issue,
/// which is used again: each one on Gitea and Forgejo, and elsewhere only the audit repository.
pub async fn check_forge(settings: &ForgeSettings, listen: SocketAddr, webhook_url: &str) -> Vec<ForgeCheck> {
    let (agent_tokens, table) = (&settings.agent_tokens, settings.name.table());
    let forge = match Connection::new(settings.clone(), &[]) {
        Ok(forge) => forge,
        Err(error) => {
            return vec![ForgeCheck::failed(&table, error, format!("Correct the `[{table}]` table."))];
        }
    };
    let settings = forge.settings();
    let system = match forge.client().whoami().await {
        Ok(system) => system.login,
        Err(error) => return vec![no_sign_in(settings, &error).await],
    };
    let (mut checks, mut unreachable) = (Vec::new(), Vec::new());
    if matches!(settings.kind, ForgeKind::Gitea | ForgeKind::Forgejo) {
        checks.extend(wrong_kind(settings, true).await);
    }
    if settings.app.is_none() {
        checks.push(check_token(settings, format!("{table}.token"), (&system, &settings.token), true).await);
    } else {
        match check_app(settings).await {
            Ok(found) => (checks, unreachable) = found,
            Err(error) => checks.push(ForgeCheck::refused(settings, format!("{table}.app"), &error)),
        }
        // An App that is installed nowhere can look nothing up.
        if !unreachable.is_empty() && unreachable.len() == settings.watched().count() {
            return checks;
        }
    }
    let mut repos = Vec::new();
    for watched in settings.watched().filter(|watched| !unreachable.contains(watched)) {
        let subject = settings.name.qualify(watched);
        match forge.covered_by(watched).await {
            Ok(covered) => repos.extend(covered),
            Err(Fault::Forge(error)) => checks.push(ForgeCheck::refused(settings, subject, &error)),
            Err(fault) => checks.push(ForgeCheck::failed(subject, fault, "Try again.")),
        }
    }
    checks.extend(repos.iter().map(|(name, repo)| check_repo(settings, &system, name, repo)));
    for (agent, token) in agent_tokens {
        checks.push(check_account(&forge, agent, token, &repos).await);
    }
    checks.extend(check_people(&forge, &system).await);
    for (org, team) in settings.teams() {
        let subject = format!("team {}", settings.name.qualify(format!("{org}/{team}")));
        checks.push(match forge.client().team_members(org, team).await {
            Ok(members) => ForgeCheck::passed(subject, format!("has {} members", members.len())),
            Err(error) => ForgeCheck::failed(subject, error, how_to_see_teams(settings, &system)),
        });
    }
    checks.extend(check_webhooks(&forge, &system, &repos, (listen, webhook_url)).await);
    checks
}

async fn no_sign_in(settings: &ForgeSettings, error: &ForgeError) -> ForgeCheck {
    let (table, kind) = (settings.name.table(), settings.kind);
    if !matches!(error, ForgeError::Unreachable(_))
        && let Some(wrong) = wrong_kind(settings, false).await
    {
        return wrong;
    }
    match (error, &settings.app) {
        (ForgeError::Unauthorized | ForgeError::NotFound, Some(app)) => ForgeCheck::failed(
            format!("{table}.app"),
            format!("GitHub knows no App {} with this key", app.id),
            "Check `id` against the App's settings, and make a new private key there. `hopgate init` takes the two \
             as --app-id and --app-key.",
        ),
        (_, Some(_)) => ForgeCheck::refused(settings, format!("{table}.app"), error),
        // Every forge has this route, whatever the token's rights. The remedy is that for any other server's answer.
        (ForgeError::NotFound, None) => {
            let remedy = ForgeError::Redirected.remedy_on(kind, &settings.name);
            let remedy = format!("{remedy} It has no repository or page after it.");
            ForgeCheck::failed(format!("{table}.url"), format!("no {kind} answers there"), remedy)
        }
        (_, None) => ForgeCheck::refused(settings, format!("{table}.token"), error),
    }
}

fn how_to_see_teams(settings: &ForgeSettings, system: &str) -> String {
    let kind = settings.kind;
    if settings.app.is_some() {
        "Write the team as in its address, and give the App read access to the organisation's members.".into()
    } else if kind == ForgeKind::GitHub {
        format!(
            "Write the team as in its address, add {system} to the organisation, and let its token read members."
        )
    } else if kind == ForgeKind::GitLab {
        format!(
            "Check the subgroup's path, and make {system} a Guest of it, as `hopgate init --join-teams` does."
        )
    } else {
        format!("Check the name, and add {system} to the team: {kind} shows a team only to its members.")
    }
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
            let remedy = if settings.app.is_some() {
                "Give the App write access to contents, issues and pull requests.".into()
            } else if settings.kind == ForgeKind::GitLab {
                format!("Make {system} a Developer of the project or its group.")
            } else {
                format!("Give {system} write access.")
            };
            (format!("{system} may not write"), remedy)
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
    let (key, kind) = (format!("{}.people", settings.name.table()), settings.kind);
    if settings.people.is_empty() {
        let found = "is empty, so no mention or command counts";
        return vec![if settings.repos.is_empty() {
            ForgeCheck::passed(key, found)
        } else {
            ForgeCheck::failed(key, found, "List the users and teams that may summon.")
        }];
    }
    let mut checks = Vec::new();
    for name in settings.people.iter().filter(|name| !name.contains('/')) {
        let subject = format!("person {}", settings.name.qualify(name));
        checks.push(match forge.client().owner(name).await {
            // A token that may not read organisations still finds users.
            Ok(_) if forge.client().is_organisation(name).await.unwrap_or(false) => {
                match settings.has_subgroups() {
                    true => {
                        let remedy = format!("Name one of its subgroups in `{key}`, as {name}/SUBGROUP.");
                        ForgeCheck::failed(subject, "is a group", remedy)
                    }
                    false => {
                        let remedy = format!("Name one of its teams in `{key}`, as {name}/TEAM.");
                        ForgeCheck::failed(subject, "is an organisation", remedy)
                    }
                }
            }
            Ok(user) if user.login.eq_ignore_ascii_case(name) => {
                ForgeCheck::passed(subject, "has an account")
            }
            Ok(user) => ForgeCheck::failed(
                subject,
                "the account was renamed",
                format!("Write {} in `{key}`.", user.login),
            ),
            Err(ForgeError::NotFound) => {
                let mut remedy = format!("Correct the name in `{key}`.");
                if matches!(kind, ForgeKind::Gitea | ForgeKind::Forgejo) {
                    remedy += &format!(" If the account is private, put it into a team with {system}.");
                }
                ForgeCheck::failed(subject, format!("{kind} shows no such user"), remedy)
            }
            Err(error) => ForgeCheck::refused(settings, subject, &error),
        });
    }
    checks
}

async fn check_account(
    forge: &Connection,
    agent: &str,
    token: &SecretString,
    repos: &[(RepoRef, Repo)],
) -> ForgeCheck {
    let (settings, account) = (forge.settings(), forge.client().as_account(token.clone()));
    let subject = match settings.name.is_default() {
        true => format!("agents.{agent}.forge_token"),
        false => format!("agents.{agent}.forge_tokens.{}", settings.name),
    };
    let login = match account.whoami().await {
        Ok(user) => user.login,
        Err(error) => return ForgeCheck::refused(settings, subject, &error),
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
    check_token(settings, subject, (&login, token), false).await
}
