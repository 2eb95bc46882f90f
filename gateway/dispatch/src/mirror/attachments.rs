//! Finds and fetches the files that people have attached in a thread.
//!
//! Invariant: a file is fetched only if the forge lists it on a text that one of `forge.people` wrote in the
//! thread's own repository. A link alone proves nothing, as Quote Reply copies a stranger's too.

use std::{collections::BTreeMap, time::Duration};

use chrono::TimeDelta;
use hopgate_forge_mirror::{Attachment, ForgeError, Issue, User, linked_attachments};
use tokio::time::{Instant, timeout_at};

use super::{
    Forge,
    fault::{Fallible, promptly},
    roster::Roster,
};
use crate::{File, text};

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

/// People's files, by their ids and with the person's name, and the UUIDs that people link to.
struct Listing<'a> {
    roster: &'a Roster,
    pages: Vec<url::Url>,
    files: BTreeMap<u64, (Attachment, String)>,
    links: Vec<String>,
}

impl Listing<'_> {
    fn is_person(&self, user: &User, text: &str) -> bool {
        self.roster.speaker(user, text).is_person()
    }

    fn add(&mut self, user: &User, text: &str, files: Vec<Attachment>) {
        if self.is_person(user, text) {
            self.links.extend(linked_attachments(text, &self.pages));
            self.files.extend(files.into_iter().map(|file| (file.id, (file, user.login.clone()))));
        }
    }

    /// Takes those of a text's files that are linked to, if they are a person's.
    fn resolve(&mut self, user: &User, text: &str, files: &[Attachment]) {
        for file in files {
            if self.links.contains(&file.uuid) && self.is_person(user, text) {
                self.files.insert(file.id, (file.clone(), user.login.clone()));
            }
            self.links.retain(|link| *link != file.uuid);
        }
    }
}

impl Forge {
    /// The newest files that fit in `room` bytes. If the forge does not answer, the turn goes on without them.
    pub(crate) async fn attachments(&self, repo: &str, number: u64, mut room: usize) -> Attachments {
        let mut found = Attachments::default();
        let listed = promptly(async {
            let roster = self.roster().await?;
            let Listing { files, links, .. } = self.list(&roster, repo, number).await?;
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
        let (gitea, deadline) = (self.gitea(), Instant::now() + DOWNLOAD_TIME);
        for (Attachment { name, uuid, size, .. }, by) in files.into_values().rev().take(MOST_FILES) {
            let content = match size <= room as u64 {
                true => timeout_at(deadline, gitea.download(&uuid, room)).await,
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
            let name = hopgate_forge_mirror::render::code(&text::line(&name, 120));
            found.left_out.push(format!("The attachment {name} is not given to the agent: {why}."));
        }
        found
    }

    async fn list<'a>(&self, roster: &'a Roster, repo: &str, number: u64) -> Fallible<Listing<'a>> {
        let gitea = self.gitea();
        let (issue, comments) = futures::try_join!(gitea.issue(repo, number), gitea.comments(repo, number))?;
        // People may reach the forge by another address than we do.
        let pages = issue.html_url.parse().into_iter().chain([self.url()]).collect();
        let mut listing = Listing { roster, pages, files: BTreeMap::new(), links: Vec::new() };
        listing.add(&issue.user, &issue.body, issue.assets.clone());
        for comment in &comments {
            listing.add(&comment.user, &comment.body, comment.assets.clone());
        }
        if issue.is_pull() {
            self.add_reviews(&mut listing, repo, &issue).await?;
        }
        listing.links.sort();
        listing.links.dedup();
        listing.links.retain(|link| listing.files.values().all(|(file, _)| file.uuid != *link));
        let mut texts = (vec![issue.clone()], comments);
        for page in 1.. {
            texts.0.iter().for_each(|issue| listing.resolve(&issue.user, &issue.body, &issue.assets));
            texts.1.iter().for_each(|comment| listing.resolve(&comment.user, &comment.body, &comment.assets));
            if listing.links.is_empty() || page > SEARCHED_PAGES || (texts.0.is_empty() && texts.1.is_empty())
            {
                break;
            }
            texts = gitea.texts_since(repo, issue.created_at - SEARCHED_TIME, page).await?;
        }
        Ok(listing)
    }

    /// Gitea lists no files with reviews and line comments, so each has to be asked for.
    async fn add_reviews(&self, listing: &mut Listing<'_>, repo: &str, pull: &Issue) -> Fallible<()> {
        let gitea = self.gitea();
        let reviews = gitea.reviews(repo, pull.number).await?;
        if reviews.is_empty() {
            return Ok(());
        }
        let timeline = gitea.timeline(repo, pull.number, pull.created_at).await?;
        for review in reviews {
            let sent = timeline.iter().rfind(|event| event.kind == "review" && event.review_id == review.id);
            let mut texts = Vec::from_iter(sent.map(|sent| (sent.id, review.user, review.body)));
            if review.comments_count > 0 {
                let lines = gitea.review_comments(repo, pull.number, review.id).await?.into_iter();
                let linking = lines.filter(|line| !linked_attachments(&line.body, &listing.pages).is_empty());
                texts.extend(linking.map(|line| (line.id, line.user, line.body)));
            }
            for (id, user, text) in texts {
                if listing.is_person(&user, &text) {
                    listing.add(&user, &text, gitea.attachments(repo, id).await?);
                }
            }
        }
        Ok(())
    }
}
