//! Finds `/hopgate` commands in a comment.
//!
//! Invariant: a command in a quote never counts, whatever is configured for summonses. Our own notices
//! spell commands out, and quoting a notice must not approve anything.

use crate::{address::slash_agent, prose};

/// A line that starts with `/hopgate`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// Reset the hop counts and launch what is held.
    Continue,
    /// Cancel the named task, or else every open task of the thread.
    Cancel(Option<String>),
    /// Run the named task again, or else the thread's last one that did not complete.
    Retry(Option<String>),
    /// Grant the approval with this id. An empty one stands for the only approval that is open.
    Approve(String),
    /// Refuse the approval with this id, likewise.
    Deny(String),
    /// List the thread's tasks.
    Status,
    /// Anything else, with the line as written.
    Unknown(String),
    /// Merge the base into the thread's branch. The rest of the line is for the agent, if there is a conflict.
    Update(String),
    /// Start over from the base, with new sessions.
    Restart,
    /// Commit the suggested changes of these findings, or of all open ones if none is named.
    Apply(Vec<u32>),
    /// Give the open task's agent this message, which runs to the next command. It may start with a task's id.
    Steer(String),
    /// Have this agent take over the named task, or else the thread's open or unfinished one.
    Handoff(String, Option<String>),
}

/// The commands in `text`, in order, each once.
pub fn commands(text: &str) -> Vec<Command> {
    commands_besides(text, &[""; 0])
}

/// Like [`commands`], without the lines that ask one of these agents with `/hopgate AGENT`.
pub fn commands_besides(text: &str, agents: &[impl AsRef<str>]) -> Vec<Command> {
    const MOST: usize = 20;
    let text = prose::normalize(text);
    let mut found = Vec::new();
    let lines = prose::lines(&text, '/');
    let said = Vec::from_iter(
        lines.iter().filter(|line| !line.quoted).filter_map(|line| Some((line, read(line.words)?))),
    );
    let ends = Vec::from_iter(said.iter().skip(1).map(|(next, _)| next.start).chain([text.len()]));
    for ((line, mut command), end) in said.into_iter().zip(ends) {
        if let Command::Steer(message) = &mut command {
            *message =
                after_word(after_word(text.get(line.words_start..end).unwrap_or_default())).trim_end().into();
        }
        if found.len() < MOST && !found.contains(&command) && slash_agent(line.words, agents).is_none() {
            found.push(command);
        }
    }
    found
}

fn after_word(text: &str) -> &str {
    text.trim_start_matches(|c: char| !c.is_whitespace()).trim_start()
}

fn read(line: &str) -> Option<Command> {
    let mut words = line.split_whitespace().map(|word| word.trim_matches(['`', '.', ',', '!', ':']));
    if !words.next()?.eq_ignore_ascii_case("/hopgate") {
        return None;
    }
    let verb = words.next().unwrap_or_default().to_ascii_lowercase();
    let id = words.next().filter(|id| !id.is_empty()).map(str::to_owned);
    Some(match (verb.as_str(), id) {
        ("continue", _) => Command::Continue,
        ("status", _) => Command::Status,
        ("update", _) => Command::Update(line.split_whitespace().skip(2).collect::<Vec<_>>().join(" ")),
        ("cancel", id) => Command::Cancel(id.filter(|id| looks_like_id(id))),
        ("retry", id) => Command::Retry(id.filter(|id| looks_like_id(id))),
        ("approve", id) => Command::Approve(id.unwrap_or_default()),
        ("deny", id) => Command::Deny(id.unwrap_or_default()),
        ("steer", _) => Command::Steer(String::new()),
        ("handoff" | "handover", first) => {
            let mut rest = first.iter().map(String::as_str).chain(words).skip_while(|word| *word == "to");
            let agent = rest.next().unwrap_or_default().trim_start_matches('@').to_owned();
            Command::Handoff(agent, rest.next().filter(|id| looks_like_id(id)).map(str::to_owned))
        }
        ("restart", _) => Command::Restart,
        ("apply", _) => findings(line).map_or_else(|| Command::Unknown(line.to_owned()), Command::Apply),
        _ => Command::Unknown(line.to_owned()),
    })
}

/// Tells `/hopgate cancel 0193a…` from `/hopgate cancel please`.
fn looks_like_id(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
}

/// The numbers after `/hopgate apply`. `None` if other words might change their meaning, as in `all but 2`.
fn findings(line: &str) -> Option<Vec<u32>> {
    const FILLERS: [&str; 7] = ["", "all", "and", "finding", "findings", "please", "suggestions"];
    let words = line.split_whitespace().skip(2).flat_map(|word| word.split(','));
    let words = words.map(|word| word.trim_matches(['`', '.', '!', '#']).to_ascii_lowercase());
    words.filter(|word| !FILLERS.contains(&word.as_str())).map(|word| word.parse().ok()).collect()
}
