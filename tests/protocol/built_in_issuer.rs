//! Client credentials at `/oauth/token`.

use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use serde_json::{Value, json};

use super::{Answer, ECHO, client, get};
use crate::support::*;

const SECRET: &str = "a+secret with%20signs";
const GRANT: (&str, &str) = ("grant_type", "client_credentials");

fn config() -> String {
    format!("{ECHO}[clients.ci]\nsecret = \"{SECRET}\"\n")
}

fn ask(gateway: &Gateway, form: &[(&str, &str)]) -> reqwest::RequestBuilder {
    http().post(format!("{}/oauth/token", gateway.url)).form(form)
}

async fn issued(request: reqwest::RequestBuilder) -> String {
    let answer = Answer::to(request).await;
    assert_eq!((answer.status, answer.header("cache-control")), (200, "no-store"), "{answer:?}");
    answer.json["access_token"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_token_is_short_lived_checkable_and_outlasts_a_restart() {
    let mut gateway = Gateway::start(&config()).await;
    let token = issued(ask(&gateway, &[GRANT]).basic_auth("ci", Some(SECRET))).await;

    let metadata = get(format!("{}/.well-known/oauth-authorization-server", gateway.url)).await.json;
    let keys = get(metadata["jwks_uri"].as_str().unwrap()).await.json;
    assert!(keys["keys"][0].get("d").is_none(), "the private key is published");
    let keys: JwkSet = serde_json::from_value(keys).unwrap();
    let key = keys.find(&jsonwebtoken::decode_header(&token).unwrap().kid.unwrap()).unwrap();
    let mut validation = Validation::new(Algorithm::ES256);
    validation.set_audience(&[&gateway.url]);
    validation.set_issuer(&[metadata["issuer"].as_str().unwrap()]);
    let claims = jsonwebtoken::decode::<Value>(&token, &DecodingKey::from_jwk(key).unwrap(), &validation)
        .unwrap()
        .claims;
    assert_eq!(claims["exp"].as_u64().unwrap() - claims["iat"].as_u64().unwrap(), 900);

    let task = gateway.agent("echo").with_token(&token).send("hello").await;
    gateway.restart().await;
    assert_eq!(gateway.agent("echo").with_token(&token).get(task.id()).await.answer(), "hello");

    gateway.configure(ECHO).restart().await;
    assert_eq!(gateway.agent("echo").with_token(&token).try_send("hello").await.unwrap_err().status, 401);
}

#[tokio::test]
async fn a_token_has_only_the_scopes_that_were_both_asked_for_and_held() {
    let gateway = Gateway::start(&config()).await;
    let form = [GRANT, ("client_id", "ci"), ("client_secret", SECRET), ("scope", "agent:read agent:admin")];

    let answer = Answer::to(ask(&gateway, &form)).await;

    assert_eq!(answer.json["scope"], "agent:read");
    let reader = gateway.agent("echo").with_token(answer.json["access_token"].as_str().unwrap());
    assert_eq!(reader.tasks().await, []);
    assert_eq!(reader.try_send("hello").await.unwrap_err().status, 403);
}

#[tokio::test]
async fn a_wrong_request_gets_oauths_own_errors() {
    let gateway = Gateway::start(&(config() + &client("fixed"))).await;

    for (form, id, secret, status, error) in [
        (vec![GRANT], "ci", "wrong", 401, "invalid_client"),
        (vec![GRANT], "nobody", SECRET, 401, "invalid_client"),
        (vec![GRANT], "fixed", "token-of-fixed", 401, "invalid_client"),
        (vec![GRANT], "admin", "", 401, "invalid_client"),
        (vec![("grant_type", "password")], "ci", SECRET, 400, "unsupported_grant_type"),
        (vec![], "ci", SECRET, 400, "invalid_request"),
        (vec![GRANT, ("scope", "agent:admin")], "ci", SECRET, 400, "invalid_scope"),
    ] {
        let answer = Answer::to(ask(&gateway, &form).basic_auth(id, Some(secret))).await;
        assert_eq!((answer.status, &answer.json["error"]), (status, &json!(error)), "{id} {form:?}");
    }
    assert_eq!(gateway.agent("echo").with_token(SECRET).try_send("hello").await.unwrap_err().status, 401);
}

#[tokio::test]
async fn send_uses_client_credentials_and_outlasts_its_token() {
    let (gate, limits) = (Gate::closed(), "[limits]\ntoken_lifetime = \"4s\"\n");
    let gateway = Gateway::start(&(config() + &shell("sh") + limits)).await;
    let mut laptop = Gateway::stopped();
    laptop
        .env("HOPGATE_URL", &gateway.url)
        .env("HOPGATE_CLIENT_ID", "ci")
        .env("HOPGATE_CLIENT_SECRET", SECRET);
    let script = format!("echo before; {}; echo after", gate.wait());

    let outlast = async {
        let admin = gateway.agent("sh");
        let task = eventually("the task", async || admin.tasks().await.pop()).await;
        admin.has_said(task.id(), "before").await;
        let later = admin.with_token(&issued(ask(&gateway, &[GRANT]).basic_auth("ci", Some(SECRET))).await);
        until("a later token to expire", async || later.call("ListTasks", json!({})).await.is_err()).await;
        gate.open();
    };
    let arguments = ["send", "sh", &script];
    let (sent, ()) = tokio::join!(laptop.cli(&arguments), outlast);

    assert_eq!(sent.ok(), "before\nafter\n");
    let refused = laptop.env("HOPGATE_CLIENT_SECRET", "wrong").cli(&["send", "echo", "hello"]).await;
    assert!(refused.code == 1 && refused.stderr.contains("invalid_client"), "{refused:?}");
}

#[tokio::test]
async fn nodes_share_the_signing_key_and_each_clients_rate() {
    let database = Postgres::start();
    let config = format!("database_url = {:?}\n{}requests_per_minute = 1", database.url(), config());
    let (first, second) = (Gateway::start(&config).await, Gateway::start(&config).await);
    let token = issued(ask(&first, &[GRANT]).basic_auth("ci", Some(SECRET))).await;
    let status = async |node: &Gateway| {
        node.agent("echo")
            .with_token(&token)
            .call("ListTasks", json!({}))
            .await
            .map_or_else(|error| error.status, |_| 200)
    };

    let mut statuses = <[u16; 2]>::from(tokio::join!(status(&first), status(&second)));

    statuses.sort_unstable();
    assert_eq!(statuses, [200, 429]);
}
