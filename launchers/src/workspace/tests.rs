//! Mirror, branch and checkout together, on real git and real bubblewrap.

use std::{path::Path, process::Command};

use super::*;
use crate::Sandbox;

struct Thread {
    folder: tempfile::TempDir,
    remote: Remote,
    mirror: Mirror,
    branch: Branch,
}

fn shell(folder: &Path, script: &str) -> String {
    let mut sh = Command::new("sh");
    sh.args(["-ec", script])
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .envs(author().variables());
    let output = sh.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    git::trimmed(&output.stdout)
}

fn author() -> Author {
    Author::new("coder", "coder@example.com")
}

impl Thread {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let seed = "git init -qb main origin; cd origin; seq 50 > a; echo b > b; mkdir d; echo c > d/c; git add .; git commit -qm first";
        shell(folder.path(), seed);
        let remote = Remote::new(folder.path().join("origin").to_string_lossy(), None);
        let (mirror, branch) =
            (Mirror::at(folder.path().join("mirror")), Branch::at(folder.path().join("branch")));
        mirror.fetch(&remote, None).await.unwrap();
        assert_eq!(mirror.default_branch(&remote).await.unwrap(), "main");
        branch.start(&mirror, &mirror.resolve("main").await.unwrap().unwrap(), "main").await.unwrap();
        Self { folder, remote, mirror, branch }
    }

    fn sh(&self, inside: &str, script: &str) -> String {
        shell(&self.folder.path().join(inside), script)
    }

    async fn checkout(&self, name: &str) -> Checkout {
        let checkout = Checkout::at(self.folder.path().join(name), Sandbox::On);
        assert!(checkout.update(&self.branch).await.unwrap());
        checkout
    }

    async fn land(&self, key: &str, checkout: &Checkout) -> Landed {
        let change = checkout.change().await.unwrap().0.unwrap();
        let landed = self.branch.land(key, change, &author(), "Change").await.unwrap();
        checkout.reset(&self.branch).await.unwrap();
        landed
    }
}

#[tokio::test]
async fn a_patch_carries_binary_files_renames_and_modes() {
    let thread = Thread::start().await;
    let checkout = thread.checkout("one").await;
    assert!(checkout.change().await.unwrap().0.is_none());
    thread.sh("one", r"mv a 'ä b'; chmod +x b; printf '\0\377' > blob");
    let landed = thread.land("task", &checkout).await;
    assert_eq!(thread.branch.landed("task").await.unwrap().as_ref(), Some(&landed));

    let patch = thread.branch.patch(&format!("{}^", landed.commit), &landed.commit).await.unwrap();
    assert!(String::from_utf8_lossy(&patch).contains("rename from a"));
    std::fs::write(thread.folder.path().join("patch"), patch).unwrap();
    assert_eq!(
        thread.sh("origin", "git apply --index ../patch; git write-tree"),
        thread.sh("one", "git write-tree")
    );
}

#[tokio::test]
async fn side_by_side_changes_merge_and_a_conflict_goes_aside() {
    let thread = Thread::start().await;
    let (one, two, three) =
        (thread.checkout("one").await, thread.checkout("two").await, thread.checkout("three").await);
    thread.sh(".", "sed -i 1s/.*/one/ one/a; sed -i 50s/.*/two/ two/a; sed -i 1s/.*/three/ three/a");
    thread.land("1", &one).await;
    let second = thread.land("2", &two).await;
    assert!(!second.aside && thread.land("3", &three).await.aside);
    assert_eq!(thread.branch.head().await.unwrap(), second.commit);
    assert_eq!(thread.sh("three", "sed -n '1p;$p' a"), "one\ntwo");
}

#[tokio::test]
async fn files_that_an_unfinished_turn_left_are_never_overwritten() {
    let thread = Thread::start().await;
    let (one, two) = (thread.checkout("one").await, thread.checkout("two").await);
    thread.sh(".", "echo one > one/b; echo unfinished > two/b");
    thread.land("1", &one).await;
    assert!(!two.update(&thread.branch).await.unwrap());
    assert_eq!(thread.sh("two", "cat b"), "unfinished");
}

#[tokio::test]
async fn what_a_person_pushes_is_taken_up_and_never_pushed_over() {
    let thread = Thread::start().await;
    let checkout = thread.checkout("one").await;
    thread.sh("one", "echo 1 > first");
    let first = thread.land("1", &checkout).await.commit;
    thread.branch.publish(&thread.remote, &first, "work").await.unwrap();
    thread.sh(
        "origin",
        "git switch -q work; echo p > person; git add .; git commit -qm person; git switch -q main",
    );
    thread.sh("one", "echo 2 > second");
    let second = thread.land("2", &checkout).await.commit;
    assert_eq!(thread.branch.unpublished_paths(&second).await.unwrap(), ["second"]);
    assert!(matches!(thread.branch.publish(&thread.remote, &second, "work").await, Err(GitError::Moved)));

    thread.mirror.fetch(&thread.remote, None).await.unwrap();
    assert_eq!(
        thread.branch.follow(&thread.mirror, Some("refs/heads/work"), &author()).await.unwrap(),
        Followed::Yes
    );
    thread.branch.publish(&thread.remote, &thread.branch.head().await.unwrap(), "work").await.unwrap();
    assert_eq!(thread.sh("origin", "git show work:first work:person work:second"), "1\np\n2");
}

#[tokio::test]
async fn links_stay_links_and_nested_repositories_stay_out() {
    let thread = Thread::start().await;
    let checkout = thread.checkout("one").await;
    let trap = "mkdir ../outside; echo private > ../outside/c; rm -r d; ln -s \"$PWD/../outside\" d; \
                git init -q nested; git -C nested config core.fsmonitor \"touch $PWD/ran\"; echo x > nested/x; \
                echo '* filter=trap' > .gitattributes";
    thread.sh("one", trap);
    let (change, nested) = checkout.change().await.unwrap();
    assert_eq!(nested, ["nested"]);
    let commit = thread.branch.land("1", change.unwrap(), &author(), "Change").await.unwrap().commit;
    let listing = thread.sh("branch", &format!("git ls-tree -r --format='%(objectmode) %(path)' {commit}"));
    assert_eq!(listing, "100644 .gitattributes\n100644 a\n100644 b\n120000 d");
    assert!(!thread.folder.path().join("one/ran").exists());
}
