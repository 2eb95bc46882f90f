//! Rate limits and quotas: short waits, hopeless retries, waiting for the reset, and the fallback agent.

use super::*;

/// Reports a limit on a cold turn, and answers when resumed.
fn limited_once(resets_in: &str) -> String {
    let text = format!("Usage limit reached. Resets in {resets_in}");
    let limit = emit(json!({"type": "result", "is_error": true, "result": text, "session_id": "s1"}));
    format!("case \"$*\" in *'--resume s1'*) {};; *) {limit};; esac", succeeds("resumed"))
}

/// Codex by itself gives up at the first 429.
#[tokio::test]
async fn a_short_retry_after_is_waited_out() {
    let model = Model::start().await;
    let gateway = Gateway::start(&model.agent("codex")).await;
    let (task, progress) = follow(&gateway.agent("codex"), "BUSY 1 2").await;
    assert_eq!(task.answer(), "OK");
    assert!(progress.contains("trying again in 2s"), "{progress}");
}

#[tokio::test]
async fn a_long_or_endless_retry_after_ends_the_turn() {
    let model = Model::start().await;
    let gateway = Gateway::start(&model.agent("claude")).await;
    let agent = gateway.agent("claude");
    let (long, endless) = tokio::join!(agent.send("FAIL 429 7200"), agent.send("FAIL 429 3"));
    assert_failed(&long, "quota", "in 2h");
    assert_failed(&endless, "quota", "429");
}

#[tokio::test]
async fn retry_noise_is_no_progress_and_the_next_task_is_spared_it() {
    let noise = "while :; do echo 'Attempt failed with status 429: daily quota exceeded' >&2; sleep 1; done";
    let gateway = Gateway::start(&fake_claude("a", noise)).await;
    assert_failed(&gateway.agent("a").send("go").await, "quota", "daily quota exceeded");
    assert_failed(&gateway.agent("a").send("go").await, "quota", "a moment ago");
}

#[tokio::test]
async fn a_cli_that_reports_its_retries_is_stopped_and_one_that_recovers_is_not() {
    let retry = emit(
        json!({"type": "system", "subtype": "api_retry", "error_status": 401, "error": "authentication_failed"}),
    );
    let endless = fake_claude("endless", &format!("while :; do {retry} sleep 1; done"));
    let recovers = fake_claude("recovers", &format!("{retry}sleep 12\n{}", succeeds("thought long")));
    let gateway = Gateway::start(&(endless + &recovers)).await;
    let (endless, recovers) = (gateway.agent("endless"), gateway.agent("recovers"));
    let (endless, recovers) = tokio::join!(endless.send("go"), recovers.send("go"));
    assert_failed(&endless, "login", "401");
    assert_eq!(recovers.answer(), "thought long");
}

#[tokio::test]
async fn codexs_time_of_day_is_read_in_its_own_zone() {
    let script = r#"at=$(date -d '+210 minutes' '+%b %-dth, %Y %-I:%M %p')
said="\"message\": \"You've hit your usage limit. Try again at $at.\""
echo "{\"type\": \"turn.failed\", \"error\": {$said}}""#;
    let program = fake_cli("codex", script);
    let gateway =
        Gateway::start(&format!("[agents.codex]\nprogram = {program:?}\nenv = {{ TZ = \"JST-9\" }}\n")).await;
    assert_failed(&gateway.agent("codex").send("go").await, "quota", "(in 3h ");
}

#[tokio::test]
async fn an_agent_may_wait_for_the_reset_and_resume_its_session() {
    let waits = "wait_for_quota = \"2h\"\n";
    let config =
        [fake_claude("soon", &limited_once("3s")) + waits, fake_claude("later", &limited_once("1h")) + waits];
    let gateway = Gateway::start(&config.concat()).await;

    let (task, progress) = follow(&gateway.agent("soon"), "go").await;
    assert_eq!(task.answer(), "resumed");
    assert!(progress.contains("Waiting"), "{progress}");

    let later = gateway.agent("later");
    let mut stream = later.stream("go").await;
    let id = stream.task().await.id().to_owned();
    stream.read_until("the wait", |stream| stream.progress().concat().contains("Waiting")).await;
    later.cancel(&id).await.unwrap();
    assert_eq!(later.settled(&id).await.outcome(), "canceled");
}

#[tokio::test]
async fn a_wait_for_the_quota_is_on_the_task_and_outlasts_a_restart() {
    let agents = fake_claude("a", &limited_once("1h")) + "wait_for_quota = '2h'\nfallback = 'echo'\n";
    let mut gateway =
        Gateway::start(&format!("[limits]\ndrain_timeout = '1h'\n[agents.echo]\n{agents}")).await;
    let agent = gateway.agent("a");
    let task = agent.start("go").await;
    let waiting = eventually("the wait's note", async || {
        Some(agent.get(task.id()).await).filter(|task| task.meta("notes").to_string().contains(" UTC."))
    })
    .await;
    assert_eq!(waiting.meta("usage")["turns"], 1);
    assert!(waiting.status_text().starts_with("Waiting for the quota of `a`, until"), "{waiting:?}");
    assert!(gateway.cli(&["tasks", "list"]).await.ok().contains("waits for a quota"));

    gateway.restart().await;
    let task = agent.settled(task.id()).await;
    assert_eq!((task.answer().as_str(), &task.meta("usage")["turns"]), ("resumed", &json!(2)));
}

#[tokio::test]
async fn an_agent_may_hand_the_task_to_its_fallback_and_the_thread_says_so() {
    let config = fake_claude("a", &limited_once("1h")) + "fallback = \"b\"\n" + &scripted("b", "echo from b");
    let World { gateway, forge } = World::start(&config).await;
    let agent = gateway.agent("a");
    let task = agent.send("go").await;
    assert_eq!(task.answer(), "from b");
    let issue = forge.issue_of(&agent, task.id()).await;
    issue.hears("gateway", "**completed**").await;
    issue.hears("gateway", "from b").await;
    assert_eq!(issue.comments_with("gateway", "`b` takes over from `a`").await.len(), 1);
}
