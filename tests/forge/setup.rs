//! `hopgate init` and `hopgate doctor` on GitHub, GitLab and Forgejo.

use std::{os::unix::fs::PermissionsExt, process::Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStderr},
};

use super::*;

/// A gateway whose config has one agent and no forge.
fn newcomer() -> Gateway {
    let mut gateway = Gateway::stopped();
    gateway.configure(&scripted("fixer", "eval \"$(cat)\""));
    gateway
}

fn read(gateway: &Gateway, name: &str) -> String {
    std::fs::read_to_string(gateway.folder.join(name)).unwrap()
}

fn is_private(gateway: &Gateway, name: &str) -> bool {
    std::fs::metadata(gateway.folder.join(name)).unwrap().permissions().mode() & 0o777 == 0o600
}

#[track_caller]
fn assert_says(said: &str, parts: &[&str]) {
    for part in parts {
        assert!(said.contains(part), "no {part:?} in {said}");
    }
}

fn in_days(days: i64) -> String {
    (chrono::Utc::now() + chrono::TimeDelta::days(days)).date_naive().to_string()
}

/// Runs `init`, which must find all done.
async fn assert_changes_nothing(gateway: &Gateway, flags: &[&str], input: &str) {
    let config = read(gateway, "hopgate.toml");
    let again = gateway.cli_with_input(&[&["--json"], flags].concat(), input).await.json();
    let steps = again["steps"].as_array().unwrap();
    assert!(steps.iter().all(|step| step["status"] == "found" || step["status"] == "ok"), "{again:#}");
    assert_eq!(read(gateway, "hopgate.toml"), config);
}

/// Asks for a word, and waits for it from `login`.
async fn assert_answers(host: &Host, login: &str) {
    let issue = host.open_issue("alice", "First", "/hopgate fixer echo it-$((6 * 7))").await;
    host.hears(&issue, login, "it-42").await;
}

/// An `init` that waits for its user.
struct Waiting {
    process: Child,
    prompts: Lines<BufReader<ChildStderr>>,
}

impl Waiting {
    fn start(gateway: &Gateway, flags: &[&str]) -> Self {
        let mut command = gateway.command(flags);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        Self { prompts: BufReader::new(process.stderr.take().unwrap()).lines(), process }
    }

    /// The next line that holds `text`.
    async fn prompt(&mut self, text: &str) -> String {
        let mut seen = String::new();
        while let Some(line) = in_time(text, self.prompts.next_line()).await.unwrap() {
            if line.contains(text) {
                return line.trim().to_owned();
            }
            seen += &line;
        }
        panic!("no {text:?} in {seen}");
    }

    async fn paste(&mut self, line: &str) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{line}\r\n").as_bytes()).await.unwrap();
    }

    /// Standard input stays open, as a terminal's does.
    async fn ends_well(mut self) -> String {
        let _terminal = self.process.stdin.take();
        let output = in_time("init", self.process.wait_with_output()).await.unwrap();
        let mut said = String::from_utf8(output.stdout).unwrap();
        while let Some(line) = self.prompts.next_line().await.unwrap() {
            said += &line;
        }
        assert!(output.status.success(), "{said}");
        said
    }
}

fn location(response: &reqwest::Response) -> String {
    response.headers()["location"].to_str().unwrap().to_owned()
}

/// Presses the page's button. Gives the manifest, and where GitHub sends the browser.
async fn press(page: &str) -> (Value, String) {
    let attribute = |name: &str| page.split_once(&format!("{name}='")).unwrap().1.split('\'').next().unwrap();
    let manifest = attribute("value");
    let sent = http().post(attribute("formaction")).form(&[("manifest", manifest)]).send().await.unwrap();
    (serde_json::from_str(manifest).unwrap(), location(&sent))
}

#[tokio::test]
async fn a_manifest_makes_an_app_that_answers_even_if_init_breaks_off() {
    let (host, mut gateway) = (Host::start(On::GitHub).await, newcomer());
    let url = gateway.url.clone();
    let place =
        ["init", "--forge", &host.url, "--kind", "GitHub", "--api-url", &host.api_url, "--public-url", &url];
    let flags =
        [&place[..], &["--repo", host.repo.path(), "--people", "alice,acme/maintainers", "--triggers"]]
            .concat();
    assert_says(
        &gateway.cli(&[&flags[..], &["--dry-run"]].concat()).await.ok(),
        &["would  make an App for acme"],
    );
    assert!(!gateway.folder.join("secrets").exists());

    let mut init = Waiting::start(&gateway, &flags);
    let link = init.prompt("/?state=").await;
    let get = async |url: &str| http().get(url).send().await.unwrap();
    assert_eq!(get(&link.replace("state=", "state=0")).await.status(), 403);
    let (manifest, back) = press(&get(&link).await.text().await.unwrap()).await;
    let permissions = json!({
        "actions": "read", "checks": "read", "members": "read", "metadata": "read",
        "contents": "write", "issues": "write", "pull_requests": "write", "statuses": "write",
    });
    assert_eq!((&manifest["default_permissions"], &manifest["public"]), (&permissions, &json!(false)));
    assert_eq!(get(&back.replace("state=", "state=0")).await.status(), 403);
    let install = location(&get(&back).await);
    init.prompt(&install).await;
    init.process.kill().await.unwrap();
    assert!(is_private(&gateway, "secrets/app.pem") && is_private(&gateway, "secrets/webhook.secret"));
    assert_says(&gateway.cli(&["doctor"]).await.stdout, &["the App is not installed on it", &install]);

    let mut init = Waiting::start(&gateway, &flags);
    init.prompt("/new?owner=acme&name=agent-audit").await;
    let audit_repo = host.create_repo("agent-audit", true).await;
    get(&init.prompt(&install).await).await;
    let said = init.ends_well().await;
    assert_says(&said, &["found  the App hopgate-acme[bot]", "a delivery arrived", "/hopgate fixer TEXT"]);

    // A lost secret is replaced on both sides.
    std::fs::remove_file(gateway.folder.join("secrets/webhook.secret")).unwrap();
    assert_says(
        &gateway.cli(&flags).await.ok(),
        &["give the App's webhook its secret", "a delivery arrived"],
    );
    gateway.serve().await;
    assert_changes_nothing(&gateway, &flags, "").await;
    assert_says(&gateway.cli(&["doctor"]).await.ok(), &["has 1 members", "its webhook leaves none out"]);
    assert_eq!((host.count_issues(&host.repo).await, host.count_issues(&audit_repo).await), (0, 1));
    assert_answers(&host, "hopgate-acme[bot]").await;
    host.finish().await;
}

#[tokio::test]
async fn a_users_app_on_enterprise_server_needs_no_browser_here_and_no_public_address() {
    let (mut host, mut gateway) = (Host::without_repos(On::GitHubEnterprise).await, newcomer());
    host.api("alice", "POST", "/user/repos", json!({"name": "own", "auto_init": true})).await;
    host.repo = "alice/own".parse().unwrap();
    gateway.env("SSH_CONNECTION", "a session").env("HOPGATE_FORGE_PASSWORD", host.token("alice"));
    let mut init =
        Waiting::start(&gateway, &["init", "--forge", &host.url, "--admin", "alice", "--repo", "alice/own"]);
    let page = BASE64_STANDARD.decode(init.prompt("data:").await.split_once(',').unwrap().1).unwrap();
    let (manifest, back) = press(&String::from_utf8(page).unwrap()).await;
    assert!(manifest["hook_attributes"].is_null() && manifest["default_permissions"]["members"].is_null());
    init.paste(&back.replace("state=", "state=0")).await;
    init.prompt("not from this run").await;
    init.paste(&back).await;
    http().get(init.prompt("/installations/new").await).send().await.unwrap();
    assert_says(
        &init.ends_well().await,
        &["make the private repository alice/agent-audit", "only the poller listens"],
    );

    let config = read(&gateway, "hopgate.toml");
    assert!(config.contains("kind = \"github\"") && !config.contains(host.token("alice")), "{config}");
    gateway.write("hopgate.toml", config + "poll_interval = \"1s\"\n");
    gateway.serve().await;
    assert_answers(&host, "hopgate-alice[bot]").await;
    host.finish().await;
}

#[tokio::test]
async fn gitlab_gets_service_accounts_and_a_second_forge_changes_nothing_of_the_first() {
    let (lab, hub) = tokio::join!(Host::start(On::GitLab), Host::start(On::GitHubEnterprise));
    let mut gateway = newcomer();
    let (url, owner) = (gateway.url.clone(), lab.token("alice"));
    let flags = ["init", "--forge", &lab.url, "--admin", "alice", "--password-stdin", "--public-url", &url];
    let with = |more: &[&'static str]| [&flags[..], more].concat();
    for (more, cause) in [
        (["--repo", "acme/platform/no-such"], "no repository acme/platform/no-such"),
        (["--people", "acme"], "is a group"),
        (["--app-id", "1"], "are for GitHub"),
    ] {
        let refused = gateway.cli_with_input(&with(&more), owner).await;
        assert!(refused.code != 0 && refused.stderr.contains(cause), "{refused:?}");
    }
    let flags =
        [&flags[..], &["--repo", lab.repo.path(), "--people", "alice,acme/maintainers", "--join-teams"]]
            .concat();
    let dry = gateway.cli_with_input(&[&flags[..], &["--dry-run"]].concat(), owner).await.ok();
    assert_says(&dry, &["would  make the private project acme/platform/agent-audit"]);
    assert!(!gateway.folder.join("secrets").exists());
    let said = gateway.cli_with_input(&flags, owner).await.ok();
    assert_says(&said, &["make the service account hopgate-fixer", "a delivery arrived"]);
    assert!(is_private(&gateway, "secrets/forge.token") && is_private(&gateway, "secrets/agent-fixer.token"));

    // A token near its end is replaced, and so is a secret that was lost.
    lab.control("token", json!({"account": "hopgate", "expires_at": in_days(3)})).await;
    assert_says(
        &gateway.cli(&["doctor"]).await.ok(),
        &["warn  forge.token: belongs to hopgate, and expires on"],
    );
    std::fs::remove_file(gateway.folder.join("secrets/webhook.secret")).unwrap();
    let said = gateway.cli_with_input(&flags, owner).await.ok();
    assert_says(&said, &["make a token for hopgate,", "repair the webhook", "a delivery arrived"]);
    assert_eq!(lab.in_repo("GET", "/hooks", Value::Null).await.as_array().unwrap().len(), 1);
    assert_eq!(lab.get("/groups/acme/service_accounts").await.as_array().unwrap().len(), 2);

    let first =
        || ["hopgate.toml", "secrets/forge.token", "secrets/webhook.secret"].map(|name| read(&gateway, name));
    let before = first();
    let gh = format!(
        "#!/bin/sh\n[ \"$*\" = 'auth token --hostname {}' ] && echo {}\n",
        hub.url.trim_start_matches("http://"),
        hub.token("gateway")
    );
    std::fs::set_permissions(gateway.write("bin/gh", gh), std::fs::Permissions::from_mode(0o755)).unwrap();
    let second = [
        "init",
        "--forge",
        &hub.url,
        "--gh-token",
        "--admin",
        "alice",
        "--password-stdin",
        "--repo",
        hub.repo.path(),
    ];
    assert_says(&gateway.cli_with_input(&second, hub.token("alice")).await.ok(), &["/forge/github/webhook"]);
    let after = first();
    assert!(
        after[0].starts_with(&before[0]) && after[0].contains("[forges.github]") && after[1..] == before[1..]
    );
    assert_eq!(read(&gateway, "secrets/github.forge.token").trim(), hub.token("gateway"));

    gateway.serve().await;
    assert_changes_nothing(&gateway, &flags, owner).await;
    assert_changes_nothing(&gateway, &second, hub.token("alice")).await;
    assert_says(
        &gateway.cli(&["doctor"]).await.ok(),
        &["forge.token: belongs to hopgate", "forges.github.token"],
    );
    assert_eq!((lab.count_issues(&lab.repo).await, hub.count_issues(&hub.repo).await), (0, 0));
    tokio::join!(assert_answers(&lab, "hopgate-fixer"), assert_answers(&hub, "gateway"));
    tokio::join!(lab.finish(), hub.finish());
}

#[tokio::test]
async fn forgejo_is_recognised_and_set_up_as_gitea_is() {
    let (host, mut gateway) = (Host::start(On::Forgejo).await, newcomer());
    let (account, gitea) = (format!("hopgate{}", unique()), Forge::with_repos(String::new(), String::new()));
    let place = ["init", "--forge", &host.url, "--name", "berg", "--admin", "root-admin", "--password-stdin"];
    let names = ["--repo", host.repo.path(), "--audit-repo", host.audit_repo.path(), "--people", "alice"];
    let flags = [&place[..], &names, &["--account", &account, "--triggers"]].concat();
    gateway.configure("[agents.echo]\nlauncher = \"echo\"\n");
    assert_eq!(
        gateway.cli_with_input(&flags, gitea.password()).await.ok().matches("a delivery arrived").count(),
        2
    );
    gateway.serve().await;
    assert_changes_nothing(&gateway, &flags, gitea.password()).await;
    let issue = host.open_issue("alice", "First", "/hopgate echo on Forgejo").await;
    host.hears(&issue, &account, "**echo** says").await;

    gateway.write("hopgate.toml", read(&gateway, "hopgate.toml").replace("\"forgejo\"", "\"gitea\""));
    assert_says(
        &gateway.cli(&["doctor"]).await.ok(),
        &["warn  forges.berg.kind: the server is Forgejo, not Gitea"],
    );
    host.finish().await;
}

#[tokio::test]
async fn init_takes_a_token_and_an_app_that_exist_and_gives_no_table_to_another_server() {
    let (lab, hub) = tokio::join!(Host::start(On::GitLab), Host::start(On::GitHub));
    let mut gateway = newcomer();
    let names = ["--people", "alice", "--repo", "acme/platform/*", "--audit-repo", lab.audit_repo.path()];
    let flags = [&["init", "--forge", &lab.url, "--with-token"], &names[..]].concat();
    let refused = gateway.cli_with_input(&flags, "glpat-wrong").await;
    assert!(
        refused.code != 0 && refused.stderr.contains("refused the system account's token"),
        "{refused:?}"
    );
    let said = gateway.cli_with_input(&flags, &format!("\u{feff}{}\r\n", lab.token("gateway"))).await.ok();
    assert_says(&said, &["no account for fixer", "the gateway polls"]);

    let (id, key) = hub.app.clone().unwrap();
    gateway.write("downloaded.pem", key.replace('\n', "\r\n"));
    let place = ["init", "--forge", &hub.url, "--kind", "github", "--api-url", &hub.api_url, "--name", "Hub"];
    let app =
        ["--app-id", &id.to_string(), "--app-key", "downloaded.pem", "--people", "alice", "--repo", "acme/*"];
    assert_says(
        &gateway.cli(&[&place[..], &app].concat()).await.ok(),
        &["secrets/hub.app.pem", "hopgate[bot] may write"],
    );
    assert_changes_nothing(&gateway, &["init", "--name", "hub"], "").await;

    let (config, elsewhere) = (read(&gateway, "hopgate.toml"), format!("http://127.0.0.1:{}", free_port()));
    for more in [&["--kind", "gitlab"][..], &["--kind", "github"], &["--name", "hub"]] {
        let refused = gateway.cli(&[&["init", "--forge", &elsewhere], more].concat()).await;
        assert!(refused.code != 0 && refused.stderr.contains("at another address"), "{refused:?}");
    }
    assert_eq!(read(&gateway, "hopgate.toml"), config);
    let people = "people = [\"alice\"]\n";
    gateway.write("hopgate.toml", config.replace(people, &format!("{people}poll_interval = \"1s\"\n")));
    gateway.serve().await;
    tokio::join!(assert_answers(&lab, "gateway"), assert_answers(&hub, "gateway"));
    tokio::join!(lab.finish(), hub.finish());
}

/// What a `doctor` that fails says about this table.
async fn faults(gateway: &mut Gateway, table: &str) -> String {
    let output =
        gateway.configure(&format!("[agents.echo]\nlauncher = \"echo\"\n{table}")).cli(&["doctor"]).await;
    assert_eq!(output.code, 1, "{output:?}");
    output.stdout
}

#[tokio::test]
async fn doctor_names_an_apps_faults_in_githubs_terms() {
    let (host, mut gateway) = (Host::start(On::GitHub).await, Gateway::stopped());
    let hook = format!("{}/forge/hub/webhook", gateway.url);
    host.control("app_webhook", json!({"url": hook, "secret": "another"})).await;
    let permissions = json!({"contents": "write", "issues": "write", "pull_requests": "write", "statuses": "read", "metadata": "read"});
    host.control("app_settings", json!({"permissions": permissions, "events": ["issues", "pull_request"]}))
        .await;
    let said = faults(&mut gateway, &host.config()).await;
    assert_says(
        &said,
        &[
            "lacks the permissions actions (read), checks (read), statuses (write)",
            "a delivery arrived with a wrong signature",
            "`forges.hub.webhook_secret` into the App's settings",
            "it leaves out issue_comment, pull_request_review,",
        ],
    );
    assert_says(
        &faults(&mut gateway, &host.config().replace("id = 1,", "id = 77,")).await,
        &["knows no App 77"],
    );
    host.control("app_settings", json!({"installed": false})).await;
    assert_says(
        &faults(&mut gateway, &host.config()).await,
        &["is not installed", "/apps/hopgate/installations/new"],
    );
    host.finish().await;
}

#[tokio::test]
async fn doctor_names_a_tokens_faults_and_a_wrong_kind() {
    for (on, scope, own, other) in
        [(On::GitHubEnterprise, "repo", "github", "gitlab"), (On::GitLab, "api", "gitlab", "gitea")]
    {
        let (host, mut gateway) = (Host::start(on).await, Gateway::stopped());
        // The owner may read webhooks.
        let table = host.config().replace(host.token("gateway"), host.token("alice"));
        let table = format!("{}{table}", host.agent_token("claude"));
        host.control("token", json!({"account": "alice", "scopes": ["read_user"]})).await;
        host.control("token", json!({"account": "claude", "expires_at": in_days(3)})).await;
        host.add_webhook(&host.repo, &format!("{}/forge/hub/webhook", gateway.url), false).await;
        assert_says(
            &faults(&mut gateway, &table).await,
            &[
                &format!("FAIL  forges.hub.token: belongs to alice, and lacks the scope {scope}"),
                "warn  agents.echo.forge_tokens.hub: belongs to claude, and expires on",
                &format!("webhook of {}: it leaves out issues", host.repo),
                &format!("webhook of {}: no active webhook", host.audit_repo),
            ],
        );
        assert_eq!((host.count_issues(&host.repo).await, host.count_issues(&host.audit_repo).await), (0, 0));
        host.finish().await;
        let wrong = table.replace(&format!("\"{own}\""), &format!("\"{other}\"")).replace("/platform", "");
        assert_says(
            &faults(&mut gateway, &wrong).await,
            &[&format!("Set `kind = \"{own}\"` in `[forges.hub]`")],
        );
    }
}

#[tokio::test]
async fn doctor_reads_a_wrong_secret_from_githubs_deliveries_where_it_opens_no_issue() {
    let (host, mut gateway) = (Host::start(On::GitHubEnterprise).await, Gateway::stopped());
    let table = host.config().replace(host.token("gateway"), host.token("alice"));
    gateway.configure(&format!(
        "[agents.echo]\nlauncher = \"echo\"\n{}",
        table.replace(Host::WEBHOOK_SECRET, "another")
    ));
    gateway.serve().await;
    host.add_webhook(&host.repo, &format!("{}/forge/hub/webhook", gateway.url), true).await;
    let deliveries =
        format!("/hooks/{}/deliveries", host.in_repo("GET", "/hooks", Value::Null).await[0]["id"]);
    until("the ping", async || host.in_repo("GET", &deliveries, Value::Null).await != json!([])).await;
    assert_says(
        &gateway.cli(&["doctor"]).await.stdout,
        &["its last delivery was refused, as with a wrong secret"],
    );
    host.finish().await;
}
