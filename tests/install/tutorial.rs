//! `docs/tutorial.md`, followed block by block from the release archive to a checked pull request.
//!
//! A `sh` block is typed, a `text` block is what that must print, and a `markdown` block is written in a new issue.

use std::fs;

use regex::Regex;
use serde_json::json;

use super::reader::Reader;
use crate::support::*;

/// The reader's repository holds the sample project for npm, which has the fault that the page's issue names.
const REPO: &str = "alice/deep-is";
/// What the model has Claude Code run.
const FIX: &str = r#"sed -i '/else if (isNumberNaN(actual))/i\  } else if (actual instanceof RegExp && expected instanceof RegExp) {\n    return String(actual) === String(expected);\n' index.js
cat >test/regexp.js <<'END'
require('tape')('regular expressions', function (t) {
    t.ok(require('../')(/a/, /a/));
    t.notOk(require('../')(/a/, /b/));
    t.end();
});
END
echo 'Regular expressions are now compared by pattern and flags. I added test/regexp.js.'"#;

/// Each block's language and text, with the reader's values in place of the page's.
fn blocks(values: &[(&str, &str)]) -> Vec<(String, String)> {
    let mut page = fs::read_to_string(tools::project("docs/tutorial.md")).unwrap();
    for (example, value) in values {
        assert!(page.contains(example), "the page no longer has {example}");
        page = page.replace(example, value);
    }
    let fence = Regex::new("(?ms)^```(.*?)\n(.*?)\n```").unwrap();
    fence.captures_iter(&page).map(|block| (block[1].to_owned(), block[2].to_owned())).collect()
}

/// Matches output that has these lines in this order. `…` stands for anything.
fn output_like(lines: &str) -> Regex {
    let lines = lines.lines().map(|line| regex::escape(line).replace('…', ".*"));
    Regex::new(&format!("(?m)^{}$", Vec::from_iter(lines).join("$(?s:.*)^"))).unwrap()
}

async fn public_registry() -> Server {
    let folder = tools::scratch("registry");
    fs::write(folder.join("token"), "").unwrap();
    let mut command = tools::command(tools::installed("bin/python3"));
    command.arg(tools::project("tests/support/package_registry.py")).arg(folder).args(["--scheme", "http"]);
    Server::start(&mut command).await
}

/// Alice has the archive, a clone of her repository and a mirror for npm.
async fn alice(forge: &Forge, model: &Model, registry: &Server) -> Reader {
    let binary = std::env::var("HOPGATE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_hopgate").into());
    let (release, project) = (tools::project("scripts/release.sh"), tools::installed("sample-npm/project"));
    // Packed quickly, as a debug build is large.
    let prepare = format!("GZIP=-1 {release:?} . {binary:?}; cp -R {project:?} widgets");
    // A closed port of our own, so that the embedding model is not downloaded.
    let closed = format!("http://127.0.0.1:{}", free_port());
    let variables = [
        ("HOPGATE_FORGE_PASSWORD", forge.password()),
        ("ANTHROPIC_BASE_URL", &model.url),
        ("HF_ENDPOINT", &closed),
    ];
    let mut alice = Reader::arrive(&prepare, &variables).await;

    forge.api("alice", "POST", "/user/repos", json!({"name": "deep-is", "private": true})).await;
    let remote = forge.url.replace("//", &format!("//alice:{}@", forge.token("alice")));
    let import = format!(
        "echo registry={}/npm/ >.npmrc
        git config --global user.name alice; git config --global user.email alice@example.com
        (cd widgets; git init -qb main; git add -A; git commit -qm Import
        git remote add origin {remote}/{REPO}.git; git push -qu origin main)",
        registry.url
    );
    alice.runs(&import).await;
    alice
}

#[tokio::test]
async fn the_tutorial_ends_in_a_pull_request_whose_check_has_passed() {
    let (model, registry) = (Model::start().await, public_registry().await);
    let forge = Forge::with_repos(REPO.into(), String::new());
    let mut alice = alice(&forge, &model, &registry).await;

    let listen = format!("127.0.0.1:{}", free_port());
    let values = [
        ("127.0.0.1:8700", &*listen),
        ("https://git.example.com", &forge.url),
        ("--admin root", "--admin root-admin"),
        ("acme/widgets", REPO),
        ("YOUR-KEY", MODEL_KEY),
    ];
    let (mut blocks, mut output_start) = (blocks(&values), 0);
    let (_, stop) = blocks.pop().unwrap();
    for (language, text) in blocks {
        match language.as_str() {
            "sh" => output_start = alice.runs(&text).await,
            "text" => {
                let expected = output_like(&text);
                until(&text, async || expected.is_match(&alice.seen_since(output_start))).await;
            }
            "markdown" => {
                model.on(text.rsplit(". ").next().unwrap(), &format!("RUN {FIX}")).await;
                let issue = forge.open_issue("alice", "Tell regular expressions apart", &text).await;
                issue.hears("hopgate", "claude").await;
            }
            other => panic!("nobody knows what to do with a block of {other:?}"),
        }
    }

    let pull = forge.get(&format!("/repos/{REPO}/pulls/2")).await;
    let body = pull["body"].as_str().unwrap();
    assert!(body.contains("| The new tests on the base's code | failed | as they should |"), "{body}");
    let head = pull["head"]["sha"].as_str().unwrap();
    let status = eventually("the commit's status", async || {
        forge.get(&format!("/repos/{REPO}/commits/{head}/status")).await["statuses"].get(0).cloned()
    })
    .await;
    assert_eq!([&status["context"], &status["status"]], ["hopgate/check", "success"]);
    let files = forge.get(&format!("/repos/{REPO}/pulls/2/files")).await;
    let files = Vec::from_iter(files.as_array().unwrap().iter().map(|file| &file["filename"]));
    assert_eq!(files, ["index.js", "test/regexp.js"]);

    alice.runs(&format!("{stop}\nwait $!")).await;
}
