//! `/hopgate AGENT TEXT`.

use hopgate_forge_mirror::{
    Command, NearMiss, SummonsRules, commands, commands_besides, near_miss, slash_form, summonses,
};
use proptest::prelude::*;

const AGENTS: [&str; 4] = ["claude", "codex", "status", "ask"];

fn found(text: &str) -> Vec<String> {
    let all = summonses(text, &AGENTS, SummonsRules::default());
    all.iter().map(|one| format!("{}={}", one.agent, one.task)).collect()
}

#[test]
fn a_slash_summons_as_people_type_it_and_is_then_no_command() {
    for (text, expected) in [
        ("\u{feff}/HopGate  Claude: 修复\r\nit", &["claude=修复\nit"][..]),
        ("- /hopgate `codex`\nreview", &["codex=review"]),
        ("/hopgate @claude @codex go", &["claude=go", "codex=go"]),
        ("/hopgate claude codex is wrong", &["claude=codex is wrong"]),
        ("/hopgate claude one\n@codex two\n/hopgate ask claude three", &["claude=one\n\nthree", "codex=two"]),
        ("/hopgate ask why", &["ask=why"]),
        ("@\u{2060}codex copied\n\u{2060}@claude too", &["codex=copied", "claude=too"]),
        ("/hopgate claude", &[]),
        (
            "/hopgateclaude go\n\n> /hopgate claude go\n\n    /hopgate claude go\n\nsay /hopgate claude go",
            &[],
        ),
    ] {
        assert_eq!(found(text), expected, "{text}");
        assert_eq!(commands_besides(text, &AGENTS), [], "{text}");
    }
}

#[test]
fn a_commands_word_stays_the_command_and_an_agent_of_that_name_is_asked() {
    let words = "apply approve cancel continue deny handoff handover restart retry status steer update";
    for word in words.split(' ') {
        let (command, rules) = (format!("/hopgate {word} 1"), SummonsRules::default());
        assert!(!matches!(commands_besides(&command, &[word])[0], Command::Unknown(_)), "{word}");
        assert_eq!(summonses(&command, &[word], rules), []);
        let asked = format!("{} go", slash_form(word));
        assert_eq!(summonses(&asked, &[word], rules)[0].task, "go");
        assert_eq!(commands_besides(&asked, &[word]), []);
    }
    assert_eq!(commands("/hopgate claude go"), [Command::Unknown("/hopgate claude go".into())]);
}

#[test]
fn a_slash_has_near_misses_too() {
    for (text, expected) in [
        ("/hopgate cluade fix it", Some(NearMiss::Misspelled("claude"))),
        ("Please /hopgate codex fix it", Some(NearMiss::MidLine("codex"))),
        ("/hopgate codex", Some(NearMiss::NoTask("codex"))),
        ("/hopgate status\n\n`/hopgate codex` runs bin/hopgate codex", None),
    ] {
        assert_eq!(near_miss(text, &AGENTS, &[], |_| false), expected, "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_slash_summons_exactly_where_a_mention_does(before in crate::markdown(), after in crate::markdown()) {
        let [before, after] = [before, after].map(|text| text.replace("/hopgate", "").replace("@cod", "cod"));
        let with = |form: &str| {
            let all = found(&format!("{before}\n{form} go{after}"));
            Vec::from_iter(all.iter().map(|one| one.replace(form, "FORM")))
        };
        prop_assert_eq!(with("/hopgate codex"), with("@codex"));
    }
}
