//! Which node runs what, and what a thread keeps when it moves.

use super::{KEEPER, on_database};
use crate::support::*;

fn has_folder(node: &Gateway, task: &Task, agent: &str) -> bool {
    node.data_dir().join("threads").join(task.context()).join(agent).exists()
}

#[tokio::test]
async fn any_node_takes_a_call_and_only_one_that_has_the_agent_runs_it() {
    let (database, agents) =
        (Postgres::start(), scripted("left", "echo @right go") + &scripted("right", "echo arrived"));
    let left = on_database(&database, &format!("[node]\nagents = [\"left\"]\n{agents}")).await;
    let right = on_database(&database, &format!("[node]\nagents = [\"right\"]\n{agents}")).await;
    let first = right.agent("left").send("go").await;
    let hop = eventually("the hop", async || left.agent("right").tasks().await.pop()).await;
    assert_eq!(left.agent("right").reaches(hop.id(), "completed").await.answer(), "arrived");
    let folders = [(&left, "left"), (&left, "right"), (&right, "left"), (&right, "right")];
    assert_eq!(folders.map(|(node, agent)| has_folder(node, &first, agent)), [true, false, false, true]);
}

#[tokio::test]
async fn a_thread_stays_with_its_session_and_moves_with_its_unpushed_commits() {
    let (forge, database) = (Forge::start().await, Postgres::start());
    let config = format!("[node]\nlease = \"60s\"\n{KEEPER}{}", forge.config());
    let mut home = on_database(&database, &config).await;
    // This push waits for an approval, so only the ledger can carry the commit.
    let change = Message::new("echo unpushed > Jenkinsfile").meta("repo", &*forge.repo);
    let first = home.agent("keeper").send(change).await;
    assert_eq!(first.outcome(), "approval");

    let other = on_database(&database, &config).await;
    let look = || Message::new("cat Jenkinsfile").after(&first);
    assert_eq!(other.agent("keeper").send(look()).await.answer(), "resumed unpushed");
    assert!(!has_folder(&other, &first, "keeper"));

    home.stop().await;
    assert_eq!(other.agent("keeper").send(look()).await.answer(), "cold unpushed");
    let approved = other.agent("keeper").send(Message::new("approve").with("taskId", first.id())).await;
    assert!(approved.status_text().contains("Pushed"), "{approved:?}");
}

#[tokio::test]
async fn a_lane_and_a_clients_limit_hold_across_nodes() {
    let (database, gate, token) = (Postgres::start(), Gate::closed(), "ci-token-0123456789abcdef");
    let agents = scripted("slow", &format!("cat; {}", gate.wait())) + &shell("quick");
    let config = format!("{agents}\n[clients.ci]\ntoken = {token:?}\nmax_concurrent = 1\n");
    let (one, two) = (on_database(&database, &config).await, on_database(&database, &config).await);
    let first = one.agent("slow").with_token(token).start("first").await;
    one.agent("slow").has_said(first.id(), "first").await;

    let same_lane = two.agent("slow").start(Message::new("second").after(&first)).await;
    let same_client = two.agent("quick").with_token(token).start("echo third").await;
    two.agent("quick").send("true").await.answer();
    assert_eq!(two.agent("slow").get(same_lane.id()).await.state(), "submitted");
    assert_eq!(two.agent("quick").get(same_client.id()).await.state(), "submitted");
    gate.open();
    assert_eq!(two.agent("slow").reaches(same_lane.id(), "completed").await.answer(), "second");
    assert_eq!(two.agent("quick").reaches(same_client.id(), "completed").await.answer(), "third");
}
