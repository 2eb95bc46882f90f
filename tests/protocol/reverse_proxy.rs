//! Behind a proxy that ends TLS and adds a path prefix.

use serde_json::json;

use super::{Answer, ECHO, get};
use crate::support::*;

const PUBLIC: &str = "https://gw.example/ai";

#[tokio::test]
async fn cards_tokens_and_streams_are_right_whether_or_not_the_prefix_is_stripped() {
    let gateway = Gateway::start(&format!(
        "public_url = \"{PUBLIC}/\"\n{ECHO}[clients.ci]\nsecret = \"a-long-secret\""
    ))
    .await;

    for base in [gateway.url.clone(), format!("{}/ai", gateway.url)] {
        let forwarded = |request: reqwest::RequestBuilder| {
            let headers = [
                ("Host", "other.example"),
                ("X-Forwarded-Host", "other.example"),
                ("X-Forwarded-Prefix", "/other"),
            ];
            headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))
        };
        let card =
            Answer::to(forwarded(http().get(format!("{base}/agents/echo/.well-known/agent-card.json"))))
                .await;
        assert_eq!(card.json["supportedInterfaces"][0]["url"], format!("{PUBLIC}/agents/echo"));
        let flow = &card.json["securitySchemes"]["oauth"]["flows"]["clientCredentials"];
        assert_eq!(flow["tokenUrl"], format!("{PUBLIC}/oauth/token"));
        assert!(!card.text.contains("other.example") && !card.text.contains("127.0.0.1"), "{}", card.text);

        let send = || {
            forwarded(http().post(format!("{base}/agents/echo/message:stream")))
                .json(&json!({ "message": Message::new("hi").0 }))
        };
        assert!(
            Answer::to(send()).await.header("www-authenticate").contains(&format!("\"{PUBLIC}/.well-known/"))
        );
        let ask = http().post(format!("{base}/oauth/token")).basic_auth("ci", Some("a-long-secret"));
        let token = Answer::to(forwarded(ask).form(&[("grant_type", "client_credentials")])).await.json["access_token"].take();
        let response = send().bearer_auth(token.as_str().unwrap()).send().await.unwrap();
        assert_eq!(response.headers()["x-accel-buffering"], "no");
        assert_eq!(Stream::new(response).finish().await.reply(), "hi");
    }
    let metadata = get(format!("{}/.well-known/oauth-authorization-server/ai", gateway.url)).await.json;
    assert_eq!(metadata["issuer"], PUBLIC);
    assert_eq!(gateway.cli(&["send", "echo", "from this machine"]).await.ok(), "from this machine\n");
}

#[tokio::test]
async fn listening_beyond_loopback_without_https_gets_a_warning() {
    let mut gateway = Gateway::stopped();
    for (config, warned) in [
        ("listen = \"0.0.0.0:8700\"", true),
        ("listen = \"0.0.0.0:8700\"\npublic_url = \"http://gw.example\"", true),
        ("listen = \"0.0.0.0:8700\"\npublic_url = \"https://gw.example\"", false),
        ("listen = \"localhost:8700\"", false),
    ] {
        let checked = gateway.configure(&format!("{config}{ECHO}")).cli(&["config", "check"]).await;
        assert_eq!(
            (checked.code, checked.stderr.contains("public_url")),
            (0, warned),
            "{config}: {checked:?}"
        );
    }
}
