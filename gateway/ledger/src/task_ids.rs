//! Makes task ids, which are UUIDs of version 7.
//!
//! Invariant: a thread's task ids sort in the order of admission, whatever the nodes' clocks say. A seat's tasks are
//! launched in that order.

use std::sync::{Mutex, PoisonError};

use uuid::{Builder, Uuid};

use crate::{error::Result, locks::Key, sql::params, thread::Thread, tx::Tx};

/// The last id that this process made.
static LAST: Mutex<Uuid> = Mutex::new(Uuid::nil());

impl Tx<'_> {
    /// An id for a thread's next task. It sorts after the thread's other tasks and after this process's earlier ids.
    pub fn new_task_id(&self, thread: &Thread) -> Result<String> {
        self.lock(Key::Thread, &thread.id)?;
        let latest = self.latest_task_id(thread)?.filter(|id| id.get_version_num() == 7).unwrap_or_default();
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        *last = id_after(latest.max(*last), self.now(), Uuid::new_v4());
        let id = last.to_string();
        drop(last);
        // Nothing is stored under a new id, which saves asking.
        self.own(Key::Log, &id);
        self.cache(|recent| &mut recent.last_events, &id, 0);
        self.cache(|recent| &mut recent.hops, &id, 0);
        self.cache(|recent| &mut recent.logs, &id, Default::default());
        self.cache(|recent| &mut recent.without_receivers, &id, ());
        if self.is_postgres() {
            self.cache(|recent| &mut recent.followers, &id, Vec::new());
        }
        self.lock_task_in(&id, &thread.id).map(|()| id)
    }

    fn latest_task_id(&self, thread: &Thread) -> Result<Option<Uuid>> {
        // Each admission is audited, so a thread with no entries has no tasks. The caller's copy may be out of date;
        // the stored row costs nothing, because the audit reads it next and the writer caches it.
        if thread.audit_seq == 0 && self.thread(&thread.id)?.is_none_or(|stored| stored.audit_seq == 0) {
            return Ok(None);
        }
        let sql = "SELECT id FROM tasks WHERE thread = $1 ORDER BY id DESC LIMIT 1";
        Ok(self.one(sql, params![thread.id], |row| row.get::<String>())?.and_then(|id| id.parse().ok()))
    }
}

/// An id of the time `now`, or the next after `floor` if that is later. Its last 32 bits are always random.
fn id_after(floor: Uuid, now: i64, random: Uuid) -> Uuid {
    let [_, _, _, _, _, _, tail @ ..] = random.into_bytes();
    let fresh = Builder::from_unix_timestamp_millis(now.try_into().unwrap_or(0), &tail).into_uuid();
    if fresh > floor { fresh } else { with_ordinal(fresh, ordinal(floor) + 1) }
}

/// The three runs of bits that order ids, as their shift and width. The version and the variant lie between them.
const ORDINAL: [(u32, u32); 3] = [(80, 48), (64, 12), (32, 30)];

fn ordinal(id: Uuid) -> u128 {
    ORDINAL
        .iter()
        .fold(0, |high, (shift, width)| high << width | (id.as_u128() >> shift) & ((1 << width) - 1))
}

fn with_ordinal(id: Uuid, mut ordinal: u128) -> Uuid {
    let mut bits = id.as_u128();
    for (shift, width) in ORDINAL.into_iter().rev() {
        let mask = (1 << width) - 1;
        bits = bits & !(mask << shift) | (ordinal & mask) << shift;
        ordinal >>= width;
    }
    Uuid::from_u128(bits)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        audit::{AuditEntry, AuditKind},
        in_memory::InMemory,
        task::Task,
        thread::Place,
    };

    fn millis(id: Uuid) -> i64 {
        i64::try_from(id.as_u128() >> 80).unwrap()
    }

    #[test]
    fn ids_follow_the_clock_and_rise_when_it_stands_or_goes_back() {
        let mut last = Uuid::nil();
        for (now, shown) in [(5000, 5000), (5000, 5000), (4000, 5000), (6000, 6000)] {
            let floor = last;
            last = id_after(floor, now, Uuid::from_u128(7));
            assert!(last.to_string() > floor.to_string());
            assert_eq!((last.get_version_num(), millis(last)), (7, shown));
        }
    }

    #[test]
    fn a_full_counter_carries_into_the_time() {
        let next = id_after(id_after(Uuid::nil(), 5000, Uuid::max()), 0, Uuid::nil());
        assert_eq!(next.to_string(), "00000000-1389-7000-8000-000000000000");
    }

    #[test]
    fn a_task_sorts_after_one_from_a_node_whose_clock_is_ahead() -> Result<()> {
        InMemory::new()?.write(|tx| {
            let thread = Thread::new("t".into(), "t".into(), Place::default());
            tx.save_thread(&thread)?;
            let theirs = id_after(Uuid::nil(), tx.now() + 60_000, Uuid::new_v4()).to_string();
            tx.insert_task(&Task { id: theirs.clone(), thread: "t".into(), ..Task::default() })?;
            tx.audit(AuditEntry::new("t", AuditKind::Admission, "dana", &().into()))?;

            // `thread` is the copy from before that admission.
            let ours = [tx.new_task_id(&thread)?, tx.new_task_id(&thread)?];
            assert!(theirs < ours[0] && ours[0] < ours[1], "{theirs} {ours:?}");
            Ok(())
        })
    }
}
