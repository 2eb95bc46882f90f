//! A checkout, a commit or a push that is cut short by a cancel or a crash.

use std::path::{Path, PathBuf};

use super::repo::Repo;
use crate::support::*;

/// A gateway whose git stops half way through a checkout whose files include `trap`, the first time.
///
/// That git runs in a sandbox, so it leaves its mark in the gateway's git folder, which it may write.
async fn gateway_with_a_trap() -> Gateway {
    let script = r#"PATH=/usr/local/bin:/usr/bin:/bin; git "$@" || exit
        case "$*" in *"read-tree --reset -u"*)
            if [ -e trap ] && [ ! -e "$GIT_DIR/sprung" ]; then rm file-1*; touch "$GIT_DIR/index.lock" "$GIT_DIR/sprung"; sleep 600; fi
        esac"#;
    let mut gateway = Gateway::stopped();
    gateway.put_on_path("git", &fake_cli("git", script));
    gateway.configure(&(shell("coder") + &shell("other"))).serve().await;
    gateway
}

async fn until_sprung(gateway: &Gateway, seat: &str) {
    let threads = || std::fs::read_dir(gateway.data_dir().join("threads")).into_iter().flatten().flatten();
    let mark = |thread: PathBuf| thread.join(seat).join("workspace.gateway/git/sprung");
    until("half a checkout", async || threads().any(|thread| mark(thread.path()).exists())).await;
}

#[tokio::test]
async fn a_first_checkout_that_is_cut_is_made_again() {
    let repo = Repo::local("for n in $(seq 30); do echo $n > file-$n; done; touch trap").await;
    let gateway = gateway_with_a_trap().await;
    let coder = gateway.agent("coder");
    let cut = coder.start(repo.message("true")).await;
    until_sprung(&gateway, "coder").await;
    coder.cancel(cut.id()).await.unwrap();
    let next = coder.send(Message::new("ls | wc -l; git status --porcelain").after(&cut)).await;
    assert!(next.answer() == "31" && next.artifact("patch").is_none(), "{next:?}");
}

#[tokio::test]
async fn a_later_checkout_that_is_cut_is_never_read_as_a_change() {
    let repo = Repo::local("for n in $(seq 30); do echo $n > file-$n; done").await;
    let mut gateway = gateway_with_a_trap().await;
    let (coder, other) = (gateway.agent("coder"), gateway.agent("other"));
    let first = coder.send(repo.message("echo unfinished > draft; exit 1")).await;
    other.send(Message::new("echo 1 > other").after(&first)).await.answer();
    repo.on_branch("git checkout -q $B; touch trap; git add -A; git commit -qm Trap; git checkout -q main")
        .await;
    let cut = coder.start(Message::new("true").after(&first)).await;
    until_sprung(&gateway, "coder").await;
    gateway.kill().await;
    gateway.serve().await;
    coder.settled(cut.id()).await;
    coder.send(Message::new("echo 1 > mine").after(&first)).await.answer();
    assert_eq!(repo.on_branch("git diff --name-only $B^ $B | xargs").await, "draft mine");
}

async fn hook_of(repo: &Repo) -> PathBuf {
    let read = async || {
        std::fs::read_to_string(repo.folder.join(".git/pushing")).ok().filter(|it| it.ends_with('\n'))
    };
    Path::new("/proc").join(eventually("a push", read).await.trim())
}

#[tokio::test]
async fn no_git_outlives_the_gateway_and_the_push_arrives_once() {
    let (repo, gate) = (Repo::local("echo 0 > a").await, Gate::closed());
    repo.hold_pushes(&gate).await;
    let mut gateway = Gateway::start(&shell("coder")).await;
    let coder = gateway.agent("coder");
    let task = coder.start(repo.message("echo 1 > a")).await;
    let hook = hook_of(&repo).await;
    gateway.kill().await;
    until("git's children to end", async || {
        std::fs::read(hook.join("cmdline")).unwrap_or_default().is_empty()
    })
    .await;
    assert_eq!(repo.sh("git branch --list 'hopgate/*'").await, "");
    gate.open();
    gateway.serve().await;
    coder.reaches(task.id(), "completed").await;
    let audit = eventually("the audit", async || {
        let audit = gateway.cli(&["audit", "export"]).await.ok();
        audit.lines().find(|line| line.contains("\"kind\":\"push\"")).map(str::to_owned)
    });
    assert!(audit.await.replace('\\', "").contains("\"error\":null"));
    assert_eq!(repo.on_branch("git show $B:a").await, "1");
}

#[tokio::test]
async fn a_push_whose_answer_is_lost_is_read_from_the_ref() {
    let repo = Repo::local("echo 0 > a").await;
    let mut gateway = Gateway::stopped();
    let lossy = r#"PATH=/usr/local/bin:/usr/bin:/bin; case "$*" in *" push "*) git "$@" >/dev/null; exit 128;; esac; exec git "$@""#;
    gateway.put_on_path("git", &fake_cli("git", lossy)).configure(&shell("coder")).serve().await;
    let task = gateway.agent("coder").send(repo.message("echo 1 > a")).await;
    assert!(task.status_text().starts_with("Pushed "), "{task:?}");
}

#[tokio::test]
async fn a_canceled_tasks_commit_does_not_leave_with_the_next_task() {
    let (repo, gateway) =
        (Repo::local("echo 0 > a").await, Gateway::start(&(shell("coder") + &shell("other"))).await);
    let (coder, other, gate) = (gateway.agent("coder"), gateway.agent("other"), Gate::closed());
    let held = coder.send(repo.message("echo ci > Jenkinsfile")).await;
    // This turn starts on the commit that is then canceled.
    let next = other.start(Message::new(&format!("ls; echo 1 > b; {}", gate.wait())).after(&held)).await;
    other.has_said(next.id(), "Jenkinsfile").await;
    let canceled = coder.cancel(held.id()).await.unwrap();
    assert!(canceled.status_text().contains("nothing of it is pushed"), "{canceled:?}");
    gate.open();
    other.reaches(next.id(), "completed").await;
    assert_eq!(coder.send(Message::new("ls | xargs; echo 1 > c").after(&held)).await.answer(), "a b");
    assert_eq!(repo.on_branch("git log --format= --name-only main..$B | xargs").await, "c b");
}

#[tokio::test]
async fn a_cancel_that_comes_too_late_says_what_was_pushed() {
    let (repo, gate) = (Repo::local("echo 0 > a").await, Gate::closed());
    repo.hold_pushes(&gate).await;
    let gateway = Gateway::start(&shell("coder")).await;
    let coder = gateway.agent("coder");
    let task = coder.start(repo.message("echo 1 > a")).await;
    hook_of(&repo).await;
    coder.cancel(task.id()).await.unwrap();
    let canceled = coder.reaches(task.id(), "canceled").await;
    assert!(canceled.status_text().contains("may still arrive"), "{canceled:?}");
    gate.open();
    until("the outcome", async || coder.get(task.id()).await.status_text().contains("too late. Pushed"))
        .await;
    assert_eq!(repo.on_branch("git show $B:a").await, "1");
}
