//! Holds each person to `forge.mentions_per_hour`.
//!
//! Invariant: a mention counts at the time when it was written, so that a catch-up is no burst.

use crate::settings::ForgeSettings;
use hopgate_ledger::{AuditEntry, AuditKind, Tx};
use hopgate_tasks::{Result, audit::GATEWAY};
use serde_json::json;

use crate::mirror::outgoing::notice;

const HOUR_MILLIS: i64 = 60 * 60 * 1000;

/// Counts a mention and returns true, or records that it is one too many. `written_at` is on the forge's clock.
pub(super) fn admits(
    tx: &mut Tx,
    forge: &ForgeSettings,
    thread: &str,
    login: &str,
    written_at: i64,
) -> Result<bool> {
    let (most, table) = (forge.mentions_per_hour, forge.name.table());
    if most == 0 {
        return Ok(true);
    }
    // Issues are handled side by side, so later mentions may have been counted already.
    let (person, near) = (
        forge.name.qualify(login.to_lowercase()),
        written_at - HOUR_MILLIS + 1..=written_at + HOUR_MILLIS - 1,
    );
    if most_in_an_hour(&tx.mention_times(&person, near.clone(), false)?) < most as usize {
        tx.add_mention(&person, written_at, false)?;
        return Ok(true);
    }
    let reason = format!("{login} has reached the limit of {most} mentions in an hour");
    tx.audit(AuditEntry::new(thread, AuditKind::Refusal, GATEWAY, &json!({ "reason": reason })))?;
    if tx.mention_times(&person, near, true)?.is_empty() {
        tx.add_mention(&person, written_at, true)?;
        let text = format!(
            "That was not done: {reason} (`{table}.mentions_per_hour`). Further mentions over the limit start nothing \
             and get no answer, so write them again later. Commands and answers to questions still work."
        );
        notice(tx, thread, &text)?;
    }
    Ok(false)
}

/// `times` are in order.
fn most_in_an_hour(times: &[i64]) -> usize {
    let in_hour_from =
        |(index, start): (usize, &i64)| times.partition_point(|at| *at < start + HOUR_MILLIS) - index;
    times.iter().enumerate().map(in_hour_from).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use hopgate_ledger::{Ledger, Place, Thread};

    use super::*;

    /// Which of the mentions at these minutes a limit of two admits.
    async fn admitted<const N: usize>(minutes: [i64; N]) -> Vec<bool> {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, _) = Ledger::open(folder.path()).unwrap();
        let mut forge = ForgeSettings::new("https://git.example".parse().unwrap(), "t".into(), "a/b");
        forge.mentions_per_hour = 2;
        let admitted = ledger.write(move |tx: &mut Tx| -> Result<Vec<bool>> {
            tx.save_thread(&Thread::new("t".into(), "t".into(), Place::default()))?;
            minutes.into_iter().map(|minute| admits(tx, &forge, "t", "Alice", minute * 60_000)).collect()
        });
        admitted.await.unwrap()
    }

    #[tokio::test]
    async fn a_catch_up_in_any_order_is_no_burst() {
        let admitted = admitted([180, 0, 60, 30, 90, 150, 120, 181]).await;
        assert_eq!(admitted, [true, true, true, true, true, true, true, false]);
    }

    #[tokio::test]
    async fn a_burst_in_any_order_is_held_to_the_limit() {
        for minutes in [[1, 2, 3, 4], [4, 3, 2, 1], [1, 4, 2, 3], [2, 3, 1, 4]] {
            assert_eq!(admitted(minutes).await, [true, true, false, false], "{minutes:?}");
        }
        // No hour has all three.
        assert_eq!(admitted([0, 60, 30]).await, [true, true, true]);
    }
}
