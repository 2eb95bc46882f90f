//! Keeps a text from notifying accounts that have nothing to do with it.
//!
//! An invisible word joiner beside an `@` reads the same, and is no mention. The rules here are wider than any
//! forge's, as a joiner too many costs little.
//!
//! Invariant: code stays as it is, a second pass changes nothing, and the time taken grows linearly with the text.

use std::collections::HashSet;

use pulldown_cmark::Options;

use crate::{
    kind::ForgeKind,
    prose::{DIALECT, Layout},
};

const JOINER: char = '\u{2060}';
/// No forge takes a longer name, nor a mail server a longer mailbox.
const LONGEST_NAME: usize = 256;
/// What some forges have and others lack, and what moves the borders of code.
const EXTENSIONS: Options =
    Options::ENABLE_MATH.union(Options::ENABLE_FOOTNOTES).union(Options::ENABLE_DEFINITION_LIST);

/// The accounts that a text on one forge may notify. No team or group is ever among them.
///
/// ```
/// use hopgate_forge_mirror::{Audience, ForgeKind};
///
/// let audience = Audience::new(ForgeKind::GitHub, ["alice"]);
/// assert_eq!(audience.markdown("@Alice, ask @bob about `@types`"), "@Alice, ask @\u{2060}bob about `@types`");
/// ```
#[derive(Debug, Clone)]
pub struct Audience {
    kind: ForgeKind,
    logins: HashSet<String>,
}

impl Audience {
    /// These accounts, in any letter case.
    pub fn new(kind: ForgeKind, logins: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut logins = HashSet::from_iter(logins.into_iter().map(|login| login.as_ref().to_lowercase()));
        if kind == ForgeKind::GitLab {
            logins.remove("all");
        }
        Self { kind, logins }
    }

    /// No account at all.
    pub fn nobody(kind: ForgeKind) -> Self {
        Self { kind, logins: HashSet::new() }
    }

    /// A comment or a description that notifies nobody else.
    pub fn markdown(&self, text: &str) -> String {
        if most_growth(text) == 0 {
            return text.to_owned();
        }
        let layouts = [Layout::of(text), Layout::in_dialect(text, DIALECT | EXTENSIONS)];
        self.silence(text, |at| layouts.iter().all(|layout| layout.is_code(at)))
    }

    /// The same for a title or a commit message, where nothing is code. Gitea notifies nobody from those.
    pub fn plain(&self, text: &str) -> String {
        if self.is_gitea() { text.to_owned() } else { self.silence(text, |_| false) }
    }

    /// The forge whose rules it follows.
    pub fn kind(&self) -> ForgeKind {
        self.kind
    }

    fn is_gitea(&self) -> bool {
        matches!(self.kind, ForgeKind::Gitea | ForgeKind::Forgejo)
    }

    fn silence(&self, text: &str, is_code: impl Fn(usize) -> bool) -> String {
        let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
        // A bare address swallows a backtick, and then the forge sees the paragraph's code elsewhere than we do.
        let (mut in_address, mut doubts_code) = (false, false);
        for (at, character) in text.char_indices() {
            let (before, rest) = text.split_at(at);
            doubts_code = (doubts_code || (in_address && character == '`')) && !rest.starts_with("\n\n");
            if !doubts_code && is_code(at) {
                continue;
            }
            in_address = ["://", "](", "www."].iter().any(|start| before.ends_with(start)) || in_address;
            in_address &= character.is_ascii_graphic() && !"()<>[]\"|`".contains(character);
            let Some(sign) = sign_length(rest) else { continue };
            let (spelled, name) = rest.split_at(sign);
            if !self.would_notify(before, spelled, name) {
                continue;
            }
            out.push_str(before.get(copied..).unwrap_or_default());
            copied = at + sign;
            if in_address && spelled == "@" {
                out.push_str("%40");
            } else if self.is_gitea() && !before.ends_with('\\') {
                // Gitea wants a space or a bracket before the sign, so `@name` can stay whole for a search.
                out.push(JOINER);
                out.push_str(spelled);
            } else {
                out.push_str(spelled);
                out.push(JOINER);
            }
        }
        out + text.get(copied..).unwrap_or_default()
    }

    fn would_notify(&self, before: &str, sign: &str, after: &str) -> bool {
        // An escape or an entity may spell the name.
        let has_name = after.starts_with(|c| is_in_name(c) || "&\\<".contains(c));
        let is_inert = self.is_gitea() && before.ends_with([JOINER, '/']);
        // The address of an App, as in `Co-authored-by`.
        let is_mail = (sign == "@" && ends_with_mailbox(before)) || after.starts_with("users.noreply.");
        has_name && !is_inert && !is_mail && !self.includes(after)
    }

    /// Whether `text` starts with one of the logins, and nothing follows that could make it another name.
    fn includes(&self, text: &str) -> bool {
        let length = text.chars().take(LONGEST_NAME).take_while(|c| is_in_name(*c)).map(char::len_utf8).sum();
        let (name, rest) = text.split_at(length);
        !rest.starts_with(|c| is_in_name(c) || "/&\\<[".contains(c))
            && self.logins.contains(&name.trim_end_matches('.').to_ascii_lowercase())
    }
}

/// A match without regard to case takes the long s and the Kelvin sign for letters.
fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.\u{17f}\u{212a}".contains(c)
}

/// As in `me@` or `react@`. A reference such as `#1` becomes a link, after which a mention may start.
fn ends_with_mailbox(text: &str) -> bool {
    let mut word = text.chars().rev().take(LONGEST_NAME).skip_while(|c| is_in_name(*c));
    text.ends_with(|c: char| c.is_ascii_alphanumeric())
        && word.next().is_none_or(|c| !"#!@%&$~\u{2060}".contains(c))
}

/// The length of the `@` that `text` starts with, which may be written as an entity.
fn sign_length(text: &str) -> Option<usize> {
    if let Some(sign) = ["@", "&commat;"].into_iter().find(|sign| text.starts_with(sign)) {
        return Some(sign.len());
    }
    let number = text.strip_prefix("&#")?;
    let (digits, value) = number.strip_prefix(['x', 'X']).map_or((number, "64;"), |digits| (digits, "40;"));
    Some(text.len() - digits.trim_start_matches('0').strip_prefix(value)?.len())
}

/// By how many bytes an [`Audience`] can lengthen a text.
pub(crate) fn most_growth(text: &str) -> usize {
    let signs = text.match_indices(['@', '&']).filter_map(|(at, _)| sign_length(text.get(at..)?));
    signs.count() * JOINER.len_utf8()
}

/// A text without what an [`Audience`] has added, which people and agents copy along unawares.
pub fn without_joiners(text: String) -> String {
    if text.contains(JOINER) { text.replace("\u{2060}@", "@").replace("@\u{2060}", "@") } else { text }
}
