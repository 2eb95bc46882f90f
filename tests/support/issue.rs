//! An issue or pull request, as people write in it and read it.

use serde_json::{Value, json};

use super::{Forge, eventually, until};

pub struct Issue {
    pub(super) forge: Forge,
    pub repo: String,
    pub number: u64,
}

#[derive(Debug, Clone)]
pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
    /// All that Gitea says of it, such as `assets` and `updated_at`.
    pub json: Value,
}

impl From<&Value> for Comment {
    fn from(json: &Value) -> Self {
        Self {
            id: json["id"].as_u64().unwrap(),
            author: json["user"]["login"].as_str().unwrap().into(),
            body: json["body"].as_str().unwrap().into(),
            json: json.clone(),
        }
    }
}

impl Issue {
    /// Its path under `/api/v1`.
    pub fn path(&self) -> String {
        format!("/repos/{}/issues/{}", self.repo, self.number)
    }

    /// `OWNER/REPO#N`.
    pub fn reference(&self) -> String {
        format!("{}#{}", self.repo, self.number)
    }

    pub async fn comment(&self, author: &str, text: &str) -> Comment {
        let path = format!("{}/comments", self.path());
        Comment::from(&self.forge.api(author, "POST", &path, json!({"body": text})).await)
    }

    pub async fn assign(&self, author: &str, accounts: &[&str]) {
        self.forge.api(author, "PATCH", &self.path(), json!({"assignees": accounts})).await;
    }

    /// The comments that are there now, oldest first.
    pub async fn comments(&self) -> Vec<Comment> {
        let comments = self.forge.get(&format!("{}/comments", self.path())).await;
        comments.as_array().unwrap().iter().map(Comment::from).collect()
    }

    /// Those of them by `author` that hold `text`.
    pub async fn comments_with(&self, author: &str, text: &str) -> Vec<Comment> {
        let comments = self.comments().await.into_iter();
        comments.filter(|comment| comment.author == author && comment.body.contains(text)).collect()
    }

    /// Waits for a comment by `author` that holds `text`. The system account is `gateway`, and its status
    /// comment repeats the request.
    pub async fn hears(&self, author: &str, text: &str) -> Comment {
        self.hears_times(author, text, 1).await.swap_remove(0)
    }

    /// Waits for at least `count` such comments, and gives all of them. A failure prints the thread.
    pub async fn hears_times(&self, author: &str, text: &str, count: usize) -> Vec<Comment> {
        let mut thread = ShownOnFailure(Vec::new());
        eventually(&format!("{count} comment(s) by {author} with {text:?}"), async || {
            thread.0 = self.comments().await;
            let found =
                thread.0.iter().filter(|comment| comment.author == author && comment.body.contains(text));
            Some(found.cloned().collect::<Vec<_>>()).filter(|found| found.len() >= count)
        })
        .await
    }

    pub async fn has_label(&self, name: &str) -> bool {
        let labels = self.forge.get(&format!("{}/labels", self.path())).await;
        labels.as_array().into_iter().flatten().any(|label| label["name"] == name)
    }

    pub async fn gains_label(&self, name: &str) {
        until(&format!("the label {name}"), async || self.has_label(name).await).await;
    }

    pub async fn loses_label(&self, name: &str) {
        until(&format!("the label {name} to go"), async || !self.has_label(name).await).await;
    }
}

pub(super) struct ShownOnFailure(pub(super) Vec<Comment>);

impl Drop for ShownOnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for comment in &self.0 {
                eprintln!("--- {} wrote ---\n{:.1500}", comment.author, comment.body);
            }
        }
    }
}
