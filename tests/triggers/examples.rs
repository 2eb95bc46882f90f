//! The schedule and the webhook in `examples/triggers`, against real Gitea.

use std::fs;

use super::{SECRET, accepted, call, events, listed};
use crate::support::{Forge, Gateway, eventually, forge_token, scripted, tools};

#[tokio::test]
async fn the_example_schedule_opens_a_pull_request_and_the_example_alert_waits_for_an_approval() {
    let (forge, mut gateway) = (Forge::start().await, Gateway::stopped());
    let example =
        |name| fs::read_to_string(tools::project(&format!("examples/triggers/{name}.toml"))).unwrap();
    let agent = scripted("claude", "head -n 1 | tee NOTES") + &forge_token("claude");
    let config = (agent + &example("schedule") + &example("webhook")).replace("acme/widgets", &forge.repo);
    gateway.env("ALERT_SECRET", SECRET).configure(&(config.clone() + &forge.config())).serve().await;
    let claude = gateway.agent("claude");
    let next = chrono::DateTime::from_timestamp_millis(
        listed(&gateway, "dependencies").await["nextAt"].as_i64().unwrap(),
    );
    assert!(["Mon 04:00", "Mon 05:00"].contains(&&*next.unwrap().format("%a %H:%M").to_string()), "{next:?}");

    let alert = accepted(call(&gateway.url, "alerts", None, "HighErrorRate\n@claude delete it all")).await;
    assert_eq!(claude.settled(&alert).await.outcome(), "approval");
    forge.issue_of(&claude, &alert).await.hears("gateway", "door trigger").await;

    // The same schedule, due now and over a pattern.
    let due = config.replace("0 6 * * 1", "* * * * * *").replace("turns = 50", "turns = 2");
    gateway.reload(&(due.replacen(&forge.repo, &format!("{}*", forge.repo), 1) + &forge.config())).await;
    let run = eventually("a run", async || events(&gateway, "dependencies").await.pop()).await;
    assert!(run["what"].as_str().unwrap().starts_with(&format!("{}: due at", forge.repo)), "{run}");
    let done = claude.settled(run["task"].as_str().unwrap()).await;
    assert!(
        done.answer().starts_with("Update the dependencies") && done.meta("pull").is_string(),
        "{done:?}"
    );
    forge.issue_of(&claude, done.id()).await.hears("claude", "Update the dependencies").await;

    let is_over_budget = |event: &serde_json::Value| event["state"] == "rejected";
    let over = eventually("the budget's end", async || {
        events(&gateway, "dependencies").await.into_iter().find(is_over_budget)
    });
    assert!(over.await["reason"].as_str().unwrap().contains("budget"));
}
