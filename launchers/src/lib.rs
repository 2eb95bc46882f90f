//! Runs headless coding CLIs in a sandbox and reads their output.
//!
//! A [`Runner`] takes a [`Turn`] and yields [`Event`]s. What the turn may ask back goes through a [`Host`].

mod event;
mod host;
pub mod remote;
mod runner;
pub mod workspace;

pub use event::{Ending, Event, Failure, FailureKind, Session, ToolCall, ToolState, Usage};
pub use host::{Action, Host, Tool, ToolReply, Verdict};
pub use runner::{Events, Needs, Remark, Runner, Turn};
