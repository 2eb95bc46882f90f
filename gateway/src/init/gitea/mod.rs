//! Makes what the gateway needs in Gitea or Forgejo: accounts, tokens, the audit repository, rights, the label and webhooks.

mod accounts;
mod setup;
mod webhooks;

use anyhow::bail;
use hopgate_forge_mirror::{ForgeError, Gitea, HELD_LABEL};
use secrecy::SecretString;

use self::setup::{LONGEST_LOGIN, Member, Setup, explained, explaining, or_none};
use super::{draft::Draft, flags::Init, forge_table::ForgeTable, steps::Steps};

pub(super) async fn set_up(
    table: &ForgeTable,
    (admin, password): (&str, SecretString),
    flags: &Init,
    draft: &mut Draft,
    steps: &mut Steps,
) -> anyhow::Result<()> {
    let wanted = &table.wanted;
    if flags.no_webhook && table.get(draft, "webhook_secret").is_some() {
        bail!(
            "the config asks for webhooks; remove `{}.webhook_secret` from it, or leave out --no-webhook",
            wanted.name.table()
        );
    }
    // The client adds the API's path to the root.
    let root = wanted
        .api_url
        .as_ref()
        .and_then(|api| api.as_str().trim_end_matches('/').strip_suffix("/api/v1")?.parse().ok());
    let server = Gitea::new(root.as_ref().unwrap_or(&wanted.url), "".into())?;
    let mut setup = Setup { kind: wanted.kind, admin: server.with_password(admin, password), server, steps };
    setup.sign_in(admin).await?;
    // What the user may have mistyped is checked before anything is made.
    let mut repos = setup.existing_repos(&wanted.repos).await?;
    let (system, token) = (&flags.account, table.token(draft)?);

    let must_be_in_teams = (!flags.join_teams && token.value.is_none()).then_some(system);
    setup.check_people(&wanted.people, must_be_in_teams).await?;
    let hook_url = table.webhook_url(draft);
    let hook_secret = (!flags.no_webhook).then(|| table.webhook_secret(draft)).transpose()?;
    let audit_repo = Some(&wanted.audit_repo).filter(|name| !name.is_empty());
    if table.is_new && hook_secret.as_ref().is_some_and(|secret| secret.value.is_none()) {
        setup.check_no_webhook(repos.iter().chain(audit_repo), &hook_url).await?;
    }
    let has_audit_repo = audit_repo.is_some() && setup.has_audit_repo(&wanted.audit_repo).await?;

    let remedy = "name another system account with --account";
    let system_member = setup.member(&[system.to_owned()], &token, remedy).await?;
    for (org, team) in
        wanted.people.iter().filter_map(|name| name.split_once('/')).filter(|_| flags.join_teams)
    {
        setup.join_team(org, team, &system_member.login).await?;
    }
    let mut members = vec![system_member];
    for (agent, _) in draft.agents().iter().filter(|(_, launcher)| launcher != "echo") {
        let slot = table.agent_token(draft, agent)?;
        let names = [agent.clone(), format!("{:.LONGEST_LOGIN$}", format!("{system}-{agent}"))];
        members.push(
            setup.member(&names, &slot, "rename that agent, or give it a `forge_token` by hand").await?,
        );
    }
    if let Some(audit_repo) = audit_repo.filter(|_| !has_audit_repo) {
        let made =
            setup.admin.create_private_repo(audit_repo, "Every task that hopgate ran without a repository");
        setup.steps.take(format!("make the private repository {audit_repo}"), explaining(made)).await?;
    }
    repos.retain(|repo| Some(repo) != audit_repo);
    let repos = Vec::from_iter(audit_repo.cloned().into_iter().chain(repos));
    for repo in &repos {
        for member in &members {
            setup.grant(repo, member).await?;
        }
        setup.label(repo).await?;
    }
    match hook_secret {
        Some(secret) => setup.webhooks(&repos, &hook_url, &secret).await,
        None => Ok(()),
    }
}

impl Setup<'_> {
    async fn sign_in(&self, name: &str) -> anyhow::Result<()> {
        let login = match self.admin.whoami().await {
            Err(ForgeError::Unauthorized) => {
                bail!(
                    "the forge refused {name}'s password; with two-factor sign-in, give a token with all scopes instead"
                )
            }
            Err(ForgeError::NotFound) => {
                bail!("there is no Gitea or Forgejo API at that address; correct --forge or --kind")
            }
            user => user.map_err(explained)?.login,
        };
        if !self.admin.account(&login).await.map_err(explained)?.is_some_and(|account| account.is_admin) {
            bail!(
                "{login} is not an administrator of this forge; ask one, or take the steps in the manual's Gitea page by hand"
            );
        }
        Ok(())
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
                    bail!("the forge has no repository {name}; make it first, or correct --repo")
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
                bail!("the forge has no user or organisation `{owner}`; correct --audit-repo")
            }
            Err(ForgeError::NotFound) => Ok(false),
            Err(error) => Err(explained(error)),
        }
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
            self.steps
                .take(format!("give {right}"), explaining(self.admin.add_collaborator(repo, login)))
                .await?;
        }
        Ok(())
    }

    async fn label(&mut self, repo: &str) -> anyhow::Result<()> {
        let labels = or_none(self.admin.labels(repo).await)?.unwrap_or_default();
        if !labels.iter().any(|label| label.name == HELD_LABEL) {
            self.steps
                .take(
                    format!("make the label {HELD_LABEL} in {repo}"),
                    explaining(self.admin.create_held_label(repo)),
                )
                .await?;
        }
        Ok(())
    }
}
