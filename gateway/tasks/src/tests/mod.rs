//! The rules together, on a ledger in memory. Nothing runs: a test takes each turn itself.

mod admission;
mod approvals;
mod budgets;
mod control;
mod hops;
mod recovery;
mod triggers;
mod world;
