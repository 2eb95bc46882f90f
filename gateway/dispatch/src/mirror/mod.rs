//! The forge as a door and as the mirror.
//!
//! Both directions go through the outbox, so both are stored first, handled in order and retried:
//! [`inbound`] has a lane for each issue, and [`outbound`] one for each thread.
//!
//! Invariant: no task waits for the forge, unless `require_mirror` says so.

mod attachments;
mod audience;
mod briefing;
mod check_text;
mod checks;
mod comment_record;
mod description;
mod hunks;
pub(crate) mod inbound;
mod issue_state;
mod merge;
mod observer;
pub(crate) mod outbound;
mod outgoing;
mod pulls;
mod read_issue;
mod repos;
mod restored;
mod review;
mod review_draft;
mod said;
mod service;
mod summons;
mod threads;
pub(crate) mod tools;
pub(crate) mod triggers;
mod verify;
mod waits;

pub(crate) use self::{
    briefing::brief,
    checks::{checked, with_check},
    merge::MergeReport,
    observer::Observer,
    outgoing::PUSHED,
    pulls::{comment_on_pull, lane_opening_pull, name_pull, pushed},
    service::Mirror,
    summons::Summons,
    verify::verify,
    waits::keep_waits_true,
};
