//! Submodules, LFS files, signatures, and local repositories of every kind.

use serde_json::json;

use super::{repo::Repo, sh, the_pull_request};
use crate::support::*;

#[tokio::test]
async fn a_local_repository_may_be_shallow_partial_detached_a_worktree_or_a_subfolder() {
    let origin = Repo::local("mkdir sub; echo old > sub/a").await;
    origin.sh("git branch stale; echo new > sub/a; git commit -qam Second; git config uploadpack.allowFilter true").await;
    let gateway = Gateway::start(&shell("coder")).await;
    let (coder, url) = (gateway.agent("coder"), format!("file://{}", origin.folder.display()));
    for (make, named) in [
        (format!("git clone -q --depth 1 {url} it"), "it"),
        (format!("git clone -q --filter=blob:none {url} it"), "it"),
        (format!("git clone -q --filter=tree:0 --sparse {url} it"), "it"),
        (
            format!(
                "git clone -q {url} it; cd it; git checkout -q --detach; git commit -q --allow-empty -m Loose"
            ),
            "it",
        ),
        (format!("git clone -q {url} main; git -C main worktree add -q ../it -b topic"), "it"),
        (format!("git clone -q {url} it"), "it/sub/"),
    ] {
        let folder = tools::scratch("kinds");
        sh(&folder, &make).await;
        let repo = Repo { folder: folder.join(named) };
        let first = coder
            .send(
                repo.message("cat sub/a; git log -1 --format=%H; echo 1 > b; git add b; git commit -qm One"),
            )
            .await;
        assert_eq!(first.answer(), format!("new\n{}", repo.sh("git rev-parse HEAD").await), "{make}");
        coder.send(Message::new("echo 2 > sub/a").after(&first)).await.answer();
        assert_eq!(
            repo.on_branch("git rev-list --count HEAD..$B; git show $B:b $B:sub/a").await,
            "2\n1\n2",
            "{make}"
        );
    }
    let repo = Repo { folder: tools::scratch("kinds") };
    repo.sh("git init -q --object-format=sha256; git commit -q --allow-empty -m First").await;
    assert!(coder.send(repo.message("true")).await.status_text().contains("SHA-256"));
}

#[tokio::test]
async fn submodules_come_by_the_callers_rights_and_an_edit_there_is_reported() {
    let forge = Forge::start().await;
    let gears =
        forge.create_repo("gears", json!({ "auto_init": true, "readme": "Default", "private": true })).await;
    let (alice, inner) = (Repo::of(&forge, &forge.repo).await, Repo::of(&forge, &gears).await);
    inner.push("main", "Gear", "echo teeth > gear.c").await;
    let (pinned, name) = (inner.sh("git rev-parse HEAD").await, gears.trim_start_matches("acme/"));
    inner.push("main", "Newer", "echo more > gear.c").await;
    let mut add = "echo third_party/ > .gitignore".to_owned();
    for (path, url) in [
        ("third_party/gears", format!("../{name}.git")),
        ("audit", format!("{}/{}.git", forge.url, forge.audit_repo)),
        ("elsewhere", "https://git.example.com/acme/elsewhere.git".into()),
    ] {
        add += &format!(
            "; mkdir -p {path}; git update-index --add --cacheinfo 160000,{pinned},{path}
             git config -f .gitmodules submodule.{path}.path {path}; git config -f .gitmodules submodule.{path}.url {url}"
        );
    }
    alice.push("main", "Submodules", &add).await;
    let client =
        format!("\n[clients.ci]\ntoken = \"ci-token-0123456789abcdef\"\nrepos = [{:?}]\n", forge.repo);
    let gateway = Gateway::start(&(shell("coder") + &client + &forge.config())).await;
    let (coder, on_repo) =
        (gateway.agent("coder"), |text: &str| Message::new(text).meta("repo", &*forge.repo));

    let narrow = coder.with_token("ci-token-0123456789abcdef");
    assert_eq!(
        narrow.send(on_repo("find third_party audit elsewhere -type f; echo none")).await.answer(),
        "none"
    );

    let script = "cat third_party/gears/gear.c; find audit elsewhere -type f; git status --porcelain
        echo main > app.c; git add app.c; cd third_party/gears; echo edited > gear.c; git commit -qam Inner
        cd ../..; git commit -qam Outer";
    let task = coder.send(on_repo(script)).await;
    assert_eq!(task.answer(), "teeth");
    assert!(task.status_text().contains("`third_party/gears` was edited"), "{task:?}");
    assert!(task.artifact("submodules/third_party/gears.patch").unwrap().to_string().contains("+edited"));
    let head = the_pull_request(&forge).await["head"]["ref"].as_str().unwrap().to_owned();
    assert_eq!(alice.look(&format!("git diff --name-only main origin/{head}")).await, "app.c");

    let bump = "cd third_party/gears; cat gear.c; git checkout -q origin/main";
    assert_eq!(coder.send(Message::new(bump).after(&task)).await.answer(), "edited");
    let pin = alice.look(&format!("git rev-parse origin/{head}:third_party/gears")).await;
    assert_eq!(pin, inner.sh("git rev-parse HEAD").await);
    let clean =
        coder.send(Message::new("git status --porcelain; cat third_party/gears/gear.c").after(&task)).await;
    assert!(clean.answer() == "more" && clean.artifact("patch").is_none(), "{clean:?}");
}

#[tokio::test]
async fn a_strangers_pull_request_cannot_name_a_private_repository_as_a_submodule() {
    // What is public on another forge counts as private.
    let other = Host::start(On::GitLab).await;
    let config = shell("coder") + "[clients.forge]\nrepos = [\"*\"]\n" + &other.config();
    let World { gateway, forge } = World::start(&config).await;
    let (far, far_commit) = (format!("{}/{}.git", other.url, other.repo.path()), other.tip("main").await);
    let private =
        forge.create_repo("vault", json!({ "auto_init": true, "readme": "Default", "private": true })).await;
    let commit = Repo::of(&forge, &private).await.sh("git rev-parse HEAD").await;
    let add = format!(
        "mkdir vault; git update-index --add --cacheinfo 160000,{commit},vault
         git config -f .gitmodules submodule.vault.path vault; git config -f .gitmodules submodule.vault.url ../../{private}
         mkdir far; git update-index --add --cacheinfo 160000,{far_commit},far
         git config -f .gitmodules submodule.far.path far; git config -f .gitmodules submodule.far.url {far}"
    );
    Repo::of(&forge, &forge.repo).await.push("feature", "Vault", &add).await;
    let pull = json!({ "head": "feature", "base": "main", "title": "Look" });
    let pull = forge.api("carol", "POST", &format!("/repos/{}/pulls", forge.repo), pull).await;
    let strangers = forge.issue(&forge.repo, pull["number"].as_u64().unwrap());
    let read = call_tool("read_issue", json!({ "repo": other.repo, "number": 1 }));
    strangers.comment("alice", &format!("@coder echo files-$(find vault far -type f | wc -l); {read}")).await;
    let answer = strangers.hears("gateway", "files-0").await.body;
    assert!(answer.contains("is on another forge"), "{answer}");
    let own = Message::new("ls vault; ls far").meta("repo", &*forge.repo).meta("ref", "feature");
    assert_eq!(gateway.agent("coder").send(own).await.answer(), "README.md\nREADME.md");
}

fn with_git_lfs(script: &str) -> String {
    format!(
        "PATH={}:$PATH; git lfs install --local >/dev/null; {script}",
        tools::installed("git-lfs/bin").display()
    )
}

#[tokio::test]
async fn lfs_files_are_fetched_and_new_ones_are_pushed_as_lfs() {
    let World { gateway, forge } = World::start(&(shell("coder") + &shell("other"))).await;
    let alice = Repo::of(&forge, &forge.repo).await;
    let add =
        "git lfs track '*.bin' >/dev/null; seq 5000 > old.bin; git add -A; git commit -qm Large; git push -q";
    alice.sh(&with_git_lfs(add)).await;

    let script = "wc -l < old.bin; touch old.bin; git status --porcelain
        seq 6000 > first.bin; git add -A; git commit -qm First; seq 7000 > 'sécond one.bin'";
    let task = gateway.agent("coder").send(Message::new(script).meta("repo", &*forge.repo)).await;
    assert_eq!(task.answer(), "5000");
    let seen = gateway.agent("other").send(Message::new("cat *.bin | wc -l").after(&task)).await;
    assert!(seen.answer() == "18000" && seen.artifact("patch").is_none(), "{seen:?}");

    let head = the_pull_request(&forge).await["head"]["ref"].as_str().unwrap().to_owned();
    let look = format!("git fetch -q; git checkout -q {head}; git lfs ls-files | wc -l; cat *.bin | wc -l");
    assert_eq!(alice.sh(&with_git_lfs(&look)).await, "3\n18000");

    // Her clone serves as a local repository too.
    let local = gateway.agent("coder").send(alice.message("wc -l < first.bin; seq 9 > local.bin")).await;
    assert_eq!(local.answer(), "6000");
    let look = with_git_lfs("git checkout -q $B; git show HEAD:local.bin | head -c 7; wc -l < local.bin");
    assert_eq!(alice.on_branch(&look).await, "version9");
}

#[tokio::test]
async fn gitea_shows_signed_commits_as_verified() {
    let (forge, mut gateway) = (Forge::start().await, Gateway::stopped());
    let public = sh(&gateway.folder, "ssh-keygen -qt ed25519 -N '' -f signing; cat signing.pub").await;
    let key =
        forge.api("gateway", "POST", "/user/keys", json!({ "title": gateway.url, "key": public })).await;
    verify_key(&forge, &gateway, key["fingerprint"].as_str().unwrap()).await;
    // As an editor on Windows would leave it.
    sh(&gateway.folder, r"sed -i 's/$/\r/' signing").await;

    let signing = |file: &str| {
        format!("{}{}\n[git]\nsigning_key = {{ file = {file:?} }}\n", shell("claude"), forge.config())
    };
    let refused = gateway.configure(&signing("signing.pub")).cli(&["config", "check"]).await;
    assert!(refused.code != 0 && refused.stderr.contains("OpenSSH private key"), "{refused:?}");
    gateway.configure(&signing("signing")).serve().await;
    let claude = gateway.agent("claude");
    let script = "echo 1 > a; git add a; git commit -qm One; echo 2 > b";
    let task = claude.send(Message::new(script).meta("repo", &*forge.repo)).await;
    // Signed commits are still an agent's, which it may rewrite unasked.
    claude.send(Message::new("git commit -q --amend -m Two").after(&task)).await.answer();
    let head = the_pull_request(&forge).await["head"]["ref"].as_str().unwrap().to_owned();
    let commits = forge.get(&format!("/repos/{}/commits?sha={head}&limit=2", forge.repo)).await;
    for (commit, message) in commits.as_array().unwrap().iter().zip(["Two\n", "One\n"]) {
        assert_eq!(commit["commit"]["verification"]["verified"], true, "{commit}");
        assert_eq!(
            (&commit["commit"]["message"], &commit["commit"]["author"]["name"]),
            (&json!(message), &json!("claude"))
        );
    }
}

/// Proves to Gitea that the system account holds the key, which it offers only on its settings page.
async fn verify_key(forge: &Forge, gateway: &Gateway, fingerprint: &str) {
    let script = format!(
        r#"web() {{ curl -sS --noproxy '*' -b jar -c jar "$@"; }}; csrf() {{ awk '$6 == "_csrf" {{ print $7 }}' jar; }}
        web -o /dev/null {url}/user/login
        web -o /dev/null -d "_csrf=$(csrf)" -d user_name=gateway -d password={password} {url}/user/login
        web -G --data-urlencode 'verify_ssh={fingerprint}' {url}/user/settings/keys > page
        grep -Eo 'echo -n [^|]*' page | grep -Eo '[0-9a-f]{{64}}' | head -1 | tr -d '\n' | ssh-keygen -qY sign -n gitea -f signing > proof
        web -o /dev/null -d "_csrf=$(csrf)" -d type=verify_ssh -d title=none -d content=none \
            --data-urlencode 'fingerprint={fingerprint}' --data-urlencode signature@proof {url}/user/settings/keys"#,
        url = forge.url,
        password = forge.password(),
    );
    sh(&gateway.folder, &script).await;
}
