//! Sequential, parallel, consensus and pipeline workflows, through each door.

use serde_json::{Value, json};

use super::project::Project;
use crate::support::*;

fn workflow(name: &str, kind: &str, keys: &str) -> String {
    format!("\n[workflows.{name}]\nkind = {kind:?}\n{keys}\n")
}

fn trio() -> String {
    scripted("red", "echo 'Red.'")
        + &scripted("broken", "echo 'no luck' >&2; exit 3")
        + &scripted("parrot", "cat")
}

#[tokio::test]
async fn each_kind_is_an_agent_with_a_card_that_hides_no_failure() {
    let config = [
        "[limits]\nmax_running = 1\nhop_cap = 0\n".to_owned(),
        trio(),
        workflow("polish", "sequential", "agents = ['red', 'parrot', 'parrot']"),
        workflow("all", "parallel", "agents = ['red', 'broken', 'parrot']"),
        workflow("vote", "consensus", "agents = ['red', 'all', 'broken']\nsynthesizer = 'parrot'"),
        workflow("strict", "Consensus", "agents = ['red', 'broken']\nsynthesizer = 'parrot'"),
    ];
    let gateway = Gateway::start(&config.concat()).await;
    let directory: Value =
        http().get(format!("{}/agents", gateway.url)).send().await.unwrap().json().await.unwrap();
    let names: Vec<_> =
        directory["agents"].as_array().unwrap().iter().map(|card| card["name"].clone()).collect();
    assert_eq!(json!(names), json!(["red", "broken", "parrot", "polish", "all", "vote", "strict"]));

    let polished = gateway.cli(&["send", "polish", "Name a colour."]).await.ok();
    assert!(polished.contains("The work:\n\nRed.") && polished.contains("A review:"), "{polished}");

    let all = gateway.agent("all").send("Name a colour.").await.answer();
    assert!(all.starts_with("### red\n\nRed.\n\n### broken (failed)\n") && all.contains("no luck"), "{all}");
    assert!(all.contains("### parrot\n\nName a colour."), "{all}");

    let vote = gateway.agent("vote").send("Name a colour.").await.answer();
    assert!(
        vote.contains("### all\n\n### red") && vote.contains("## Failed steps\n\n- `answer` (broken)"),
        "{vote}"
    );

    let strict = gateway.agent("strict").send("Name a colour.").await;
    assert_eq!(strict.state(), "failed");
    assert!(strict.status_text().contains("1 of 2 answered, and the quorum is 2"), "{strict:?}");
    assert!(strict.reply().contains("Red."));
}

#[tokio::test]
async fn a_mention_runs_a_workflow_whose_steps_are_mirrored_and_summon_nobody() {
    let config = scripted("claude", "echo '@red Take over.'") + &forge_token("claude") + &trio();
    let world = World::start(&(config + &workflow("all", "parallel", "agents = ['claude', 'parrot']"))).await;
    let issue = world.forge.open_issue("alice", "Colours", "@all Name a colour.").await;

    issue.hears("claude", "Take over.").await;
    issue.hears("gateway", "### parrot").await;
    let all = &world.gateway.agent("all").tasks().await[0];
    assert_eq!(world.gateway.agent("claude").tasks().await[0].meta("parent"), all.id());
    assert_eq!(world.gateway.agent("red").tasks().await, []);
}

#[tokio::test]
async fn steps_on_one_agent_run_side_by_side_and_are_canceled_with_their_parent() {
    let sleeper = scripted("sleeper", &format!("echo asleep; {}", Gate::closed().wait()));
    let gateway =
        Gateway::start(&(sleeper + &workflow("twice", "parallel", "agents = ['sleeper', 'sleeper']"))).await;
    let (twice, sleeper) = (gateway.agent("twice"), gateway.agent("sleeper"));
    let task = twice.start("Sleep.").await;
    until("both steps to run", async || {
        sleeper.tasks().await.iter().filter(|it| it.reply() == "asleep").count() == 2
    })
    .await;

    let canceled = twice.cancel(task.id()).await.unwrap();
    assert_eq!((&*canceled.state(), &canceled.meta("usage")["isPartial"]), ("canceled", &json!(true)));
    for step in sleeper.tasks().await {
        sleeper.reaches(step.id(), "canceled").await;
    }
}

#[tokio::test]
async fn a_step_whose_change_conflicts_says_so_in_the_workflows_answer() {
    let gate = Gate::closed();
    let writer = |name| scripted(name, &format!("echo writing; {}; echo {name} >README.md", gate.wait()));
    let both = workflow("both", "parallel", "agents = ['red', 'blue']");
    let mut project = Project::local(&(writer("red") + &writer("blue") + &both)).await;
    project.gateway.serve().await;
    let both = project.gateway.agent("both");
    let task = both.start(Message::new("Write.").meta("repo", project.checkout.to_str().unwrap())).await;
    for agent in ["red", "blue"].map(|name| project.gateway.agent(name)) {
        until("the step to run", async || agent.tasks().await.iter().any(|it| it.reply() == "writing")).await;
    }
    gate.open();
    let answer = both.settled(task.id()).await.answer();
    assert_eq!(answer.matches("The gateway adds: This change conflicts").count(), 1, "{answer}");
}

#[tokio::test]
async fn a_restart_continues_a_workflow_and_repeats_no_finished_step() {
    let gate = Gate::closed();
    let slow = scripted("slow", &format!("echo begun; {}; cat", gate.wait()));
    let config = trio() + &slow + &workflow("polish", "sequential", "agents = ['red', 'slow', 'parrot']");
    let mut gateway = Gateway::start(&config).await;
    let (polish, slow) = (gateway.agent("polish"), gateway.agent("slow"));
    let has_begun =
        async |times| slow.tasks().await.iter().filter(|task| task.reply() == "begun").count() == times;
    let task = polish.start("Name a colour.").await;

    until("the review to begin", async || has_begun(1).await).await;
    gateway.kill().await;
    gateway.serve().await;
    until("the review to begin again", async || has_begun(2).await).await;
    gateway.restart().await;
    gate.open();

    assert!(polish.settled(task.id()).await.answer().contains("A review:\n\nbegun"));
    let outcomes: Vec<_> = slow.tasks().await.iter().map(|task| task.outcome().to_owned()).collect();
    assert_eq!(outcomes, ["ok", "interrupted", "interrupted"]);
    assert_eq!(gateway.agent("red").tasks().await.len(), 1);
}

#[tokio::test]
async fn steps_have_their_callers_rights_and_budget() {
    let token = "token-of-app-0123456789abcdef0123456789";
    let client =
        format!("[clients.app]\ntoken = {token:?}\nagents = ['all', 'red']\nbudget = {{ turns = 2 }}\n");
    let gateway =
        Gateway::start(&(client + &trio() + &workflow("all", "parallel", "agents = ['red', 'parrot']")))
            .await;
    let all = gateway.agent("all").with_token(token);

    for _ in 0..2 {
        let answer = all.send("Name a colour.").await.answer();
        assert!(answer.contains("Red.") && answer.contains("may not use the agent `parrot`"), "{answer}");
    }
    assert_eq!(all.send("Name a colour.").await.outcome(), "budget");
}

#[tokio::test]
async fn a_finished_workflow_shows_the_sum_of_its_steps_and_nothing_counts_it_twice() {
    let meter = |name: &str, usage: &str| {
        format!(
            "[launchers.{name}]\ncommand = [{:?}]\noutput = 'jsonl'\nbriefing = false\n\
             pointers = {{ text = '/text', input_tokens = '/in', output_tokens = '/out', cost_usd = '/cost' }}\n\
             [agents.{name}]\n",
            fake_cli(name, &format!(r#"echo '{{"text":"Done.",{usage}}}'"#))
        )
    };
    let token = "token-of-app-0123456789abcdef0123456789";
    let config = [
        format!("[clients.app]\ntoken = {token:?}\nbudget = {{ cost_usd = 0.55 }}\n"),
        meter("priced", r#""in":100,"out":10,"cost":0.1"#),
        meter("unpriced", r#""in":7,"out":1"#),
        workflow("thrice", "parallel", "agents = ['priced', 'priced', 'priced']"),
        workflow("outer", "parallel", "agents = ['thrice', 'unpriced']"),
    ];
    let World { gateway, forge } = World::start(&config.concat()).await;

    let whole = gateway.agent("thrice").with_token(token).send("Go.").await;
    let sum = json!({
        "turns": 1, "steps": 3, "inputTokens": 300, "cachedTokens": 0, "outputTokens": 30, "costUsd": 0.3
    });
    assert_eq!(whole.meta("usage"), &sum);
    assert_eq!(gateway.agent("priced").with_token(token).send("Go.").await.outcome(), "ok");

    let outer = gateway.agent("outer");
    let partial = outer.send("Go.").await;
    let shown = ["inputTokens", "costUsd", "isPartial"].map(|key| partial.meta("usage")[key].clone());
    assert_eq!(json!(shown), json!([307, 0.3, true]));
    forge.issue_of(&outer, partial.id()).await.hears("gateway", "31 out, at least USD 0.3000").await;

    let metrics = http().get(format!("{}/metrics", gateway.url)).bearer_auth(gateway.admin_token());
    let metrics = metrics.send().await.unwrap().text().await.unwrap();
    let costs: Vec<_> = metrics.lines().filter(|line| line.starts_with("hopgate_cost_usd")).collect();
    assert!(matches!(costs[..], [only] if only.contains("\"priced\"")), "{metrics}");
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_steps_question_goes_to_the_workflows_caller() {
    let script =
        r#"case $(cat) in *Blue*) echo '{"text":"Blue it is."}';; *) echo '{"ask":"Which colour?"}';; esac"#;
    let asker = format!(
        "[launchers.asker]\ncommand = [{:?}]\noutput = 'jsonl'\nbriefing = false\n\
         pointers = {{ text = '/text', question = '/ask' }}\n[agents.asker]\n",
        fake_cli("asker", script)
    );
    let mut gateway = Gateway::start(&(asker + &workflow("all", "parallel", "agents = 'asker'"))).await;
    let all = gateway.agent("all");

    let asked = all.send("Paint it.").await;
    assert_eq!(asked.state(), "input-required");
    assert!(asked.status_text().contains("Which colour?"), "{asked:?}");
    assert_eq!(all.send(Message::new("Red.").with("taskId", asked.id())).await.state(), "input-required");
    gateway.restart().await;
    assert_eq!(
        all.send(Message::new("Blue.").with("taskId", asked.id())).await.answer(),
        "### asker\n\nBlue it is."
    );
}

#[tokio::test]
async fn a_cycle_or_an_unknown_agent_is_a_config_error() {
    let mut gateway = Gateway::stopped();
    let looping = "steps = [{ name = 'a', agent = 'red', needs = ['b'] }, { name = 'b', agent = 'red', needs = ['a'] }]";
    for (tables, reason) in [
        (workflow("w", "pipeline", looping), "a cycle, a → b → a"),
        (
            workflow("w", "parallel", "agents = ['x']") + &workflow("x", "parallel", "agents = ['w']"),
            "w → x → w",
        ),
        (workflow("w", "parallel", "agents = ['parot']"), "`parrot`"),
        (workflow("w", "review-loop", ""), "unknown agent `claude`"),
        (workflow("w", "consensus", "agents = ['red']"), "`synthesizer`"),
        (workflow("w", "sequential", "agents = ['red']\nquorum = 1"), "`quorum` does nothing"),
        (workflow("w", "pipeline", "steps = [{ name = 'a', agnet = 'red' }]"), "agnet"),
        (workflow("red", "parallel", "agents = ['parrot']"), "two agents are named `red`"),
    ] {
        gateway.configure(&(trio() + &tables)).cli(&["config", "check"]).await.ends(2, &[reason]);
    }
}
