//! Agents that run on a CLI's own login.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use axum::{Router, routing::post};

use super::*;

fn on_login(name: &str, script: &str) -> String {
    let program = fake_cli("claude", &format!("cat > /dev/null\n{script}"));
    format!("\n[agents.{name}]\nlauncher = \"claude\"\nprogram = {program:?}\n")
}

fn succeeds_with_output_of(command: &str) -> String {
    format!(r#"echo "{{\"type\":\"result\",\"result\":\"$({command})\"}}""#)
}

#[tokio::test]
async fn parallel_turns_use_each_refresh_token_once() {
    let valid = Arc::new(Mutex::new(1));
    let refresh = async move |token: String| {
        let mut valid = valid.lock().unwrap();
        if token != valid.to_string() {
            return "reused".to_owned();
        }
        *valid += 1;
        valid.to_string()
    };
    let issuer = web_server(Router::new().route("/", post(refresh))).await;
    let script = format!(
        "file=~/.claude/.credentials.json; next=$(curl -s -d $(tr -dc 0-9 < $file) {issuer}); sleep 1\n\
         echo \"{{\\\"token\\\": $next}}\" > $file\n{}",
        succeeds_with_output_of("echo $next")
    );
    let mut gateway = Gateway::stopped();
    let login = gateway.write("home/.claude/.credentials.json", r#"{"token": 1}"#);
    gateway.configure(&format!("{}allow_hosts = [{issuer:?}]\n", on_login("a", &script))).serve().await;

    let agent = gateway.agent("a");
    let tasks = futures::future::join_all(["x", "y", "z"].map(|text| agent.send(text))).await;
    let mut answers: Vec<_> = tasks.iter().map(Task::answer).collect();
    answers.sort();
    assert_eq!(answers, ["2", "3", "4"]);
    assert_eq!(fs::read_to_string(login).unwrap().trim(), r#"{"token": 4}"#);
}

#[tokio::test]
async fn each_agent_is_lent_its_own_login_file_and_nothing_beside_it() {
    let script = succeeds_with_output_of("ls -A ~/.claude | tr '\\n' ' '; cat ~/.claude/.credentials.json");
    let mut gateway = Gateway::stopped();
    gateway.write("home/.claude/.credentials.json", "first");
    gateway.write("home/.claude/history.jsonl", "private");
    gateway.write("work.json", "second");
    gateway
        .configure(&(on_login("a", &script) + &on_login("b", &script) + "login = \"work.json\"\n"))
        .serve()
        .await;

    assert_eq!(gateway.agent("a").send("go").await.answer(), ".credentials.json first");
    assert_eq!(gateway.agent("b").send("go").await.answer(), ".credentials.json second");
    assert!(!folder_of(&gateway, "a", "home").join(".claude/.credentials.json").exists());
}

#[tokio::test]
async fn the_real_claude_and_codex_sign_in_with_a_lent_file() {
    let model = Model::start().await;
    let mut gateway = Gateway::stopped();
    let oauth = json!({"accessToken": "made-up-claude", "refreshToken": "r", "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"]});
    gateway.write("home/.claude/.credentials.json", json!({"claudeAiOauth": oauth}).to_string());
    gateway.write("home/.codex/auth.json", json!({"OPENAI_API_KEY": "made-up-codex"}).to_string());
    let config =
        (model.agent("claude") + &model.agent("codex")).replace(&format!("api_key = {MODEL_KEY:?}\n"), "");
    // A login opens its vendor's hosts. This proxy, which nobody serves, keeps the test from reaching them.
    gateway.env("HTTPS_PROXY", &format!("http://127.0.0.1:{}", free_port())).configure(&config).serve().await;

    for cli in ["claude", "codex"] {
        assert_eq!(
            gateway.agent(cli).send(format!("SAY I am {cli}").as_str()).await.answer(),
            format!("I am {cli}")
        );
        assert_eq!(
            model.last_request_with(&format!("I am {cli}")).keys["authorization"],
            format!("Bearer made-up-{cli}")
        );
    }
}

for_each_cli!(with_no_login_and_no_key_the_outcome_is_login);

async fn with_no_login_and_no_key_the_outcome_is_login(cli: &str) {
    let program = tools::installed(&format!("clis/{cli}"));
    let gateway = Gateway::start(&format!("[agents.a]\nlauncher = {cli:?}\nprogram = {program:?}\n")).await;
    let remedy =
        if cli == "qwen" { "has ended: set `api_key`".into() } else { format!("Log in with `{cli}") };
    assert_failed(&gateway.agent("a").send("hello").await, "login", &remedy);
}

#[tokio::test]
async fn with_no_config_a_key_pays_before_a_login_that_may_be_stale() {
    let model = Model::start().await;
    let mut gateway = Gateway::stopped();
    let script = format!("cat > /dev/null\n{}", succeeds_with_output_of("echo $OPENAI_MODEL"));
    for (cli, file, key, server) in [
        ("qwen", "oauth_creds.json", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("gemini", "oauth_creds.json", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        ("copilot", "config.json", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL"),
    ] {
        gateway.put_on_path(cli, &fake_cli(cli, &script)).env(key, MODEL_KEY).env(server, &model.url);
        gateway.write(&format!("home/.{cli}/{file}"), r#"{"copilotTokens": {"host:a": "stale"}}"#);
    }
    let listen = gateway.url.replace("http://", "");
    gateway.env("GOOGLE_CLOUD_PROJECT", "p").env("OPENAI_MODEL", "my-model");
    gateway.serve_with(&["--listen", &listen]).await;

    assert_eq!(gateway.agent("qwen").send("go").await.answer(), "my-model");
    for cli in ["qwen", "gemini", "copilot"] {
        assert!(gateway.log().contains(&format!("agent {cli}: paid by the key in")), "{cli}");
    }
}

#[tokio::test]
async fn geminis_login_gets_its_project_and_a_refused_account_is_a_login_failure() {
    let refusal = "This client is no longer supported for Gemini Code Assist for individuals.";
    let program = fake_cli("gemini", &format!("echo \"In $GOOGLE_CLOUD_PROJECT: {refusal}\" >&2; exit 1"));
    let mut gateway = Gateway::stopped();
    gateway.write("home/.gemini/oauth_creds.json", "{}");
    gateway.env("GOOGLE_CLOUD_PROJECT", "my-project");
    gateway.configure(&format!("[agents.gemini]\nprogram = {program:?}\n")).serve().await;
    assert_failed(&gateway.agent("gemini").send("go").await, "login", "In my-project");
}
