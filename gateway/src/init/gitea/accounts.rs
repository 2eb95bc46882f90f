//! The gateway's accounts and their tokens, and the people who may summon.
//!
//! Invariant: `init` makes a token only for an account that it made. A user called `claude` may be a person.

use anyhow::{anyhow, bail};
use hopgate_forge_mirror::ForgeError;
use secrecy::ExposeSecret;

use super::setup::{LONGEST_LOGIN, Member, Setup, explained, explaining, or_none};
use crate::init::secret::{self, Slot};

/// Marks the accounts that `init` has made. No mail can reach it.
const MAIL_DOMAIN: &str = "hopgate.invalid";
const SCOPES: [&str; 4] = ["write:issue", "write:repository", "read:user", "read:organization"];

impl Setup<'_> {
    /// `member` is an account that each team must have already.
    pub(super) async fn check_people(
        &self,
        people: &[String],
        member: Option<&String>,
    ) -> anyhow::Result<()> {
        for name in people {
            let Some((org, team)) = name.split_once('/') else {
                if self.admin.account(name).await.map_err(explained)?.is_none() {
                    bail!("the forge has no user `{name}`; correct --people");
                }
                if explaining(self.admin.is_organisation(name)).await? {
                    bail!("`{name}` is an organisation; give --people one of its teams, as {name}/TEAM");
                }
                continue;
            };
            let Some(members) = or_none(self.admin.team_members(org, team).await)? else {
                bail!("the forge has no team `{name}`; correct --people");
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

    /// Gitea shows a team's members only to its own.
    pub(super) async fn join_team(&mut self, org: &str, team: &str, login: &str) -> anyhow::Result<()> {
        let members = self.admin.team_members(org, team).await.map_err(explained)?;
        if members.iter().any(|member| member.login.eq_ignore_ascii_case(login)) {
            return self.steps.found(format!("{login} in the team {org}/{team}"));
        }
        let what = format!("add {login} to the team {org}/{team}");
        self.steps.take(what, explaining(self.admin.add_team_member(org, team, login))).await.map(drop)
    }

    /// The account whose token is in `slot`, or else the first of `names` that is free or ours, with a new token.
    pub(super) async fn member(
        &mut self,
        names: &[String],
        slot: &Slot,
        remedy: &str,
    ) -> anyhow::Result<Member> {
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
                "`{}` belongs to somebody else on the forge, or is no name there; {remedy}",
                names.join("` and `")
            )
        })?;
        let made = async {
            // Another gateway may hold an earlier token of this account, so none is replaced.
            let name = format!("hopgate init {}", chrono::Utc::now().to_rfc3339());
            let token = explaining(self.admin.create_token(&login, &name, &SCOPES)).await?;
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
}
