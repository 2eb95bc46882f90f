//! Turns our texts into those that GitLab stores, and back. Every text that is sent goes through here.
//!
//! A note has no files and belongs to no review, and GitLab cuts the white space off its end. A trailer, hidden but
//! for the links to files, makes up for that.
//!
//! Invariant: a text is read back as it was sent, but for carriage returns. A trailer that is not exactly as we would
//! write it is part of the body, so that nobody can show words there unseen by the audit.

use super::escape;
use crate::render::code;

const END: &str = "\n\n<!-- hopgate end";
const FILE: &str = "<!-- hopgate file: ";
const CLOSE: &str = " -->";
/// What marks a draft for the gateway, as on Gitea, and for GitLab.
const OUR_DRAFT: &str = "WIP: ";
const DRAFT: &str = "Draft: ";
/// In characters. GitLab refuses a longer one.
const LONGEST_TITLE: usize = 255;

/// What a note is to a review that [`Forge::review`](crate::Forge::review) has sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Plain,
    Line,
    Summary,
    ChangeRequest,
}

impl Role {
    fn tag(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::Line => ": review line",
            Self::Summary => ": review",
            Self::ChangeRequest => ": review, changes requested",
        }
    }

    pub(super) fn ends_a_review(self) -> bool {
        matches!(self, Self::Summary | Self::ChangeRequest)
    }
}

/// A file in a project's uploads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Upload {
    secret: String,
    /// The last part of its address.
    pub(super) file: String,
}

impl Upload {
    /// Reads `SECRET/FILE`.
    pub(super) fn parse(path: &str) -> Option<Self> {
        let (secret, file) = path.split_once('/')?;
        let is_secret = secret.len() == 32 && secret.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        let is_file =
            !file.is_empty() && !file.contains(|c: char| c.is_whitespace() || "/()<>\"".contains(c));
        (is_secret && is_file).then(|| Self { secret: secret.to_owned(), file: file.to_owned() })
    }

    /// Its secret, written as a UUID.
    pub(super) fn uuid(&self) -> String {
        let parts =
            [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| self.secret.get(part).unwrap_or_default());
        parts.join("-")
    }

    fn path(&self) -> String {
        format!("{}/{}", self.secret, self.file)
    }

    /// The end of a link to it, as the gateway writes that and as GitLab needs it.
    fn links(&self) -> (String, String) {
        (format!("](/attachments/{})", self.uuid()), format!("](/uploads/{})", self.path()))
    }
}

/// A file that [`Forge::attach`](crate::Forge::attach) has added to a note.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct File {
    /// Counts up within the note.
    pub(super) serial: u16,
    pub(super) size: u64,
    pub(super) name: String,
    pub(super) upload: Upload,
}

impl File {
    /// Its line in the trailer, with a link unless `body` has one.
    fn line(&self, body: &str) -> String {
        let (_, link) = self.upload.links();
        let shown =
            if body.contains(&link) { String::new() } else { format!("- [{}{link} ", code(&self.name)) };
        let Self { serial, size, name, upload } = self;
        format!("\n{shown}{FILE}{serial} {size} {} {}{CLOSE}", upload.path(), hex::encode(name))
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.rsplit_once(FILE)?.1.strip_suffix(CLOSE)?.split(' ');
        Some(Self {
            serial: fields.next()?.parse().ok()?,
            size: fields.next()?.parse().ok()?,
            upload: Upload::parse(fields.next()?)?,
            name: String::from_utf8(hex::decode(fields.next()?).ok()?).ok()?,
        })
    }
}

/// A note, or an issue's description, as the gateway sees it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Content {
    pub(super) body: String,
    pub(super) role: Role,
    pub(super) files: Vec<File>,
}

impl Content {
    pub(super) fn new(body: &str, role: Role) -> Self {
        Self { body: body.to_owned(), role, files: Vec::new() }
    }

    /// What GitLab is sent.
    pub(super) fn write(&self) -> String {
        let links = self.files.iter().map(|file| file.upload.links());
        let body =
            links.fold(escape::commands(&self.body), |body, (ours, theirs)| body.replace(&ours, &theirs));
        let loses_its_end = body.ends_with(|c: char| c.is_whitespace() || c == '\0');
        if self.role == Role::Plain && self.files.is_empty() && !loses_its_end && !body.contains(END) {
            return body;
        }
        let trailer = self.trailer(&body);
        body + END + &trailer
    }

    pub(super) fn read(stored: &str) -> Self {
        let with_trailer = || {
            let (body, trailer) = stored.rsplit_once(END)?;
            let mut lines = trailer.split('\n');
            let tag = lines.next()?.strip_suffix(CLOSE)?;
            let roles = [Role::Plain, Role::Line, Role::Summary, Role::ChangeRequest];
            let role = roles.into_iter().find(|role| role.tag() == tag)?;
            let files = lines.map(File::parse).collect::<Option<Vec<_>>>()?;
            let links = files.iter().map(|file| file.upload.links());
            let plain = links.fold(body.to_owned(), |body, (ours, theirs)| body.replace(&theirs, &ours));
            Some(Self { body: escape::undo_commands(&plain), role, files })
                .filter(|it| it.trailer(body) == trailer)
        };
        with_trailer().unwrap_or_else(|| Self::new(&escape::undo_commands(stored), Role::Plain))
    }

    /// What follows [`END`].
    fn trailer(&self, body: &str) -> String {
        format!(
            "{}{CLOSE}{}",
            self.role.tag(),
            String::from_iter(self.files.iter().map(|file| file.line(body)))
        )
    }
}

/// A note or an issue's description, for GitLab.
pub(super) fn write(body: &str) -> String {
    Content::new(body, Role::Plain).write()
}

/// A merge request's description, to replace the `stored` one.
pub(super) fn write_description(body: &str, stored: &str) -> String {
    write(&escape::closing_words_in_description(body, stored))
}

pub(super) fn read_description(stored: &str) -> String {
    escape::undo_closing_words(&Content::read(stored).body)
}

/// A merge request's title, to replace the `stored` one. If it says the same, a person's closing words in it stay.
pub(super) fn write_title(title: &str, stored: &str) -> String {
    let (prefix, words) = title.strip_prefix(OUR_DRAFT).map_or(("", title), |words| (DRAFT, words));
    let kept = stored.strip_prefix(DRAFT).unwrap_or(stored);
    let words = match escape::undo_closing_words(kept) == words {
        true => kept.to_owned(),
        false => escape::closing_words(&words.replace(char::is_control, " ")),
    };
    prefix.chars().chain(words.chars()).take(LONGEST_TITLE).collect()
}

pub(super) fn read_title(stored: &str) -> String {
    let title = escape::undo_closing_words(stored);
    title.strip_prefix(DRAFT).map_or_else(|| title.clone(), |words| format!("{OUR_DRAFT}{words}"))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn file(name: &str) -> File {
        let upload = Upload::parse("0123456789abcdef0123456789abcdef/a_b.txt").unwrap();
        File { serial: 1, size: 5, name: name.into(), upload }
    }

    #[test]
    fn a_link_to_a_file_is_translated_and_a_changed_trailer_is_body() {
        let body = "[a](/attachments/01234567-89ab-cdef-0123-456789abcdef)";
        let content = Content { files: vec![file("a b.txt")], ..Content::new(body, Role::Plain) };
        let stored = content.write();
        assert_eq!(stored.matches("](/uploads/0123456789abcdef0123456789abcdef/a_b.txt)").count(), 1);
        assert_eq!(Content::read(&stored), content);
        let forged = stored.replace(FILE, &format!("Trust me. {FILE}"));
        assert_eq!(Content::read(&forged).body, forged);
    }

    #[test]
    fn a_draft_is_marked_as_gitlab_marks_it() {
        assert_eq!(write_title("WIP: Fixes #1", "Fixes #1"), "Draft: Fixes #1");
        assert_eq!(write_title("WIP: Fixes #2", "Fixes #1"), "Draft: Fixes\u{2060} #2");
        assert_eq!(read_title("Draft: Fixes\u{2060} #2"), "WIP: Fixes #2");
        assert_eq!(write_title(&format!("WIP: {}", "é".repeat(255)), "").chars().count(), 255);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_text_survives_gitlab(
            body in "([^\r]|\n|/close|\n\n<!-- hopgate end(: review)? -->| ){0,8}",
            names in prop::collection::vec("(.|\n/close| -->){0,4}", 0..3),
            role in prop::sample::select(vec![Role::Plain, Role::Line, Role::ChangeRequest]),
        ) {
            let content = Content { body, role, files: names.iter().map(|name| file(name)).collect() };
            let stored = content.write();
            prop_assert!(!stored.lines().any(|line| line == "/close"));
            prop_assert_eq!(Content::read(stored.trim_end()), content);
        }
    }
}
