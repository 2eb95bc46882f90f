//! The part of `hopgate doctor` that checks a forge's kind, a token's scopes and end, and an App's permissions.

use std::collections::{BTreeMap, BTreeSet};

use hopgate_forge_mirror::{
    ForgeError, ForgeKind,
    setup::{PlainClient, app_permissions, detect_kind},
};
use secrecy::SecretString;

use super::finding::ForgeCheck;
use crate::settings::ForgeSettings;

/// `None` unless the server shows that it is of another kind. Gitea and Forgejo mostly work as each other.
pub(super) async fn wrong_kind(forge: &ForgeSettings, is_working: bool) -> Option<ForgeCheck> {
    let found = detect_kind(&forge.url).await.ok().flatten().filter(|found| *found != forge.kind)?;
    let table = forge.name.table();
    let (subject, problem) = (format!("{table}.kind"), format!("the server is {found}, not {}", forge.kind));
    let change = format!("`kind = \"{}\"` in `[{table}]`", found.to_string().to_lowercase());
    Some(match is_working {
        true => {
            ForgeCheck::warning(subject, format!("{problem}; set {change}, or failed checks may be missed"))
        }
        false => ForgeCheck::failed(subject, problem, format!("Set {change}, or correct its `url`.")),
    })
}

/// A token that `login` has just signed in with. The system account's must read teams too.
pub(super) async fn check_token(
    forge: &ForgeSettings,
    subject: String,
    (login, token): (&str, &SecretString),
    is_system: bool,
) -> ForgeCheck {
    let facts = async { PlainClient::new(&forge.access())?.with_token(token.clone()).token_facts().await };
    let facts = match facts.await {
        Ok(facts) => facts,
        Err(error) => return ForgeCheck::refused(forge, subject, &error),
    };
    let is_gitlab = forge.kind == ForgeKind::GitLab;
    let mut needed = vec![if is_gitlab { ["api"].as_slice() } else { &["repo"] }];
    if is_system && !is_gitlab && forge.teams().next().is_some() {
        needed.push(&["read:org", "write:org", "admin:org"]);
    }
    let missing =
        needed.into_iter().filter(|any_of| facts.lacks(any_of)).filter_map(|any_of| any_of.first().copied());
    let missing = Vec::from_iter(missing).join(" and ");
    let web = forge.url.as_str().trim_end_matches('/');
    if !missing.is_empty() {
        let remedy = match is_gitlab {
            true => {
                format!("GitLab cannot add a scope to a token. Make a new one for {login}, with {missing}.")
            }
            false => format!("As {login}, add that at {web}/settings/tokens."),
        };
        return ForgeCheck::failed(
            subject,
            format!("belongs to {login}, and lacks the scope {missing}"),
            remedy,
        );
    }
    let Some(day) = facts.expires_at else {
        return ForgeCheck::passed(subject, format!("belongs to {login}"));
    };
    let found = format!("belongs to {login}, and expires on {day}");
    match (facts.expires_soon(), is_gitlab) {
        (false, _) => ForgeCheck::passed(subject, found),
        (true, true) => ForgeCheck::warning(
            subject,
            format!("{found}; rotate it, or if `hopgate init` made it, run that with --admin"),
        ),
        (true, false) => ForgeCheck::warning(
            subject,
            format!("{found}; regenerate it in that account's developer settings"),
        ),
    }
}

/// The App's permissions, and its installations. Gives too the watched names that it cannot reach.
pub(super) async fn check_app(forge: &ForgeSettings) -> Result<(Vec<ForgeCheck>, Vec<&String>), ForgeError> {
    let client = PlainClient::new(&forge.access())?;
    let (app, needed) = (client.app().await?, app_permissions(forge.teams().next().is_some()));
    let lacking = |granted: &BTreeMap<String, String>| {
        let has =
            |name: &str, level: &str| granted.get(name).is_some_and(|has| has == level || has != "read");
        let missing = needed.iter().filter(|(name, level)| !has(name, level));
        Vec::from_iter(missing.map(|(name, level)| format!("{name} ({level})"))).join(", ")
    };
    let (subject, missing) = (format!("{}.app", forge.name.table()), lacking(&app.permissions));
    let mut checks = vec![match missing.as_str() {
        "" => {
            ForgeCheck::passed(subject, format!("is {}[bot], with all permissions that it needs", app.slug))
        }
        missing => ForgeCheck::failed(
            subject,
            format!("{}[bot] lacks the permissions {missing}", app.slug),
            "Add them in the App's settings, under Permissions & events. Each installation must then accept them.",
        ),
    }];
    let (mut unreachable, mut seen) = (Vec::new(), BTreeSet::new());
    for watched in forge.watched() {
        let installation = match client.installation(watched).await {
            Ok(Some(installation)) => installation,
            Ok(None) => {
                let remedy = format!("Check the name, then install the App on it at {}", app.install_url());
                checks.push(ForgeCheck::failed(
                    forge.name.qualify(watched),
                    "the App is not installed on it",
                    remedy,
                ));
                unreachable.push(watched);
                continue;
            }
            // It was renamed, and the check of the repository follows that.
            Err(ForgeError::Redirected) => continue,
            Err(error) => return Err(error),
        };
        let (owner, page) = (&installation.account.login, &installation.html_url);
        unreachable.extend(installation.suspended_at.is_some().then_some(watched));
        if !seen.insert(owner.clone()) {
            continue;
        }
        let (subject, ungranted) =
            (format!("installation on {}", forge.name.qualify(owner)), lacking(&installation.permissions));
        if installation.suspended_at.is_some() {
            checks.push(ForgeCheck::failed(subject, "it is suspended", format!("Unsuspend it at {page}")));
        } else if ungranted != missing {
            let remedy = format!("Review and accept the App's request at {page}");
            checks.push(ForgeCheck::failed(subject, format!("it has not granted {ungranted}"), remedy));
        }
    }
    Ok((checks, unreachable))
}
