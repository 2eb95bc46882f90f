//! Sends a review: each line comment, then the summary that completes it.
//!
//! Invariant: a repeat after a failure in between sends no line comment twice. Draft notes are not used, as GitLab
//! can drop one whose line it refuses without an error.

use hopgate_refs::ItemRef;
use reqwest::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    client::{GitLab, Result},
    notes, pulls, repos,
    reviews::{self, Group},
    route::Route,
    text::{Content, Role},
    types::{Note, Version},
};
use crate::{
    error::ForgeError,
    marker::Marker,
    model::{Line, NewLineComment, Pull, Review, Verdict},
    render::code,
};

#[derive(Deserialize)]
struct Discussion {
    id: String,
    notes: Vec<Note>,
}

pub(super) async fn send(
    gitlab: &GitLab,
    pull: &Pull,
    verdict: Verdict,
    body: &str,
    lines: &[NewLineComment],
) -> Result<Review> {
    let (item, me) = (&pull.item, repos::me(gitlab).await?);
    let before = notes::all(gitlab, item).await?;
    let mut own = reviews::group(&before);
    own.retain(|group| group.last.author.id == me.id);

    let mut body = body.to_owned();
    for line in send_lines(gitlab, pull, lines, &own).await? {
        body += &format!(
            "\n\nOn {}:\n\n{}",
            code(&format!("{}:{}", line.path, line.line)),
            Marker::strip(&line.body)
        );
    }
    // Nobody can request changes of themselves.
    let requests_changes = verdict == Verdict::RequestChanges && me.user() != pull.user;
    let role = if requests_changes { Role::ChangeRequest } else { Role::Summary };
    let summary: Note =
        gitlab.post(notes::route(item), json!({ "body": Content::new(&body, role).write() })).await?;

    let last_role = own.iter().map(|group| group.role).rfind(|role| role.ends_a_review());
    if requests_changes || last_role == Some(Role::ChangeRequest) {
        // The summary has the verdict, so the review stands without this.
        let _ =
            set_state(gitlab, item, if requests_changes { "requested_changes" } else { "reviewed" }).await;
    }
    let after = notes::all(gitlab, item).await.unwrap_or_default();
    let alone = Group { last: &summary, role, lines: Vec::new(), summary: None };
    Ok(reviews::group(&after).iter().find(|group| group.last.id == summary.id).unwrap_or(&alone).review())
}

/// GitLab knows the parameter from 19.2 on, and ignores it before.
async fn set_state(gitlab: &GitLab, item: &ItemRef, state: &str) -> Result<()> {
    let (route, body) =
        (Route::item(item).path("draft_notes/bulk_publish"), json!({ "reviewer_state": state }));
    gitlab.call(Method::POST, &route, |request| request.json(&body)).await.map(drop)
}

/// A remark on a line that has a thread goes into that. Returns those for whose line GitLab has no place.
async fn send_lines<'a>(
    gitlab: &GitLab,
    pull: &Pull,
    lines: &'a [NewLineComment],
    own: &[Group<'_>],
) -> Result<Vec<&'a NewLineComment>> {
    let mut unplaced = Vec::new();
    if lines.is_empty() {
        return Ok(unplaced);
    }
    let (version, route) = (version(gitlab, pull).await?, Route::item(&pull.item).path("discussions"));
    let discussions: Vec<Discussion> = gitlab.list(route.clone()).await?;
    let mut left_over =
        Vec::from_iter(own.iter().filter(|group| group.role == Role::Line).map(|group| group.last));
    for line in lines {
        let body = Content::new(&line.body, Role::Line).write();
        if let Some(sent) = left_over.iter().position(|note| note.body == body) {
            left_over.remove(sent);
            continue;
        }
        let place =
            (line.path.clone(), if line.is_old { Line::Old(line.line) } else { Line::New(line.line) });
        let is_there = |first: &Note| !first.is_internal() && first.place().as_ref() == Some(&place);
        let thread = discussions.iter().rfind(|thread| thread.notes.first().is_some_and(is_there));
        let (route, note) = match (thread, version.as_ref().and_then(|version| position(version, line))) {
            (Some(thread), _) => (route.clone().name(&thread.id).path("notes"), json!({ "body": body })),
            (None, Some(position)) => (route.clone(), json!({ "body": body, "position": position })),
            (None, None) => {
                unplaced.push(line);
                continue;
            }
        };
        match gitlab.post::<IgnoredAny>(route, note).await {
            Err(ForgeError::Refused { status: 400 | 422, .. }) => unplaced.push(line),
            sent => drop(sent?),
        }
    }
    Ok(unplaced)
}

/// The diff that was reviewed. The merge request may have moved on.
async fn version(gitlab: &GitLab, pull: &Pull) -> Result<Option<Version>> {
    let versions = pulls::versions(gitlab, &pull.item).await?;
    match versions.iter().find(|version| version.head_commit_sha.as_deref() == Some(pull.head.sha.as_str())) {
        Some(version) => {
            gitlab.get(Route::item(&pull.item).path("versions").name(version.id)).await.map(Some)
        }
        None => Ok(None),
    }
}

fn position(version: &Version, line: &NewLineComment) -> Option<Value> {
    let file = version.diffs.iter().find(|file| file.new_path == line.path);
    let file = file.or_else(|| version.diffs.iter().find(|file| file.old_path == line.path))?;
    let mut position = json!({
        "position_type": "text",
        "base_sha": version.base_commit_sha,
        "start_sha": version.start_commit_sha,
        "head_sha": version.head_commit_sha,
        "old_path": file.old_path,
        "new_path": file.new_path,
    });
    let (own, other) = if line.is_old { ("old_line", "new_line") } else { ("new_line", "old_line") };
    let fields = position.as_object_mut()?;
    fields.insert(own.into(), line.line.into());
    fields.extend(
        counterpart(&file.diff, line.line, line.is_old).map(|number| (other.to_owned(), number.into())),
    );
    Some(position)
}

/// An unchanged line's number on the other side of a diff, which GitLab wants too. `None` for a changed line.
fn counterpart(diff: &str, line: u64, is_old: bool) -> Option<u64> {
    let (own_sign, other_sign) = if is_old { ('-', '+') } else { ('+', '-') };
    // The numbers of the next line on each side.
    let (mut own, mut other) = (1, 1);
    for row in diff.lines().skip_while(|row| !row.starts_with("@@ ")) {
        if let Some(header) = row.strip_prefix("@@ ") {
            let start = |sign| {
                let range = header.split(' ').take(2).find_map(|range| range.strip_prefix(sign))?;
                let (start, length) = range.split_once(',').unwrap_or((range, "1"));
                // An empty range names the line before it.
                Some(u64::from(start.parse::<u32>().ok()?) + u64::from(length == "0"))
            };
            if start(own_sign)? > line {
                break;
            }
            (own, other) = (start(own_sign)?, start(other_sign)?);
        } else if row.starts_with(other_sign) {
            other += 1;
        } else if !row.starts_with('\\') {
            let is_changed = row.starts_with(own_sign);
            if own == line {
                return (!is_changed).then_some(other);
            }
            (own, other) = (own + 1, other + u64::from(!is_changed));
        }
    }
    line.checked_sub(own)?.checked_add(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unchanged_line_has_a_number_on_both_sides() {
        let diff =
            "@@ -2,3 +2,4 @@ fn -a\n b\n-c\n+C\n+C\n d\n@@ -9 +9,0 @@\n-i\n\\ No newline at end of file\n";
        let new = [1, 2, 3, 4, 5, 7, 10].map(|line| counterpart(diff, line, false));
        assert_eq!(new, [Some(1), Some(2), None, None, Some(4), Some(6), Some(10)]);
        assert_eq!([3, 4, 8, 9].map(|line| counterpart(diff, line, true)), [None, Some(5), Some(9), None]);
    }
}
