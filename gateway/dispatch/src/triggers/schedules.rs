//! Fires each schedule when it is due.
//!
//! Invariant: the ledger holds the time up to which a schedule has been served. The transaction that makes a run's
//! tasks moves that time to the present, so all that was missed is one run, and of several nodes one makes it.

use std::time::Duration;

use hopgate_ledger::{Outcome, Place, Tx};
use hopgate_tasks::{
    Error, Result, Rules, Schedule, Trigger,
    admission::Target,
    text,
    triggers::{self, Cause, Fired, Firing},
};

use super::places;
use crate::store::Store;

/// A timer follows neither a clock that is set nor a machine that sleeps, so the clock is read this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);
/// A clock that goes back by more than this, in milliseconds, was wrong. Waiting for it would skip runs.
const LONGEST_SETBACK: i64 = 3 * 3_600_000;

/// Serves the schedules of the current config until the gateway begins to stop.
pub(crate) async fn keep_firing(store: Store) {
    let (mut reloads, mut known) = (store.reloads(), Vec::<String>::new());
    loop {
        let config = store.config();
        let schedules = config.rules.triggers.iter().filter_map(|it| Some((it, it.schedule.as_ref()?)));
        let settings =
            Vec::from_iter(schedules.clone().map(|(trigger, schedule)| setting(trigger, schedule)));
        // One that is put back later has missed nothing.
        for gone in
            std::mem::replace(&mut known, settings.clone()).into_iter().filter(|it| !settings.contains(it))
        {
            drop(store.write_retrying(move |_, tx| Ok(tx.set_setting(&gone, "")?)).await);
        }
        let serving = async {
            futures::future::join_all(schedules.map(|(trigger, schedule)| serve(&store, trigger, schedule)))
                .await;
            std::future::pending::<()>().await;
        };
        tokio::select! {
            biased;
            () = store.shutdown().draining.cancelled() => return,
            _ = reloads.changed() => {}
            () = serving => {}
        }
    }
}

async fn serve(store: &Store, trigger: &Trigger, schedule: &Schedule) {
    loop {
        let wait = fire_if_due(store, trigger, schedule).await.unwrap_or_else(|error| {
            tracing::warn!(%error, trigger = trigger.name, "a schedule will be tried again");
            LONGEST_SLEEP
        });
        tokio::time::sleep(wait.min(LONGEST_SLEEP)).await;
    }
}

/// Returns how long there is nothing to do.
async fn fire_if_due(store: &Store, trigger: &Trigger, schedule: &Schedule) -> Result<Duration> {
    let (trigger, schedule) = (trigger.clone(), schedule.clone());
    let (name, copy) = (setting(&trigger, &schedule), schedule.clone());
    let looked = store.write(move |_, tx| {
        let now = tx.now();
        if served_until(tx, &name)?.is_none_or(|served| served > now + LONGEST_SETBACK) {
            tx.set_setting(&name, &now.to_string())?;
        }
        Ok((copy.next_after(served_until(tx, &name)?.unwrap_or(now)), now))
    });
    let (Some(due), now) = looked.await? else { return Ok(LONGEST_SLEEP) };
    if due > now {
        return Ok(Duration::from_millis(due.abs_diff(now)));
    }
    let places = places::all(store, &trigger).await;
    let fired = store.write(move |rules, tx| {
        // Another node was first.
        if next_run(tx, &trigger)? != Some(due) {
            return Ok(Duration::ZERO);
        }
        let (key, mut what) = (due.to_string(), format!("due at {}", schedule.show(due)));
        if schedule.next_after(due).is_some_and(|next| next <= tx.now()) {
            what += ", and missed since";
        }
        match places {
            Ok(places) => {
                tx.set_setting(&setting(&trigger, &schedule), &tx.now().max(due).to_string())?;
                run(rules, tx, &trigger, (&key, &what), &Cause::Service, places)?;
                Ok(Duration::ZERO)
            }
            Err(error) => {
                triggers::skip(rules, tx, &trigger, &key, &what, &format!("it is put off: {error}"))?;
                Ok(LONGEST_SLEEP)
            }
        }
    });
    fired.await
}

/// When a trigger is next due, if it is a schedule. That is in the past while no gateway serves it.
pub(crate) fn next_run(tx: &Tx, trigger: &Trigger) -> Result<Option<i64>> {
    let Some(schedule) = &trigger.schedule else { return Ok(None) };
    Ok(schedule.next_after(served_until(tx, &setting(trigger, schedule))?.unwrap_or(tx.now())))
}

/// Makes one task for each place whose last run has ended. Returns each one's description, and what became of it.
pub(crate) fn run(
    rules: &Rules,
    tx: &mut Tx,
    trigger: &Trigger,
    (key, what): (&str, &str),
    cause: &Cause,
    places: Vec<(String, Result<Place>)>,
) -> Result<Vec<(String, Fired)>> {
    let mut all = Vec::new();
    for (repo, place) in places {
        let key = format!("{key}:{repo}");
        let what = if repo.is_empty() { what.to_owned() } else { format!("{repo}: {what}") };
        let last_run = text::digest(["last run", &trigger.name, &repo]);
        let open = tx.repeat(&last_run, 0)?.map(|first| tx.open_chain_tasks(&first)).transpose()?;
        // A held hop blocks nothing.
        let place = match open.into_iter().flatten().find(|task| task.outcome != Some(Outcome::HopCap)) {
            Some(task) => Err(Error::WrongState(format!(
                "the last run has not ended; wait for the task {}, or cancel it",
                task.id
            ))),
            None => place,
        };
        let fired = match place {
            Ok(place) => {
                let firing = Firing::new(key, &what, Target::Unstored(place), cause.clone());
                triggers::fire(rules, tx, trigger, firing)?
            }
            Err(refusal) => {
                triggers::skip(rules, tx, trigger, &key, &what, &refusal.to_string())?;
                Fired::Refused(refusal)
            }
        };
        if let Fired::Task(task) = &fired {
            tx.remember_request(&last_run, &task.id)?;
        }
        all.push((what, fired));
    }
    Ok(all)
}

/// Names the time up to which a schedule has been served. A new pattern starts afresh.
fn setting(trigger: &Trigger, schedule: &Schedule) -> String {
    format!("schedule {} {schedule}", trigger.name)
}

fn served_until(tx: &Tx, setting: &str) -> Result<Option<i64>> {
    Ok(tx.setting(setting)?.and_then(|time| time.parse().ok()))
}
