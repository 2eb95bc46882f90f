//! Turns a comment's attachments into further comments, for a forge that takes no files.

use super::{comments::Rendered, text::fenced};
use crate::marker::Marker;

/// For each attachment. A forge limits how many comments may be made in an hour.
const MOST_PARTS: usize = 5;
const REPLY: &str = "reply.md";

impl Rendered {
    /// The same comment with no attachments, which points to its [`Rendered::continuations`] instead.
    #[must_use]
    pub fn without_attachments(&self) -> Self {
        self.pointing_to("The rest follows in the next comment")
    }

    /// The comments that have what was to be attached, in order. Their markers follow from this one's.
    pub fn continuations(&self) -> Vec<(Marker, Self)> {
        let (Some(first), mut parts) = (Marker::of(&self.body), Vec::new()) else { return Vec::new() };
        for (name, content) in &self.attachments {
            let mut rest = match *name {
                REPLY => rest_of(content, self.shown),
                _ if name.ends_with(".md") => content.clone(),
                _ => fenced("text", content),
            };
            for number in 1..=MOST_PARTS {
                let marker = Marker::new("part", &format!("{}:{name}:{number}", first.key()));
                let head = match *name {
                    REPLY => "*Continued:*\n\n".to_owned(),
                    _ => format!("*`{name}`, part {number}:*\n\n"),
                };
                let part = Self::around(&marker, &head, &rest, "", true);
                let shown = match number {
                    MOST_PARTS => {
                        part.pointing_to("The task has the rest, which `hopgate tasks show` prints")
                    }
                    _ => part.without_attachments(),
                };
                parts.push((marker, shown));
                if part.attachments.is_empty() {
                    break;
                }
                rest = rest_of(&rest, part.shown);
            }
        }
        parts
    }

    /// `rest` says where the rest of the main text is.
    fn pointing_to(&self, rest: &str) -> Self {
        let mut body = self.body.clone();
        for (name, _) in &self.attachments {
            let (old, new) = match *name {
                REPLY => (format!("The whole text is attached as `{name}`.*"), format!("{rest}.*")),
                _ => (format!("is attached as `{name}`.*"), format!("follows below, as `{name}`.*")),
            };
            if let Some((before, after)) = body.rsplit_once(&old) {
                body = format!("{before}{new}{after}");
            }
        }
        Self { body, attachments: Vec::new(), shown: self.shown }
    }
}

/// What follows the first `shown` bytes, in the code fence that is open there.
fn rest_of(text: &str, shown: usize) -> String {
    let (before, rest) = text.split_at_checked(shown).unwrap_or(("", text));
    let mut open: Option<&str> = None;
    for line in before.lines().map(str::trim) {
        let fence = line.strip_suffix(line.trim_start_matches(['`', '~'])).filter(|fence| fence.len() >= 3);
        match (open, fence) {
            (None, Some(_)) => open = fence,
            (Some(opened), Some(fence)) if fence == line && fence.starts_with(opened) => open = None,
            _ => {}
        }
    }
    open.map_or_else(|| rest.to_owned(), |fence| format!("{fence}\n{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::{LARGEST_COMMENT, Reply};

    fn comments_of(lines: usize) -> Vec<String> {
        let answer = format!("Look:\n\n```rust\n{}```\n\nThe end.", "let <x> = ü;\n".repeat(lines));
        let first = Reply::new(&answer, None, false).render(&Marker::new("reply", "t"));
        let rest = first.continuations().into_iter().map(|(_, part)| part);
        [first.without_attachments()].into_iter().chain(rest).map(|comment| comment.body).collect()
    }

    #[test]
    fn a_long_reply_goes_on_in_comments_and_its_code_stays_code() {
        let comments = comments_of(10_000);
        let all = comments.concat();
        assert_eq!((comments.len(), all.matches('ü').count()), (3, 10_000));
        assert!(comments.iter().all(|body| body.len() <= LARGEST_COMMENT));
        assert!(all.ends_with("The end.") && !all.contains("attached") && !all.contains("&lt;"));
    }

    #[test]
    fn the_last_comment_says_where_the_rest_is() {
        let comments = comments_of(40_000);
        assert_eq!(comments.len(), 1 + MOST_PARTS);
        assert!(comments[MOST_PARTS].contains("`hopgate tasks show`"));
    }
}
