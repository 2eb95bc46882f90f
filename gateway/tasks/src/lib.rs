//! The rules of hopgate: admission, lifecycle, hops, budgets and approvals.
//!
//! Every function is synchronous and runs inside its caller's ledger transaction, with the [`Rules`] of that moment.
//! Running turns and delivering to the forge are left to `hopgate-dispatch`, which follows through a [`TaskObserver`].
//!
//! The files that change a task import in one direction, lowest first: `states`, `ending`, `gate`, `offer`, `answers`,
//! [`admission`], `settling`. [`lifecycle`] and [`approvals`] gather their public parts.

pub mod admission;
mod answers;
pub mod approvals;
pub mod audit;
pub mod budget;
pub mod control;
mod ending;
mod error;
mod gate;
mod hop_counts;
pub mod hops;
pub mod lifecycle;
pub mod mask;
mod observer;
mod offer;
pub mod policy;
pub mod push;
pub mod recovery;
pub mod request;
pub mod rights;
pub mod rows;
mod rules;
mod settings;
mod settling;
mod states;
#[cfg(test)]
mod tests;
pub mod text;
pub mod threads;

pub use error::{Error, Result, StartError};
pub use observer::{Change, TaskObserver};
pub use policy::Policy;
pub use request::Request;
pub use rules::{AgentRules, MirrorMode, QueueLength, Rules, SummonsReader};
pub use settings::{Limits, Prices, Skill};
