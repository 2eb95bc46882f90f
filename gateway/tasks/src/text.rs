//! Small helpers for other people's text.

use sha2::{Digest, Sha256};

/// The start of `text`, at most `most` bytes of it, with a mark where it was cut.
pub fn cut(text: &str, most: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(most));
    if rest.is_empty() { kept.into() } else { format!("{kept}…") }
}

/// Like [`cut`], and on one line with no control characters.
pub fn line(text: &str, most: usize) -> String {
    cut(text.trim(), most).replace(char::is_control, " ")
}

/// `text` as a Markdown quote, in which it cannot pass for the words around it.
pub fn quote(text: &str) -> String {
    text.trim().lines().flat_map(|line| line.split('\r')).map(|line| format!("> {line}\n")).collect()
}

/// SHA-256 of several fields, each with its length so that their borders count.
pub fn digest<T: AsRef<[u8]>>(fields: impl IntoIterator<Item = T>) -> String {
    let mut hash = Sha256::new();
    for field in fields {
        hash.update((field.as_ref().len() as u64).to_be_bytes());
        hash.update(field);
    }
    hex::encode(hash.finalize())
}
