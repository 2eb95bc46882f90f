//! What a policy decides, and that the real `opa` decides the same.

use hopgate_dispatch::Policy;
use serde_json::{Value, json};

use super::{gateway_with_policy, open_approval};
use crate::support::*;

#[tokio::test]
async fn a_denied_task_is_rejected_with_the_policys_reason_and_never_runs() {
    let rules = r#"
        decision := "deny" if { input.action == "task"; input.agent == "coder"; contains(input.detail.text, "rm") }
        reason := "Nothing is removed here.""#;
    let gateway = gateway_with_policy(rules, &shell("coder")).await;
    let denied = gateway.agent("coder").send("echo ran; rm x").await;
    assert_eq!((&*denied.state(), denied.outcome(), &*denied.reply()), ("rejected", "denied", ""));
    assert!(denied.status_text().contains("Nothing is removed here."));
    assert_eq!(gateway.agent("coder").send("echo ran").await.answer(), "ran");
}

#[tokio::test]
async fn a_policy_that_fails_denies() {
    let rules = "decision := \"allow\" if input.hop == 0\ndecision := \"ask\" if input.hop == 0";
    let gateway = gateway_with_policy(rules, &shell("coder")).await;
    assert_eq!(gateway.agent("coder").send("true").await.outcome(), "denied");
}

#[tokio::test]
async fn claude_codes_commands_and_tool_calls_are_decided_one_by_one() {
    let rules = r#"
        decision := "deny" if { input.action == "command"; contains(input.detail.command, "forbidden") }
        decision := "ask" if { input.action == "command"; contains(input.detail.command, "risky") }
        decision := "deny" if { input.action == "tool"; input.detail.tool == "read_thread" }"#;
    let model = Model::start().await;
    let gateway = gateway_with_policy(rules, &model.agent("claude")).await;
    let claude = gateway.agent("claude");
    let first = claude.send("RUN touch forbidden").await;
    assert!(first.answer().contains("Policy denies this command"), "{first:?}");
    assert!(
        claude
            .send(Message::new("CALL read_thread {}").after(&first))
            .await
            .answer()
            .contains("Policy denies this tool")
    );

    claude.start(Message::new("RUN touch risky; ls").after(&first)).await;
    let (task, approval) = open_approval(&gateway, "claude").await;
    assert!(task.status_text().contains("touch risky; ls"), "{task:?}");
    gateway.cli(&["approvals", "approve", &approval]).await.ok();
    assert_eq!(claude.reaches(task.id(), "completed").await.answer(), "risky");
}

#[tokio::test]
async fn a_policy_narrows_the_hosts_that_the_config_allows() {
    let (open, closed) = (Model::start().await, Model::start().await);
    let rules = format!(
        "decision := \"deny\" if {{ input.action == \"egress\"; input.detail.port == {} }}",
        closed.url.rsplit(':').next().unwrap()
    );
    let gateway = gateway_with_policy(&rules, &(shell("coder") + "allow_hosts = [\"127.0.0.1\"]\n")).await;
    let fetch =
        |model: &Model| format!("curl -s -o /dev/null --noproxy '' -w '%{{http_code}} ' {};", model.url);
    assert_eq!(gateway.agent("coder").send(fetch(&open) + &fetch(&closed)).await.answer(), "404 403");
}

#[tokio::test]
async fn the_real_opa_gives_the_same_decisions_on_every_example_policy() {
    let details = [
        ("task", json!({ "text": "fix it", "door": "a2a" })),
        ("tool", json!({ "tool": "memory_add", "arguments": {} })),
        ("tool", json!({ "tool": "memory_add", "arguments": { "scope": "fleet" } })),
        ("tool", json!({ "tool": "memory_search", "arguments": {} })),
        ("tool", json!({ "tool": "review", "arguments": {} })),
        ("command", json!({ "command": "ls" })),
        ("command", json!({ "command": "cargo publish --locked" })),
        ("egress", json!({ "host": "packages.example.com", "port": 443 })),
        ("egress", json!({ "host": "packages.example.com", "port": 22 })),
        ("push", json!({ "files": ["src/a.rs"], "ci_files": [] })),
        ("push", json!({ "files": ["db/migrations/1.sql"], "ci_files": [] })),
        ("push", json!({ "files": ["Jenkinsfile"], "ci_files": ["Jenkinsfile"] })),
        ("merge", json!({ "pull": 2, "head": "abc", "base": "main" })),
    ];
    let inputs: Vec<Value> = details
        .iter()
        .flat_map(|(action, detail)| {
            [(false, "admin", 0), (true, "admin", 0), (false, "ci", 2)].map(|(untrusted, client, hop)| {
                json!({
                    "action": action, "agent": "claude", "client": client, "repo": "acme/widgets", "issue": 1,
                    "hop": hop, "untrusted": untrusted, "detail": detail,
                })
            })
        })
        .collect();
    for name in ["examples/policy.rego", "examples/strict-policy.rego"] {
        let policy = Policy::new(name, &std::fs::read_to_string(tools::project(name)).unwrap()).unwrap();
        let ours: Vec<_> = inputs.iter().map(|input| policy.evaluate(input)).collect();
        let query = r#"[[d, r] | some one in input; all := data.hopgate with input as one; d := all.decision; r := object.get(all, "reason", "")]"#;
        let mut opa = tools::command(tools::installed("bin/opa"));
        opa.args(["eval", "--stdin-input", "--format=raw", "--data"]).arg(tools::project(name)).arg(query);
        let theirs: Vec<(String, String)> =
            serde_json::from_value(Output::of(&mut opa, &json!(inputs).to_string()).await.json()).unwrap();
        assert_eq!(ours, theirs, "{name}");
        assert!(["allow", "ask"].iter().all(|decision| ours.iter().any(|(ours, _)| ours == decision)));
    }
}

#[tokio::test]
async fn a_fallback_agent_is_no_way_round_the_policy() {
    let model = Model::start().await;
    let agents = model.agent("codex") + "fallback = \"spare\"\n" + &scripted("spare", "echo ran");
    let gateway = gateway_with_policy(r#"decision := "deny" if input.agent == "spare""#, &agents).await;
    let task = gateway.agent("codex").send("FAIL 429").await;
    assert_eq!((task.outcome(), &*task.reply()), ("denied", ""));
}
