//! Single sign-on, against `oidc-provider` and Gitea. What a browser would never send is sent by [`Tab`].

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::Url;

use super::play;
use crate::support::*;

const SECRET: &str = "the dashboard's secret: 100%";
const ECHO: &str = "[agents.echo]\nlauncher = \"echo\"\n";
const OPERATORS: &str = r#"
[clients.operators]
groups = ["operators", "acme:maintainers"]
kind = "person"
scopes = ["agent:read", "agent:execute", "agent:write", "agent:admin"]
"#;
const DEVELOPERS: &str = "[clients.developers]\nroles = [\"developer\"]\nkind = \"person\"\n";

async fn provider(port: u16, public_url: &str) -> Server {
    let mut command = tools::script("tests/dashboard/provider.mjs", "js-a2a-1");
    Server::start(command.args([port.to_string(), format!("{public_url}/ui/callback")])).await
}

fn issuer(url: &str) -> String {
    format!(
        "[[issuers]]\nurl = {url:?}\naudience = \"the-gateway\"\n\
         dashboard = {{ client_id = \"hopgate\", client_secret = {SECRET:?}, label = \"Acme\" }}\n"
    )
}

/// A gateway, its provider and its config.
async fn start() -> (Gateway, Server, String) {
    let mut gateway = Gateway::stopped();
    let provider = provider(free_port(), &gateway.url).await;
    let config = issuer(&provider.url) + &shell("coder") + OPERATORS + DEVELOPERS;
    gateway.configure(&config).serve().await;
    (gateway, provider, config)
}

/// The page's half of a sign-in or a session: a ticket, and its cookie.
#[derive(Debug, Clone, Default)]
struct Tab {
    api: String,
    ticket: String,
    cookie: String,
    answer: Value,
}

type Callback = BTreeMap<String, String>;

impl Tab {
    /// The tab as the answer leaves it, or the refusal's status and message.
    async fn call(&self, path: &str, body: Option<Value>) -> Result<Self, String> {
        let url = format!("{}/{path}", self.api);
        let request = body.map_or_else(|| http().get(&url), |body| http().post(&url).json(&body));
        let request = request.header("hopgate-ticket", &self.ticket).header("cookie", &self.cookie);
        let response = in_time(path, request.send()).await.unwrap();
        let (status, cookie) = (response.status(), response.headers().get("set-cookie").cloned());
        let answer: Value = response.json().await.unwrap();
        if !status.is_success() {
            return Err(format!("{} {}", status.as_u16(), answer["error"]["message"]));
        }
        Ok(Self {
            api: self.api.clone(),
            ticket: answer["ticket"].as_str().unwrap_or_default().into(),
            cookie: cookie
                .map(|it| it.to_str().unwrap().split(';').next().unwrap().into())
                .unwrap_or_default(),
            answer,
        })
    }

    async fn begin(gateway: &Gateway, issuer: &str, return_to: &str) -> Result<Self, String> {
        let tab = Self { api: format!("{}/ui/api", gateway.url), ..Self::default() };
        tab.call("start-sign-on", Some(json!({ "issuer": issuer, "returnTo": return_to }))).await
    }

    /// Signs in at the provider, with these changes to its address, and gives the query that it sends back.
    async fn visit_provider(&self, name: &str, changes: &[(&str, &str)]) -> Callback {
        let mut url = Url::parse(self.answer["url"].as_str().unwrap()).unwrap();
        let mut query: Callback = url.query_pairs().into_owned().collect();
        query.extend(
            changes.iter().chain([&("login_hint", name)]).map(|&(key, value)| (key.into(), value.into())),
        );
        url.query_pairs_mut().clear().extend_pairs(query);
        let mut cookies = Vec::new();
        while url.path() != "/ui/callback" {
            let response = http().get(url.clone()).header("cookie", cookies.join("; ")).send().await.unwrap();
            let set = response.headers().get_all("set-cookie").into_iter();
            cookies.extend(set.map(|it| it.to_str().unwrap().split(';').next().unwrap().to_owned()));
            let Some(next) = response.headers().get("location").cloned() else {
                panic!("{url}: {}", response.text().await.unwrap());
            };
            url = url.join(next.to_str().unwrap()).unwrap();
        }
        url.query_pairs().into_owned().collect()
    }

    async fn finish(&self, callback: &Callback) -> Result<Self, String> {
        self.call("finish-sign-on", Some(json!(callback))).await
    }

    async fn sign_in(gateway: &Gateway, provider: &Server, name: &str) -> Result<Self, String> {
        let tab = Self::begin(gateway, &provider.url, "").await?;
        tab.finish(&tab.visit_provider(name, &[]).await).await
    }

    /// The client that the session counts as now.
    async fn client(&self) -> Result<String, String> {
        Ok(self.call("overview", None).await?.answer["me"]["client"].as_str().unwrap().into())
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, String>, status: u16, words: &str) {
    let refusal = result.unwrap_err();
    assert!(refusal.starts_with(&status.to_string()) && refusal.contains(words), "{refusal}");
}

#[tokio::test]
async fn a_replayed_or_stolen_code_is_refused() {
    let (gateway, provider, _) = start().await;
    let begin = async || Tab::begin(&gateway, &provider.url, "").await.unwrap();
    let tab = begin().await;
    let callback = tab.visit_provider("alice", &[]).await;
    assert_eq!(tab.finish(&callback).await.unwrap().client().await.unwrap(), "operators");
    assert_refused(tab.finish(&callback).await, 403, "refused the code");

    // An unused code, in a sign-in of the thief's own.
    let (mut stolen, thief) = (begin().await.visit_provider("alice", &[]).await, begin().await);
    stolen.insert("state".into(), thief.visit_provider("bob", &[]).await["state"].clone());
    assert_refused(thief.finish(&stolen).await, 403, "refused the code");
}

#[tokio::test]
async fn a_wrong_state_nonce_issuer_or_id_token_is_refused() {
    let (gateway, provider, _) = start().await;
    let tab = Tab::begin(&gateway, &provider.url, "").await.unwrap();
    assert_refused(
        tab.finish(&tab.visit_provider("alice", &[("state", "another")]).await).await,
        403,
        "`state`",
    );
    assert_refused(
        tab.finish(&tab.visit_provider("alice", &[("nonce", "another")]).await).await,
        403,
        "`nonce`",
    );

    let good = tab.visit_provider("alice", &[]).await;
    for (field, words) in [("state", "`state`"), ("iss", "not from the provider"), ("code", "no code")] {
        let mut callback = good.clone();
        callback.remove(field);
        assert_refused(tab.finish(&callback).await, 403, words);
    }
    let mut mixed_up = good.clone();
    mixed_up.insert("iss".into(), "https://elsewhere.example".into());
    assert_refused(tab.finish(&mixed_up).await, 403, "not from the provider");
    assert_refused(
        Tab { cookie: String::new(), ..tab.clone() }.finish(&good).await,
        403,
        "not begun in this tab",
    );
    assert_refused(tab.client().await, 401, "");
    tab.finish(&good).await.unwrap();

    for (name, words) in [
        ("other-audience", "another audience"),
        ("other-party", "another application"),
        ("other-issuer", "another issuer"),
        ("other-subject", "another person"),
        ("no-nonce", "`nonce`"),
        ("expired", "has expired"),
        ("forged", "signature"),
    ] {
        assert_refused(Tab::sign_in(&gateway, &provider, name).await, 403, words);
    }
}

#[tokio::test]
async fn a_return_address_elsewhere_is_refused() {
    let (gateway, provider, _) = start().await;
    let long = format!("#{}", "x".repeat(2000));
    for address in [
        "https://evil.example/",
        "//evil.example",
        "/\\evil.example",
        "\\\\evil.example",
        "/\t/evil.example",
        " //evil.example#",
        "http:evil.example",
        "javascript:alert(1)",
        "%2F%2Fevil.example",
        "../../other-application",
        "#\r\nLocation: //evil.example",
        &long,
    ] {
        assert_refused(Tab::begin(&gateway, &provider.url, address).await, 400, "only to a view");
    }
    let tab = Tab::begin(&gateway, &provider.url, "#task=acme%2Fwidgets%2312").await.unwrap();
    let mut callback = tab.visit_provider("alice", &[]).await;
    callback.insert("returnTo".into(), "//evil.example".into());
    assert_eq!(tab.finish(&callback).await.unwrap().answer["returnTo"], "#task=acme%2Fwidgets%2312");

    let request = http().post(format!("{}/start-sign-on", tab.api)).json(&json!({ "issuer": provider.url }));
    let posing = request.header("host", "evil.example").header("x-forwarded-host", "evil.example");
    let answer = posing.send().await.unwrap().text().await.unwrap();
    assert!(answer.contains("redirect_uri=http%3A%2F%2F127.0.0.1") && !answer.contains("evil"), "{answer}");
    let passed_on = http().get(format!("{}/ui/callback?//evil.example", gateway.url)).send().await.unwrap();
    assert_eq!(passed_on.headers()["location"], "./#callback&%2F%2Fevil.example=");
}

#[tokio::test]
async fn groups_and_roles_choose_the_client_by_the_config_of_each_moment() {
    let (mut gateway, provider, config) = start().await;
    for (name, client) in [("carol", "developers"), ("kim", "developers"), ("dana", "operators")] {
        let tab = Tab::sign_in(&gateway, &provider, name).await.unwrap();
        assert_eq!(tab.client().await.unwrap(), client, "{name}");
        assert!(tab.ticket.len() < 4000, "{name}'s ticket would not pass a proxy");
    }
    for name in ["bob", "lee"] {
        assert_refused(Tab::sign_in(&gateway, &provider, name).await, 403, "no client");
    }
    let alice = Tab::sign_in(&gateway, &provider, "alice").await.unwrap();
    let unfinished = Tab::begin(&gateway, &provider.url, "").await.unwrap();
    let callback = unfinished.visit_provider("alice", &[]).await;
    gateway.restart().await;
    assert_eq!(alice.client().await.unwrap(), "operators");

    let without_client = config.replace(OPERATORS, "");
    gateway.reload(&without_client).await;
    assert_refused(alice.client().await, 401, "session has ended");
    let with_default = without_client.replace("audience =", "default_client = \"developers\"\naudience =");
    gateway.reload(&with_default).await;
    assert_eq!(alice.client().await.unwrap(), "developers");
    assert_refused(alice.call("admin/approvals", None).await, 403, "agent:admin");
    gateway.reload(&format!("{config}[clients.own]\nsubject = \"id-of-alice\"\n")).await;
    assert_eq!(alice.client().await.unwrap(), "own");
    gateway.reload(&format!("{config}[clients.own]\nsubject = \"id-of-alice\"\nscopes = []\n")).await;
    assert_refused(alice.client().await, 403, "agent:read");

    // Asking for the gateway's scopes makes the provider's grant count, and it grants none.
    gateway.reload(&config.replace("label =", "scopes = \"groups agent:read\", label =")).await;
    assert_refused(Tab::sign_in(&gateway, &provider, "alice").await, 403, "agent:read");

    gateway.reload(ECHO).await;
    assert_refused(alice.client().await, 401, "session has ended");
    assert_refused(unfinished.finish(&callback).await, 404, "no such provider");

    let public = config.replace(&format!("\"hopgate\", client_secret = {SECRET:?}"), "\"public\"");
    gateway.reload(&public).await;
    assert_refused(alice.client().await, 401, "session has ended");
    let again = Tab::sign_in(&gateway, &provider, "alice").await.unwrap();
    assert_eq!(again.client().await.unwrap(), "operators");
    gateway.reload(&public.replace("label =", "session_lifetime = \"2s\", label =")).await;
    until("the session's end", async || again.client().await.is_err()).await;
    assert_refused(again.client().await, 401, "session has ended");
}

#[tokio::test]
async fn a_provider_that_is_down_ends_no_session_and_the_secret_stays_hidden() {
    let (mut gateway, port) = (Gateway::stopped(), free_port());
    let url = format!("http://127.0.0.2:{port}");
    let file = gateway.write("home/client.secret", SECRET);
    let config = issuer(&url).replace(&format!("{SECRET:?}"), &format!("{{ file = {file:?} }}"));
    let config = config.replace("audience = \"the-gateway\"\n", "") + &shell("coder") + OPERATORS;
    gateway.configure(&config).serve().await;
    assert_refused(Tab::begin(&gateway, &url, "").await, 503, "cannot be used now");

    let provider = provider(port, &gateway.url).await;
    let alice = eventually("a sign-in", async || Tab::sign_in(&gateway, &provider, "alice").await.ok()).await;
    let coder = gateway.agent("coder");
    let said = coder.send(format!("echo \"{SECRET}\"")).await;
    assert!(!format!("{said:?}").contains("100%"), "{said:?}");
    let look = format!("test -s {file:?} && echo found || echo absent");
    assert_eq!(coder.send(look).await.answer(), "absent");
    let card = http().get(format!("{}/.well-known/agent-card.json", coder.url)).send().await.unwrap();
    assert!(!card.error_for_status().unwrap().text().await.unwrap().contains(&url));

    gateway.write("home/client.secret", "a-secret-of-last-year");
    gateway.reload(&config).await;
    assert_refused(Tab::sign_in(&gateway, &provider, "alice").await, 502, "`client_secret`");

    let tab = Tab::begin(&gateway, &url, "").await.unwrap();
    let callback = tab.visit_provider("alice", &[]).await;
    provider.stop().await;
    assert_refused(tab.finish(&callback).await, 503, "cannot be used now");
    assert_eq!(alice.client().await.unwrap(), "operators");
    assert!(!gateway.log().contains(SECRET) && !gateway.log().contains("last-year"));
}

#[tokio::test]
async fn a_config_that_cannot_sign_anybody_in_says_why() {
    let good = issuer("https://login.example");
    for (config, words) in [
        (good.replace("\"hopgate\"", "\" \""), "`client_id` is empty"),
        (good.replace("label =", "session_lifetime = \"1d\", label ="), "from `2s` to `12h`"),
        (good.replace("https", "http") + "jwks_url = \"https://login.example/keys\"\n", "plain HTTP"),
        ("[[issuers]]\nurl = \"https://login.example\"\n".into(), "`audience` is missing"),
    ] {
        let checked = Gateway::stopped().configure(&config).cli(&["config", "check"]).await;
        assert!(checked.code != 0 && checked.stderr.contains(words), "{checked:?}");
    }
}

#[tokio::test]
async fn two_tabs_sign_in_behind_a_path_prefix_and_across_nodes() {
    let (port, database) = (free_port(), Postgres::start());
    let public_url = format!("http://127.0.0.1:{port}/ai");
    let provider = provider(free_port(), &public_url).await;
    let config =
        format!("public_url = {public_url:?}\n{}{ECHO}{OPERATORS}{DEVELOPERS}", issuer(&provider.url));
    let mut nodes = [Gateway::stopped(), Gateway::stopped()];
    for node in &mut nodes {
        node.database = Some(database.clone());
        node.configure(&config).serve().await;
    }
    let task = nodes[0].agent("echo").send("a shared link").await;
    play("sign-on", &nodes[0], json!({ "other": nodes[1].url, "port": port, "task": task.id() })).await;
}

#[tokio::test]
async fn a_person_signs_in_with_gitea_and_the_approval_and_the_audit_name_them() {
    let (forge, mut gateway) = (Forge::start().await, Gateway::stopped());
    let application = json!({
        "name": format!("hopgate-{}", unique()), "confidential_client": true,
        "redirect_uris": [format!("{}/ui/callback", gateway.url)],
    });
    let application = forge.api("alice", "POST", "/user/applications/oauth2", application).await;
    let carol = format!("{}#{}", forge.url, forge.get("/users/carol").await["id"]);
    // A policy sees the id, and not the name, which a person can change.
    let rule = format!("decision := \"ask\" if input.detail.author == {carol:?}");
    gateway.write("policy.rego", format!("package hopgate\ndefault decision := \"allow\"\n{rule}"));
    let config = format!(
        "policy = \"policy.rego\"\n[[issuers]]\nurl = {:?}\n\
         dashboard = {{ client_id = {}, client_secret = {}, label = \"Gitea\" }}\n{ECHO}{OPERATORS}{}",
        forge.url,
        application["client_id"],
        application["client_secret"],
        forge.config()
    );
    gateway.configure(&config).serve().await;
    let person = format!("carol ({carol})");
    play("sign-on-gitea", &gateway, json!({ "password": forge.password(), "person": person })).await;

    let echo = gateway.agent("echo");
    let issue = forge.issue_of(&echo, echo.tasks().await[0].id()).await;
    issue.hears("gateway", &format!("was approved by `{person}`.")).await;
    issue.hears("gateway", &format!("caller `{person}`")).await;
    let audit = gateway.cli(&["audit", "export"]).await.ok();
    let entries = audit.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let own =
        Vec::from_iter(entries.filter(|entry| entry["actor"] == *person).map(|entry| entry["kind"].clone()));
    assert_eq!(own, ["admission", "approval"], "{audit}");
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn the_doctor_tries_the_provider_and_names_the_redirect_uri() {
    let mut gateway = Gateway::stopped();
    let provider = provider(free_port(), &gateway.url).await;
    gateway.configure(&(issuer(&provider.url) + ECHO + OPERATORS));
    let report = gateway.cli(&["doctor"]).await.ok();
    assert!(report.contains(&format!("{}/ui/callback", gateway.url)), "{report}");
    assert!(!report.contains("no client stands"), "{report}");

    let mistaken = format!("{}/.well-known/openid-configuration", provider.url);
    gateway.configure(&(issuer(&mistaken) + ECHO));
    let report = gateway.cli(&["doctor"]).await;
    assert!(report.code == 1 && report.stdout.contains("FAIL  issuer"), "{report:?}");
    assert!(report.stdout.contains("no client stands"), "{report:?}");
}
