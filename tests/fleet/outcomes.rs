//! Exit code 0 is not success, and each kind of failure is told from the others.

use super::*;

async fn run(script: &str, keys: &str) -> (Task, String) {
    let gateway = Gateway::start(&(fake_claude("a", script) + keys)).await;
    follow(&gateway.agent("a"), "go").await
}

#[tokio::test]
async fn a_rate_limit_that_calls_itself_a_success_is_a_quota_failure_and_no_answer() {
    let text = "API Error: Rate limit reached";
    let result = emit(json!({"type": "result", "subtype": "success", "is_error": true, "result": text}));
    let (task, _) = run(&(says(text) + &result), "").await;
    assert_failed(&task, "quota", "Rate limit reached");
    assert_eq!(task.reply(), "");
}

#[tokio::test]
async fn no_output_is_no_success() {
    assert_failed(&run("exit 0", "").await.0, "error", "login");
}

#[tokio::test]
async fn a_crash_keeps_the_partial_answer_and_names_no_path_of_the_host() {
    let (task, _) = run(&format!("{}echo \"$0: out of luck\" >&2; exit 7", says("So far")), "").await;
    assert_failed(&task, "error", "code 7: …: out of luck");
    assert_eq!(task.reply(), "So far");
}

#[tokio::test]
async fn silence_ends_as_a_timeout_with_the_partial_answer() {
    let (task, _) = run(&format!("{}sleep 600", says("So far")), "idle_timeout = \"4s\"\n").await;
    assert_failed(&task, "timeout", "`idle_timeout`");
    assert_eq!(task.reply(), "So far");
}

#[tokio::test]
async fn an_event_of_eleven_megabytes_is_skipped_with_a_note() {
    let huge = r#"printf '{"type":"user","x":"'; head -c 11000000 /dev/zero | tr '\0' x; echo '"}'"#;
    let (task, progress) = run(&format!("{huge}\n{}", succeeds("delivered")), "").await;
    assert_eq!(task.answer(), "delivered");
    assert!(progress.contains("`line_size`"), "{progress}");
}

#[tokio::test]
async fn denied_tools_show_in_the_task_and_in_the_thread() {
    let denials = ["git diff", "make test", "cat notes"]
        .map(|command| json!({"tool_name": "Bash", "tool_input": {"command": command}}));
    let result = emit(
        json!({"type": "result", "is_error": false, "result": "Approved.", "permission_denials": denials}),
    );
    let World { gateway, forge } = World::start(&fake_claude("a", &result)).await;
    let agent = gateway.agent("a");

    let (task, progress) = follow(&agent, "review").await;
    assert_eq!(task.answer(), "Approved.");
    assert_eq!(progress.matches("was denied").count(), 3, "{progress}");
    forge.issue_of(&agent, task.id()).await.hears("gateway", "was denied: make test").await;
}

#[tokio::test]
async fn a_missing_program_is_named_with_its_remedy() {
    let mut gateway = Gateway::stopped();
    // On a shared ledger the task waits for a node that has the program.
    gateway.database = None;
    gateway.configure("[agents.absent]\nlauncher = \"codex\"\n").serve().await;
    assert_failed(&gateway.agent("absent").send("go").await, "error", "Install `codex`");
}
