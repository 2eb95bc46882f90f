//! What the owner does with a repository, through each forge's own API.

use base64::{Engine, prelude::BASE64_STANDARD};
use hopgate_forge_mirror::{CommitId, ForgeKind, RepoRef};
use serde_json::{Value, json};

use super::Host;
use crate::support::unique;

fn escaped(path: &str) -> String {
    path.replace('/', "%2F")
}

impl Host {
    /// A repository's path below the API's root.
    pub fn path_of(&self, repo: &RepoRef) -> String {
        match self.kind {
            ForgeKind::GitLab => format!("/projects/{}", escaped(repo.path())),
            _ => format!("/repos/{}", repo.path()),
        }
    }

    /// A call below [`Host::repo`], as `alice`.
    pub async fn in_repo(&self, method: &str, path: &str, body: Value) -> Value {
        self.api("alice", method, &format!("{}{path}", self.path_of(&self.repo)), body).await
    }

    fn name_in(&self, repo: &Value) -> RepoRef {
        let path = repo["full_name"].as_str().or(repo["path_with_namespace"].as_str());
        RepoRef::stored_on(self.name.clone(), path.unwrap())
    }

    pub async fn create_repo(&self, name: &str, is_private: bool) -> RepoRef {
        let (path, mut repo) = match self.kind {
            ForgeKind::GitLab => {
                let group = self.get("/groups/acme%2Fplatform").await["id"].take();
                let visibility = if is_private { "private" } else { "public" };
                let project = json!({"path": name, "namespace_id": group, "visibility": visibility, "initialize_with_readme": true});
                ("/projects", project)
            }
            ForgeKind::GitHub => ("/orgs/acme/repos", json!({"private": is_private, "auto_init": true})),
            _ => ("/orgs/acme/repos", json!({"private": is_private, "auto_init": true, "readme": "Default"})),
        };
        repo["name"] = json!(name);
        self.name_in(&self.api("alice", "POST", path, repo).await)
    }

    /// Gives the new name. [`Host::repo`] keeps the old one.
    pub async fn rename_repo(&self) -> RepoRef {
        let name = format!("renamed-{}", unique());
        self.name_in(&match self.kind {
            ForgeKind::GitLab => self.in_repo("PUT", "", json!({"name": name, "path": name})).await,
            _ => self.in_repo("PATCH", "", json!({"name": name})).await,
        })
    }

    pub async fn recreate_repo(&self) {
        self.in_repo("DELETE", "", Value::Null).await;
        self.create_repo(self.repo.name(), false).await;
    }

    /// Adds a file, on `main` or on a new branch.
    pub async fn push_file(&self, branch: &str, path: &str, text: &str) -> CommitId {
        let (content, contents) = (BASE64_STANDARD.encode(text), format!("/contents/{path}"));
        let commit =
            match self.kind {
                ForgeKind::GitLab => {
                    let action = json!({"action": "create", "file_path": path, "content": text});
                    let commit = json!({"branch": branch, "start_branch": "main", "commit_message": "Add a file", "actions": [action]});
                    self.in_repo("POST", "/repository/commits", commit).await["id"].take()
                }
                ForgeKind::GitHub => {
                    if branch != "main" {
                        let main = self.tip("main").await;
                        self.in_repo(
                            "POST",
                            "/git/refs",
                            json!({"ref": format!("refs/heads/{branch}"), "sha": main}),
                        )
                        .await;
                    }
                    let file = json!({"message": "Add a file", "content": content, "branch": branch});
                    self.in_repo("PUT", &contents, file).await["commit"]["sha"].take()
                }
                _ => self.in_repo("POST", &contents, json!({"content": content, "new_branch": branch})).await
                    ["commit"]["sha"]
                    .take(),
            };
        commit.as_str().unwrap().parse().unwrap()
    }

    /// A branch's newest commit.
    pub async fn tip(&self, branch: &str) -> CommitId {
        let path = match self.kind {
            ForgeKind::GitLab => format!("/repository/branches/{}", escaped(branch)),
            _ => format!("/branches/{}", escaped(branch)),
        };
        let commit = self.in_repo("GET", &path, Value::Null).await["commit"].take();
        commit["sha"].as_str().or(commit["id"].as_str()).unwrap().parse().unwrap()
    }

    /// A file's text on a branch.
    pub async fn file(&self, branch: &str, path: &str) -> Option<String> {
        let route = if self.kind == ForgeKind::GitLab { "repository/files" } else { "contents" };
        let path = format!("{}/{route}/{path}?ref={branch}", self.path_of(&self.repo));
        let (_, file) = self.try_api("alice", "GET", &path, Value::Null).await;
        let content = BASE64_STANDARD.decode(file["content"].as_str()?.replace('\n', "")).unwrap();
        Some(String::from_utf8(content).unwrap())
    }

    /// Reports as a CI server outside the forge does. `None` is a check that still runs.
    pub async fn report_check(&self, commit: &CommitId, name: &str, passed: Option<bool>) {
        let failed = if self.kind == ForgeKind::GitLab { "failed" } else { "failure" };
        let state = passed.map_or("pending", |passed| if passed { "success" } else { failed });
        let key = if self.kind == ForgeKind::GitLab { "name" } else { "context" };
        self.in_repo("POST", &format!("/statuses/{commit}"), json!({key: name, "state": state})).await;
    }

    /// One run of CI that has `passed`, `failed` or was `canceled`. On a fake it is a job with this log, and on
    /// Gitea a status with it as its description.
    pub async fn run_job(&self, commit: &CommitId, name: &str, result: &str, log: &str) {
        if matches!(self.kind, ForgeKind::GitHub | ForgeKind::GitLab) {
            let job =
                json!({"repo": self.repo.path(), "sha": commit, "name": name, "result": result, "log": log});
            self.control("job", job).await;
        } else {
            let state = if result == "passed" { "success" } else { "failure" };
            let status = json!({"context": name, "state": state, "description": log});
            self.in_repo("POST", &format!("/statuses/{commit}"), status).await;
        }
    }

    /// With all events, or with pushes alone.
    pub async fn add_webhook(&self, repo: &RepoRef, url: &str, has_all_events: bool) {
        let config = json!({"url": url, "content_type": "json", "secret": Self::WEBHOOK_SECRET});
        let events = |all: &[&str]| if has_all_events { json!(all) } else { json!(["push"]) };
        let hook = match self.kind {
            ForgeKind::GitLab => {
                let mut hook = json!({"url": url, "token": Self::WEBHOOK_SECRET, "push_events": true});
                for kind in [
                    "issues",
                    "confidential_issues",
                    "note",
                    "confidential_note",
                    "merge_requests",
                    "pipeline",
                    "job",
                ] {
                    hook[format!("{kind}_events")] = json!(has_all_events);
                }
                hook
            }
            ForgeKind::GitHub => {
                json!({"name": "web", "active": true, "events": events(&["*"]), "config": config})
            }
            _ => {
                json!({"type": "gitea", "active": true, "events": events(&["issues", "pull_request", "push", "status"]), "config": config})
            }
        };
        self.api("alice", "POST", &format!("{}/hooks", self.path_of(repo)), hook).await;
    }
}
