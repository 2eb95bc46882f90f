//! Lists are read to their end, although Gitea filters some after it has cut the page.

use std::collections::HashMap;

use axum::{
    Json, Router,
    extract::{Path, Query},
    routing::get,
};
use hopgate_forge_mirror::{
    Forge as _, GiteaForge,
    model::{Activity, Checks},
};
use hopgate_refs::{CommitId, ItemKind, RepoRef};

use super::*;

#[tokio::test]
async fn a_pattern_covers_a_repository_behind_an_empty_page_that_has_only_pull_requests() {
    let (forge, owner) = (Forge::start().await, format!("org-{}", unique()));
    forge.api("alice", "POST", "/orgs", json!({"username": owner})).await;
    for number in 0..=50 {
        let repo = json!({"name": format!("r{number}"), "private": true, "auto_init": number == 50});
        forge.api("alice", "POST", &format!("/orgs/{owner}/repos"), repo).await;
    }
    let last = Forge { repo: format!("{owner}/r50"), ..forge.clone() };
    let path = format!("/repos/{}", last.repo);
    forge.api("alice", "PUT", &format!("{path}/collaborators/gateway"), json!({"permission": "write"})).await;
    forge.api("alice", "PATCH", &path, json!({"has_issues": false})).await;
    let config = forge.config().replace(&format!("[{:?}]", forge.repo), &format!("[\"{owner}/*\"]"));
    let _running = Gateway::start(&(parrots() + &config + "poll_interval = \"1s\"\n")).await;

    let pull = open_pull(&last, "alice", "").await;
    pull.comment("alice", "@echo found").await;

    pull.hears_times("gateway", "found", 2).await;
}

#[tokio::test]
async fn a_warning_passes_as_it_does_in_giteas_own_sum() {
    let forge = Forge::start().await;
    let branch = forge.get(&format!("/repos/{}/branches/main", forge.repo)).await;
    let head = branch["commit"]["id"].as_str().unwrap();
    let status = json!({"context": "lint", "state": "warning"});
    forge.api("alice", "POST", &format!("/repos/{}/statuses/{head}", forge.repo), status).await;

    let client = GiteaForge::new(&forge.url.parse().unwrap(), forge.token("gateway").into()).unwrap();
    let checks = client.checks(&RepoRef::stored(&forge.repo), &CommitId::stored(head)).await.unwrap();

    assert_eq!(forge.get(&format!("/repos/{}/commits/{head}/status", forge.repo)).await["state"], "success");
    assert_eq!(checks, Checks::Passing);
}

const PAGE: usize = 10;
const LINES: u64 = 30;
const COMMENTS: u64 = 25;

/// A later Gitea, which pages every list unasked. Its pull request has a review whose line comments fill the
/// timeline's first pages, and then plain comments.
async fn later_gitea(
    Path(path): Path<String>,
    Query(query): Query<HashMap<String, String>>,
) -> ([(&'static str, String); 1], Json<Value>) {
    let row = |id: u64, kind: &str| {
        let time = "2026-01-01T00:00:00Z";
        json!({
            "id": id, "type": kind, "review_id": 1, "user": {"login": "alice"}, "body": "@claude go", "html_url": "",
            "created_at": time, "updated_at": time, "submitted_at": time, "path": "a", "position": 1,
            "original_position": 0, "state": "COMMENT", "comments_count": LINES, "number": 1, "title": "",
            "pull_request": {},
        })
    };
    let lines = (1..=LINES).map(|id| row(id, "code"));
    let comments = (101..=100 + COMMENTS).map(|id| row(id, "comment"));
    let whole = |body| ([("x-total-count", String::new())], Json(body));
    let rows: Vec<Value> = match path.trim_start_matches("repos/a/b/") {
        "settings/api" => return whole(json!({"max_response_items": PAGE})),
        "issues/1" => return whole(row(1, "")),
        "issues/1/timeline" => lines.chain([row(100, "review")]).chain(comments).collect(),
        "issues/1/comments" => comments.collect(),
        "pulls/1/reviews" => vec![row(1, "")],
        "pulls/1/reviews/1/comments" => lines.collect(),
        other => panic!("{other} was not expected"),
    };
    let number = query.get("page").map_or(1, |page| page.parse().unwrap());
    let mut page = rows.chunks(PAGE).nth(number - 1).unwrap_or_default().to_vec();
    let mut total = rows.len();
    if path.ends_with("timeline") {
        page.retain(|row| row["type"] != "code");
        total = page.len();
    }
    ([("x-total-count", total.to_string())], Json(json!(page)))
}

#[tokio::test]
async fn a_review_behind_pages_of_line_comments_is_found_and_no_list_is_cut() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/api/v1/{*path}", get(later_gitea))).into_future(),
    );
    let client = GiteaForge::new(&url.parse().unwrap(), "token".into()).unwrap();

    let pull = client.issue(&RepoRef::stored("a/b").item(ItemKind::Pull, 1)).await.unwrap();
    let history = client.activity(&pull, pull.created_at, &|_, _| false).await.unwrap();

    let is_whole =
        |done: &Activity| matches!(done, Activity::Reviewed(review, _) if review.lines.len() as u64 == LINES);
    assert!(history.activity.iter().any(is_whole), "{history:?}");
    assert_eq!(history.comments.len() as u64, COMMENTS);
}
