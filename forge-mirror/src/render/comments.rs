//! The two comments that a task leaves: its status and its reply.

use super::{
    answer::tame,
    files::{self, ReplyFile},
    text::{code, cut, fenced},
};
use crate::{audience::most_growth, marker::Marker};

/// In bytes. It is also under the 65,535 that a text column holds in MySQL.
pub const LARGEST_COMMENT: usize = 60_000;
const LONGEST_REQUEST: usize = 8_000;
const LONGEST_REASON: usize = 2_000;
const NOTES_SIZE: usize = 8_000;
const TOOL_LIST_SIZE: usize = 8_000;

/// A comment, and the files to attach to it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rendered {
    /// Starts with the marker.
    pub body: String,
    /// Name and content of each text that was too long for the body.
    pub attachments: Vec<(&'static str, String)>,
    /// How many bytes of the main text the body has.
    pub(super) shown: usize,
}

impl Rendered {
    /// A comment that is only `markdown`, tamed as for a pull request.
    pub fn notice(marker: &Marker, markdown: &str) -> Self {
        Self::around(marker, "", markdown, "", true)
    }

    /// `head`, as much of `text` as fits, and `tail`.
    pub(super) fn around(marker: &Marker, head: &str, text: &str, tail: &str, on_pull_request: bool) -> Self {
        const NAME: &str = "reply.md";
        let mut room = text.len().min(LARGEST_COMMENT);
        loop {
            let shown = cut(text, room);
            let is_whole = shown.len() == text.len();
            let note = if is_whole {
                String::new()
            } else {
                format!("\n\n*Cut here. The whole text is attached as `{NAME}`.*")
            };
            let body = marker.stamp(&format!("{head}{}{note}{tail}", tame(shown, on_pull_request)));
            if body.len() + most_growth(&body) <= LARGEST_COMMENT || room == 0 {
                let attachments = if is_whole { Vec::new() } else { vec![(NAME, text.to_owned())] };
                return Self { body, attachments, shown: shown.len() };
            }
            room = room * 4 / 5;
        }
    }
}

/// What a status comment shows.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Status<'a> {
    /// The task's id.
    pub task: &'a str,
    /// The agent that was asked.
    pub agent: &'a str,
    /// Who asked.
    pub caller: &'a str,
    /// The way in.
    pub door: &'a str,
    /// The task's hop count.
    pub hop: u32,
    /// What was asked.
    pub request: &'a str,
    /// The state, in the gateway's own words.
    pub state: &'a str,
    /// The latest progress.
    pub progress: Option<&'a str>,
    /// More about the state, as Markdown.
    pub note: &'a str,
    /// What readers should know of the task besides, as plain text.
    pub notes: &'a [&'a str],
    /// The id and hash of the newest entry in the thread's audit chain.
    pub audit_head: Option<(u64, &'a str)>,
    /// A line for each of its steps that has no comments of its own, as plain text.
    pub steps: &'a [String],
}

impl<'a> Status<'a> {
    /// The status of a task, with no progress, note or audit head.
    pub fn new(
        task: &'a str,
        agent: &'a str,
        caller: &'a str,
        door: &'a str,
        hop: u32,
        request: &'a str,
        state: &'a str,
    ) -> Self {
        Self {
            task,
            agent,
            caller,
            door,
            hop,
            request,
            state,
            progress: None,
            note: "",
            notes: &[],
            audit_head: None,
            steps: &[],
        }
    }

    /// With the latest progress, and more about the state.
    #[must_use]
    pub fn with_details(self, progress: Option<&'a str>, note: &'a str) -> Self {
        Self { progress, note, ..self }
    }

    /// With the task's notes.
    #[must_use]
    pub fn with_notes(self, notes: &'a [&'a str]) -> Self {
        Self { notes, ..self }
    }

    /// With its steps.
    #[must_use]
    pub fn with_steps(self, steps: &'a [String]) -> Self {
        Self { steps, ..self }
    }

    /// With the newest entry of the thread's audit chain.
    #[must_use]
    pub fn with_audit_head(self, id: u64, hash: &'a str) -> Self {
        Self { audit_head: Some((id, hash)), ..self }
    }

    /// The comment.
    pub fn render(&self, marker: &Marker) -> Rendered {
        let Self { task, agent, caller, door, hop, request, state, .. } = self;
        let mut body = format!(
            "**{agent}**: **{state}**\n\nTask {} · caller {} · door {door} · hop {hop}\n\n",
            code(task),
            code(caller)
        );
        let shown = cut(request, LONGEST_REQUEST);
        body += &fenced("text", shown);
        let mut attachments = Vec::new();
        if shown.len() < request.len() {
            body += "\n*Cut here. The whole request is attached as `request.txt`.*\n";
            attachments.push(("request.txt", (*request).to_owned()));
        }
        if let Some(progress) = self.progress.filter(|progress| !progress.trim().is_empty()) {
            body += &format!("\nLatest: {}\n", code(progress));
        }
        if !self.note.trim().is_empty() {
            body += &format!("\n{}\n", tame(cut(self.note, LONGEST_REASON), true));
        }
        if !self.steps.is_empty() {
            body +=
                &format!("\n**Steps:**\n\n{}", listing(self.steps.join("\n"), "steps.txt", &mut attachments));
        }
        if !self.notes.is_empty() {
            let notes = self.notes.join("\n");
            let shown = cut(&notes, NOTES_SIZE);
            body += &format!("\n**Notes:**\n\n{}", fenced("text", shown));
            if shown.len() < notes.len() {
                body += "\n*Cut here. `hopgate tasks show` has all notes.*\n";
            }
        }
        if let Some((id, hash)) = self.audit_head {
            body += &format!("\n<sub>audit {id} `{hash}`</sub>");
        }
        Rendered { body: marker.stamp(&body), attachments, shown: 0 }
    }

    /// The [`Status::audit_head`] that a rendered comment shows.
    pub fn audit_head_in(body: &str) -> Option<(u64, &str)> {
        let (id, hash) =
            body.lines().last()?.strip_prefix("<sub>audit ")?.strip_suffix("`</sub>")?.split_once(" `")?;
        Some((id.parse().ok()?, hash))
    }
}

/// One tool call in a reply.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ToolUse {
    /// The tool.
    pub name: String,
    /// Its arguments in short.
    pub input: String,
    /// Whether it returned an error.
    pub failed: bool,
}

impl ToolUse {
    /// A tool call with all its parts.
    pub fn new(name: String, input: String, failed: bool) -> Self {
        Self { name, input, failed }
    }
}

/// What a reply shows.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Reply<'a> {
    /// The agent's name, where another account posts for it.
    pub on_behalf_of: Option<&'a str>,
    /// The answer, or as much of it as there is.
    pub answer: &'a str,
    /// Why the turn did not complete, and the remedy.
    pub failure: Option<&'a str>,
    /// The tool calls, in order.
    pub tools: &'a [ToolUse],
    /// What the agent tried and was refused.
    pub refusals: &'a [String],
    /// The files that the agent left.
    pub files: &'a [ReplyFile],
    /// Tokens and cost, in the gateway's own words.
    pub usage: Option<&'a str>,
    /// Whether the comment goes on a pull request, where closing words act.
    pub on_pull_request: bool,
}

impl<'a> Reply<'a> {
    /// A reply that is only an answer.
    pub fn new(answer: &'a str, on_behalf_of: Option<&'a str>, on_pull_request: bool) -> Self {
        Self { answer, on_behalf_of, on_pull_request, ..Self::default() }
    }

    /// With the reason why the turn did not complete, if there is one.
    #[must_use]
    pub fn with_failure(self, failure: Option<&'a str>) -> Self {
        Self { failure, ..self }
    }

    /// With the files that the agent left.
    #[must_use]
    pub fn with_files(self, files: &'a [ReplyFile]) -> Self {
        Self { files, ..self }
    }

    /// With what the turn did, was refused and cost.
    #[must_use]
    pub fn with_work(self, tools: &'a [ToolUse], refusals: &'a [String], usage: Option<&'a str>) -> Self {
        Self { tools, refusals, usage, ..self }
    }

    /// The comment.
    pub fn render(&self, marker: &Marker) -> Rendered {
        let mut head = self.on_behalf_of.map(|agent| format!("**{agent}** says:\n\n")).unwrap_or_default();
        if let Some(failure) = self.failure {
            head += &format!(
                "**This turn did not complete.**\n\n{}\n\n",
                tame(cut(failure, LONGEST_REASON), true)
            );
            head += if self.answer.trim().is_empty() { "" } else { "---\n\n" };
        }
        let answer = match self.answer {
            answer if answer.trim().is_empty() && self.failure.is_none() => "*(no text)*",
            answer => answer,
        };
        let mut tail = files::section(self.files);
        let mut attachments = Vec::new();
        if !self.refusals.is_empty() {
            tail += &format!("\n\n**Refused ({}):**\n\n", self.refusals.len());
            tail += &listing(self.refusals.join("\n"), "refused.txt", &mut attachments);
        }
        if !self.tools.is_empty() || self.usage.is_some() {
            let count = match self.tools.len() {
                0 => "No tool calls".to_owned(),
                1 => "1 tool call".to_owned(),
                many => format!("{many} tool calls"),
            };
            tail += &format!("\n\n<details><summary>{count}</summary>\n\n");
            if !self.tools.is_empty() {
                let line = |tool: &ToolUse| {
                    format!("{}{}: {}", tool.name, if tool.failed { " (failed)" } else { "" }, tool.input)
                };
                let lines: Vec<String> = self.tools.iter().map(line).collect();
                tail += &listing(lines.join("\n"), "tool-calls.txt", &mut attachments);
            }
            tail += &format!("\n{}\n\n</details>", self.usage.unwrap_or_default());
        }
        let mut rendered = Rendered::around(marker, &head, answer, &tail, self.on_pull_request);
        rendered.attachments.extend(attachments);
        rendered
    }
}

/// The start of `text` in a fence. If there is more, all of it is attached as `name`.
fn listing(text: String, name: &'static str, attachments: &mut Vec<(&'static str, String)>) -> String {
    let shown = fenced("text", cut(&text, TOOL_LIST_SIZE));
    if text.len() <= TOOL_LIST_SIZE {
        return shown;
    }
    attachments.push((name, text));
    format!("{shown}\n*Cut here. The whole list is attached as `{name}`.*\n")
}
