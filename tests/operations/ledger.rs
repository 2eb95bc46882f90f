//! The ledger by itself: totals since any time, and writes that share a commit.

use std::time::Duration;

use hopgate_ledger::{
    AuditEntry, AuditKind, Error, Ledger, Node, Place, State, Task, TaskFilter, Thread, Tx,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::*;

const FIRST: i64 = 1_700_000_000_000;

async fn open(gateway: &Gateway) -> Ledger {
    let Some(database) = &gateway.database else { return Ledger::open(&gateway.data_dir()).unwrap().0 };
    let (ledger, _) =
        Ledger::connect(&gateway.data_dir(), &database.url(), Duration::from_mins(2)).await.unwrap();
    ledger.join("node", |tx| tx.save_node(&Node::new("node", "node", Vec::new(), i64::MAX))).await.unwrap();
    ledger
}

/// A task of Alice's in a thread of the same name.
fn settle(tx: &mut Tx, id: &str, at: i64) -> Result<(), Error> {
    tx.insert_thread(&Thread::new(id.into(), id.into(), Place::default()))?;
    tx.add_member(id, "alice")?;
    tx.audit(AuditEntry::new(id, AuditKind::Admission, "alice", &serde_json::Value::Null))?;
    let mut task = Task::default();
    (task.id, task.thread, task.chain) = (id.into(), id.into(), id.into());
    tx.insert_task(&task)?;
    (task.state, task.updated_at) = (if at % 3 == 0 { State::Failed } else { State::Completed }, at);
    // Storing it again must not count it again.
    (0..2).try_for_each(|_| tx.update_task(&task))
}

async fn total(ledger: &Ledger, member: Option<&'static str>, since: Option<i64>) -> usize {
    let mut filter = TaskFilter::default();
    filter.updated_since = since;
    ledger.read(move |tx| tx.list_tasks(member, &filter)).await.unwrap().1.try_into().unwrap()
}

async fn counts_without_reading_the_history(database: Option<Postgres>) {
    let (mut gateway, mut random) = (Gateway::stopped(), StdRng::seed_from_u64(20));
    gateway.database = database;
    // In no order, over two years, and many at the very edge of a second, an hour or a month.
    let times = Vec::from_iter((0..120).map(|number| {
        let (spread, edge) =
            (random.random_range(8..=36_u32), [1_i64, 1 << 12, 1 << 22, 1 << 32][number % 4]);
        let at: i64 = FIRST + random.random_range(0..1_i64 << spread);
        at - at % edge - random.random_range(0..2_i64)
    }));
    let from = |since: i64| times.iter().filter(|at| **at >= since).count();
    let (ledger, stored) = (open(&gateway).await, times.clone());
    let filled = ledger.write(move |tx| {
        stored.iter().enumerate().try_for_each(|(number, at)| settle(tx, &number.to_string(), *at))
    });
    filled.await.unwrap();
    ledger
        .write(|tx| (0..120).try_for_each(|number| tx.add_member(&number.to_string(), "late")))
        .await
        .unwrap();

    for (number, at) in times.iter().chain(&[i64::MIN, 0, i64::MAX - 1]).enumerate() {
        let member = [None, Some("alice"), Some("late")][number % 3];
        for since in [*at, at + 1] {
            assert_eq!(total(&ledger, member, Some(since)).await, from(since), "{member:?} since {since}");
        }
    }
    assert_eq!((total(&ledger, None, None).await, total(&ledger, Some("bob"), Some(0)).await), (120, 0));

    // The total stays with all rows gone but those of its first five seconds, so it has read no others.
    ledger.close().await;
    let since = FIRST + 1;
    gateway.run_sql(&format!("DELETE FROM listings WHERE at > {}", since + 5000)).await;
    assert!(from(since + 5001) > 20 && from(since) > from(since + 5001));
    assert_eq!(total(&open(&gateway).await, Some("alice"), Some(since)).await, from(since));
}

#[tokio::test]
async fn a_total_since_any_time_is_exact_and_reads_no_history() {
    counts_without_reading_the_history(None).await;
    counts_without_reading_the_history(Some(Postgres::start())).await;
}

#[tokio::test]
async fn a_write_that_fails_leaves_nothing_and_the_others_of_its_commit_stand() {
    let ledger = Ledger::open(&tools::scratch("ledger")).unwrap().0;
    // The long one is more than can be kept to run again.
    for (round, length) in [10, 1 << 20].into_iter().enumerate() {
        let (open, gate) = std::sync::mpsc::channel::<()>();
        let held = ledger.write(move |_| gate.recv().map_err(|_| Error::Closed));
        let writes = Vec::from_iter((0..6).map(|number| {
            ledger.write(move |tx| {
                let id = format!("{round}-{number}");
                settle(tx, &id, FIRST)?;
                tx.set_setting(&id, &"x".repeat(if number == 1 { length } else { 1 }))?;
                if number % 3 == 2 { Err(Error::Closed) } else { Ok(()) }
            })
        }));
        open.send(()).unwrap();
        held.await.unwrap();

        for (number, write) in writes.into_iter().enumerate() {
            let (stands, id) = (write.await.is_ok(), format!("{round}-{number}"));
            let found = ledger.read(move |tx| {
                Ok::<_, Error>([
                    tx.thread(&id)?.is_some(),
                    tx.task(&id)?.is_some(),
                    tx.setting(&id)?.is_some(),
                ])
            });
            assert_eq!((stands, found.await.unwrap()), (number % 3 != 2, [number % 3 != 2; 3]));
        }
        assert_eq!(total(&ledger, Some("alice"), Some(0)).await, 4 * (round + 1));
    }
}

#[tokio::test]
async fn a_short_task_is_read_from_its_row_and_the_audit_checks_that_copy() {
    let mut gateway = Gateway::stopped();
    gateway.database = None;
    gateway.configure("[agents.echo]\nlauncher = \"echo\"\n").serve().await;
    let mut sent = Vec::new();
    for text in ["Grüße".into(), "long ".repeat(500)] {
        let task = gateway.agent("echo").send(text).await;
        assert_eq!(gateway.agent("echo").get(task.id()).await, task);
        sent.push(task);
    }
    gateway.cli(&["audit", "verify"]).await.ok();

    gateway.stop().await;
    gateway.run_sql("UPDATE tasks SET summary = replace(summary, 'Grüße', 'forged')").await;
    gateway.serve().await;
    assert_eq!(gateway.agent("echo").get(sent[0].id()).await.answer(), "forged");
    let report = gateway.cli(&["audit", "verify"]).await;
    assert!(report.stdout.contains(&format!("the summary of task {} was altered", sent[0].id())));
}
