//! The launch table: how to start each kind of CLI, as data.
//!
//! A built-in row is a file in `rows/`. A user's launcher ([`LauncherSpec`]) becomes the same [`Row`].

mod custom;
pub(crate) mod plan;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

pub use custom::LauncherSpec;
pub(crate) use custom::Pointers;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::address::HostList;

const ROWS: [(&str, &str); 8] = [
    ("claude", include_str!("rows/claude.toml")),
    ("codex", include_str!("rows/codex.toml")),
    ("copilot", include_str!("rows/copilot.toml")),
    ("gemini", include_str!("rows/gemini.toml")),
    ("grok", include_str!("rows/grok.toml")),
    ("opencode", include_str!("rows/opencode.toml")),
    ("qwen", include_str!("rows/qwen.toml")),
    ("antigravity", include_str!("rows/antigravity.toml")),
];

/// How to start one kind of agent and read its output.
#[derive(Debug, Clone)]
pub struct Launcher {
    name: String,
    pub(crate) kind: Kind,
}

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Echo,
    Chat,
    Cli(Arc<Row>),
}

impl Launcher {
    /// The built-in launcher of this name.
    pub fn built_in(name: &str) -> Option<Self> {
        static PARSED: LazyLock<BTreeMap<&str, Arc<Row>>> = LazyLock::new(|| {
            ROWS.into_iter().filter_map(|(name, text)| Some((name, toml::from_str(text).ok()?))).collect()
        });
        let kind = match name {
            "echo" => Kind::Echo,
            "chat" => Kind::Chat,
            _ => Kind::Cli(PARSED.get(name)?.clone()),
        };
        Some(Self { name: name.to_owned(), kind })
    }

    /// Every name that [`Launcher::built_in`] knows.
    pub fn built_in_names() -> Vec<&'static str> {
        ROWS.into_iter().map(|(name, _)| name).chain(["chat", "echo"]).collect()
    }

    /// Its name in the config.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is built in, but was written from its CLI's documentation and has not been run.
    pub fn is_untested(&self) -> bool {
        matches!(&self.kind, Kind::Cli(row) if row.custom.is_none() && row.tested_version.is_none())
    }

    /// Whether [`ToolCall::name`](crate::ToolCall::name) is a tool's name. Over ACP it is a title, which may quote a command.
    pub fn has_tool_names(&self) -> bool {
        !matches!(&self.kind, Kind::Cli(row) if row.output == Format::Acp)
    }

    /// Its name for people, such as "Claude Code".
    pub fn title(&self) -> &str {
        match &self.kind {
            Kind::Echo => "Echo",
            Kind::Chat => "Chat model",
            Kind::Cli(row) => &row.title,
        }
    }
}

/// One CLI.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Row {
    pub(crate) title: String,
    pub(crate) program: PathBuf,
    pub(crate) output: Format,
    /// The version that the tests run. `None` if they run none.
    pub(crate) tested_version: Option<String>,
    /// Where a key goes unless the agent says otherwise. `None` if the CLI takes no key.
    pub(crate) base_url: Option<Url>,
    /// The vendor's usual variables, for a gateway with no config.
    pub(crate) base_url_variable: Option<String>,
    pub(crate) key_variables: Vec<String>,
    pub(crate) model_variable: Option<String>,
    pub(crate) key_check: Option<KeyCheck>,
    /// For a CLI that, given a key, has no model of its own to fall back on.
    pub(crate) default_model: Option<String>,
    /// Replaces it on any server but that of `base_url`.
    pub(crate) default_model_elsewhere: Option<String>,
    /// How the names of models begin that it must call in OpenAI's own way, on any server.
    pub(crate) openai_models: Vec<String>,
    /// Programs that its tools run and that it would try to download, each with its package.
    pub(crate) packages: BTreeMap<String, String>,
    pub(crate) login: Option<Login>,
    /// What it prints when the session to resume does not exist.
    pub(crate) session_gone: Vec<String>,
    /// Whether the gateway picks the id of a new session.
    pub(crate) chooses_session: bool,
    /// Where, in its home, it leaves its usage when it ends.
    pub(crate) usage_file: Option<PathBuf>,
    /// Entries of a checkout that would configure it.
    pub(crate) hide: Vec<String>,
    /// Files of a checkout that it does not read by itself. The first that exists is `{instructions}`.
    pub(crate) instructions: Vec<PathBuf>,
    /// A file that it does read, and that makes `instructions` needless.
    pub(crate) own_instructions: Option<PathBuf>,
    pub(crate) pictures: Pictures,
    /// Whether it reads further messages during a turn, as Claude Code's JSON on standard input.
    pub(crate) takes_input: bool,
    pub(crate) parts: Vec<Part>,
    #[serde(skip)]
    pub(crate) custom: Option<LauncherSpec>,
}

/// A free request that shows whether a key works, for an API that is not OpenAI's.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeyCheck {
    pub(crate) path: String,
    pub(crate) headers: BTreeMap<String, String>,
}

/// A CLI's own login.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Login {
    /// Below the home folder.
    pub(crate) file: PathBuf,
    /// Names another folder for the file on the host.
    pub(crate) folder_variable: Option<String>,
    /// What a person runs to log in.
    pub(crate) command: String,
    /// A JSON pointer to when the token expires: milliseconds since 1970, or a JWT.
    pub(crate) expiry: Option<String>,
    /// Whether its token can be refreshed any number of times, so that a copy never needs to come back.
    pub(crate) reusable: bool,
    /// What the CLI must reach when it runs on its login.
    pub(crate) hosts: HostList,
    /// Whether its vendor no longer accepts it.
    pub(crate) ended: bool,
    /// Whether, with no config, a key pays before it, since the file says little of whether it works.
    pub(crate) key_first: bool,
    /// JSON pointers. If there are any, the file is a login only if one of them finds something.
    pub(crate) tokens: Vec<String>,
    /// The gateway's variables that go with it. If there are any, it works only with one of them.
    pub(crate) variables: Vec<String>,
    /// What else a person must know to log in.
    pub(crate) caveat: Option<String>,
}

/// Arguments, variables and files in the home folder, for the turns in which `when` holds.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Part {
    /// Placeholders that must be set, or with `!` must not be.
    when: Vec<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    /// Merged across parts, then written as TOML or JSON by their names' endings.
    files: BTreeMap<String, Value>,
}

/// How a CLI is given pictures with its prompt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Pictures {
    #[default]
    None,
    /// By a part whose arguments hold `{picture}`, and are repeated for each.
    Arguments,
    /// As Claude Code's JSON message, on standard input.
    ClaudeMessage,
    /// As ACP's content blocks, in the file `{prompt_file}`.
    PromptFile,
    /// As `@PATH` in the prompt.
    Mentions,
    /// In the protocol's prompt, if the agent says that it takes them.
    Acp,
}

/// The dialect of a CLI's standard output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Text,
    Jsonl,
    Acp,
    Claude,
    Codex,
    Copilot,
    Gemini,
    Opencode,
    Qwen,
    Antigravity,
}

#[cfg(test)]
mod tests {
    use super::{plan::PLACEHOLDERS, *};

    #[test]
    fn every_row_parses_and_names_only_known_placeholders() {
        for (name, text) in ROWS {
            let row: Row = toml::from_str(text).unwrap_or_else(|error| panic!("{name}: {error}"));
            for condition in row.parts.iter().flat_map(|part| &part.when) {
                assert!(PLACEHOLDERS.contains(&condition.trim_start_matches('!')), "{name}: {condition}");
            }
        }
    }
}
