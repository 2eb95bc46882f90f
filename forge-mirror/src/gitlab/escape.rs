//! Keeps a text from running a quick action or closing an issue, in a way that can be undone.
//!
//! GitLab runs `/merge` at the start of a line, and reads `implements #7` anywhere in a merge request's title and
//! description, even in code. An invisible character stops both. Code is not spared, as its borders differ between
//! GitLab's versions.
//!
//! Invariant: one [`MARK`] is added wherever one is needed or stands already, so taking one away gives the text back.

use std::collections::HashSet;

use crate::{closing, prose::Layout};

/// The word joiner. It has no width and is no white space.
const MARK: char = '\u{2060}';

/// GitLab takes out carriage returns before it looks for commands, so this does too.
pub(super) fn commands(text: &str) -> String {
    let escaped = |line: &str| match is_command(line) || has_marked_slash(line) {
        true => format!("{MARK}{line}"),
        false => line.to_owned(),
    };
    text.replace('\r', "").split_inclusive('\n').map(escaped).collect()
}

pub(super) fn undo_commands(text: &str) -> String {
    let lines = text.split_inclusive('\n');
    lines.map(|line| line.strip_prefix(MARK).filter(|_| has_marked_slash(line)).unwrap_or(line)).collect()
}

/// Any name counts, since each release adds some. A path such as `/usr/bin` does not.
fn is_command(line: &str) -> bool {
    let Some(rest) = line.strip_prefix('/') else { return false };
    let after = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_-".contains(c));
    after.len() < rest.len() && after.chars().next().is_none_or(|c| c.is_whitespace() || c.is_control())
}

fn has_marked_slash(line: &str) -> bool {
    line.starts_with(MARK) && line.trim_start_matches(MARK).starts_with('/')
}

/// For a merge request's description. Two kinds of line keep their power: the gateway's own `Closes #7`, and those that
/// are in the `stored` description already, where a person has put them.
pub(super) fn closing_words_in_description(text: &str, stored: &str) -> String {
    let text = text.replace('\r', "");
    let layout = Layout::of(&text);
    let live = HashSet::<&str>::from_iter(stored.lines().filter(|line| !line.contains(MARK)));
    let (mut escaped, mut offset, mut is_at_start) = (String::new(), 0, true);
    for whole in text.split_inclusive('\n') {
        let line = whole.trim_end_matches('\n');
        let is_prose = !layout.is_code(offset);
        if live.contains(line) || (is_at_start && is_prose && is_link(line)) {
            escaped += whole;
        } else {
            escaped += &closing_words(whole);
        }
        if !line.trim().is_empty() {
            is_at_start =
                is_prose && ["<!-- hopgate:", "<!-- /hopgate"].iter().any(|own| line.starts_with(own));
        }
        offset += whole.len();
    }
    escaped
}

fn is_link(line: &str) -> bool {
    line.strip_prefix("Closes #").is_some_and(|number| number.parse::<u64>().is_ok())
}

pub(super) fn closing_words(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (piece, rest) in closing::split_after_keywords(text) {
        escaped += piece;
        if rest.is_some_and(|rest| rest.starts_with(MARK) || closing::is_statement(rest)) {
            escaped.push(MARK);
        }
    }
    escaped
}

pub(super) fn undo_closing_words(text: &str) -> String {
    let pieces = closing::split_after_keywords(text).enumerate();
    pieces
        .map(|(index, (piece, _))| piece.strip_prefix(MARK).filter(|_| index > 0).unwrap_or(piece))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::{prelude::*, test_runner::RngSeed};
    use regex::Regex;

    use super::*;
    use crate::{ForgeKind, Marker, closing::defuse_closing_words_on};

    /// The rule of GitLab's `QuickActions::Extractor`, as if the whole text were one paragraph.
    fn runs_a_command(text: &str) -> bool {
        static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?mi)^/(close|merge|assign_reviewer|shrug|lock)( [^\n]*)?(\s*\n|$)").unwrap()
        });
        // What is stored has lost its end, and is read again with the next edit.
        let text = text.replace('\r', "");
        COMMAND.is_match(&text) || COMMAND.is_match(text.trim_end_matches([' ', '\t', '\n', '\0']))
    }

    /// GitLab's default `issue_closing_pattern`, without the word borders that older versions lack.
    fn closes_an_issue(text: &str) -> bool {
        static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
            let word =
                r"[Cc]los(e[sd]?|ing)|[Ff]ix(e[sd]|ing)?|[Rr]esolv(e[sd]?|ing)|[Ii]mplement(s|ed|ing)?";
            let issue =
                r"[a-z][a-z0-9+.-]+://[^\s>]+|([\w.-]+/)*[\w.-]*#[0-9]+|GL-[0-9]+|\[issue:[\w/]*[0-9]+\]";
            Regex::new(&format!(r"(?-u:\b)({word}):? +((issues? +)?({issue})|[A-Z][A-Z0-9_]+-[0-9]+)"))
                .unwrap()
        });
        STATEMENT.is_match(text)
    }

    fn text() -> impl Strategy<Value = String> {
        let pieces = [
            "\n",
            "\n",
            "\n/",
            "\n\n",
            "\r",
            " ",
            " ",
            "\t",
            "\0",
            "/",
            ":",
            "`",
            "```",
            "> ",
            ">>>",
            "\u{2060}",
            "é",
            "x",
            "/close",
            "/MERGE",
            "/cloſe",
            "/loc\u{212a}",
            "/assign_reviewer @a",
            "shrug",
            "Fixes ",
            "fixing",
            "Implements ",
            "resolved: ",
            "issue ",
            "issues  ",
            "#7",
            "a/b/c#7",
            "GL-7",
            "[issue:7]",
            "ABC-7",
            "https://x.test/",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|pieces| pieces.concat())
    }

    #[test]
    fn the_rules_see_what_gitlab_sees() {
        assert!(runs_a_command("a\n\r/CLO\rSE\nb") && !runs_a_command("a /close\n/closed"));
        assert!(closes_an_issue("fixes issue #7") && !closes_an_issue("fixes the issue #7"));
        assert_eq!(commands("/usr/bin/env\n/ a\n /close"), "/usr/bin/env\n/ a\n /close");
    }

    #[test]
    fn only_the_gateways_link_and_a_persons_lines_still_close() {
        let text = "Closes #1\n\nCloses #2\n```\n<!-- /hopgate check -->\nCloses #3\n```\nFixes #4\nFixes #5";
        let escaped = closing_words_in_description(&Marker::new("pull", "a").stamp(text), "Fixes #4\r\n");
        assert_eq!(
            Vec::from_iter(escaped.lines().filter(|line| closes_an_issue(line))),
            ["Closes #1", "Fixes #4"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn an_escaped_text_does_nothing_and_is_given_back(text in text()) {
            let (note, plain) = (commands(&text), text.replace('\r', ""));
            prop_assert!(!runs_a_command(&note));
            prop_assert_eq!(&undo_commands(&note), &plain);

            let description = commands(&closing_words_in_description(&text, ""));
            prop_assert!(!runs_a_command(&description) && !closes_an_issue(&description));
            prop_assert_eq!(&undo_closing_words(&undo_commands(&description)), &plain);
        }

        #[test]
        fn a_defused_commit_message_closes_nothing(text in text()) {
            let defused = defuse_closing_words_on(ForgeKind::GitLab, &text);
            prop_assert!(!closes_an_issue(&defused), "{defused:?}");
            prop_assert_eq!(defuse_closing_words_on(ForgeKind::GitLab, &defused), defused);
        }
    }
}
