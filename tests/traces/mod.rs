//! Traces, as a collector decodes them from OTLP.

mod collector;

use axum::http::HeaderMap;
use base64::prelude::*;
use serde_json::json;
use tokio::net::TcpListener;

use self::collector::{Collector, Span};
use crate::support::*;

const ECHO: &str = "\n[agents.echo]\nlauncher = \"echo\"\n";
const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";
const PARTNER_TOKEN: &str = "token-of-the-near-gateway";

fn traceparent(trace: &str, flags: &str) -> String {
    format!("00-{trace}-{CALLER}-{flags}")
}

/// A gateway that has not started, and will send its spans without the usual delay.
fn prompt_gateway(config: &str) -> Gateway {
    let mut gateway = Gateway::stopped();
    gateway.env("OTEL_BSP_SCHEDULE_DELAY", "50").configure(config);
    gateway
}

async fn started(config: &str) -> Gateway {
    let mut gateway = prompt_gateway(config);
    gateway.serve().await;
    gateway
}

/// Sends with a trace context, and waits until the task has settled or waits for someone.
async fn send(agent: &Agent, traceparent: &str, message: impl Into<Message>) -> Task {
    let params = json!({"message": message.into().0});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params});
    let request = agent.post().header("traceparent", traceparent).header("tracestate", "acme=7").json(&body);
    let response = in_time("a traced call", request.send()).await.unwrap();
    Task(Agent::result_of(response).await.unwrap()["task"].take())
}

fn partner(url: &str) -> String {
    format!(
        "\n[agents.partner]\nlauncher = \"remote\"\nurl = \"{url}/agents/echo\"\ntoken = {PARTNER_TOKEN:?}\n"
    )
}

#[tokio::test]
async fn one_trace_follows_a_change_from_its_caller_to_the_forge_and_a_remote_agent() {
    let (collector, model, forge) =
        (Collector::start("http").await, Model::start().await, Forge::start().await);
    let project =
        "[environment]\nsetup = \"echo private-set-up\"\n[check]\ncommand = \"grep private greeting\"\n";
    let file = json!({"content": BASE64_STANDARD.encode(project)});
    forge.api("alice", "POST", &format!("/repos/{}/contents/.hopgate.toml", forge.repo), file).await;
    let mut far =
        prompt_gateway(&format!("{ECHO}[clients.near]\ntoken = {PARTNER_TOKEN:?}\n{}", collector.config()));
    far.env("OTEL_SERVICE_NAME", "far").serve().await;
    let near =
        started(&[model.agent("claude"), partner(&far.url), forge.config(), collector.config()].concat())
            .await;

    model.on("private-request", "RUN echo private-file >greeting; echo @partner private-answer").await;
    let message = Message::new("private-request").meta("repo", &*forge.repo);
    let done = send(&near.agent("claude"), &traceparent(TRACE, "01"), message).await;
    assert_eq!((done.outcome(), done.meta("traceId")), ("ok", &json!(TRACE)), "{done:?}");

    let task = collector.of(&done).await;
    assert_eq!(
        [&*task.trace, &task.parent, &task.name, &task.kind],
        [TRACE, CALLER, "task claude", "SPAN_KIND_SERVER"]
    );
    assert_eq!(task.resource["service.name"], "hopgate");
    let mut stages = Vec::new();
    for name in ["admit", "queue", "set_up", "invoke_agent claude", "commit", "check head", "push"] {
        stages.push(collector.below(&task, name).await);
    }
    assert!(stages.is_sorted_by_key(|stage| stage.start), "{stages:#?}");
    assert!(stages.iter().all(|stage| task.start <= stage.start && stage.end <= task.end), "{stages:#?}");
    let [_, _, set_up, turn, _, check, push] = <[Span; 7]>::try_from(stages).unwrap();
    assert_eq!(collector.names_below(&set_up), ["checkout", "environment"]);
    assert_eq!(check.attributes["hopgate.outcome"], "passed");
    assert_eq!(push.attributes["vcs.ref.head.revision"], check.attributes["vcs.ref.head.revision"]);
    for shown in ["mirror status", "mirror reply", "mirror pull_request"] {
        assert_eq!(collector.below(&task, shown).await.attributes["hopgate.repository"], *forge.repo);
    }

    let tool = collector.below(&turn, "execute_tool Bash").await;
    assert!(
        tool.attributes["gen_ai.tool.name"] == "Bash" && tool.attributes["gen_ai.tool.call.id"].is_string()
    );
    let calls = Vec::from_iter(collector.spans().into_iter().filter(|span| span.name.starts_with("chat ")));
    let mut asked = model.requests();
    asked.retain(|request| !request.path.contains("count_tokens"));
    assert!(calls.len() == asked.len() && calls.len() >= 2, "{calls:#?}");
    for call in &calls {
        assert_eq!((&call.parent, &*call.kind), (&turn.id, "SPAN_KIND_CLIENT"));
        let said = ["operation.name", "provider.name", "usage.input_tokens", "usage.output_tokens"];
        let said = said.map(|key| &call.attributes[format!("gen_ai.{key}")]);
        assert_eq!(json!(said), json!(["chat", "anthropic", 100, 10]));
        assert!(asked.iter().any(|request| request.body["model"] == call.attributes["gen_ai.request.model"]));
        assert!(call.attributes["gen_ai.response.model"].is_string());
    }
    assert_eq!(turn.attributes["gen_ai.usage.input_tokens"], 100 * calls.len());

    let hop = collector.below(&task, "task partner").await;
    let call = collector.below(&hop, "invoke_agent partner").await;
    let there = collector.below(&call, "task echo").await;
    assert_eq!((&hop.attributes["hopgate.hop"], &*call.kind), (&json!(1), "SPAN_KIND_CLIENT"));
    assert_eq!(there.resource["service.name"], "far");

    let manual = std::fs::read_to_string(tools::project("docs/traces.md")).unwrap();
    for span in collector.spans() {
        assert!(span.trace == TRACE && span.state == "acme=7" && !span.failed, "{span:#?}");
        for key in span.attributes.as_object().unwrap().keys() {
            assert!(manual.contains(&format!("`{key}`")), "docs/traces.md does not list {key}");
        }
    }
    collector.never_got(&["private", "greeting", MODEL_KEY, PARTNER_TOKEN, &near.admin_token()]);
}

#[tokio::test]
async fn the_standard_variables_alone_send_traces_and_reach_no_sandbox() {
    let key = "collector-key-0123456789";
    for (receiver, protocol) in [("grpc", "grpc"), ("http", "http/protobuf")] {
        let (collector, mut gateway) = (Collector::start(receiver).await, Gateway::stopped());
        gateway
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_HEADERS", &format!("authorization=Bearer%20{key}"))
            .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
            .env("OTEL_RESOURCE_ATTRIBUTES", "team=platform")
            .env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1");
        gateway.configure(&shell("sh")).serve().await;

        let done = gateway
            .agent("sh")
            .send(&*format!("cat /proc/[0-9]*/environ | tr '\\0' ' '; env; echo {key}"))
            .await;

        let seen = done.answer();
        assert!(seen.contains("HOPGATE_TASK") && !seen.contains("OTEL_") && !seen.contains(key), "{seen}");
        let task = collector.of(&done).await;
        assert_eq!((&*task.parent, done.meta("traceId")), ("", &json!(task.trace)));
        assert_eq!(task.headers["authorization"], format!("Bearer {key}"));
        assert_eq!(task.resource["team"], "platform");
        assert!(!gateway.log().contains(key));
    }
}

#[tokio::test]
async fn a_bad_traceparent_starts_a_trace_and_an_unsampled_one_is_only_passed_on() {
    let (heard, mut headers) = tokio::sync::mpsc::unbounded_channel();
    let listen = move |headers: HeaderMap| async move { heard.send(headers).unwrap() };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let remote = partner(&format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(listen)).into_future());
    let collector = Collector::start("http").await;
    let mut gateway = started(&[ECHO, &remote, &collector.config()].concat()).await;

    let unsampled = send(&gateway.agent("partner"), &traceparent(TRACE, "f0"), "hello").await;
    let passed = headers.recv().await.unwrap();
    let fields = Vec::from_iter(passed["traceparent"].to_str().unwrap().split('-'));
    assert_eq!([fields[1], fields[3], passed["tracestate"].to_str().unwrap()], [TRACE, "00", "acme=7"]);
    assert!(fields[2] != CALLER && unsampled.meta("traceId").is_null());

    for bad in [traceparent(&TRACE.to_uppercase(), "01"), traceparent(&"0".repeat(32), "01"), "x".into()] {
        let task = collector.of(&send(&gateway.agent("echo"), &bad, "hello").await).await;
        assert_eq!([task.parent, task.state], ["", ""]);
    }
    assert!(collector.spans().iter().all(|span| span.trace != TRACE));

    gateway.env("OTEL_TRACES_SAMPLER", "parentbased_traceidratio").env("OTEL_TRACES_SAMPLER_ARG", "0");
    gateway.restart().await;
    let alone = gateway.agent("echo").send("hello").await;
    collector.of(&send(&gateway.agent("echo"), &traceparent(TRACE, "01"), "hello").await).await;
    collector.never_got(&[alone.id()]);
}

#[tokio::test]
async fn a_failure_is_one_word_and_a_name_that_an_agent_made_up_stays_out() {
    let (collector, model) = (Collector::start("http").await, Model::start().await);
    let keys = format!("base_url = {:?}\napi_key = {MODEL_KEY:?}\n", model.url);
    let chat = format!("\n[agents.chat]\nlauncher = \"chat\"\nmodel = \"small\"\n{keys}");
    let gateway = started(&[chat, shell("sh"), keys, collector.config()].concat()).await;

    let task = collector.of(&gateway.agent("chat").send("private\nFAIL 401").await).await;
    let turn = collector.below(&task, "invoke_agent chat").await;
    let call = collector.below(&turn, "chat small").await;
    for (span, error) in [(task, "login"), (turn, "login"), (call, "401")] {
        assert!(span.failed && span.attributes["error.type"] == error, "{span:#?}");
    }

    let ask = |name: &str| {
        let body = json!({"model": name, "messages": [{"role": "user", "content": "SAY hi"}]});
        format!(
            "curl -fsS \"$HOPGATE_MODEL_URL/chat/completions\" -H 'content-type: application/json' -d '{body}'\n"
        )
    };
    // Split, or it would be masked in the request already.
    let script = ask("private words") + &ask(&MODEL_KEY.replace("-key-", "-k''ey-")) + &ask("large");
    let task = collector.of(&gateway.agent("sh").send(&*script).await).await;
    let turn = collector.below(&task, "invoke_agent sh").await;
    assert_eq!(collector.names_below(&turn), ["chat", "chat", "chat large"]);
    collector.never_got(&["private", MODEL_KEY]);
}

#[tokio::test]
async fn a_trace_goes_on_after_a_kill_and_links_to_whoever_approves() {
    let collector = Collector::start("http").await;
    let mut gateway = prompt_gateway(&format!("policy = \"policy.rego\"\n{ECHO}{}", collector.config()));
    gateway.write("policy.rego", "package hopgate\ndefault decision := \"ask\"\n");
    gateway.serve().await;
    let waiting = send(&gateway.agent("echo"), &traceparent(TRACE, "01"), "hello").await;
    assert_eq!(waiting.outcome(), "approval");
    let admitted = eventually("the admission's span", async || collector.spans().pop()).await;

    gateway.kill().await;
    gateway.serve().await;
    let (other, approve) = ("7".repeat(32), Message::new("approve").with("taskId", waiting.id()));
    send(&gateway.agent("echo"), &traceparent(&other, "01"), approve).await;

    let task = collector.of(&waiting).await;
    assert_eq!(
        (&task.id, &*task.parent, task.start),
        (&admitted.parent, CALLER, admitted.start / 1000 * 1000)
    );
    assert_ne!(task.resource["service.instance.id"], admitted.resource["service.instance.id"]);
    assert_eq!(
        collector.names_below(&task),
        ["admit", "admit", "invoke_agent echo", "queue", "set_up", "wait approval"]
    );
    assert_eq!(Vec::from_iter(collector.spans().into_iter().flat_map(|span| span.links)), [other]);
}

#[tokio::test]
async fn two_nodes_share_a_trace_and_send_each_span_once() {
    let (collector, database) = (Collector::start("http").await, Postgres::start());
    let agents = scripted("first", "echo @echo go") + ECHO + &collector.config();
    let node = async |name: &str, agent: &str| {
        let mut node = Gateway::stopped();
        node.database = Some(database.clone());
        node.env("OTEL_SERVICE_NAME", name).env("OTEL_BSP_SCHEDULE_DELAY", "50");
        node.configure(&format!("[node]\nagents = [{agent:?}]\n{agents}")).serve().await;
        node
    };
    let (_left, right) = (node("left", "first").await, node("right", "echo").await);

    let task = collector.of(&send(&right.agent("first"), &traceparent(TRACE, "01"), "go").await).await;

    let hop = collector.below(&task, "task echo").await;
    let mut nodes = Vec::new();
    for (parent, name) in [(&task, "admit"), (&task, "invoke_agent"), (&hop, "admit"), (&hop, "invoke_agent")]
    {
        nodes.push(collector.below(parent, name).await.resource["service.name"].clone());
    }
    assert_eq!(nodes, ["right", "left", "left", "right"]);
    assert_eq!(collector.names_below(&task), ["admit", "invoke_agent first", "queue", "set_up", "task echo"]);
    assert_eq!(collector.names_below(&hop), ["admit", "invoke_agent echo", "queue", "set_up"]);
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_task_and_no_stop() {
    for protocol in ["http/protobuf", "grpc"] {
        let (silent, mut gateway) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Gateway::stopped());
        gateway
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", silent.local_addr().unwrap()))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            // An hour, so that whatever waits for the collector fails the test.
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
            .env("OTEL_BSP_MAX_QUEUE_SIZE", "4");
        gateway.configure(ECHO).serve().await;
        gateway.agent("echo").send("first").await;
        let _held = in_time("the exporter's connection", silent.accept()).await.unwrap();

        for _ in 0..5 {
            assert_eq!(gateway.agent("echo").send("hello").await.answer(), "hello");
        }

        assert!(gateway.stop().await.success());
        let log = gateway.log();
        assert!(log.contains("queue full") && !log.contains("panicked"), "{log}");
    }
}

#[tokio::test]
async fn a_reload_turns_traces_on_moves_them_from_a_dead_collector_and_turns_them_off() {
    let (collector, mut gateway) = (Collector::start("http").await, started(ECHO).await);
    let echo = gateway.agent("echo");
    assert!(echo.send("off").await.meta("traceId").is_null());

    gateway
        .reload(&format!("{ECHO}[telemetry]\notlp_endpoint = \"http://127.0.0.1:{}\"\n", free_port()))
        .await;
    assert_eq!(echo.send("lost").await.answer(), "lost");
    until("a warning", async || gateway.log().contains("the trace collector takes no spans")).await;

    gateway.reload(&(ECHO.to_owned() + &collector.config())).await;
    let traced = echo.send("on").await;
    gateway.reload(ECHO).await;
    assert!(echo.send("off").await.meta("traceId").is_null());
    collector.of(&traced).await;
    assert_eq!(gateway.log().matches("the trace collector takes no spans").count(), 1);
}

#[tokio::test]
async fn a_command_that_starts_its_own_gateway_sends_its_spans_before_it_exits() {
    let (collector, mut gateway) = (Collector::start("http").await, Gateway::stopped());
    gateway.env("OTEL_BSP_SCHEDULE_DELAY", "3600000").configure(&(ECHO.to_owned() + &collector.config()));

    gateway.cli(&["send", "echo", "hello"]).await.ok();

    until("the task's span", async || collector.spans().iter().any(|span| span.name == "task echo")).await;
}
