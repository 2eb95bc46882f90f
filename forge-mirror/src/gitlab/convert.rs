//! Turns GitLab's issues and notes into those of [`crate::model`].
//!
//! Times are rounded down to the second, which is all that some webhooks have.

use chrono::SubsecRound;
use hopgate_refs::{ItemKind, RepoId, RepoRef};

use super::{
    client::GitLab,
    text::{self, Content, Upload},
    types::{Item, Note},
};
use crate::{
    model::{Attachment, Comment, Issue, IssueState, ReviewComment},
    prose::Layout,
};

/// How a link to an upload of the text's own project starts.
const LINKS: [&str; 3] = ["](/uploads/", "src=\"/uploads/", "href=\"/uploads/"];
/// The serials of files that are only linked start here, above those of the attached ones.
pub(super) const FIRST_LINKED: u16 = 1 << 15;
const MOST_LINKED: usize = 200;

pub(super) fn issue(gitlab: &GitLab, repo: &RepoRef, kind: ItemKind, item: Item) -> Issue {
    let content = Content::read(&item.description);
    let assets = assets(gitlab, repo, 0, &content);
    let (title, body) = match kind {
        ItemKind::Issue => (item.title, content.body),
        ItemKind::Pull => (text::read_title(&item.title), text::read_description(&item.description)),
    };
    Issue {
        item: repo.item(kind, item.iid),
        repo_id: Some(RepoId(item.project_id)),
        title,
        body,
        user: item.author.user(),
        state: if is_open(&item.state) { IssueState::Open } else { IssueState::Closed },
        url: item.web_url,
        created_at: item.created_at.trunc_subsecs(0),
        updated_at: item.updated_at.trunc_subsecs(0),
        assets,
        branch: None,
        is_draft: item.draft,
    }
}

/// A merge request is locked while it is being merged.
pub(super) fn is_open(state: &str) -> bool {
    matches!(state, "opened" | "locked")
}

pub(super) fn comment(gitlab: &GitLab, repo: &RepoRef, note: &Note) -> Comment {
    let content = Content::read(&note.body);
    Comment {
        id: note.id,
        user: note.author.user(),
        assets: assets(gitlab, repo, note.id, &content),
        body: content.body,
        created_at: note.created_at.trunc_subsecs(0),
        updated_at: note.updated_at.trunc_subsecs(0),
    }
}

/// `None` unless the note is on a line.
pub(super) fn line_comment(note: &Note) -> Option<ReviewComment> {
    let (path, line) = note.place()?;
    Some(ReviewComment {
        id: note.id,
        user: note.author.user(),
        body: Content::read(&note.body).body,
        path,
        line,
        created_at: note.created_at.trunc_subsecs(0),
        updated_at: note.updated_at.trunc_subsecs(0),
    })
}

/// `note` is 0 for a description.
pub(super) fn attachment_id(note: u64, serial: u16) -> u64 {
    (note << u16::BITS) | u64::from(serial)
}

/// The files that were attached to a text, then those that it links to, whose size is not known.
fn assets(gitlab: &GitLab, repo: &RepoRef, note: u64, content: &Content) -> Vec<Attachment> {
    let attached = content.files.iter().map(|it| (it.serial, it.name.clone(), it.size, it.upload.clone()));
    let linked = (FIRST_LINKED..).zip(linked_uploads(&content.body));
    let linked = linked.map(|(serial, upload)| (serial, decoded(&upload.file), 0, upload));
    let asset = |(serial, name, size, upload): (u16, String, u64, Upload)| {
        gitlab.server.uploads.insert(upload.uuid(), (repo.clone(), decoded(&upload.file)));
        Attachment { name, id: attachment_id(note, serial), uuid: upload.uuid(), size }
    };
    attached.chain(linked).map(asset).collect()
}

fn decoded(file: &str) -> String {
    percent_encoding::percent_decode_str(file).decode_utf8_lossy().into_owned()
}

/// A link in a quote or in code does not count: a reply copies a stranger's links too.
fn linked_uploads(body: &str) -> Vec<Upload> {
    let mut found = Vec::new();
    if !body.contains("/uploads/") {
        return found;
    }
    let (layout, mut offset, mut in_fence, mut in_quote) = (Layout::of(body), 0, false, false);
    for line in body.split_inclusive('\n') {
        in_fence ^= line.trim() == ">>>";
        // A quote goes on to the end of its paragraph.
        in_quote = line.trim() != ">>>"
            && !line.trim().is_empty()
            && (in_quote || line.trim_start().starts_with('>'));
        for (at, start) in LINKS.iter().flat_map(|start| line.match_indices(*start)) {
            if in_fence || in_quote || layout.is_code(offset + at) || found.len() >= MOST_LINKED {
                continue;
            }
            let rest = line.split_at(at + start.len()).1;
            let upload = rest.split([')', '"', ' ']).next().and_then(Upload::parse);
            found.extend(upload.filter(|upload| !found.contains(upload)));
        }
        offset += line.len();
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_link_in_the_authors_own_words_is_a_file() {
        let text = "![a](/uploads/ID/a.png){width=9} [a](/uploads/ID/a.png)\n> [b](/uploads/ID/b)\n[c](/uploads/ID/c)\n\n\
                    >>>\n[d](/uploads/ID/d)\n>>>\n`[e](/uploads/ID/e)` [f](/uploads/../f) <img src=\"/uploads/ID/%C3%A9\">";
        let found = linked_uploads(&text.replace("ID", &"0".repeat(32)));
        assert_eq!(Vec::from_iter(found.iter().map(|upload| decoded(&upload.file))), ["a.png", "é"]);
    }
}
