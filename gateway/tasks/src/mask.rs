//! Masks configured secrets and well-known token shapes, in whole texts and in streams.

use std::sync::Arc;

use hopgate_ledger::File;
use regex::{Regex, RegexBuilder, escape};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::error::StartError;

const MASK: &str = "[masked]";
/// Masking anything shorter would mangle ordinary text.
const SHORTEST_SECRET: usize = 6;
/// A stream holds back at most this much while it may still be a secret.
const LONGEST_HELD: usize = 16 << 10;

const WORD: &str = "[A-Za-z0-9_-]";
const PLAIN: &str = "[A-Za-z0-9]";
/// As in a JWT, which GitHub's `ghs_APPID_JWT` holds, and in GitLab's routable tokens.
const DOTTED: &str = "[A-Za-z0-9_.-]";
/// A prefix, the characters that follow it, and how many of them at least.
const SHAPES: [(&str, &str, usize); 39] = [
    ("sk-", PLAIN, 32),
    ("sk-admin-", WORD, 24),
    ("sk-ant-", WORD, 24),
    ("sk-or-v1-", WORD, 24),
    ("sk-proj-", WORD, 24),
    ("sk-svcacct-", WORD, 24),
    ("xai-", PLAIN, 24),
    ("AIza", WORD, 30),
    ("AKIA", "[A-Z0-9]", 16),
    ("ghp_", PLAIN, 30),
    ("gho_", PLAIN, 30),
    ("ghs_", DOTTED, 30),
    ("ghu_", PLAIN, 30),
    ("ghr_", PLAIN, 30),
    ("github_pat_", WORD, 30),
    ("glpat-", DOTTED, 20),
    ("glagent-", DOTTED, 20),
    ("glcbt-", DOTTED, 20),
    ("gldt-", DOTTED, 20),
    ("glffct-", DOTTED, 20),
    ("glft-", DOTTED, 20),
    ("glimt-", DOTTED, 20),
    ("gloas-", DOTTED, 20),
    ("glptt-", DOTTED, 20),
    ("glrct-", DOTTED, 20),
    ("glrt-", DOTTED, 20),
    ("glrtr-", DOTTED, 20),
    ("glsoat-", DOTTED, 20),
    ("glwt-", DOTTED, 20),
    ("GR1348941", WORD, 20),
    ("_gitlab_session=", WORD, 32),
    ("whsec_", "[A-Za-z0-9+/=_-]", 24),
    // An OAuth secret of Gitea or Forgejo. Their access tokens look like a commit's id.
    ("gto_", PLAIN, 40),
    ("npm_", PLAIN, 36),
    ("xoxb-", WORD, 20),
    ("xoxp-", WORD, 20),
    ("ya29.", WORD, 30),
    ("eyJhbGci", DOTTED, 40),
    ("PRIVATE KEY-----", r"[A-Za-z0-9+/=\\\r\n]", 60),
];

/// Replaces secrets with `[masked]`. Clones share the compiled patterns.
#[derive(Clone)]
pub struct Masker(Arc<Patterns>);

struct Patterns {
    secrets: Vec<String>,
    whole: Regex,
    /// Matches the end of a text that more text could make, or keep, a token shape.
    unfinished: Regex,
}

impl Patterns {
    fn new(secrets: &[SecretString], earlier: &[String]) -> Result<Self, StartError> {
        let mut secrets: Vec<String> =
            secrets.iter().map(|secret| secret.expose_secret().trim().to_owned()).collect();
        secrets.extend_from_slice(earlier);
        secrets.sort();
        secrets.dedup();
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        // The first alternative that matches wins, and one secret may begin with another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let shapes =
            SHAPES.map(|(prefix, body, least)| format!(r"(?-u:\b){}{body}{{{least},}}", escape(prefix)));
        let whole: Vec<_> = secrets.iter().map(|secret| escape(secret)).chain(shapes).collect();
        let starts = SHAPES.map(|(prefix, body, _)| {
            let parts = (1..prefix.len()).map(|length| escape(prefix.split_at(length).0));
            parts.chain([format!("{}{body}*", escape(prefix))]).collect::<Vec<_>>().join("|")
        });
        // The error would quote the secrets.
        let build = |pattern: String| {
            let built = RegexBuilder::new(&pattern).size_limit(256 << 20).build();
            built.map_err(|_| StartError::Settings("the configured secrets are too long to be masked".into()))
        };
        let unfinished = build(format!(r"(?-u:\b)(?:{})\z", starts.join("|")))?;
        Ok(Self { whole: build(whole.join("|"))?, unfinished, secrets })
    }

    /// Where the part of `text` begins that the next chunk could turn into a secret.
    fn undecided(&self, text: &str, from: usize) -> usize {
        let shape = self.unfinished.find_at(text, from).map(|found| found.start());
        let secret = self.secrets.iter().filter_map(|secret| {
            let earliest = text.len().saturating_sub(secret.len() - 1).max(from);
            (earliest..text.len()).find(|start| text.get(*start..).is_some_and(|end| secret.starts_with(end)))
        });
        secret.chain(shape).min().filter(|start| text.len() - start <= LONGEST_HELD).unwrap_or(text.len())
    }
}

impl Masker {
    /// A masker for these secrets and the well-known token shapes.
    pub fn new(secrets: &[SecretString]) -> Result<Self, StartError> {
        Ok(Self(Arc::new(Patterns::new(secrets, &[])?)))
    }

    /// A masker for these secrets too. A secret that has been replaced stays masked, as it may still be valid.
    pub fn with(&self, more: &[SecretString]) -> Result<Self, StartError> {
        Ok(Self(Arc::new(Patterns::new(more, &self.0.secrets)?)))
    }

    /// Masks a whole text.
    pub fn mask(&self, text: &str) -> String {
        self.0.whole.replace_all(text, MASK).into_owned()
    }

    /// Masks every string in a JSON value.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Masks a text file. A binary file is left as it is, as a mask would break it.
    #[must_use]
    pub fn screen(&self, file: &mut File) -> Screened {
        if !file.content.utf8_chunks().any(|chunk| self.0.whole.is_match(chunk.valid())) {
            return Screened::Whole;
        }
        if is_binary(&file.content) {
            return Screened::Withheld;
        }
        self.mask_file(file);
        Screened::Masked
    }

    /// Masks the stretches of a file that are text. For a file that may be binary, see [`Masker::screen`].
    pub fn mask_file(&self, file: &mut File) {
        let mut masked = Vec::with_capacity(file.content.len());
        for chunk in file.content.utf8_chunks() {
            masked.extend_from_slice(self.0.whole.replace_all(chunk.valid(), MASK).as_bytes());
            masked.extend_from_slice(chunk.invalid());
        }
        file.content = masked;
    }
}

/// What [`Masker::screen`] found in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Screened {
    /// No secret.
    Whole,
    /// A secret in a text, which is now masked.
    Masked,
    /// A secret in a binary file, which must not be stored.
    Withheld,
}

/// Why a file is [`Screened::Withheld`], for the note that says so.
pub const WHY_WITHHELD: &str = "it is binary and holds what looks like a secret, and a mask would break it";

/// PDF and `ar` files can be plain ASCII, and still count their own bytes.
fn is_binary(content: &[u8]) -> bool {
    content.contains(&0)
        || str::from_utf8(content).is_err()
        || content.starts_with(b"%PDF-")
        || content.starts_with(b"!<arch>\n")
}

/// Masks a text that arrives in chunks exactly as if it had come whole.
#[derive(Default)]
pub struct MaskedStream {
    /// The last character that was let out, which decides a word boundary, and then what is held back.
    text: String,
    held_from: usize,
}

impl MaskedStream {
    /// Takes a chunk and returns what is now safe to store.
    pub fn push(&mut self, masker: &Masker, chunk: &str) -> String {
        self.text.push_str(chunk);
        self.release(masker, false)
    }

    /// Returns what was still held back.
    pub fn finish(&mut self, masker: &Masker) -> String {
        self.release(masker, true)
    }

    fn release(&mut self, masker: &Masker, all: bool) -> String {
        let patterns = &masker.0;
        let undecided = |from| if all { self.text.len() } else { patterns.undecided(&self.text, from) };
        let (mut out, mut at) = (String::new(), self.held_from);
        let mut end = undecided(at);
        while let Some(found) = patterns.whole.find_at(&self.text, at).filter(|found| found.start() < end) {
            out.extend([self.text.get(at..found.start()).unwrap_or_default(), MASK]);
            at = found.end();
            if at > end {
                end = undecided(at);
            }
        }
        out.push_str(self.text.get(at..end).unwrap_or_default());
        let context = self.text.floor_char_boundary(end.saturating_sub(1));
        self.text.drain(..context);
        self.held_from = end - context;
        out
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    static MASKER: std::sync::LazyLock<Masker> = std::sync::LazyLock::new(|| {
        Masker::new(&["hunter-two".into(), "hunter-two-b".into(), "pä$$wörd".into(), "x".into()]).unwrap()
    });

    #[test]
    fn secrets_and_shapes_go_and_lookalikes_stay() {
        let key = format!("sk-ant-{}", "a1".repeat(20));
        let text = format!(
            "x hunter-two-b pä$$wörd key={key}. task-{} sk-fading-circle-container-large",
            "a".repeat(30)
        );
        let expected = format!(
            "x [masked] [masked] key=[masked]. task-{} sk-fading-circle-container-large",
            "a".repeat(30)
        );
        assert_eq!(MASKER.mask(&text), expected);
    }

    #[test]
    fn a_text_file_is_masked_and_a_binary_one_is_never_changed() {
        for (content, screened, left) in [
            (&b"a hunter-two"[..], Screened::Masked, Some(&b"a [masked]"[..])),
            (b"\0\xff hunter", Screened::Whole, None),
            (b"name\0\0hunter-two", Screened::Withheld, None),
            (b"\xff hunter-two", Screened::Withheld, None),
            (b"%PDF-1.4 (hunter-two)", Screened::Withheld, None),
        ] {
            let mut file = File::new("", "", content.to_vec());
            assert_eq!((MASKER.screen(&mut file), &*file.content), (screened, left.unwrap_or(content)));
        }
    }

    #[test]
    fn a_replaced_secret_stays_masked() {
        let later = MASKER.with(&["hunter-three".into()]).unwrap();
        assert_eq!(later.mask("hunter-two hunter-three"), "[masked] [masked]");
        assert_eq!(MASKER.mask("hunter-three"), "hunter-three");
    }

    #[test]
    fn ordinary_text_is_not_held_back() {
        assert_eq!(MaskedStream::default().push(&MASKER, "Hello, world"), "Hello, world");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn chunk_boundaries_make_no_difference(
            pieces in prop::collection::vec("hunter-two|-b|hunt|pä\\$\\$wörd|sk-|sk-ant-|ghp_|ghs_1_|glrt|r-|whsec_|\\.01\\.|ta|[a-z0-9]{15}| |é|\n", 0..20),
            size in 1..9usize,
        ) {
            let text: Vec<char> = pieces.concat().chars().collect();
            let mut stream = MaskedStream::default();
            let mut out: String = text.chunks(size).map(|chunk| stream.push(&MASKER, &String::from_iter(chunk))).collect();
            out += &stream.finish(&MASKER);
            prop_assert_eq!(out, MASKER.mask(&pieces.concat()));
        }
    }
}
