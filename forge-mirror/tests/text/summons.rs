//! Which lines summon, and which are commands.

use hopgate_forge_mirror::{Command, SummonsRules, commands, render::fenced, summonses};
use proptest::prelude::*;

use crate::{markdown, seeded};

const AGENTS: [&str; 2] = ["claude", "codex"];

fn under(rules: SummonsRules<'_>, text: &str) -> Vec<String> {
    summonses(text, &AGENTS, rules).iter().map(|found| format!("{}={}", found.agent, found.task)).collect()
}

fn found(text: &str) -> Vec<String> {
    under(SummonsRules::default(), text)
}

#[test]
fn a_line_that_starts_with_a_name_summons() {
    for text in [
        "@claude go",
        "@CLAUDE go",
        "@claude: go",
        "@claude,go",
        "  @claude\tgo  ",
        "@claude\u{a0}go",
        "@claude\ngo",
        "\u{feff}@claude go\r\n",
        "Some context.\r\n@claude go",
        "- @claude go",
        "* [ ] @claude go",
        "12) @claude go",
        "- outer\n    - @claude go",
        "```\ncode\n```\n@claude go",
        "<!-- note -->\n@claude go",
        "> @codex old\n\n@claude go",
        "> quoted\n@claude go",
        "Write `<!--` or `<pre>` there.\n\n@claude go",
        "A lone <code> tag.\n\n@claude go",
        "<preview>\n\n@claude go",
    ] {
        assert_eq!(found(text), ["claude=go"], "{text:?}");
    }
}

#[test]
fn nothing_else_summons() {
    for text in [
        "ask @claude to go",
        "@claudette go",
        "@claude-bot go",
        "@claude_2 go",
        "@claude.example go",
        "@claude/team go",
        "@claude's idea",
        "x@claude go",
        "@bob @claude is down",
        "\\@claude go",
        "# @claude go",
        "- [x] @claude go",
        "-@claude go",
        "@claude",
        "@claude:  \n\n",
        "`@claude go`",
        "`a\n@claude go`",
        "```\n@claude go\n```",
        "~~~\r\n@claude go",
        "````\n```\n@claude go\n````",
        "- a\n  ```\n  @claude go\n  ```",
        "    @claude go",
        "\t@claude go",
        "    - @claude go",
        "<!--\n@claude go\n-->",
        "<!--\n\n@claude go",
        "text <!--\n\n@claude go\n\n-->",
        "<PRE>\n\n@claude go\n</PRE>",
        "<blockquote>\n\n@claude go\n\n</blockquote>",
        "> @claude go",
        "- > @claude go",
    ] {
        assert_eq!(found(text), [""; 0], "{text:?}");
    }
}

#[test]
fn a_task_runs_to_the_next_summons() {
    let text = "Plan:\n- @claude write it\n  with tests\n```\n@codex no\n```\n- @codex review it\n\nThanks";
    assert_eq!(
        found(text),
        ["claude=write it\n  with tests\n```\n@codex no\n```", "codex=review it\n\nThanks"]
    );
}

#[test]
fn names_in_a_row_summon_each_and_one_named_twice_is_one_task() {
    assert_eq!(found("@claude, @Codex: go"), ["claude=go", "codex=go"]);
    assert_eq!(found("@claude @claude go\n@claude go"), ["claude=go"]);
    assert_eq!(found("@claude one\n@codex two\n@claude three"), ["claude=one\n\nthree", "codex=two"]);
    assert_eq!(found("@claude @bob asked for this"), ["claude=@bob asked for this"]);
}

#[test]
fn an_agent_cannot_summon_itself() {
    let rules = SummonsRules::new(Some("Claude"), false);
    assert_eq!(under(rules, "@claude @codex go\n@claude and I rest"), ["codex=go"]);
}

#[test]
fn a_quote_summons_when_that_is_turned_on() {
    let rules = SummonsRules::new(None, true);
    assert_eq!(under(rules, "> @claude go\n> on"), ["claude=go\non"]);
    assert_eq!(under(rules, "> ```\n> @claude go\n> ```"), [""; 0]);
    assert_eq!(under(rules, "> @claude\n>"), [""; 0]);
}

#[test]
fn commands_are_read_as_people_type_them() {
    let text = "/HopGate Continue.\r\n/hopgate cancel please\n/hopgate retry 01ab\n/hopgate approve `a7`\n\
                /hopgate deny 8 too risky\n /hopgate status\n/hopgate status\n/hopgate approve\n/hopgates status";
    assert_eq!(
        commands(text),
        [
            Command::Continue,
            Command::Cancel(None),
            Command::Retry(Some("01ab".into())),
            Command::Approve("a7".into()),
            Command::Deny("8".into()),
            Command::Status,
            Command::Approve(String::new()),
        ]
    );
    assert_eq!(commands("> /hopgate approve 1\n\n```\n/hopgate cancel\n```\nType /hopgate continue"), []);
}

#[test]
fn a_steering_message_runs_to_the_next_command_and_a_handoff_names_its_agent() {
    let text = "/hopgate Steer: 用 tabs.\r\n\r\n```\r\n/hopgate cancel\r\n```\r\n/hopgate handoff to @codex `01ab`\n\
                /hopgate handoff\n- /hopgate steer";
    assert_eq!(
        commands(text),
        [
            Command::Steer("用 tabs.\n\n```\n/hopgate cancel\n```".into()),
            Command::Handoff("codex".into(), Some("01ab".into())),
            Command::Handoff(String::new(), None),
            Command::Steer(String::new()),
        ]
    );
}

#[test]
fn a_megabyte_of_openers_and_names_is_read_to_its_end() {
    for piece in ["a <!-- ", "a <code> ", "@claude x\n", "> "] {
        let text = format!("{}\n\n@codex go", piece.repeat((1 << 20) / piece.len()));
        assert_eq!(found(&text).last().unwrap(), "codex=go", "{piece:?}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_agent_is_summoned_once_at_most_and_with_a_task(text in markdown()) {
        let all = summonses(&text, &AGENTS, SummonsRules::new(Some("codex"), true));
        prop_assert!(all.len() <= 1);
        prop_assert!(all.iter().all(|one| one.agent == "claude" && !one.task.trim().is_empty()));
    }

    #[test]
    fn fenced_or_quoted_text_neither_summons_nor_commands(text in markdown()) {
        let quoted: String = text.lines().map(|line| format!("> {line}\n")).collect();
        for inert in [fenced("text", &text), quoted] {
            prop_assert_eq!(found(&inert), [""; 0]);
            prop_assert_eq!(commands(&inert), []);
        }
    }

    #[test]
    fn a_steering_message_keeps_its_words(text in "[^/\r]{0,80}") {
        let message = format!("go\n\n{text}");
        prop_assert_eq!(commands(&format!("/hopgate steer {message}")), [Command::Steer(message.trim_end().into())]);
    }

    #[test]
    fn line_ends_change_nothing(text in markdown()) {
        let unix = text.replace("\r\n", "\n");
        prop_assert_eq!(found(&unix.replace('\n', "\r\n")), found(&unix));
    }

    #[test]
    fn a_summons_on_the_first_line_counts_whatever_follows(text in markdown()) {
        let first = found(&format!("@claude go\n\n{text}"));
        prop_assert!(first[0].starts_with("claude=go"));
    }
}
