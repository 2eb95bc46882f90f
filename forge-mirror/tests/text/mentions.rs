//! Options and near misses.

use hopgate_forge_mirror::{MentionOptions, NearMiss, near_miss};
use proptest::prelude::*;

fn miss(text: &str) -> Option<NearMiss<'static>> {
    near_miss(text, &["claude", "codex", "qa"], &["hopgate"], |name| name == "clyde" || name == "claud")
}

#[test]
fn only_words_that_look_like_a_summons_are_near_misses() {
    for (text, expected) in [
        ("\u{feff}@Cluade fix it\r\n", Some(NearMiss::Misspelled("claude"))),
        ("- @codx fix it", Some(NearMiss::Misspelled("codex"))),
        ("请 @claude修复", Some(NearMiss::MidLine("claude"))),
        ("**@claude** fix it", Some(NearMiss::MidLine("claude"))),
        ("@claude.", Some(NearMiss::NoTask("claude"))),
        ("@HopGate fix", Some(NearMiss::Gateway)),
        ("@claud is a person", None),
        ("@qb is not near a name so short", None),
        ("> @cluade quoted\n\n`@claude`\n\n```\n@codx\n```", None),
        ("me@claude.example uses @claude/sdk, says @cluade", None),
    ] {
        assert_eq!(miss(text), expected, "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn options_count_only_before_the_text_which_stays_whole(text in "[a-z]{1,5} (skill=x|base=y|\\PC|\n){0,20}", base in "[a-z/2]{1,9}") {
        let (mut options, whole) = (MentionOptions::default(), format!("BASE={base}\tmodel=m {text}"));
        prop_assert_eq!(options.take(&whole), text);
        prop_assert_eq!((options.base, options.model.as_deref(), options.skill), (Some(base), Some("m"), None));
    }

    #[test]
    fn nothing_in_a_fence_is_a_near_miss(text in "(@claude|@cluade|@hopgate|[ \n>é]|\\PC){0,20}") {
        miss(&text);
        prop_assert_eq!(miss(&format!("~~~~~~~~\n{text}\n~~~~~~~~")), None);
    }
}
