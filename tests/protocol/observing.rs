//! Logs, traces and metrics.

use serde_json::{Value, json};

use super::{Answer, ECHO, client, get, remote::remote, rest_request, token};
use crate::support::*;

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[tokio::test]
async fn the_callers_trace_is_logged_for_its_hops_and_on_the_next_gateway() {
    let mut far = Gateway::stopped();
    far.env("HOPGATE_LOG_FORMAT", "json").configure(&(ECHO.to_owned() + &client("near"))).serve().await;
    let partner = remote("partner", &far.url, "echo") + &format!("token = \"{}\"\n", token("near"));
    let mut near = Gateway::stopped();
    near.configure(&(scripted("first", "echo '@partner go on'") + &partner))
        .serve_with(&["--log-format", "json"])
        .await;

    let send = rest_request(&near.agent("first"), "POST message:send").header("traceparent", TRACE);
    Answer::to(send.json(&json!({ "message": Message::new("begin").0 }))).await;

    for (gateway, agent) in [(&near, "first"), (&near, "partner"), (&far, "echo")] {
        let settled = async || {
            let log = gateway.log();
            let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            lines
                .map(|line| serde_json::from_str::<Value>(line).unwrap())
                .find(|line| line["agent"] == agent && line["outcome"] == "ok")
        };
        let line = eventually("the task's end in the log", settled).await;
        assert_eq!(
            [&line["traceparent"], &line["task"]],
            [TRACE, gateway.agent(agent).tasks().await[0].id()]
        );
    }
}

#[tokio::test]
async fn metrics_count_tasks_by_agent_and_outcome() {
    let gateway = Gateway::start(&(shell("sh") + ECHO)).await;
    for (agent, text) in [("echo", "one"), ("echo", "two"), ("sh", "exit 1")] {
        gateway.agent(agent).send(text).await;
    }
    gateway.cli(&["pause"]).await.ok();
    gateway.agent("sh").start("true").await;

    let metrics = get(format!("{}/metrics", gateway.url)).await.text;

    for line in [
        r#"hopgate_tasks_total{agent="echo",outcome="ok"} 2"#,
        r#"hopgate_tasks_total{agent="sh",outcome="error"} 1"#,
        r#"hopgate_task_duration_seconds_count{agent="echo"} 2"#,
        r#"hopgate_open_tasks{agent="sh",state="submitted"} 1"#,
        "hopgate_paused 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in {metrics}");
    }
}

#[tokio::test]
async fn a_public_gateways_metrics_need_a_token_but_no_scope() {
    let gateway =
        Gateway::start(&format!("public_url = \"https://gw.example\"{ECHO}{}scopes = []", client("scraper")))
            .await;
    let scrape = || http().get(format!("{}/metrics", gateway.url));

    assert_eq!(Answer::to(scrape()).await.status, 401);
    assert_eq!(Answer::to(scrape().bearer_auth(token("scraper"))).await.status, 200);
}
