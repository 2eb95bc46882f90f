//! Several forges at once, and what only one kind needs.
//!
//! Where the one Gitea stands for two forges, every name, id and time is the same on each.

use hmac::{Hmac, KeyInit, Mac};
use hopgate_forge_mirror::model::ForgeEvent;

use super::{proxy::Proxy, *};

/// `[forges.hub]` for the same repository as [`Forge::config`], with `codex` as its system account.
fn hub(forge: &Forge, people: &str) -> String {
    format!(
        "\n[forges.Hub]\nkind = \"forgejo\"\nurl = {:?}\ntoken = {:?}\nwebhook_secret = {:?}\nrepos = [{:?}]\n\
         people = [{people}]\n",
        forge.url,
        forge.token("codex"),
        Forge::WEBHOOK_SECRET,
        forge.repo,
    )
}

const ECHO: &str = "[agents.echo]\nlauncher = \"echo\"\n";

async fn references(agent: &Agent) -> Vec<String> {
    let tasks = agent.tasks().await;
    let mut names =
        Vec::from_iter(tasks.iter().map(|task| task.meta("issueRef").as_str().unwrap().to_owned()));
    names.sort();
    names
}

#[tokio::test]
async fn one_name_on_two_forges_is_two_repositories() {
    let forge = Forge::start().await;
    let (repo, on_hub) = (&forge.repo, format!("hub:{}", forge.repo));
    let clients = "[clients.here]\ntoken = \"token-of-here\"\nrepos = [\"*/*\"]\n\
                   [clients.there]\ntoken = \"token-of-there\"\nrepos = [\"hub:acme/*\"]\n";
    let account = format!("forge_tokens = {{ hub = {:?} }}\n", forge.token("claude"));
    let keys = "mentions_per_hour = 1\npoll_interval = \"0\"\n";
    let forges = forge.config() + keys + &hub(&forge, "\"alice\", \"carol\"") + keys;
    let gateway = Gateway::start(&(shell("sh") + &account + ECHO + clients + &forges)).await;
    forge.connect(&gateway).await;
    forge.send_webhooks_to(&format!("{}/forge/hub/webhook", gateway.url)).await;

    // One comment is a mention on each, within each one's limit. Carol is a person only on `hub`.
    let issue = forge.open_issue("alice", "Twice", "Nothing yet.").await;
    issue.comment("alice", &format!("@echo by alice {}", forge.token("codex"))).await;
    issue.hears("gateway", "**echo** says").await;
    let reply = issue.hears("codex", "**echo** says").await;
    assert!(!reply.body.contains(forge.token("codex")), "{}", reply.body);
    issue.comment("carol", "@echo by carol").await;
    issue.hears_times("codex", "**echo** says", 2).await;
    let (echo, plain) = (gateway.agent("echo"), issue.reference());
    let named = format!("hub:{plain}");
    assert_eq!(references(&echo).await, [&*plain, &named, &named]);
    assert_ne!(echo.get(&plain).await.context(), echo.get(&named).await.context());

    for (client, allowed, refused) in [("here", repo, &on_hub), ("there", &on_hub, repo)] {
        let echo = echo.with_token(&format!("token-of-{client}"));
        let task =
            echo.send(Message::new("hello").meta("repo", &**allowed).meta("issue", issue.number)).await;
        assert_eq!(task.meta("repo"), allowed);
        let refusal = echo.try_send(Message::new("hello").meta("repo", &**refused)).await.unwrap_err();
        assert!(refusal.message.contains("may not use the repository"), "{refusal:?}");
    }

    gateway.cli(&["memory", "add", "--repo", &on_hub, "Tabs are wanted."]).await.ok();
    for (repo, is_known) in [(&on_hub, true), (repo, false)] {
        assert_eq!(gateway.cli(&["memory", "list", "--repo", repo]).await.ok().contains("Tabs"), is_known);
    }

    // The change is pushed with `hub`'s token, and the agent answers from the account that it has there.
    let sh = gateway.agent("sh");
    let task = sh.send(Message::new("echo 1 >new; echo written").meta("repo", &*on_hub)).await;
    let issue = forge.issue_of(&sh, task.id()).await;
    issue.hears("claude", "written").await;
    issue.hears("codex", &format!("The change is in pull request {repo}#")).await;
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_forge_that_hangs_holds_up_no_other_and_a_reload_adds_or_removes_one() {
    let forge = Forge::start().await;
    let proxy = Proxy::before(&forge.url).await;
    let default =
        ECHO.to_owned() + &forge.config().replace(&forge.url, &proxy.url) + "require_mirror = true\n";
    let mut gateway = Gateway::start(&default).await;
    let (echo, on_hub) = (gateway.agent("echo"), format!("hub:{}", forge.repo));
    let unknown =
        async || echo.try_send(Message::new("hello").meta("repo", &*on_hub)).await.unwrap_err().message;
    assert!(unknown().await.contains("the config has no `[forges.hub]`"));
    gateway.reload(&(default.clone() + &hub(&forge, "\"carol\"") + "poll_interval = \"1s\"\n")).await;

    // More threads wait for their issues than a forge has slots.
    let held = proxy.hold(|call, _| call.starts_with("POST"));
    for _ in 0..9 {
        echo.start("waiting").await;
    }
    held.await;
    let issue = forge.open_issue("carol", "Polled", "@echo found").await;
    issue.hears("codex", "**echo** says").await;
    let address = format!("{}/{}/issues/{}#issuecomment-1", forge.url, forge.repo, issue.number);
    assert_eq!(echo.get(&address).await.answer(), "found");
    let by_address =
        echo.send(Message::new("hello").meta("repo", format!("{}/{}.git", forge.url, forge.repo))).await;
    assert_eq!(by_address.meta("repo"), &on_hub);
    assert_eq!(echo.tasks().await.iter().filter(|task| !task.is_settled()).count(), 9);

    proxy.heal();
    gateway.reload(&default).await;
    assert!(unknown().await.contains("the config has no `[forges.hub]`"));
    let delivery = http().post(format!("{}/forge/hub/webhook", gateway.url)).body("{}").send().await.unwrap();
    assert_eq!(delivery.status(), 404);
    until("the others to run", async || echo.tasks().await.iter().all(Task::is_settled)).await;
}

#[tokio::test]
async fn a_wrong_forge_table_is_named_with_its_remedy() {
    let table = |keys: &str| format!("[forges.hub]\nurl = \"http://127.0.0.1:{}\"\n{keys}\n", free_port());
    let (app, whole) = ("app = { id = 1, private_key = \"key\" }", "token = \"t\"\naudit_repo = \"a/b\"");
    for (config, expected) in [
        (table(""), "`[forges.hub]` needs `token`"),
        (table(app), "has `app`, which is for `kind = \"github\"`"),
        (table(&format!("kind = \"GitHub\"\n{whole}\n{app}")), "has both `token` and `app`"),
        (table("token = \"t\""), "set `forges.hub.audit_repo`"),
        (table(&format!("{whole}\nrepos = [\"a/b/c\"]")), "`a/b/c` cannot be in `forges.hub.repos`"),
        (table(whole) + ECHO + "forge_tokens = { hib = \"t\" }\n", "unknown forge `hib`"),
        (
            table(whole) + "[clients.ci]\ntoken = \"token-of-ci\"\nrepos = [\"lab:a/*\"]\n",
            "unknown forge `lab`",
        ),
        (table(whole) + "[repos.\"hub:a/b/c\"]\n", "is not a repository"),
    ] {
        let mut gateway = Gateway::stopped();
        gateway.configure(&config).try_serve(&[]).await.unwrap_err();
        assert!(gateway.log().contains(expected), "{expected} in {}", gateway.log());
    }
}

async fn gateway_on(host: &Host, config: &str) -> Gateway {
    let gateway = Gateway::start(&(config.replace("{repo}", &host.repo.to_string()) + &host.config())).await;
    host.connect(&gateway).await;
    gateway
}

#[tokio::test]
async fn on_github_a_long_reply_goes_on_in_comments_and_files_and_logs_are_pointed_to() {
    let host = Host::start(On::GitHub).await;
    let gateway =
        gateway_on(&host, &(shell("sh") + "[repos.\"{repo}\".check]\ncommand = \"echo log-$(cat new)\"\n"))
            .await;
    let script = "/hopgate sh echo 7 >new; echo 8 >/output/kept.txt; seq -f 'line-%g§' 9000";
    let issue = host.open_issue("alice", "Long", script).await;
    host.hears(&issue, "gateway", "line-9000§").await;

    let task = gateway.agent("sh").tasks().await.remove(0);
    let parts = host.comments_with(&issue, "gateway", &format!("reply:{}", task.id())).await;
    let first = &parts[0];
    let files = format!("`hopgate tasks files {}`", task.id());
    assert!(first.body.contains("The rest follows in the next comment") && first.body.contains(&files));
    assert_eq!(parts.iter().map(|part| part.body.matches('§').count()).sum::<usize>(), 9000);

    let pull = host.pull_from(&format!("hopgate/issue-{}", issue.number)).await;
    let check = host.hears(&pull, "gateway", "log-7").await;
    assert!(check.body.contains(&files) && check.body.contains("`receipt`"), "{}", check.body);
    gateway.cli(&["tasks", "files", task.id(), "--output", "got"]).await.ok();
    assert!(["kept.txt", "receipt"].iter().all(|name| gateway.folder.join("got").join(name).exists()));
    gateway.cli(&["audit", "verify"]).await.ok();
    host.finish().await;
}

#[tokio::test]
async fn on_gitlab_an_issue_and_a_merge_request_of_one_number_are_two_threads() {
    let host = Host::start(On::GitLab).await;
    let gateway = gateway_on(&host, &shell("sh")).await;
    let issue = host.open_issue("alice", "One", "/hopgate sh echo on-the-issue").await;
    host.hears(&issue, "gateway", "**sh** says").await;
    host.push_file("feature", "notes", "in-the-branch\n").await;
    let request = json!({"source_branch": "feature", "target_branch": "main", "title": "One", "description": "/hopgate sh cat notes"});
    let url = host.in_repo("POST", "/merge_requests", request).await["web_url"].as_str().unwrap().to_owned();
    host.hears(&host.pull_from("feature").await, "gateway", "in-the-branch").await;

    let (sh, [on_issue, on_request]) =
        (gateway.agent("sh"), ["#1", "!1"].map(|link| format!("{}{link}", host.repo)));
    assert_eq!(references(&sh).await, [&*on_request, &on_issue]);
    assert_eq!(sh.get(&on_issue).await.answer(), "on-the-issue");
    assert_eq!(sh.get(&format!("{url}/diffs")).await.answer(), "in-the-branch");
    let joined = sh.send(Message::new("cat notes").with("contextId", &*on_request)).await;
    assert_eq!((joined.answer().as_str(), joined.meta("issueRef")), ("in-the-branch", &json!(on_request)));

    // The issue's own change is the second merge request, and is linked as one.
    host.comment(&issue, "alice", "/hopgate sh echo 1 >new").await;
    host.hears(&issue, "gateway", &format!("The change is in pull request {}!2.", host.repo.path())).await;
    gateway.cli(&["audit", "verify"]).await.ok();
    host.finish().await;
}

#[tokio::test]
async fn mentions_in_an_audit_repository_have_their_forges_notes_and_open_no_fenced_quote() {
    let host = Host::start(On::GitLab).await;
    let gateway = gateway_on(&host, &(shell("sh") + "[clients.forge]\nmax_concurrent = 2\n")).await;
    let sh = gateway.agent("sh");
    let first =
        sh.send("printf 'Look\\n\\n>>>\\n```\\n>>>\\n![a](https://e.test)\\n```\\n\\n- >>>>\\n'").await;
    let issue = host.issue_of(&sh, first.id(), &host.audit_repo).await;
    let reply = host.hears(&issue, "gateway", "**sh** says").await.body;
    assert!(reply.contains("Look\n\n> >>\n```\n>>>\n") && reply.contains("- > > >>"), "{reply}");

    let note = call_tool("memory_add", json!({ "text": "Tabs are wanted." }));
    host.comment(&issue, "alice", &format!("/hopgate sh {note}; echo noted-$((1+1))")).await;
    host.hears(&issue, "gateway", "noted-2").await;
    for (client, is_known) in [("hub:forge", true), ("forge", false)] {
        assert_eq!(
            gateway.cli(&["memory", "list", "--client", client]).await.ok().contains("Tabs"),
            is_known
        );
    }
    host.finish().await;
}

#[tokio::test]
async fn forgejos_own_headers_bring_a_failed_run() {
    let host = Host::start(On::Forgejo).await;
    let run = json!({"repository": host.get(&host.path_of(&host.repo)).await, "commit_sha": host.tip("main").await});
    let (secret, body) =
        (Host::WEBHOOK_SECRET.as_bytes(), json!({"action": "failure", "run": run}).to_string());
    let signature =
        Hmac::<sha2::Sha256>::new_from_slice(secret).unwrap().chain_update(&body).finalize().into_bytes();
    let headers =
        [("x-forgejo-event-type", "action_run_failure"), ("x-forgejo-signature", &hex::encode(signature))];
    let headers =
        headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).into_iter().collect();

    let events = host.client().read_webhook(secret, &headers, body.as_bytes()).unwrap();
    assert!(
        matches!(&events[..], [ForgeEvent::CheckEnded { repo, has_failed: true, .. }] if repo.name == host.repo)
    );
    assert!(host.client().read_webhook(b"another secret", &headers, body.as_bytes()).is_err());
}
