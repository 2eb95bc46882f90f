//! The shape of the manual: a page opens with its purpose and an example, and its links lead somewhere.

use std::{collections::HashSet, fs, path::Path};

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use regex::Regex;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn parse(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

/// The name and text of each Markdown file in a folder of the workspace.
fn pages(folder: &str) -> Vec<(String, String)> {
    let entries = fs::read_dir(Path::new(WORKSPACE).join(folder)).unwrap();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    assert!(!paths.is_empty(), "no pages in {folder}");
    paths.sort();
    let name = |path: &Path| format!("{folder}/{}", path.file_name().unwrap().to_string_lossy());
    paths.iter().map(|path| (name(path), fs::read_to_string(path).unwrap())).collect()
}

fn opening_fault(text: &str) -> Option<&'static str> {
    let mut events = parse(text);
    if !matches!(events.next(), Some(Event::Start(Tag::Heading { level: HeadingLevel::H1, .. }))) {
        return Some("start with a title");
    }
    events.find(|event| matches!(event, Event::End(TagEnd::Heading(_))));
    if !matches!(events.next(), Some(Event::Start(Tag::Paragraph))) {
        return Some("say what the page is for, in a paragraph after the title");
    }
    let mut sections = 0;
    for event in events {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) if sections < 2 => return None,
            Event::Start(Tag::Heading { level: HeadingLevel::H2, .. }) => sections += 1,
            _ => {}
        }
    }
    Some("give an example in a fenced block, before the second section")
}

/// The headings' anchors as GitHub makes them: lower case, without punctuation, and numbered if repeated.
fn anchors(text: &str) -> HashSet<String> {
    let (mut anchors, mut heading) = (HashSet::new(), String::new());
    for event in parse(text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading.push_str(&words),
            Event::End(TagEnd::Heading(_)) => {
                let mut plain = heading.to_lowercase().replace(' ', "-");
                plain.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
                let (mut anchor, mut repeats) = (plain.clone(), 0);
                while !anchors.insert(anchor) {
                    repeats += 1;
                    anchor = format!("{plain}-{repeats}");
                }
            }
            _ => {}
        }
    }
    anchors
}

/// The relative links and images of a page in `folder` whose file or heading does not exist.
fn broken_links(folder: &str, text: &str) -> Vec<String> {
    let attribute = Regex::new(r#"\b(?:src|href)="([^"]*)""#).unwrap();
    let mut links = Vec::new();
    for event in parse(text) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.into_string());
            }
            Event::Html(html) | Event::InlineHtml(html) => {
                links.extend(attribute.captures_iter(&html).map(|found| found[1].to_owned()));
            }
            _ => {}
        }
    }
    let path = |file: &str| Path::new(WORKSPACE).join(folder).join(file);
    let resolves = |link: &str| match link.split_once('#') {
        None => path(link).exists(),
        Some(("", anchor)) => anchors(text).contains(anchor),
        Some((file, anchor)) => {
            fs::read_to_string(path(file)).is_ok_and(|target| anchors(&target).contains(anchor))
        }
    };
    links.retain(|link| !link.contains(':') && !resolves(link));
    links
}

#[test]
fn every_page_opens_with_its_purpose_and_an_example() {
    let faults = Vec::from_iter(
        pages("docs").iter().filter_map(|(name, text)| Some(format!("{name}: {}", opening_fault(text)?))),
    );
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_relative_link_resolves() {
    let mut faults = Vec::new();
    for folder in [".", "docs"] {
        for (name, text) in pages(folder) {
            faults.extend(broken_links(folder, &text).iter().map(|link| format!("{name}: {link}")));
        }
    }
    assert!(faults.is_empty(), "no such file or heading:\n{}", faults.join("\n"));
}

#[test]
fn a_missing_title_purpose_or_example_is_found() {
    assert_eq!(opening_fault("# A\n\nFor this.\n\n## One\n\n```sh\n## a comment\n```\n\n## Two\n"), None);
    for (text, remedy) in [
        ("For this.\n\n```sh\n```\n", "title"),
        ("# A\n\n```sh\n```\n\nFor this.\n", "paragraph"),
        ("# A\n\n## One\n\nFor this.\n\n```sh\n```\n", "paragraph"),
        ("# A\n\nFor this.\n\n## One\n\n## Two\n\n```sh\n```\n", "example"),
    ] {
        assert!(opening_fault(text).is_some_and(|fault| fault.contains(remedy)), "{text}");
    }
}

#[test]
fn a_missing_file_heading_or_image_is_found() {
    let text = "# It's `--live`\n\n## Twice\n\n## Twice\n\n\
        [a](#its---live) [b](#twice-1) [c](glossary.md#tasks) [d](https://example.com/x) `[e](code.md)`\n\n\
        [f](#twice-2) [g](gone.md) [h](glossary.md#gone)\n\n<img src=\"gone.png\">\n";
    assert_eq!(broken_links("docs", text), ["#twice-2", "gone.md", "glossary.md#gone", "gone.png"]);
}
