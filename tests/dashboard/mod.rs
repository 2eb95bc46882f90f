//! The dashboard in real Chromium. Each test sets a gateway up, and a script in `scenes/` plays the person.

mod sign_on;
mod views;

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{environments::Project, support::*};

const CLIENTS: &str = r#"
[agents.echo]
launcher = "echo"

[clients.alice]
token = "alice-token-0123456789"
kind = "person"

[clients.bob]
token = "bob-token-0123456789"
kind = "person"
agents = ["echo"]
"#;
const ALICE: &str = "alice-token-0123456789";
const BOB: &str = "bob-token-0123456789";

/// Plays a scene with these facts. Its `gate.wait` is a shell command that waits for its `gate.open()`.
async fn play(scene: &str, gateway: &Gateway, mut facts: Value) {
    let gate = Gate::closed();
    facts["url"] = json!(gateway.url);
    facts["tokens"] = json!({ "admin": gateway.admin_token(), "alice": ALICE, "bob": BOB });
    (facts["pid"], facts["config"]) = (json!(gateway.pid()), json!(gateway.folder.join("hopgate.toml")));
    facts["wait"] = json!(gate.wait());
    let home = tools::scratch("browser");
    let mut node = tools::command(tools::installed("bin/node"));
    node.arg(tools::project("tests/dashboard/browser.mjs")).args([scene, &facts.to_string()]);
    node.env("CHROMIUM", which::which("chromium").expect("no chromium: run scripts/setup.sh"))
        .env("NODE_PATH", tools::installed("browser/node_modules"))
        .envs([("HOME", &home), ("TMPDIR", &home)])
        // Debian's `chromium` is a shell script.
        .env("PATH", "/usr/bin:/bin")
        .envs(std::env::vars().filter(|(name, _)| name.starts_with("HOPGATE_TEST_")));
    let mut node = node.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(node.stdout.take().unwrap()).lines();
    let mut said = String::new();
    while let Some(line) = in_time(scene, lines.next_line()).await.unwrap() {
        match line.as_str() {
            "open the gate" => gate.open(),
            _ => said += &format!("{line}\n"),
        }
    }
    assert!(node.wait().await.unwrap().success(), "{said}");
}

async fn gateway_that_asks(rule: &str, config: &str) -> Gateway {
    let mut gateway = Gateway::stopped();
    let policy = format!(
        "package hopgate\nreason := \"It is a gamble.\"\ndefault decision := \"allow\"\ndecision := \"ask\" if {rule}"
    );
    gateway.write("policy.rego", policy);
    gateway.configure(&format!("policy = \"policy.rego\"\n{config}{CLIENTS}")).serve().await;
    gateway
}

#[tokio::test]
async fn a_session_holds_behind_a_path_prefix_and_across_nodes_that_share_nothing() {
    let config =
        format!("public_url = \"https://gw.example/ai\"\n{CLIENTS}[clients.ci]\nsecret = \"a-long-secret\"");
    let (one, other) = tokio::join!(Gateway::start(&config), Gateway::start(&config));
    play("sign-in", &one, json!({ "other": other.url })).await;
}

#[tokio::test]
async fn a_client_sees_only_its_own_and_no_admins_controls() {
    let gateway = gateway_that_asks(r#"contains(input.detail.text, "risky")"#, &shell("coder")).await;
    let (echo, coder) = (gateway.agent("echo"), gateway.agent("coder"));
    let secret = echo.with_token(ALICE).send("alice's plan").await;
    echo.with_token(ALICE).send("alice's risky plan").await;
    coder.with_token(ALICE).send("exit 3").await;
    play("isolation", &gateway, json!({ "task": secret.id(), "context": secret.context() })).await;
}

#[tokio::test]
async fn a_person_searches_their_own_tasks_by_words_and_filters() {
    let gateway = Gateway::start(&(shell("coder") + CLIENTS)).await;
    let echo = gateway.agent("echo");
    for number in 0..20 {
        echo.with_token(ALICE).send(format!("<b>café</b> {number}.")).await;
    }
    gateway.agent("coder").with_token(ALICE).send("exit 3 # <b>café</b>").await;
    echo.with_token(BOB).send("this <b>café</b> belongs elsewhere").await;
    play("search", &gateway, json!({})).await;
}

#[tokio::test]
async fn a_task_is_sent_streams_live_and_shows_its_tool_calls_diff_and_cost() {
    let model = Model::start().await;
    let claude = model.agent("claude") + "prices = { input = 1000, output = 1000 }\n";
    let gateway = Gateway::start(&(shell("coder") + &claude)).await;
    let repo = tools::scratch("repository");
    let mut git = tools::command("sh");
    git.args(["-ec", "git init -qb main; echo old > notes; git add .; git -c user.name=alice -c user.email=a commit -qm First"]);
    Output::of(git.current_dir(&repo), "").await.ok();
    play("task", &gateway, json!({ "repo": repo })).await;
}

#[tokio::test]
async fn usage_is_shown_within_the_readers_rights_and_saved_as_csv() {
    let flat = reporting("flat", &costs(0.25, "done"));
    let gateway = Gateway::start(&format!("{flat}model = \"=A1+2\"\n{CLIENTS}")).await;
    gateway.agent("flat").send("go").await.answer();
    gateway.agent("echo").with_token(ALICE).send("hello").await.answer();
    play("usage", &gateway, json!({})).await;
}

#[tokio::test]
async fn a_person_approves_denies_releases_a_hop_and_pulls_the_kill_switch() {
    let agents =
        shell("coder") + &scripted("ping", "echo @pong again") + &scripted("pong", "echo @ping again");
    let config = format!("[limits]\nhop_cap = 1\n{agents}");
    let gateway = gateway_that_asks(r#"contains(input.detail.text, "risky")"#, &config).await;
    let echo = gateway.agent("echo");
    let ping = gateway.agent("ping");
    ping.start("serve").await;
    until("a held hop", async || ping.tasks().await.iter().any(|task| task.outcome() == "hop-cap")).await;
    let (approved, denied) = (echo.send("risky one").await, echo.send("risky two").await);
    play("controls", &gateway, json!({})).await;
    assert_eq!(echo.settled(approved.id()).await.answer(), "risky one");
    assert_eq!(echo.get(denied.id()).await.outcome(), "denied");
}

#[tokio::test]
async fn agent_text_is_inert_and_another_site_can_do_nothing() {
    let gateway = gateway_that_asks(r#"contains(input.detail.text, "risky")"#, "").await;
    let markup = "<img src=x onerror=alert(1)><script>alert(2)</script> [link](javascript:alert(3)) \
                  ![image](/healthz) **<b>bold</b>** \u{202e}txt.exe";
    let answered = gateway.agent("echo").send(Message::new(markup).with("contextId", "<i>context</i>")).await;
    gateway.agent("echo").send(format!("risky {markup}{}far below", "\n".repeat(40))).await;
    play("safety", &gateway, json!({ "task": answered.id() })).await;
}

#[tokio::test]
async fn it_works_by_keyboard_on_a_phone_and_in_light_and_dark() {
    let gateway = gateway_that_asks(r#"contains(input.detail.text, "risky")"#, "").await;
    let long = format!("{}\n```\n{}\n```", "unbroken".repeat(40), "wide code ".repeat(40));
    let task = gateway.agent("echo").send(long).await;
    gateway.agent("echo").send("a risky request").await;
    play("access", &gateway, json!({ "task": task.id() })).await;
}

#[tokio::test]
async fn an_admin_sees_how_each_environment_stands() {
    let gateway = Gateway::start(&(shell("coder") + CLIENTS)).await;
    let (ready, failed) = (Project::with_setup("true").await, Project::with_setup("exit 7").await);
    for project in [&ready, &failed] {
        gateway.agent("coder").send(project.ask("true")).await;
    }
    play("environments", &gateway, json!({ "ready": ready.name(), "failed": failed.name() })).await;
}

#[tokio::test]
async fn an_admin_sees_each_trigger_runs_one_and_reads_why_an_event_did_not_fire() {
    let gate = Gate::closed();
    let trigger = format!(
        "[triggers.leap]\non = 'schedule'\ncron = '0 0 29 2 *'\nagent = 'coder'\nprompt = {:?}\n",
        gate.wait()
    );
    play("triggers", &Gateway::start(&(shell("coder") + CLIENTS + &trigger)).await, json!({})).await;
}

#[tokio::test]
async fn the_reply_box_steers_a_working_task() {
    let script = "if grep -q tabs; then echo steered; else echo begun; sleep 600; fi";
    let gateway = Gateway::start(&(scripted("coder", script) + CLIENTS)).await;
    let coder = gateway.agent("coder");
    let task = coder.start("go").await;
    play("steering", &gateway, json!({ "task": task.id() })).await;
    assert_eq!(coder.tasks().await.len(), 1);
}
