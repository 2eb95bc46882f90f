//! The flags of `hopgate init`.

use clap::Args;

use crate::config::{Address, Listen};

#[derive(Args)]
pub(crate) struct Init {
    /// Gitea's address [default: the config's `forge.url`]
    #[arg(long, value_name = "URL", value_parser = address, requires = "admin")]
    pub(super) forge: Option<Address>,
    /// A Gitea administrator. Their password or token is asked for, or read from HOPGATE_FORGE_PASSWORD
    #[arg(long, value_name = "NAME")]
    pub(super) admin: Option<String>,
    /// Read the administrator's password or token from standard input
    #[arg(long, requires = "admin")]
    pub(super) password_stdin: bool,
    /// A repository where mentions count. May be repeated
    #[arg(long = "repo", value_name = "OWNER/NAME", value_delimiter = ',', requires = "admin")]
    pub(super) repos: Vec<String>,
    /// A user or team that may summon. May be repeated [default: the administrator]
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "admin")]
    pub(super) people: Vec<String>,
    /// Add the system account to each team in --people, which it needs to see the members. It gains the team's rights
    #[arg(long, requires = "admin")]
    pub(super) join_teams: bool,
    /// The private repository for threads that name none [default: agent-audit, beside the first --repo]
    #[arg(long, value_name = "OWNER/NAME", requires = "admin")]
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
    /// Where clients and Gitea reach the gateway [default: where it listens]
    #[arg(long, value_name = "URL", value_parser = address)]
    pub(super) public_url: Option<Address>,
    /// Print what would be done, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
}

fn address(text: &str) -> Result<Address, &'static str> {
    text.to_owned().try_into()
}
