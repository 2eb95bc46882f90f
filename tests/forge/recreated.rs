//! A repository is deleted and made again under its name, so its issues' numbers start again.

use super::{
    proxy::{Fate, Proxy},
    *,
};

async fn issue_1_is_a_new_thread(has_webhooks: bool) {
    let forge = Forge::start().await;
    let poll_interval = if has_webhooks { "0" } else { "1s" };
    let gateway =
        Gateway::start(&format!("{}{}poll_interval = {poll_interval:?}\n", parrots(), forge.config())).await;
    let open_issue_1 = async |words: &str| {
        if has_webhooks {
            forge.connect(&gateway).await;
        }
        let issue = forge.open_issue("alice", "The first", &format!("@claude {words}")).await;
        assert_eq!(issue.number, 1);
        issue.hears("claude", words).await;
        issue.hears("gateway", "completed").await;
        issue
    };
    open_issue_1("in the old one").await;

    forge.api("alice", "DELETE", &format!("/repos/{}", forge.repo), Value::Null).await;
    let again = json!({"name": forge.repo.strip_prefix("acme/"), "auto_init": true});
    forge.api("alice", "POST", "/orgs/acme/repos", again).await;
    let issue = open_issue_1("in the new one").await;
    issue.comment("alice", "@claude once more").await;
    issue.hears("claude", "once more").await;

    let [later, new, old] = <[Task; 3]>::try_from(gateway.agent("claude").tasks().await).unwrap();
    assert_eq!(later.context(), new.context());
    assert_ne!(new.context(), old.context());
    assert!(issue.comments().await.iter().all(|comment| !comment.body.contains("in the old one")));
}

#[tokio::test]
async fn a_webhook_from_a_recreated_repository_starts_a_new_thread() {
    issue_1_is_a_new_thread(true).await;
}

#[tokio::test]
async fn the_poller_starts_a_new_thread_in_a_recreated_repository() {
    issue_1_is_a_new_thread(false).await;
}

async fn recreate(forge: &Forge) {
    forge.api("alice", "DELETE", &format!("/repos/{}", forge.repo), Value::Null).await;
    forge.api("alice", "POST", "/orgs/acme/repos", json!({"name": forge.repo.strip_prefix("acme/")})).await;
}

#[tokio::test]
async fn a_repository_made_again_before_an_upgrade_is_told_by_its_age() {
    let forge = Forge::start().await;
    let mut gateway = Gateway::stopped();
    gateway.configure(&format!("{}{}poll_interval = \"1s\"\n", parrots(), forge.config())).serve().await;
    forge.open_issue("alice", "The first", "@claude old").await.hears("gateway", "completed").await;
    gateway.stop().await;
    // As format 1 left it, a minute ago.
    let sql = "DELETE FROM forge_repos; UPDATE threads SET repo_id = NULL, created_at = created_at - 60000; \
               UPDATE audit SET at = at - 60000";
    gateway.run_sql(sql).await;
    recreate(&forge).await;
    let issue = forge.open_issue("alice", "The first", "@claude new").await;

    gateway.serve().await;

    issue.hears("claude", "new").await;
    let [new, old] = <[Task; 2]>::try_from(gateway.agent("claude").tasks().await).unwrap();
    assert_ne!(new.context(), old.context());
}

#[tokio::test]
async fn a_former_repositorys_commits_never_reach_its_successor() {
    let World { gateway, forge } = World::start(&shell("coder")).await;
    let issue = forge.open_issue("alice", "A change", "@coder echo secret >old").await;
    issue.hears("gateway", "The change is in pull request").await;
    issue.hears("gateway", "completed").await;
    let coder = gateway.agent("coder");
    let context = coder.tasks().await[0].context().to_owned();
    recreate(&forge).await;
    let change = async || gateway.cli(&["send", "coder", "echo more >>old", "--context", &context]).await;

    change().await;
    until("the thread's comments to be given up", async || {
        gateway.cli(&["outbox", "list"]).await.ok().contains("has that name now")
    })
    .await;
    gateway.cli(&["outbox", "retry"]).await.ok();
    let issue = forge.issue(&forge.repo, 1);
    until("the new issue", async || {
        forge.get(&format!("/repos/{}/issues", forge.repo)).await[0]["number"] == 1
    })
    .await;
    issue.hears("gateway", "without a checkout").await;
    change().await.ok();

    assert_eq!(forge.get(&format!("/repos/{}", forge.repo)).await["empty"], true);
}

/// A thread's second turn, during which `vacate` frees its repository's name and another repository takes it.
async fn turn_that_loses_the_name(vacate: impl AsyncFnOnce(&Forge)) -> Task {
    let (World { mut gateway, forge }, proxy) =
        Proxy::world(&shell("coder"), "poll_interval = \"0\"\n").await;
    let config = std::fs::read_to_string(gateway.folder.join("hopgate.toml")).unwrap();
    gateway.reload(&config.replace(&forge.repo, &format!("{}*", forge.repo))).await;
    // The thread's comments wait behind this one from now on.
    let held = proxy.hold(|_, body| body.contains("The change is in pull request"));
    let (coder, gate) = (gateway.agent("coder"), Gate::closed());
    let first = coder.send(Message::new("echo secret >old").meta("repo", &*forge.repo)).await;
    held.await;
    let second = coder
        .start(Message::new(&format!("echo begun; {}; echo more >new", gate.wait())).after(&first))
        .await;
    coder.has_said(second.id(), "begun").await;
    vacate(&forge).await;
    let again = json!({"name": forge.repo.strip_prefix("acme/"), "auto_init": true});
    forge.api("alice", "POST", "/orgs/acme/repos", again).await;

    gate.open();

    let second = coder.settled(second.id()).await;
    assert_eq!(forge.get(&format!("/repos/{}/branches", forge.repo)).await.as_array().unwrap().len(), 1);
    second
}

#[tokio::test]
async fn a_push_asks_whose_the_name_is_although_no_comment_has_asked_yet() {
    let delete = async |forge: &Forge| {
        forge.api("alice", "DELETE", &format!("/repos/{}", forge.repo), Value::Null).await;
    };
    let task = turn_that_loses_the_name(delete).await;
    assert!(task.status_text().contains("another has its name"), "{task:?}");
}

#[tokio::test]
async fn a_turn_that_meets_a_rename_keeps_its_branch_and_pushes_there() {
    let rename = async |forge: &Forge| {
        let renamed = json!({"name": format!("{}-renamed", forge.repo.replace("acme/", ""))});
        forge.api("alice", "PATCH", &format!("/repos/{}", forge.repo), renamed).await;
    };
    let said = turn_that_loses_the_name(rename).await.status_text();
    assert!(said.starts_with("Pushed") && said.ends_with("to `hopgate/issue-1`."), "{said}");
}

#[tokio::test]
async fn a_renamed_repository_keeps_its_threads_when_another_takes_its_old_name() {
    let mut forge = Forge::start().await;
    let (old, stem) = (forge.repo.clone(), forge.repo.replace("acme/", ""));
    let table = forge.config().replace(&old, &format!("{old}*"));
    let gateway = Gateway::start(&format!("{}{table}poll_interval = \"1s\"\n", parrots())).await;
    let first = forge.open_issue("alice", "The first", "@claude once").await;
    first.hears("gateway", "completed").await;
    first.hears("claude", "once").await;

    forge.api("alice", "PATCH", &format!("/repos/{old}"), json!({"name": format!("{stem}-renamed")})).await;
    forge.api("alice", "POST", "/orgs/acme/repos", json!({"name": stem})).await;
    forge.open_issue("alice", "Another first", "@claude elsewhere").await.hears("claude", "elsewhere").await;
    forge.repo = format!("{old}-renamed");
    let moved = forge.issue(&forge.repo, 1);
    moved.comment("alice", "@claude twice").await;
    moved.hears("claude", "twice").await;

    let [twice, elsewhere, once] = <[Task; 3]>::try_from(gateway.agent("claude").tasks().await).unwrap();
    assert_eq!(twice.context(), once.context());
    assert_ne!(elsewhere.context(), once.context());
    gateway.cli(&["audit", "verify"]).await.ok();
}

/// The repository is renamed, and another takes its name, while the write that `is_held` picks is on its way.
///
/// If `is_refused`, that write then gets a 404, as Gitea answers between the new repository and its first issue.
async fn a_write_follows_a_rename(
    is_held: fn(&str, &str) -> bool,
    is_refused: bool,
    has_successor_issue: bool,
) {
    let gate = Gate::closed();
    let (World { mut gateway, forge }, proxy) =
        Proxy::world(&(shell("claude") + &forge_token("claude")), "").await;
    let (old, stem) = (forge.repo.clone(), forge.repo.replace("acme/", ""));
    let config = std::fs::read_to_string(gateway.folder.join("hopgate.toml")).unwrap();
    gateway.reload(&config.replace(&old, &format!("{old}*"))).await;
    let held = proxy.hold(is_held);
    let request = format!("@claude {}; echo $((6 * 7)) apples", gate.wait());
    forge.open_issue("alice", "The first", &request).await.hears("gateway", "working").await;
    gate.open();
    held.await;

    forge.api("alice", "PATCH", &format!("/repos/{old}"), json!({"name": format!("{stem}-renamed")})).await;
    forge.api("alice", "POST", "/orgs/acme/repos", json!({"name": stem})).await;
    if has_successor_issue {
        forge.open_issue("alice", "Another first", "Nothing for an agent").await;
    }
    let mut refusal = is_refused.then_some(Fate::Refuse(404));
    proxy.decide(move |call, body| refusal.take_if(|_| is_held(call, body)).unwrap_or(Fate::Pass));

    let moved = forge.issue(&format!("{old}-renamed"), 1);
    moved.hears("claude", "42 apples").await;
    moved.hears("gateway", "**completed").await;
    assert_eq!(forge.get(&format!("/repos/{old}/issues/comments")).await, json!([]));
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_reply_that_meets_a_rename_follows_its_repository_and_never_reaches_the_names_new_owner() {
    a_write_follows_a_rename(|_, body| body.contains("hopgate:reply:"), true, true).await;
}

#[tokio::test]
async fn a_status_that_meets_a_rename_is_taken_neither_for_a_deleted_comment_nor_for_a_deleted_issue() {
    let is_last_status = |call: &str, body: &str| call.starts_with("PATCH") && body.contains("**completed");
    a_write_follows_a_rename(is_last_status, false, true).await;
    a_write_follows_a_rename(is_last_status, false, false).await;
}
