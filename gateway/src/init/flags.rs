//! The flags of `hopgate init`.

use std::path::PathBuf;

use clap::Args;
use hopgate_forge_mirror::{ForgeKind, ForgeName};

use crate::config::{Address, Listen};

#[derive(Args)]
pub(crate) struct Init {
    /// The address of a Gitea, Forgejo, GitHub or GitLab [default: that of the config's forge]
    #[arg(long, value_name = "URL", value_parser = address)]
    pub(super) forge: Option<Address>,
    /// gitea, forgejo, github or gitlab [default: the config's, or what the server shows]
    #[arg(long, value_parser = kind)]
    pub(super) kind: Option<ForgeKind>,
    /// Write `[forges.NAME]` [default: `[forge]` for the first forge, and its kind's name for another]
    #[arg(long)]
    pub(super) name: Option<ForgeName>,
    /// The root of the forge's API [default: follows from its kind and address]
    #[arg(long, value_name = "URL", value_parser = address)]
    pub(super) api_url: Option<Address>,
    /// An administrator of Gitea or Forgejo, or an owner on GitHub or GitLab. Their password or token is asked for,
    /// or read from HOPGATE_FORGE_PASSWORD, and never kept
    #[arg(long, value_name = "NAME")]
    pub(super) admin: Option<String>,
    /// On GitHub or GitLab, act as an account that you have. Its token is asked for, or read from HOPGATE_FORGE_TOKEN
    /// or standard input
    #[arg(long)]
    pub(super) with_token: bool,
    /// On GitHub, act as the account that `gh` is signed in to
    #[arg(long, conflicts_with = "with_token")]
    pub(super) gh_token: bool,
    /// On GitHub, use an App that you have
    #[arg(long, value_name = "ID", conflicts_with_all = ["with_token", "gh_token"])]
    pub(super) app_id: Option<u64>,
    /// That App's private key, which is copied
    #[arg(long, value_name = "FILE", requires = "app_id")]
    pub(super) app_key: Option<PathBuf>,
    /// Make the GitHub App with a browser on another machine [default: in an SSH session]
    #[arg(long)]
    pub(super) no_browser: bool,
    /// Read the administrator's password or token from standard input
    #[arg(long, requires = "admin")]
    pub(super) password_stdin: bool,
    /// A repository where mentions count. May be repeated
    #[arg(long = "repo", value_name = "OWNER/NAME", value_delimiter = ',')]
    pub(super) repos: Vec<String>,
    /// A user or team that may summon. May be repeated [default: the administrator]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) people: Vec<String>,
    /// Add the system account to each team in --people, which it needs to see the members. It gains the team's rights
    #[arg(long, requires = "admin")]
    pub(super) join_teams: bool,
    /// The private repository for threads that name none [default: agent-audit, beside the first --repo]
    #[arg(long, value_name = "OWNER/NAME")]
    pub(super) audit_repo: Option<String>,
    /// Add the usual triggers: an agent repairs its pull request after a red check, a review or a conflict
    #[arg(long)]
    pub(super) triggers: bool,
    /// The name of the system account
    #[arg(long, value_name = "NAME", default_value = "hopgate")]
    pub(super) account: String,
    /// Where the gateway is to listen
    #[arg(long, value_name = "ADDRESS")]
    pub(super) listen: Option<Listen>,
    /// Where clients and the forge reach the gateway [default: where it listens]
    #[arg(long, value_name = "URL", value_parser = address)]
    pub(super) public_url: Option<Address>,
    /// On Gitea or Forgejo, make no webhook. The gateway polls, so the forge need not reach it
    #[arg(long)]
    pub(super) no_webhook: bool,
    /// Print what would be done, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
}

impl Init {
    pub(super) fn brings_token(&self) -> bool {
        self.with_token || self.gh_token
    }

    pub(super) fn is_about_forge(&self) -> bool {
        let is_named =
            self.forge.is_some() || self.name.is_some() || self.kind.is_some() || self.api_url.is_some();
        let has_login = self.admin.is_some() || self.brings_token() || self.app_id.is_some();
        is_named
            || has_login
            || self.audit_repo.is_some()
            || !self.repos.is_empty()
            || !self.people.is_empty()
    }
}

pub(super) fn kind(name: &str) -> Result<ForgeKind, &'static str> {
    serde_json::from_value(name.trim().to_lowercase().into())
        .map_err(|_| "write gitea, forgejo, github or gitlab")
}

fn address(text: &str) -> Result<Address, &'static str> {
    text.to_owned().try_into()
}
