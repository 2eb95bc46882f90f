//! Receipts: what one says, where it is found, and who can verify it.

use std::path::PathBuf;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{contest::entrant, open_approval, repo::Repo, the_pull_request};
use crate::support::*;

async fn save_keys(gateway: &Gateway) -> PathBuf {
    let keys = http().get(format!("{}/.well-known/jwks.json", gateway.url)).send().await.unwrap();
    gateway.write("jwks.json", keys.bytes().await.unwrap())
}

async fn verify(gateway: &Gateway, receipt: &[u8], flags: &[&str]) -> Output {
    gateway.write("receipt.json", receipt);
    gateway.cli(&[&["receipt", "verify", "receipt.json", "--keys", "jwks.json"], flags].concat()).await
}

/// What a good receipt of this running gateway says.
pub async fn statement(gateway: &Gateway, receipt: &[u8]) -> Value {
    save_keys(gateway).await;
    verify(gateway, receipt, &["--json"]).await.json()
}

/// Waits for the receipt of a pull request's head, and downloads it.
pub async fn attached(forge: &Forge, pull: &Value) -> Vec<u8> {
    let thread = forge.issue(&forge.repo, pull["number"].as_u64().unwrap());
    let short = pull["head"]["sha"].as_str().unwrap().get(..10).unwrap();
    let url = eventually("the receipt on the pull request", async || {
        let comments = thread.comments_with("gateway", short).await;
        let mut files = comments.iter().flat_map(|comment| comment.json["assets"].as_array().unwrap());
        Some(files.find(|file| file["name"] == "receipt.json")?["browser_download_url"].as_str()?.to_owned())
    });
    http().get(url.await).send().await.unwrap().bytes().await.unwrap().to_vec()
}

fn artifact(task: &Task) -> Vec<u8> {
    let part = &task.artifact("receipt").unwrap_or_else(|| panic!("no receipt in {task:?}"))["parts"][0];
    STANDARD.decode(part["raw"].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn a_receipt_says_what_was_checked_and_verifies_offline_until_one_byte_is_altered() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async || "ok")).into_future());
    let config = format!("{}model = \"m-1\"\nallow_hosts = [{site:?}]\n", shell("sh"));
    let World { mut gateway, forge } = World::start(&config).await;
    let repo = Repo::of(&forge, &forge.repo).await;
    let file = "[environment]\nsetup = \"true\"\n[check]\ncommand = \"test -e grüße\"\nretries = 0\n";
    repo.push("main", "Check", &format!("printf '{file}' > .hopgate.toml")).await;

    // A CI file makes the push wait for a person. The files in /output would pass for the receipt.
    let work = format!(
        "curl -fsS --noproxy '' {site}; touch grüße Jenkinsfile; echo '{{}}' | tee /output/receipt > /output/receipt.data.json"
    );
    let sh = gateway.agent("sh");
    sh.start(Message::new(&work).meta("repo", &*forge.repo)).await;
    let (task, approval) = open_approval(&gateway, "sh").await;
    gateway.cli(&["approvals", "approve", &approval]).await.ok();
    let task = sh.reaches(task.id(), "completed").await;
    let (receipt, pull) = (artifact(&task), the_pull_request(&forge).await);
    assert_eq!(attached(&forge, &pull).await, receipt);
    assert_eq!(
        task.0["artifacts"].as_array().unwrap().iter().filter(|it| it["name"] == "receipt").count(),
        1
    );

    let said = statement(&gateway, &receipt).await;
    let (commit, facts) = (pull["head"]["sha"].as_str().unwrap(), &said["predicate"]);
    let tree = repo.look(&format!("git rev-parse {commit}^{{tree}}")).await;
    assert_eq!(said["_type"], "https://in-toto.io/Statement/v1");
    assert_eq!(
        said["subject"],
        json!([{ "name": forge.repo, "digest": { "gitCommit": commit, "gitTree": tree } }])
    );
    assert_eq!([&facts["check"]["command"], &facts["check"]["head"]], ["test -e grüße", "passed"]);
    assert_eq!(facts["agents"], json!([{ "name": "sh", "model": "m-1", "task": task.id(), "turns": 1 }]));
    assert_eq!(facts["hosts"], json!([site]));
    let given = &facts["approvals"][0];
    assert_eq!([&given["id"], &given["action"], &given["answer"]], [&*approval, "push", "approved"]);
    let key = facts["environment"]["key"].as_str().unwrap();
    assert!(gateway.cli(&["env", "list", "--json"]).await.ok().contains(key), "{key}");
    let audit = gateway.cli(&["audit", "export"]).await.ok();
    let mut entries = audit.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let head = &facts["audit"];
    assert!(
        entries.any(|it| ["thread", "seq", "hash"].iter().all(|field| it[field] == head[field])),
        "{head}"
    );

    // The next push has its own receipt, and a failed check is signed as that.
    let red = sh.send(Message::new("rm grüße").after(&task)).await;
    let moved = eventually("the new head", async || {
        Some(the_pull_request(&forge).await).filter(|now| now["head"]["sha"] != commit)
    });
    assert_eq!(attached(&forge, &moved.await).await, artifact(&red));
    assert_eq!(statement(&gateway, &artifact(&red)).await["predicate"]["check"]["head"], "failed");

    gateway.stop().await;
    let independent = async |receipt: &[u8]| {
        let mut python = tools::script("tests/changes/verify_dsse.py", "python-dsse");
        Output::of(
            python.arg(gateway.write("receipt.json", receipt)).arg(gateway.folder.join("jwks.json")),
            "",
        )
        .await
    };
    assert_eq!(independent(&receipt).await.json(), said);
    verify(&gateway, &receipt, &["--commit", commit])
        .await
        .ends(0, &[commit, "sh (m-1)", "push approved by"]);
    verify(&gateway, &artifact(&red), &["--commit", commit]).await.ends(1, &["and not about"]);

    // In the payload's type, the payload, the key's id and the signature.
    for at in [20, receipt.len() / 2, receipt.len() - 130, receipt.len() - 20] {
        let mut altered = receipt.clone();
        altered[at] = if altered[at] == b'A' { b'B' } else { b'A' };
        assert_eq!(verify(&gateway, &altered, &[]).await.ends(1, &["is refused"]).stdout, "");
        assert_eq!(independent(&altered).await.code, 1);
    }
    let other = Gateway::start("").await;
    save_keys(&other).await;
    verify(&other, &receipt, &[]).await.ends(1, &["none of these keys"]);
    other.write("jwks.json", &receipt);
    verify(&other, &receipt, &[]).await.ends(1, &["cannot use jwks.json", "no P-256 key"]);
}

#[tokio::test]
async fn an_agent_that_takes_over_the_fix_of_a_failed_check_has_its_own_cost_in_the_receipt() {
    let time = format!("600.{}", unique());
    let first =
        entrant("first", &format!("time={time}; test -e bad && sleep $time || touch bad; echo Done."), 0.1);
    let gateway = Gateway::start(&(first + &entrant("second", "mv bad good; echo Fixed.", 0.25))).await;
    let repo = Repo::local("printf '[check]\\ncommand = \"test ! -e bad\"\\n' >.hopgate.toml").await;
    let task = gateway.agent("first").start(repo.message("Work")).await;
    until("the fix", async || tools::is_running(&format!("sleep {time}"))).await;
    gateway.cli(&["tasks", "handoff", task.id(), "second"]).await.ok();

    let task = gateway.agent("first").reaches(task.id(), "completed").await;
    let facts = &statement(&gateway, &artifact(&task)).await["predicate"];
    let (cost, by_agent) = (&facts["cost"], &facts["cost"]["byAgent"]);
    assert_eq!(facts["check"]["head"], "passed");
    assert_eq!(
        [&by_agent["first"]["costUsd"], &by_agent["second"]["costUsd"], &cost["costUsd"]],
        [0.1, 0.25, 0.35]
    );
    assert_eq!(repo.on_branch("git log --format=%an main..$B").await, "second\nfirst");
}
