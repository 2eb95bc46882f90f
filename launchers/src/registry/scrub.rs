//! Takes credentials out of a registry's answer, which may quote the request.
//!
//! Each becomes as many `*` as it had bytes, so `Content-Length` stays true and the answer can stream.

use bytes::Bytes;
use regex::bytes::Regex;
use secrecy::{ExposeSecret, SecretString};

/// Anything shorter turns up in packages by chance.
const SHORTEST_SECRET: usize = 6;
/// The most bytes that one byte of a secret is spelled with.
const LONGEST_ESCAPE: usize = 8;

/// Follows one answer. Clone a fresh one for each.
#[derive(Clone)]
pub(crate) struct Scrubber {
    pattern: Option<Regex>,
    /// No match is longer.
    window: usize,
    /// The end of what has come, which may be the start of a secret.
    held: Vec<u8>,
    pub(crate) found_any: bool,
}

impl Scrubber {
    /// `None` if the secrets are too long to search for.
    pub(crate) fn new(secrets: &[SecretString]) -> Option<Self> {
        let secrets = secrets.iter().map(ExposeSecret::expose_secret);
        let mut secrets = Vec::from_iter(secrets.filter(|secret| secret.len() >= SHORTEST_SECRET));
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let patterns =
            Vec::from_iter(secrets.iter().map(|secret| String::from_iter(secret.bytes().map(spellings))));
        let pattern = match patterns.as_slice() {
            [] => None,
            _ => Some(Regex::new(&format!("(?-u){}", patterns.join("|"))).ok()?),
        };
        let window = secrets.first().map_or(0, |longest| longest.len() * LONGEST_ESCAPE);
        Some(Self { pattern, window, held: Vec::new(), found_any: false })
    }

    /// Masks a text that is complete.
    pub(crate) fn mask(&mut self, bytes: &mut [u8]) {
        let found = self.pattern.iter().flat_map(|pattern| pattern.find_iter(bytes));
        for range in Vec::from_iter(found.map(|found| found.range())) {
            bytes.get_mut(range).unwrap_or_default().fill(b'*');
            self.found_any = true;
        }
    }

    /// Takes the next piece, and gives what is safe to send.
    pub(crate) fn feed(&mut self, piece: &[u8]) -> Bytes {
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(piece);
        self.mask(&mut bytes);
        self.held = bytes.split_off(bytes.len().saturating_sub(self.window));
        bytes.into()
    }

    /// What was still held back when the answer ended.
    pub(crate) fn finish(self) -> Bytes {
        self.held.into()
    }
}

/// A pattern for the byte as itself, and as an address, JSON or HTML escapes it.
fn spellings(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() {
        return char::from(byte).into();
    }
    format!(r"(?i:&#?[a-z0-9]{{2,5}};|%{byte:02x}|\\u00{byte:02x}|\\?\x{byte:02x})")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn scrub(secret: &str, text: &str, piece: usize) -> String {
        let mut scrubber = Scrubber::new(&[secret.into()]).unwrap();
        let mut out = Vec::from_iter(text.as_bytes().chunks(piece).flat_map(|piece| scrubber.feed(piece)));
        out.extend(scrubber.finish());
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_secret_is_found_however_it_is_escaped() {
        for quoted in ["ab/c&dé1", r"ab\/c\u0026dé1", "ab%2Fc%26d%c3%a91", "ab&#x2F;c&amp;dé1"] {
            assert_eq!(
                scrub("ab/c&dé1", &format!("<{quoted}>"), 1),
                format!("<{}>", "*".repeat(quoted.len()))
            );
        }
    }

    #[test]
    fn a_very_long_token_is_found_and_a_very_short_one_is_left() {
        let long = "eyJh-b_G.".repeat(500);
        assert_eq!(scrub(&long, &long, 1000), "*".repeat(long.len()));
        assert_eq!(scrub("pass", "passed", 2), "passed");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_the_secret_goes_wherever_the_pieces_end(text in "(tok-en1|tok|-en|1|x| ){0,60}", piece in 1..90usize) {
            prop_assert_eq!(scrub("tok-en1", &text, piece), text.replace("tok-en1", "*******"));
        }
    }
}
