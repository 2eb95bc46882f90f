//! An agent's own git: its commits, merges and rebases, and what it may do to its `.git`.

use super::repo::Repo;
use crate::support::*;

async fn start(files: &str) -> (Repo, Gateway, Agent) {
    let gateway = Gateway::start(&(shell("coder") + &shell("other"))).await;
    let coder = gateway.agent("coder");
    (Repo::local(files).await, gateway, coder)
}

#[tokio::test]
async fn commits_keep_their_messages_and_order_and_the_rest_is_one_more() {
    let (repo, _gateway, coder) = start("echo 0 > a; echo '*.log' > .gitignore; echo x > old").await;
    let script = "
        echo 1 > a; git commit -qam 'Første' -m 'Fixes #7, with ghp_0123456789abcdefghij0123456789abcd'
        git checkout -qb topic; echo 2 > b; git add b; git commit -qm Second --author 'Alice <alice@example.com>'
        echo 3 > c; echo kept > forced.log; git add -f forced.log; rm old; mkdir old; echo y > old/y";
    let task = coder.send(repo.message(script)).await;
    task.answer();
    let log = repo.on_branch("git log --reverse --format='%an %cn %s' main..$B").await;
    assert_eq!(log, "coder coder Første\ncoder coder Second\ncoder coder Update c and 3 other files");
    assert_eq!(repo.on_branch("git log -1 --format=%b $B~2").await, "Fixes the issue #7, with [masked]");
    assert_eq!(
        repo.on_branch("git ls-tree -r --name-only $B | xargs").await,
        ".gitignore a b c forced.log old/y"
    );

    let look = "git status --porcelain; git branch --show-current; git rev-parse HEAD";
    let next = coder.send(Message::new(look).after(&task)).await;
    assert_eq!(next.answer(), format!("hopgate\n{}", repo.on_branch("git rev-parse $B").await));
}

#[tokio::test]
async fn an_agent_merges_and_rebases_onto_a_fresh_base() {
    let (repo, _gateway, coder) = start("echo 0 > a").await;
    let first = coder.send(repo.message("echo 1 > b; git add b; git commit -qm Mine")).await;
    repo.sh(
        "mkdir -p .gitea/workflows; echo ci > .gitea/workflows/ci.yml; git add -A; git commit -qm Theirs",
    )
    .await;
    coder
        .send(Message::new("git fetch -q && git merge -q origin/main -m Merged").after(&first))
        .await
        .answer();
    assert_eq!(
        repo.on_branch("git log -1 --format=%s $B; git rev-parse $B^2").await,
        format!("Merged\n{}", repo.sh("git rev-parse main").await)
    );

    coder.send(Message::new("git rebase -q origin/main").after(&first)).await.answer();
    assert_eq!(repo.on_branch("git log --format='%an %s' $B").await, "coder Mine\nalice Theirs\nalice First");
    coder.send(Message::new("echo 2 > c; git add c; git commit -qm Wrong").after(&first)).await.answer();
    coder.send(Message::new("git reset -q --hard HEAD^").after(&first)).await.answer();
    assert_eq!(repo.on_branch("git log -1 --format=%s $B").await, "Mine");
}

#[tokio::test]
async fn rewriting_a_persons_commit_asks() {
    let (repo, _gateway, coder) = start("echo 0 > a").await;
    let first = coder.send(repo.message("echo 1 > b")).await;
    repo.on_branch("git checkout -q $B; echo 2 > c; git add c; git commit -qm Hers; git checkout -q main")
        .await;
    let held = coder.send(Message::new("git commit -q --amend -m Reworded").after(&first)).await;
    assert!(held.outcome() == "approval" && held.status_text().contains("not an agent's"), "{held:?}");
    assert_eq!(repo.on_branch("git log -1 --format='%an %s' $B").await, "alice Hers");
    coder.send(Message::new("approve").with("taskId", held.id())).await.answer();
    assert_eq!(repo.on_branch("git log -1 --format='%an %s' $B").await, "coder Reworded");
}

#[tokio::test]
async fn a_ci_file_or_a_secret_counts_although_the_next_commit_removes_it() {
    let (repo, _gateway, coder) = start("echo 0 > a").await;
    let script = "mkdir -p .gitea/workflows; echo ghp_$(seq -s '' 10 30) > .gitea/workflows/ci.yml
        git add -A; git commit -qm Add; git rm -qr .gitea; git commit -qm Remove; echo 1 > a";
    let held = coder.send(repo.message(script)).await;
    assert_eq!(held.outcome(), "approval");
    assert!(["ci.yml", "a secret"].iter().all(|words| held.status_text().contains(words)), "{held:?}");
    assert_eq!(repo.sh("git branch --list 'hopgate/*'").await, "");
}

#[tokio::test]
async fn hooks_config_alternates_and_replace_refs_reach_nothing_outside() {
    let (repo, gateway, coder) = start("echo 0 > a").await;
    let outside = Repo::local("echo kept-outside > private").await;
    let (folder, foreign) = (outside.folder.display(), outside.sh("git rev-parse HEAD").await);
    let before = outside.sh("touch .git/x.lock; find . -type f | sort | xargs cksum").await;
    let traps = format!(
        "echo 1 > a; git commit -qam Real; git replace HEAD $(git commit-tree -m Replaced HEAD^^{{tree}})
         run='touch {folder}/ran /workspace/ran ran'; mkdir -p .git/hooks; echo '* filter=x diff=x' > .git/info/attributes
         for hook in pre-commit post-checkout reference-transaction post-index-change pre-push; do
           printf '#!/bin/sh\\n%s\\n' \"$run\" > .git/hooks/$hook; chmod +x .git/hooks/$hook; done
         for key in core.fsmonitor filter.x.clean filter.x.smudge filter.lfs.clean diff.x.command; do git config $key \"$run\"; done
         git config core.worktree {folder}; echo {folder}/.git/objects >> .git/objects/info/alternates
         echo 2 > b; (for file in $(find $(head -1 .git/objects/info/alternates) -type f); do echo >> $file; done) 2>/dev/null
         find .git -type f -links +1"
    );
    let first = coder.send(repo.message(&traps)).await;
    assert_eq!(first.answer(), "");
    assert_eq!(repo.on_branch("git log -1 --format=%s $B^; git ls-tree --name-only $B").await, "Real\na\nb");

    for (number, trap) in [
        format!("echo {folder}/.git/objects >> .git/objects/info/alternates; echo {foreign} > .git/refs/heads/hopgate"),
        format!("rm -r .git; ln -s {folder}/.git .git"),
        format!("rm -r .git; echo 'gitdir: {folder}/.git' > .git"),
        format!("for it in objects refs info config index; do rm -r .git/$it; ln -s {folder}/.git/$it .git/$it; done"),
        format!("echo {folder}/.git > .git/commondir; rm .git/HEAD .git/packed-refs; mkfifo .git/HEAD .git/packed-refs"),
        "rm -r .git".into(),
        "rm -r .git; git init -qb new; git add -A; git commit -qm Anew".into(),
    ]
    .iter()
    .enumerate()
    {
        let script = format!("git status --porcelain || echo broken; echo {number} > c; {trap}");
        assert_eq!(coder.send(Message::new(&script).after(&first)).await.answer(), "", "{trap}");
        assert_eq!(repo.on_branch("git ls-tree --name-only $B | xargs; git show $B:c").await, format!("a b c\n{number}"));
    }
    assert_eq!(outside.sh("find . -type f | sort | xargs cksum").await, before);
    let stores = format!(
        "for it in {}/mirrors/* {0}/threads/*/_branch.git; do git -C $it fsck --no-dangling; done",
        gateway.data_dir().display()
    );
    assert!(!repo.sh(&stores).await.contains("corrupt"));
}

#[tokio::test]
async fn what_git_cannot_take_is_named_and_the_rest_is_committed() {
    let (repo, _gateway, coder) = start("mkdir d; echo 0 > d/a; echo 0 > fifo").await;
    let script = "echo good > good.txt; mkdir closed; echo x > closed/x; chmod 0 closed d; echo x > unreadable; chmod 0 unreadable
        ln -s good.txt .gitmodules; echo x > 'git~1'; rm fifo; mkfifo fifo";
    let task = coder.send(repo.message(script)).await;
    task.answer();
    for name in ["`closed`", "`unreadable`", "`.gitmodules`", "`git~1`", "`fifo`"] {
        assert!(task.status_text().contains(name), "{name}: {task:?}");
    }
    assert_eq!(repo.on_branch("git diff --name-only main $B").await, "good.txt");

    let script = "rm .gitmodules; printf '[submodule \"x\"]\\npath = x\\nurl = -bad\\n' > .gitmodules; echo more > more.txt";
    let next = coder.send(Message::new(script).after(&task)).await;
    next.answer();
    assert!(next.status_text().contains("`.gitmodules`"), "{next:?}");
    assert_eq!(repo.on_branch("git show $B:more.txt; git ls-tree $B .gitmodules").await, "more");
}

#[tokio::test]
async fn only_what_the_turn_changed_is_committed() {
    let (repo, _gateway, coder) =
        start(r"printf 'a\r\nb\r\n' > setup.bat; printf 'a\r\nb\n' > mixed.bat; echo raw > old.bin").await;
    repo.sh(r"printf '*.bat text eol=crlf\n*.bin filter=lfs\n' > .gitattributes; git add .gitattributes; git commit -qm Later").await;
    let question = coder.send(repo.message("touch *; echo asked")).await;
    assert!(question.answer() == "asked" && question.artifact("patch").is_none(), "{question:?}");
    coder.send(Message::new("touch *; echo 1 > new").after(&question)).await.answer();
    assert_eq!(repo.on_branch("git diff --name-only main $B").await, "new");
}

#[tokio::test]
async fn a_look_at_another_commit_is_no_change() {
    let (repo, _gateway, coder) = start("echo 0 > a").await;
    repo.sh("echo 1 > a; git commit -qam Second").await;
    let first = coder.send(repo.message("git checkout -q HEAD^; cat a")).await;
    assert!(first.answer() == "0" && first.artifact("patch").is_none(), "{first:?}");
    let script = "cat a; echo 2 > b; git add b; git commit -qm Mine; git checkout -q HEAD~2";
    assert_eq!(coder.send(Message::new(script).after(&first)).await.answer(), "1");
    assert_eq!(repo.on_branch("git log --format=%s $B | xargs").await, "Mine Second First");
}

#[tokio::test]
async fn settings_that_the_sandbox_hides_are_not_committed_as_emptied() {
    let repo = Repo::local("mkdir conf; echo real > conf/a; echo real > settings.json").await;
    let hiding =
        shell("coder").replace("briefing = false", "briefing = false\nhide = [\"conf\", \"settings.json\"]");
    let gateway = Gateway::start(&hiding).await;
    let script = "cat settings.json; git status --porcelain; echo 1 > new; git add -A; git commit -qm All";
    let first = gateway.agent("coder").send(repo.message(script)).await;
    assert_eq!(first.answer(), "{}");
    gateway
        .agent("coder")
        .send(Message::new("echo 2 > new; git commit -qam Again").after(&first))
        .await
        .answer();
    assert_eq!(repo.on_branch("git diff --name-only main $B").await, "new");
}

#[tokio::test]
async fn an_unfinished_turns_commits_land_after_another_agents() {
    let (repo, gateway, coder) = start("echo 0 > a").await;
    let failed = coder.send(repo.message("echo 1 > b; git add b; git commit -qm Early; exit 1")).await;
    gateway
        .agent("other")
        .send(Message::new("echo 1 > c; git add c; git commit -qm Other").after(&failed))
        .await
        .answer();
    coder.send(Message::new("echo 2 > b; git commit -qam Late").after(&failed)).await.answer();
    assert_eq!(repo.on_branch("git log --reverse --format=%s main..$B | xargs").await, "Other Early Late");
}

#[tokio::test]
async fn a_checkout_of_the_last_release_keeps_its_files_and_loses_its_hard_links() {
    let (repo, gateway, coder) = start("echo 0 > a").await;
    let first = coder.send(repo.message("true")).await;
    // As that release made it: a local clone of the thread's branch, and nothing beside it.
    let make = "cd threads/*/coder; rm -r workspace workspace.gateway; git clone -q --local ../_branch.git workspace
        cd workspace; git checkout -qB hopgate origin/main; echo unfinished > draft; find .git -type f -links +1";
    assert_ne!(super::sh(&gateway.data_dir(), make).await, "");
    let next = coder.send(Message::new("cat draft; find .git -type f -links +1").after(&first)).await;
    assert_eq!(next.answer(), "unfinished");
    assert_eq!(repo.on_branch("git diff --name-only main $B").await, "draft");
}
