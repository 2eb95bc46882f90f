//! Cards in both versions: their shapes, caching, signatures and the extension.

use hopgate_agent_cards::{v1::AgentCard, verify};
use jsonwebtoken::DecodingKey;
use serde_json::json;

use super::{Answer, ECHO, get, rest_request};
use crate::support::*;

fn card_url(gateway: &Gateway) -> String {
    format!("{}/agents/echo/.well-known/agent-card.json", gateway.url)
}

#[tokio::test]
async fn a_request_that_names_1_0_gets_a_pure_card_and_any_other_gets_both() {
    let gateway = Gateway::start(&format!("{ECHO}[clients.ci]\nsecret = \"a-long-secret\"")).await;
    let by_header = Answer::to(http().get(card_url(&gateway)).header("A2A-Version", "1.0")).await;
    let by_query = get(card_url(&gateway) + "?A2A-Version=1.0").await;
    let both = get(card_url(&gateway)).await;

    assert_eq!(by_header.json, by_query.json);
    let reread = json!(serde_json::from_value::<AgentCard>(by_header.json.clone()).unwrap());
    assert_eq!(reread, by_header.json, "the pure card has keys that 1.0 does not");
    assert_eq!(both.json["url"], format!("{}/agents/echo", gateway.url));
    assert_eq!(both.json["protocolVersion"], "0.3.0");
    let oauth = &both.json["securitySchemes"]["oauth"];
    assert_eq!(
        (&oauth["type"], &oauth["flows"]),
        (&json!("oauth2"), &oauth["oauth2SecurityScheme"]["flows"])
    );
    assert_eq!(both.header("vary"), "A2A-Version");
}

#[tokio::test]
async fn a_cached_card_is_confirmed_only_for_its_own_version() {
    let gateway = Gateway::start(ECHO).await;
    let first = get(card_url(&gateway)).await;
    let again = || http().get(card_url(&gateway)).header("If-None-Match", first.header("etag"));

    assert!(first.header("cache-control").contains("max-age="));
    assert_eq!(Answer::to(again()).await.status, 304);
    assert_eq!(Answer::to(again().header("A2A-Version", "1.0")).await.status, 200);
}

#[tokio::test]
async fn every_card_is_signed_by_the_published_key() {
    let gateway = Gateway::start(ECHO).await;
    let jwk = get(format!("{}/.well-known/jwks.json", gateway.url)).await.json["keys"][0].take();
    let key = DecodingKey::from_jwk(&serde_json::from_value(jwk).unwrap()).unwrap();
    let both = get(card_url(&gateway)).await.json;
    let as_1_0_reads_it = json!(serde_json::from_value::<AgentCard>(both.clone()).unwrap());
    let pure = get(card_url(&gateway) + "?A2A-Version=1.0").await.json;
    let extended = gateway.agent("echo").call("GetExtendedAgentCard", json!({})).await.unwrap();

    for mut card in [both, as_1_0_reads_it, pure, extended] {
        assert!(verify(&card, &key), "{card}");
        card["supportedInterfaces"][0]["url"] = "https://other.example/".into();
        assert!(!verify(&card, &key));
    }
}

#[tokio::test]
async fn the_extension_is_declared_and_confirmed() {
    let gateway = Gateway::start(ECHO).await;
    let uri = "urn:hopgate:task:v1";
    assert_eq!(get(card_url(&gateway)).await.json["capabilities"]["extensions"][0]["uri"], uri);

    let send = rest_request(&gateway.agent("echo"), "POST message:send")
        .json(&json!({ "message": Message::new("hi").0 }));
    let answer = Answer::to(send.header("A2A-Extensions", format!("https://other.example/v1, {uri}"))).await;
    assert_eq!((answer.status, answer.header("a2a-extensions")), (200, uri));

    let mistyped =
        gateway.agent("echo").try_send(Message::new("hi").meta("repository", "a/b")).await.unwrap_err();
    assert!(mistyped.code == -32602 && mistyped.message.contains("repository"), "{mistyped:?}");
}
