//! The config file as text: what relative paths start at, and errors that show their line.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use crate::text_file::{expand_home, read_text};

/// A wrong config or a wrong use of the command line. The process exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(pub(crate) String);

/// A config file that has been read.
#[derive(Debug, Default)]
pub(crate) struct Source {
    path: PathBuf,
    folder: PathBuf,
    text: String,
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self, ConfigError> {
        let path = std::path::absolute(expand_home(path)).unwrap_or_else(|_| path.to_owned());
        let text = read_text(&path)
            .map_err(|error| ConfigError(format!("cannot read the config {}: {error}", path.display())))?;
        Ok(Self { folder: path.parent().map(Path::to_owned).unwrap_or_default(), path, text })
    }

    /// `None` when there is no config.
    pub(super) fn file(&self) -> Option<PathBuf> {
        Some(self.path.clone()).filter(|path| !path.as_os_str().is_empty())
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text)
            .map_err(|error| self.error(error.span().unwrap_or(0..0), explain(error.message())))
    }

    /// `path` with `~` expanded, starting at the config file if it is relative.
    pub(super) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(expand_home(path.as_ref())).components().collect()
    }

    /// An error about the text at `span`.
    pub(super) fn error(&self, span: Range<usize>, message: impl AsRef<str>) -> ConfigError {
        let message = message.as_ref().trim_end();
        if span == (0..0) {
            let file =
                if self.text.is_empty() { String::new() } else { format!("{}: ", self.path.display()) };
            return ConfigError(format!("{file}{message}"));
        }
        let number = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        let line = self.text.lines().nth(number - 1).unwrap_or_default().trim();
        // What comes along when a config is copied from a web page.
        let message = match line {
            _ if line.starts_with("```") => "this line is a Markdown fence; remove it",
            _ if line.split('"').step_by(2).any(|outside| outside.contains(['\u{a0}', '“', '”'])) => {
                "this line has a no-break space or curly quotes; type them again as plain ones"
            }
            _ if message.starts_with("invalid basic string") => {
                "a quoted text on this line has no closing quote"
            }
            _ => message,
        };
        let has_no_near_match = message.starts_with("unknown key") && !message.contains("did you mean");
        let (line, message) =
            match line.split_once(['=', ':', ' ']).filter(|_| !line.starts_with('[') || line.contains('=')) {
                Some((key, _)) if has_no_near_match || may_hold_secret(line) => {
                    (format!("{key} …"), without_strings(message))
                }
                _ => (line.to_owned(), message.to_owned()),
            };
        ConfigError(format!("{}, line {number}: {message}\n  {number} | {line:.200}", self.path.display()))
    }
}

/// What follows "unknown …": the known word nearest to `word`, or all of them if none is near.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (word, known) = (format!("{word:.80}").to_lowercase(), Vec::from_iter(known));
    let likeness = |other: &str| {
        strsim::normalized_damerau_levenshtein(&word, other) + strsim::jaro_winkler(&word, other)
    };
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 1.1 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("the known ones are `{}`", known.join("`, `")),
        None => "there are none".to_owned(),
    }
}

/// Puts serde's "unknown field `a`, expected one of `b`, `c`" into a config's words.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let what = [("unknown field", "unknown key"), ("unknown variant", "unknown value")];
    match (what.iter().find(|(serde, _)| message.starts_with(serde)), quoted.next()) {
        (Some((_, ours)), Some(word)) => format!("{ours} `{word}`; {}", suggestion(word, quoted)),
        _ => ["u32", "u64", "usize"].iter().fold(
            message.replace("missing field", "missing key"),
            |message, kind| {
                message.replace(&format!("expected {kind}"), "expected a whole number from 0, without quotes")
            },
        ),
    }
}

/// Errors end up in logs. The key may be mistyped, so a near miss counts too.
fn may_hold_secret(line: &str) -> bool {
    let lower = line.to_lowercase();
    (line.contains("://") && line.contains('@'))
        || lower.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| {
            ["token", "secret", "apikey", "password", "database"]
                .iter()
                .any(|known| strsim::damerau_levenshtein(word, known) <= 2)
                || matches!(word, "key" | "api" | "env" | "oauth")
        })
}

fn without_strings(message: &str) -> String {
    match (message.split_once('"'), message.rsplit_once('"')) {
        (Some((before, _)), Some((_, after))) => format!("{before}…{after}"),
        _ => message.to_owned(),
    }
}
