//! Finds the lines of a Markdown text that its author says in their own voice.
//!
//! Invariant: a line that starts inside code or an HTML comment is never returned. The time taken grows
//! linearly with the text.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

/// The extensions that Gitea has too and that move the borders of code.
pub(crate) const DIALECT: Options = Options::ENABLE_TABLES;

/// HTML whose content is hidden or shown as code: how it opens and how it closes.
const VERBATIM_HTML: [(&str, &str); 6] = [
    ("<!--", "-->"),
    ("<pre", "</pre"),
    ("<code", "</code"),
    ("<script", "</script"),
    ("<style", "</style"),
    ("<textarea", "</textarea"),
];

/// A line of prose.
pub(crate) struct Line<'a> {
    /// Where the line starts in the text, markers included.
    pub(crate) start: usize,
    /// Where [`Line::words`] starts.
    pub(crate) words_start: usize,
    /// The line without its indentation, quote marks and list markers.
    pub(crate) words: &'a str,
    pub(crate) quoted: bool,
}

/// The text with LF line ends and no byte order mark, which is how [`lines`] wants it.
pub(crate) fn normalize(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The lines of prose whose first word starts with `sigil`.
pub(crate) fn lines(text: &str, sigil: char) -> Vec<Line<'_>> {
    lines_where(text, |words| words.starts_with(sigil))
}

/// The lines of prose whose words are `wanted`.
pub(crate) fn lines_where(text: &str, wanted: impl Fn(&str) -> bool) -> Vec<Line<'_>> {
    let mut found = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let (words, quoted) = strip_markers(line);
        if wanted(words) {
            let words_start = start + line.len() - words.len();
            found.push(Line { start, words_start, words: words.trim_end(), quoted });
        }
        start += line.len();
    }
    if found.is_empty() {
        return found;
    }
    let layout = Layout::of(text);
    let verbatim = layout.html_spans(text, &VERBATIM_HTML);
    let quotes = layout.html_spans(text, &[("<blockquote", "</blockquote")]);
    found.retain(|line| !layout.is_code(line.words_start) && !covers(&verbatim, line.words_start));
    for line in &mut found {
        line.quoted |= covers(&quotes, line.words_start);
    }
    found
}

/// Where a text has code and blocks of HTML. Both lists are in order and do not overlap.
pub(crate) struct Layout {
    code: Vec<Range<usize>>,
    html_blocks: Vec<Range<usize>>,
}

impl Layout {
    pub(crate) fn of(text: &str) -> Self {
        Self::in_dialect(text, DIALECT)
    }

    pub(crate) fn in_dialect(text: &str, dialect: Options) -> Self {
        let mut layout = Self { code: Vec::new(), html_blocks: Vec::new() };
        for (event, range) in Parser::new_ext(text, dialect).into_offset_iter() {
            #[expect(clippy::wildcard_enum_match_arm, reason = "no other event is code or a block of HTML")]
            match event {
                Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => layout.code.push(range),
                Event::Start(Tag::HtmlBlock) => layout.html_blocks.push(range),
                _ => {}
            }
        }
        layout
    }

    pub(crate) fn is_code(&self, offset: usize) -> bool {
        covers(&self.code, offset)
    }

    /// The spans from each opener to its closer. Markdown's own HTML blocks end at a blank line, while a
    /// browser reads on to the closer.
    fn html_spans(&self, text: &str, kinds: &[(&str, &str)]) -> Vec<Range<usize>> {
        let lower = text.to_ascii_lowercase();
        let last_closers: Vec<_> = kinds.iter().map(|(_, closer)| lower.rfind(closer)).collect();
        let mut spans: Vec<Range<usize>> = Vec::new();
        for (at, _) in lower.match_indices('<') {
            if spans.last().is_some_and(|span| at < span.end) || self.is_code(at) {
                continue;
            }
            let rest = lower.get(at..).unwrap_or_default();
            let opened = kinds.iter().zip(&last_closers).find(|((opener, _), _)| opens(rest, opener));
            let Some(((_, closer), last_closer)) = opened else { continue };
            if last_closer.is_some_and(|last| last > at) {
                spans.push(at..at + rest.find(closer).unwrap_or(rest.len()));
            } else if covers(&self.html_blocks, at) {
                spans.push(at..text.len());
            }
        }
        spans
    }
}

/// Whether `text` starts with this opener and not with a longer tag name.
fn opens(text: &str, opener: &str) -> bool {
    text.strip_prefix(opener)
        .is_some_and(|rest| opener.ends_with('-') || !rest.starts_with(|c: char| c.is_alphanumeric()))
}

fn covers(spans: &[Range<usize>], offset: usize) -> bool {
    spans.get(spans.partition_point(|span| span.end <= offset)).is_some_and(|span| span.contains(&offset))
}

/// The line after its quote marks and list markers, and whether it had a quote mark.
fn strip_markers(line: &str) -> (&str, bool) {
    let (mut rest, mut quoted) = (line, false);
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\u{a0}']);
        if let Some(inner) = rest.strip_prefix('>') {
            (rest, quoted) = (inner, true);
        } else if let Some(item) = after_list_marker(rest) {
            // An open box is a thing to do. A ticked one is done, and is left to read as other words.
            rest = item.trim_start_matches([' ', '\t']);
            rest = rest.strip_prefix("[ ] ").unwrap_or(rest);
        } else {
            return (rest, quoted);
        }
    }
}

fn after_list_marker(text: &str) -> Option<&str> {
    let after_digits = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = match text.len() - after_digits.len() {
        0 => text.strip_prefix(['-', '*', '+'])?,
        1..=9 => after_digits.strip_prefix(['.', ')'])?,
        _ => return None,
    };
    rest.strip_prefix([' ', '\t'])
}
