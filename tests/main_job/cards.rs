//! Finding agents: the directory and the cards.

use serde_json::Value;

use crate::support::*;

async fn get(url: String) -> Value {
    http()
        .get(url)
        .header("A2A-Version", "1.0")
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap()
        .json()
        .await
        .unwrap()
}

#[tokio::test]
async fn each_agent_has_its_card_and_the_origin_has_the_default_agents() {
    let gateway = Gateway::start(
        &("default_agent = \"b\"\n".to_owned() + &scripted("a", "echo A") + &scripted("b", "echo B")),
    )
    .await;
    let url = &gateway.url;

    let mut cards = Vec::new();
    for (name, answer) in [("a", "A"), ("b", "B")] {
        let card = get(format!("{url}/agents/{name}/.well-known/agent-card.json")).await;
        assert_eq!(card["name"], name);
        let advertised = card["supportedInterfaces"][0]["url"].as_str().unwrap().trim_end_matches('/');
        for url in [advertised.to_owned(), format!("{advertised}/")] {
            assert_eq!(Agent { url, token: gateway.admin_token() }.send("hello").await.answer(), answer);
        }
        cards.push(card);
    }

    assert_eq!(get(format!("{url}/.well-known/agent-card.json")).await, cards[1]);
    assert_eq!(get(format!("{url}/agents")).await["agents"], Value::from(cards));
}
