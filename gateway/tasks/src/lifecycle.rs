//! The changes of a task's state, each with its event, its audit entry and a call to the observers.
//!
//! Invariant: a task's state changes nowhere outside this crate, and never after it has settled.

pub use crate::{
    audit::{GATEWAY, LONGEST_SAID, audit},
    ending::canceled_note,
    offer::offer,
    settling::{abandon, give_up_fix, settle},
    states::{announce_queued, await_quota, is_queued, launch, notify, requeue, resume, wait},
    waiting::waits_for,
};
