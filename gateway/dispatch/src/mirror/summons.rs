//! Finds the listed agents that a text summons.

use crate::forge::Connection;
use hopgate_forge_mirror::{Command, SummonsRules, commands_besides, summonses};
use hopgate_tasks::SummonsReader;

use crate::config::Config;

/// Reads the summonses in agents' replies, with or without a forge.
pub(crate) struct Summons {
    listed_names: Vec<String>,
    in_quotes: bool,
}

impl Summons {
    pub(crate) fn new(listed_names: Vec<String>, in_quotes: bool) -> Self {
        Self { listed_names, in_quotes }
    }

    fn read(&self, text: &str, author: Option<&str>) -> Vec<hopgate_forge_mirror::Summons> {
        summonses(text, &self.listed_names, SummonsRules::new(author, self.in_quotes))
    }
}

impl SummonsReader for Summons {
    fn summonses(&self, reply: &str, speaker: &str) -> Vec<(String, String)> {
        self.read(reply, Some(speaker)).into_iter().map(|summons| (summons.agent, summons.task)).collect()
    }
}

/// The summonses in a text on the forge. `author` is the agent that wrote it, if one did.
pub(super) fn summonses_in(
    config: &Config,
    forge: &Connection,
    text: &str,
    author: Option<&str>,
) -> Vec<hopgate_forge_mirror::Summons> {
    summonses_among(config, forge, &[], text, author)
}

/// Like [`summonses_in`], where these agents that are not listed count too.
///
/// A forge offers accounts' names after an `@`, so the name of an agent's account summons it as well.
pub(super) fn summonses_among(
    config: &Config,
    forge: &Connection,
    unlisted: &[String],
    text: &str,
    author: Option<&str>,
) -> Vec<hopgate_forge_mirror::Summons> {
    let in_quotes = forge.settings().summon_in_quotes;
    let roster = forge.last_roster();
    let mut accounts = Vec::from_iter(roster.iter().flat_map(|roster| roster.accounts()));
    accounts.retain(|(_, login)| config.rules.agent(login).is_err());
    let names = listed(config)
        .into_iter()
        .chain(unlisted.iter().cloned())
        .chain(accounts.iter().map(|(_, login)| login.clone()));

    let mut found: Vec<hopgate_forge_mirror::Summons> = Vec::new();
    for mut summons in Summons::new(names.collect(), in_quotes).read(text, author) {
        if let Some((agent, _)) = accounts.iter().find(|(_, login)| *login == summons.agent) {
            summons.agent.clone_from(agent);
        }
        match found.iter_mut().find(|earlier| earlier.agent == summons.agent) {
            _ if author == Some(&summons.agent) => {}
            Some(earlier) if earlier.task == summons.task => {}
            Some(earlier) => earlier.task.extend(["\n\n", &summons.task]),
            None => found.push(summons),
        }
    }
    found
}

/// The commands in a text on the forge, which `/hopgate AGENT` is not. `unlisted` is as for [`summonses_among`].
pub(super) fn commands_among(
    config: &Config,
    forge: &Connection,
    unlisted: &[String],
    text: &str,
) -> Vec<Command> {
    let roster = forge.last_roster();
    let accounts = roster.iter().flat_map(|roster| roster.accounts()).map(|(_, login)| login.clone());
    commands_besides(text, &[listed(config), unlisted.to_vec(), accounts.collect()].concat())
}

/// The names of the agents that anyone may be told of.
pub(super) fn listed(config: &Config) -> Vec<String> {
    config.rules.agents.iter().filter(|agent| agent.listed).map(|agent| agent.name.clone()).collect()
}
