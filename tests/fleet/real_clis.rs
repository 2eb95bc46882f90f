//! The makers' own binaries against the model stand-in.

use std::fs;

use super::*;

for_each_cli!(resumes_calls_tools_cancels_and_fails_honestly);

async fn resumes_calls_tools_cancels_and_fails_honestly(cli: &str) {
    let model = Model::start().await;
    let gateway = Gateway::start(&real(&model, cli)).await;
    let agent = gateway.agent(cli);

    // Two shots. A request that looks like one of the CLI's own commands is text too.
    let (first, progress) = follow(&agent, "/clear REMEMBER BANANA").await;
    assert_eq!(first.answer(), "OK");
    assert!(!progress.contains("refused"), "{cli} tried to reach more than its model: {progress}");
    let next = |text: &str| Message::new(text).after(&first);
    let second = agent.send(next("RECALL").meta("model", "chosen-model").meta("effort", "high")).await;
    assert_eq!(second.answer(), "BANANA");
    let resumed = model.last_request_with("RECALL");
    assert!(!resumed.earlier_answers().is_empty(), "{cli} was briefed again, not resumed");
    assert!(resumed.keys.to_string().contains(MODEL_KEY));
    assert!(resumed.body["model"] == "chosen-model" || resumed.path.contains("chosen-model"));
    assert!(
        cli == "gemini" || resumed.body.to_string().contains(r#"ffort":"high""#),
        "{cli} dropped the effort"
    );
    assert_eq!(tokens(&second), (100, 10), "the turn's usage, not the session's");

    // A tool call, which finds the key nowhere. The pattern's brackets keep it from finding itself.
    let search = format!(
        "grep -rlas '[s]{}' /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ /etc /workspace",
        MODEL_KEY.trim_start_matches('s')
    );
    let (ran, progress) =
        follow(&agent, next(&format!("RUN echo found-$({search} | wc -l)-of-$((6*7))"))).await;
    assert!(ran.answer().contains("found-0-of-42"), "{ran:?}");
    assert!(progress.contains("echo found-"), "{progress}");

    // Cancel, while its shell tool runs.
    let marker = format!("tail -f /dev/null /never-{}-{}", std::process::id(), unique());
    let running = agent.start(next(&format!("RUN {marker}"))).await;
    until("the tool to run", async || tools::is_running(&marker)).await;
    agent.cancel(running.id()).await.unwrap();
    let canceled = agent.settled(running.id()).await;
    assert_eq!((canceled.outcome(), tokens(&canceled)), ("canceled", (100, 10)));
    assert!(!tools::is_running(&marker));
    assert_eq!(tokens(&agent.send(next("SAY again")).await), (100, 10), "the canceled turn counts once");

    // A lost session: the next turn starts cold, from the thread.
    fs::remove_dir_all(folder_of(&gateway, cli, "home")).unwrap();
    let (cold, progress) = follow(&agent, next("Once more: RECALL")).await;
    assert_eq!(cold.answer(), "BANANA");
    assert!(progress.contains("session is gone"), "{progress}");
    assert!(model.last_request_with("Once more").earlier_answers().is_empty());

    let refused = agent.send("FAIL 401").await;
    assert_failed(&refused, "login", "api_key");
    let limited = agent.send("FAIL 429").await;
    assert_failed(&limited, "quota", "fallback");
    assert_eq!(refused.reply() + &limited.reply(), "", "an error is never the answer");
}

for_each_cli!(a_read_only_agent_changes_nothing: claude codex);

async fn a_read_only_agent_changes_nothing(cli: &str) {
    let model = Model::start().await;
    let gateway = Gateway::start(&(real(&model, cli) + "read_only = true\n")).await;
    let task = gateway.agent(cli).send("RUN touch made").await;
    assert!(task.answer().contains("Read-only file system"), "{task:?}");
    assert!(!folder_of(&gateway, cli, "workspace").join("made").exists());
}

#[tokio::test]
async fn opencode_calls_a_gpt_5_model_in_openais_own_way() {
    let model = Model::start().await;
    let gateway = Gateway::start(&(model.agent("opencode") + "model = \"gpt-5\"\neffort = \"high\"\n")).await;
    let (task, progress) = follow(&gateway.agent("opencode"), "RUN expr 6 + 36").await;
    assert_eq!((task.answer().trim(), tokens(&task)), ("42", (200, 20)));
    assert!(!progress.contains("refused"), "{progress}");
    let request = model.last_request_with("expr 6");
    assert!(request.path.ends_with("/responses") && request.body["max_tokens"].is_null(), "{}", request.path);
    assert_eq!(request.body["reasoning"]["effort"], "high");
}

#[tokio::test]
async fn claude_with_a_key_fetches_a_page_of_an_allowed_host() {
    let (model, site, address) =
        (Model::start().await, tools::scratch("site"), format!("127.0.0.1:{}", free_port()));
    fs::write(site.join("page.txt"), "The word is quince.").unwrap();
    let openssl = |arguments: &str| {
        let mut command = tools::command(which::which("openssl").unwrap());
        command.current_dir(&site).args(arguments.split(' '));
        command
    };
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site \
                   -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out site.pem";
    Output::of(&mut openssl(certify), "").await.ok();
    let serve = format!("s_server -quiet -WWW -cert site.pem -key key.pem -accept {address}");
    let _server = openssl(&serve).stderr(std::process::Stdio::null()).spawn().unwrap();
    until("the site", async || tokio::net::TcpStream::connect(&address).await.is_ok()).await;

    let mut gateway = Gateway::stopped();
    gateway.env("NODE_EXTRA_CA_CERTS", &site.join("site.pem").to_string_lossy());
    gateway.configure(&format!("{}allow_hosts = [{address:?}]\n", model.agent("claude"))).serve().await;
    let fetch = json!({"url": format!("https://{address}/page.txt"), "prompt": "Which word?"});
    let (_, progress) = follow(&gateway.agent("claude"), format!("CALL WebFetch {fetch}").as_str()).await;
    assert!(!progress.contains("refused"), "{progress}");
    model.last_request_with("The word is quince.");
}

fn tokens(task: &Task) -> (u64, u64) {
    let count =
        |name: &str| task.meta("usage")[name].as_u64().unwrap_or_else(|| panic!("no {name} in {task:?}"));
    (count("inputTokens"), count("outputTokens"))
}

#[tokio::test]
async fn a_model_that_looks_like_a_flag_never_reaches_the_cli() {
    let gateway = Gateway::start(&fake_claude("a", &succeeds("ran"))).await;
    let sent = gateway.agent("a").try_send(Message::new("hello").meta("model", "--help")).await;
    assert!(
        sent.as_ref().map_or(true, |task| task.state() == "failed" && task.reply().is_empty()),
        "{sent:?}"
    );
}

#[tokio::test]
async fn with_no_config_a_login_pays_before_a_key_and_the_log_says_which() {
    let model = Model::start().await;
    let mut gateway = Gateway::stopped();
    gateway
        .put_on_path("claude", &tools::installed("clis/claude"))
        .put_on_path("codex", &fake_cli("codex", "exit 1"));
    gateway
        .env("ANTHROPIC_API_KEY", MODEL_KEY)
        .env("ANTHROPIC_BASE_URL", &model.url)
        .env("OPENAI_API_KEY", "unused-key");
    gateway.write("home/.codex/auth.json", "{}");
    let listen = gateway.url.replace("http://", "");
    gateway.serve_with(&["--listen", &listen]).await;

    assert_eq!(gateway.agent("claude").send("SAY hello").await.answer(), "hello");
    let line_of = |name| {
        gateway.log().lines().find(|line| line.contains(name) && line.contains("paid by")).unwrap().to_owned()
    };
    assert!(line_of("claude").contains("ANTHROPIC_API_KEY") && line_of("codex").contains(".codex/auth.json"));
}
