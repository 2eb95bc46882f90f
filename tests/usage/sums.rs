//! Tasks, tokens and cost: who they count for, and who may see them.

use serde_json::json;

use super::usage;
use crate::support::*;

const COSTS: &str = "name tasks inputTokens costUsd knownCostUsd tasksOfUnknownCost";

#[tokio::test]
async fn hops_retries_failures_steps_and_a_hand_over_each_count_once_and_within_the_callers_rights() {
    let token = "ci-token-0123456789abcdef";
    let config = [
        reporting("flat", &costs(0.25, "done")) + "model = \"small\"\n",
        reporting("caller", &costs(0.1, "@flat go")),
        reporting("broken", &format!("{}; exit 3", costs(2.0, "no"))) + "model = \"small\"\n",
        reporting("asker", r#"echo '{"question": "Which?", "in": 100, "cost": 0.5}'"#) + "model = \"big\"\n",
        "[workflows.pair]\nkind = \"parallel\"\nagents = [\"flat\", \"other\"]\n".into(),
        reporting("other", &costs(0.05, "too")) + "model = \"big\"\n",
        format!("[clients.ci]\ntoken = {token:?}\n[clients.mute]\ntoken = \"mute-{token}\"\nscopes = []\n"),
    ];
    let gateway = Gateway::start(&config.concat()).await;
    let flat = gateway.agent("flat");
    gateway.agent("caller").with_token(token).send("go").await;
    until("the hop", async || flat.tasks().await.iter().any(Task::is_settled)).await;
    let failed = gateway.agent("broken").send("go").await;
    let again = Task(gateway.cli(&["--json", "tasks", "retry", failed.id()]).await.json());
    gateway.agent("broken").reaches(again.id(), "failed").await;
    let asking = gateway.agent("asker").send("go").await;
    // What an open task has cost so far is in.
    assert_eq!(usage(&gateway, "", "name costUsd").await[1], json!(["asker", 0.5]));
    gateway.cli(&["tasks", "handoff", asking.id(), "flat"]).await.ok();
    gateway.agent("asker").reaches(asking.id(), "completed").await;
    gateway.agent("pair").send("go").await.answer();

    let total = json!([null, 7, 800, 5.4, 5.4, 0]);
    assert_eq!(
        usage(&gateway, "--since 7d --by agent", COSTS).await,
        json!([
            ["broken", 2, 200, 4.0, 4.0, 0],
            ["flat", 3, 300, 0.75, 0.75, 0],
            ["asker", 1, 100, 0.5, 0.5, 0],
            ["caller", 1, 100, 0.1, 0.1, 0],
            ["other", 1, 100, 0.05, 0.05, 0],
            total
        ])
    );
    assert_eq!(
        usage(&gateway, "--by Model", "name costUsd").await,
        json!([["small", 4.75], ["big", 0.55], ["(caller, no model named)", 0.1], [null, 5.4]])
    );
    let of_ci = json!(["ci", 2, 200, 0.35, 0.35, 0]);
    assert_eq!(
        usage(&gateway, "--by client", COSTS).await,
        json!([["admin", 5, 600, 5.05, 5.05, 0], of_ci, total])
    );
    assert_eq!(
        usage(&gateway, &format!("--by client --token {token}"), COSTS).await,
        json!([of_ci, [null, 2, 200, 0.35, 0.35, 0]])
    );
    let refused = gateway.cli(&["usage", "--token", &format!("mute-{token}")]).await;
    assert!(refused.code == 1 && refused.stderr.contains("agent:read"), "{}", refused.stderr);
}

#[tokio::test]
async fn a_cost_that_lacks_a_part_is_unknown_in_every_form_and_no_name_becomes_a_formula() {
    let script = r#"if [ -e ~/asked ]; then echo '{"text": "done", "in": 7}'
        else touch ~/asked; echo '{"question": "Which?", "in": 100, "cost": 0.5}'; fi"#;
    let config = reporting("half", script)
        + "model = '=A1+2'\n"
        + "[agents.echo]\nlauncher = \"echo\"\nbudget = { turns = 1 }\n";
    let gateway = Gateway::start(&config).await;
    let asking = gateway.agent("half").send("go").await;
    gateway.agent("half").send(Message::new("This one.").with("taskId", asking.id())).await.answer();
    gateway.agent("echo").send("runs").await.answer();
    assert_eq!(gateway.agent("echo").send("never runs").await.outcome(), "budget");

    assert_eq!(
        usage(&gateway, "", COSTS).await,
        json!([["half", 1, 107, null, 0.5, 1], ["echo", 2, 0, null, null, 1], [null, 3, 107, null, 0.5, 2]])
    );
    let table = gateway.cli(&["usage"]).await.ok();
    let line = |name| table.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(line("Total").contains("$0.50 + unknown") && !line("echo").contains('$'), "{table}");

    let csv = gateway.cli(&["usage", "--by", "model", "--csv"]).await.ok();
    let lines = Vec::from_iter(csv.lines());
    assert!(lines[0].starts_with("model,tasks,input_tokens,cached_tokens,output_tokens,cost_usd,"), "{csv}");
    assert_eq!(
        lines[1..],
        [
            "'=A1+2,1,107,0,0,unknown,0.5,1,0,0,0,0,",
            r#""(echo, no model named)",2,0,0,0,unknown,unknown,1,0,0,0,0,"#
        ]
    );

    for (flags, remedy) in [
        (["--since", "last week"], "7d or 12h"),
        (["--since", "2999-01-01"], "before"),
        (["--by", "colour"], "agent, client, repo, model, day"),
        (["--csv", "--json"], "leave one out"),
    ] {
        let refused = gateway.cli(&[&["usage"][..], &flags].concat()).await;
        assert!(refused.code == 2 && refused.stderr.contains(remedy), "{flags:?}: {}", refused.stderr);
    }
}

#[tokio::test]
async fn a_model_that_the_cli_chose_is_named() {
    let model = Model::start().await;
    let gateway = Gateway::start(&model.agent("claude")).await;
    gateway.agent("claude").send("SAY Hello!").await.answer();
    let rows = usage(&gateway, "--by model", "name tasks").await;
    assert!(rows[0][0].as_str().unwrap().starts_with("claude-") && rows[0][1] == 1, "{rows}");
}

/// Its tasks changed last on 25 December 2026, from 15:28:39.137 UTC on.
#[tokio::test]
async fn what_the_release_stored_is_counted_by_days_in_utc() {
    let (mut gateway, fixtures) = (Gateway::stopped(), tools::project("tests/operations/fixtures"));
    std::fs::create_dir(gateway.data_dir()).unwrap();
    std::fs::copy(fixtures.join("format-1-forge/ledger.db"), gateway.data_dir().join("ledger.db")).unwrap();
    gateway.write("policy.rego", std::fs::read(fixtures.join("policy.rego")).unwrap());
    gateway.env("TZ", "XXX-14").configure(&std::fs::read_to_string(fixtures.join("hopgate.toml")).unwrap());
    if gateway.database.is_some() {
        gateway.cli(&["copy-ledger"]).await.ok();
    }
    gateway.serve().await;

    let fields = "name tasks costUsd pullsOpened pullsUnknown";
    assert_eq!(
        usage(&gateway, "--since 2026-12-25 --by repo", fields).await,
        json!([[null, 4, null, 0, 0], ["acme/widgets-1", 1, null, 1, 1], [null, 5, null, 1, 1]])
    );
    let first = "--by day --since 2026-12-26T05:28:39.137+14:00 --until 2026-12-25T15:28:40.639Z";
    assert_eq!(usage(&gateway, first, "name tasks").await, json!([["2026-12-25", 1], [null, 1]]));
    assert_eq!(usage(&gateway, "--until 2026-12-24", "tasks").await, json!([[0]]));
}
