//! Pull requests, tools, policy, approvals, budgets and the audit.

mod approvals;
mod audit;
mod budgets;
mod checks;
mod commits;
mod contest;
mod cuts;
mod following;
mod large;
mod policy;
mod pull_requests;
pub mod receipts;
pub mod repo;
mod reviews;
mod starting_over;
mod story;
mod tools;
mod whole_repositories;
mod workspaces;

use std::path::Path;

use serde_json::Value;

use crate::support::*;

/// A gateway whose policy is `rules`, with everything else allowed.
async fn gateway_with_policy(rules: &str, config: &str) -> Gateway {
    let mut gateway = Gateway::stopped();
    gateway.write("policy.rego", format!("package hopgate\ndefault decision := \"allow\"\n{rules}"));
    gateway.configure(&format!("policy = \"policy.rego\"\n{config}")).serve().await;
    gateway
}

/// Waits for the one approval that is open, and gives its id.
async fn open_approval(gateway: &Gateway, agent: &str) -> (Task, String) {
    eventually("an approval", async || {
        let waiting =
            gateway.agent(agent).tasks().await.into_iter().find(|task| task.meta("approval").is_string())?;
        let id = waiting.meta("approval").as_str()?.to_owned();
        Some((waiting, id))
    })
    .await
}

/// Waits until the repository has an open pull request, and checks that it has no other.
async fn the_pull_request(forge: &Forge) -> Value {
    let pulls = eventually("a pull request", async || {
        let pulls = forge.get(&format!("/repos/{}/pulls?state=open", forge.repo)).await;
        pulls.as_array().filter(|pulls| !pulls.is_empty()).cloned()
    });
    let [pull] = <[Value; 1]>::try_from(pulls.await).unwrap();
    pull
}

/// Waits for the open pull request from this branch, and for the gateway to say so on the issue.
async fn pull_from(issue: &Issue, forge: &Forge, branch: &str) -> Value {
    let pull = eventually(&format!("a pull request from {branch}"), async || {
        let pulls = forge.get(&format!("/repos/{}/pulls?state=open", forge.repo)).await;
        pulls.as_array()?.iter().find(|pull| pull["head"]["ref"] == branch).cloned()
    })
    .await;
    issue.hears("gateway", &format!("in pull request {}#{}.", forge.repo, pull["number"])).await;
    forge.get(&format!("/repos/{}/pulls/{}", forge.repo, pull["number"])).await
}

async fn close(forge: &Forge, number: impl std::fmt::Display) {
    forge
        .api(
            "alice",
            "PATCH",
            &format!("/repos/{}/issues/{number}", forge.repo),
            serde_json::json!({ "state": "closed" }),
        )
        .await;
}

async fn has_file(forge: &Forge, branch: &str, path: &str) -> bool {
    let request = forge.request("alice", "GET", &format!("/repos/{}/raw/{path}?ref={branch}", forge.repo));
    request.send().await.unwrap().status().is_success()
}

/// Runs a shell script with git in a folder of the test's own.
async fn sh(folder: &Path, script: &str) -> String {
    let mut shell = crate::support::tools::command("sh");
    shell
        .args(["-ec", script])
        .current_dir(folder)
        .env("PATH", format!("{}:/usr/bin:/bin", crate::support::tools::path()));
    for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
        shell.env(name, "alice");
    }
    Output::of(&mut shell, "").await.ok().trim().to_owned()
}
