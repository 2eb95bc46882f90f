//! Applies the rule in [`crate::hops`] to the counts in the ledger.
//!
//! The ledger stores a thread's count as one number. When each hop was counted is read from the audit.

use hopgate_ledger::{AuditEntry, AuditKind, Task, Thread, Tx};

use crate::{
    audit::{self, AdmissionDetail, ControlDetail},
    error::Result,
    hops::{self, Ask, Asker, Counted, Counts},
    rows::load_thread,
    rules::Rules,
};

/// Counts one request for a task against its thread and its chain. `claimed` is the sending chain's own count.
pub(crate) fn count_hop(
    rules: &Rules,
    tx: &mut Tx,
    task: &Task,
    asker: Asker,
    claimed: u32,
    said_at: Option<i64>,
) -> Result<Counted> {
    let thread = load_thread(tx, &task.thread)?;
    let before = Counts { thread: thread.hops, chain: tx.chain_hops(&task.chain)? };
    let later_hops = hops_since(tx, &thread, said_at.filter(|_| asker == Asker::Person))?;
    let counted = hops::count(Ask { asker, claimed, later_hops }, before, rules.limits.hop_cap);
    if counted.counts.thread != before.thread {
        tx.set_thread_hops(&task.thread, counted.counts.thread)?;
    }
    if counted.counts.chain != before.chain {
        tx.set_chain_hops(&task.chain, counted.counts.chain)?;
    }
    Ok(counted)
}

/// Resets a thread's count for a person's words, which need not ask for a task.
///
/// `said_at` is when she wrote them, and `None` is now. Hops from that time on stay counted, as she had not seen them.
pub fn reset_hops(tx: &mut Tx, thread: &str, said_at: Option<i64>) -> Result<()> {
    let thread = load_thread(tx, thread)?;
    let words = Ask { asker: Asker::Person, claimed: 0, later_hops: hops_since(tx, &thread, said_at)? };
    let counted = hops::count(words, Counts { thread: thread.hops, chain: 0 }, u32::MAX);
    Ok(tx.set_thread_hops(&thread.id, counted.counts.thread)?)
}

fn hops_since(tx: &Tx, thread: &Thread, time: Option<i64>) -> Result<u32> {
    let Some(time) = time.filter(|_| thread.hops > 0) else { return Ok(0) };
    Ok(tx.audit_entries_since(&thread.id, time)?.iter().map(hops_in).fold(0, u32::saturating_add))
}

/// How many hops an entry stands for.
fn hops_in(entry: &AuditEntry) -> u32 {
    if entry.is(AuditKind::Admission) {
        audit::detail(entry).is_some_and(|detail: AdmissionDetail| detail.counted).into()
    } else if entry.is(AuditKind::Control)
        && let Some(ControlDetail::ResetHops { released }) = audit::detail(entry)
    {
        released
    } else {
        0
    }
}
