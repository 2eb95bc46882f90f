//! The rules of hopgate: admission, lifecycle, hops, budgets and approvals.
//!
//! Every function is synchronous and runs inside its caller's ledger transaction, with the [`Rules`] of that moment.
//! Running turns and delivering to the forge are left to `hopgate-dispatch`, which follows through a [`TaskObserver`].
//!
//! The files that change a task import in one direction, lowest first: `states`, `ending`, `gate`, `offer`, `answers`,
//! [`admission`], [`handover`], `settling`. [`lifecycle`] and [`approvals`] gather their public parts.
//!
//! Only what `hopgate-dispatch` exports of this crate is public API. The rest is hidden here, and may change.

#[doc(hidden)]
pub mod admission;
mod answers;
#[doc(hidden)]
pub mod approvals;
#[doc(hidden)]
pub mod audit;
#[doc(hidden)]
pub mod budget;
#[doc(hidden)]
pub mod control;
mod ending;
mod error;
mod gate;
#[doc(hidden)]
pub mod handover;
mod hop_counts;
#[doc(hidden)]
pub mod hops;
#[doc(hidden)]
pub mod lifecycle;
#[doc(hidden)]
pub mod mask;
#[doc(hidden)]
pub mod names;
#[doc(hidden)]
pub mod notes;
mod observer;
mod offer;
mod patterns;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod push;
#[doc(hidden)]
pub mod recovery;
#[doc(hidden)]
pub mod replies;
#[doc(hidden)]
pub mod request;
#[doc(hidden)]
pub mod rights;
#[doc(hidden)]
pub mod rows;
mod rules;
mod schedule;
mod settings;
mod settling;
mod span;
mod states;
#[doc(hidden)]
pub mod steering;
#[cfg(test)]
mod tests;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod threads;
#[doc(hidden)]
pub mod traces;
mod trigger;
#[doc(hidden)]
pub mod triggers;
mod wait;
mod waiting;

pub use error::{Error, Result, StartError};
#[doc(hidden)]
pub use observer::{Change, TaskObserver};
pub use policy::Policy;
pub use request::Request;
#[doc(hidden)]
pub use rules::{AgentRules, MirrorMode, QueueLength, Rules, SummonsReader};
pub use schedule::Schedule;
pub use settings::{Limits, Prices, Skill};
pub use span::{AttributeValue, EndedSpan, SpanKind, TraceContext, Tracer};
pub use trigger::{Trigger, TriggerKind};
pub use wait::Wait;
