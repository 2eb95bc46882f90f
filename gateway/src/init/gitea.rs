//! Makes what the gateway needs in Gitea: accounts, tokens, the audit repository, rights, the label and webhooks.
//!
//! Invariant: `init` makes a token only for an account that it made. A user called `claude` may be a person.

use anyhow::{anyhow, bail};
use hopgate_dispatch::ForgeSettings;
use hopgate_forge_mirror::{ForgeError, Gitea, HELD_LABEL, Hook};
use secrecy::{ExposeSecret, SecretString};

use super::{
    Init,
    draft::Draft,
    secret::{self, Slot},
    steps::Steps,
};

/// Marks the accounts that `init` has made. No mail can reach it.
const MAIL_DOMAIN: &str = "hopgate.invalid";
const LONGEST_LOGIN: usize = 40;
const SCOPES: [&str; 4] = ["write:issue", "write:repository", "read:user", "read:organization"];

/// One of the gateway's accounts.
struct Member {
    login: String,
    /// `None` in a dry run, if its token is still to be made.
    gitea: Option<Gitea>,
}

struct Setup<'a> {
    admin: Gitea,
    /// With no credentials of its own.
    server: Gitea,
    steps: &'a mut Steps,
}

pub(super) async fn set_up(
    wanted: &ForgeSettings,
    (admin, password): (&str, SecretString),
    flags: &Init,
    draft: &mut Draft,
    steps: &mut Steps,
) -> anyhow::Result<()> {
    let server = Gitea::new(&wanted.url, "".into())?;
    let mut setup = Setup { admin: server.with_password(admin, password), server, steps };
    setup.sign_in(admin).await?;
    // What the user may have mistyped is checked before anything is made.
    let mut repos = setup.existing_repos(&wanted.repos).await?;
    let (system, token) = (&flags.account, draft.slot(&["forge"], "token", "forge.token")?);
    let must_be_in_teams = (!flags.join_teams && token.value.is_none()).then_some(system);
    setup.check_people(&wanted.people, must_be_in_teams).await?;
    let (hook_url, hook_secret) =
        (draft.webhook_url(), draft.slot(&["forge"], "webhook_secret", "webhook.secret")?);
    if draft.is_new() && hook_secret.value.is_none() {
        setup.check_no_webhook(repos.iter().chain([&wanted.audit_repo]), &hook_url).await?;
    }
    let has_audit_repo = setup.has_audit_repo(&wanted.audit_repo).await?;

    let remedy = "name another system account with --account";
    let system_member = setup.member(&[system.to_owned()], &token, remedy).await?;
    for (org, team) in
        wanted.people.iter().filter_map(|name| name.split_once('/')).filter(|_| flags.join_teams)
    {
        setup.join_team(org, team, &system_member.login).await?;
    }
    let mut members = vec![system_member];
    for (agent, _) in draft.agents().iter().filter(|(_, launcher)| launcher != "echo") {
        let slot = draft.slot(
            &["agents", agent],
            "forge_token",
            &format!("agent-{}.token", agent.to_lowercase()),
        )?;
        let names = [agent.clone(), format!("{:.LONGEST_LOGIN$}", format!("{system}-{agent}"))];
        members.push(
            setup.member(&names, &slot, "rename that agent, or give it a `forge_token` by hand").await?,
        );
    }
    let audit_repo = &wanted.audit_repo;
    if !has_audit_repo {
        let made =
            setup.admin.create_private_repo(audit_repo, "Every task that hopgate ran without a repository");
        setup.steps.take(format!("make the private repository {audit_repo}"), told(made)).await?;
    }
    repos.retain(|repo| repo != audit_repo);
    repos.insert(0, audit_repo.clone());
    for repo in &repos {
        for member in &members {
            setup.grant(repo, member).await?;
        }
        setup.label(repo).await?;
    }
    setup.webhooks(&repos, &hook_url, &hook_secret).await
}

impl Setup<'_> {
    async fn sign_in(&self, name: &str) -> anyhow::Result<()> {
        let login = match self.admin.whoami().await {
            Err(ForgeError::Unauthorized) => {
                bail!(
                    "Gitea refused {name}'s password; with two-factor sign-in, give a token with all scopes instead"
                )
            }
            Err(ForgeError::NotFound) => bail!("there is no Gitea API at that address; correct --forge"),
            user => user.map_err(explained)?.login,
        };
        if !self.admin.account(&login).await.map_err(explained)?.is_some_and(|account| account.is_admin) {
            bail!(
                "{login} is not an administrator of this Gitea; ask one, or take the steps in the manual's Gitea page by hand"
            );
        }
        Ok(())
    }

    /// `member` is an account that each team must have already.
    async fn check_people(&self, people: &[String], member: Option<&String>) -> anyhow::Result<()> {
        for name in people {
            let Some((org, team)) = name.split_once('/') else {
                if self.admin.account(name).await.map_err(explained)?.is_none() {
                    bail!("Gitea has no user `{name}`; correct --people");
                }
                continue;
            };
            let Some(members) = or_none(self.admin.team_members(org, team).await)? else {
                bail!("Gitea has no team `{name}`; correct --people");
            };
            if member.is_some_and(|login| !members.iter().any(|user| user.login.eq_ignore_ascii_case(login)))
            {
                bail!(
                    "to see who is in `{name}`, the system account must join it, and it then has all that team's \
                     rights; allow that with --join-teams, or name the people one by one"
                );
            }
        }
        Ok(())
    }

    /// A webhook's secret cannot be read back, so one that is there would have to be replaced.
    async fn check_no_webhook(&self, repos: impl Iterator<Item = &String>, url: &str) -> anyhow::Result<()> {
        for repo in repos {
            let hooks = or_none(self.admin.hooks(repo).await)?.unwrap_or_default();
            if hooks.iter().any(|hook| target(hook) == url) {
                bail!(
                    "{repo} has a webhook to {url} already, whose secret another config may hold; name that config \
                     with --config, or delete the webhook in Gitea"
                );
            }
        }
        Ok(())
    }

    /// Gitea shows a team's members only to its own.
    async fn join_team(&mut self, org: &str, team: &str, login: &str) -> anyhow::Result<()> {
        let members = self.admin.team_members(org, team).await.map_err(explained)?;
        if members.iter().any(|member| member.login.eq_ignore_ascii_case(login)) {
            return self.steps.found(format!("{login} in the team {org}/{team}"));
        }
        let what = format!("add {login} to the team {org}/{team}");
        self.steps.take(what, told(self.admin.add_team_member(org, team, login))).await.map(drop)
    }

    /// With each pattern replaced by the repositories that it covers today.
    async fn existing_repos(&self, wanted: &[String]) -> anyhow::Result<Vec<String>> {
        let mut repos = Vec::new();
        for name in wanted {
            let found = match name.split_once('/').filter(|_| name.contains('*')) {
                Some((owner, _)) => self.admin.repos_of(owner).await,
                None => self.admin.repo(name).await.map(|repo| vec![repo]),
            };
            let found = match found {
                Err(ForgeError::NotFound) => {
                    bail!("Gitea has no repository {name}; make it first, or correct --repo")
                }
                found => found.map_err(explained)?,
            };
            let pattern = wildmatch::WildMatch::new_case_insensitive(name);
            let covered = found
                .into_iter()
                .filter(|repo| !name.contains('*') || (pattern.matches(&repo.full_name) && !repo.archived));
            repos.extend(covered.map(|repo| repo.full_name.to_lowercase()));
        }
        repos.sort();
        repos.dedup();
        Ok(repos)
    }

    async fn has_audit_repo(&mut self, name: &str) -> anyhow::Result<bool> {
        let owner = name.split('/').next().unwrap_or_default();
        match self.admin.repo(name).await {
            Ok(repo) if repo.private => {
                self.steps.found(format!("the private repository {name}")).map(|()| true)
            }
            Ok(_) => bail!(
                "{name} is public, and would hold every request; make it private, or name another with --audit-repo"
            ),
            Err(ForgeError::NotFound) if self.admin.account(owner).await.map_err(explained)?.is_none() => {
                bail!("Gitea has no user or organisation `{owner}`; correct --audit-repo")
            }
            Err(ForgeError::NotFound) => Ok(false),
            Err(error) => Err(explained(error)),
        }
    }

    /// The account whose token is in `slot`, or else the first of `names` that is free or ours, with a new token.
    async fn member(&mut self, names: &[String], slot: &Slot, remedy: &str) -> anyhow::Result<Member> {
        if let Some(gitea) = slot.value.clone().map(|token| self.server.with_token(token)) {
            match gitea.whoami().await {
                Ok(user) => {
                    self.steps.found(format!("the account {} and its token", user.login))?;
                    return Ok(Member { login: user.login, gitea: Some(gitea) });
                }
                Err(ForgeError::Unauthorized) => {}
                Err(error) => return Err(explained(error)),
            }
        }
        let file = slot.file()?;
        let login = self.account(names).await?.ok_or_else(|| {
            anyhow!(
                "`{}` belongs to somebody else in Gitea, or is no name there; {remedy}",
                names.join("` and `")
            )
        })?;
        let made = async {
            // Another gateway may hold an earlier token of this account, so none is replaced.
            let name = format!("hopgate init {}", chrono::Utc::now().to_rfc3339());
            let token = told(self.admin.create_token(&login, &name, &SCOPES)).await?;
            slot.keep(&token).map(|()| token)
        };
        let token = self.steps.take(format!("make a token for {login}, in {}", file.display()), made).await?;
        Ok(Member { login, gitea: token.map(|token| self.server.with_token(token)) })
    }

    async fn account(&mut self, names: &[String]) -> anyhow::Result<Option<String>> {
        for login in names.iter().filter(|login| login.len() <= LONGEST_LOGIN) {
            let email = format!("{}@{MAIL_DOMAIN}", login.to_lowercase());
            match self.admin.account(login).await.map_err(explained)? {
                Some(taken) if taken.email != email => continue,
                Some(_) => self.steps.found(format!("the account {login}"))?,
                None => {
                    // Nobody signs in as it. The ending satisfies any rule on a password's kinds of character.
                    let password = format!("{}aA1!", secret::random().expose_secret()).into();
                    let made = self.admin.create_account(login, &email, &password);
                    let mut is_no_name = false;
                    let made = async {
                        let made = made.await;
                        is_no_name = matches!(made, Err(ForgeError::Refused { status: 422, .. }));
                        made.map_err(explained)
                    };
                    match self.steps.take(format!("make the account {login}"), made).await {
                        // Gitea reserves names such as `api`.
                        Err(_) if is_no_name => continue,
                        made => drop(made?),
                    }
                }
            }
            return Ok(Some(login.clone()));
        }
        Ok(None)
    }

    async fn grant(&mut self, repo: &str, member: &Member) -> anyhow::Result<()> {
        let Member { login, gitea } = member;
        let right = format!("{login} write access to {repo}");
        let seen = match gitea {
            Some(gitea) => or_none(gitea.repo(repo).await)?,
            None => None,
        };
        // With less, Gitea lets an account attach no file to its own comment.
        if !seen.is_some_and(|seen| seen.permissions.push) {
            self.steps.take(format!("give {right}"), told(self.admin.add_collaborator(repo, login))).await?;
        }
        Ok(())
    }

    async fn label(&mut self, repo: &str) -> anyhow::Result<()> {
        let labels = or_none(self.admin.labels(repo).await)?.unwrap_or_default();
        if !labels.iter().any(|label| label.name == HELD_LABEL) {
            self.steps
                .take(
                    format!("make the label {HELD_LABEL} in {repo}"),
                    told(self.admin.create_held_label(repo)),
                )
                .await?;
        }
        Ok(())
    }

    async fn webhooks(&mut self, repos: &[String], url: &str, slot: &Slot) -> anyhow::Result<()> {
        if slot.value.is_none() {
            slot.file()?;
        }
        let mut missing = Vec::new();
        // Hooks with a lost secret go before the new one is kept, so that a run that breaks off leaves none behind.
        for repo in repos {
            let mut ours = or_none(self.admin.hooks(repo).await)?.unwrap_or_default();
            for other in ours.iter().map(target).filter(|to| *to != url && to.ends_with("/forge/webhook")) {
                self.steps.found(format!(
                    "another webhook from {repo} to {other}; delete it if no gateway is there"
                ))?;
            }
            ours.retain(|hook| target(hook) == url);
            if slot.value.is_some() && ours.iter().any(is_whole) {
                self.steps.found(format!("the webhook of {repo}"))?;
                continue;
            }
            for hook in ours {
                self.steps
                    .take(
                        format!("remove the unusable webhook of {repo}"),
                        told(self.admin.delete_hook(repo, hook.id)),
                    )
                    .await?;
            }
            missing.push(repo);
        }
        let secret = slot.value.clone().unwrap_or_else(secret::random);
        if slot.value.is_none() {
            self.steps
                .take(format!("make the webhooks' secret, in {}", slot.file()?.display()), async {
                    slot.keep(&secret)
                })
                .await?;
        }
        for repo in missing {
            self.steps
                .take(
                    format!("add a webhook from {repo} to {url}"),
                    told(self.admin.create_hook(repo, url, &secret)),
                )
                .await?;
        }
        Ok(())
    }
}

fn target(hook: &Hook) -> &str {
    hook.config.get("url").map_or("", String::as_str)
}

fn is_whole(hook: &Hook) -> bool {
    hook.active
        && hook.missing_events().is_empty()
        && hook.config.get("content_type").is_some_and(|kind| kind == "json")
}

/// In a dry run the audit repository may not exist yet.
fn or_none<T>(result: Result<T, ForgeError>) -> anyhow::Result<Option<T>> {
    match result {
        Err(ForgeError::NotFound) => Ok(None),
        result => result.map(Some).map_err(explained),
    }
}

async fn told<T>(call: impl Future<Output = Result<T, ForgeError>>) -> anyhow::Result<T> {
    call.await.map_err(explained)
}

/// The usual remedies speak of a config that is not there yet.
fn explained(error: ForgeError) -> anyhow::Error {
    match error {
        ForgeError::Redirected | ForgeError::Malformed(_) => {
            anyhow!("{error}; give --forge Gitea's own address, its `ROOT_URL`")
        }
        _ if error.is_temporary() => {
            anyhow!("{error}; check that Gitea runs at that address, then run this again")
        }
        _ => anyhow!("{error}"),
    }
}
