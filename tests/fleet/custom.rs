//! Agents that need no code: a user's launcher with text, JSON lines or ACP, and `chat`.

use super::*;

fn launcher(script: &str, arguments: &str, keys: &str) -> String {
    format!(
        "[launchers.mine]\ncommand = [{:?}, {arguments}]\n{keys}\n[agents.a]\nlauncher = \"mine\"\n",
        fake_cli("mine", script)
    )
}

/// The config that `docs/clis.md` shows under this heading, for the pinned `cli` and the stand-in.
pub(super) fn documented(heading: &str, cli: &str, model: &Model) -> String {
    let page = std::fs::read_to_string(tools::project("docs/clis.md")).unwrap();
    let section = page.split_once(&format!("# {heading}\n")).unwrap().1;
    let config = section.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    assert!(config.lines().count() < 15);
    let own: String = config
        .lines()
        .filter(|line| !line.starts_with("api_key") && !line.starts_with("base_url"))
        .flat_map(|line| [line, "\n"])
        .collect();
    format!(
        "{own}program = {:?}\napi_key = {MODEL_KEY:?}\nbase_url = \"{}/v1\"\n",
        tools::installed(&format!("clis/{cli}")),
        model.url
    )
}

async fn remembers(model: &Model, agent: &Agent) -> Task {
    let first = agent.send("REMEMBER BANANA").await;
    assert_eq!(first.answer(), "OK");
    assert_eq!(agent.send(Message::new("RECALL").after(&first)).await.answer(), "BANANA");
    assert!(!model.last_request_with("RECALL").earlier_answers().is_empty());
    first
}

#[tokio::test]
async fn the_documented_jsonl_launcher_runs_a_real_cli() {
    let model = Model::start().await;
    let gateway = Gateway::start(&documented("JSON lines", "qwen", &model)).await;
    remembers(&model, &gateway.agent("mine")).await;
}

#[tokio::test]
async fn the_documented_acp_launcher_runs_a_real_cli() {
    let model = Model::start().await;
    let gateway = Gateway::start(&documented("ACP", "qwen", &model)).await;
    let agent = gateway.agent("mine");
    let first = remembers(&model, &agent).await;

    std::fs::remove_dir_all(folder_of(&gateway, "mine", "home")).unwrap();
    let (ran, progress) = follow(&agent, Message::new("RUN touch made; expr 6 \\* 7").after(&first)).await;
    assert!(ran.answer().contains("42"), "{ran:?}");
    assert!(progress.contains("session is gone") && progress.contains("touch made"), "{progress}");
    assert_failed(&agent.send("FAIL 401").await, "login", "401");
}

#[tokio::test]
async fn an_acp_agent_that_dies_is_explained() {
    let gateway =
        Gateway::start(&launcher("read -r _; echo 'no such flag' >&2; exit 3", "", "output = \"acp\"")).await;
    assert_failed(&gateway.agent("a").send("go").await, "error", "code 3: no such flag");
}

#[tokio::test]
async fn json_lines_can_ask_fail_and_count() {
    let pointers =
        "pointers = { text = \"/say\", question = \"/ask\", error = \"/oops\", output_tokens = \"/out\" }";
    let gateway =
        Gateway::start(&launcher("cat", "", &format!("output = \"jsonl\"\nbriefing = false\n{pointers}")))
            .await;
    let agent = gateway.agent("a");

    let counted = agent.send("{\"say\": \"a\"}\r\nnot json\n{\"say\": \"b\", \"out\": 7}").await;
    assert_eq!((counted.answer().as_str(), &counted.meta("usage")["outputTokens"]), ("ab", &json!(7)));
    let asked = agent.send(r#"{"ask": "Which branch?"}"#).await;
    assert_eq!([asked.state(), asked.status_text()], ["input-required", "Which branch?"]);
    assert_failed(&agent.send(r#"{"oops": "quota exceeded"}"#).await, "quota", "quota exceeded");
    assert_failed(&agent.send("{}").await, "error", "no result");
}

#[tokio::test]
async fn a_request_is_one_argument_and_never_a_flag_or_a_script() {
    let keys = "prompt = \"argument\"\nbriefing = false";
    let gateway =
        Gateway::start(&launcher("printf '<%s>' \"$@\"; cat", "\"--model\", \"{model}\"", keys)).await;
    let agent = gateway.agent("a");
    assert_eq!(agent.send("/clear $(id) {model}").await.answer(), "</clear $(id) {model}>");
    assert_eq!(agent.send(Message::new("--help").meta("model", "m")).await.answer(), "<--model><m>< --help>");
    assert_failed(&agent.send("x".repeat(200_000).as_str()).await, "limit", "prompt = \"stdin\"");
}

#[tokio::test]
async fn plain_text_succeeds_by_its_exit_code() {
    let gateway = Gateway::start(&shell("a")).await;
    assert_eq!(gateway.agent("a").send("true").await.answer(), "");
    assert_failed(&gateway.agent("a").send("echo broken >&2; exit 3").await, "error", "code 3: broken");
}

#[tokio::test]
async fn chat_gives_an_endpoint_the_thread_as_its_history() {
    let model = Model::start().await;
    let config = format!("[agents.a]\nlauncher = \"chat\"\nbase_url = {:?}\nmodel = \"small\"\n", model.url);
    let gateway = Gateway::start(&config).await;
    let agent = gateway.agent("a");

    assert_eq!(remembers(&model, &agent).await.meta("usage")["inputTokens"], 100);
    assert_eq!(model.last_request_with("RECALL").path, "/v1/chat/completions");
    assert_failed(&agent.send("FAIL 401").await, "login", "401");
    assert_eq!(agent.send("BUSY 1 1").await.answer(), "OK");

    let slow = agent.start("SLOW 100000").await;
    agent.has_said(slow.id(), "chunk2").await;
    agent.cancel(slow.id()).await.unwrap();
    agent.reaches(slow.id(), "canceled").await;
}
