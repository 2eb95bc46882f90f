//! The gRPC binding, through the client that tonic generates from the protocol's own definition.

use a2a_pb::{
    pbconv,
    proto::{self, a2a_service_client::A2aServiceClient},
};
use hopgate_agent_cards::{EXTENSION_URI, verify};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use jsonwebtoken::DecodingKey;
use serde_json::{Value, json};
use tonic::{Code, Request, Status, Streaming};
use tonic_types::StatusExt;

use super::{Answer, ECHO, client, get, token};
use crate::support::*;

fn connect(url: &str) -> A2aServiceClient<Client<HttpConnector, tonic::body::Body>> {
    let http = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    A2aServiceClient::with_origin(http, url.parse().unwrap())
}

/// A request with the token of the client `name`.
fn by<T>(name: &str, message: T) -> Request<T> {
    with(Request::new(message), "authorization", &format!("Bearer {}", token(name)))
}

fn with<T>(mut request: Request<T>, key: &'static str, value: &str) -> Request<T> {
    request.metadata_mut().insert(key, value.parse().unwrap());
    request
}

fn send(tenant: &str, message: impl Into<Message>) -> proto::SendMessageRequest {
    let request = json!({ "tenant": tenant, "message": message.into().0 });
    pbconv::to_proto_send_message_request(&serde_json::from_value(request).unwrap())
}

fn task_in(response: tonic::Response<proto::SendMessageResponse>) -> Task {
    Task(json!(pbconv::from_proto_send_message_response(response.get_ref()).unwrap())["task"].take())
}

async fn next(events: &mut Streaming<proto::StreamResponse>) -> Result<Option<Value>, Status> {
    let event = in_time("an event", events.message()).await?;
    Ok(event.map(|event| json!(pbconv::from_proto_stream_response(&event).unwrap())))
}

/// The status that follows a stream's events.
async fn last_status(mut events: Streaming<proto::StreamResponse>) -> Status {
    loop {
        match next(&mut events).await {
            Ok(event) => assert!(event.is_some(), "the stream ended well"),
            Err(status) => return status,
        }
    }
}

/// The code, and the reason if the error is one of A2A's.
#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, Status>) -> (Code, String) {
    let status = result.unwrap_err();
    let info = status.get_details_error_info().filter(|info| info.domain == "a2a-protocol.org");
    (status.code(), info.map(|info| info.reason).unwrap_or_default())
}

#[tokio::test]
async fn a_task_is_the_same_over_grpc_and_json_rpc() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let hooks = "[push]\nallow_hosts = [\"127.0.0.1\"]\n";
    let gateway =
        Gateway::start(&format!("default_agent = \"echo\"\n{hooks}{ECHO}{}{}", shell("sh"), client("app")))
            .await;
    let (mut grpc, sh) = (connect(&gateway.url), gateway.agent("sh").with_token(&token("app")));

    // The file is over tonic's own limit of 4 MiB.
    let parts = json!([{ "text": "wc -c </input/big.bin; printf '\\377' >/output/out.bin" },
        { "raw": "AAAA".repeat(1_500_000), "filename": "big.bin" }]);
    let message = Message::new("").with("parts", parts).meta("hop", 2);
    let request = with(
        by("app", send("SH", message.clone())),
        "traceparent",
        &format!("00-{TRACE}-b7ad6b7169203331-01"),
    );
    let response = grpc.send_message(with(request, "a2a-extensions", EXTENSION_URI)).await.unwrap();
    assert_eq!(response.metadata().get("a2a-extensions").unwrap(), EXTENSION_URI);
    let task = task_in(response);
    assert_eq!(task.answer(), "4500000");
    until("the caller's trace in the log", async || gateway.log().contains(TRACE)).await;
    assert_eq!(task.0["metadata"]["hopgate"]["hop"], 2);
    assert_eq!(sh.send(message).await.0, task.0, "a repeat over JSON-RPC gives the first task");

    let by_default = task_in(grpc.send_message(by("app", send("", "Grüße, 世界"))).await.unwrap());
    assert_eq!(by_default.answer(), "Grüße, 世界");
    let list = proto::ListTasksRequest { tenant: "sh".into(), ..Default::default() };
    let page = grpc.list_tasks(by("app", list)).await.unwrap().into_inner();
    assert_eq!(Vec::from_iter(page.tasks.iter().map(|task| task.id.as_str())), [task.id()]);

    let (tenant, task_id, id) = ("sh".to_owned(), task.id().to_owned(), "mine".to_owned());
    let url = format!("http://127.0.0.1:{}/hook", free_port());
    let hook = proto::TaskPushNotificationConfig {
        task_id: task_id.clone(),
        id: id.clone(),
        url,
        ..Default::default()
    };
    assert_eq!(
        grpc.create_task_push_notification_config(by("app", hook.clone())).await.unwrap().get_ref(),
        &hook
    );
    let one = proto::GetTaskPushNotificationConfigRequest {
        tenant: tenant.clone(),
        task_id: task_id.clone(),
        id: id.clone(),
    };
    assert_eq!(grpc.get_task_push_notification_config(by("app", one)).await.unwrap().get_ref(), &hook);
    let all =
        proto::ListTaskPushNotificationConfigsRequest { task_id: task_id.clone(), ..Default::default() };
    assert_eq!(
        grpc.list_task_push_notification_configs(by("app", all.clone())).await.unwrap().get_ref().configs,
        [hook]
    );
    let gone = proto::DeleteTaskPushNotificationConfigRequest { tenant, task_id, id };
    grpc.delete_task_push_notification_config(by("app", gone)).await.unwrap();
    assert_eq!(grpc.list_task_push_notification_configs(by("app", all)).await.unwrap().get_ref().configs, []);
}

#[tokio::test]
async fn refusals_have_their_codes_and_details() {
    let clients = format!(
        "{}{}{}scopes = [\"agent:read\"]\n{}requests_per_minute = 1\n",
        client("app"),
        client("other"),
        client("reader"),
        client("hasty")
    );
    let gateway = Gateway::start(&format!("[limits]\nrequest_size = \"64 KiB\"\n{ECHO}{clients}")).await;
    let mut grpc = connect(&gateway.url);
    let id = task_in(grpc.send_message(by("app", send("echo", "hi"))).await.unwrap()).id().to_owned();
    let plain = |code| (code, String::new());

    let anonymous = grpc.send_message(send("echo", "hi")).await.unwrap_err();
    assert!(
        anonymous.code() == Code::Unauthenticated && anonymous.metadata().contains_key("www-authenticate")
    );
    let deep = (0..31).fold(json!({ "a": 1 }), |inner, _| json!({ "a": inner }));
    let deep = Message::new("").with("parts", json!([{ "data": deep }]));
    for (request, expected) in [
        (by("nobody", send("echo", "hi")), plain(Code::Unauthenticated)),
        (by("reader", send("echo", "hi")), plain(Code::PermissionDenied)),
        (by("app", send("ecko", "hi")), plain(Code::NotFound)),
        (by("app", send("echo", "a".repeat(70_000))), plain(Code::ResourceExhausted)),
        (by("app", send("echo", deep)), (Code::InvalidArgument, "INVALID_REQUEST".into())),
        (by("app", Default::default()), (Code::InvalidArgument, "INVALID_PARAMS".into())),
        (
            with(by("app", send("echo", "hi")), "a2a-version", "9.0"),
            (Code::Unimplemented, "VERSION_NOT_SUPPORTED".into()),
        ),
    ] {
        assert_eq!(refusal(grpc.send_message(request).await), expected);
    }
    let fetch = proto::GetTaskRequest { id: id.clone(), ..Default::default() };
    assert_eq!(refusal(grpc.get_task(by("other", fetch)).await), (Code::NotFound, "TASK_NOT_FOUND".into()));
    let cancel = proto::CancelTaskRequest { id: id.clone(), ..Default::default() };
    assert_eq!(
        refusal(grpc.cancel_task(by("app", cancel)).await),
        (Code::FailedPrecondition, "TASK_NOT_CANCELABLE".into())
    );
    let follow = proto::SubscribeToTaskRequest { id, ..Default::default() };
    assert_eq!(
        refusal(grpc.subscribe_to_task(by("app", follow)).await),
        (Code::Unimplemented, "UNSUPPORTED_OPERATION".into())
    );
    for list in [
        proto::ListTasksRequest { status: 99, ..Default::default() },
        proto::ListTasksRequest { page_size: Some(-1), ..Default::default() },
    ] {
        assert_eq!(
            refusal(grpc.list_tasks(by("app", list)).await),
            (Code::InvalidArgument, "INVALID_PARAMS".into())
        );
    }

    // The bindings share one rate.
    gateway.agent("echo").with_token(&token("hasty")).tasks().await;
    let limited = grpc.send_message(by("hasty", send("echo", "hi"))).await.unwrap_err();
    assert!(
        limited.code() == Code::ResourceExhausted && limited.get_details_retry_info().is_some(),
        "{limited:?}"
    );

    for (content_type, status, remedy) in
        [("application/json", 415, "/agents/NAME"), ("application/grpc", 505, "grpc_pass")]
    {
        let request = http().post(format!("{}/lf.a2a.v1.A2AService/SendMessage", gateway.url));
        let answer = Answer::to(request.header("content-type", content_type)).await;
        assert!(answer.status == status && answer.text.contains(remedy), "{answer:?}");
    }
    assert_eq!(gateway.agent("echo").tasks().await.len(), 1);
}

#[tokio::test]
async fn a_stream_counts_until_its_reader_leaves_and_ends_with_a_status_at_a_reload_or_a_stop() {
    let config = format!("[limits]\nstreams_per_client = 1\n{ECHO}{}", client("app"));
    let mut gateway = Gateway::start(&config).await;
    let (grpc, echo) = (connect(&gateway.url), gateway.agent("echo").with_token(&token("app")));
    gateway.cli(&["pause"]).await.ok();
    let mut events =
        grpc.clone().send_streaming_message(by("app", send("echo", "hi"))).await.unwrap().into_inner();
    let task = Task(next(&mut events).await.unwrap().unwrap()["task"].take());
    let subscribe = async || {
        let request = proto::SubscribeToTaskRequest { id: task.id().into(), ..Default::default() };
        grpc.clone().subscribe_to_task(by("app", request)).await.map(tonic::Response::into_inner)
    };

    assert_eq!(refusal(subscribe().await).0, Code::ResourceExhausted);
    assert!(echo.subscribe(task.id()).await.is_err_and(|refusal| refusal.status == 429));
    drop(events);
    let events = eventually("the stream's place", async || subscribe().await.ok()).await;

    gateway.reload(&(config + "scopes = [\"agent:read\"]\n")).await;
    assert_eq!(last_status(events).await.code(), Code::Unauthenticated);
    let events = subscribe().await.unwrap();
    assert!(gateway.stop().await.success());
    let status = last_status(events).await;
    assert!(status.code() == Code::Unavailable && status.message().contains("is stopping"), "{status:?}");
}

#[tokio::test]
async fn cards_name_the_host_and_the_tenant_and_one_that_came_over_grpc_verifies() {
    let config = format!(
        "public_url = \"https://gw.example/ai\"\n{ECHO}{}secret = \"a-long-secret\"\n",
        client("app")
    );
    let mut gateway = Gateway::start(&config).await;
    let jwk = get(format!("{}/.well-known/jwks.json", gateway.url)).await.json["keys"][0].take();
    let key = DecodingKey::from_jwk(&serde_json::from_value(jwk).unwrap()).unwrap();
    let url = gateway.url.clone();
    let listed = async || {
        let interfaces = get(format!("{url}/agents/echo")).await.json["supportedInterfaces"].take();
        interfaces
            .as_array()
            .unwrap()
            .iter()
            .find(|interface| interface["protocolBinding"] == "GRPC")
            .cloned()
    };

    let interface = json!({ "url": "gw.example:443", "protocolBinding": "GRPC", "protocolVersion": "1.0", "tenant": "echo" });
    assert_eq!(listed().await, Some(interface));
    for base in [url.clone(), format!("{url}/ai")] {
        let request = proto::GetExtendedAgentCardRequest { tenant: "echo".into() };
        let card = connect(&base).get_extended_agent_card(by("app", request)).await.unwrap();
        let card = json!(pbconv::from_proto_agent_card(card.get_ref()));
        assert!(verify(&card, &key), "{card}");
    }

    gateway.reload(&format!("grpc_address = \"[::1]:8443\"\n{config}")).await;
    assert_eq!(listed().await.unwrap()["url"], "[::1]:8443");
    gateway.reload(&format!("grpc_address = \"off\"\n{config}")).await;
    assert_eq!(listed().await, None);
    gateway
        .reload_until(
            &format!("grpc_address = \"https://gw.example\"\n{config}"),
            "expected a host and a port",
        )
        .await;
}
