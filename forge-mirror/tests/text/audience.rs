//! Whom a text notifies.

use hopgate_forge_mirror::{
    Audience, ForgeKind, Marker,
    render::{LARGEST_COMMENT, Rendered, fenced},
};
use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// With each joiner as `¦`.
fn shown(kind: ForgeKind, text: &str) -> String {
    Audience::new(kind, ["Alice", "all"]).markdown(text).replace('\u{2060}', "¦")
}

#[test]
fn only_the_audience_is_mentioned_and_code_and_mail_stay() {
    for expected in [
        "@alice, @ALICE. (@alice's) @¦bob @¦alice-b @¦alice.b @¦alice/team @¦all",
        "**@¦bob** _@¦bob_ 请@¦bob \\@¦bob #1@¦bob a/@¦bob @¦hopgate[bot]",
        "&#64;¦bob &#x040;¦bob &commat;¦bob @¦&#98;ob @¦alice&#98;",
        "`@bob` me@example.com react@18 @ 5\n\n```\n@bob\n```\n\n    @bob",
        "1+app[bot]@users.noreply.github.com",
        "A note[^1]\n\n[^1]: Says\n\n    @¦bob",
        "http://a.example/`x @¦bob `",
    ] {
        assert_eq!(shown(ForgeKind::GitLab, &expected.replace('¦', "")), expected);
    }
    let links = "https://a.example/@bob [b](/@bob) @bob";
    assert_eq!(shown(ForgeKind::GitHub, links), "https://a.example/%40bob [b](/%40bob) @¦bob");
    assert_eq!(shown(ForgeKind::Gitea, links), "https://a.example/@bob [b](/@bob) ¦@bob");
}

#[test]
fn a_commit_message_has_no_code_and_notifies_nobody_on_gitea() {
    let message = "Bump `@types/node`\n\nCo-authored-by: A <a@example.com>";
    assert_eq!(Audience::nobody(ForgeKind::GitHub).plain(message), message.replacen('@', "@\u{2060}", 1));
    assert_eq!(Audience::nobody(ForgeKind::Forgejo).plain(message), message);
}

#[test]
fn a_comment_of_nothing_but_mentions_still_fits() {
    let comment = Rendered::notice(&Marker::new("notice", "1"), &"@a ".repeat(19_000));
    assert!(Audience::nobody(ForgeKind::GitHub).markdown(&comment.body).len() <= LARGEST_COMMENT);
}

/// The names after an `@` in the rendered text, and the code.
fn read(markdown: &str) -> (Vec<String>, String) {
    let (mut prose, mut code, mut in_code) = (String::new(), String::new(), false);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        if let Event::Text(text) = &event {
            (if in_code { &mut code } else { &mut prose }).push_str(text);
            continue;
        }
        prose.push(' ');
        in_code = (in_code || matches!(event, Event::Start(Tag::CodeBlock(_))))
            && event != Event::End(TagEnd::CodeBlock);
        if let Event::Code(text) = &event {
            code.push_str(text);
        }
    }
    let signs = prose.match_indices('@').map(|(at, _)| prose.split_at(at));
    let names = signs.filter(|(before, _)| !before.ends_with(|c: char| c.is_ascii_alphanumeric()));
    let name =
        |(_, rest): (&str, &str)| rest.chars().skip(1).take_while(char::is_ascii_alphanumeric).collect();
    (names.map(name).filter(|name: &String| !name.is_empty()).collect(), code)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn nobody_else_is_notified_and_the_text_reads_the_same(text in crate::markdown()) {
        let audience = Audience::new(ForgeKind::GitHub, ["claude"]);
        let sent = audience.markdown(&text);
        let (names, code) = read(&sent);
        prop_assert!(names.iter().all(|name| name == "claude"), "{names:?} in {sent:?}");
        prop_assert_eq!(code.replace('\u{2060}', ""), read(&text).1);
        prop_assert_eq!(&sent.replace('\u{2060}', "").replace("%40", "@"), &text);
    }

    #[test]
    fn a_second_pass_changes_nothing_and_a_fence_is_left_alone(text in crate::markdown()) {
        for kind in [ForgeKind::Gitea, ForgeKind::GitHub, ForgeKind::GitLab] {
            let (audience, code) = (Audience::nobody(kind), fenced("text", &text));
            let sent = audience.markdown(&text);
            prop_assert_eq!(audience.markdown(&sent), sent);
            prop_assert_eq!(audience.markdown(&code), code);
        }
    }
}
