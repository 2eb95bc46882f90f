//! Markdown as rows for the page to build elements from. No text becomes HTML, here or there.
//!
//! The rows are flat and at most a line each, so a text that grows changes only its last few.
//! Links, images and HTML stay as they were typed.

use pulldown_cmark::{Event, Parser, Tag};
use serde::Serialize;

/// Longer text is shown plain, since an answer is parsed again with each piece that streams in.
pub(super) const LONGEST_FORMATTED: usize = 50_000;
/// What is nested deeper stays as it was typed.
const DEEPEST: usize = 16;

/// The page gets a string, `{ "open": TAG }` or `null`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(super) enum Row {
    Text(String),
    Open {
        open: &'static str,
        /// The first number of a list.
        #[serde(skip_serializing_if = "Option::is_none")]
        start: Option<u64>,
    },
    Close,
}

const fn open(tag: &'static str) -> Row {
    Row::Open { open: tag, start: None }
}

pub(super) fn rows(source: &str) -> Vec<Row> {
    if source.len() > LONGEST_FORMATTED {
        return vec![open("p"), Row::Text(source.into())];
    }
    let (mut rows, mut events) = (Vec::new(), Parser::new(source).into_offset_iter());
    let (mut seen, mut depth) = (0, 0_usize);
    while let Some((event, range)) = events.next() {
        let reaches = if matches!(event, Event::End(_)) { range.end } else { range.start };
        rows.extend(definitions(source.get(seen..reaches)));
        seen = range.end;
        let typed = source.get(range.clone()).unwrap_or_default();
        match event {
            Event::Start(tag) => {
                let before = source.get(..range.start).unwrap_or_default();
                if let Some(element) = element(&tag, before, typed).filter(|_| depth < DEEPEST) {
                    rows.push(element);
                    (seen, depth) = (range.start, depth + 1);
                } else {
                    rows.extend(lines(typed));
                    skip_element(events.by_ref().map(|(event, _)| event));
                }
            }
            Event::End(_) => {
                rows.push(Row::Close);
                depth = depth.saturating_sub(1);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => rows.extend(lines(&text)),
            Event::Code(code) => rows.extend([open("code"), Row::Text(code.into_string()), Row::Close]),
            Event::SoftBreak | Event::HardBreak => rows.push(Row::Text("\n".into())),
            Event::Rule => rows.extend([open("hr"), Row::Close]),
            Event::InlineMath(_)
            | Event::DisplayMath(_)
            | Event::FootnoteReference(_)
            | Event::TaskListMarker(_) => rows.extend(lines(typed)),
        }
    }
    rows.extend(definitions(source.get(seen..)));
    rows
}

/// The element that a tag opens, or `None` to leave it as it was `typed`.
#[expect(clippy::wildcard_enum_match_arm, reason = "whatever is not named stays text")]
fn element(tag: &Tag, before: &str, typed: &str) -> Option<Row> {
    // Among programmers `2*3*4` and `__init__.py` mean what they say.
    let is_meant = || typed.starts_with('*') && !before.ends_with(|last: char| last.is_ascii_alphanumeric());
    Some(match tag {
        Tag::Paragraph | Tag::HtmlBlock => open("p"),
        Tag::Heading { .. } => open("h3"),
        Tag::BlockQuote(_) => open("blockquote"),
        Tag::CodeBlock(_) => open("pre"),
        Tag::List(None) => open("ul"),
        Tag::List(start) => Row::Open { open: "ol", start: *start },
        Tag::Item => open("li"),
        Tag::Emphasis if is_meant() => open("em"),
        Tag::Strong if is_meant() => open("strong"),
        _ => return None,
    })
}

/// Passes the events of an element that has just opened, with its end.
fn skip_element<'a>(events: impl Iterator<Item = Event<'a>>) {
    let mut depth = 1_usize;
    for event in events {
        depth = depth + usize::from(matches!(event, Event::Start(_)))
            - usize::from(matches!(event, Event::End(_)));
        if depth == 0 {
            break;
        }
    }
}

/// The parser has no event for `[name]: address`, which would so be hidden.
fn definitions(between_events: Option<&str>) -> impl Iterator<Item = Row> {
    let typed = between_events.filter(|text| text.contains("]:"));
    typed.into_iter().flat_map(|text| [open("p"), Row::Text(text.trim().into()), Row::Close])
}

fn lines(text: &str) -> impl Iterator<Item = Row> {
    text.split_inclusive('\n').map(|line| Row::Text(line.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(source: &str) -> String {
        let word = |row| match row {
            Row::Text(text) => text,
            Row::Open { open, start: None } => format!("{open}{{"),
            Row::Open { open, start: Some(start) } => format!("{open}{start}{{"),
            Row::Close => "}".into(),
        };
        rows(source).into_iter().map(word).collect()
    }

    #[test]
    fn what_only_looks_like_markdown_and_what_could_hide_text_stay_as_typed() {
        for text in [
            "2 ** 3 ** 4",
            "2**3**4 and a*b*c",
            "rm *.o *.a",
            "__init__.py and snake_case_name",
            "[a *link*](javascript:alert(1) \"title\") ![image](/healthz) <http://a.example>",
            "a <b onclick=x>tag</b>",
            "<script>\nalert(1)\n</script>",
            "<!-- unseen -->",
            "[name]: /address 'title'",
        ] {
            assert_eq!(outline(text), format!("p{{{text}}}"));
        }
        assert_eq!(outline("[a]: /one\n\ntext\n\n- [a]: /two"), "p{[a]: /one}p{text}ul{li{p{- [a]: /two}}}");
    }

    #[test]
    fn blocks_and_emphasis_become_elements() {
        assert_eq!(
            outline("# A\n**b** *c* ``d ` e``\nf\n\n3. g\n   - h\n\n> i\n\n~~~rust\n**j**\n~~~\n***"),
            "h3{A}p{strong{b} em{c} code{d ` e}\nf}ol3{li{gul{li{h}}}}blockquote{p{i}}pre{**j**\n}hr{}"
        );
    }

    #[test]
    fn nesting_is_bounded_and_loses_no_text() {
        let outline = outline(&format!("{} deep", ">".repeat(10_000)));
        assert_eq!((outline.matches('{').count(), outline.matches('}').count()), (DEEPEST, DEEPEST));
        assert!(outline.contains("> deep"));
    }
}
