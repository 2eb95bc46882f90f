//! Checkouts, commits and patches, on a local repository.

use std::path::PathBuf;

use super::sh;
use crate::support::*;

async fn repository() -> (PathBuf, String) {
    let folder = tools::scratch("repository");
    sh(&folder, "git init -qb main; seq 50 > numbers; echo old > tool; git add .; git commit -qm First")
        .await;
    let name = folder.to_str().unwrap().to_owned();
    (folder, name)
}

#[tokio::test]
async fn a_change_is_committed_in_the_agents_name_and_its_patch_applies() {
    let ((folder, repo), gateway) = (repository().await, Gateway::start(&shell("coder")).await);
    let script = "# Fixes #7\nmv numbers counted; chmod +x tool; printf '\\0\\377' > blob";
    let task = gateway.agent("coder").send(Message::new(script).meta("repo", &*repo)).await;
    task.answer();

    let branch = sh(&folder, "git branch --list 'hopgate/*' --format='%(refname:short)'").await;
    assert!(task.status_text().contains(&branch), "{task:?}");
    let commit = sh(&folder, &format!("git log -1 --format='%an %s' {branch}")).await;
    assert!(commit.starts_with("coder ") && !commit.contains("Fixes #7"), "{commit}");
    assert_eq!(sh(&folder, "git status --porcelain; git log --format=%s main").await, "First");

    let patch = task.artifact("patch").unwrap()["parts"][0]["text"].as_str().unwrap();
    std::fs::write(folder.join(".git/patch"), patch).unwrap();
    let trees = sh(
        &folder,
        &format!("git apply --index .git/patch; git write-tree; git rev-parse {branch}^{{tree}}"),
    )
    .await;
    let (applied, pushed) = trees.split_once('\n').unwrap();
    assert_eq!(applied, pushed);
}

#[tokio::test]
async fn the_next_agent_sees_a_change_and_another_thread_does_not() {
    let ((_folder, repo), gateway) =
        (repository().await, Gateway::start(&(shell("one") + &shell("two"))).await);
    let first = gateway.agent("one").send(Message::new("echo new > tool").meta("repo", &*repo)).await;
    let look = "cat tool; git log -1 --format=%an";
    let second = gateway.agent("two").send(Message::new(look).after(&first)).await;
    assert_eq!(second.answer(), "new\none");
    assert!(second.artifact("patch").is_none());
    assert_eq!(
        gateway.agent("two").send(Message::new("cat tool").meta("repo", &*repo)).await.answer(),
        "old"
    );
}

#[tokio::test]
async fn of_two_conflicting_changes_the_later_goes_to_a_side_branch() {
    let ((folder, repo), gate) = (repository().await, Gate::closed());
    let gateway = Gateway::start(
        &(shell("quick") + &scripted("slow", &format!("echo slow > tool; echo begun; {}", gate.wait()))),
    )
    .await;
    let slow = gateway.agent("slow").start(Message::new("go").meta("repo", &*repo)).await;
    gateway.agent("slow").has_said(slow.id(), "begun").await;
    gateway.agent("quick").send(Message::new("echo quick > tool").after(&slow)).await.answer();
    gate.open();

    let slow = gateway.agent("slow").reaches(slow.id(), "completed").await;
    assert!(slow.status_text().contains("side branch"), "{slow:?}");
    let tools =
        sh(&folder, "for branch in $(git branch --list 'hopgate/*'); do git show $branch:tool; done").await;
    assert_eq!(tools, "quick\nslow");
}

#[tokio::test]
async fn a_failed_turns_files_are_kept_and_not_committed() {
    let ((folder, repo), gateway) = (repository().await, Gateway::start(&shell("coder")).await);
    let coder = gateway.agent("coder");
    let failed = coder.send(Message::new("echo half > draft; exit 1").meta("repo", &*repo)).await;
    assert_eq!(failed.outcome(), "error");
    assert_eq!(sh(&folder, "git branch --list 'hopgate/*'").await, "");
    let next = coder.send(Message::new("cat draft").after(&failed)).await;
    assert_eq!(next.answer(), "half");
    assert!(next.artifact("patch").is_some());
}

#[tokio::test]
async fn links_nested_repositories_and_git_settings_reach_nothing_outside() {
    let ((folder, repo), gateway) = (repository().await, Gateway::start(&shell("coder")).await);
    let outside = tools::scratch("outside");
    std::fs::write(outside.join("private"), "kept-outside").unwrap();
    let outside = outside.display();
    let script = format!(
        "ln -s {outside} folder; ln -s {outside}/private file; ln -s {outside}/private /output/leak
         git init -q nested; git -C nested config core.fsmonitor 'touch {outside}/ran'; echo x > nested/x
         mkdir other; echo 'gitdir: {repo}/.git' > other/.git; echo y > other/y
         echo '* filter=trap diff=trap' > .gitattributes
         printf '[filter \"trap\"]\\nclean = touch {outside}/ran' | tee .gitconfig ~/.gitconfig >> .git/config || true"
    );
    let task = gateway.agent("coder").send(Message::new(&script).meta("repo", &*repo)).await;
    task.answer();
    assert!(task.status_text().contains("nested"), "{task:?}");
    assert!(!task.0.to_string().contains("kept-outside") && task.artifact("leak").is_none());
    let pushed = sh(&folder, &format!("git log -p --all; ls {outside}")).await;
    assert!(pushed.contains("new file mode 120000") && !pushed.contains("kept-outside"), "{pushed}");
    assert!(pushed.ends_with("\nprivate"), "{pushed}");
}

#[tokio::test]
async fn a_thread_starts_at_its_ref_and_a_wrong_one_is_named() {
    let ((folder, repo), gateway) = (repository().await, Gateway::start(&shell("coder")).await);
    sh(&folder, "git tag v1; echo newer > tool; git commit -qam Second").await;
    let coder = gateway.agent("coder");
    let from = |name: &str| Message::new("cat tool").meta("repo", &*repo).meta("ref", name);
    assert_eq!(coder.send(from("v1")).await.answer(), "old");
    assert!(coder.send(from("v2")).await.status_text().contains("no branch, tag or commit `v2`"));
    assert_eq!(coder.try_send(from("--upload-pack=x")).await.unwrap_err().code, -32602);
}

#[tokio::test]
async fn only_the_admin_may_name_a_local_repository() {
    let client = "\n[clients.ci]\ntoken = \"ci-token-0123456789abcdef\"\nrepos = [\"*\"]\n";
    let ((_folder, repo), gateway) = (repository().await, Gateway::start(&(shell("coder") + client)).await);
    let ci = gateway.agent("coder").with_token("ci-token-0123456789abcdef");
    assert_eq!(ci.try_send(Message::new("cat tool").meta("repo", &*repo)).await.unwrap_err().status, 403);
}
