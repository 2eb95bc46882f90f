//! Attaches what an agent left in `/output` to its reply.
//!
//! Invariant: a file is sent only if the reply has none of its name. One that still lands twice is taken
//! back by [`super::duplicates`].

use std::collections::HashSet;

use hopgate_forge_mirror::{ForgeError, model::Attachment, render::ReplyFile};
use hopgate_ledger::{Event, File, ItemRef, Task, Tx};
use hopgate_tasks::{Result, notes};

use super::poster::Posted;
use crate::forge::Fallible;

/// The attachments that a long reply has of itself.
const RESERVED: [&str; 3] = ["reply.md", "refused.txt", "tool-calls.txt"];
const LONGEST_NAME: usize = 100;
/// After so many failed deliveries, a file is given up while the forge answers other calls. A proxy may hang
/// up on a large one every time, and the thread's later comments wait behind it.
const MOST_ATTEMPTS: u32 = 20;

/// What a turn left in `/output`.
pub(super) struct Output {
    files: Vec<File>,
    /// On those that were left out or masked.
    notes: Vec<String>,
}

impl Output {
    pub(super) fn read(tx: &Tx, task: &Task, after: u64, through: u64) -> Result<Self> {
        let file = |event| if let Event::Artifact(file) = event { Some(file) } else { None };
        let files = tx.files_and_notes(&task.id, after, through)?.into_iter().filter_map(file);
        Ok(Self {
            files: files.filter(|file| !hopgate_ledger::is_gateway_artifact(&file.name)).collect(),
            notes: notes::on_output(task, after, through).map(Into::into).collect(),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.notes.is_empty()
    }

    /// Says where each file is, for a forge that takes none.
    pub(super) fn on_task(&self, task: &str) -> Vec<ReplyFile> {
        let kept =
            self.files.iter().map(|file| ReplyFile::OnTask { name: file.name.clone(), task: task.into() });
        kept.chain(self.notes.iter().cloned().map(ReplyFile::LeftOut)).collect()
    }

    /// Harmless to repeat. Returns what became of each file, those that were kept first and in order.
    pub(super) async fn attach(
        &self,
        item: &ItemRef,
        posted: &Posted,
        attempts: u32,
    ) -> Fallible<Vec<ReplyFile>> {
        let Posted { account, comment, .. } = posted;
        let names = attachment_names(&self.files);
        let find = |there: &[Attachment], name: &str| {
            there.iter().filter(|other| other.name == name).min_by_key(|other| other.id).cloned()
        };
        let mut refusals = Vec::new();
        for (file, name) in self.files.iter().zip(&names) {
            let sent = match find(&comment.assets, name) {
                Some(_) => Ok(()),
                None => account.attach(item, comment.id, name, &file.content).await,
            };
            refusals.push(match sent {
                Ok(()) => "it was removed".to_owned(),
                Err(ForgeError::Refused { message, .. } | ForgeError::Forbidden(message)) => message,
                Err(ForgeError::NotFound) => "attachments are turned off".to_owned(),
                Err(error) if attempts >= MOST_ATTEMPTS => error.to_string(),
                Err(error) => return Err(error.into()),
            });
        }
        let there = match account.attachments(item, comment.id).await {
            Err(ForgeError::NotFound) => Vec::new(),
            listed => listed?,
        };
        let outcomes = self.files.iter().zip(names).zip(refusals).map(|((file, name), reason)| {
            match find(&there, &name) {
                Some(attached) => ReplyFile::Attached { name, uuid: attached.uuid },
                None => ReplyFile::Refused { name: file.name.clone(), reason },
            }
        });
        Ok(outcomes.chain(self.notes.iter().cloned().map(ReplyFile::LeftOut)).collect())
    }

    /// Points an answer's links into `/output` at the attachments.
    pub(super) fn relink(&self, answer: &str, outcomes: &[ReplyFile]) -> String {
        self.files.iter().zip(outcomes).fold(answer.to_owned(), |answer, (file, outcome)| {
            let ReplyFile::Attached { uuid, .. } = outcome else { return answer };
            answer.replace(&format!("](/output/{})", file.name), &format!("](/attachments/{uuid})"))
        })
    }
}

/// Flat, short and distinct. The end of a name is kept, since the forge judges a file by it.
fn attachment_names(files: &[File]) -> Vec<String> {
    let mut taken: HashSet<String> = RESERVED.map(Into::into).into();
    let name = |(file, number): (&File, u32)| {
        let start = file.name.ceil_char_boundary(file.name.len().saturating_sub(LONGEST_NAME));
        let mut name = file.name.split_at(start).1.trim().replace(['/', '\\'], "-");
        while !taken.insert(name.clone()) {
            name = format!("{number}-{name}");
        }
        name
    };
    files.iter().zip(1..).map(name).collect()
}
