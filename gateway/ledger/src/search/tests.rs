//! Search on SQLite, against a plain scan. `tests/search` has the rest, on both databases.

use super::{
    index::{SQLITE_BY_TERMS, SQLITE_BY_TIME},
    *,
};
use crate::{
    event::{Asked, Event},
    in_memory::InMemory,
    sql::params,
    task::State,
    thread::Thread,
};

fn index_all(tx: &mut Tx) -> Result<()> {
    while let Some(batch) = tx.next_search_batch()? {
        tx.index_batch(&batch)?;
    }
    Ok(())
}

/// A task in a thread of its own. It has settled if it has an outcome.
fn add(
    tx: &mut Tx,
    id: &str,
    member: &str,
    at: i64,
    outcome: Option<Outcome>,
    answer: &[&str],
) -> Result<()> {
    tx.save_thread(&Thread { id: id.into(), context: id.into(), ..Thread::default() })?;
    tx.add_member(id, member)?;
    let mut task = Task { id: id.into(), thread: id.into(), ..Task::default() };
    tx.insert_task(&task)?;
    tx.append(id, Event::Asked(Asked::new(member, "the request")))?;
    answer.iter().try_for_each(|piece| tx.append(id, Event::Text((*piece).into())).map(drop))?;
    (task.state, task.outcome, task.updated_at) =
        (outcome.map_or(State::Working, Outcome::state), outcome, at);
    tx.update_task(&task)
}

fn with_text(text: &str) -> TaskSearch {
    let filter = TaskFilter { limit: 3, ..TaskFilter::default() };
    TaskSearch { text: Some(text.into()), filter, ..TaskSearch::default() }
}

fn all_pages(tx: &Tx, member: Option<&str>, mut search: TaskSearch) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    loop {
        let page = tx.search_tasks(member, &search)?.unwrap();
        ids.extend(page.tasks.into_iter().map(|task| task.id));
        search.filter.after = page.next;
        if search.filter.after.is_none() {
            assert_eq!(page.total, ids.len() as u64);
            return Ok(ids);
        }
    }
}

#[test]
fn open_waiting_and_indexed_tasks_page_together_as_a_plain_scan_finds_them() -> Result<()> {
    InMemory::new()?.write(|tx| {
        let mut tasks = Vec::new();
        for number in 0..60_usize {
            let (id, at) = (format!("{:02}", number * 7 % 60), (number % 7) as i64);
            let (member, word) =
                (["alice", "bob"][number % 2], ["red", "blue", "blue", "red", "red"][number % 5]);
            let outcome = [Some(Outcome::Ok), Some(Outcome::Quota), None][number % 3];
            add(tx, &id, member, at, outcome, &[word])?;
            tasks.push((at, id, member, word, outcome));
            if number == 40 {
                index_all(tx)?;
            }
        }
        tasks.sort_by_key(|task| std::cmp::Reverse((task.0, task.1.clone())));
        for choice in 0..32 {
            let (member, mut search) = ((choice & 1 > 0).then_some("bob"), with_text("RED"));
            search.text.take_if(|_| choice & 2 > 0);
            search.outcome = (choice & 4 > 0).then_some(Outcome::Ok);
            search.filter.updated_since = (choice & 8 > 0).then_some(2);
            search.updated_before = (choice & 16 > 0).then_some(5);
            let wanted = tasks.iter().filter(|(at, _, owner, word, outcome)| {
                member.is_none_or(|member| member == *owner)
                    && (search.text.is_none() || *word == "red")
                    && (search.outcome.is_none() || search.outcome == *outcome)
                    && (search.filter.updated_since.unwrap_or(0)..search.updated_before.unwrap_or(9))
                        .contains(at)
            });
            let wanted = Vec::from_iter(wanted.map(|task| task.1.clone()));
            assert_eq!(all_pages(tx, member, search)?, wanted, "{choice}");
        }
        Ok(())
    })
}

#[test]
fn a_batch_that_was_read_before_a_thread_moved_is_not_written() -> Result<()> {
    InMemory::new()?.write(|tx| {
        add(tx, "1", "alice", 5, Some(Outcome::Ok), &[])?;
        let move_to = |tx: &mut Tx, repo: &str| {
            let thread = Thread { repo: Some(repo.into()), ..tx.thread("1")?.unwrap() };
            tx.save_thread(&thread)
        };
        let found = |tx: &Tx| {
            ["acme/old", "acme/new"].map(|repo| {
                let search = TaskSearch { repo: repo.parse().ok(), ..with_text("request") };
                all_pages(tx, None, search).unwrap().len()
            })
        };
        move_to(tx, "acme/old")?;
        let stale = tx.next_search_batch()?.unwrap();
        index_all(tx)?;
        assert_eq!(found(tx), [1, 0]);
        move_to(tx, "acme/new")?;
        for _ in 0..2 {
            tx.index_batch(&stale)?;
            assert_eq!(found(tx), [0, 1]);
            index_all(tx)?;
        }
        Ok(())
    })
}

#[test]
fn a_long_answer_is_found_by_both_ends_and_a_damaged_one_holds_up_nothing() -> Result<()> {
    InMemory::new()?.write(|tx| {
        let filler = String::from_iter((0..30_000).map(|number| format!(" w{number}")));
        add(
            tx,
            "1",
            "alice",
            1,
            Some(Outcome::Ok),
            &["fir", "st", &filler, " middle", &filler, " la", "st"],
        )?;
        add(tx, "2", "alice", 2, Some(Outcome::Ok), &["lost"])?;
        add(tx, "3", "alice", 3, Some(Outcome::Ok), &["later"])?;
        tx.execute("UPDATE events SET body = '{' WHERE task = '2'", params![])?;
        for _ in 0..2 {
            let found =
                ["first last", "middle", "lost", "later"].map(|text| all_pages(tx, None, with_text(text)));
            assert_eq!(found.map(|ids| ids.unwrap().concat()), ["1", "", "", "3"]);
            index_all(tx)?;
        }
        Ok(())
    })
}

#[test]
fn a_lookup_seeks_and_sorts_nothing() -> Result<()> {
    InMemory::new()?.write(|tx| {
        for (sql, ways) in [
            (
                SQLITE_BY_TERMS,
                ["search_terms VIRTUAL TABLE INDEX", "search_tasks USING INTEGER PRIMARY KEY (rowid=?)"],
            ),
            (SQLITE_BY_TIME, ["SEARCH search_tasks", "(rowid>? AND rowid<?)"]),
        ] {
            let steps =
                tx.all(&format!("EXPLAIN QUERY PLAN {sql}"), params!["a", 0_u32, 0_u32, "[]"], |row| {
                    (0..3).try_for_each(|_| row.count().map(drop))?;
                    row.get::<String>()
                })?;
            let plan = steps.join("\n");
            assert!(ways.iter().all(|way| plan.contains(way)) && !plan.contains("TEMP B-TREE"), "{plan}");
        }
        Ok(())
    })
}
