//! Keeps an agent's words from closing or reopening issues.
//!
//! A forge acts on `fixes #7` in a commit message and in a pull request's title and body, and Gitea in its comments
//! too. GitLab also takes `fixes issue #7`. None takes `fixes the issue #7`, which still reads well.

use crate::{kind::ForgeKind, prose::Layout};

/// Gitea's default `CLOSE_KEYWORDS` and `REOPEN_KEYWORDS`, which include GitHub's, and those of GitLab's default
/// `issue_closing_pattern`.
const KEYWORDS: [&str; 19] = [
    "close",
    "closes",
    "closed",
    "closing",
    "fix",
    "fixes",
    "fixed",
    "fixing",
    "resolve",
    "resolves",
    "resolved",
    "resolving",
    "implement",
    "implements",
    "implemented",
    "implementing",
    "reopen",
    "reopens",
    "reopened",
];

/// How much text after a keyword can still be its reference.
const LONGEST_REFERENCE: usize = 2048;

/// Turns `fixes #7` into `fixes the issue #7`, everywhere in `text`. Use it for commit messages and titles.
///
/// ```
/// assert_eq!(hopgate_forge_mirror::defuse_closing_words("Closes: #7"), "Closes: the issue #7");
/// ```
pub fn defuse_closing_words(text: &str) -> String {
    defuse_closing_words_on(ForgeKind::Gitea, text)
}

/// The same, with what only this kind of forge acts on. For GitLab that is `fixes ABC-7`, and `fixes` before any link.
pub fn defuse_closing_words_on(kind: ForgeKind, text: &str) -> String {
    defuse(text, kind, |_| false)
}

/// The same for Markdown, where Gitea and GitHub do not read code. GitLab does, and its client sees to that.
pub(crate) fn defuse_outside_code(text: &str) -> String {
    let layout = Layout::of(text);
    defuse(text, ForgeKind::Gitea, |offset| layout.is_code(offset))
}

fn defuse(text: &str, kind: ForgeKind, is_exempt: impl Fn(usize) -> bool) -> String {
    let (mut defused, mut copied) = (String::with_capacity(text.len()), 0);
    for rest in split_after_keywords(text).filter_map(|(_, rest)| rest) {
        let end = text.len() - rest.len();
        if let Some((at, words)) = filler(rest, kind).filter(|_| !is_exempt(end - 1)) {
            defused.extend([text.get(copied..end + at).unwrap_or_default(), words]);
            copied = end + at;
        }
    }
    defused + text.get(copied..).unwrap_or_default()
}

/// `text` in pieces. Each but the last ends with a keyword, and comes with all that follows it.
pub(crate) fn split_after_keywords(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut left = Some(text);
    std::iter::from_fn(move || {
        let (text, mut rest) = left.take().map(|text| (text, text))?;
        while let Some(start) = rest.find(is_letter) {
            let from_word = rest.split_at(start).1;
            let (word, after) =
                from_word.split_at(from_word.find(|c| !is_letter(c)).unwrap_or(from_word.len()));
            rest = after;
            if is_keyword(word) {
                left = Some(rest);
                return Some((text.split_at(text.len() - rest.len()).0, left));
            }
        }
        Some((text, None))
    })
}

/// Whether a keyword before `rest` may close an issue.
pub(crate) fn is_statement(rest: &str) -> bool {
    filler(rest, ForgeKind::GitLab).is_some()
}

/// The words that part a keyword from its reference in `rest`, and where they go.
fn filler(rest: &str, kind: ForgeKind) -> Option<(usize, &'static str)> {
    let may_start_a_list = |token| kind == ForgeKind::GitLab && may_start_a_list(token);
    let (gap, target) = rest.split_at(rest.find(|c| !is_gap(c)).unwrap_or(rest.len()));
    let space = gap.find(char::is_whitespace)?;
    let named = ["issue ", "issues "].iter().find_map(|word| target.strip_prefix(word));
    let named = named.map(|rest| token(rest.trim_start_matches([' ', '['])));
    let token = token(target);
    if is_reference(token) {
        Some((space, " the issue"))
    } else {
        let is_named = named.is_some_and(|token| is_reference(token) || may_start_a_list(token));
        (is_named || may_start_a_list(token)).then_some((space, " the"))
    }
}

/// Go's case-insensitive match also takes the long s for an s.
fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '\u{17f}'
}

fn is_keyword(word: &str) -> bool {
    word.len() <= 13 && KEYWORDS.contains(&word.to_lowercase().replace('\u{17f}', "s").as_str())
}

fn is_gap(c: char) -> bool {
    c.is_whitespace() || ":*_~([<\\'\"".contains(c)
}

fn token(text: &str) -> &str {
    let start = text.split_at(text.floor_char_boundary(LONGEST_REFERENCE)).0;
    start.split(char::is_whitespace).next().unwrap_or_default()
}

/// Whether a word is `#7`, `!7`, `GH-7`, `GL-7`, `owner/name#7`, `[issue:7]` or an issue's address.
fn is_reference(token: &str) -> bool {
    let token = token.to_ascii_lowercase();
    let is_numbered =
        |sign: &&str| token.split(sign).skip(1).any(|after| after.starts_with(|c: char| c.is_ascii_digit()));
    ["#", "!", "gh-", "gl-", "/issues/", "/work_items/", "/pulls/", "/pull/"].iter().any(is_numbered)
        || ["issue:", "work_item:"]
            .iter()
            .any(|kind| token.strip_prefix(kind).is_some_and(|rest| !rest.is_empty()))
}

/// GitLab reads on after any link, and after a key such as `ABC-7`, which also closes an issue of a linked Jira.
fn may_start_a_list(token: &str) -> bool {
    let after_key =
        token.trim_start_matches(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let is_key = token.starts_with(|c: char| c.is_ascii_uppercase())
        && token.len() - after_key.len() > 1
        && after_key.strip_prefix('-').is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()));
    is_key || token.contains("://") || token.starts_with("http:") || token.starts_with("https:")
}
