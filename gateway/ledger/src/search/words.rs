//! Splits text into the terms by which it is found.
//!
//! The databases' own parsers differ from each other, and neither splits Chinese. So both are given finished terms.
//! The index stores them: a change here needs a migration that puts all tasks into the backlog.
//!
//! Invariant: a term has only letters, digits and marks, so it is never an operator in either database.

use std::collections::BTreeSet;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

pub(super) type Terms = BTreeSet<String>;

/// A longer word counts by its beginning.
const MAX_WORD_CHARS: usize = 64;
/// The article, alone and with the prepositions that are written as one word with it.
const ARABIC_ARTICLES: [&str; 6] = ["ال", "لل", "وال", "بال", "فال", "كال"];

/// The terms of a request or an answer.
pub(super) fn of_text(text: &str) -> Terms {
    split(text, true)
}

/// The terms that a text must have to match this query.
pub(super) fn of_query(query: &str) -> Terms {
    split(query, false)
}

/// Scripts without spaces give each pair of neighbours. A text also gives each character, for queries of just one.
fn split(text: &str, with_singles: bool) -> Terms {
    let (folded, mut terms) = (fold(text), Terms::new());
    let words = folded.split(|c| !is_in_word(*c));
    for run in words.flat_map(|word| word.chunk_by(|one, next| is_unspaced(*one) == is_unspaced(*next))) {
        if run.first().is_some_and(|c| is_unspaced(*c)) {
            terms.extend(run.windows(2).map(String::from_iter));
            terms.extend(run.iter().filter(|_| with_singles || run.len() == 1).map(char::to_string));
        } else {
            terms.insert(without_article(String::from_iter(run.iter().take(MAX_WORD_CHARS))));
        }
    }
    terms
}

/// Takes away case, accents, and the differences between forms of one letter.
fn fold(text: &str) -> Vec<char> {
    if text.is_ascii() {
        return text.chars().map(|c| c.to_ascii_lowercase()).collect();
    }
    // Symbols go first, or `™` would become letters of the word before it.
    let words = text.chars().map(|c| if is_in_word(c) || is_ignored(c) { c } else { ' ' });
    let letters = words.nfkd().filter(|c| !is_ignored(*c));
    // The way through upper case joins `ß` with `ss`, and `ς` with `σ`.
    let lower =
        letters.flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    let mut folded = Vec::new();
    for c in lower.nfc() {
        match c {
            'æ' => folded.extend(['a', 'e']),
            'œ' => folded.extend(['o', 'e']),
            'ø' => folded.push('o'),
            'ł' => folded.push('l'),
            'đ' => folded.push('d'),
            'ى' | 'ی' => folded.push('ي'),
            'ک' => folded.push('ك'),
            'ة' => folded.push('ه'),
            _ => folded.push(c),
        }
    }
    folded
}

fn without_article(word: String) -> String {
    let mut stem = word.as_str();
    // A word may itself begin like the article, so all are taken off, with or without a real one in front.
    while let Some(rest) = ARABIC_ARTICLES.iter().find_map(|article| stem.strip_prefix(article))
        && rest.chars().count() >= 2
    {
        stem = rest;
    }
    if stem.len() == word.len() { word } else { stem.into() }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c))
}

/// Marks that writers may leave out, and invisible characters. The vowel signs of Indic scripts and Thai are neither.
fn is_ignored(c: char) -> bool {
    match c {
        // Accents, and variation selectors.
        '\u{300}'..='\u{36f}'
        | '\u{1dc0}'..='\u{1dff}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{e0100}'..='\u{e01ef}' => true,
        // The soft hyphen, the Arabic filler, joiners and marks of direction.
        '\u{ad}' | '\u{640}' | '\u{200c}'..='\u{200f}' | '\u{2060}' => true,
        // Hebrew and Arabic vowels.
        '\u{590}'..='\u{6ff}' => is_combining_mark(c),
        _ => false,
    }
}

/// Thai, Lao, Burmese, Khmer, Japanese, Chinese, and Korean, which joins particles to its words.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}'..='\u{31ff}'
        | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn finds(query: &str, text: &str) -> bool {
        let wanted = of_query(query);
        !wanted.is_empty() && wanted.is_subset(&of_text(text))
    }

    #[test]
    fn a_word_is_found_however_it_is_written() {
        for (query, text) in [
            ("LOGIN handler", "fix `src/login_handler.rs`\r\n"),
            ("cafe", "\u{feff}Cafe\u{301}"),
            ("CAFÉ", "cafe"),
            ("strasse", "STRAẞE"),
            ("istanbul lodz", "İSTANBUL, Łódź"),
            ("οδος", "ΟΔΌΣ"),
            ("елка", "Ёлка"),
            ("acme", "Acme™"),
            ("api", "修复ＡＰＩ错误"),
            ("خطا", "أصلح الخَطَأ"),
            ("التزام", "الالتزام"),
            ("登录", "请修复登录页面"),
            ("录", "请修复登录页面"),
            ("ログイン", "ﾛｸﾞｲﾝを直して"),
            ("로그인", "로그인을 고쳐"),
            ("ระบบ", "เข้าสู่ระบบไม่ได้"),
        ] {
            assert!(finds(query, text), "{query} in {text}");
        }
    }

    #[test]
    fn another_word_is_not() {
        for (query, text) in [("log", "login"), ("录登", "登录"), ("カス", "ガス"), ("कम", "काम"), ("*", "*")]
        {
            assert!(!finds(query, text), "{query} in {text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_finds_itself_and_gives_only_plain_terms(chars in prop::collection::vec(any::<char>(), 0..100)) {
            let text = String::from_iter(chars);
            let terms = of_text(&format!("before {text} after"));
            prop_assert!(of_query(&text).is_subset(&terms));
            for term in terms {
                prop_assert!((1..=MAX_WORD_CHARS).contains(&term.chars().count()));
                prop_assert!(term.chars().all(|c| c.is_ascii_alphanumeric() || (!c.is_ascii() && c != '§')));
            }
        }
    }
}
