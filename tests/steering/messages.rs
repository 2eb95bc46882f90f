//! A message reaches a working task's agent, once.

use rustix::process::Signal;

use super::{has_written, pushed, steer};
use crate::{changes::repo::Repo, support::*};

/// Answers with what it is given, and first waits for ever unless that says `stop`.
const LISTENER: &str = r#"told=$(cat); echo turn >> turns
case $told in *stop*) echo "after $(wc -l < turns):" $told;; *) while :; do sleep 1; done;; esac"#;

fn times(model: &Model, words: &str) -> usize {
    model.last_request_with(words).body.to_string().matches(words).count()
}

#[tokio::test]
async fn claude_code_takes_a_message_at_its_next_tool_boundary_and_one_after_its_last() {
    let (model, repo) = (Model::start().await, Repo::local("echo 0 > a").await);
    let gate = Gate::closed();
    let gateway =
        Gateway::start(&format!("{}read_paths = [{:?}]\n", model.agent("claude"), gate.folder())).await;
    let claude = gateway.agent("claude");
    // It goes on calling tools, however late the message is passed on.
    let (wait, more) = (gate.wait(), "RUN sleep 1\n".repeat(100));
    let plan = format!("STEPS RUN echo one > kept; {wait}; echo whole >> kept\n{more}RUN touch unwanted");
    model.on("first plan", &plan).await;
    model.on("change of plan", "RUN cp kept wanted").await;
    let task = claude.start(repo.message("Follow the first plan.")).await;
    has_written(&gateway, "claude", "kept").await;

    let message = steer(&task, "A change of plan.");
    claude.start(message.clone()).await;
    gate.open();
    let done = claude.send(message).await;
    assert_eq!((done.id(), done.outcome(), &done.meta("usage")["turns"]), (task.id(), "ok", &1.into()));
    assert_eq!(
        repo.on_branch("git ls-tree --name-only $B; git show $B:wanted").await,
        "a\nkept\nwanted\none\nwhole"
    );

    let talking = claude.start(Message::new("SLOW 200").after(&task)).await;
    claude.has_said(talking.id(), "chunk1").await;
    let done = claude.send(steer(&talking, "SAY and one more thing")).await;
    assert!(done.answer().ends_with("chunk200\n\nand one more thing"), "{done:?}");
    assert_eq!(done.meta("usage")["inputTokens"], 200);
    assert_eq!((times(&model, "A change of plan."), times(&model, "SAY and one more")), (1, 1));
}

#[tokio::test]
async fn codex_is_stopped_for_a_comment_and_resumes_its_session_with_its_edits() {
    let model = Model::start().await;
    let World { gateway, forge } = World::start(&(model.agent("codex") + &forge_token("codex"))).await;
    let waits = "RUN echo one > kept; sleep 600\n".repeat(30);
    model.on("first plan", &format!("STEPS {waits}")).await;
    model.on("change of plan", "RUN cp kept wanted; echo steered").await;
    let issue = forge.open_issue("alice", "Plans", "@codex Follow the first plan.").await;
    has_written(&gateway, "codex", "kept").await;

    issue.comment("alice", "/hopgate steer Wait.\r\nA change of plan.").await;
    issue.hears("codex", "steered").await;
    assert_eq!(pushed(&forge, &issue, "wanted").await, "one\n");
    assert!(model.last_request_with("change of plan").body.to_string().contains("sleep 600"), "not resumed");
    assert_eq!(times(&model, "A change of plan."), 1);
    issue.hears("gateway", "alice steers").await;

    issue.comment("alice", "/hopgate steer too late").await;
    issue.hears("gateway", "no task is open in this thread").await;
    assert_eq!(gateway.agent("codex").tasks().await.len(), 1);
}

#[tokio::test]
async fn a_stored_message_is_delivered_once_after_a_kill() {
    let model = Model::start().await;
    let mut gateway = Gateway::start(&model.agent("claude")).await;
    let claude = gateway.agent("claude");
    let task = claude.start("RUN echo one >> kept; sleep 100").await;
    has_written(&gateway, "claude", "kept").await;
    gateway.cli(&["tasks", "steer", task.id(), "RUN", "cat kept # at once"]).await.ok();

    gateway.kill().await;
    gateway.serve().await;
    assert_eq!(claude.settled(task.id()).await.answer(), "one");
    let prompts = model.last_request_with("at once").prompts().concat();
    assert_eq!(prompts.matches("at once").count(), 1, "{prompts}");
    gateway.cli(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_message_that_claude_code_took_up_unrecorded_is_not_given_again() {
    let (model, gate) = (Model::start().await, Gate::closed());
    let config = format!("{}read_paths = [{:?}]\n", model.agent("claude"), gate.folder());
    let mut gateway = Gateway::start(&config).await;
    let claude = gateway.agent("claude");
    model.on("first plan", &format!("RUN touch begun; {}", gate.wait())).await;
    let task = claude.start("Follow the first plan.").await;
    let projects = has_written(&gateway, "claude", "begun").await.with_file_name("home/.claude/projects");
    let in_session = |words: &str| {
        let list = |folder| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        let files = list(projects.clone()).flat_map(list);
        files.filter_map(|file| std::fs::read_to_string(file).ok()).collect::<String>().matches(words).count()
    };
    until("the tool call's record", async || {
        gateway.cli(&["audit", "export"]).await.ok().contains("touch begun")
    })
    .await;
    claude.start(steer(&task, "SAY a change of mind")).await;
    until("the CLI to queue the message", async || in_session("\"enqueue\"") == 2).await;

    gateway.signal(Signal::STOP);
    gate.open();
    until("the CLI to take it up", async || in_session("source_uuid") > 0).await;
    gateway.kill().await;
    gateway.serve().await;
    let done = claude.settled(task.id()).await;
    assert!(done.outcome() == "ok" && done.meta("usage")["turns"] == 2, "{done:?}");
    assert_eq!(times(&model, "a change of mind"), 1);
}

#[tokio::test]
async fn an_agents_steering_is_a_hop_policy_reads_it_and_a_plain_message_still_queues() {
    let mut gateway = Gateway::stopped();
    let rule = r#"decision := "deny" if contains(input.detail.text, "forbidden")"#;
    gateway.write("policy.rego", format!("package hopgate\ndefault decision := \"allow\"\n{rule}"));
    let config = "policy = 'policy.rego'\n[limits]\nhop_cap = 2\n[clients.bot]\ntoken = 'bot-token-0123456789'\nkind = 'agent'\n";
    gateway.configure(&(config.to_owned() + &scripted("a", LISTENER))).serve().await;
    let (person, bot) = (gateway.agent("a"), gateway.agent("a").with_token("bot-token-0123456789"));
    let task = bot.start("begin").await;
    let turns = has_written(&gateway, "a", "turns").await.join("turns");

    bot.start(steer(&task, "more")).await;
    until("a second turn", async || std::fs::read_to_string(&turns).unwrap().lines().count() == 2).await;
    assert!(bot.try_send(steer(&task, "again")).await.unwrap_err().message.contains("hop cap"));
    assert!(person.try_send(steer(&task, "forbidden")).await.unwrap_err().message.contains("policy denies"));
    assert!(person.try_send(steer(&task, &"x".repeat(70_000))).await.unwrap_err().message.contains("64 KiB"));

    let queued = person.start(Message::new("next").after(&task)).await;
    person.start(steer(&queued, "stop too")).await;
    assert_eq!(person.send(steer(&task, "stop")).await.answer(), "after 3: begin more stop");
    assert_eq!(person.settled(queued.id()).await.answer(), "after 4: next stop too");
    assert!(person.try_send(steer(&task, "late")).await.unwrap_err().message.contains("is completed"));
}

#[tokio::test]
async fn a_message_for_a_task_that_is_past_its_turn_becomes_the_next_task_and_approves_nothing() {
    let (repo, gate) = (Repo::local("echo 0 > a").await, Gate::closed());
    let gateway = Gateway::start(&shell("coder")).await;
    let coder = gateway.agent("coder");
    repo.hold_pushes(&gate).await;
    let task = coder.start(repo.message("echo one > b")).await;
    until("the push", async || repo.folder.join(".git/pushing").exists()).await;

    let next = coder.start(steer(&task, "cat b")).await;
    gate.open();
    assert_eq!((coder.settled(next.id()).await.answer().as_str(), next.context()), ("one", task.context()));
    assert!(coder.settled(task.id()).await.meta("notes").to_string().contains(next.id()));

    let held = coder.send(Message::new("echo ci > Jenkinsfile").after(&task)).await;
    gateway.cli(&["tasks", "steer", held.id(), "approve"]).await.ok();
    assert_eq!(coder.get(held.id()).await.outcome(), "approval");
}

#[tokio::test]
async fn an_agents_account_steers_a_workflow_through_its_running_step() {
    let workflow = "[workflows.all]\nkind = 'parallel'\nagents = 'a'\n";
    let agents = scripted("a", LISTENER) + &shell("codex") + &forge_token("codex");
    let World { gateway, forge } = World::start(&(agents + workflow)).await;
    let issue = forge.open_issue("alice", "Work", "@all begin").await;
    let all = gateway.agent("all");
    let step = eventually("the step", async || gateway.agent("a").tasks().await.pop()).await;

    issue.comment("codex", "/hopgate steer stop here").await;
    assert!(gateway.agent("a").settled(step.id()).await.answer().ends_with("stop here"));
    let task = all.settled(all.tasks().await[0].id()).await;
    assert!(task.answer().contains("stop here"), "{task:?}");
    assert_eq!(gateway.cli(&["--json", "hops", "show", task.context()]).await.json()["hops"], 1);
}
