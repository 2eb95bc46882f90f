//! A sandbox's only way out, and the key proxy. Every address here is a server that the test started.

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header},
    routing::{any, get},
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;

async fn site(text: &'static str) -> String {
    web_server(Router::new().route("/", get(async move || text))).await
}

#[tokio::test]
async fn from_its_shell_tool_an_agent_reaches_a_listed_server_and_no_other() {
    let (model, listed, unlisted) = (Model::start().await, site("listed ").await, site("secret ").await);
    let gateway = Gateway::start(&format!("{}allow_hosts = [{listed:?}]\n", model.agent("claude"))).await;

    let attempts = [
        listed.clone(),
        format!("-p {listed}"),
        unlisted.clone(),
        format!("-p {unlisted}"),
        format!("--noproxy '*' {listed}"),
    ];
    let script = attempts.map(|attempt| format!("curl -sf {attempt} || printf 'no '")).join("; ");
    let (task, progress) = follow(&gateway.agent("claude"), format!("RUN {script}").as_str()).await;

    assert_eq!(task.answer(), "listed listed no no no");
    assert!(progress.contains(&format!("{unlisted} was refused")), "{progress}");
}

#[tokio::test]
async fn a_listed_name_or_a_wildcard_does_not_open_a_private_address() {
    let server = site("secret").await;
    let gateway = Gateway::start(&format!("{}allow_hosts = [\"localhost\", \"*\"]\n", shell("a"))).await;
    for host in ["localhost", "127.0.0.1", "[::ffff:127.0.0.1]"] {
        let script = format!("curl -s --noproxy '' {}", server.replace("127.0.0.1", host));
        let answer = gateway.agent("a").send(script.as_str()).await.answer();
        assert!(answer.contains("private address"), "{host}: {answer}");
    }
}

#[tokio::test]
async fn egress_goes_through_the_hosts_own_proxy() {
    let outer = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut gateway = Gateway::stopped();
    gateway.env("HTTPS_PROXY", &format!("http://{}", outer.local_addr().unwrap()));
    // Loopback never goes through a proxy, so the test's own server goes by its other address.
    let server = site("reached directly").await.replace("127.0.0.1", "0.0.0.0");
    gateway.configure(&format!("{}allow_hosts = [{server:?}]\n", shell("a"))).serve().await;
    tokio::spawn(async move {
        let (reader, mut writer) = outer.accept().await.unwrap().0.into_split();
        let mut lines = BufReader::new(reader).lines();
        let asked = lines.next_line().await.unwrap().unwrap();
        for answer in ["HTTP/1.1 200 OK\r\n\r\n".to_owned(), format!("HTTP/1.0 200 OK\r\n\r\n{asked}")] {
            while !lines.next_line().await.unwrap().unwrap().is_empty() {}
            writer.write_all(answer.as_bytes()).await.unwrap();
        }
    });

    let answer = gateway.agent("a").send(format!("curl -sp {server}").as_str()).await.answer();
    assert_eq!(answer, format!("CONNECT {server} HTTP/1.1"));
}

#[tokio::test]
async fn the_key_goes_only_below_base_url_and_does_not_come_back() {
    let key_of = |headers: &HeaderMap| {
        headers.get(header::AUTHORIZATION).map(|key| key.to_str().unwrap().to_owned()).unwrap_or_default()
    };
    let elsewhere =
        web_server(Router::new().route("/", any(async move |headers| format!("[{}]", key_of(&headers)))))
            .await;
    let location = [(header::LOCATION, format!("http://{elsewhere}/"))];
    let routes = Router::new()
        .route(
            "/api/check",
            any(async move |headers| (key_of(&headers) == "Bearer real-key-1234").to_string()),
        )
        .route("/api/quote", any(async move |headers| (StatusCode::BAD_REQUEST, key_of(&headers))))
        .route("/api/moved", any(async move || (StatusCode::TEMPORARY_REDIRECT, location)))
        .route("/admin", any(async || "reached"));
    let server = web_server(routes).await;
    let keys = format!(
        "api_key = \"real-key-1234\"\nbase_url = \"http://{server}/api\"\nallow_hosts = [{elsewhere:?}]\n"
    );
    let gateway = Gateway::start(&(shell("a") + &keys)).await;

    // Reversed, so that the gateway's masking of replies cannot hide a leak.
    let call = async |path: &str| {
        let curl = "curl -s --location-trusted --path-as-is -H \"Authorization: Bearer $HOPGATE_MODEL_KEY\"";
        let reversed =
            gateway.agent("a").send(format!("{curl} $HOPGATE_MODEL_URL{path} | rev").as_str()).await.answer();
        reversed.chars().rev().collect::<String>()
    };
    assert_eq!(call("/check").await, "true");
    assert_eq!(call("/quote").await, "Bearer [masked]");
    assert_eq!(call("/moved").await, "[Bearer hopgate-dummy-key]");
    assert!(call("/../admin").await.starts_with("only model calls"));
}

#[tokio::test]
async fn an_answer_streams_through_the_proxy_before_it_is_complete() {
    let model = Model::start().await;
    let gateway = Gateway::start(&model.agent("claude")).await;
    let agent = gateway.agent("claude");
    let task = agent.start("SLOW 100000").await;
    assert_eq!(agent.has_said(task.id(), "chunk2").await.state(), "working");
}

#[tokio::test]
async fn a_model_server_that_is_down_is_named() {
    let model = Model::start().await;
    let nobody = format!("http://127.0.0.1:{}", free_port());
    let gateway = Gateway::start(&model.agent("claude").replace(&model.url, &nobody)).await;
    assert_failed(&gateway.agent("claude").send("SAY hello").await, "error", "could not be reached");
}
