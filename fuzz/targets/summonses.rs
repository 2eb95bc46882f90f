//! A comment's text, through the parsers of summonses and commands.
#![no_main]

use hopgate_forge_mirror::{SummonsRules, commands, defuse_closing_words, summonses};

const AGENTS: [&str; 3] = ["a", "a-b", "claude"];

libfuzzer_sys::fuzz_target!(|text: &str| {
    for in_quotes in [false, true] {
        let rules = SummonsRules::new(Some("a-b"), in_quotes);
        let found = summonses(text, &AGENTS, rules);
        for summons in &found {
            assert!(summons.agent != "a-b" && !summons.task.trim().is_empty());
            assert!(text.to_lowercase().contains(&format!("@{}", summons.agent)));
            assert_eq!(found.iter().filter(|other| other.agent == summons.agent).count(), 1);
        }
        if !text.contains("~~~") {
            let fenced = format!("~~~\n{text}\n~~~\n");
            assert!(summonses(&fenced, &AGENTS, rules).is_empty() && commands(&fenced).is_empty());
        }
    }
    commands(text);
    let defused = defuse_closing_words(text);
    assert_eq!(defuse_closing_words(&defused), defused);
});
