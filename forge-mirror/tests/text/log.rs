//! The telling part of a CI job's log.

use hopgate_forge_mirror::render::log_excerpt;
use proptest::prelude::*;

#[test]
fn an_early_failure_and_the_end_are_kept_from_a_long_log() {
    let noise =
        |what: &str| (0..5000).map(|n| format!("test {what}::error_{n} ... ok\r\n")).collect::<String>();
    let failure = "2026-01-01T00:00:00.0000000Z \x1b[31merror\x1b[0m: 期待 hun\x1b[1mter2\n10%\r100%\n";
    let log = format!("{}{failure}{}exit 1", noise("a"), noise("b"));

    let excerpt = log_excerpt(&log, 2000, |text| text.replace("hunter2", "[masked]"));
    assert!(excerpt.starts_with("…\n") && excerpt.ends_with("ok\nexit 1\n"), "{excerpt}");
    assert!(excerpt.contains("error_4999 ... ok\nerror: 期待 [masked]\n100%\n"), "{excerpt}");
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn an_excerpt_fits_and_has_no_control_character_or_part_of_a_secret(
        pieces in prop::collection::vec("error|\n|\r|\x1b\\[1m|\x00|é{1,300}| SECRET ", 0..60),
        most in 0..3000_usize,
    ) {
        let excerpt = log_excerpt(&pieces.concat(), most, |text| text.replace("SECRET", "#"));
        prop_assert!(excerpt.len() <= most);
        prop_assert!(!excerpt.contains(|c: char| c == 'S' || c.is_control() && c != '\n'));
    }
}
