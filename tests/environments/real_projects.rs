//! From a mention to a pull request in three real projects, whose dependencies come from a private registry.
//!
//! `scripts/sample_projects.py` says which projects they are.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

use super::package_registry::PackageRegistry;
use crate::support::*;

struct Project {
    /// Its name in `.tools` and in the registry.
    part: &'static str,
    default_for: &'static str,
    setup: &'static str,
    lock_file: &'static str,
    /// Adds a test to `changed`, and runs all tests.
    work: &'static str,
    changed: &'static str,
    /// What the test runner prints when the project's own tests and the new one pass.
    passed: &'static str,
    /// A file that set-up installs.
    installed: &'static str,
}

async fn sh(script: &str) -> Output {
    let mut shell = tools::command("sh");
    shell
        .args(["-ec", script])
        .current_dir(tools::scratch("shell"))
        .env("PATH", format!("{}:/usr/bin:/bin", tools::path()));
    Output::of(&mut shell, "").await
}

async fn a_mention_ends_in_a_tested_pull_request(project: Project) {
    let Project { part, default_for, setup, lock_file, work, changed, passed, installed } = project;
    let (model, registry, forge) =
        (Model::start().await, PackageRegistry::start("https").await, Forge::start().await);
    let source = tools::installed(&format!("sample-{part}/project"));
    let remote = forge.url.replace("//", &format!("//alice:{}@", forge.token("alice")));
    let import = format!(
        "cp -R {source:?}/. .; cat >.hopgate.toml <<'END'\n[environment]\nsetup = '''{setup}'''\nEND\n\
         git init -q; git add -Af; git -c user.name=alice -c user.email=alice@example.com commit -qm Import\n\
         git push -qf {remote}/{}.git HEAD:refs/heads/main",
        forge.repo
    );
    sh(&import).await.ok();

    let mut gateway = registry.gateway();
    let config = format!(
        "{}{}{}default_for = {default_for:?}\n[environments]\nread_paths = {:?}\n{}",
        model.agent("claude"),
        forge_token("claude"),
        registry.config(part),
        PackageRegistry::toolchains(),
        forge.config(),
    );
    gateway.configure(&config).serve().await;
    forge.connect(&gateway).await;

    // What a sandbox holds outside the data folder is copied into it, to be searched below.
    let look_around =
        "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /.hopgate/registries/* /.cargo/* >~/seen 2>/dev/null";
    model.on("add a test", &format!("RUN {look_around}; {work} 2>&1 | tail -n 8")).await;
    let issue = forge.open_issue("alice", "One more test", "@claude please add a test").await;
    issue.hears("claude", passed).await;

    let pulls = format!("/repos/{}/pulls", forge.repo);
    let pull = eventually("a pull request", async || forge.get(&pulls).await.get(0).cloned()).await;
    let files = forge.get(&format!("{pulls}/{}/files", pull["number"])).await;
    assert_eq!(Vec::from_iter(files.as_array().unwrap().iter().map(|file| &file["filename"])), [changed]);
    assert!(registry.log().contains(" 200\n"));

    let data = gateway.data_dir();
    assert!(
        !sh(&format!("find {data:?} -name '{installed}' -not -path '*/threads/*'")).await.ok().is_empty()
    );
    sh(&format!("grep -qa SSL_CERT_FILE=/.hopgate {data:?}/threads/*/claude/home/seen")).await.ok();
    // The lock file is as its authors wrote it, so it names neither the gateway nor the mirror.
    sh(&format!("cmp {data:?}/threads/*/claude/workspace/{lock_file} {source:?}/{lock_file}")).await.ok();
    let token = PackageRegistry::TOKEN;
    for secret in [token.to_owned(), STANDARD_NO_PAD.encode(format!("__token__:{token}"))] {
        let found = sh(&format!("grep -rlaF '{secret}' {data:?} {:?}/gateway.log", gateway.folder)).await;
        assert_eq!(found.stdout, "");
        assert!(model.requests().iter().all(|request| !request.body.to_string().contains(&secret)));
    }
}

#[tokio::test]
async fn on_npm() {
    a_mention_ends_in_a_tested_pull_request(Project {
        part: "npm",
        default_for: "npm",
        setup: "npm ci",
        lock_file: "package-lock.json",
        work: r#"echo 'require("tape")("lists", t => { t.ok(require("..")([1], [1])); t.end() })' >test/lists.js
                 npm install >/dev/null && npm test"#,
        changed: "test/lists.js",
        passed: "# pass  15",
        installed: "tape",
    })
    .await;
}

#[tokio::test]
async fn on_python() {
    a_mention_ends_in_a_tested_pull_request(Project {
        part: "python",
        default_for: "pip",
        setup: "python3 -m venv /env && pip install --no-compile -r requirements/tests.txt -e .",
        lock_file: "requirements/tests.txt",
        work: "echo 'import itsdangerous\ndef test_bytes(): assert itsdangerous.want_bytes(\"a\") == b\"a\"' >tests/test_bytes.py
               pytest -q",
        changed: "tests/test_bytes.py",
        passed: "298 passed",
        installed: "freezegun",
    })
    .await;
}

#[tokio::test]
async fn on_cargo() {
    a_mention_ends_in_a_tested_pull_request(Project {
        part: "cargo",
        default_for: "cargo",
        setup: "cargo build --locked",
        lock_file: "Cargo.lock",
        work: "echo '#[test] fn gcd_of_primes() { assert_eq!(gcd(7, 11), 1); }' >>src/lib.rs; cargo test -q --locked --lib",
        changed: "src/lib.rs",
        passed: "test result: ok.",
        installed: "num-traits-*.crate",
    })
    .await;
}
