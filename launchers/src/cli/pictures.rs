//! Picks the pictures that go with a prompt, and puts them in the form that each CLI takes.
//!
//! A model's server refuses a whole request over one bad picture, and the session would send it again with
//! every later one. So a file must look like what its name says, and stay within every vendor's limits.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::folder;
use crate::{Turn, readers::Report};

const MOST_PICTURES: usize = 10;
/// 5 MB as Base64.
const LARGEST_PICTURE: usize = 3_750_000;
const LARGEST_SUM: usize = 12_000_000;
const LONGEST_SIDE: u32 = 8000;

pub(super) struct Picture {
    /// As the CLI sees it.
    pub(super) path: String,
    pub(super) media_type: &'static str,
    pub(super) base64: String,
}

/// The last of a turn's pictures that fit, in their order. `input` is where the CLI sees them.
pub(super) fn of(turn: &Turn, input: Option<&Path>, report: &Report) -> Vec<Picture> {
    let Some((folder, input)) = turn.input.as_ref().zip(input) else { return Vec::new() };
    let (mut pictures, mut room) = (Vec::new(), LARGEST_SUM);
    for name in turn.pictures.iter().rev() {
        let Some(media_type) = type_by_name(name) else { continue };
        let bytes = folder::read(folder, Path::new(name), LARGEST_PICTURE as u64 + 1).unwrap_or_default();
        let obstacle = if type_by_content(&bytes) != Some(media_type) {
            "it is not the kind of picture that its name says"
        } else if bytes.len() > LARGEST_PICTURE || is_too_long(&bytes) {
            "it is larger than 3.75 MB or 8,000 pixels"
        } else if pictures.len() == MOST_PICTURES || bytes.len() > room {
            "a prompt takes 10 pictures and 12 MB"
        } else if name.contains(',') {
            "a CLI may split its name at the comma"
        } else {
            room -= bytes.len();
            let path = input.join(name).to_string_lossy().into_owned();
            pictures.insert(0, Picture { path, media_type, base64: STANDARD.encode(bytes) });
            continue;
        };
        report.note(&format!("`{name}` is in /input, but does not go with the prompt: {obstacle}."));
    }
    pictures
}

fn type_by_name(name: &str) -> Option<&'static str> {
    Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        _ => return None,
    })
}

fn type_by_content(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return None,
    })
}

/// A screenshot of a whole page is a PNG that is small in bytes, and very long.
fn is_too_long(bytes: &[u8]) -> bool {
    let side = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    bytes.get(12..16) == Some(b"IHDR") && side(16).max(side(20)) > Some(LONGEST_SIDE)
}

/// A line of Claude Code's `--input-format=stream-json`.
pub(super) fn claude_message(prompt: &str, pictures: &[Picture]) -> String {
    let block = |picture: &Picture| json!({"type": "image", "source": {"type": "base64", "media_type": picture.media_type, "data": picture.base64}});
    let content =
        Value::from_iter(pictures.iter().map(block).chain([json!({"type": "text", "text": prompt})]));
    format!("{}\n", json!({"type": "user", "message": {"role": "user", "content": content}}))
}

/// The prompt as the content blocks of ACP, which Grok reads from a file.
pub(super) fn content_blocks(prompt: &str, pictures: &[Picture]) -> String {
    let block =
        |picture: &Picture| json!({"type": "image", "mimeType": picture.media_type, "data": picture.base64});
    Value::from_iter([json!({"type": "text", "text": prompt})].into_iter().chain(pictures.iter().map(block)))
        .to_string()
}

/// The prompt behind an `@PATH` for each picture.
pub(super) fn with_mentions(prompt: &str, pictures: &[Picture]) -> String {
    let mut text = String::from("Pictures:");
    for picture in pictures {
        text.push_str(" @");
        for c in picture.path.chars() {
            text.extend((c.is_ascii() && !c.is_alphanumeric() && !"/._-".contains(c)).then_some('\\'));
            text.push(c);
        }
    }
    format!("{text}\n\n{prompt}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_model_would_take_goes_with_the_prompt() {
        let png =
            |height: u32| [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", &height.to_be_bytes()[..]].concat();
        let mut files = vec![
            ("notes.txt".to_owned(), png(1)),
            ("text.png".into(), b"text".to_vec()),
            ("png.jpg".into(), png(1)),
            ("page.png".into(), png(8001)),
            ("heavy.png".into(), [png(1), vec![0; LARGEST_PICTURE]].concat()),
        ];
        files.splice(0..0, (0..12).map(|number| (format!("{number}.PNG"), png(8000))));
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
        let pictures = files.into_iter().map(|(name, _)| name).collect();
        let turn = Turn { input: Some(folder.path().into()), pictures, ..Turn::default() };

        let (report, notes) = Report::new(None);
        let paths = Vec::from_iter(
            of(&turn, Some(Path::new("/input")), &report).into_iter().map(|picture| picture.path),
        );
        assert_eq!(paths, Vec::from_iter((2..12).map(|number| format!("/input/{number}.PNG"))));
        assert_eq!(notes.len(), 6);
    }
}
