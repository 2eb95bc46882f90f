//! A turn's processes: their input, their limits and their end.

use super::*;

/// A command that runs for long and that no other test runs.
fn long_sleep() -> String {
    format!("sleep 600.{}{:04}", std::process::id(), unique())
}

#[tokio::test]
async fn a_cli_that_lingers_after_its_result_completes_and_frees_its_place() {
    let sleep = long_sleep();
    let agent = fake_claude("a", &format!("{}trap '' TERM; {sleep}", succeeds("done")));
    let gateway = Gateway::start(&format!("[limits]\nmax_running = 1\n{agent}")).await;
    let agent = gateway.agent("a");
    let (first, second) = tokio::join!(agent.send("one"), agent.send("two"));
    assert_eq!([first.answer(), second.answer()], ["done", "done"]);
    assert!(!tools::is_running(&sleep));
}

#[tokio::test]
async fn input_arrives_whole_and_is_closed_and_need_not_be_read() {
    let gateway = Gateway::start(&(scripted("counts", "wc -c") + &scripted("deaf", "echo fine"))).await;
    let request = "é".repeat(300_000);
    assert_eq!(gateway.agent("counts").send(request.as_str()).await.answer(), "600000");
    assert_eq!(gateway.agent("deaf").send(request.as_str()).await.answer(), "fine");
}

#[tokio::test]
async fn a_thread_keeps_one_home_and_one_working_folder() {
    let gateway =
        Gateway::start(&scripted("a", "echo x >> ~/turns; echo x >> turns; echo $PWD $(cat ~/turns turns)"))
            .await;
    let agent = gateway.agent("a");
    let first = agent.send("one").await;
    assert_eq!(agent.send(Message::new("two").after(&first)).await.answer(), "/workspace x x x x");
    assert_eq!(agent.send("elsewhere").await.answer(), "/workspace x x");
}

#[tokio::test]
async fn a_detached_process_is_gone_before_the_task_reads_canceled() {
    let sleep = long_sleep();
    let gateway = Gateway::start(&scripted("a", &format!("trap '' TERM; setsid {sleep} & wait; wait"))).await;
    let agent = gateway.agent("a");
    let task = agent.start("go").await;
    until("the process", async || tools::is_running(&sleep)).await;

    agent.cancel(task.id()).await.unwrap();
    agent.reaches(task.id(), "canceled").await;
    assert!(!tools::is_running(&sleep));
}

#[tokio::test]
async fn a_killed_gateway_leaves_no_process() {
    let sleep = long_sleep();
    let mut gateway = Gateway::start(&scripted("a", &format!("setsid {sleep} & wait"))).await;
    gateway.agent("a").start("go").await;
    until("the process", async || tools::is_running(&sleep)).await;
    gateway.kill().await;
    until("the process to go", async || !tools::is_running(&sleep)).await;
}

/// Tokio retires an idle pool thread after ten seconds, and a sandbox dies with the thread that started it.
#[tokio::test]
async fn a_turn_outlives_the_gateways_idle_threads() {
    let gateway = Gateway::start(&shell("a")).await;
    assert_eq!(gateway.agent("a").send("sleep 13; echo alive").await.answer(), "alive");
}

#[tokio::test]
async fn each_limit_ends_the_turn_with_its_key_and_keeps_what_was_said() {
    let agents = [
        shell("slow") + "turn_timeout = \"5s\"\n",
        shell("loud"),
        shell("hungry") + "memory = \"64MiB\"\n",
        shell("many") + "processes = 20\n",
    ];
    let gateway = Gateway::start(&format!("[limits]\noutput_size = \"100KiB\"\n{}", agents.concat())).await;
    let cases = [
        ("slow", "while sleep 0.5; do echo busy; done", "timeout", "`turn_timeout`"),
        ("loud", "yes", "limit", "`output_size`"),
        ("hungry", "x=$(head -c 100000000 /dev/zero | tr '\\0' x); sleep 600", "limit", "`memory`"),
        ("hungry", "head -c 100000000 /dev/zero > /tmp/big; sleep 600", "limit", "`memory`"),
        ("many", "for n in $(seq 40); do sleep 600 & done; wait", "limit", "`processes`"),
    ];
    let gateway = &gateway;
    let check = async |(agent, script, outcome, key): (&str, &str, &str, &str)| {
        let task = gateway.agent(agent).send(format!("echo begun; {script}").as_str()).await;
        assert_failed(&task, outcome, key);
        assert!(task.reply().starts_with("begun"), "{task:?}");
    };
    futures::future::join_all(cases.map(check)).await;
}
