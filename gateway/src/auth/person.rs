//! What a provider said about a person who signed in, as the gateway's session token carries it.
//!
//! The token holds groups and roles, not a client, so each request is mapped by the config of its own moment.

use serde::{Deserialize, Serialize};

/// The `typ` and `aud` of a session token. No other token that the gateway signs has either.
pub(super) const SESSION: &str = "hopgate-session";
const LONGEST_NAME: usize = 64;
/// The token travels in a header, of which proxies often take only 8 KiB.
const MEMBERSHIPS_SIZE: usize = 1200;

#[derive(Serialize, Deserialize)]
pub(super) struct Person {
    /// The `url` of the issuer, and the `client_id` there, that the person signed in with.
    pub(super) issuer: String,
    pub(super) application: String,
    pub(super) subject: String,
    pub(super) name: String,
    pub(super) groups: Vec<String>,
    pub(super) roles: Vec<String>,
    /// The gateway's scopes that the provider granted, if any were asked for or named.
    pub(super) scopes: Option<Vec<String>>,
    /// In seconds since 1970.
    pub(super) since: u64,
}

/// A name that can stand in a comment, a prompt or the audit. People often choose their own, so it keeps no
/// markup, no hidden characters, and no brackets that could pass for the id that follows it.
pub(super) fn plain_name(claimed: &str) -> String {
    let is_hidden = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
            || matches!(letter, '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    let is_markup = |letter: char| letter.is_ascii_punctuation() && !".-_@'+,".contains(letter);
    let words =
        claimed.split(|letter: char| letter.is_whitespace() || is_hidden(letter) || is_markup(letter));
    // A leading `@` would mention an account or an agent.
    let words = words.map(|word| word.trim_start_matches('@')).filter(|word| !word.is_empty());
    let name: String = Vec::from_iter(words).join(" ").chars().take(LONGEST_NAME).collect();
    name.trim_end().to_owned()
}

/// As many of a person's groups or roles as fit a token: first those in `wanted`, in its order, so that the one
/// that decides the client is never left out.
pub(super) fn memberships<'a>(held: impl Iterator<Item = &'a str>, wanted: &[&str]) -> Vec<String> {
    let rank = |held: &str| wanted.iter().position(|one| is_same_group(one, held)).unwrap_or(usize::MAX);
    let ranked = std::collections::BTreeSet::from_iter(held.map(|held| (rank(held), held)));
    let mut size = 0;
    let kept = ranked.into_iter().enumerate().take_while(|(index, (rank, held))| {
        size += held.len() + r#""","#.len();
        size <= MEMBERSHIPS_SIZE || (*index == 0 && *rank != usize::MAX)
    });
    kept.map(|(_, (_, held))| held.to_owned()).collect()
}

/// Keycloak puts a `/` before a group.
pub(super) fn is_same_group(one: &str, other: &str) -> bool {
    one.trim_start_matches('/') == other.trim_start_matches('/')
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_name_keeps_its_script_and_loses_its_markup() {
        for name in ["alice@example.com", "Siobhán O'Neill", "山田 太郎", "लक्ष्मी"] {
            assert_eq!(plain_name(name), name);
        }
        assert_eq!(plain_name("@bob (admin)\r\n/close `x`\u{202e}"), "bob admin close x");
    }

    #[test]
    fn the_group_that_decides_is_kept_among_thousands() {
        let held = Vec::from_iter((0..5000).map(|number| format!("/team-{number}")));
        let kept = memberships(held.iter().map(String::as_str), &["absent", "team-4999", "team-7"]);
        assert_eq!(kept[..2], ["/team-4999", "/team-7"]);
        assert!(serde_json::to_string(&kept).unwrap().len() <= MEMBERSHIPS_SIZE + 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_name_becomes_one_short_plain_line(claimed in "(?s).{0,200}") {
            let name = plain_name(&claimed);
            prop_assert!(name.chars().count() <= LONGEST_NAME);
            prop_assert!(!name.contains(['\n', '\r', '(', ')', '`', '<', '[']) && !name.starts_with('@'));
            prop_assert_eq!(plain_name(&name), name);
        }
    }
}
