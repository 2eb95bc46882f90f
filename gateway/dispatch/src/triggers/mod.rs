//! The triggers that no forge sets off: schedules and webhooks. Each of their tasks starts a thread.

pub(crate) mod places;
pub(crate) mod schedules;
pub(crate) mod webhooks;
