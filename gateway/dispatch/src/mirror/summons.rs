//! Finds the listed agents that a text summons.

use hopgate_forge_mirror::{SummonsRules, summonses};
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
    text: &str,
    author: Option<&str>,
) -> Vec<hopgate_forge_mirror::Summons> {
    let listed = config.rules.agents.iter().filter(|agent| agent.listed).map(|agent| agent.name.clone());
    let in_quotes = config.forge.as_ref().is_some_and(|forge| forge.settings().summon_in_quotes);
    Summons::new(listed.collect(), in_quotes).read(text, author)
}
