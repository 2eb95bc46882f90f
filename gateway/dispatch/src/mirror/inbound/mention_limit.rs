//! Holds each person to `forge.mentions_per_hour`.
//!
//! Invariant: a mention counts at the time when it was written, so that a catch-up is no burst.

use hopgate_ledger::{AuditEntry, AuditKind, Tx};
use hopgate_tasks::{Result, audit::GATEWAY};
use serde_json::json;

use crate::mirror::outgoing::notice;

const HOUR_MILLIS: i64 = 60 * 60 * 1000;

/// Counts a mention and returns true, or records that it is one too many. `written_at` is on the forge's clock.
pub(super) fn admits(tx: &mut Tx, most: u32, thread: &str, login: &str, written_at: i64) -> Result<bool> {
    if most == 0 {
        return Ok(true);
    }
    let (person, hour_before) = (login.to_lowercase(), written_at - HOUR_MILLIS + 1);
    if tx.count_mentions(&person, hour_before..=written_at, false)? < most.into() {
        tx.add_mention(&person, written_at, false)?;
        return Ok(true);
    }
    let reason = format!("{login} has reached the limit of {most} mentions in an hour");
    tx.audit(AuditEntry::new(thread, AuditKind::Refusal, GATEWAY, &json!({ "reason": reason })))?;
    // Issues are handled side by side, so the notice may be for a later mention.
    if tx.count_mentions(&person, hour_before..=written_at + HOUR_MILLIS, true)? == 0 {
        tx.add_mention(&person, written_at, true)?;
        let text = format!(
            "That was not done: {reason} (`forge.mentions_per_hour`). Further mentions over the limit start nothing \
             and get no answer, so write them again later. Commands and answers to questions still work."
        );
        notice(tx, thread, &text)?;
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use hopgate_ledger::{Ledger, Place, Thread};

    use super::*;

    #[tokio::test]
    async fn a_catch_up_in_any_order_is_no_burst() {
        let folder = tempfile::tempdir().unwrap();
        let (ledger, _) = Ledger::open(folder.path()).unwrap();
        let admitted = ledger.write(|tx: &mut Tx| -> Result<Vec<bool>> {
            tx.save_thread(&Thread::new("t".into(), "t".into(), Place::default()))?;
            let minutes = [180, 0, 60, 30, 90, 150, 120, 181];
            minutes.into_iter().map(|minute| admits(tx, 2, "t", "Alice", minute * 60_000)).collect()
        });
        assert_eq!(admitted.await.unwrap(), [true, true, true, true, true, true, true, false]);
    }
}
