//! The triggers on a forge's events, as `examples/triggers` has them, against real Gitea.

mod checks;
mod once;
mod people;
mod pulls;
mod workflows;

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::events;
use crate::support::{
    Forge, Gateway, Issue, Task, call_tool, eventually, forge_token, scripted, tools, until,
};

/// How the gateway learns of events.
#[derive(Clone, Copy, PartialEq)]
enum Via {
    Webhook,
    Poller,
    Both,
}

/// Makes one test for webhooks alone, and one for the poller alone.
macro_rules! both_ways {
    ($test:ident) => {
        mod $test {
            #[tokio::test]
            async fn by_webhook() {
                super::$test(super::Via::Webhook).await;
            }

            #[tokio::test]
            async fn by_poller() {
                super::$test(super::Via::Poller).await;
            }
        }
    };
}
use both_ways;

struct Scene {
    gateway: Gateway,
    forge: Forge,
}

fn examples(names: &[&str]) -> String {
    names
        .iter()
        .map(|name| fs::read_to_string(tools::project(&format!("examples/triggers/{name}.toml"))).unwrap())
        .collect()
}

/// The agent `claude`. It runs a mention as a script. For a trigger it counts its session's turns, repeats the request,
/// and writes what that says is expected, or else something new.
fn author() -> String {
    let checks = call_tool("read_checks", json!({}));
    let script = format!(
        r#"request=$(cat); echo turn >> ~/turns
        case $request in Repair*|Make*|Merge*|Solve*|*'whole review'*) ;; *) eval "$request"; exit;; esac
        echo "turn $(wc -l < ~/turns)"; printf '%s\n' "$request" | sed 's/^/| /'
        printf '%s\n' "$request" | sed -n 's/.*expected: //p' | grep . > answer || wc -l < ~/turns > answer
        case $request in Repair*) {checks};; esac"#
    );
    scripted("claude", &script) + &forge_token("claude")
}

async fn add_webhook(forge: &Forge, gateway: &Gateway) {
    let url = format!("{}/forge/webhook", gateway.url);
    let alice =
        hopgate_forge_mirror::Gitea::new(&forge.url.parse().unwrap(), forge.token("alice").into()).unwrap();
    alice.create_hook(&forge.repo, &url, &Forge::WEBHOOK_SECRET.into()).await.unwrap();
}

impl Scene {
    async fn start(via: Via, config: &str) -> Self {
        let (forge, interval) = (Forge::start().await, if via == Via::Webhook { "0" } else { "1s" });
        let gateway =
            Gateway::start(&format!("{config}{}poll_interval = {interval:?}\n", forge.config())).await;
        if via != Via::Poller {
            add_webhook(&forge, &gateway).await;
        }
        Self { gateway, forge }
    }

    async fn api(&self, account: &str, method: &str, path: &str, body: Value) -> Value {
        self.forge.api(account, method, &format!("/repos/{}{path}", self.forge.repo), body).await
    }

    /// Alice adds a file to a branch, which is made from `main` if need be. Gives the commit.
    async fn push(&self, branch: &str, path: &str, content: &str) -> String {
        let asked =
            self.forge.request("alice", "GET", &format!("/repos/{}/branches/{branch}", self.forge.repo));
        let key = if asked.send().await.unwrap().status().is_success() { "branch" } else { "new_branch" };
        let file = json!({"content": BASE64_STANDARD.encode(content), key: branch});
        self.api("alice", "POST", &format!("/contents/{path}"), file).await["commit"]["sha"]
            .as_str()
            .unwrap()
            .into()
    }

    async fn open_pull(&self, author: &str, branch: &str, title: &str, body: &str) -> Issue {
        self.push(branch, &format!("{branch}.txt"), "new").await;
        let pull = json!({"head": branch, "base": "main", "title": title, "body": body});
        self.forge.issue(
            &self.forge.repo,
            self.api(author, "POST", "/pulls", pull).await["number"].as_u64().unwrap(),
        )
    }

    /// The pull request that Claude opens on a mention, and its branch.
    async fn agents_pull(&self) -> (Issue, String) {
        let issue = self.forge.open_issue("alice", "The answer", "@claude echo 41 > answer").await;
        issue.hears("gateway", "The change is in pull request").await;
        (self.forge.issue(&self.forge.repo, issue.number + 1), format!("hopgate/issue-{}", issue.number))
    }

    async fn head(&self, pull: &Issue) -> String {
        self.api("alice", "GET", &format!("/pulls/{}", pull.number), Value::Null).await["head"]["sha"]
            .as_str()
            .unwrap()
            .into()
    }

    async fn file(&self, commit: &str, path: &str) -> String {
        let url = format!("/repos/{}/raw/{path}?ref={commit}", self.forge.repo);
        self.forge.request("alice", "GET", &url).send().await.unwrap().text().await.unwrap()
    }

    /// Reports as a CI server outside the forge does.
    async fn fail(&self, commit: &str, check: &str, description: &str) {
        let status = json!({"state": "failure", "context": check, "description": description});
        self.api("alice", "POST", &format!("/statuses/{commit}"), status).await;
    }

    /// Waits until a trigger's list gives this reason for an event that holds `what`.
    async fn skips(&self, trigger: &str, what: &str, reason: &str) {
        let holds = |event: &Value, field: &str, text: &str| {
            event[field].as_str().is_some_and(|it| it.contains(text))
        };
        until(&format!("{trigger} to say {reason:?}"), async || {
            let events = events(&self.gateway, trigger).await;
            events.iter().any(|event| holds(event, "what", what) && holds(event, "reason", reason))
        })
        .await;
    }

    /// Waits until the agent has this many tasks and all have ended or wait, and checks that it has no more. Oldest first.
    async fn tasks(&self, agent: &str, count: usize) -> Vec<Task> {
        let mut tasks = eventually(&format!("{count} task(s) of {agent}"), async || {
            let tasks = self.gateway.agent(agent).tasks().await;
            (tasks.len() >= count && tasks.iter().all(Task::is_settled)).then_some(tasks)
        })
        .await;
        assert_eq!(tasks.len(), count, "{tasks:#?}");
        tasks.reverse();
        tasks
    }
}

/// Checks that each task is a hop from the one before it, and that the last is held.
#[track_caller]
fn assert_held_chain(tasks: &[&Task]) {
    for (hop, pair) in (1..).zip(tasks.windows(2)) {
        assert_eq!(
            (pair[1].meta("hop"), pair[1].meta("parent")),
            (&json!(hop), &json!(pair[0].id())),
            "{tasks:#?}"
        );
        assert_eq!(pair[0].outcome(), "ok");
    }
    assert_eq!(tasks.last().unwrap().outcome(), "hop-cap");
}
