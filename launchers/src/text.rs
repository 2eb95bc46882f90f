//! Small helpers for text that came from a CLI or a model's server.

use std::{sync::LazyLock, time::Duration};

use regex::bytes::Regex;

/// The start of a text, at most this many characters, with an ellipsis where it was cut.
pub(crate) fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters).and_then(|(end, _)| text.get(..end)) {
        Some(start) => format!("{start}…"),
        None => text.to_owned(),
    }
}

/// One short line with no colour codes, for a reason or a note.
pub(crate) fn one_line(text: &str) -> String {
    static CONTROL: Pattern = pattern!(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f]");
    let text = shorten(text, 4000);
    let plain =
        CONTROL.as_ref().map_or(text.as_bytes().into(), |control| control.replace_all(text.as_bytes(), b""));
    let plain = String::from_utf8_lossy(&plain);
    shorten(&plain.split_whitespace().collect::<Vec<_>>().join(" "), 500)
}

/// A duration as people write it, such as `1h 30m`.
pub(crate) fn duration(duration: Duration) -> String {
    let whole = if duration.as_secs() == 0 { duration } else { Duration::from_secs(duration.as_secs()) };
    humantime::format_duration(whole).to_string()
}

/// A regular expression that is compiled on first use. Its tests would notice a `None`.
pub(crate) type Pattern = LazyLock<Option<Regex>>;

macro_rules! pattern {
    ($source:expr) => {
        std::sync::LazyLock::new(|| regex::bytes::Regex::new($source).ok())
    };
}
pub(crate) use pattern;

pub(crate) fn is_match(pattern: &Pattern, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_becomes_one_plain_line() {
        assert_eq!(one_line("\x1b[91mError: \x1b[0mnot\r\n  found\0"), "Error: not found");
        assert_eq!(shorten("ééé", 2), "éé…");
    }
}
