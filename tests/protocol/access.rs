//! Every route and method against every kind of caller that it must refuse.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use super::{
    Answer, client,
    issuer::{ALL_SCOPES, Issuer, jwk},
    message_0_3, token,
};
use crate::support::*;

struct Route {
    /// Such as `GET /tasks`.
    call: String,
    body: Option<Value>,
    scope: Option<&'static str>,
    names_a_task: bool,
}

impl Route {
    async fn try_with(&self, gateway: &Gateway, token: Option<&str>) -> Answer {
        let (verb, path) = self.call.split_once(' ').unwrap();
        let mut request = http().request(verb.parse().unwrap(), format!("{}{path}", gateway.url));
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = &self.body {
            request = request.json(body);
        }
        Answer::to(request).await
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", self.call, self.body.as_ref().unwrap_or(&Value::Null))
    }
}

fn routes(id: &str) -> Vec<Route> {
    let (read, execute, write) = (Some("agent:read"), Some("agent:execute"), Some("agent:write"));
    let send = json!({ "message": Message::new("echo sent").with("taskId", id).0 });
    let mut old_send = json!({ "message": message_0_3("echo sent") });
    old_send["message"]["taskId"] = id.into();
    let hook = json!({ "taskId": id, "id": "hook", "url": "http://127.0.0.1:9/hook" });
    let (task, old_hook) = (json!({ "id": id }), json!({ "id": id, "pushNotificationConfigId": "hook" }));
    let rpc = [
        ("SendMessage", send.clone(), execute),
        ("SendStreamingMessage", send.clone(), execute),
        ("GetTask", task.clone(), read),
        ("ListTasks", json!({}), read),
        ("CancelTask", task.clone(), write),
        ("SubscribeToTask", task.clone(), read),
        ("CreateTaskPushNotificationConfig", hook.clone(), write),
        ("GetTaskPushNotificationConfig", hook.clone(), write),
        ("ListTaskPushNotificationConfigs", hook.clone(), write),
        ("DeleteTaskPushNotificationConfig", hook.clone(), write),
        ("GetExtendedAgentCard", json!({}), None),
        ("message/send", old_send.clone(), execute),
        ("message/stream", old_send, execute),
        ("tasks/get", task.clone(), read),
        ("tasks/cancel", task.clone(), write),
        ("tasks/resubscribe", task.clone(), read),
        ("tasks/pushNotificationConfig/set", json!({ "taskId": id, "pushNotificationConfig": hook }), write),
        ("tasks/pushNotificationConfig/get", old_hook.clone(), write),
        ("tasks/pushNotificationConfig/list", task, write),
        ("tasks/pushNotificationConfig/delete", old_hook, write),
        ("agent/getAuthenticatedExtendedCard", json!({}), None),
    ];
    let mut all = Vec::from(rpc.map(|(method, params, scope)| {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        ("POST /agents/sh".to_owned(), Some(call), scope)
    }));
    all.push(("POST /agents/sh/message:send".into(), Some(send.clone()), execute));
    all.push(("POST /agents/sh/message:stream".into(), Some(send), execute));
    all.push(("GET /agents/sh/extendedAgentCard".into(), None, None));
    for tasks in ["/agents/sh/tasks", "/tasks"] {
        let hooks = format!("{tasks}/{id}/pushNotificationConfigs");
        all.extend([
            (format!("GET {tasks}"), None, read),
            (format!("GET {tasks}/{id}"), None, read),
            (format!("GET {tasks}/{id}:subscribe"), None, read),
            (format!("POST {tasks}/{id}:subscribe"), None, read),
            (format!("POST {tasks}/{id}:cancel"), None, write),
            (format!("POST {tasks}/{id}:retry"), None, execute),
            (format!("POST {hooks}"), Some(hook.clone()), write),
            (format!("GET {hooks}"), None, write),
            (format!("GET {hooks}/hook"), None, write),
            (format!("DELETE {hooks}/hook"), None, write),
        ]);
    }
    let admin = [
        "POST /admin/pause",
        "POST /admin/resume",
        "GET /admin/hops?thread=any",
        "POST /admin/hops/reset?thread=any",
        "GET /admin/approvals",
        "POST /admin/approvals/1/approve",
        "POST /admin/approvals/1/deny",
        "GET /admin/audit/verify",
        "GET /admin/audit/export",
    ];
    all.extend(admin.map(|call| (call.to_owned(), None, Some("agent:admin"))));
    all.push(("POST /mcp".into(), Some(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" })), None));
    let route = |(call, body, scope): (String, Option<Value>, _)| {
        let names_a_task =
            call.contains(id) || body.as_ref().is_some_and(|body| body.to_string().contains(id));
        Route { call, body, scope, names_a_task }
    };
    all.into_iter().map(route).collect()
}

/// A gateway on which alice has one task running.
async fn world() -> (Gateway, Issuer, Task) {
    let issuer = Issuer::start().await;
    let alice =
        format!("[clients.alice]\nsubject = \"alice\"\nkind = \"person\"\nscopes = \"{ALL_SCOPES}\"\n");
    let push = "[push]\nallow_hosts = [\"127.0.0.1\"]\n";
    let gateway = Gateway::start(&(shell("sh") + &alice + &client("bob") + push + &issuer.config())).await;
    let alice = gateway.agent("sh").with_token(&issuer.token(json!({ "scope": ALL_SCOPES })));
    let task = alice.start(Gate::closed().wait()).await;
    alice.reaches(task.id(), "working").await;
    (gateway, issuer, task)
}

async fn assert_untouched(gateway: &Gateway, task: &Task) {
    let admin = gateway.agent("sh");
    assert_eq!(Vec::from_iter(admin.tasks().await.iter().map(Task::state)), ["working"]);
    let hooks = admin.call("ListTaskPushNotificationConfigs", json!({ "taskId": task.id() })).await.unwrap();
    assert_eq!(hooks["configs"], json!([]));
    assert_eq!(admin.send("echo not paused").await.answer(), "not paused");
}

#[tokio::test]
async fn a_missing_or_bad_token_gets_401_everywhere() {
    let (gateway, issuer, task) = world().await;
    let with = |key: &str, value: Value| issuer.token(json!({ "scope": ALL_SCOPES, key: value }));
    let claims = issuer.claims(json!({ "scope": ALL_SCOPES }));
    let part = |json: &Value| URL_SAFE_NO_PAD.encode(json.to_string());
    let public_key = EncodingKey::from_secret(jwk("k1").to_string().as_bytes()).unwrap();
    let bad = [
        ("unknown", "no-such-token".to_owned()),
        ("expired", with("exp", json!(get_current_timestamp() - 1))),
        ("never ending", with("exp", Value::Null)),
        ("not valid yet", with("nbf", json!(get_current_timestamp() + 3000))),
        ("wrong audience", with("aud", json!("other"))),
        ("no audience", with("aud", Value::Null)),
        ("no subject", with("sub", Value::Null)),
        ("in the gateway's name", with("iss", json!(gateway.url))),
        ("wrong key", issuer.token_by("k1", "k2", json!({ "scope": ALL_SCOPES }))),
        ("alg none", format!("{}.{}.", part(&json!({ "alg": "none" })), part(&claims))),
        ("HMAC by the public key", jsonwebtoken::encode(&Header::default(), &claims, &public_key).unwrap()),
    ];

    for route in routes(task.id()) {
        let answer = route.try_with(&gateway, None).await;
        assert!(
            answer.status == 401 && answer.header("www-authenticate").starts_with("Bearer"),
            "{route}: {answer:?}"
        );
        for (what, token) in &bad {
            let answer = route.try_with(&gateway, Some(token)).await;
            let named = answer.header("www-authenticate").contains(r#"error="invalid_token""#);
            assert!(answer.status == 401 && named, "{what}, {route}: {answer:?}");
        }
    }
    assert_untouched(&gateway, &task).await;
}

#[tokio::test]
async fn a_missing_scope_gets_403_and_is_named() {
    let (gateway, issuer, task) = world().await;

    for route in routes(task.id()) {
        let Some(scope) = route.scope else { continue };
        let others = ["agent:read", "agent:execute", "agent:write"].join(" ").replace(scope, "");
        let answer = route.try_with(&gateway, Some(&issuer.token(json!({ "scope": others })))).await;
        let named = answer.text.contains(scope) && answer.header("www-authenticate").contains(scope);
        assert!(answer.status == 403 && named, "{route}: {answer:?}");
    }
    assert_untouched(&gateway, &task).await;
}

#[tokio::test]
async fn another_clients_task_looks_like_one_that_does_not_exist() {
    let (gateway, _issuer, task) = world().await;
    let absent = "0199c5a2-0000-7000-8000-000000000000";

    for (route, twin) in routes(task.id()).iter().zip(routes(absent)) {
        let answer = route.try_with(&gateway, Some(&token("bob"))).await;
        if route.names_a_task {
            assert!(answer.status == 404 || answer.text.contains("-32001"), "{route}: {answer:?}");
            let expected = twin.try_with(&gateway, Some(&token("bob"))).await;
            assert_eq!(
                (answer.status, answer.text.replace(task.id(), absent)),
                (expected.status, expected.text)
            );
        } else {
            assert!(!answer.text.contains(task.id()), "{route}: {answer:?}");
        }
    }
    assert_untouched(&gateway, &task).await;
}
