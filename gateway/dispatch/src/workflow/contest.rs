//! Measures a contest's entries: their checks, their diffs and their cost.

use hopgate_launchers::workspace::GitError;
use hopgate_ledger::{BaseTestsResult, HeadResult, NewTestsResult, Outcome, Task, Thread};
use hopgate_tasks::Result;
use hopgate_workflows::{Event, Measured};

use super::driver::Driver;
use crate::changes::entries;

/// Of each entry's diff, for the judge.
const LONGEST_DIFF: usize = 96 << 10;

pub(super) async fn measure(driver: &Driver, seats: &[String]) -> Result<Event> {
    let (store, thread) = (&driver.services.store, driver.thread().await?);
    let id = thread.id.clone();
    let tasks = store.read_retrying(move |tx| Ok(tx.thread_tasks(&id)?)).await?;

    let mut all = Vec::new();
    for seat in seats.iter().map(|seat| Some(driver.record.entry_seat(seat))) {
        let tries = Vec::from_iter(tasks.iter().filter(|task| task.terms.seat == seat));
        match measure_one(driver, &thread, &tries).await {
            Ok(measured) => all.push(measured),
            Err(error) => return Ok(Event::Failed(store.mask(&error.to_string()))),
        }
    }
    Ok(Event::Measured(all))
}

/// `tries` are an entry's tasks, oldest first. There are several if a restart cut one short, and none if it was refused.
async fn measure_one(driver: &Driver, thread: &Thread, tries: &[&Task]) -> Result<Measured, GitError> {
    let mut measured = Measured::default();
    measured.cost = cost(tries);
    let Some(task) = tries.last().filter(|task| task.outcome == Some(Outcome::Ok)) else {
        return Ok(measured);
    };
    let size = entries::measure(&driver.services.changes, task, thread, LONGEST_DIFF).await?;
    (measured.task, measured.files, measured.lines) = (task.id.clone(), size.files, size.lines);
    measured.diff = driver.services.store.mask(&size.diff);
    let id = task.id.clone();
    let record = driver.services.store.read_retrying(move |tx| Ok(tx.task_check(&id)?)).await;
    let record = record.map_err(|error| GitError::Failed(error.to_string()))?;
    measured.base_fails = record.is_some_and(|record| record.fails_on_base());
    if let Some(check) = task.next.check {
        measured.head_passed = Some(check.head == HeadResult::Passed);
        measured.new_tests_passed_on_base = match check.new_tests_on_base {
            NewTestsResult::Passed => Some(true),
            NewTestsResult::Failed => Some(false),
            NewTestsResult::None => None,
        };
        measured.base_tests_passed = match check.base_tests_on_head {
            BaseTestsResult::Passed => Some(true),
            BaseTestsResult::Failed => Some(false),
            BaseTestsResult::Unchanged => None,
        };
    }
    Ok(measured)
}

fn cost(tries: &[&Task]) -> String {
    let spent = || tries.iter().map(|task| task.spent).filter(|spent| spent.turns > 0);
    let is_partial = spent().any(|it| it.cost_usd.is_none() || it.estimated_usd.is_some());
    let tokens =
        spent().fold(0, |sum: u64, it| sum.saturating_add(it.input_tokens).saturating_add(it.output_tokens));
    match spent().filter_map(|it| it.cost_usd).reduce(|sum, usd| sum + usd) {
        Some(usd) => format!("{}USD {usd:.4}", if is_partial { "at least " } else { "" }),
        None if tokens > 0 => format!("{tokens} tokens"),
        None if is_partial => "unknown".into(),
        None => "nothing".into(),
    }
}
