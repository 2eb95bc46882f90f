//! Finds and fetches the files that people have attached in a thread.
//!
//! Invariant: a file is fetched only if the forge lists it on a text that one of `forge.people` wrote in the
//! thread's own repository. A link alone proves nothing, as Quote Reply copies a stranger's too.

use std::{collections::BTreeMap, time::Duration};

use chrono::TimeDelta;
use hopgate_forge_mirror::{
    ForgeError, linked_attachments,
    model::{Attachment, Text, User},
    render::code,
};
use hopgate_ledger::{File, ItemRef};
use hopgate_tasks::text;
use tokio::time::{Instant, timeout_at};

use super::{service::Mirror, threads};
use crate::forge::{Fallible, Fault, Roster, promptly};

const MOST_FILES: usize = 64;
/// For all downloads of one turn.
const DOWNLOAD_TIME: Duration = Duration::from_secs(60);
/// A link to a file of another issue is looked for in so many pages of the repository's issues and comments,
/// from this long before the thread's issue was opened.
const SEARCHED_PAGES: usize = 10;
const SEARCHED_TIME: TimeDelta = TimeDelta::days(30);

/// A file, and where it came from.
pub(crate) struct Attached {
    pub(crate) file: File,
    pub(crate) uuid: String,
    pub(crate) by: String,
}

#[derive(Default)]
pub(crate) struct Attachments {
    /// Oldest first.
    pub(crate) files: Vec<Attached>,
    /// A sentence for each that a person would expect among them.
    pub(crate) left_out: Vec<String>,
    /// Whether the forge did not say what is attached.
    pub(crate) is_unknown: bool,
}

impl Attachments {
    pub(crate) fn extend(&mut self, mut more: Self) {
        more.files.retain(|new| self.files.iter().all(|known| known.uuid != new.uuid));
        self.files.extend(more.files);
        self.left_out.extend(more.left_out);
        self.is_unknown |= more.is_unknown;
    }
}

/// People's files, by their ids and with the person's name, and the UUIDs that people link to.
struct Listing<'a> {
    roster: &'a Roster,
    pages: Vec<url::Url>,
    files: BTreeMap<u64, (Attachment, String)>,
    links: Vec<String>,
}

impl Listing<'_> {
    fn is_by_person(&self, text: &Text) -> bool {
        self.roster.speaker(&text.user, &text.body).is_person()
    }

    fn add(&mut self, text: &Text) {
        if self.is_by_person(text) {
            self.links.extend(linked_attachments(&text.body, &self.pages));
            self.files
                .extend(text.assets.iter().map(|file| (file.id, (file.clone(), text.user.login.clone()))));
        }
    }

    /// Takes those of a text's files that are linked to, if they are a person's.
    fn resolve(&mut self, text: &Text) {
        for file in &text.assets {
            if self.links.contains(&file.uuid) && self.is_by_person(text) {
                self.files.insert(file.id, (file.clone(), text.user.login.clone()));
            }
            self.links.retain(|link| *link != file.uuid);
        }
    }
}

impl Mirror {
    /// The newest files that fit in `room` bytes. If the forge does not answer, the turn goes on without them.
    pub(crate) async fn attachments(&self, item: &ItemRef, mut room: usize) -> Attachments {
        let mut found = Attachments::default();
        let listed = promptly(async {
            let roster = self.forge.roster().await?;
            let Listing { files, links, .. } = self.list_attachments(&roster, item).await?;
            Ok((files, links))
        });
        let (files, links) = match listed.await {
            Ok(listed) => listed,
            Err(fault) => {
                tracing::warn!(%fault, "a turn goes without its thread's attachments");
                return Attachments { is_unknown: true, ..found };
            }
        };
        if let Some(link) = links.first() {
            found.left_out.push(format!(
                "The link to `/attachments/{link}`{} is not followed: no recent issue or comment of this repository \
                 has that file. Attach it here.",
                if links.len() > 1 { format!(", like {} more,", links.len() - 1) } else { String::new() }
            ));
        }
        if files.len() > MOST_FILES {
            found.left_out.push(format!("Only the newest {MOST_FILES} attachments are given to the agent."));
        }
        let (client, deadline) = (self.forge.client(), Instant::now() + DOWNLOAD_TIME);
        for (Attachment { name, uuid, size, .. }, by) in files.into_values().rev().take(MOST_FILES) {
            let content = match size <= room as u64 {
                true => timeout_at(deadline, client.download(&uuid, room)).await,
                false => Ok(Err(ForgeError::TooLarge(room))),
            };
            let why = match content {
                Ok(Ok(content)) => {
                    room -= content.len();
                    let media_type = mime_guess::from_path(&name).first_or_octet_stream().to_string();
                    // Codex reads a comma in a picture's path as the start of another.
                    let file = File::new(name.replace(',', "_"), media_type, content);
                    found.files.insert(0, Attached { file, uuid, by });
                    continue;
                }
                Ok(Err(ForgeError::TooLarge(_))) => {
                    "the thread's files are larger than `limits.artifact_size`".into()
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the forge did not send it in time".to_owned(),
            };
            let name = code(&text::line(&name, 120));
            found.left_out.push(format!("The attachment {name} is not given to the agent: {why}."));
        }
        found
    }

    async fn list_attachments<'a>(&self, roster: &'a Roster, item: &ItemRef) -> Fallible<Listing<'a>> {
        let (client, wanted) = (self.forge.client(), item.clone());
        let (issue, comments) = futures::try_join!(client.issue(item), client.comments(item))?;
        let thread = self.store.read(move |tx| Ok(tx.thread_by_item(&wanted)?)).await?;
        if thread.is_none_or(|thread| threads::is_in_another_repo(&thread, &issue)) {
            return Err(Fault::RepoReplaced);
        }
        // People may reach the forge by another address than we do.
        let pages = issue.url.parse().into_iter().chain([self.forge.url().clone()]).collect();
        let mut listing = Listing { roster, pages, files: BTreeMap::new(), links: Vec::new() };
        let mut texts = vec![Text::from(issue.clone())];
        texts.extend(comments.into_iter().map(Text::from));
        texts.iter().for_each(|text| listing.add(text));
        if issue.is_pull() {
            let is_person = |user: &User, body: &str| roster.speaker(user, body).is_person();
            client.review_texts(&issue, &is_person).await?.iter().for_each(|text| listing.add(text));
        }
        listing.links.sort();
        listing.links.dedup();
        listing.links.retain(|link| listing.files.values().all(|(file, _)| file.uuid != *link));
        for page in 1.. {
            texts.iter().for_each(|text| listing.resolve(text));
            if listing.links.is_empty() || page > SEARCHED_PAGES || texts.is_empty() {
                break;
            }
            texts = client.texts_since(&item.repo, issue.created_at - SEARCHED_TIME, page).await?;
        }
        Ok(listing)
    }
}
