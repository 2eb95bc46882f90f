//! What keeps a gateway going: the scheduler, the outbox's workers, the node's lease and the ledger's notices.
//!
//! It knows neither what a turn does nor how an entry is delivered. [`Driver`] and [`Deliverer`] stand for those.

pub(crate) mod approvals;
pub(crate) mod lease;
pub(crate) mod notices;
mod outbox;
pub(crate) mod placement;
mod queue;
mod scheduler;

pub(crate) use self::{
    outbox::{Deliverer, Outbox},
    queue::{Began, Lane},
    scheduler::{Driver, Run, Scheduler},
};
