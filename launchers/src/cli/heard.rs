//! Asks Claude Code's own record of a session which messages it has taken up.
//!
//! The CLI does not drop a message that it is sent again, and a crash can lose its word that it has one.

use std::{fs, path::Path};

use super::folder;
use crate::{Session, inbox::message_uuid};

const PROJECTS: &str = ".claude/projects";
/// There is one for each working folder, and a home has seen one or two.
const MOST_PROJECTS: usize = 16;
/// With the gateway gone the CLI reaches no model, so little follows a message that was not recorded.
const SEARCHED: u64 = 16 << 20;

/// Those of a task's [offered](crate::Inbox::offer) messages that the session in `home` holds. It blocks on files.
pub fn heard_by_session(home: &Path, session: &Session, task: &str, numbers: &[u64]) -> Vec<u64> {
    let mut projects = fs::read_dir(home.join(PROJECTS)).into_iter().flatten().flatten().take(MOST_PROJECTS);
    let record = projects.find_map(|project| {
        let path = Path::new(PROJECTS).join(project.file_name()).join(format!("{}.jsonl", session.id));
        folder::read_end(home, &path, SEARCHED).ok()
    });
    let record = String::from_utf8_lossy(record.as_deref().unwrap_or_default());
    // The key is `source_uuid` within a turn, and `uuid` after its last tool call.
    let is_there = |number: &u64| record.contains(&format!("uuid\":\"{}\"", message_uuid(task, *number)));
    numbers.iter().copied().filter(is_there).collect()
}
