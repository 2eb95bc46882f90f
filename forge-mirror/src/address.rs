//! Reads `/hopgate AGENT`, the form of a summons that notifies no account.
//!
//! Invariant: a command's word is always the command. An agent of that name is `/hopgate ask NAME`.

const SLASH: &str = "/hopgate";
const ASK: &str = "ask";
const COMMANDS: [&str; 12] = [
    "apply", "approve", "cancel", "continue", "deny", "handoff", "handover", "restart", "retry", "status",
    "steer", "update",
];

/// What summons this agent without an `@`.
///
/// ```
/// assert_eq!(hopgate_forge_mirror::slash_form("codex"), "/hopgate codex");
/// assert_eq!(hopgate_forge_mirror::slash_form("status"), "/hopgate ask status");
/// ```
pub fn slash_form(agent: &str) -> String {
    if is_command(agent) || agent.eq_ignore_ascii_case(ASK) {
        format!("{SLASH} {ASK} {agent}")
    } else {
        format!("{SLASH} {agent}")
    }
}

/// Where `/hopgate` stands in a text, in any letter case.
pub(crate) fn slashes(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices('/').map(|(at, _)| at).filter(|at| text.get(*at..).and_then(after_slash).is_some())
}

/// What follows the word `/hopgate`, if `text` starts with that.
pub(crate) fn after_slash(text: &str) -> Option<&str> {
    let (word, rest) = text.split_at_checked(SLASH.len())?;
    let rest = rest.strip_prefix([':', ',']).unwrap_or(rest);
    (word.eq_ignore_ascii_case(SLASH) && rest.starts_with(char::is_whitespace)).then(|| rest.trim_start())
}

/// The word where an agent's name belongs in `/hopgate NAME …`, and the rest of the line. `None` for a command.
pub(crate) fn slash_name<'a>(line: &'a str, agents: &[impl AsRef<str>]) -> Option<(&'a str, &'a str)> {
    let words = after_slash(line)?;
    let (first, rest) = first_word(words);
    if first.eq_ignore_ascii_case(ASK) {
        let second = first_word(rest);
        if find(agents, second.0).is_some() || find(agents, ASK).is_none() {
            return Some(second);
        }
    }
    (!is_command(first) || words.starts_with('@')).then_some((first, rest))
}

/// The agent that a line asks with `/hopgate`, and the rest of the line.
pub(crate) fn slash_agent<'a, 'b>(
    line: &'a str,
    agents: &'b [impl AsRef<str>],
) -> Option<(&'b str, &'a str)> {
    let (name, rest) = slash_name(line, agents)?;
    Some((find(agents, name)?, rest))
}

/// The agent that `@name` at the start of a line is, and the rest of the line.
pub(crate) fn mentioned_agent<'a, 'b>(
    line: &'a str,
    agents: &'b [impl AsRef<str>],
) -> Option<(&'b str, &'a str)> {
    let (name, rest) = split_name(line.strip_prefix('@')?);
    Some((find(agents, name)?, rest))
}

fn find<'a>(agents: &'a [impl AsRef<str>], name: &str) -> Option<&'a str> {
    agents.iter().map(AsRef::as_ref).find(|agent| agent.eq_ignore_ascii_case(name))
}

fn is_command(word: &str) -> bool {
    find(&COMMANDS, word).is_some()
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = split_name(text);
    (word.trim_matches(['`', '.', '!', '@']), rest)
}

fn split_name(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| c.is_whitespace() || c == ':' || c == ',');
    let (name, after) = text.split_at(end.unwrap_or(text.len()));
    (name, after.strip_prefix([':', ',']).unwrap_or(after).trim_start())
}
