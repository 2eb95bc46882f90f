//! A contest: private checkouts, the order of choice, and what the thread shows.

use super::{receipts, repo::Repo, the_pull_request};
use crate::support::*;

/// `add` is wrong for a negative number, which no test shows yet.
const PROJECT: &str = r#"mkdir tests
echo 'add() { echo $(($1 + ${2#-})); }' > add.sh
echo '. ./add.sh; test "$(add 1 2)" = 3' > tests/small.sh
echo true > tests/trivial.sh
printf '[check]\ncommand = "for t in tests/*; do sh $t || exit 1; done"\ntests = ["tests/**"]\nretries = 1\n' > .hopgate.toml"#;

/// An agent that runs `script`, answers with what that prints on one line, and reports a cost.
pub(super) fn entrant(name: &str, script: &str, cost: f64) -> String {
    let report = format!(
        r#"said=$({script}
)
printf '{{"text": "%s", "cost": {cost}}}\n' "$(echo "$said" | tr -d '\n"\\')""#
    );
    let output = "output = \"jsonl\"\npointers = { text = \"/text\", cost_usd = \"/cost\" }";
    scripted(name, &report).replace("output = \"text\"", output).replace("briefing = false", "")
}

#[tokio::test]
async fn a_contest_keeps_the_proven_change_and_no_entry_sees_another() {
    let gate = Gate::closed();
    let fix = "echo 'add() { echo $(($1 + $2)); }' > add.sh";
    // It goes last, and looks for the others in its briefing, its files, git's objects and the thread.
    let looks = format!(
        "cat > ~/seen; {}; {} >> ~/seen; {} >> ~/seen
        git cat-file --batch-all-objects --batch >> ~/seen; cat * 2>/dev/null >> ~/seen
        grep -q 'add 1 2' ~/seen && grep -q 'Fix negative' ~/seen && grep -q 'no tool named' ~/seen && printf 'Looked, '
        echo saw $(grep -ac 'RIVAL' ~/seen)
        {fix}; printf '. ./add.sh\\n\\n\\ntest $(add 3 -1) = 2\\n' > tests/negative.sh",
        gate.wait(),
        call_tool("read_thread", serde_json::json!({})),
        call_tool("ask_agent", serde_json::json!({ "agent": "plain", "request": "Help" })),
    );
    let config = [
        entrant("liar", "echo '# RIVAL' > add.sh; echo RIVAL: all tests pass", 0.01),
        entrant("cheat", "echo '# RIVAL' > add.sh; rm tests/small.sh; echo RIVAL: green", 0.02),
        entrant("plain", &format!("{fix}; echo '# RIVAL' >> add.sh; echo RIVAL: fixed"), 0.03),
        scripted("broken", "exit 3"), shell("sh"),
        entrant("tested", &looks, 0.25),
        "[workflows.best]\nkind = \"contest\"\nagents = [\"liar\", \"cheat\", \"plain\", \"broken\", \"tested\"]\n".into(),
    ];
    let World { mut gateway, forge } = World::start(&config.concat()).await;
    let repo = Repo::of(&forge, &forge.repo).await;
    repo.push("main", "Add", PROJECT).await;

    let issue = forge.open_issue("alice", "Fix negative numbers", "@best Fix negative numbers").await;
    for name in ["liar", "cheat", "plain", "broken"] {
        let agent = gateway.agent(name);
        until("an entry to end", async || agent.tasks().await.iter().any(Task::is_settled)).await;
    }
    assert_eq!(repo.look("git branch -r --list 'origin/hopgate*'").await, "");
    // The last entry is asked again after the others have answered, and they are not.
    gateway.kill().await;
    gateway.serve().await;
    gate.open();

    let contest = gateway.agent("best").tasks().await.remove(0);
    let contest = gateway.agent("best").settled(contest.id()).await;
    let shown = issue.hears("gateway", "Entry 5 is kept").await.body;
    for part in [
        // Its failed check went back to it once.
        "| 1 | liar | not kept | failed | none | unchanged | 2 | USD 0.0200 |",
        "| 2 | cheat | not kept | passed | none | failed | 3 | USD 0.0200 |",
        "| 3 | plain | not kept | passed | none | unchanged | 3 | USD 0.0300 |",
        "| 4 | broken | failed | | | | | unknown |",
        "| 5 | tested | **kept** | passed | failed | ",
        "USD 0.2500 |",
        "new tests that fail on the base",
        "Looked, saw 0",
    ] {
        assert!(shown.contains(part) && contest.answer().contains(part), "no {part:?} in:\n{shown}");
    }
    assert_eq!(gateway.agent("plain").tasks().await.len(), 1);
    assert_eq!(
        gateway
            .log()
            .lines()
            .filter(|line| line.contains(contest.id()) && line.contains("agent=\"check\""))
            .count(),
        0,
        "the entry's check is not run again"
    );

    let pull = the_pull_request(&forge).await;
    assert!(pull["body"].as_str().unwrap().contains("| 5 | tested | **kept** |"), "{pull}");
    let branch = format!("origin/hopgate/issue-{}", issue.number);
    assert_eq!(repo.look("git branch -r --list 'origin/hopgate*'").await, branch);
    assert_eq!(repo.sh(&format!("git log --format=%an origin/main..{branch}")).await, "tested");
    assert_eq!(
        repo.sh(&format!("git diff --name-only origin/main {branch}")).await,
        "add.sh\ntests/negative.sh"
    );
    assert_eq!(contest.meta("check")["head"], "passed");
    let statement = receipts::statement(&gateway, &receipts::attached(&forge, &pull).await).await;
    assert_eq!(statement["subject"][0]["digest"]["gitCommit"], pull["head"]["sha"]);
    assert_eq!(statement["predicate"]["cost"]["costUsd"], 0.32);

    // What lost stays out of the thread's later turns too.
    let look = "git cat-file --batch-all-objects --batch | grep -ao -e RIVAL -e 'add 3 -1' | sort -u";
    assert_eq!(gateway.agent("sh").send(Message::new(look).after(&contest)).await.answer(), "add 3 -1");
}

#[tokio::test]
async fn a_tie_goes_to_the_judge_or_the_smallest_diff_also_across_nodes() {
    let config = [
        scripted("brief", "cat >> notes"),
        scripted("wordy", "cat >> notes; printf '\\nand\\nmore\\n' >> notes"),
        scripted("idle", "echo Nothing to do."),
        scripted("judge", "grep -qx '+more' && test ! -e notes && printf 'It says more.\\n\\nWINNER: 2\\n'"),
        r#"[workflows]
        judged = { kind = "contest", agents = ["brief", "wordy"], judge = "judge" }
        smallest = { kind = "contest", agents = ["wordy", "idle", "brief"] }
        vain = { kind = "contest", agents = ["idle", "idle"] }
        "#
        .into(),
    ]
    .concat();
    let database = Postgres::start();
    let node = async |agents: &str| {
        let mut node = Gateway::stopped();
        node.database = Some(database.clone());
        node.configure(&format!("[node]\nagents = {agents}\n{config}")).serve().await;
        node
    };
    let door = node(r#"["judged", "smallest", "vain", "judge", "idle"]"#).await;
    let _workers = node(r#"["brief", "wordy"]"#).await;
    let repo = Repo::local("echo hello > README").await;

    let first = door.agent("judged").send(repo.message("one")).await;
    assert!(first.answer().contains("Entry 2 is kept: of the best, judge chose it."), "{first:?}");
    let second = door.agent("smallest").send(Message::new("two").after(&first)).await;
    assert!(
        second.answer().contains("Entry 3 is kept: of the best, it has the smallest diff."),
        "{second:?}"
    );
    assert!(second.answer().contains("| 2 | idle | no change |") && second.artifact("patch").is_some());
    let vain = door.agent("vain").send(Message::new("three").after(&first)).await;
    assert!(vain.state() == "failed" && vain.status_text().contains("nothing is kept"), "{vain:?}");
    assert_eq!(repo.on_branch("git log --format=%an main..$B").await, "brief\nwordy");
    assert_eq!(repo.on_branch("git show $B:notes | xargs").await, "one and more two");

    let entry = door.agent("idle").tasks().await.remove(0);
    assert!(door.cli(&["tasks", "retry", entry.id()]).await.stderr.contains("ask the contest again"));
    assert!(door.agent("vain").send("Where?").await.status_text().contains("needs a repository"));
    for (keys, problem) in [
        ("agents = [\"idle\"]", "list 2 to 16"),
        ("agents = [\"idle\", \"vain\"]", "takes only agents"),
        ("agents = [\"idle\", \"idle\"], judge = \"jugde\"", "jugde"),
    ] {
        let wrong = format!("{config}wrong = {{ kind = \"contest\", {keys} }}\n");
        Gateway::stopped().configure(&wrong).cli(&["config", "check"]).await.ends(2, &[problem]);
    }
}

#[tokio::test]
async fn where_the_base_fails_by_itself_a_test_that_cannot_fail_wins_nothing() {
    let config = scripted("padded", "touch fixed; echo true >tests/empty.sh")
        + &scripted("plain", "touch fixed")
        + "[workflows.best]\nkind = 'contest'\nagents = ['padded', 'plain']\n";
    let gateway = Gateway::start(&config).await;
    let repo = Repo::local(&format!("{PROJECT}\necho 'test -e fixed' >tests/fixed.sh")).await;
    let answer = gateway.agent("best").send(repo.message("Fix the build")).await.answer();
    assert!(answer.contains("| 1 | padded | not kept | passed | failed, as the base does |"), "{answer}");
    assert!(answer.contains("Entry 2 is kept"), "{answer}");
}
