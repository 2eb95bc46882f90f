//! SIGHUP.

use rustix::process::{Pid, Signal, kill_process};

use super::{ECHO, client, get, token};
use crate::support::*;

/// Gives the gateway `config`, and waits for its verdict in the log.
async fn reload(gateway: &mut Gateway, config: &str, verdict: &str) {
    let before = gateway.configure(config).log().matches(verdict).count();
    kill_process(Pid::from_raw(gateway.pid().cast_signed()).unwrap(), Signal::HUP).unwrap();
    until(verdict, async || gateway.log().matches(verdict).count() > before).await;
}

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

    reload(
        &mut gateway,
        &format!("policy = \"p.rego\"\n{}{ECHO}{}{}", shell("sh"), client("kept"), client("new")),
        "reloaded the config",
    )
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
        reload(&mut gateway, &format!("{wrong}{}", client("new")), "the old config stays").await;
        assert_eq!(gateway.agent("echo").with_token(&token("ci")).send("hello").await.answer(), "hello");
        assert_eq!(
            gateway.agent("echo").with_token(&token("new")).try_send("hello").await.unwrap_err().status,
            401
        );
    }
    assert!(gateway.log().contains("did you mean `hop_cap`?"));
}

#[tokio::test]
async fn a_deleted_admin_token_is_replaced() {
    let mut gateway = Gateway::start(ECHO).await;
    let old = gateway.agent("echo");
    let task = old.send("hello").await;

    std::fs::remove_file(gateway.data_dir().join("admin.token")).unwrap();
    reload(&mut gateway, ECHO, "reloaded the config").await;

    assert_eq!(old.try_send("hello").await.unwrap_err().status, 401);
    assert_eq!(gateway.agent("echo").get(task.id()).await.answer(), "hello");
}
