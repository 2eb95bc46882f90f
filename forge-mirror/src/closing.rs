//! Keeps an agent's words from closing or reopening issues.
//!
//! Gitea acts on `fixes #7` in a commit message and in a pull request's title, body and comments. It wants
//! the reference straight after the keyword, so one word between them is enough and still reads well.

use crate::prose::Layout;

/// Gitea's default `CLOSE_KEYWORDS` and `REOPEN_KEYWORDS`.
const KEYWORDS: [&str; 12] = [
    "close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved", "reopen",
    "reopens", "reopened",
];

/// How much text after a keyword can still be its reference.
const LONGEST_REFERENCE: usize = 2048;

/// Turns `fixes #7` into `fixes issue #7`, everywhere in `text`. Use it for commit messages and titles.
///
/// ```
/// assert_eq!(hopgate_forge_mirror::defuse_closing_words("Closes: #7"), "Closes: issue #7");
/// ```
pub fn defuse_closing_words(text: &str) -> String {
    defuse(text, |_| false)
}

/// The same for Markdown, where Gitea does not read code.
pub(crate) fn defuse_outside_code(text: &str) -> String {
    let layout = Layout::of(text);
    defuse(text, |offset| layout.is_code(offset))
}

fn defuse(text: &str, is_exempt: impl Fn(usize) -> bool) -> String {
    let mut defused = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(|c: char| c.is_alphabetic()) {
        let (before, from_word) = rest.split_at(start);
        let (word, after) =
            from_word.split_at(from_word.find(|c: char| !c.is_alphabetic()).unwrap_or(from_word.len()));
        defused.extend([before, word]);
        rest = after;
        if !is_keyword(word) || is_exempt(text.len() - from_word.len()) {
            continue;
        }
        let (gap, target) = after.split_at(after.find(|c| !is_gap(c)).unwrap_or(after.len()));
        if let Some(space) = gap.find(char::is_whitespace).filter(|_| is_reference(target)) {
            let (punctuation, from_space) = after.split_at(space);
            defused.extend([punctuation, " issue"]);
            rest = from_space;
        }
    }
    defused + rest
}

fn is_keyword(word: &str) -> bool {
    // Go's case-insensitive match also takes the long s for an s.
    word.len() <= 12 && KEYWORDS.contains(&word.to_lowercase().replace('\u{17f}', "s").as_str())
}

fn is_gap(c: char) -> bool {
    c.is_whitespace() || ":*_~([<\\'\"".contains(c)
}

/// Whether `text` starts with `#7`, `!7`, `GH-7`, `owner/name#7` or an issue's address.
fn is_reference(text: &str) -> bool {
    let token: String = text.chars().take_while(|c| !c.is_whitespace()).take(LONGEST_REFERENCE).collect();
    let token = token.to_ascii_lowercase();
    ["#", "!", "gh-", "/issues/", "/pulls/", "/pull/"]
        .iter()
        .any(|sign| token.split(sign).skip(1).any(|after| after.starts_with(|c: char| c.is_ascii_digit())))
}
