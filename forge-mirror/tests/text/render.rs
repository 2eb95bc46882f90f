//! What foreign text may and may not do in a comment.

use hopgate_forge_mirror::{
    Marker, defuse_closing_words,
    render::{LARGEST_COMMENT, Reply, Status, ToolUse, code, tame, title},
};
use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::{markdown, seeded};

fn marker() -> Marker {
    Marker::new("reply", "t1")
}

fn reply_to(answer: &str) -> Reply<'_> {
    let mut reply = Reply::default();
    (reply.answer, reply.usage) = (answer, Some("3 tokens"));
    reply
}

/// The images and HTML that a renderer finds.
fn live_parts(body: &str) -> Vec<String> {
    #[expect(clippy::wildcard_enum_match_arm, reason = "no other event is an image or HTML")]
    let live = |event| match event {
        Event::Start(Tag::Image { dest_url, .. }) => Some(dest_url.to_string()),
        Event::Html(html) | Event::InlineHtml(html) => Some(html.trim().to_owned()),
        _ => None,
    };
    Parser::new_ext(body, Options::ENABLE_TABLES).filter_map(live).collect()
}

const OUR_OWN_HTML: [&str; 3] =
    ["<!-- hopgate:reply:t1 -->", "<details><summary>No tool calls</summary>", "</details>"];

#[test]
fn a_marker_counts_only_at_the_very_start() {
    let body = marker().stamp("hello");
    assert_eq!(Marker::of(&body), Some(marker()));
    assert_eq!(Marker::of(&format!("> {body}")), None);
    assert_eq!(Marker::new("a", "--> <b>\n").to_string(), "<!-- hopgate:a:--___b__ -->");
}

#[test]
fn images_become_links_and_code_is_left_alone() {
    for (answer, shown) in [
        ("![chart](https://e.test/a.png)", "[chart](https://e.test/a.png)"),
        ("![](https://e.test/a.png)", "[image](https://e.test/a.png)"),
        ("![a][r]\n\n[r]: https://e.test", "[a][r]\n\n[r]: https://e.test"),
        ("!![a](https://e.test)", "[a](https://e.test)"),
        ("<img src=\"https://e.test\">", "&lt;img src=\"https://e.test\">"),
        ("a Vec<String> and<br>more", "a Vec&lt;String> and<br>more"),
        ("`vec![1](2)` <https://e.test>", "`vec![1](2)` <https://e.test>"),
        ("```html\n<img src=a>\n```", "```html\n<img src=a>\n```"),
        ("$`$ ![a](https://e.test) `", "$`$ [a](https://e.test) `"),
        (">>>\n```\n>>>\n![a](https://e.test)\n```", "> >>\n```\n>>>\n![a](https://e.test)\n```"),
    ] {
        assert_eq!(tame(answer, false), shown);
    }
}

#[test]
fn a_long_answer_is_cut_on_a_boundary_with_its_fence_closed_and_attached_whole() {
    let answer = format!("Here:\n````rust\n{}", "𝄞é\n".repeat(30_000));
    let rendered = reply_to(&answer).render(&marker());
    assert!((LARGEST_COMMENT / 2..=LARGEST_COMMENT).contains(&rendered.body.len()));
    assert!(rendered.body.contains("\n````\n\n*Cut here."));
    assert_eq!(live_parts(&rendered.body), OUR_OWN_HTML);
    assert_eq!(rendered.attachments, [("reply.md", answer)]);
}

#[test]
fn no_part_can_make_a_comment_too_large() {
    let huge = "`~".repeat(50_000) + &"`".repeat(100_000);
    let ticks = "`".repeat(100_000);
    for text in [huge.as_str(), &ticks, &"<a>".repeat(19_000)] {
        let tools = vec![ToolUse::new(text.to_owned(), text.to_owned(), true)];
        let refusals = [text.to_owned()];
        let mut reply = reply_to(text);
        (reply.tools, reply.refusals, reply.failure) = (&tools, &refusals, Some(text));
        let rendered = reply.render(&marker());
        assert!(rendered.body.len() <= LARGEST_COMMENT);
        assert_eq!(rendered.attachments.len(), 3);

        let mut status = Status::default();
        (status.request, status.caller, status.progress) = (text, text, Some(text));
        let rendered = status.render(&marker());
        assert!(rendered.body.len() <= LARGEST_COMMENT);
        assert_eq!(rendered.attachments, [("request.txt", text.to_owned())]);
    }
}

#[test]
fn closing_words_lose_their_power_and_keep_their_sense() {
    for (text, defused) in [
        ("Fixes #1, closes: #2", "Fixes the issue #1, closes: the issue #2"),
        ("(RESOLVED acme/widgets#3)", "(RESOLVED the issue acme/widgets#3)"),
        ("Fix UTF-8, implement https://example.com/spec", "Fix UTF-8, implement https://example.com/spec"),
        ("reopens !4", "reopens the issue !4"),
        ("**fix** #5", "**fix** the issue #5"),
        ("cloſes #6", "cloſes the issue #6"),
        ("fixed https://git.test/a/b/issues/7", "fixed the issue https://git.test/a/b/issues/7"),
        ("prefix #8, fix the #9, fix #x, fix", "prefix #8, fix the #9, fix #x, fix"),
    ] {
        assert_eq!(defuse_closing_words(text), defused);
    }
    assert_eq!(tame("fixes #1 `fixes #2`", true), "fixes the issue #1 `fixes #2`");
    assert_eq!(tame("fixes #1", false), "fixes #1");
}

#[test]
fn a_title_is_one_short_line() {
    assert_eq!(title("\r\n  Fix #3 \t now\nmore"), "Fix the issue #3 now");
    assert_eq!(title(&"é".repeat(300)), "é".repeat(80) + "…");
    assert_eq!(title(" \n"), "(no text)");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_answer_loads_nothing_and_hides_nothing(answer in markdown()) {
        prop_assert_eq!(live_parts(&reply_to(&answer).render(&marker()).body), OUR_OWN_HTML);
    }

    #[test]
    fn a_request_and_progress_stay_text(text in markdown()) {
        let mut status = Status::default();
        (status.request, status.caller, status.progress) = (&text, &text, Some(text.as_str()));
        (status.note, status.audit_head) = (&text, Some((7, "abc")));
        let body = status.render(&marker()).body;
        prop_assert_eq!(live_parts(&body), [OUR_OWN_HTML[0], "<sub>", "</sub>"]);
        prop_assert_eq!(Status::audit_head_in(&body), Some((7, "abc")));
        let spans = Parser::new(&format!("a {}", code(&text))).filter(|event| matches!(event, Event::Code(_))).count();
        prop_assert_eq!(spans, 1);
    }

    #[test]
    fn defusing_leaves_no_closing_words_and_need_not_be_repeated(text in markdown()) {
        let defused = defuse_closing_words(&format!("{text} fixes #1"));
        prop_assert!(!defused.contains(" fixes #1"));
        prop_assert_eq!(defuse_closing_words(&defused), defused);
    }
}
