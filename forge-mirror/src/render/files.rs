//! The part of a reply that shows the files that the agent left.
//!
//! Invariant: the only images are the reply's own attachments, so a reader's browser asks only the forge.

use super::text::{code, cut};
use crate::links::is_uuid;

const PICTURES: [&str; 6] = ["avif", "gif", "jpeg", "jpg", "png", "webp"];
/// With a turn's 64 files, the list stays within half a comment.
const LONGEST_REASON: usize = 150;

/// One file of a reply.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplyFile {
    /// It is attached to the reply.
    Attached {
        /// Its name there.
        name: String,
        /// The attachment's UUID.
        uuid: String,
    },
    /// The forge did not take it.
    Refused {
        /// Its name on the task.
        name: String,
        /// The forge's own words.
        reason: String,
    },
    /// The forge takes no files.
    OnTask {
        /// Its name on the task.
        name: String,
        /// The task's id.
        task: String,
    },
    /// The gateway did not keep it as it was, and says why in these words.
    LeftOut(String),
}

/// Empty if there are no files.
pub(super) fn section(files: &[ReplyFile]) -> String {
    let (mut list, mut pictures) = (String::new(), String::new());
    for file in files {
        list += &match file {
            ReplyFile::Attached { name, uuid } if is_uuid(uuid) => {
                let ending = name.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase());
                if ending.is_some_and(|ending| PICTURES.contains(&&*ending)) {
                    pictures += &format!(
                        "\n![{}](/attachments/{uuid})\n",
                        name.replace(|c: char| !c.is_alphanumeric() && c != '.', "-")
                    );
                }
                format!("- [{}](/attachments/{uuid})\n", code(name))
            }
            ReplyFile::Attached { name, .. } => format!("- {}\n", code(name)),
            ReplyFile::Refused { name, reason } => format!(
                "- {} is not attached, as the forge refused it: {}. The task has it as an artifact.\n",
                code(cut(name, LONGEST_REASON)),
                code(cut(reason, LONGEST_REASON))
            ),
            ReplyFile::OnTask { name, task } => {
                format!("- {}: `hopgate tasks files {task}` fetches it.\n", code(cut(name, LONGEST_REASON)))
            }
            ReplyFile::LeftOut(why) => {
                format!("- {}\n", code(&cut(why, 2 * LONGEST_REASON).replace('`', "\"")))
            }
        };
    }
    if list.is_empty() { list } else { format!("\n\n**Files:**\n\n{list}{pictures}") }
}
