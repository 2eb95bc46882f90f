//! Triggers: their config, schedules, webhooks and the forge's events.

mod calendar;
mod config;
mod examples;
mod forge;
mod schedules;
mod webhooks;

use serde_json::Value;

use crate::support::{Gateway, http, in_time};

const SECRET: &str = "alert-secret-0123456789";

/// A trigger as `hopgate triggers list` has it.
async fn listed(gateway: &Gateway, name: &str) -> Value {
    let request = http().get(format!("{}/admin/triggers", gateway.url)).bearer_auth(gateway.admin_token());
    let all: Value = in_time("the triggers", request.send()).await.unwrap().json().await.unwrap();
    all["triggers"].as_array().unwrap().iter().find(|trigger| trigger["name"] == name).unwrap().clone()
}

/// Its events, latest first.
async fn events(gateway: &Gateway, name: &str) -> Vec<Value> {
    listed(gateway, name).await["events"].as_array().unwrap().clone()
}

/// A call of a webhook, with its secret.
fn call(url: &str, path: &str, key: Option<&str>, body: &str) -> reqwest::RequestBuilder {
    let request = http().post(format!("{url}/triggers/{path}")).bearer_auth(SECRET).body(body.to_owned());
    key.into_iter().fold(request, |request, key| request.header("Idempotency-Key", key))
}

/// The task that a call has made.
async fn accepted(call: reqwest::RequestBuilder) -> String {
    let answer = in_time("the webhook's answer", call.send()).await.unwrap();
    let (status, body) = (answer.status(), answer.json::<Value>().await.unwrap());
    assert_eq!(status, 202, "{body}");
    body["task"].as_str().unwrap().to_owned()
}
