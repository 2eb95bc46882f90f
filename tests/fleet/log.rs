//! What the gateway's log says of a task, and what it keeps to itself.

use super::*;

#[tokio::test]
async fn the_log_has_each_turn_wait_and_end_but_no_question() {
    let config = "[launchers.lines]\ncommand = [\"sh\"]\nbriefing = false\noutput = \"jsonl\"\n\
                  pointers = { text = \"/say\", question = \"/ask\" }\n[agents.a]\nlauncher = \"lines\"\n";
    let mut gateway = Gateway::stopped();
    gateway.configure(config).serve_with(&["--log-format", "json"]).await;
    let agent = gateway.agent("a");

    let task = agent.send(r#"echo '{"ask": "Which secret plan?"}'"#).await;
    let answer = Message::new("echo out of luck >&2; exit 3").with("taskId", task.id());
    assert_failed(&agent.send(answer).await, "error", "out of luck");

    let log = gateway.log();
    let lines = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let own = Vec::from_iter(lines.iter().filter(|line| line["task"] == task.id() && line["agent"] == "a"));
    let said = |field: &str| Vec::from_iter(own.iter().map(|line| line[field].as_str().unwrap_or_default()));
    assert_eq!(said("message"), ["a turn began", "task waits", "a turn began", "task settled"]);
    assert_eq!(said("outcome"), ["", "question", "", "error"]);
    assert!(said("reason")[3].contains("out of luck") && !log.contains("secret plan"), "{log}");
    let token = gateway.data_dir().join("admin.token");
    assert!(log.contains(&format!("opens the dashboard at /ui, is in {}", token.display())), "{log}");
}
