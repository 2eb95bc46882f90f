//! Faults that are planted in a test's own PostgreSQL database: failing commits and statements, lost leases,
//! and another node's clock.

use super::{node, through};
use crate::support::*;

#[tokio::test]
async fn a_seats_tasks_run_in_order_although_the_first_came_from_a_clock_that_is_ahead() {
    let database = Postgres::start();
    let door = node(Some(&database), 60, &format!("agents = []\n{}", shell("sh"))).await;
    let sh = through(&door, "sh");
    let first = sh.start("echo first > order").await;

    // An id begins with its time. A minute, not a second, keeps it ahead however slow this machine is.
    let (id, (time, rest)) = (first.id(), first.id().split_once('-').unwrap());
    let ahead = format!("{:08x}-{rest}", u32::from_str_radix(time, 16).unwrap() + 1);
    database.sql(&format!(
        "UPDATE tasks SET id = '{ahead}', chain = '{ahead}' WHERE id = '{id}';
         UPDATE events SET task = '{ahead}' WHERE task = '{id}'"
    ));
    let second = sh.start(Message::new("echo second >> order; cat order").after(&first)).await;
    let _worker = node(Some(&database), 60, &shell("sh")).await;

    assert_eq!(sh.settled(second.id()).await.answer(), "first\nsecond");
}

#[tokio::test]
async fn metrics_leave_out_an_ending_whose_commit_was_rolled_back() {
    let database = Postgres::start();
    let gateway = node(Some(&database), 60, &format!("agents = []\n{}", shell("sh"))).await;
    let sh = through(&gateway, "sh");
    let task = sh.start("true").await;
    let counted = async || {
        let metrics =
            http().get(format!("{}/metrics", gateway.url)).send().await.unwrap().text().await.unwrap();
        Vec::from_iter(
            metrics.lines().filter(|line| line.starts_with("hopgate_tasks_total")).map(String::from),
        )
    };

    database.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no commit'; END $$;
         CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON tasks INITIALLY DEFERRED
         FOR EACH ROW WHEN (NEW.settled_at IS NOT NULL) EXECUTE FUNCTION refuse()",
    );
    sh.cancel(task.id()).await.unwrap_err();
    assert_eq!(counted().await, [""; 0]);

    database.sql("DROP TRIGGER at_commit ON tasks");
    eventually("the cancel", async || sh.cancel(task.id()).await.ok()).await;
    until("the count", async || !counted().await.is_empty()).await;
    assert_eq!(counted().await, [r#"hopgate_tasks_total{agent="sh",outcome="canceled"} 1"#]);
}

#[tokio::test]
async fn a_statement_that_can_never_succeed_fails_its_task_at_once() {
    let database = Postgres::start();
    let gateway = node(Some(&database), 60, &shell("sh")).await;
    let sh = through(&gateway, "sh");
    database.sql("ALTER TABLE events ADD CHECK (kind = 'status' OR body NOT LIKE '%poison%')");

    let task = sh.send(format!("echo poi''son; {}", Gate::closed().wait())).await;

    assert_eq!((task.state().as_str(), task.outcome()), ("failed", "error"), "{task:?}");
    assert!(!gateway.log().contains("a task waits for the ledger"));
    assert_eq!(sh.send(Message::new("echo fine").after(&task)).await.answer(), "fine");
}

#[tokio::test]
async fn a_node_that_loses_its_lease_at_any_write_of_its_start_takes_another() {
    let (database, mut gateway) = (Postgres::start(), Gateway::stopped());
    gateway.database = Some(database.clone());
    gateway.configure("[agents.echo]\n").serve().await;
    gateway.kill().await;

    // Each write begins by taking a lock whose key comes from `hashtext`. This one is found first, and ends all
    // leases when the countdown reaches 0.
    database.sql(
        "CREATE SEQUENCE countdown INCREMENT -1 MAXVALUE 100;
         CREATE FUNCTION public.hashtext(name text) RETURNS integer LANGUAGE plpgsql AS $$ BEGIN
             IF nextval('countdown') = 0 THEN DELETE FROM nodes; END IF;
             RETURN pg_catalog.hashtext(name);
         END $$;
         DO $$ BEGIN
             EXECUTE format('ALTER DATABASE %I SET search_path = public, pg_catalog', current_database());
         END $$",
    );
    for writes in 1.. {
        database.sql(&format!("SELECT setval('countdown', {writes})"));
        gateway.serve().await;
        if database.sql("SELECT last_value > 0 FROM countdown") == "t" {
            assert!(writes > 3, "a start writes at least its format, its lease and what it has recovered");
            break;
        }
        let echo = gateway.agent("echo");
        let task = eventually("a new lease", async || echo.try_send("hello").await.ok()).await;
        assert_eq!(task.answer(), "hello");
        gateway.kill().await;
    }
}
