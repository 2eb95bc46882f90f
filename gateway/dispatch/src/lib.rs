//! Everything between a door and a runner: admission, policy, hops, the scheduler, the agents' tools and delivery.
//!
//! A door authenticates its caller and translates. Every other check is made here, by [`Dispatcher`].

mod admin;
mod admission;
mod approvals;
mod audit;
mod backup;
mod budget;
mod calls;
mod changes;
mod cleanup;
mod control;
mod core;
mod dispatcher;
mod environment;
mod error;
mod forge;
mod hops;
mod lifecycle;
mod mask;
mod memory;
mod metrics;
mod node;
mod outbox;
mod overview;
mod policy;
mod push;
mod queue;
mod request;
mod rights;
mod scheduler;
mod settings;
mod shell;
mod snapshot;
mod streams;
mod text;
mod threads;
mod tools;
mod turn;
mod workflow;

pub use admin::Hops;
pub use audit::{AuditReport, Finding};
pub use backup::{back_up, copy_ledger};
pub use calls::Page;
pub use cleanup::Cleanup;
pub use dispatcher::Dispatcher;
pub use environment::{
    EnvironmentRecord, EnvironmentSettings, EnvironmentState, RepoSettings, list_environments,
};
pub use error::{Error, StartError};
pub use forge::*;
pub use hopgate_ledger::{
    Answer, Approval, Asked, AuditEntry, Budget, Caller, CallerKind, Door, Event, File, OutboxEntry, Outcome,
    PushConfig, Scope, Spent, State, Status, Task, TaskFilter, Thread, ToolCall, ToolState, Update,
};
pub use memory::*;
pub use node::NodeSettings;
pub use outbox::Undelivered;
pub use overview::View;
pub use policy::Policy;
pub use push::Pusher;
pub use request::Request;
pub use rights::{may_use_agent, may_use_skill};
pub use settings::{Agent, Limits, McpServer, Prices, Settings, Skill};
pub use snapshot::Snapshot;
pub use streams::Updates;
pub use workflow::*;
