//! Finds a text that was probably meant to summon an agent, and does not.

use crate::{
    address::{slash_agent, slash_name, slashes},
    prose::{self, Layout, Line},
};

/// Each name is compared with each agent's, so a text with more is not read to its end.
const MOST_NAMES: usize = 200;
const LONGEST_NAME: usize = 64;

/// How a text misses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NearMiss<'a> {
    /// A line starts with a name that is nearly this agent's.
    Misspelled(&'a str),
    /// This agent is named, but not at the start of a line.
    MidLine(&'a str),
    /// A line starts with this agent's name, and no task follows.
    NoTask(&'a str),
    /// A line starts with a name of the gateway itself.
    Gateway,
}

/// The first near miss in a text that summons nobody. Code and quotes hold none.
///
/// `own` are the gateway's names, and `is_other` knows the names that are somebody else's.
pub fn near_miss<'a>(
    text: &str,
    agents: &'a [impl AsRef<str>],
    own: &[&str],
    is_other: impl Fn(&str) -> bool,
) -> Option<NearMiss<'a>> {
    let text = prose::normalize(text);
    let lines = prose::lines_where(&text, |words| words.contains('@') || slashes(words).next().is_some());
    let layout = Layout::of(if lines.is_empty() { "" } else { &text });
    let signs = lines
        .iter()
        .filter(|line| !line.quoted)
        .flat_map(|line| line.words.match_indices('@').map(move |(at, _)| (line, at)));
    let mentioned = signs.take(MOST_NAMES).find_map(|(line, at)| {
        let (before, after) = line.words.split_at(at);
        // As in an address, or a package's name.
        if layout.is_code(line.words_start + at)
            || before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        {
            return None;
        }
        let handle = after.get(1..)?;
        let (name, rest) = handle.split_at(
            handle.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).unwrap_or(handle.len()),
        );
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        if rest.starts_with('/') || name.len() > LONGEST_NAME {
            return None;
        }
        let mut agents = agents.iter().map(AsRef::as_ref);
        match agents.clone().find(|agent| agent.eq_ignore_ascii_case(&name)) {
            Some(agent) if at == 0 => Some(NearMiss::NoTask(agent)),
            Some(agent) => Some(NearMiss::MidLine(agent)),
            None if at > 0 => None,
            None if own.iter().any(|own| own.eq_ignore_ascii_case(&name)) => Some(NearMiss::Gateway),
            None if is_other(&name) => None,
            None => {
                agents.find(|agent| is_near(&agent.to_ascii_lowercase(), &name)).map(NearMiss::Misspelled)
            }
        }
    });
    mentioned.or_else(|| after_a_slash(&lines, &layout, agents))
}

/// The same for `/hopgate AGENT`.
fn after_a_slash<'a>(
    lines: &[Line<'_>],
    layout: &Layout,
    agents: &'a [impl AsRef<str>],
) -> Option<NearMiss<'a>> {
    let said = lines.iter().filter(|line| !line.quoted);
    let places = said.flat_map(|line| slashes(line.words).map(move |at| (line, at)));
    places.take(MOST_NAMES).find_map(|(line, at)| {
        let (before, words) = line.words.split_at(at);
        // As in a path.
        if layout.is_code(line.words_start + at) || before.ends_with(|c: char| c.is_ascii_alphanumeric()) {
            return None;
        }
        match slash_agent(words, agents) {
            Some((agent, _)) if at == 0 => Some(NearMiss::NoTask(agent)),
            Some((agent, _)) => Some(NearMiss::MidLine(agent)),
            None if at > 0 => None,
            None => {
                let name = slash_name(words, agents).filter(|(name, _)| name.len() <= LONGEST_NAME)?.0;
                let is_meant =
                    |agent: &&str| is_near(&agent.to_ascii_lowercase(), &name.to_ascii_lowercase());
                agents.iter().map(AsRef::as_ref).find(is_meant).map(NearMiss::Misspelled)
            }
        }
    })
}

fn is_near(agent: &str, name: &str) -> bool {
    let slips = match agent.len() {
        ..4 => 0,
        4..7 => 1,
        _ => 2,
    };
    strsim::osa_distance(agent, name) <= slips
}
