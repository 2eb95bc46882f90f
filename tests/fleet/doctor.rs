//! `hopgate doctor` on agents. Its checks of the sandbox are in `sandbox.rs`.

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::get,
};

use super::*;

/// The statuses and texts of the checks on one subject.
pub(super) fn findings(output: &Output, subject: &str) -> String {
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["subject"] == subject);
    checks
        .map(|check| ["status", "found", "remedy"].map(|key| check[key].as_str().unwrap_or("")).join(" "))
        .collect::<Vec<_>>()
        .join("\n")
}

#[tokio::test]
async fn each_pinned_cli_is_the_version_that_its_launcher_says_is_tested() {
    let model = Model::start().await;
    let clis = ["claude", "codex", "copilot", "gemini", "grok", "opencode", "qwen"];
    let tools = fake_cli("rg", "").with_file_name("");
    let search_path = format!("{}:{}", tools.display(), tools::path());
    let config = clis.map(|cli| model.agent(cli) + &format!("read_paths = [{tools:?}]\n"));
    let output = Gateway::stopped()
        .env("PATH", &search_path)
        .configure(&config.concat())
        .cli(&["doctor", "--json"])
        .await;

    assert_eq!(output.code, 0, "{output:?}");
    assert!(findings(&output, "sandbox").starts_with("ok") && findings(&output, "limits").contains("cgroup"));
    for cli in clis {
        let found = findings(&output, &format!("agent {cli}"));
        assert!(found.lines().count() == 2 && found.lines().all(|line| line.starts_with("ok")), "{found}");
    }
    assert!(model.requests().is_empty(), "doctor called a model");
}

#[tokio::test]
async fn each_fault_of_an_agent_is_named_with_its_fix() {
    let models = async |headers: HeaderMap| {
        if headers["x-api-key"] == "right-key" { StatusCode::OK } else { StatusCode::UNAUTHORIZED }
    };
    let llamas = get(async || json!({"data": [{"id": "llama3.2"}]}).to_string());
    let server =
        web_server(Router::new().route("/v1/models", get(models)).route("/local/models", llamas)).await;
    let (old, broken) =
        (fake_cli("claude", "echo 0.1.0"), fake_cli("claude", "echo 'no libfoo' >&2; exit 127"));
    let agent = |name: &str, launcher: &str, program: &PathBuf| {
        format!("[agents.{name}]\nlauncher = {launcher:?}\nprogram = {program:?}\n")
    };
    let key = |key: &str, server: &str| format!("api_key = {key:?}\nbase_url = \"http://{server}\"\n");
    let config = [
        agent("right", "claude", &old) + &key("right-key", &server),
        agent("wrong", "claude", &old) + &key("wrong-key", &server),
        agent("offline", "claude", &old) + &key("right-key", &format!("127.0.0.1:{}", free_port())),
        agent("lent", "claude", &old) + "login = \"login.json\"\n",
        agent("broken", "claude", &broken),
        agent("absent", "codex", &old.with_file_name("codex")),
        agent("agy", "antigravity", &old),
        agent("folder", "claude", &old.with_file_name("")),
        agent("new", "claude", &fake_cli("claude", "echo '2.1.3580 (Claude Code)'")),
        agent("local", "qwen", &old) + &key("right-key", &format!("{server}/local")),
        agent("ended", "qwen", &old) + "login = \"login.json\"\n",
        agent("blind", "opencode", &old) + "env = { PATH = \"/nowhere\" }\n",
    ];
    let mut gateway = Gateway::stopped();
    gateway.write("login.json", "{}");
    let output = gateway.configure(&config.concat()).cli(&["doctor", "--json"]).await;

    assert_eq!(output.code, 1);
    for (agent, words) in [
        ("right", "is 0.1.0, and hopgate is tested with"),
        ("right", "ok paid by its api_key, which the model's server accepts"),
        ("wrong", "Check the `api_key`"),
        ("offline", "could not be reached"),
        ("lent", "the agent can read"),
        ("broken", "no libfoo"),
        ("broken", "claude auth login"),
        ("absent", "Install `codex`"),
        ("absent", "is not at the path that the config gives (`program` is \"/"),
        ("absent", "or correct this agent's `program`"),
        ("folder", "is not an executable file"),
        ("agy", "was not run for real"),
        ("new", "newer than the tested"),
        ("local", "`qwen3-coder-plus`, which its server does not list; set its `model`"),
        ("ended", "own login has ended: set `api_key`"),
        ("blind", "the package `ripgrep`"),
    ] {
        let found = findings(&output, &format!("agent {agent}"));
        assert!(found.contains(words), "no {words:?} for {agent} in: {found}");
    }
    assert!(!output.stdout.contains("wrong-key"));
}
