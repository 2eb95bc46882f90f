//! Reads GitLab's webhook deliveries.
//!
//! Invariant: a body is parsed only after its sender has been checked. Nothing of a confidential issue or an internal
//! note gets through.

use chrono::{DateTime, Utc};
use hopgate_refs::{CommitId, ItemKind, RepoId};
use reqwest::header::HeaderMap;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::{
    checks,
    client::GitLab,
    convert, signature,
    text::{self, Content, Role},
    types::{Account, Item, Note, or_default},
};
use crate::{
    error::WebhookError,
    model::{CheckState, ForgeEvent, Issue, ItemChange, ItemEvent, Permissions, Repo, User},
};

const PUBLIC: u64 = 20;
/// How an account is named of which a webhook gives only the id. No login has a space.
const UNNAMED: &str = "user ";

#[derive(Deserialize)]
struct Project {
    id: u64,
    path_with_namespace: String,
    web_url: String,
    visibility_level: Option<u64>,
    default_branch: Option<String>,
}

/// An issue or a merge request.
#[derive(Deserialize)]
struct Subject {
    iid: u64,
    title: String,
    #[serde(default, deserialize_with = "or_default")]
    description: String,
    author_id: u64,
    last_edited_by_id: Option<u64>,
    state: String,
    #[serde(deserialize_with = "time")]
    created_at: DateTime<Utc>,
    #[serde(deserialize_with = "time")]
    updated_at: DateTime<Utc>,
    confidential: Option<bool>,
    draft: Option<bool>,
    work_in_progress: Option<bool>,
    action: Option<String>,
    /// The head before a push.
    oldrev: Option<String>,
}

#[derive(Deserialize)]
struct ItemHook {
    user: Account,
    project: Project,
    object_attributes: Subject,
    #[serde(default, deserialize_with = "or_default")]
    changes: Changes,
    #[serde(default, deserialize_with = "or_default")]
    assignees: Vec<Entry>,
    #[serde(default, deserialize_with = "or_default")]
    reviewers: Vec<Entry>,
    #[serde(default, deserialize_with = "or_default")]
    labels: Vec<Entry>,
}

#[derive(Default, Deserialize)]
struct Changes {
    description: Option<Change<String>>,
    title: Option<Value>,
    draft: Option<Value>,
    target_branch: Option<Value>,
    assignees: Option<Change<Vec<Entry>>>,
    reviewers: Option<Change<Vec<Entry>>>,
    labels: Option<Change<Vec<Entry>>>,
}

#[derive(Deserialize)]
struct Change<T> {
    previous: Option<T>,
    current: Option<T>,
}

/// An assignee, a reviewer or a label.
#[derive(Deserialize)]
struct Entry {
    id: Option<u64>,
    state: Option<String>,
    re_requested: Option<bool>,
}

#[derive(Deserialize)]
struct NoteHook {
    /// The note's author, also when somebody else has edited it.
    user: Account,
    project: Project,
    object_attributes: HookNote,
    issue: Option<Subject>,
    merge_request: Option<Subject>,
}

#[derive(Deserialize)]
struct HookNote {
    id: u64,
    note: String,
    #[serde(deserialize_with = "time")]
    created_at: DateTime<Utc>,
    #[serde(deserialize_with = "time")]
    updated_at: DateTime<Utc>,
    updated_by_id: Option<u64>,
    system: Option<bool>,
    internal: Option<bool>,
    action: Option<String>,
}

/// Older versions write `2026-12-30 09:30:00 UTC`.
fn time<'de, D: Deserializer<'de>>(from: D) -> Result<DateTime<Utc>, D::Error> {
    let text = String::deserialize(from)?;
    let older = |_| DateTime::parse_from_str(&text.replace("UTC", "+0000"), "%Y-%m-%d %H:%M:%S%.f %z");
    DateTime::parse_from_rfc3339(&text).or_else(older).map(|time| time.to_utc()).map_err(D::Error::custom)
}

pub(super) fn read(
    gitlab: &GitLab,
    secret: &[u8],
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Vec<ForgeEvent>, WebhookError> {
    if !signature::is_valid(secret, headers, body) {
        return Err(WebhookError::Signature);
    }
    let hook: Value = serde_json::from_slice(body).map_err(|_| WebhookError::NotJson)?;
    events(gitlab, &hook).map_err(WebhookError::Shape)
}

/// Whether only the id of this account is known.
pub(super) fn is_unnamed(user: &User) -> bool {
    user.login.starts_with(UNNAMED)
}

fn events(gitlab: &GitLab, hook: &Value) -> serde_json::Result<Vec<ForgeEvent>> {
    let text = |pointer: &str| hook.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    // A group's hook also reports epics, which are in no project.
    let Some(project) = hook.get("project").filter(|project| project.is_object()) else {
        return Ok(Vec::new());
    };
    let project = || Project::deserialize(project).map(|project| repo(gitlab, &project));
    let ended = |status: &str, may_fail: bool, sha: &str| {
        let (repo, state) = (project()?, checks::state(status, may_fail));
        let event = ForgeEvent::CheckEnded {
            repo,
            commit: CommitId::stored(sha),
            has_failed: state == CheckState::Failed,
        };
        serde_json::Result::Ok(Vec::from_iter((state != CheckState::Pending).then_some(event)))
    };
    Ok(match text("/object_kind") {
        _ if text("/event_type").starts_with("confidential") => Vec::new(),
        "issue" | "work_item" => item_events(gitlab, ItemKind::Issue, ItemHook::deserialize(hook)?),
        "merge_request" => item_events(gitlab, ItemKind::Pull, ItemHook::deserialize(hook)?),
        "note" => Vec::from_iter(note_event(gitlab, NoteHook::deserialize(hook)?)),
        "push" => {
            let repo = project()?;
            match text("/ref").strip_prefix("refs/heads/") {
                Some(branch) if branch == repo.default_branch => vec![ForgeEvent::DefaultBranchPushed(repo)],
                Some(_) => vec![ForgeEvent::BranchPushed(repo)],
                None => Vec::new(),
            }
        }
        "pipeline" => {
            let mut events = ended(text("/object_attributes/status"), false, text("/object_attributes/sha"))?;
            // One that ran on the result of the merge has a commit that no merge request has.
            let request = hook.pointer("/merge_request/iid").and_then(Value::as_u64);
            if let Some(number) = request.filter(|_| !events.is_empty()) {
                events.push(ForgeEvent::PullChanged(project()?.name.item(ItemKind::Pull, number)));
            }
            events
        }
        "build" => {
            let may_fail = hook.get("build_allow_failure") == Some(&Value::Bool(true));
            ended(text("/build_status"), may_fail, text("/sha"))?
        }
        _ => Vec::new(),
    })
}

/// A webhook says little of its project. The rest is as most projects have it.
fn repo(gitlab: &GitLab, project: &Project) -> Repo {
    Repo {
        id: RepoId(project.id),
        name: gitlab.named(&project.path_with_namespace),
        private: project.visibility_level != Some(PUBLIC),
        archived: false,
        has_issues: true,
        has_pulls: true,
        default_branch: project.default_branch.clone().unwrap_or_default(),
        permissions: Permissions::default(),
        merge_styles: Vec::new(),
        created_at: None,
    }
}

fn account(gitlab: &GitLab, id: u64, sender: &Account) -> Account {
    gitlab.server.logins.insert(sender.id, sender.username.clone());
    Account { id, username: gitlab.server.logins.get(&id).unwrap_or_else(|| format!("{UNNAMED}{id}")) }
}

/// `None` if it is confidential.
fn issue(
    gitlab: &GitLab,
    project: &Project,
    kind: ItemKind,
    subject: &Subject,
    sender: &Account,
) -> Option<Issue> {
    let folder = if kind == ItemKind::Pull { "merge_requests" } else { "issues" };
    let item = Item {
        iid: subject.iid,
        project_id: project.id,
        title: subject.title.clone(),
        description: subject.description.clone(),
        author: account(gitlab, subject.author_id, sender),
        state: subject.state.clone(),
        web_url: format!("{}/-/{folder}/{}", project.web_url, subject.iid),
        created_at: subject.created_at,
        updated_at: subject.updated_at,
        confidential: subject.confidential == Some(true),
        draft: subject.draft.or(subject.work_in_progress) == Some(true),
    };
    (!item.confidential)
        .then(|| convert::issue(gitlab, &gitlab.named(&project.path_with_namespace), kind, item))
}

/// Whether a list has an entry that is `new`, going by how that entry was before.
fn gains(change: Option<&Change<Vec<Entry>>>, new: impl Fn(Option<&Entry>, &Entry) -> bool) -> bool {
    change.is_some_and(|change| {
        let before = |now: &Entry| change.previous.iter().flatten().find(|before| before.id == now.id);
        change.current.iter().flatten().any(|now| new(before(now), now))
    })
}

/// One delivery has all that one request did.
fn item_events(gitlab: &GitLab, kind: ItemKind, hook: ItemHook) -> Vec<ForgeEvent> {
    let ItemHook { user, project, object_attributes: subject, changes, assignees, reviewers, labels } = hook;
    let Some(issue) = issue(gitlab, &project, kind, &subject, &user) else { return Vec::new() };
    let action = subject.action.as_deref().unwrap_or_default();
    let is_new = action == "open";
    // The hook is made in the background, so it may have a text that somebody else has changed since.
    let is_authors = subject.last_edited_by_id.is_none_or(|editor| editor == subject.author_id);
    if is_new && !is_authors {
        return Vec::new();
    }
    let edit = changes.description.filter(|_| !is_new).map(|change| {
        let from = change.previous.unwrap_or_default();
        let from = if issue.is_pull() { text::read_description(&from) } else { Content::read(&from).body };
        ItemChange::Edited { from }
    });
    let is_added = |before: Option<&Entry>, _: &Entry| before.is_none();
    let is_asked = |before: Option<&Entry>, now: &Entry| before.is_none() || now.re_requested == Some(true);
    let objects = |entry: &Entry| entry.state.as_deref() == Some("requested_changes");
    let happened = [
        (is_new, ItemChange::Opened),
        (
            (is_new && !assignees.is_empty()) || gains(changes.assignees.as_ref(), is_added),
            ItemChange::Assigned,
        ),
        ((is_new && !labels.is_empty()) || gains(changes.labels.as_ref(), is_added), ItemChange::Labeled),
        (
            (is_new && !reviewers.is_empty()) || gains(changes.reviewers.as_ref(), is_asked),
            ItemChange::ReviewRequested,
        ),
        (
            gains(changes.reviewers.as_ref(), |_, now| objects(now) && now.id == Some(user.id)),
            ItemChange::Reviewed,
        ),
        (matches!(action, "close" | "merge"), ItemChange::Closed),
    ];
    let repo = repo(gitlab, &project);
    let all = edit.into_iter().chain(happened.into_iter().filter_map(|(has, change)| has.then_some(change)));
    let mut events = Vec::from_iter(all.map(|change| {
        ForgeEvent::Item(Box::new(ItemEvent {
            repo: repo.clone(),
            sender: user.user(),
            issue: issue.clone(),
            change,
        }))
    }));
    let is_retitled = changes.title.is_some() || changes.draft.is_some() || changes.target_branch.is_some();
    if issue.is_pull() && !is_new && (is_retitled || subject.oldrev.is_some() || action == "reopen") {
        events.push(ForgeEvent::PullChanged(issue.item));
    }
    events
}

fn note_event(gitlab: &GitLab, hook: NoteHook) -> Option<ForgeEvent> {
    let NoteHook { user, project, object_attributes: written, issue: on_issue, merge_request } = hook;
    if written.system == Some(true) || written.internal == Some(true) {
        return None;
    }
    let (kind, subject) =
        merge_request.map(|it| (ItemKind::Pull, it)).or(on_issue.map(|it| (ItemKind::Issue, it)))?;
    let (repo, issue) = (repo(gitlab, &project), issue(gitlab, &project, kind, &subject, &user)?);
    let role = Content::read(&written.note).role;
    let note = Note {
        id: written.id,
        body: written.note,
        author: user.clone(),
        created_at: written.created_at,
        updated_at: written.updated_at,
        system: false,
        internal: None,
        confidential: None,
        position: None,
    };
    let comment = convert::comment(gitlab, &repo.name, &note);
    // The hook of a new note is made in the background, and somebody else may have edited it by then.
    let editor = written.updated_by_id.filter(|editor| *editor != user.id);
    let sender = editor.map_or_else(|| user.user(), |id| account(gitlab, id, &user).user());
    let change = match role {
        // GitLab does not say what it was before.
        _ if editor.is_some() || written.action.as_deref() == Some("update") => {
            ItemChange::CommentEdited { comment, from: String::new() }
        }
        Role::Plain => ItemChange::Commented(comment),
        Role::Line => return None,
        Role::Summary | Role::ChangeRequest => ItemChange::Reviewed,
    };
    Some(ForgeEvent::Item(Box::new(ItemEvent { repo, sender, issue, change })))
}
