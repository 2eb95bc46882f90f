//! Finds the agents that a text summons.
//!
//! Text in, summonses out. Whether the author may start a task is the caller's decision.
//!
//! Invariant: a name inside code or an HTML comment never summons, nor by default one in a quote. People
//! quote earlier requests when they reply, and a quotation must not run the task a second time.

use std::collections::HashSet;

use crate::{
    address::{after_slash, mentioned_agent, slash_agent, slashes},
    audience::without_joiners,
    prose::{self, Line},
};

/// One agent, asked to do one thing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summons {
    /// The agent's name, spelled as the caller gave it.
    pub agent: String,
    /// What it is asked, with LF line ends. Never empty.
    pub task: String,
}

/// What decides a summons besides the text.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct SummonsRules<'a> {
    /// The agent that wrote the text, if one did. It cannot summon itself.
    pub author: Option<&'a str>,
    /// Whether `> @name …` counts.
    pub in_quotes: bool,
}

impl<'a> SummonsRules<'a> {
    /// Rules with all their parts.
    pub fn new(author: Option<&'a str>, in_quotes: bool) -> Self {
        Self { author, in_quotes }
    }
}

/// The text with no summons and no command, for posting under a person's account. It reads the same.
///
/// ```
/// use hopgate_forge_mirror::{commands, defuse_requests};
///
/// assert!(commands(&defuse_requests("/hopgate approve")).is_empty());
/// ```
pub fn defuse_requests(text: &str) -> String {
    const ZERO_WIDTH_SPACE: &str = "\u{200b}";
    let is_request = |words: &str| {
        words.trim_start_matches('\u{2060}').starts_with('@')
            || words.get(.."/hopgate".len()).is_some_and(|start| start.eq_ignore_ascii_case("/hopgate"))
    };
    let text = prose::normalize(text);
    let (mut defused, mut copied) = (String::with_capacity(text.len()), 0);
    for line in prose::lines_where(&text, is_request) {
        defused.extend([text.get(copied..line.words_start).unwrap_or_default(), ZERO_WIDTH_SPACE]);
        copied = line.words_start;
    }
    defused + text.get(copied..).unwrap_or_default()
}

/// The summonses in `text`: one for each agent at most, in the order of first mention.
///
/// A line summons when it starts with `@name` or `/hopgate name`, alone or after a list marker, and a task
/// follows. The task runs to the next such line or the end of the text.
///
/// ```
/// use hopgate_forge_mirror::{SummonsRules, summonses};
///
/// let found = summonses("Thanks @codex.\n\n@Claude: review it", &["claude", "codex"], SummonsRules::default());
/// assert_eq!(found.len(), 1);
/// assert_eq!((found[0].agent.as_str(), found[0].task.as_str()), ("claude", "review it"));
/// ```
pub fn summonses(text: &str, agents: &[impl AsRef<str>], rules: SummonsRules<'_>) -> Vec<Summons> {
    if !text.contains('@') && slashes(text).next().is_none() {
        return Vec::new();
    }
    let text = without_joiners(prose::normalize(text));
    let addresses: Vec<Address<'_>> =
        prose::lines_where(&text, |words| words.starts_with('@') || after_slash(words).is_some())
            .iter()
            .filter(|line| rules.in_quotes || !line.quoted)
            .filter_map(|line| Address::read(line, agents))
            .collect();
    let ends = addresses.iter().skip(1).map(|next| next.line_start).chain([text.len()]);

    let mut found: Vec<Summons> = Vec::new();
    let mut said = HashSet::new();
    for (address, end) in addresses.iter().zip(ends) {
        let words = text.get(address.task_start..end).unwrap_or_default().trim();
        if words.is_empty() {
            continue;
        }
        let task = if address.quoted { unquote(words) } else { words.to_owned() };
        for &agent in &address.agents {
            let is_author = rules.author.is_some_and(|author| author.eq_ignore_ascii_case(agent));
            if is_author || task.is_empty() || !said.insert((agent, words)) {
                continue;
            }
            match found.iter_mut().find(|summons| summons.agent == agent) {
                Some(earlier) => earlier.task.extend(["\n\n", &task]),
                None => found.push(Summons { agent: agent.to_owned(), task: task.clone() }),
            }
        }
    }
    found
}

/// The row of names at the start of a line.
struct Address<'a> {
    agents: Vec<&'a str>,
    line_start: usize,
    task_start: usize,
    quoted: bool,
}

impl<'a> Address<'a> {
    fn read(line: &Line<'_>, known: &'a [impl AsRef<str>]) -> Option<Self> {
        let mut agents = Vec::new();
        let mut rest = line.words;
        if let Some((agent, after)) = slash_agent(rest, known) {
            agents.push(agent);
            rest = after;
        }
        while let Some((agent, after)) = mentioned_agent(rest, known) {
            if !agents.contains(&agent) {
                agents.push(agent);
            }
            rest = after;
        }
        let task_start = line.words_start + line.words.len() - rest.len();
        (!agents.is_empty()).then_some(Self {
            agents,
            line_start: line.start,
            task_start,
            quoted: line.quoted,
        })
    }
}

fn unquote(text: &str) -> String {
    let lines = text.lines().map(|line| {
        line.trim_start().strip_prefix('>').map_or(line, |inner| inner.strip_prefix(' ').unwrap_or(inner))
    });
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}
