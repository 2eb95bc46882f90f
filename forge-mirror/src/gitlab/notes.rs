//! Comments and their files.
//!
//! Invariant: an internal note is never returned. A download's address is made here, in the project of the text that
//! had the link.

use hopgate_refs::ItemRef;
use reqwest::{Method, multipart};
use serde::Deserialize;
use serde_json::json;

use super::{
    client::{GitLab, Result},
    convert::{self, FIRST_LINKED},
    issues,
    route::Route,
    text::{self, Content, File, Role, Upload},
    types::Note,
};
use crate::{
    error::ForgeError,
    http::{self, read_up_to},
    model::Comment,
};

pub(super) fn route(item: &ItemRef) -> Route {
    Route::item(item).path("notes")
}

/// All notes, GitLab's own too, oldest first.
pub(super) async fn all(gitlab: &GitLab, item: &ItemRef) -> Result<Vec<Note>> {
    let mut notes: Vec<Note> = gitlab.list(route(item).oldest_first()).await?;
    notes.retain(|note| !note.is_internal());
    notes.sort_by_key(|note| note.id);
    notes.dedup_by_key(|note| note.id);
    Ok(notes)
}

pub(super) async fn get(gitlab: &GitLab, item: &ItemRef, id: u64) -> Result<Note> {
    let note: Note = gitlab.get(route(item).name(id)).await?;
    if note.is_internal() { Err(ForgeError::NotFound) } else { Ok(note) }
}

/// Whether somebody wrote it, neither on a line nor as a review.
pub(super) fn is_comment(note: &Note) -> bool {
    !note.system && note.place().is_none() && Content::read(&note.body).role == Role::Plain
}

pub(super) fn comments_among(gitlab: &GitLab, item: &ItemRef, notes: &[Note]) -> Vec<Comment> {
    notes
        .iter()
        .filter(|note| is_comment(note))
        .map(|note| convert::comment(gitlab, &item.repo, note))
        .collect()
}

pub(super) async fn comments(gitlab: &GitLab, item: &ItemRef) -> Result<Vec<Comment>> {
    let notes = all(gitlab, item).await?;
    // A note does not say that its issue has become confidential.
    if !item.is_pull() {
        issues::get(gitlab, item).await?;
    }
    Ok(comments_among(gitlab, item, &notes))
}

pub(super) async fn add(gitlab: &GitLab, item: &ItemRef, body: &str) -> Result<Comment> {
    let note = gitlab.post(route(item), json!({ "body": text::write(body) })).await?;
    Ok(convert::comment(gitlab, &item.repo, &note))
}

/// Changes a note, and keeps what `change` leaves alone.
async fn update(
    gitlab: &GitLab,
    item: &ItemRef,
    id: u64,
    change: impl FnOnce(&mut Content) -> Result<()>,
) -> Result<Comment> {
    let mut note = get(gitlab, item, id).await?;
    let mut content = Content::read(&note.body);
    change(&mut content)?;
    let body = content.write();
    if body != note.body {
        note = gitlab.put(route(item).name(id), json!({ "body": body })).await?;
    }
    Ok(convert::comment(gitlab, &item.repo, &note))
}

pub(super) async fn edit(gitlab: &GitLab, item: &ItemRef, id: u64, body: &str) -> Result<Comment> {
    let replace = |content: &mut Content| {
        body.clone_into(&mut content.body);
        Ok(())
    };
    update(gitlab, item, id, replace).await
}

pub(super) async fn attach(gitlab: &GitLab, item: &ItemRef, id: u64, name: &str, bytes: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Uploaded {
        url: String,
    }
    let form = || {
        multipart::Form::new().part("file", multipart::Part::bytes(bytes.to_vec()).file_name(name.to_owned()))
    };
    let uploads = Route::repo(&item.repo).path("uploads");
    let Uploaded { url } =
        http::json(gitlab.call(Method::POST, &uploads, |request| request.multipart(form())).await?).await?;
    let upload = url.split_once("/uploads/").and_then(|(_, path)| Upload::parse(path));
    let upload = upload.ok_or_else(|| ForgeError::Malformed("an upload has no address".into()))?;
    let add = |content: &mut Content| {
        let last = content.files.iter().map(|file| file.serial).max().unwrap_or(0);
        let serial = last.saturating_add(1).min(FIRST_LINKED - 1);
        content.files.push(File { serial, size: bytes.len() as u64, name: name.to_owned(), upload });
        Ok(())
    };
    update(gitlab, item, id, add).await.map(drop)
}

/// Takes the file off the note. Only a maintainer could delete the upload itself.
pub(super) async fn detach(gitlab: &GitLab, item: &ItemRef, id: u64, attachment: u64) -> Result<()> {
    let remove = |content: &mut Content| {
        let place =
            content.files.iter().position(|file| convert::attachment_id(id, file.serial) == attachment);
        content.files.remove(place.ok_or(ForgeError::NotFound)?);
        Ok(())
    };
    update(gitlab, item, id, remove).await.map(drop)
}

/// Finds only a file of a text that was read lately.
pub(super) async fn download(gitlab: &GitLab, uuid: &str, limit: usize) -> Result<Vec<u8>> {
    let (repo, file) = gitlab.server.uploads.get(uuid).ok_or(ForgeError::NotFound)?;
    let route = Route::repo(&repo).path("uploads").name(uuid.replace('-', "")).name(file);
    match read_up_to(gitlab.open_upload(route).await?, limit).await? {
        (content, true) => Ok(content),
        (_, false) => Err(ForgeError::TooLarge(limit)),
    }
}
