//! Makes what the gateway needs in GitLab: service accounts, the audit project, memberships and webhooks.
//!
//! Invariant: `init` makes a token only for a service account that it made.

use anyhow::{anyhow, bail};
use hopgate_forge_mirror::ForgeError;
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{
    credentials::Credentials,
    secret::Slot,
    session::{Actor, Session, explained},
};

const GUEST: u64 = 10;
const DEVELOPER: u64 = 30;

#[derive(Deserialize)]
struct Account {
    id: u64,
    username: String,
    name: String,
}

/// One of the gateway's accounts.
struct Member {
    login: String,
    /// `None` in a dry run, if it is still to be made.
    id: Option<u64>,
}

pub(super) async fn set_up(mut session: Session<'_>, credentials: Credentials) -> anyhow::Result<()> {
    let (wanted, brought) = (session.wanted(), credentials.token.as_ref());
    let admin = session.admin(credentials.admin.as_ref()).await?;
    let system = session.system(brought).await?;
    let Some(actor) = admin.as_ref().or(system.as_ref()) else {
        bail!(
            "GitLab needs a token that works: name the group's Owner with --admin, who makes service accounts, or \
             give the system account's with --with-token"
        );
    };
    // What the user may have mistyped is checked before anything is made.
    let repos = session.existing_repos(actor).await?;
    session.check_people(actor).await?;
    let (home, name) = wanted.audit_repo.rsplit_once('/').unwrap_or_default();
    let mut new_home = None;
    if session.lacks_audit_repo(actor).await? {
        #[derive(Deserialize)]
        struct Namespace {
            id: u64,
        }
        let found = actor.plain.find::<Namespace>(&["namespaces", home]).await.map_err(explained)?;
        let missing = || anyhow!("GitLab shows {} no group `{home}`; correct --audit-repo", actor.login);
        new_home = Some(found.ok_or_else(missing)?.id);
    }

    let members = members(&mut session, admin.as_ref(), system.as_ref(), &credentials).await?;
    if let Some(home) = new_home {
        let project = json!({
            "path": name, "namespace_id": home, "visibility": "private",
            "description": "Every task that hopgate ran without a repository",
        });
        let made = async {
            let made = actor.plain.write::<IgnoredAny>(Method::POST, &["projects"], project).await;
            made.map_err(|error| anyhow!("{error}; make it by hand, or name the group's Owner with --admin"))
        };
        session.steps.take(format!("make the private project {}", wanted.audit_repo), made).await?;
    }
    for repo in &repos {
        for member in &members {
            grant(&mut session, actor, ["projects", repo], member, DEVELOPER).await?;
        }
    }
    if let Some(system) = members.first().filter(|_| session.flags.join_teams) {
        for subgroup in wanted.people.iter().filter(|name| name.contains('/')) {
            grant(&mut session, actor, ["groups", subgroup], system, GUEST).await?;
        }
    }
    session.webhooks(actor, &repos).await
}

/// The system account, then each agent's that there is or can be.
async fn members(
    session: &mut Session<'_>,
    admin: Option<&Actor>,
    system: Option<&Actor>,
    credentials: &Credentials,
) -> anyhow::Result<Vec<Member>> {
    let (table, wanted, own) = (session.table, session.wanted(), session.flags.account.clone());
    let first = wanted.repos.first().unwrap_or(&wanted.audit_repo);
    let group = first.split('/').next().unwrap_or_default();
    let mut accounts = ServiceAccounts::of(admin, group).await?;
    let system = match system.filter(|_| credentials.token.is_some()) {
        Some(system) => {
            session.keep_token(&system.login, credentials.token.as_ref()).await?;
            Some(member(system).await?)
        }
        None => {
            let slot = table.token(session.draft)?;
            accounts.member(session, &own, &[own.clone(), format!("{own}-{group}")], &slot).await?
        }
    };
    let mut members = vec![system.ok_or_else(|| {
        anyhow!("{}; give the token of an account for the gateway with --with-token", accounts.obstacle)
    })?];
    for (agent, _) in session.draft.agents().iter().filter(|(_, launcher)| launcher != "echo") {
        let before = session.draft.document.clone();
        let slot = table.agent_token(session.draft, agent)?;
        let names = [format!("{own}-{agent}"), format!("{own}-{group}-{agent}")];
        match accounts.member(session, agent, &names, &slot).await? {
            Some(member) => members.push(member),
            None => {
                session.draft.document = before;
                session.steps.found(format!(
                    "no account for {agent}, so the system account speaks for it: {}",
                    accounts.obstacle
                ))?;
            }
        }
    }
    Ok(members)
}

async fn member(actor: &Actor) -> anyhow::Result<Member> {
    let own: Account = actor.plain.get(&["user"]).await.map_err(explained)?;
    Ok(Member { login: own.username, id: Some(own.id) })
}

/// Those of a top-level group.
struct ServiceAccounts<'a> {
    /// `None` if nobody here can make any.
    owner: Option<&'a Actor>,
    group: &'a str,
    known: Vec<Account>,
    /// Why the last one could not be made.
    obstacle: String,
}

impl<'a> ServiceAccounts<'a> {
    async fn of(admin: Option<&'a Actor>, group: &'a str) -> anyhow::Result<Self> {
        let obstacle = "only the group's Owner, named with --admin, makes service accounts".to_owned();
        let mut accounts = Self { owner: None, group, known: Vec::new(), obstacle };
        let Some(admin) = admin else { return Ok(accounts) };
        match admin.plain.list(&["groups", group, "service_accounts"], &[]).await {
            Ok(known) => (accounts.owner, accounts.known) = (Some(admin), known),
            Err(ForgeError::NotFound | ForgeError::Forbidden(_) | ForgeError::Refused { .. }) => {
                accounts.obstacle =
                    format!("GitLab lets {} make no service accounts in {group}", admin.login);
            }
            Err(error) => return Err(explained(error)),
        }
        Ok(accounts)
    }

    /// The account whose token is in `slot`, or else a service account for `role` with a new token.
    async fn member(
        &mut self,
        session: &mut Session<'_>,
        role: &str,
        logins: &[String],
        slot: &Slot,
    ) -> anyhow::Result<Option<Member>> {
        // The name marks the accounts that `init` has made.
        let name = format!("{} (hopgate)", role.to_lowercase());
        let mut ours =
            self.known.iter().find(|it| it.name == name).map(|it| (it.username.clone(), Some(it.id)));
        if let Some(token) = &slot.value
            && let Some(actor) = session.try_sign_in(token).await?
        {
            let is_ours =
                ours.as_ref().is_some_and(|(login, _)| *login == actor.login) && slot.file().is_ok();
            if !is_ours || !actor.plain.token_facts().await.map_err(explained)?.expires_soon() {
                session.steps.found(format!("the account {} and its token", actor.login))?;
                return member(&actor).await.map(Some);
            }
        }
        let Some(owner) = self.owner else { return Ok(None) };
        let file = slot.file()?;
        if ours.is_none() {
            ours = self.make(session, owner, &name, logins).await?;
        }
        let Some((login, id)) = ours else { return Ok(None) };
        let made = async {
            #[derive(Deserialize)]
            struct Token {
                token: String,
            }
            let id = id.unwrap_or_default().to_string();
            let path = ["groups", self.group, "service_accounts", &id, "personal_access_tokens"];
            // With no date it lasts as long as this GitLab allows.
            let token = json!({ "name": "hopgate init", "scopes": ["api"] });
            let made: Token = owner.plain.write(Method::POST, &path, token).await.map_err(explained)?;
            slot.keep(&made.token.into())
        };
        session.steps.take(format!("make a token for {login}, in {}", file.display()), made).await?;
        Ok(Some(Member { login, id }))
    }

    /// Under the first of `logins` that is free.
    async fn make(
        &mut self,
        session: &mut Session<'_>,
        owner: &Actor,
        name: &str,
        logins: &[String],
    ) -> anyhow::Result<Option<(String, Option<u64>)>> {
        self.obstacle = format!("the names {} are taken; choose another --account", logins.join(" and "));
        for login in logins {
            match owner.forge.owner(login).await {
                Ok(_) => continue,
                Err(ForgeError::NotFound) => {}
                Err(error) => return Err(explained(error)),
            }
            let (path, mut refusal) = (["groups", self.group, "service_accounts"], None);
            let made = async {
                let made = owner.plain.write::<Account>(
                    Method::POST,
                    &path,
                    json!({ "username": login, "name": name }),
                );
                made.await.map_err(|error| {
                    refusal = (!error.is_temporary()).then(|| error.to_string());
                    explained(error)
                })
            };
            let made = session.steps.take(format!("make the service account {login}"), made).await;
            match refusal {
                // A private group has the name, or the plan allows no more accounts.
                Some(refusal) => self.obstacle = format!("{login} could not be made ({refusal})"),
                None => return Ok(Some((login.clone(), made?.map(|account| account.id)))),
            }
        }
        Ok(None)
    }
}

/// Gives `member` at least this role in a project or a group.
async fn grant(
    session: &mut Session<'_>,
    actor: &Actor,
    [sort, path]: [&str; 2],
    member: &Member,
    level: u64,
) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Membership {
        access_level: u64,
    }
    let id = member.id.unwrap_or_default().to_string();
    if member.id.is_some() {
        let now =
            actor.plain.find::<Membership>(&[sort, path, "members", "all", &id]).await.map_err(explained)?;
        if now.is_some_and(|now| now.access_level >= level) {
            return Ok(());
        }
    }
    let change = async {
        let new = json!({ "user_id": member.id, "access_level": level });
        let changed = match actor.plain.write::<IgnoredAny>(Method::POST, &[sort, path, "members"], new).await
        {
            Err(ForgeError::Refused { status: 409, .. }) => {
                actor
                    .plain
                    .write(Method::PUT, &[sort, path, "members", &id], json!({ "access_level": level }))
                    .await
            }
            added => added,
        };
        changed.map_err(|error| anyhow!("{error}; do that by hand, or name an Owner with --admin"))
    };
    let role = if level == GUEST { "Guest" } else { "Developer" };
    session.steps.take(format!("make {} a {role} of {path}", member.login), change).await.map(drop)
}
