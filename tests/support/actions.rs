//! A runner for Gitea Actions that runs nothing: it speaks the runner's protocol, and the test gives each job's result.

use serde_json::{Value, json};

use super::{Forge, eventually, http, in_time};

pub struct Runner {
    url: String,
    uuid: String,
    token: String,
}

impl Runner {
    /// Turns Actions on in the forge's repository, and takes its jobs that have `runs-on: test`.
    pub async fn register(forge: &Forge) -> Self {
        let repo = format!("/repos/{}", forge.repo);
        forge.api("alice", "PATCH", &repo, json!({"has_actions": true})).await;
        let key = forge
            .api("alice", "POST", &format!("{repo}/actions/runners/registration-token"), Value::Null)
            .await;
        let url = format!("{}/api/actions/runner.v1.RunnerService", forge.url);
        let new = Self { url, uuid: String::new(), token: String::new() };
        let known =
            new.call("Register", json!({"name": "test", "token": key["token"], "labels": ["test"]})).await;
        let [uuid, token] =
            ["uuid", "token"].map(|field| known["runner"][field].as_str().unwrap().to_owned());
        Self { uuid, token, ..new }
    }

    /// Waits for a job. From its name and commit, `run` gives `SUCCESS`, `FAILURE` or `CANCELLED`, and the log.
    pub async fn run(&self, run: impl AsyncFnOnce(&str, &str) -> (&'static str, String)) {
        let task =
            eventually("a job", async || self.call("FetchTask", json!({})).await.get("task").cloned()).await;
        let [job, commit] = ["job", "sha"].map(|field| task["context"][field].as_str().unwrap());
        let (result, log) = run(job, commit).await;
        let now = chrono::Utc::now().to_rfc3339();
        let rows = Vec::from_iter(log.lines().map(|line| json!({"time": now, "content": line})));
        self.call("UpdateLog", json!({"taskId": task["id"], "index": 0, "rows": rows, "noMore": true})).await;
        let state = json!({"id": task["id"], "result": format!("RESULT_{result}"), "stoppedAt": now});
        self.call("UpdateTask", json!({"state": state})).await;
    }

    async fn call(&self, method: &str, body: Value) -> Value {
        let request = http().post(format!("{}/{method}", self.url)).json(&body);
        let request = request.header("x-runner-uuid", &self.uuid).header("x-runner-token", &self.token);
        let answer = in_time("Gitea's answer", request.send()).await.unwrap();
        let (status, text) = (answer.status(), answer.text().await.unwrap());
        assert!(status.is_success(), "{method}: {status} {text}");
        serde_json::from_str(&text).unwrap()
    }
}
