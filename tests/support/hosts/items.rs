//! What people write and read in issues and pull requests, through each forge's own API.

use hopgate_forge_mirror::{ForgeKind, ItemKind, ItemRef, RepoRef};
use serde_json::{Value, json};

use super::Host;
use crate::support::{Agent, Comment, eventually, issue::ShownOnFailure};

fn comment_in(json: &Value) -> Comment {
    let author = json["user"]["login"].as_str().or(json["author"]["username"].as_str());
    Comment {
        id: json["id"].as_u64().unwrap(),
        author: author.unwrap().into(),
        body: json["body"].as_str().unwrap().into(),
        json: json.clone(),
    }
}

fn item_in(repo: &RepoRef, kind: ItemKind, json: &Value) -> ItemRef {
    repo.item(kind, json["number"].as_u64().or(json["iid"].as_u64()).unwrap())
}

impl Host {
    /// An item's path below the API's root.
    pub fn item_path(&self, item: &ItemRef) -> String {
        let kind = if self.kind == ForgeKind::GitLab && item.is_pull() { "merge_requests" } else { "issues" };
        format!("{}/{kind}/{}", self.path_of(&item.repo), item.number)
    }

    fn comments_path(&self, item: &ItemRef) -> String {
        format!(
            "{}/{}",
            self.item_path(item),
            if self.kind == ForgeKind::GitLab { "notes" } else { "comments" }
        )
    }

    pub async fn open_issue(&self, author: &str, title: &str, body: &str) -> ItemRef {
        let key = if self.kind == ForgeKind::GitLab { "description" } else { "body" };
        let path = format!("{}/issues", self.path_of(&self.repo));
        item_in(
            &self.repo,
            ItemKind::Issue,
            &self.api(author, "POST", &path, json!({"title": title, key: body})).await,
        )
    }

    /// How many issues a repository has, if fewer than a page.
    pub async fn count_issues(&self, repo: &RepoRef) -> usize {
        self.get(&format!("{}/issues?state=all", self.path_of(repo))).await.as_array().unwrap().len()
    }

    /// Waits until the task is mirrored in this repository, and gives its issue.
    pub async fn issue_of(&self, agent: &Agent, task: &str, repo: &RepoRef) -> ItemRef {
        let number =
            eventually("the task's issue", async || agent.get(task).await.meta("issue").as_u64()).await;
        repo.item(ItemKind::Issue, number)
    }

    /// Waits for the open pull request from a branch, and checks that it has no other.
    pub async fn pull_from(&self, branch: &str) -> ItemRef {
        let path =
            if self.kind == ForgeKind::GitLab { "/merge_requests?state=opened" } else { "/pulls?state=open" };
        let what = format!("a pull request from {branch}");
        let pulls = eventually(&what, async || {
            let mut pulls = self.in_repo("GET", path, Value::Null).await.as_array()?.clone();
            pulls.retain(|pull| pull["head"]["ref"] == branch || pull["source_branch"] == branch);
            Some(pulls).filter(|pulls| !pulls.is_empty())
        });
        let [pull] = <[Value; 1]>::try_from(pulls.await).unwrap();
        item_in(&self.repo, ItemKind::Pull, &pull)
    }

    pub async fn comment(&self, item: &ItemRef, author: &str, text: &str) -> Comment {
        comment_in(&self.api(author, "POST", &self.comments_path(item), json!({"body": text})).await)
    }

    /// As `alice`.
    pub async fn assign(&self, item: &ItemRef, account: &str) {
        let (path, login) = (self.item_path(item), self.login(account));
        if self.kind == ForgeKind::GitLab {
            let id = self.get(&format!("/users?username={login}")).await[0]["id"].take();
            self.api("alice", "PUT", &path, json!({"assignee_ids": [id]})).await;
        } else {
            self.api("alice", "PATCH", &path, json!({"assignees": [login]})).await;
        }
    }

    pub async fn labels(&self, item: &ItemRef) -> Vec<String> {
        let labels = self.get(&self.item_path(item)).await["labels"].take();
        let name = |label: &Value| label.as_str().or(label["name"].as_str()).unwrap().to_owned();
        labels.as_array().into_iter().flatten().map(name).collect()
    }

    /// The comments that are there now, oldest first, without the forge's own notes.
    pub async fn comments(&self, item: &ItemRef) -> Vec<Comment> {
        let mut all = Vec::new();
        for page in 1.. {
            let query = match self.kind {
                ForgeKind::GitHub | ForgeKind::GitLab => format!("?per_page=100&page={page}"),
                _ => String::new(),
            };
            let listed = self.get(&(self.comments_path(item) + &query)).await;
            let listed = listed.as_array().unwrap();
            all.extend(listed.iter().filter(|comment| comment["system"] != true).map(comment_in));
            if query.is_empty() || listed.len() < 100 {
                break;
            }
        }
        all.sort_by_key(|comment| comment.id);
        all
    }

    /// Those of them by `author` that hold `text`.
    pub async fn comments_with(&self, item: &ItemRef, author: &str, text: &str) -> Vec<Comment> {
        let comments = self.comments(item).await.into_iter();
        comments
            .filter(|comment| comment.author == self.login(author) && comment.body.contains(text))
            .collect()
    }

    /// Waits for a comment by `author` that holds `text`. A failure prints the thread.
    pub async fn hears(&self, item: &ItemRef, author: &str, text: &str) -> Comment {
        let mut thread = ShownOnFailure(Vec::new());
        eventually(&format!("a comment by {author} with {text:?} in {item}"), async || {
            thread.0 = self.comments(item).await;
            thread.0.iter().find(|it| it.author == self.login(author) && it.body.contains(text)).cloned()
        })
        .await
    }
}
