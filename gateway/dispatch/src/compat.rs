//! Names that earlier releases exported.

/// The earlier name of [`OutboxEntry`](hopgate_ledger::OutboxEntry).
#[deprecated(note = "use `OutboxEntry`")]
pub type Letter = hopgate_ledger::OutboxEntry;
