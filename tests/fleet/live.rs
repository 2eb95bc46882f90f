//! `hopgate doctor --live`, with the stand-in as the real model.

use super::{doctor::findings, *};

// The other five pass too when they are named here, and take much longer.
for_each_cli!(an_edit_a_command_a_tool_and_a_resume_are_tried: claude codex);

async fn an_edit_a_command_a_tool_and_a_resume_are_tried(cli: &str) {
    let model = Model::start().await;
    let call = match cli {
        "grok" => r#"use_tool {"tool_name": "hopgate__check_word", "tool_input": {}}"#,
        "qwen" => r#"tool_call {"name": "mcp__hopgate__check_word", "arguments": {}}"#,
        _ => "check_word {}",
    };
    let steps = format!("STEPS RUN echo green > note.txt\nRUN sh probe.sh\nCALL {call}");
    model.on("a check of your tools", &steps).await;
    model.on("Which word did", "REPEAT").await;
    let config = real(&model, cli) + "prices = { input = 1.0, output = 10.0 }\n" + &shell("sh");
    let output = Gateway::stopped().configure(&config).cli(&["doctor", "--live", "--json"]).await;

    let found = findings(&output, &format!("agent {cli}, live"));
    for step in ["edited a file", "ran a shell command", "called a hopgate tool", "resumed its session"] {
        assert!(found.contains(&format!("ok it {step}")), "{output:?}");
    }
    let used = format!("it used {0}00 input and {0}0 output tokens", model.requests().len());
    assert!(found.contains(&used), "{found}");
    assert!(output.stderr.contains("about $0.22 at its `prices`, paid by its api_key"), "{output:?}");
    assert_eq!((output.code, findings(&output, "agent sh, live").as_str()), (0, ""));
}

#[tokio::test]
async fn words_prove_nothing_and_only_the_named_agents_are_tried() {
    let model = Model::start().await;
    let boasts =
        fake_cli("claude", &format!("[ $1 = --version ] || cat > /dev/null\n{}", succeeds("I did it all.")));
    let agent = |name: &str, launcher: &str| {
        format!("[agents.{name}]\nlauncher = {launcher:?}\nbase_url = {:?}\nmodel = \"m\"\n", model.url)
    };
    let config =
        agent("a", "claude") + &format!("program = {boasts:?}\n") + &agent("b", "chat") + &agent("c", "chat");
    let mut gateway = Gateway::stopped();
    let output = gateway.configure(&config).cli(&["doctor", "--json", "--live", "A", "@b"]).await;

    assert_eq!(
        (output.code, findings(&output, "agent a, live").matches("failed ").count()),
        (1, 4),
        "{output:?}"
    );
    assert!(findings(&output, "agent b, live").starts_with("ok it answered"), "{output:?}");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(gateway.cli(&["doctor", "--live", "nobody"]).await.code, 2);
}
