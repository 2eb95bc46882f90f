//! Tokens of outside issuers: their shapes, their keys, and the clients that they stand for.

use jsonwebtoken::get_current_timestamp;
use serde_json::{Value, json};

use super::{
    Answer, ECHO, get,
    issuer::{ALL_SCOPES, Issuer, jwk},
};
use crate::support::*;

const ALICE: &str = "\n[clients.alice]\nsubject = \"alice\"\n";

async fn status(gateway: &Gateway, token: &str) -> u16 {
    gateway.agent("echo").with_token(token).try_send("hello").await.map_or_else(|error| error.status, |_| 200)
}

fn execute() -> Value {
    json!({ "scope": "agent:execute" })
}

#[tokio::test]
async fn a_scope_counts_in_each_providers_shape_and_only_as_a_whole_word() {
    let issuer = Issuer::start().await;
    let gateway = Gateway::start(&(ECHO.to_owned() + ALICE + &issuer.config())).await;

    for claims in [
        json!({ "scope": "profile agent:execute", "aud": ["account", "hopgate"] }),
        json!({ "scp": "agent:read agent:execute" }),
        json!({ "roles": ["agent:execute"] }),
        json!({ "scp": ["openid", "agent:execute"] }),
        json!({ "permissions": ["agent:execute"], "iss": format!("{}/", issuer.url) }),
    ] {
        assert_eq!(status(&gateway, &issuer.token(claims.clone())).await, 200, "{claims}");
    }
    for claims in
        [json!({ "scope": "agent:executes xagent:execute" }), json!({ "scp": ["agent"] }), json!({})]
    {
        let refused =
            gateway.agent("echo").with_token(&issuer.token(claims)).try_send("hello").await.unwrap_err();
        assert!(refused.status == 403 && refused.message.contains("agent:execute"), "{refused:?}");
    }
}

#[tokio::test]
async fn a_token_cannot_have_more_scopes_than_its_client() {
    let issuer = Issuer::start().await;
    let gateway = Gateway::start(&(ECHO.to_owned() + ALICE + &issuer.config())).await;
    let token = issuer.token(json!({ "scope": ALL_SCOPES }));

    let pause = Answer::to(http().post(format!("{}/admin/pause", gateway.url)).bearer_auth(token)).await;
    assert_eq!(pause.status, 403);
    assert!(pause.header("www-authenticate").contains(r#"error="insufficient_scope", scope="agent:admin""#));
}

#[tokio::test]
async fn another_issuer_is_refused_and_logged_unless_it_is_listed() {
    let issuer = Issuer::start().await;
    let old_shape =
        json!({ "iss": "https://sts.example/tenant/", "aud": "api://hopgate", "scp": "agent:execute" });
    let token = issuer.token(old_shape);
    let mut gateway = Gateway::start(&(ECHO.to_owned() + ALICE + &issuer.config())).await;

    assert_eq!(status(&gateway, &token).await, 401);
    let log = gateway.log();
    assert!(
        log.lines().any(|line| line.contains(&issuer.url) && line.contains("https://sts.example/tenant/")),
        "{log}"
    );
    assert!(!log.contains(&token));

    let listed = issuer.config().replace("\"hopgate\"", r#"["hopgate", "api://hopgate"]"#);
    gateway
        .configure(&format!("{ECHO}{ALICE}{listed}aliases = [\"https://sts.example/tenant/\"]"))
        .restart()
        .await;
    assert_eq!(status(&gateway, &token).await, 200);
}

#[tokio::test]
async fn keys_that_cannot_sign_are_skipped_one_by_one() {
    let issuer = Issuer::with_metadata_at("/.well-known/oauth-authorization-server/realm").await;
    let mut for_encryption = jwk("k2");
    (for_encryption["alg"], for_encryption["use"]) = ("RSA-OAEP".into(), "enc".into());
    let shared_secret = json!({ "kty": "oct", "kid": "k3", "k": "c2VjcmV0" });
    issuer.published.lock().unwrap().keys =
        Some(vec![for_encryption, json!({ "kty": "new" }), shared_secret, jwk("k1")]);
    let gateway = Gateway::start(&(ECHO.to_owned() + ALICE + &issuer.config())).await;

    assert_eq!(status(&gateway, &issuer.token(execute())).await, 200);
    assert_eq!(status(&gateway, &issuer.token_by("k2", "k2", execute())).await, 401);
}

#[tokio::test]
async fn only_pinned_algorithms_are_accepted() {
    let issuer = Issuer::start().await;
    let gateway = Gateway::start(&format!("{ECHO}{ALICE}{}algorithms = [\"ES256\"]", issuer.config())).await;

    let refused =
        gateway.agent("echo").with_token(&issuer.token(execute())).try_send("hello").await.unwrap_err();
    assert!(refused.status == 401 && refused.message.contains("algorithm"), "{refused:?}");
}

#[tokio::test]
async fn a_new_key_works_at_once_and_unknown_ones_cannot_flood_the_issuer() {
    let issuer = Issuer::start().await;
    let gateway = Gateway::start(&(ECHO.to_owned() + ALICE + &issuer.config())).await;
    let started = std::time::Instant::now();
    assert_eq!(status(&gateway, &issuer.token(execute())).await, 200);

    issuer.published.lock().unwrap().keys = Some(vec![jwk("k2")]);
    let rotated = issuer.token_by("k2", "k2", execute());
    assert_eq!(status(&gateway, &rotated).await, 200);
    assert_eq!(status(&gateway, &issuer.token(execute())).await, 401);

    issuer.published.lock().unwrap().keys = None;
    for number in 0..100 {
        assert_eq!(status(&gateway, &issuer.token_by(&format!("x{number}"), "k2", execute())).await, 401);
    }
    let (fetches, allowed) = (issuer.published.lock().unwrap().fetches, 4 + started.elapsed().as_secs() / 10);
    assert!(fetches as u64 <= allowed, "{fetches} fetches");
    assert_eq!(status(&gateway, &rotated).await, 200, "the cached key did not outlast the outage");
}

#[tokio::test]
async fn an_issuer_that_is_down_from_the_start_is_not_the_tokens_fault() {
    let issuer = Issuer::start().await;
    let keys = issuer.published.lock().unwrap().keys.take();
    let gateway = Gateway::start(&(ECHO.to_owned() + ALICE + &issuer.config())).await;

    assert_eq!(status(&gateway, &issuer.token(execute())).await, 503);
    issuer.published.lock().unwrap().keys = keys;
    assert_eq!(status(&gateway, &issuer.token(execute())).await, 200);
}

#[tokio::test]
async fn roles_and_groups_give_rights_and_no_claim_gives_none() {
    let issuer = Issuer::start().await;
    let clients = "[clients.coders]\nroles = [\"agent.coder\"]\n[clients.staff]\ngroups = [\"staff\"]\n";
    let paths = r#"role_claims = ["roles", "resource_access.hopgate.roles"]"#;
    let gateway = Gateway::start(&format!("{ECHO}{clients}{}{paths}", issuer.config())).await;

    for (claims, expected) in [
        (json!({ "roles": ["agent.coder"] }), 200),
        (json!({ "resource_access": { "hopgate": { "roles": ["agent.coder"] } }, "scope": "profile" }), 200),
        (json!({ "groups": ["/staff"] }), 200),
        (json!({ "groups": ["/staff"], "scope": "agent:read" }), 403),
        (json!({ "groups": ["agent.coder"], "roles": ["staff"] }), 403),
        (json!({ "scope": ALL_SCOPES }), 403),
        (json!({}), 403),
    ] {
        assert_eq!(status(&gateway, &issuer.token(claims.clone())).await, expected, "{claims}");
    }
}

#[tokio::test]
async fn subjects_are_apart_though_they_share_rights_or_a_name() {
    let (first, second) = (Issuer::start().await, Issuer::start().await);
    let default = "default_client = \"guests\"\n";
    let gateway = Gateway::start(&format!(
        "{ECHO}[clients.guests]\n{}{default}{}{default}",
        first.config(),
        second.config()
    ))
    .await;
    let caller = |issuer: &Issuer, name| {
        gateway.agent("echo").with_token(&issuer.token(json!({ "sub": name, "scope": ALL_SCOPES })))
    };

    let task = caller(&first, "alice").send("mine").await;

    assert_eq!(caller(&first, "alice").get(task.id()).await.answer(), "mine");
    for other in [caller(&first, "bob"), caller(&second, "alice"), caller(&first, "admin")] {
        assert_eq!(other.call("GetTask", json!({ "id": task.id() })).await.unwrap_err().code, -32001);
        assert_eq!(other.tasks().await, []);
    }
}

#[tokio::test]
async fn a_401_leads_to_the_issuer() {
    let issuer = Issuer::start().await;
    let gateway = Gateway::start(&(ECHO.to_owned() + ALICE + &issuer.config())).await;

    let refused = Answer::to(http().post(format!("{}/agents/echo", gateway.url))).await;
    let challenge = refused.header("www-authenticate");
    assert!(challenge.starts_with("Bearer ") && !challenge.contains("error="), "{challenge}");
    let metadata = get(challenge.split("resource_metadata=").nth(1).unwrap().trim_matches('"')).await.json;
    assert_eq!(metadata["resource"], gateway.url);
    assert_eq!(metadata["authorization_servers"], json!([issuer.url]));
}

#[tokio::test]
async fn a_stream_ends_with_its_token_and_the_task_goes_on() {
    let (issuer, gate) = (Issuer::start().await, Gate::closed());
    let gateway = Gateway::start(&(shell("sh") + ALICE + &issuer.config())).await;
    let lasting = |seconds| {
        let claims = json!({ "scope": ALL_SCOPES, "exp": get_current_timestamp() + seconds });
        gateway.agent("sh").with_token(&issuer.token(claims))
    };
    let task = lasting(3600).start(format!("{}; echo done", gate.wait())).await;

    // On a busy machine a short token can expire before it is used.
    let stream =
        eventually("a stream", async || lasting(3).subscribe(task.id()).await.ok()).await.finish().await;

    let last = stream.items.last().unwrap();
    assert!(last["error"]["message"].as_str().is_some_and(|message| message.contains("expired")), "{last}");
    gate.open();
    assert_eq!(lasting(3600).settled(task.id()).await.answer(), "done");
}
