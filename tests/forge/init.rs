//! `hopgate init`: from an installed CLI and a Gitea admin's password to a working gateway.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// A machine with Claude Code on its PATH, and a repository in an organisation that has no accounts for us.
struct Newcomer {
    gateway: Gateway,
    forge: Forge,
    /// The system account's name, which tests cannot share.
    account: String,
}

impl Newcomer {
    async fn arrive(model: &Model) -> Self {
        let (mut forge, mut gateway) = (Forge::start().await, Gateway::stopped());
        let org = format!("fresh-{}", unique());
        forge.api("alice", "POST", "/orgs", json!({"username": org})).await;
        let repo = json!({"name": "app", "auto_init": true, "private": true});
        forge.api("alice", "POST", &format!("/orgs/{org}/repos"), repo).await;
        (forge.repo, forge.audit_repo) = (format!("{org}/app"), format!("{org}/agent-audit"));
        gateway.put_on_path("claude", &tools::installed("clis/claude"));
        gateway.env("ANTHROPIC_API_KEY", MODEL_KEY).env("ANTHROPIC_BASE_URL", &model.url);
        Self { gateway, forge, account: format!("hopgate{}", unique()) }
    }

    async fn init_as(&self, admin: &str, password: &str, more: &[&str]) -> Output {
        let Self { gateway, forge, account } = self;
        let listen = gateway.url.trim_start_matches("http://");
        let flags = ["init", "--forge", &forge.url, "--admin", admin, "--password-stdin", "--listen", listen];
        let account = if more.contains(&"--account") { &[][..] } else { &["--account", account] };
        let names = ["--repo", &forge.repo, "--people", "alice"];
        gateway.cli_with_input(&[&flags, account, &names, more].concat(), &format!("{password}\r\n")).await
    }

    async fn init(&self, more: &[&str]) -> Output {
        self.init_as("root-admin", self.forge.password(), more).await
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.gateway.folder.join(name)).unwrap()
    }

    async fn has_left_nothing(&self) -> bool {
        let exists = async |path: String| {
            self.forge.request("root-admin", "GET", &path).send().await.unwrap().status() != 404
        };
        !exists(format!("/users/{}", self.account)).await
            && !exists(format!("/repos/{}", self.forge.audit_repo)).await
            && self.forge.get(&format!("/repos/{}/hooks", self.forge.repo)).await == json!([])
            && !["hopgate.toml", "secrets"].iter().any(|name| self.gateway.folder.join(name).exists())
    }
}

#[tokio::test]
async fn after_init_a_mention_ends_in_a_pull_request_and_a_second_init_changes_nothing() {
    let model = Model::start().await;
    let mut new = Newcomer::arrive(&model).await;

    let org = new.forge.repo.split('/').next().unwrap().to_owned();
    let team = json!({"name": "askers", "permission": "read", "units": ["repo.issues"]});
    new.forge.api("alice", "POST", &format!("/orgs/{org}/teams"), team).await;
    let with_team = ["--people", &format!("{org}/askers"), "--join-teams"];

    assert_eq!(new.init(&with_team).await.ok().matches("a delivery arrived").count(), 2);
    let config = new.read("hopgate.toml");
    let secrets =
        ["forge.token", "agent-claude.token", "webhook.secret"].map(|name| format!("secrets/{name}"));
    for name in &secrets {
        assert_eq!(
            std::fs::metadata(new.gateway.folder.join(name)).unwrap().permissions().mode() & 0o777,
            0o600
        );
        assert!(!config.contains(new.read(name).trim()) && !new.read(name).contains(new.forge.password()));
    }
    assert!(!config.contains(new.forge.password()) && !config.contains(MODEL_KEY), "{config}");
    assert_eq!(new.forge.get(&format!("/repos/{}", new.forge.audit_repo)).await["private"], true);

    new.gateway.serve().await;
    let again = new.init(&[&with_team[..], &["--json"]].concat()).await.json();
    let steps = again["steps"].as_array().unwrap();
    assert!(steps.iter().all(|step| step["status"] == "found" || step["status"] == "ok"), "{again:#}");
    assert_eq!(new.read("hopgate.toml"), config);
    for list in ["hooks", "labels"] {
        assert_eq!(
            new.forge.get(&format!("/repos/{}/{list}", new.forge.repo)).await.as_array().unwrap().len(),
            1
        );
    }

    // This Gitea has a user called claude already, so the agent gets another account.
    let agent = format!("{}-claude", new.account);
    let issue = new.forge.open_issue("alice", "First", "@claude RUN echo hi >hi.txt; echo written").await;
    issue.hears(&agent, "written").await;
    issue.hears(&new.account, "The change is in pull request").await;
    issue.comment("alice", &format!("@{agent} SAY once more")).await;
    issue.hears(&agent, "once more").await;
    assert_eq!(new.forge.get(&format!("/repos/{}/pulls", new.forge.repo)).await[0]["user"]["login"], agent);
}

#[tokio::test]
async fn with_no_webhook_init_makes_none_until_it_is_run_without() {
    let new = Newcomer::arrive(&Model::start().await).await;
    let hooks = format!("/repos/{}/hooks", new.forge.repo);

    assert!(new.init(&["--no-webhook"]).await.ok().contains("only the poller listens"));
    assert_eq!(new.forge.get(&hooks).await, json!([]));

    assert!(new.init(&[]).await.ok().contains("a delivery arrived"));
    let refused = new.init(&["--no-webhook"]).await;
    assert!(refused.code != 0 && refused.stderr.contains("remove `forge.webhook_secret`"), "{refused:?}");
}

#[tokio::test]
async fn init_replaces_lost_secrets_and_keeps_what_the_owner_wrote() {
    let new = Newcomer::arrive(&Model::start().await).await;
    let own = "# Mine.\nlisten = \"127.0.0.1:1\"   # for now\n\n[agents.echo]   # just this one\n";
    new.gateway.write("hopgate.toml", own);
    let said = new.init(&[]).await.ok();
    assert!(said.contains("claude, which the config leaves out"), "{said}");
    let config = new.read("hopgate.toml");
    let own = own.replace("now\n", &format!("now\ndata_dir = {:?}\n", new.gateway.data_dir()));
    assert!(
        config.starts_with(&own.replace("127.0.0.1:1", new.gateway.url.trim_start_matches("http://"))),
        "{config}"
    );

    new.gateway.write("secrets/forge.token", "0123456789abcdef");
    std::fs::remove_file(new.gateway.folder.join("secrets/webhook.secret")).unwrap();
    // A key that only the gateway's service has.
    let config = config + "\n[clients.ci]\ntoken = { env = \"CI_TOKEN\" }\n";
    let config = config
        .replace("[agents.echo]   # just this one\n", "[agents.echo]\napi_key = { env = \"MODEL_KEY\" }\n");
    new.gateway.write("hopgate.toml", &config);
    // An administrator with two-factor sign-in gives a token.
    let said = new.init_as("root-admin", new.forge.token("root-admin"), &[]).await.ok();
    assert_eq!(said.matches("a delivery arrived").count(), 2, "{said}");
    assert!(said.contains("`MODEL_KEY` is not set"), "{said}");
    assert_eq!(new.forge.get(&format!("/repos/{}/hooks", new.forge.repo)).await.as_array().unwrap().len(), 1);
    assert_eq!(new.read("hopgate.toml"), config);
}

#[tokio::test]
async fn init_finds_a_name_that_gitea_takes_and_spares_another_configs_webhooks() {
    let mut new = Newcomer::arrive(&Model::start().await).await;
    let long = "l".repeat(45);
    new.gateway.write("hopgate.toml", scripted("api", "true") + &scripted(&long, "true"));
    let said = new.init(&["--repo", &format!("{}/{}.git", new.forge.url, new.forge.repo)]).await.ok();
    for login in [format!("{}-api", new.account), format!("{:.40}", format!("{}-{long}", new.account))] {
        assert!(said.contains(&format!("make the account {login}\n")), "{said}");
    }

    let first = std::mem::replace(&mut new.gateway, Gateway::stopped());
    let elsewhere = new.init(&["--dry-run"]).await.ok();
    assert!(
        elsewhere.contains(&format!("another webhook from {} to {}", new.forge.repo, first.url)),
        "{elsewhere}"
    );
    new.gateway.url.clone_from(&first.url);
    let refused = new.init(&[]).await;
    assert!(refused.code != 0 && refused.stderr.contains("another config may hold"), "{refused:?}");
}

#[tokio::test]
async fn a_dry_run_and_each_mistake_leave_nothing_behind() {
    let new = Newcomer::arrive(&Model::start().await).await;

    let said = new.init(&["--dry-run"]).await.ok();
    for part in [
        "would  make the account",
        "would  make the private repository",
        "would  add a webhook",
        "[agents.claude]",
    ] {
        assert!(said.contains(part), "no {part:?} in {said}");
    }
    let public = new.forge.create_repo("public", json!({})).await;
    for (refused, cause) in [
        (new.init_as("root-admin", "wrong", &[]).await, "refused root-admin's password"),
        (new.init_as("root-admin", "", &[]).await, "HOPGATE_FORGE_PASSWORD"),
        (new.init_as("alice", new.forge.password(), &[]).await, "not an administrator"),
        (new.init(&["--repo", "acme/no-such"]).await, "no repository acme/no-such"),
        (new.init(&["--repo", "widgets"]).await, "owner/name"),
        (new.init(&["--people", "alcie"]).await, "no user `alcie`"),
        (new.init(&["--people", "acme"]).await, "as acme/TEAM"),
        (new.init(&["--people", "acme/nobody"]).await, "no team `acme/nobody`"),
        (new.init(&["--people", "acme/Owners"]).await, "--join-teams"),
        (new.init(&["--repo", "https://elsewhere.test/acme/app"]).await, "give --repo as owner/name"),
        (new.init(&["--audit-repo", &public]).await, "is public"),
        (new.init(&["--account", "bob"]).await, "belongs to somebody else"),
    ] {
        assert!(refused.code != 0 && refused.stderr.contains(cause), "no {cause:?} in {refused:?}");
    }
    assert!(new.has_left_nothing().await);
}

#[tokio::test]
async fn with_no_forge_and_no_cli_init_writes_a_config_that_runs() {
    let gateway = Gateway::stopped();

    assert!(gateway.cli(&["init", "--listen", "0"]).await.ok().contains("no coding CLI"));
    assert_eq!(gateway.cli(&["send", "echo", "hello"]).await.ok().trim(), "hello");

    let config = std::fs::read_to_string(gateway.folder.join("hopgate.toml")).unwrap();
    let relative = config.replace(&format!("data_dir = {:?}", gateway.data_dir()), "data_dir = \"data\"");
    assert_ne!(relative, config, "--data-dir is not in the config");
    let path = gateway.write("hopgate.toml", &relative);
    gateway.cli(&["init"]).await.ok();
    assert_eq!(std::fs::read_to_string(path).unwrap(), relative);
}

#[tokio::test]
async fn init_says_once_which_file_it_cannot_write() {
    let gateway = Gateway::stopped();
    std::fs::create_dir(gateway.folder.join("hopgate.toml.new")).unwrap();

    let refused = gateway.cli(&["init", "--listen", "0"]).await;

    assert_ne!(refused.code, 0);
    assert_eq!(refused.stderr.matches("cannot write").count(), 1, "{refused:?}");
    assert!(refused.stderr.contains("hopgate.toml: Is a directory"), "{refused:?}");
}
