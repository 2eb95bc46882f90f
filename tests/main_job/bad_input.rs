//! Bad input gets an error that names the cause. It makes no task and does not stop the server.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::ECHO;
use crate::support::*;

async fn assert_unharmed(echo: &Agent) {
    assert_eq!(echo.tasks().await, []);
    assert_eq!(echo.send("still here").await.answer(), "still here");
}

#[tokio::test]
async fn a_bad_call_gets_its_protocol_error() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");
    let call = |method: &str, params: Value| {
        json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
    };
    let send = |message: Message| call("SendMessage", json!({"message": message.0}));

    for (body, code, cause) in [
        ("{\"jsonrpc\": \"2.0\", ".into(), -32700, "json"),
        (String::new(), -32700, "json"),
        ("{\"jsonrpc\": \"2.0\", \"id\": 1}".into(), -32600, "method"),
        (call("Frobnicate", json!({})), -32601, "frobnicate"),
        (call("GetTask", json!({"id": "no-such-task"})), -32001, "task"),
        (call("CancelTask", json!({"id": "no-such-task"})), -32001, "task"),
        (call("SubscribeToTask", json!({"id": "no-such-task"})), -32001, "task"),
        (call("GetTask", json!({})), -32602, "id"),
        (call("SendMessage", json!({})), -32602, "message"),
        (send(Message::new("")), -32602, "empty"),
        (send(Message::new(" \r\n\t")), -32602, "empty"),
        (send(Message::new("").with("parts", json!([]))), -32602, "part"),
        (send(Message::new("hello").with("taskId", "no-such-task")), -32001, "task"),
        (send(Message::new("hello").meta("hop", -1)), -32602, "hop"),
        (send(Message::new("hello").meta("repo", 7)), -32602, "repo"),
    ] {
        let request = echo.post().header("Content-Type", "application/json").body(body.clone());
        let error = Agent::result_of(request.send().await.unwrap()).await.unwrap_err();
        assert_eq!((error.status, error.code), (200, code), "{body}: {error:?}");
        assert!(error.message.to_lowercase().contains(cause), "{body}: {error:?}");
    }
    assert_unharmed(&echo).await;
}

#[tokio::test]
async fn an_unknown_agent_is_not_found_and_named() {
    let gateway = Gateway::start(ECHO).await;

    let error = gateway.agent("nobody").try_send("hello").await.unwrap_err();
    assert!(error.status == 404 && error.message.contains("nobody"), "{error:?}");
    let card = http().get(format!("{}/agents/nobody/.well-known/agent-card.json", gateway.url));
    assert_eq!(card.send().await.unwrap().status(), 404);
    assert_unharmed(&gateway.agent("echo")).await;
}

/// The status line of the answer to a POST whose headers end with `rest`.
async fn status_line(gateway: &Gateway, path: &str, rest: &str) -> String {
    let address = gateway.url.trim_start_matches("http://");
    let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
    let request = format!(
        "POST {path} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {}\r\nA2A-Version: 1.0\r\n\
         Content-Type: application/json\r\n{rest}",
        gateway.admin_token()
    );
    socket.write_all(request.as_bytes()).await.unwrap();
    in_time("a status line", BufReader::new(socket).lines().next_line()).await.unwrap().unwrap()
}

#[tokio::test]
async fn a_body_over_the_limit_gets_413_before_it_has_arrived() {
    let gateway = Gateway::start(&format!("[limits]\nrequest_size = \"4KiB\"\n{ECHO}")).await;
    let announced = "Content-Length: 4097\r\n\r\n";
    let endless = format!("Transfer-Encoding: chunked\r\n\r\n1400\r\n{}\r\n", " ".repeat(0x1400));

    for rest in [announced, &endless] {
        let line = status_line(&gateway, "/agents/echo", rest).await;
        assert!(line.starts_with("HTTP/1.1 413"), "{line}");
    }
    assert_unharmed(&gateway.agent("echo")).await;
}

#[tokio::test]
async fn a_webhook_with_a_wrong_signature_starts_nothing() {
    use hmac::{Hmac, KeyInit, Mac};

    let forge = Forge::start().await;
    let gateway = Gateway::start(&(ECHO.to_owned() + &forge.config() + "poll_interval = \"1h\"\n")).await;
    let issue = forge.open_issue("alice", "A question", "Nothing yet.").await;
    let issue = forge.get(&issue.path()).await;
    let comment = json!({"id": 900_000_000 + unique(), "user": issue["user"], "body": "@echo hello",
        "html_url": issue["html_url"], "created_at": issue["created_at"], "updated_at": issue["created_at"]});
    let body = json!({"action": "created", "issue": issue, "comment": comment, "sender": issue["user"],
        "repository": forge.get(&format!("/repos/{}", forge.repo)).await, "is_pull": false})
    .to_string();
    let signed_with = |secret: &str| {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
        hex::encode(mac.chain_update(&body).finalize().into_bytes())
    };
    let deliver = async |signature: &str| {
        let request = http().post(format!("{}/forge/webhook", gateway.url)).body(body.clone());
        let request =
            request.header("Content-Type", "application/json").header("X-Gitea-Event-Type", "issue_comment");
        request.header("X-Gitea-Signature", signature).send().await.unwrap()
    };

    for signature in [signed_with("another secret"), "not hex".into(), String::new()] {
        let response = deliver(&signature).await;
        assert_eq!(response.status(), 401, "{signature:?}");
        assert!(response.text().await.unwrap().to_lowercase().contains("signature"));
    }
    let echo = gateway.agent("echo");
    assert_eq!(echo.tasks().await, []);

    assert!(deliver(&signed_with(Forge::WEBHOOK_SECRET)).await.status().is_success());
    until("the rightly signed mention", async || echo.tasks().await.len() == 1).await;
}

#[tokio::test]
async fn a_wrong_config_is_refused_with_its_cause() {
    for (config, causes) in [
        ("[limits]\nhop_cop = 3\n", ["line 3", "hop_cap"].as_slice()),
        ("[limits\n", &["line 2"]),
        ("[limits]\nturn_timeout = \"soon\"\n", &["line 3", "soon"]),
        ("[agents.a]\nlauncher = \"cluade\"\n", &["cluade", "claude"]),
        ("default_agent = \"ghost\"\n[agents.echo]\nlauncher = \"echo\"\n", &["default_agent", "ghost"]),
        ("[clients.ci]\ntoken = { env = \"NOT_SET_ANYWHERE\" }\n", &["NOT_SET_ANYWHERE"]),
        ("[clients.ci]\ntoken = { file = \"missing.token\" }\n", &["missing.token"]),
    ] {
        let gateway = Gateway::stopped();
        gateway.write("hopgate.toml", format!("listen = \"127.0.0.1:0\"\n{config}"));
        for command in [["config", "check"].as_slice(), &["serve"]] {
            let refused = gateway.cli(command).await;
            assert_eq!(refused.code, 2, "{config}: {refused:?}");
            assert!(causes.iter().all(|cause| refused.stderr.contains(cause)), "{config}: {refused:?}");
        }
    }
    Gateway::stopped().configure(ECHO).cli(&["config", "check"]).await.ok();
}
