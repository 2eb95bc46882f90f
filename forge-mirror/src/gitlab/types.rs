//! GitLab's objects, with only the fields that are read. Their texts are as GitLab stores them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer};

use crate::model::{Line, User};

/// Reads null like a missing field.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct Account {
    pub(super) id: u64,
    pub(super) username: String,
}

impl Account {
    pub(super) fn user(&self) -> User {
        User { login: self.username.clone() }
    }
}

#[derive(Deserialize)]
pub(super) struct Project {
    pub(super) id: u64,
    pub(super) path_with_namespace: String,
    pub(super) visibility: Option<String>,
    pub(super) archived: Option<bool>,
    pub(super) marked_for_deletion_on: Option<String>,
    pub(super) issues_enabled: Option<bool>,
    pub(super) merge_requests_enabled: Option<bool>,
    pub(super) default_branch: Option<String>,
    pub(super) permissions: Option<Memberships>,
    pub(super) merge_method: Option<String>,
    pub(super) squash_option: Option<String>,
    pub(super) created_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
pub(super) struct Memberships {
    pub(super) project_access: Option<Membership>,
    pub(super) group_access: Option<Membership>,
}

#[derive(Deserialize)]
pub(super) struct Membership {
    pub(super) access_level: u64,
}

/// An issue or a merge request.
#[derive(Deserialize)]
pub(super) struct Item {
    pub(super) iid: u64,
    pub(super) project_id: u64,
    pub(super) title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) description: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) author: Account,
    pub(super) state: String,
    pub(super) web_url: String,
    pub(super) created_at: DateTime<Utc>,
    pub(super) updated_at: DateTime<Utc>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) confidential: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) draft: bool,
}

#[derive(Deserialize)]
pub(super) struct MergeRequest {
    #[serde(flatten)]
    pub(super) item: Item,
    pub(super) source_branch: String,
    pub(super) target_branch: String,
    pub(super) source_project_id: Option<u64>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) sha: String,
    /// Like the head pipeline, it is not in lists, and comes a moment after the opening.
    pub(super) diff_refs: Option<DiffRefs>,
    pub(super) head_pipeline: Option<Pipeline>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) detailed_merge_status: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) reviewers: Vec<Account>,
}

#[derive(Deserialize)]
pub(super) struct DiffRefs {
    pub(super) base_sha: Option<String>,
}

/// A merge request as it was after one push.
#[derive(Deserialize)]
pub(super) struct Version {
    pub(super) id: u64,
    pub(super) head_commit_sha: Option<String>,
    pub(super) base_commit_sha: Option<String>,
    pub(super) start_commit_sha: Option<String>,
    /// Not in lists.
    #[serde(default, deserialize_with = "or_default")]
    pub(super) diffs: Vec<FileDiff>,
}

#[derive(Deserialize)]
pub(super) struct FileDiff {
    pub(super) old_path: String,
    pub(super) new_path: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) diff: String,
}

#[derive(Clone, Deserialize)]
pub(super) struct Pipeline {
    pub(super) id: u64,
    pub(super) project_id: Option<u64>,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) sha: String,
    #[serde(default, rename = "ref", deserialize_with = "or_default")]
    pub(super) git_ref: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) source: String,
    pub(super) status: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) web_url: String,
}

/// A comment, a line comment, or an entry that GitLab wrote about something that was done.
#[derive(Clone, Deserialize)]
pub(super) struct Note {
    pub(super) id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) body: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) author: Account,
    pub(super) created_at: DateTime<Utc>,
    /// Also moves with a reaction, and when its discussion is resolved.
    pub(super) updated_at: DateTime<Utc>,
    pub(super) system: bool,
    pub(super) internal: Option<bool>,
    /// The older name of `internal`.
    pub(super) confidential: Option<bool>,
    pub(super) position: Option<Position>,
}

impl Note {
    /// Whether only some of those who see its issue may see it.
    pub(super) fn is_internal(&self) -> bool {
        self.internal == Some(true) || self.confidential == Some(true)
    }

    /// Its file and line. A remark on a picture or a whole file has none.
    pub(super) fn place(&self) -> Option<(String, Line)> {
        let position = self.position.as_ref().filter(|_| !self.system)?;
        let line = position.new_line.map(Line::New).or(position.old_line.map(Line::Old))?;
        Some((position.new_path.clone().or_else(|| position.old_path.clone())?, line))
    }
}

#[derive(Clone, Deserialize)]
pub(super) struct Position {
    pub(super) old_path: Option<String>,
    pub(super) new_path: Option<String>,
    pub(super) old_line: Option<u64>,
    pub(super) new_line: Option<u64>,
}

/// A label was put on or taken off.
#[derive(Deserialize)]
pub(super) struct LabelEvent {
    pub(super) id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) user: Account,
    pub(super) created_at: DateTime<Utc>,
    pub(super) action: String,
    /// `None` once the label is deleted.
    pub(super) label: Option<NamedLabel>,
}

#[derive(Deserialize)]
pub(super) struct NamedLabel {
    pub(super) name: String,
}
