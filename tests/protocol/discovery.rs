//! The way from a 401 to a token, with the checks that the official MCP clients make on it.

use serde_json::{Value, json};

use super::{Answer, ECHO, get};
use crate::support::*;

const CLIENT: &str = "[clients.editor]\nsecret = \"secret-of-editor\"\n";

async fn metadata_of(request: reqwest::RequestBuilder) -> Value {
    let refused = Answer::to(request).await;
    assert_eq!(refused.status, 401);
    let (_, url) = refused.header("www-authenticate").split_once("resource_metadata=").unwrap();
    get(url.trim_matches('"')).await.json
}

/// Asks the first issuer for every scope that the resource lists.
async fn sign_in(resource: &Value) -> Value {
    let url = resource["authorization_servers"][0].as_str().unwrap();
    let issuer = get(format!("{url}/.well-known/oauth-authorization-server")).await.json;
    assert_eq!(issuer["issuer"], url);
    let in_a_browser = get(issuer["authorization_endpoint"].as_str().unwrap()).await;
    assert_eq!(in_a_browser.json["error"], "unsupported_response_type");

    let scopes: Vec<String> = serde_json::from_value(resource["scopes_supported"].clone()).unwrap();
    let form = json!({ "grant_type": "client_credentials", "scope": scopes.join(" "), "resource": resource["resource"] });
    let request = http().post(issuer["token_endpoint"].as_str().unwrap()).form(&form);
    Answer::to(request.basic_auth("editor", Some("secret-of-editor"))).await.json
}

#[tokio::test]
async fn the_401_of_the_mcp_door_leads_to_its_own_metadata_and_to_a_token() {
    let mut gateway = Gateway::stopped();
    let public_url = format!("{}/ai", gateway.url);
    gateway.configure(&format!("public_url = {public_url:?}\n{ECHO}{CLIENT}")).serve().await;

    for door in ["mcp", "mcp/"].map(|path| format!("{public_url}/{path}")) {
        let resource = metadata_of(http().post(&door)).await;
        assert_eq!(resource["resource"], door);
        assert_eq!(resource["scopes_supported"], json!(["agent:read", "agent:execute", "agent:write"]));
        assert_eq!(metadata_of(http().post(&door).bearer_auth("stale")).await, resource);

        let request =
            http().post(&door).bearer_auth(sign_in(&resource).await["access_token"].as_str().unwrap());
        let request = request.header("Accept", "application/json, text/event-stream");
        let listed =
            Answer::to(request.json(&json!({ "jsonrpc": "2.0", "id": -1, "method": "tools/list" }))).await;
        assert!(listed.text.contains("send_task"), "{listed:?}");
    }
}

#[tokio::test]
async fn the_advertised_scopes_can_be_set_and_the_built_in_issuer_still_works() {
    let scopes = json!(["api://hopgate/.default"]);
    let gateway = Gateway::start(&format!("advertised_scopes = {scopes}\n{ECHO}{CLIENT}")).await;

    for path in ["mcp", "agents/echo"] {
        let resource = metadata_of(http().post(format!("{}/{path}", gateway.url))).await;
        assert_eq!(resource["scopes_supported"], scopes);
        assert_eq!(sign_in(&resource).await["scope"], "agent:read agent:execute agent:write");
    }
    let card = get(format!("{}/.well-known/agent-card.json", gateway.url)).await.json;
    assert_eq!(card["security"][0]["oauth"], scopes);
}
