//! Tokens from a real OpenID provider, npm's `oidc-provider`.

use super::access_token;
use crate::support::*;

const ALL_SCOPES: (&str, &str) = ("scope", "agent:read agent:execute agent:write");

async fn provider(port: u16, key_id: &str) -> Server {
    let mut command = tools::script("tests/protocol/interop/oidc_server.mjs", "js-a2a-1");
    Server::start(command.args([&port.to_string(), key_id])).await
}

async fn token_of(provider: &Server, client: &str, form: &[(&str, &str)]) -> String {
    access_token(&format!("{}/token", provider.url), client, &format!("secret-of-{client}"), form).await
}

async fn gateway_that_trusts(provider: &Server) -> Gateway {
    let issuer = format!("[[issuers]]\nurl = {:?}\naudience = \"hopgate\"\n", provider.url);
    Gateway::start(
        &(issuer + "[agents.echo]\nlauncher = \"echo\"\n[clients.builds]\nsubject = \"builder\"\n"),
    )
    .await
}

#[tokio::test]
async fn a_new_signing_key_works_at_once_and_the_withdrawn_one_stops() {
    let port = free_port();
    let before = provider(port, "k1").await;
    let gateway = gateway_that_trusts(&before).await;
    let old = gateway.agent("echo").with_token(&token_of(&before, "builder", &[ALL_SCOPES]).await);
    let task = old.send("signed with k1").await;

    before.stop().await;
    assert_eq!(old.send("while the provider is down").await.answer(), "while the provider is down");

    let after = provider(port, "k2").await;
    let new = old.with_token(&token_of(&after, "builder", &[ALL_SCOPES]).await);
    assert_eq!(new.get(task.id()).await.answer(), "signed with k1");
    assert_eq!(old.try_send("signed with k1 again").await.unwrap_err().status, 401);
}

#[tokio::test]
async fn a_token_needs_our_audience_a_known_subject_and_the_scope() {
    let provider = provider(free_port(), "k1").await;
    let gateway = gateway_that_trusts(&provider).await;
    let echo = gateway.agent("echo");

    for (client, form, status) in [
        ("builder", [ALL_SCOPES, ("resource", "urn:audience:billing")].as_slice(), 401),
        ("outsider", &[ALL_SCOPES], 403),
        ("builder", &[("scope", "agent:read")], 403),
    ] {
        let refusal =
            echo.with_token(&token_of(&provider, client, form).await).try_send("hello").await.unwrap_err();
        assert_eq!(refusal.status, status, "{client} with {form:?}: {refusal:?}");
    }
    assert_eq!(echo.tasks().await, []);
}
