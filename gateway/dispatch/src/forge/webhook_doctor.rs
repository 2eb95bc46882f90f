//! The part of `hopgate doctor` that checks webhooks.
//!
//! Invariant: on GitHub and GitLab, where only an owner can delete an issue, none is opened outside the audit
//! repository. There the other repositories' webhooks are read, and not tried.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::future::join_all;
use hopgate_forge_mirror::{ForgeError, ForgeKind, model::Repo, setup::PlainClient};
use hopgate_ledger::RepoRef;

use super::{
    connection::Connection,
    finding::ForgeCheck,
    probe::{listen_for_probes, probe},
};
use crate::settings::ForgeSettings;

struct Examination<'a> {
    forge: &'a Connection,
    system: &'a str,
    url: &'a str,
    badly_signed: Arc<AtomicBool>,
}

/// `url` is where the forge should deliver, and `listen` where the gateway takes that.
pub(super) async fn check_webhooks(
    forge: &Connection,
    system: &str,
    repos: &[(RepoRef, Repo)],
    (listen, url): (SocketAddr, &str),
) -> Vec<ForgeCheck> {
    let settings = forge.settings();
    if settings.webhook_secret.is_none() {
        let (subject, key) =
            (settings.name.qualify("webhooks"), format!("`{}.webhook_secret`", settings.name.table()));
        return vec![match settings.poll_interval.is_zero() {
            true => ForgeCheck::failed(subject, "neither they nor polling are on", format!("Set {key}.")),
            false => {
                ForgeCheck::passed(subject, format!("are off, as there is no {key}; only the poller listens"))
            }
        }];
    }
    let examination = Examination { forge, system, url, badly_signed: Arc::default() };
    let listener = listen_for_probes(forge, listen, &examination.badly_signed).await;
    let usable = repos.iter().filter(|(_, repo)| repo.permissions.push && repo.has_issues && !repo.archived);
    let checks = join_all(usable.map(|(name, repo)| examination.check(name, repo))).await;
    if let Some(listener) = listener {
        // The next forge's check needs the address.
        listener.abort();
        drop(listener.await);
    }
    checks
}

impl Examination<'_> {
    async fn check(&self, name: &RepoRef, repo: &Repo) -> ForgeCheck {
        let subject = format!("webhook of {name}");
        let checked = self.examine(subject.clone(), name, repo).await;
        checked.unwrap_or_else(|error| ForgeCheck::refused(self.forge.settings(), subject, &error))
    }

    async fn examine(&self, subject: String, name: &RepoRef, repo: &Repo) -> Result<ForgeCheck, ForgeError> {
        let (settings, client, url) = (self.forge.settings(), self.forge.client(), self.url);
        let is_like_gitea = matches!(settings.kind, ForgeKind::Gitea | ForgeKind::Forgejo);
        // Only a repository's admin may read its hooks, and an App its own.
        let is_visible = repo.permissions.admin || settings.app.is_some();
        let mut hook = None;
        if is_visible && !is_like_gitea {
            hook = self.find(repo).await?;
            if hook.is_none() {
                return Ok(ForgeCheck::failed(
                    subject,
                    format!("no active webhook goes to {url}"),
                    self.how_to_add(name),
                ));
            }
        }
        let is_tried = is_like_gitea || *name == settings.audit();
        if is_tried && !probe(client, self.system, name, &self.badly_signed).await? {
            return Ok(match self.badly_signed.load(Ordering::Relaxed) {
                true => ForgeCheck::failed(
                    subject,
                    "a delivery arrived with a wrong signature",
                    how_to_sign(settings),
                ),
                false => ForgeCheck::failed(subject, "no delivery arrived", self.how_to_reach(name)),
            });
        }
        let missing = match is_visible {
            true => client.admin().missing_webhook_events(name, url).await.unwrap_or_default(),
            false => Vec::new(),
        };
        if !missing.is_empty() {
            let remedy = match is_like_gitea {
                true => "Turn on all its issue and pull request events.",
                false => how_to_subscribe(settings),
            };
            return Ok(ForgeCheck::failed(subject, format!("it leaves out {}", missing.join(", ")), remedy));
        }
        Ok(match hook {
            _ if is_tried => ForgeCheck::passed(subject, "a delivery arrived"),
            None => ForgeCheck::passed(
                subject,
                format!("was not tried, and {} may not read its settings", self.system),
            ),
            Some(hook) => self.last_delivery(subject, repo, hook).await,
        })
    }

    /// The active webhook to the gateway.
    async fn find(&self, repo: &Repo) -> Result<Option<Sender>, ForgeError> {
        let settings = self.forge.settings();
        let client = PlainClient::new(&settings.access())?;
        if settings.app.is_some() {
            // An App cannot read the webhooks that a repository may have instead.
            return Ok(Some(match client.app_webhook().await? {
                Some(url) if url == self.url => Sender::App,
                _ => Sender::Unknown,
            }));
        }
        let Some(hooks) = client.webhooks(repo.name.path()).await? else { return Ok(Some(Sender::Unknown)) };
        Ok(hooks.iter().find(|hook| hook.is_active && hook.url == self.url).map(|hook| Sender::Repo(hook.id)))
    }

    /// It may be older than a repair, so it gives at most a warning.
    async fn last_delivery(&self, subject: String, repo: &Repo, sender: Sender) -> ForgeCheck {
        let settings = self.forge.settings();
        let hook = match sender {
            Sender::App => None,
            Sender::Repo(id) => Some((repo.name.path(), id)),
            Sender::Unknown => {
                let found = format!("none to {} can be seen. {}", self.url, self.how_to_add(&repo.name));
                return ForgeCheck::warning(subject, found);
            }
        };
        let status = match PlainClient::new(&settings.access()) {
            Ok(client) if settings.kind == ForgeKind::GitHub => {
                client.last_delivery(hook).await.ok().flatten()
            }
            Ok(_) | Err(_) => None,
        };
        match status {
            Some(401) => {
                let found = "its last delivery was refused, as with a wrong secret";
                ForgeCheck::warning(subject, format!("{found}. {}", how_to_sign(settings)))
            }
            Some(200..300) => ForgeCheck::passed(subject, "has all events, and its last delivery arrived"),
            Some(_) => ForgeCheck::passed(
                subject,
                "has all events; its last delivery failed, as when no gateway runs",
            ),
            None => ForgeCheck::passed(subject, "has all events; it was not tried"),
        }
    }

    fn how_to_add(&self, name: &RepoRef) -> String {
        match self.forge.settings().app {
            Some(_) => {
                format!("In the App's settings, make the webhook active with the address {}.", self.url)
            }
            None => format!(
                "Run `hopgate init` with --admin, or add or enable it under Settings > Webhooks of {name}."
            ),
        }
    }

    fn how_to_reach(&self, name: &RepoRef) -> String {
        let (settings, url) = (self.forge.settings(), self.url);
        let (kind, key) = (settings.kind, format!("`{}.webhook_secret`", settings.name.table()));
        let polling = format!("With no public address, remove {key}, and the gateway polls.");
        if kind == ForgeKind::GitHub {
            let check = "Check that the webhook is active and sends issues, and see its Recent Deliveries";
            format!("GitHub must reach {url}; correct `public_url`. {check}. {polling}")
        } else if kind == ForgeKind::GitLab {
            format!(
                "GitLab must reach {url}; correct `public_url`. For a private address, an administrator allows requests \
                 to the local network from webhooks, under Admin > Settings > Network > Outbound requests. Check too \
                 that {name} has an enabled webhook with issue events and the secret token in {key}. {polling}"
            )
        } else {
            format!(
                "If the gateway is on a loopback or private address, list it in `ALLOWED_HOST_LIST` under `[webhook]` \
                 in {kind}'s app.ini (`loopback`, `private`, or its host) and restart {kind}. Check too that {name} has \
                 an active webhook to {url}, as JSON, with the secret in {key} and all issue and pull request events. \
                 {polling}"
            )
        }
    }
}

/// Whose webhook it is.
#[derive(Clone, Copy)]
enum Sender {
    App,
    Repo(u64),
    /// There may be one that this account cannot see.
    Unknown,
}

fn how_to_sign(settings: &ForgeSettings) -> String {
    let key = format!("`{}.webhook_secret`", settings.name.table());
    let anew = "or delete that secret's file and run `hopgate init` for this forge again";
    if settings.app.is_some() {
        format!("Put the secret in {key} into the App's settings, {anew}.")
    } else if matches!(settings.kind, ForgeKind::GitHub | ForgeKind::GitLab) {
        format!("Put the secret in {key} into the webhook's settings, {anew}.")
    } else {
        format!("Make the webhook anew with the secret in {key}.")
    }
}

pub(super) fn how_to_subscribe(settings: &ForgeSettings) -> &'static str {
    match settings.app {
        Some(_) => "Subscribe to them in the App's settings, under Permissions & events.",
        None => {
            "Turn them on in the webhook's settings, or run `hopgate init` with --forge and --admin again."
        }
    }
}
