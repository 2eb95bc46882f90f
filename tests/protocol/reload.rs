//! SIGHUP and `hopgate reload`.

use super::{ECHO, client, get, token};
use crate::support::*;

#[tokio::test]
async fn agents_clients_and_policy_change_while_tasks_run() {
    let (mut gateway, gate) =
        (Gateway::start(&(shell("sh") + &client("kept") + &client("gone"))).await, Gate::closed());
    let sh = gateway.agent("sh");
    let script = format!("echo started; {}; echo done", gate.wait());
    let (mut kept, mut gone) = (
        sh.with_token(&token("kept")).stream(&script).await,
        sh.with_token(&token("gone")).stream(&script).await,
    );
    for stream in [&mut kept, &mut gone] {
        stream.read_until("the start", |stream| stream.reply() == "started").await;
    }
    gateway.write("p.rego", "package hopgate\ndefault decision := \"allow\"\ndecision := \"deny\" if { input.client == \"new\"; input.agent == \"sh\" }\n");

    gateway
        .reload(&format!("policy = \"p.rego\"\n{}{ECHO}{}{}", shell("sh"), client("kept"), client("new")))
        .await;

    assert_eq!(get(format!("{}/agents", gateway.url)).await.json["agents"][1]["name"], "echo");
    assert_eq!(gateway.agent("echo").with_token(&token("new")).send("hello").await.answer(), "hello");
    assert_eq!(sh.with_token(&token("new")).send("true").await.outcome(), "denied");
    assert_eq!(sh.with_token(&token("gone")).try_send("true").await.unwrap_err().status, 401);
    assert!(gone.finish().await.items.last().unwrap().get("error").is_some());
    gate.open();
    assert_eq!(kept.finish().await.reply(), "started\ndone");
}

#[tokio::test]
async fn a_wrong_config_leaves_the_old_one_whole() {
    let mut gateway = Gateway::start(&(ECHO.to_owned() + &client("ci"))).await;

    for wrong in ["[limits]\nhop_cop = 1", "[limits]\nmax_running = 0", "policy = \"absent.rego\""] {
        gateway.reload_until(&format!("{wrong}{}", client("new")), "the old config stays").await;
        assert_eq!(gateway.agent("echo").with_token(&token("ci")).send("hello").await.answer(), "hello");
        assert_eq!(
            gateway.agent("echo").with_token(&token("new")).try_send("hello").await.unwrap_err().status,
            401
        );
    }
    assert!(gateway.log().contains("did you mean `hop_cap`?"));
}

#[tokio::test]
async fn the_command_says_what_changed_or_why_not() {
    let config = |more: &str| format!("{more}{ECHO}[clients.ci]\ntoken = {{ file = \"ci.token\" }}\n");
    let mut gateway = Gateway::stopped();
    gateway.write("ci.token", token("old"));
    assert!(gateway.configure(&config("")).cli(&["reload"]).await.stderr.contains("no gateway is running"));
    gateway.configure(&config(&client("gone"))).serve().await;
    assert_eq!(gateway.cli(&["reload"]).await.ok(), "Reloaded. Nothing has changed.\n");
    assert!(gateway.cli(&["reload", "--token", &token("old")]).await.stderr.contains("agent:admin"));

    for (wrong, why) in
        [("policy = \"absent.rego\"\n", "absent.rego"), ("[limits]\nhop_cop = 1\n", "`hop_cap`")]
    {
        let refused = gateway.configure(&config(wrong)).cli(&["reload"]).await;
        let says_why = refused.stderr.contains("the old config stays") && refused.stderr.contains(why);
        assert!(refused.code == 2 && says_why, "{refused:?}");
    }

    gateway.write("ci.token", token("new"));
    let reloaded = gateway
        .configure(&config("listen = \"127.0.0.1:0\"\n[limits]\nhop_cap = 5\n"))
        .cli(&["reload"])
        .await;
    assert!(reloaded.stderr.contains("another `listen` needs a restart"), "{reloaded:?}");
    assert_eq!(
        reloaded.ok(),
        "Reloaded.\nadded    limits.hop_cap\nchanged  clients.ci.token\nremoved  clients.gone\n"
    );
    assert_eq!(gateway.agent("echo").with_token(&token("new")).send("hello").await.answer(), "hello");
}

#[tokio::test]
async fn a_deleted_admin_token_is_replaced() {
    let mut gateway = Gateway::start(ECHO).await;
    let old = gateway.agent("echo");
    let task = old.send("hello").await;

    std::fs::remove_file(gateway.data_dir().join("admin.token")).unwrap();
    gateway.reload(ECHO).await;

    assert_eq!(old.try_send("hello").await.unwrap_err().status, 401);
    assert_eq!(gateway.agent("echo").get(task.id()).await.answer(), "hello");
}

#[tokio::test]
async fn the_hop_cap_follows_a_reload() {
    let config = |cap: u32| format!("[limits]\nhop_cap = {cap}\n{ECHO}{}kind = \"agent\"\n", client("bot"));
    let mut gateway = Gateway::start(&config(1)).await;
    let bot = gateway.agent("echo").with_token(&token("bot"));
    let first = bot.send("one").await;
    let next = async || bot.send(Message::new("more").after(&first)).await;
    assert_eq!(next().await.outcome(), "hop-cap");

    gateway.reload(&config(2)).await;

    assert_eq!([next().await.outcome(), next().await.outcome()], ["ok", "hop-cap"]);
}

#[tokio::test]
async fn max_running_follows_a_reload_both_ways() {
    let config = |most: u32| format!("[limits]\nmax_running = {most}\n{}", shell("sh"));
    let (mut gateway, gate) = (Gateway::start(&config(1)).await, Gate::closed());
    let sh = gateway.agent("sh");
    let running = sh.start(format!("echo started; {}", gate.wait())).await;
    sh.has_said(running.id(), "started").await;
    let second = sh.start("echo second").await;
    assert_eq!(second.state(), "submitted");

    gateway.reload(&config(2)).await;
    assert_eq!(sh.settled(second.id()).await.answer(), "second");

    gateway.reload(&config(1)).await;
    let third = sh.start("echo third").await;
    // The answer to a write, even a refused one, comes after any launch that was made before it.
    assert_eq!(sh.cancel(second.id()).await.unwrap_err().code, -32002);
    assert_eq!(sh.get(third.id()).await.state(), "submitted");
    gate.open();
    assert_eq!(sh.settled(third.id()).await.answer(), "third");
}

#[tokio::test]
async fn a_clients_rights_follow_a_reload() {
    let config = |keys: &str| format!("{ECHO}{}{keys}\n", client("ci"));
    let mut gateway = Gateway::start(&config("")).await;
    let ci = gateway.agent("echo").with_token(&token("ci"));
    let task = ci.send("hello").await;

    gateway.reload(&config("scopes = [\"agent:read\"]")).await;
    assert_eq!(ci.try_send("again").await.unwrap_err().status, 403);
    assert_eq!(ci.get(task.id()).await.answer(), "hello");

    gateway.reload(&config("")).await;
    assert_eq!(ci.send("again").await.answer(), "again");
}

#[tokio::test]
async fn a_forge_is_added_and_removed_by_a_reload() {
    let (mut gateway, forge) = (Gateway::start(ECHO).await, Forge::start().await);
    let (echo, with_forge) =
        (gateway.agent("echo"), format!("{ECHO}{}poll_interval = \"1s\"\n", forge.config()));

    // No webhook is set, so a poller must have started.
    gateway.reload(&with_forge).await;
    forge.open_issue("alice", "Added", "@echo found").await.hears("gateway", "**echo** says").await;

    gateway.reload(ECHO).await;
    let alone = echo.send("not mirrored").await;

    gateway.reload(&with_forge).await;
    let mirrored = echo.send("mirrored").await;
    assert_eq!(forge.issue_of(&echo, mirrored.id()).await.number, 1);
    assert!(echo.get(alone.id()).await.meta("issueUrl").is_null());
}

#[tokio::test]
async fn the_address_and_the_data_folder_wait_for_a_restart_while_the_rest_applies() {
    let mut gateway = Gateway::start(ECHO).await;
    let address = format!("127.0.0.1:{}", free_port());

    gateway.reload(&format!("listen = {address:?}\ndata_dir = \"other\"\n{ECHO}{}", client("new"))).await;

    assert!(gateway.log().contains("another `listen` needs a restart"), "{}", gateway.log());
    assert!(!gateway.folder.join("other").exists());
    assert_eq!(gateway.agent("echo").with_token(&token("new")).send("hello").await.answer(), "hello");
}
