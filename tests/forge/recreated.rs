//! A repository is deleted and made again under its name, so its issues' numbers start again.

use super::*;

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
