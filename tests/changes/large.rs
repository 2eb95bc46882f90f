//! A change that is larger than what the gateway shows or searches of it.

use super::repo::Repo;
use crate::support::*;

#[tokio::test]
async fn a_huge_change_is_pushed_with_no_patch_and_its_start_is_searched_for_secrets() {
    let (repo, gateway) = (Repo::local("echo 0 > a").await, Gateway::start(&shell("coder")).await);
    let key = format!("printf 'sk-ant-%s\\n' {} > a", "a1".repeat(20));
    let task = gateway
        .agent("coder")
        .send(repo.message(&format!("{key}; yes $(seq 999) | head -c 70000000 > b")))
        .await;

    for said in ["larger than `limits.artifact_size`", "looks like a secret", "Pushed"] {
        assert!(task.status_text().contains(said), "{task:?}");
    }
    assert!(task.artifact("patch").is_none());
}
