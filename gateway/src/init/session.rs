//! The steps that GitHub and GitLab share: signing in, looking up what was typed, and repositories' webhooks.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use hopgate_dispatch::ForgeSettings;
use hopgate_forge_mirror::{
    Forge, ForgeAccess, ForgeError, ForgeKind, RepoRef, connect,
    setup::{PlainClient, hosted_kind},
};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::{draft::Draft, flags::Init, forge_table::ForgeTable, secret, steps::Steps};

pub(super) struct Session<'a> {
    pub(super) table: &'a ForgeTable,
    pub(super) flags: &'a Init,
    pub(super) draft: &'a mut Draft,
    pub(super) steps: &'a mut Steps,
}

/// Somebody whom the forge has let in.
#[derive(Clone)]
pub(super) struct Actor {
    pub(super) login: String,
    pub(super) forge: Arc<dyn Forge>,
    pub(super) plain: PlainClient,
}

impl Actor {
    pub(super) async fn of(access: &ForgeAccess) -> Result<Self, ForgeError> {
        let forge = connect(access)?;
        Ok(Self { login: forge.whoami().await?.login, forge, plain: PlainClient::new(access)? })
    }
}

/// The usual remedies speak of a config that is not there yet.
pub(super) fn explained(error: ForgeError) -> anyhow::Error {
    if matches!(error, ForgeError::Redirected | ForgeError::Malformed(_)) {
        anyhow!("{error}; give --forge the start page's address, and check --kind and --api-url")
    } else if error.is_temporary() {
        anyhow!("{error}; check the address, then run this again")
    } else {
        anyhow!("{error}")
    }
}

impl<'a> Session<'a> {
    pub(super) fn wanted(&self) -> &'a ForgeSettings {
        &self.table.wanted
    }

    pub(super) fn repo(&self, path: &str) -> RepoRef {
        RepoRef::stored_on(self.wanted().name.clone(), path)
    }

    /// `None` if the token is refused.
    pub(super) async fn try_sign_in(&self, token: &SecretString) -> anyhow::Result<Option<Actor>> {
        let mut access = self.wanted().access();
        access.token = token.clone();
        match Actor::of(&access).await {
            Err(ForgeError::Unauthorized) => Ok(None),
            Err(ForgeError::NotFound) => {
                bail!("there is no {} API at that address; correct --forge, --kind or --api-url", access.kind)
            }
            actor => actor.map(Some).map_err(explained),
        }
    }

    pub(super) async fn admin(&self, token: Option<&SecretString>) -> anyhow::Result<Option<Actor>> {
        let (Some(name), Some(token), kind) = (&self.flags.admin, token, self.wanted().kind) else {
            return Ok(None);
        };
        match self.try_sign_in(token).await? {
            Some(admin) if admin.login.eq_ignore_ascii_case(name.trim_start_matches('@')) => Ok(Some(admin)),
            Some(other) => bail!("that token is {}'s, not {name}'s; correct --admin", other.login),
            None => bail!("{kind} refused {name}'s token; it takes a personal access token, and no password"),
        }
    }

    /// The system account, by the token that was brought or else the one that is kept. `None` if there is neither.
    pub(super) async fn system(&mut self, brought: Option<&SecretString>) -> anyhow::Result<Option<Actor>> {
        let (kept, kind) = (self.table.token(self.draft)?.value, self.wanted().kind);
        let Some(token) = brought.or(kept.as_ref()) else { return Ok(None) };
        let Some(system) = self.try_sign_in(token).await? else {
            return if brought.is_some() {
                Err(anyhow!("{kind} refused the system account's token"))
            } else {
                Ok(None)
            };
        };
        let scope = if kind == ForgeKind::GitLab { "api" } else { "repo" };
        if system.plain.token_facts().await.map_err(explained)?.lacks(&[scope]) {
            bail!(
                "{}'s token lacks the scope {scope}; make one that has it, and give it with --with-token",
                system.login
            );
        }
        Ok(Some(system))
    }

    pub(super) async fn keep_token(
        &mut self,
        login: &str,
        brought: Option<&SecretString>,
    ) -> anyhow::Result<()> {
        let slot = self.table.token(self.draft)?;
        let kept = slot.value.as_ref().map(ExposeSecret::expose_secret);
        let Some(token) = brought.filter(|token| Some(token.expose_secret()) != kept) else {
            return self.steps.found(format!("the account {login} and its token"));
        };
        let what = format!("keep {login}'s token in {}", slot.file()?.display());
        self.steps.take(what, async { slot.keep(token) }).await.map(drop)
    }

    /// By their present names, with each pattern replaced by those that it covers today.
    pub(super) async fn existing_repos(&self, actor: &Actor) -> anyhow::Result<Vec<String>> {
        let mut repos = Vec::new();
        for name in &self.wanted().repos {
            let owner = name.rsplit_once('/').filter(|_| name.contains('*')).map(|(owner, _)| owner);
            let found = match owner {
                Some(owner) => actor.forge.repos_of(owner).await,
                None => actor.forge.repo(&self.repo(name)).await.map(|repo| vec![repo]),
            };
            let found = match found {
                Err(ForgeError::NotFound) => {
                    bail!("{} shows {} no repository {name}; correct --repo", self.wanted().kind, actor.login)
                }
                found => found.map_err(explained)?,
            };
            let pattern = wildmatch::WildMatch::new_case_insensitive(name);
            let covered = found
                .iter()
                .filter(|repo| owner.is_none() || (pattern.matches(repo.name.path()) && !repo.archived));
            repos.extend(covered.map(|repo| repo.name.path().to_owned()));
        }
        repos.extend(Some(self.wanted().audit_repo.clone()).filter(|audit| !audit.is_empty()));
        repos.sort();
        repos.dedup();
        Ok(repos)
    }

    pub(super) async fn check_people(&self, actor: &Actor) -> anyhow::Result<()> {
        let kind = self.wanted().kind;
        let (group, team) =
            if kind == ForgeKind::GitLab { ("a group", "subgroup") } else { ("an organisation", "team") };
        for name in &self.wanted().people {
            let (what, found) = match name.split_once('/') {
                Some((org, own)) => (team, actor.forge.team_members(org, own).await.map(drop)),
                None => ("user", actor.forge.owner(name).await.map(drop)),
            };
            match found {
                Err(ForgeError::NotFound) => {
                    bail!("{kind} shows {} no {what} `{name}`; correct --people", actor.login)
                }
                // The checks at the end name the permission that is missing.
                Err(ForgeError::Forbidden(_)) => continue,
                found => found.map_err(explained)?,
            }
            if !name.contains('/') && actor.forge.is_organisation(name).await.map_err(explained)? {
                bail!("`{name}` is {group}; give --people one of its {team}s, as {name}/NAME");
            }
        }
        Ok(())
    }

    /// Whether the table names an audit repository that `actor` does not find.
    pub(super) async fn lacks_audit_repo(&mut self, actor: &Actor) -> anyhow::Result<bool> {
        let name = &self.wanted().audit_repo;
        if name.is_empty() {
            return Ok(false);
        }
        match actor.forge.repo(&self.repo(name)).await {
            Ok(repo) if repo.private => {
                self.steps.found(format!("the private repository {name}")).map(|()| false)
            }
            Ok(_) => bail!(
                "{name} is public, and would hold every request; make it private, or name another with --audit-repo"
            ),
            Err(ForgeError::NotFound) => Ok(true),
            Err(error) => Err(explained(error)),
        }
    }

    /// Where webhooks are to go. `None` if the forge cannot reach the gateway.
    pub(super) fn webhook_url(&self) -> Option<String> {
        self.draft.document.get("public_url")?;
        let url = self.table.webhook_url(self.draft);
        let is_hidden =
            hosted_kind(&self.wanted().url).is_some() && Url::parse(&url).is_ok_and(|url| is_private(&url));
        (!is_hidden).then_some(url)
    }

    pub(super) fn note_polling(&mut self) -> anyhow::Result<()> {
        let kind = self.wanted().kind;
        self.steps.found(format!("no --public-url that {kind} can reach, so no webhook; the gateway polls"))
    }

    /// Gives each repository one whole webhook, if `actor` may.
    pub(super) async fn webhooks(&mut self, actor: &Actor, repos: &[String]) -> anyhow::Result<()> {
        let Some(url) = self.webhook_url() else { return self.note_polling() };
        let (mut hooks, mut hidden) = (Vec::new(), Vec::new());
        for repo in repos {
            match actor.plain.webhooks(repo).await.map_err(explained)? {
                Some(all) => hooks.push((repo, all.into_iter().find(|hook| hook.url == url))),
                // It is yet to be made.
                None if self.flags.dry_run && *repo == self.wanted().audit_repo => hooks.push((repo, None)),
                None => hidden.push(repo.as_str()),
            }
        }
        if !hidden.is_empty() {
            let (login, hidden) = (&actor.login, hidden.join(", "));
            self.steps.warn(format!(
                "{login} may not manage the webhooks of {hidden}; name an owner with --admin"
            ))?;
        }
        if hooks.is_empty() {
            return Ok(());
        }
        let slot = self.table.webhook_secret(self.draft)?;
        let is_lost = slot.value.is_none();
        if is_lost {
            slot.file()?;
        }
        if let Some((repo, _)) = hooks.iter().find(|(_, hook)| hook.is_some() && is_lost && self.table.is_new)
        {
            bail!(
                "{repo} has a webhook to {url} already, whose secret another config may hold; name that config with \
                 --config, or delete the webhook"
            );
        }
        let secret = slot.value.clone().unwrap_or_else(secret::random);
        let set = async |repo: &str, id| {
            actor.plain.set_webhook(repo, id, &url, &secret).await.map_err(|error| if matches!(error, ForgeError::Refused { status: 422, .. }) { anyhow!(
                "{error}; a private address is taken only if the server's administrator allows it, and with no \
                 `public_url` the gateway polls"
) } else { explained(error) })
        };
        // Hooks get a new secret before it is kept, so that a run that breaks off leaves none with the old one.
        for (repo, hook) in hooks.iter().filter_map(|(repo, hook)| Some((repo.as_str(), hook.as_ref()?))) {
            if hook.is_active && hook.is_whole && !is_lost {
                self.steps.found(format!("the webhook of {repo}"))?;
            } else {
                self.steps.take(format!("repair the webhook of {repo}"), set(repo, Some(hook.id))).await?;
            }
        }
        if is_lost {
            let what = format!("make the webhooks' secret, in {}", slot.file()?.display());
            self.steps.take(what, async { slot.keep(&secret) }).await?;
        }
        for (repo, _) in hooks.iter().filter(|(_, hook)| hook.is_none()) {
            self.steps.take(format!("add a webhook from {repo} to {url}"), set(repo.as_str(), None)).await?;
        }
        Ok(())
    }
}

fn is_private(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            !name.contains('.') || [".localhost", ".local", ".internal"].iter().any(|end| name.ends_with(end))
        }
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_private() || address.is_link_local(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unique_local(),
        None => true,
    }
}
