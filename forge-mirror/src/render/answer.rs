//! Makes an agent's Markdown safe to post.
//!
//! A reader's browser fetches an image unasked, so an image's address is a way out of the sandbox.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::text::{fenced, printable};
use crate::{closing::defuse_outside_code, prose::DIALECT};

/// HTML that loads nothing and hides nothing.
const HARMLESS_HTML: [&str; 9] =
    ["<br>", "<br/>", "<br />", "<sub>", "</sub>", "<sup>", "</sup>", "<kbd>", "</kbd>"];
/// Each pass can uncover what the last one's HTML hid. Ordinary text needs two at most.
const MOST_PASSES: usize = 6;

/// `markdown` with its images as links, its HTML as text and its last code fence closed.
///
/// With `on_pull_request`, closing words are defused too: only there do they act.
pub fn tame(markdown: &str, on_pull_request: bool) -> String {
    let mut text = printable(markdown);
    for _ in 0..MOST_PASSES {
        // Gitea reads `$…$` as maths unless that is turned off, and this moves the borders of code.
        let tamer = pass(&pass(&text, DIALECT), DIALECT | Options::ENABLE_MATH);
        if tamer == text {
            let text = close_fence(text);
            return if on_pull_request { defuse_outside_code(&text) } else { text };
        }
        text = tamer;
    }
    fenced("text", markdown)
}

fn pass(text: &str, options: Options) -> String {
    let mut changes: Vec<(usize, &str)> = Vec::new();
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        let source = text.get(range.clone()).unwrap_or_default();
        #[expect(clippy::wildcard_enum_match_arm, reason = "no other event loads or hides anything")]
        match event {
            Event::Start(Tag::Image { .. }) if source.starts_with("![]") => {
                changes.push((range.start, "[image"))
            }
            Event::Start(Tag::Image { .. }) if source.starts_with("![") => changes.push((range.start, "[")),
            // On GitLab the next `>>>` would end this quote even inside code, and what follows would be live.
            Event::Start(Tag::BlockQuote(_)) if source.trim_start().starts_with(">>>") => {
                changes.extend(source.find('>').map(|at| (range.start + at, "> ")));
            }
            Event::InlineHtml(_) if HARMLESS_HTML.contains(&source) => {}
            Event::Html(_) | Event::InlineHtml(_) => {
                changes.extend(source.find('<').map(|at| (range.start + at, "&lt;")));
            }
            _ => {}
        }
    }
    let mut tamer = String::with_capacity(text.len());
    let mut copied = 0;
    for (at, replacement) in changes {
        let Some(kept) = text.get(copied..at) else { continue };
        tamer.extend([kept, replacement]);
        copied = at + if replacement.starts_with('[') { "![".len() } else { "<".len() };
    }
    tamer + text.get(copied..).unwrap_or_default()
}

/// A fence that is open at the end would swallow whatever is put after the text.
fn close_fence(mut text: String) -> String {
    let probe = format!("{text}\n\nend");
    let open = Parser::new_ext(&probe, DIALECT).into_offset_iter().find_map(|(event, range)| {
        let is_fence = matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))));
        (is_fence && range.end == probe.len()).then(|| probe.get(range).unwrap_or_default().trim_start())
    });
    if let Some(block) = open {
        let mark = block.chars().next();
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text.extend(block.chars().take_while(|&c| Some(c) == mark));
    }
    text
}
