//! The forge's part of `hopgate doctor`: tokens, rights, teams, and a webhook that really arrives.
//!
//! Gitea's own test delivery sends nothing to a hook like ours. So each repository gets one closed issue,
//! and the check edits it, which notifies nobody. Whoever receives that webhook edits it back: the running
//! gateway, or else a listener that the check starts in its place.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use futures::future::join_all;
use hopgate_forge_mirror::{
    ForgeError, Gitea, Hook, Issue, Marker, Repo,
    webhook::{self, EVENT_HEADER, SIGNATURE_HEADER, WebhookError},
};
use secrecy::ExposeSecret;
use tokio_util::task::AbortOnDropHandle;

use super::{Forge, ForgeSettings, fault::Fault};
use crate::core::new_id;

const PROBE: &str = "probe";
const ANSWERED: &str = "probed";
const PROBE_TITLE: &str = "hopgate doctor: webhook check";
const PROBE_TEXT: &str =
    "`hopgate doctor` edits this issue to see that a webhook arrives. It needs nothing from you.";
const DELIVERY_PATIENCE: Duration = Duration::from_secs(30);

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
    fn passed(subject: impl Into<String>, found: impl Into<String>) -> Self {
        Self { subject: subject.into(), found: found.into(), remedy: None }
    }

    fn failed(subject: impl Into<String>, found: impl ToString, remedy: impl Into<String>) -> Self {
        Self { subject: subject.into(), found: found.to_string(), remedy: Some(remedy.into()) }
    }

    fn refused(subject: impl Into<String>, error: &ForgeError) -> Self {
        Self::failed(subject, error, error.remedy())
    }
}

/// Checks the forge against its settings, whether or not a gateway is running on `listen`.
///
/// `webhook_url` is where Gitea should deliver. Each repository is left with one closed issue, which is used again.
pub async fn check_forge(settings: &ForgeSettings, listen: SocketAddr, webhook_url: &str) -> Vec<ForgeCheck> {
    let forge = match Forge::new(settings.clone(), &[]) {
        Ok(forge) => forge,
        Err(error) => return vec![ForgeCheck::failed("forge", error, "Correct the `[forge]` table.")],
    };
    let system = match forge.gitea().whoami().await {
        Ok(system) => system.login,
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
        repos.iter().map(|(name, repo)| check_repo(&forge.settings(), &system, name, repo)).collect();
    let usable = repos.iter().filter(|(_, repo)| repo.permissions.push && repo.has_issues && !repo.archived);
    checks.extend(rights);
    for (agent, token) in &settings.agent_tokens {
        checks.push(check_account(agent, &forge.gitea().with_token(token.clone()), &repos).await);
    }
    for (org, team) in forge.settings().teams() {
        let subject = format!("team {org}/{team}");
        checks.push(match forge.gitea().team_members(org, team).await {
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
    let _standing_in = stand_in(&forge, listen, &badly_signed).await;
    let gitea = forge.gitea();
    let probes =
        usable.map(|(name, repo)| check_webhook(&gitea, &system, name, repo, webhook_url, &badly_signed));
    checks.extend(join_all(probes).await);
    checks
}

fn check_repo(settings: &ForgeSettings, system: &str, name: &str, repo: &Repo) -> ForgeCheck {
    let is_audit = name == settings.audit_repo;
    let (found, remedy) = match repo {
        Repo { private: false, .. } if is_audit => (
            "the audit repository is public".into(),
            "Make it private: it holds every request and answer.".into(),
        ),
        Repo { archived: true, .. } => ("it is archived".into(), ForgeError::Archived.remedy().to_owned()),
        Repo { has_issues: false, .. } => {
            ("its issues are off".into(), "Turn on its built-in issue tracker.".into())
        }
        _ if !repo.permissions.push => {
            (format!("{system} may not write"), format!("Give {system} write access."))
        }
        _ if is_audit => return ForgeCheck::passed(name, format!("is private, and {system} may write")),
        _ => return ForgeCheck::passed(name, format!("{system} may write")),
    };
    ForgeCheck::failed(name, found, remedy)
}

async fn check_account(agent: &str, account: &Gitea, repos: &[(String, Repo)]) -> ForgeCheck {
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
    gitea: &Gitea,
    system: &str,
    name: &str,
    repo: &Repo,
    url: &str,
    badly_signed: &AtomicBool,
) -> ForgeCheck {
    let subject = format!("webhook of {name}");
    match probe(gitea, system, name, badly_signed).await {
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
    let hooks = if repo.permissions.admin { gitea.hooks(name).await.unwrap_or_default() } else { Vec::new() };
    let ours = hooks.iter().filter(|hook| hook.active && hook.config.get("url").is_some_and(|to| to == url));
    match ours.map(Hook::missing_events).min_by_key(Vec::len).unwrap_or_default().as_slice() {
        [] => ForgeCheck::passed(subject, "a delivery arrived"),
        missing => {
            let found = format!("it leaves out {}", missing.join(", "));
            ForgeCheck::failed(subject, found, "Turn on all its issue and pull request events.")
        }
    }
}

/// Edits the repository's probe issue, and says whether that was answered in time.
async fn probe(
    gitea: &Gitea,
    system: &str,
    repo: &str,
    badly_signed: &AtomicBool,
) -> Result<bool, ForgeError> {
    let issue = match gitea
        .closed_issues_by(repo, system)
        .await?
        .into_iter()
        .find(|issue| issue.title == PROBE_TITLE)
    {
        Some(issue) => issue,
        None => gitea.open_issue(repo, PROBE_TITLE, &Marker::new(ANSWERED, "").stamp(PROBE_TEXT)).await?,
    };
    let nonce = new_id();
    gitea.close_issue(repo, issue.number, &Marker::new(PROBE, &nonce).stamp(PROBE_TEXT)).await?;
    let deadline = tokio::time::Instant::now() + DELIVERY_PATIENCE;
    while tokio::time::Instant::now() < deadline && !badly_signed.load(Ordering::Relaxed) {
        tokio::time::sleep(Duration::from_millis(250)).await;
        if Marker::of(&gitea.issue(repo, issue.number).await?.body) == Some(Marker::new(ANSWERED, &nonce)) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn is_probe(issue: &Issue) -> bool {
    Marker::of(&issue.body).is_some_and(|marker| marker.id_of(PROBE).is_some())
}

pub(super) async fn answer_probe(gitea: &Gitea, repo: &str, issue: &Issue) -> Result<(), ForgeError> {
    let Some(nonce) = Marker::of(&issue.body).and_then(|marker| marker.id_of(PROBE).map(str::to_owned))
    else {
        return Ok(());
    };
    gitea.close_issue(repo, issue.number, &Marker::new(ANSWERED, &nonce).stamp(PROBE_TEXT)).await.map(drop)
}

/// Answers probes where the gateway would listen. `None` if the address is taken, as by the gateway itself.
///
/// Other deliveries are dropped, as they would be with nobody listening. The poller finds them.
async fn stand_in(
    forge: &Forge,
    listen: SocketAddr,
    badly_signed: &Arc<AtomicBool>,
) -> Option<AbortOnDropHandle<()>> {
    let listener = tokio::net::TcpListener::bind(listen).await.ok()?;
    let (gitea, secret, badly_signed) =
        (forge.gitea().clone(), forge.settings().webhook_secret.clone()?, Arc::clone(badly_signed));
    let receive = move |headers: HeaderMap, body: Bytes| async move {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match webhook::read(
            secret.expose_secret().as_bytes(),
            header(EVENT_HEADER),
            header(SIGNATURE_HEADER),
            &body,
        ) {
            Ok(Some(delivery)) if delivery.sender == delivery.issue.user => {
                // The probe that waits for this reports it if it fails.
                let _ = answer_probe(&gitea, &delivery.repo.full_name, &delivery.issue).await;
            }
            Err(WebhookError::Signature) => badly_signed.store(true, Ordering::Relaxed),
            _ => {}
        }
    };
    let serving = axum::serve(listener, Router::new().route("/forge/webhook", post(receive)));
    Some(AbortOnDropHandle::new(tokio::spawn(async { drop(serving.await) })))
}
