//! Reads the structure of an agent's Markdown, and wraps it so that it cannot pass for the words around it.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag, TagEnd};

/// The text with LF line ends, and with no byte order mark and no blank lines around it.
pub(crate) fn normalize(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<_> = text.trim_end().lines().skip_while(|line| line.trim().is_empty()).collect();
    lines.join("\n")
}

pub(crate) fn slice(text: &str, range: Range<usize>) -> &str {
    text.get(range).unwrap_or_default()
}

/// A heading that stands in no quote, list or code.
pub(crate) struct Heading {
    pub(crate) level: HeadingLevel,
    /// Its words, without markup.
    pub(crate) title: String,
    pub(crate) range: Range<usize>,
}

pub(crate) fn headings(text: &str) -> Vec<Heading> {
    let (mut found, mut open, mut depth) = (Vec::new(), None, 0_usize);
    for (event, range) in Parser::new(text).into_offset_iter() {
        #[expect(clippy::wildcard_enum_match_arm, reason = "other Markdown events are no part of a title")]
        match event {
            Event::Start(tag) => {
                if let (Tag::Heading { level, .. }, 0) = (tag, depth) {
                    open = Some(Heading { level, title: String::new(), range });
                }
                depth += 1;
            }
            Event::End(tag) => {
                depth -= 1;
                found.extend(open.take_if(|_| matches!(tag, TagEnd::Heading(_))));
            }
            Event::Text(words) | Event::Code(words) => open.iter_mut().for_each(|it| it.title += &words),
            Event::SoftBreak => open.iter_mut().for_each(|it| it.title += " "),
            _ => {}
        }
    }
    found
}

/// What stands under the last heading whose title, in lower case, is `wanted`.
pub(crate) fn section(text: &str, wanted: impl Fn(&str) -> bool) -> Option<&str> {
    let headings = headings(text);
    let at = headings.iter().rposition(|heading| wanted(&heading.title.to_lowercase()))?;
    let (heading, later) = headings.get(at..)?.split_first()?;
    let end = later.iter().find(|next| next.level <= heading.level).map_or(text.len(), |it| it.range.start);
    Some(slice(text, heading.range.end..end).trim_matches('\n'))
}

/// Where the text has blocks of code and quotes, in order and without overlap.
fn borrowed(text: &str) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (event, range) in Parser::new(text).into_offset_iter() {
        if matches!(event, Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_)) | Event::Code(_))
            && spans.last().is_none_or(|last| last.end <= range.start)
        {
            spans.push(range);
        }
    }
    spans
}

/// The lines that begin in no code and no quote, each with its offset.
pub(crate) fn own_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (spans, mut next) = (borrowed(text), 0);
    text.split_inclusive('\n').filter_map(move |line| {
        let start = next;
        next += line.len();
        let span = spans.get(spans.partition_point(|span| span.end <= start));
        (!span.is_some_and(|span| span.contains(&start))).then(|| (start, line.trim_end()))
    })
}

/// Whether the text ends inside HTML that hides its content, or shows it as code or a quote.
pub(crate) fn ends_inside_html(text: &str) -> bool {
    let html: String = Parser::new(text)
        .filter_map(|event| {
            let (Event::Html(html) | Event::InlineHtml(html)) = event else { return None };
            Some(html.to_ascii_lowercase())
        })
        .collect();
    let is_open = |name: &&str| {
        let opener = format!("<{name}");
        let opened = html.match_indices(&opener).filter(|(at, tag)| {
            !slice(&html, at + tag.len()..html.len()).starts_with(|c: char| c.is_alphanumeric())
        });
        opened.count() > html.matches(&format!("</{name}>")).count()
    };
    html.rfind("<!--") > html.rfind("-->")
        || ["pre", "code", "blockquote", "q", "script", "style", "textarea"].iter().any(is_open)
}

/// `text` in a fence that nothing in it can close.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

pub(crate) fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("> {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// At most about `most` bytes: the start and the end, and a line that says what is missing between them.
pub(crate) fn abridged(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(most / 2), text.ceil_char_boundary(text.len() - most / 2));
    let (start, end) = (slice(text, 0..head), slice(text, tail..text.len()));
    format!("{start}\n[… {} bytes are left out here …]\n{end}", tail - head)
}

/// The first line, with at most `most` characters and no control characters.
pub(crate) fn first_line(text: &str, most: usize) -> String {
    let line = text.trim().lines().next().unwrap_or_default().replace(char::is_control, " ");
    match line.char_indices().nth(most) {
        None => line.trim_end().into(),
        Some(_) => line.chars().take(most.saturating_sub(1)).chain(['…']).collect(),
    }
}
