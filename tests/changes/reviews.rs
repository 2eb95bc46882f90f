//! Reviews that remember their findings, and `/hopgate apply`.

use serde_json::{Value, json};

use super::{
    open_approval,
    repo::{Repo, merge},
    the_pull_request,
};
use crate::support::*;

/// Says all that it was told, and then runs the request's last line.
fn critic() -> String {
    let script = "cat > ~/told; sed 's/^/| /' ~/told; eval \"$(tail -n 1 ~/told)\"; true";
    scripted("critic", script).replace("briefing = false", "briefing = true") + &forge_token("codex")
}

fn at(path: &str, line: i32, text: &str) -> Value {
    json!({"path": path, "line": line, "text": text})
}

fn suggest(path: &str, lines: [u32; 2], new: &str) -> Value {
    json!({"path": path, "start_line": lines[0], "line": lines[1], "text": format!("Use {new:?}."), "suggestion": new})
}

struct Scene {
    world: World,
    alice: Repo,
    pull: Issue,
}

impl Scene {
    /// Alice's pull request from the branch `work`, with what `script` writes.
    async fn start(script: &str) -> Self {
        let world = World::start(&critic()).await;
        let alice = Repo::of(&world.forge, &world.forge.repo).await;
        alice.push("main", "Start", "seq 30 > old").await;
        alice.push("work", "Work", script).await;
        let pull = json!({"head": "work", "base": "main", "title": "Work"});
        let pull =
            world.forge.api("alice", "POST", &format!("/repos/{}/pulls", world.forge.repo), pull).await;
        let pull = world.forge.issue(&world.forge.repo, pull["number"].as_u64().unwrap());
        Self { world, alice, pull }
    }

    /// Pushes a change that adds `word`, and waits until the pull request shows it.
    async fn push(&self, script: &str, word: &str) {
        self.alice.push("work", "More", script).await;
        let diff = format!("/repos/{}/pulls/{}.diff", self.pull.repo, self.pull.number);
        until("the diff", async || self.world.forge.get(&diff).await.as_str().unwrap().contains(word)).await;
    }
}

/// Has the critic send its `nth` review, counted from 0. Gives its answer, the review's text and its line comments.
async fn review(
    world: &World,
    pull: &Issue,
    nth: usize,
    first: &str,
    mut arguments: Value,
) -> (String, String, Vec<String>) {
    (arguments["verdict"], arguments["text"]) = (json!("comment"), json!(format!("Round {nth}.")));
    pull.comment("alice", &format!("@critic {first} {}", call_tool("review", arguments))).await;
    let path = format!("/repos/{}/pulls/{}/reviews", pull.repo, pull.number);
    let posted = eventually("the review", async || {
        let reviews = world.forge.get(&path).await;
        reviews.as_array()?.iter().filter(|review| review["state"] == "COMMENT").nth(nth).cloned()
    });
    let (posted, critic) = (posted.await, world.gateway.agent("critic"));
    let answer = critic.settled(critic.tasks().await[0].id()).await.reply();
    let lines = world.forge.get(&format!("{path}/{}/comments", posted["id"])).await;
    let line =
        |line: &Value| format!("{}:{} {}", line["path"].as_str().unwrap(), line["position"], line["body"]);
    let mut lines = Vec::from_iter(lines.as_array().unwrap().iter().map(line));
    lines.sort();
    (answer, posted["body"].as_str().unwrap().into(), lines)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[tokio::test]
async fn a_second_review_knows_the_first_repeats_nothing_and_says_what_is_fixed() {
    let scene = Scene::start("printf 'leak\\nslow\\nrace\\ntypo\\n' > 新; sed -i 1s/1/one/ old").await;
    let Scene { world, pull, .. } = &scene;
    let comments = [
        at("新", 1, "This leaks."),
        at("./新", 2, "This is far too slow."),
        at("新", 3, "A race."),
        at("新", 4, "A typo."),
        at("old", 20, "Off the diff."),
        at("old", 31, "Past the end."),
        at("../nope", 0, "Nowhere."),
    ];
    let (answer, text, lines) = review(world, pull, 0, "", json!({"comments": comments})).await;
    assert_eq!(lines.len(), 4, "{lines:?}");
    let places =
        ["`old:20`** (not in the diff):\n\nOff the diff.", "(the file ends at line 30)", "(no such file)"];
    assert_has(&text, &places);
    assert_has(&answer, &["The comment on `old:31` (the file ends at line 30) is in the review's text"]);
    assert!(!answer.contains("You last reviewed") && !text.contains("Still open"), "{answer}{text}");

    scene.push("printf 'lock\\nnew\\nclosed\\nslow\\nrace\\ntyppo\\n' > 新", "typpo").await;
    let comments = [
        at("新", 4, "this is still far too slow"),
        at("新", 4, "And it overflows."),
        at("新", 2, "This is far too slow."),
        at("新", 6, "A typo."),
        at("old", 20, "Off the diff."),
    ];
    let (answer, text, lines) =
        review(world, pull, 1, "", json!({"comments": comments, "fixed": [3, 99]})).await;
    let (_, recalled) = answer.split_once("You last reviewed").unwrap();
    assert_has(
        recalled,
        &["> critic comments. Round 0.", "| -leak\n| +lock", "Finding 2, by critic", "> This leaks."],
    );
    assert!(!recalled.contains("+one"), "{recalled}");
    assert_has(recalled, &["Finding 2 is open already", "There is no open finding 99"]);
    assert_eq!(lines.len(), 2, "{lines:?}");
    assert_has(&lines[0], &["新:2 ", "too slow"]);
    assert_has(&lines[1], &["新:4 ", "overflows"]);
    let (fixed, open) = text.split_once("**Fixed**").unwrap().1.split_once("**Still open**").unwrap();
    assert_eq!(fixed.trim(), "- Finding 1, `新:1`: This leaks.\n- Finding 3, `新:5`: A race.");
    assert_has(open, &["Finding 2, `新:4`", "Finding 4, `新:6`", "Finding 5, `old:20`"]);
    assert!(!text.contains("not in the diff"), "{text}");

    // A push during the review: its lines are those that it was shown, and a fixed finding may be raised anew.
    let gate = Gate::closed();
    let wait = format!("echo waiting-$((1+1)); {};", gate.wait());
    let third = review(world, pull, 2, &wait, json!({"comments": [at("新", 5, "A race.")]}));
    let push = async {
        let critic = world.gateway.agent("critic");
        until("the third task", async || critic.tasks().await.len() == 3).await;
        critic.has_said(critic.tasks().await[0].id(), "waiting-2").await;
        scene.push("sed -i 1iheading 新", "heading").await;
        gate.open();
    };
    let ((answer, text, lines), ()) = tokio::join!(third, push);
    assert_has(&answer, &["No file has changed since that review"]);
    assert_has(&lines[0], &["新:6 ", "A race.", "Finding 10"]);
    assert!(!text.contains("**Fixed**"), "{text}");

    let path = format!("/repos/{}/pulls/{}/requested_reviewers", pull.repo, pull.number);
    world.forge.api("alice", "POST", &path, json!({"reviewers": ["codex"]})).await;
    let critic = world.gateway.agent("critic");
    until("the requested review", async || critic.tasks().await.len() == 4).await;
    let answer = critic.settled(critic.tasks().await[0].id()).await.reply();
    assert_has(
        answer.split_once("You last reviewed").unwrap().1,
        &["Round 2.", "+heading", "Finding 10, by"],
    );
}

#[tokio::test]
async fn apply_commits_the_suggestions_that_fit_once_and_takes_no_turn() {
    let files = "printf 'a\\r\\nb\\r\\nc\\r\\nd' > run; chmod +x run; printf 'f\\nsame\\ng\\nsame\\nh\\nend\\n' > twins";
    let scene = Scene::start(files).await;
    let Scene { world, alice, pull } = &scene;
    pull.comment("alice", "/hopgate apply").await;
    pull.hears("gateway", "no open finding has a suggested change").await;
    let comments = [
        suggest("run", [1, 2], "一\nii\niii"),
        suggest("run", [2, 2], "overlap"),
        suggest("run", [4, 4], "d\ne"),
        suggest("twins", [2, 2], "wrong"),
        at("twins", 6, "Fenced.\n```suggestion\nEND\n```"),
        suggest("old", [2, 29], ""),
        suggest("nope", [1, 1], "x"),
    ];
    let (_, text, lines) = review(world, pull, 0, "", json!({"comments": comments})).await;
    assert_has(&lines.concat(), &["-a\\n-b\\n+一\\n+ii\\n+iii", "`/hopgate apply 1` commits"]);
    assert_has(&text, &["Finding 7. Its change cannot be applied"]);
    scene.push("sed -i 2s/same/edited/ twins; sed -i '1itop\\r' run", "edited").await;

    pull.comment("alice", "/hopgate apply all but 3\n/hopgate apply 7").await;
    pull.hears("gateway", "is not a command").await;
    pull.hears("gateway", "these have one: 1, 2, 3, 4, 5, 6").await;
    pull.comment("alice", "/hopgate Apply 3.").await;
    pull.hears("gateway", "Pushed").await;
    assert_eq!(alice.look("git show origin/work:run").await, "top\r\na\r\nb\r\nc\r\nd\r\ne");
    pull.comment("alice", "/hopgate apply").await;
    let report = pull.hears_times("gateway", "Pushed", 2).await.remove(1).body;
    let fates = [
        "Applied: finding 1 (`run:2`), finding 5 (`twins:6`), finding 6 (`old:29`).",
        "Applied before: finding 3",
        "These no longer fit: finding 4 (`twins:2`).",
        "was applied, and no longer fit: finding 2",
    ];
    assert_has(&report, &fates);
    assert_eq!(alice.look("git show origin/work:run").await, "top\r\n一\r\nii\r\niii\r\nc\r\nd\r\ne");
    assert_eq!(
        alice.look("git show origin/work:twins origin/work:old | xargs").await,
        "f edited g same h END 1 30"
    );
    assert_has(&alice.look("git ls-tree origin/work run").await, &["100755"]);
    pull.comment("alice", "/hopgate apply").await;
    pull.hears("gateway", "Nothing was committed").await;
    assert_eq!(alice.look("git rev-list --count origin/main..origin/work").await, "4");
    let audit = world.gateway.cli(&["audit", "export"]).await.ok();
    assert_eq!(["launch", "push"].map(|kind| audit.matches(&format!("\"kind\":\"{kind}\"")).count()), [1, 2]);

    let (_, text, _) = review(world, pull, 1, "", json!({})).await;
    let (fixed, open) = text.split_once("**Still open**").unwrap();
    assert_eq!((fixed.matches("- Finding").count(), open.matches("- Finding").count()), (6, 1), "{text}");
}

#[tokio::test]
async fn apply_on_an_agents_pull_request_asks_the_policy_and_ends_with_the_merge() {
    let world = World::start(&(shell("coder") + &critic())).await;
    let World { gateway, forge } = &world;
    let alice = Repo::of(forge, &forge.repo).await;
    alice.push("main", "Start", "echo old > Jenkinsfile").await;
    let issue = forge.open_issue("alice", "Change", "@coder echo mine > a").await;
    issue.hears("gateway", "The change is in pull request").await;
    let opened = the_pull_request(forge).await;
    let pull = forge.issue(&forge.repo, opened["number"].as_u64().unwrap());
    let comments = [suggest("Jenkinsfile", [1, 1], "new"), suggest("a", [1, 1], "ours")];
    review(&world, &pull, 0, "", json!({"comments": comments})).await;
    let look = format!("git show origin/{}:Jenkinsfile", opened["head"]["ref"].as_str().unwrap());

    pull.comment("alice", "/hopgate apply 1").await;
    let (task, _) = open_approval(gateway, "coder").await;
    pull.comment("alice", "/hopgate cancel").await;
    gateway.agent("coder").reaches(task.id(), "canceled").await;
    issue.comment("alice", "/hopgate retry").await;
    let (task, approval) = open_approval(gateway, "coder").await;
    assert_eq!(alice.look(&look).await, "old");
    gateway.cli(&["approvals", "approve", &approval]).await.ok();
    assert_has(
        &gateway.agent("coder").reaches(task.id(), "completed").await.status_text(),
        &["Applied: finding 1"],
    );
    assert_eq!(alice.look(&look).await, "new");

    merge(forge, &opened, "merge").await;
    pull.comment("alice", "/hopgate apply 2").await;
    pull.hears("gateway", "The pull request is not open").await;
    world.gateway.cli(&["audit", "verify"]).await.ok();
}
