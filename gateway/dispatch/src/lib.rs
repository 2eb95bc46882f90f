//! Everything between a door and a runner: the scheduler, turns, the agents' tools and delivery.
//!
//! A door authenticates its caller and translates. Every other check is made here, by [`Dispatcher`],
//! with the rules of `hopgate-tasks`.

mod api;
mod backup;
mod changes;
mod checks;
mod cleanup;
mod compat;
mod config;
mod delivery;
mod discrepancy;
mod dispatcher;
mod endings;
mod environment;
mod failure;
mod files;
mod findings;
mod forge;
mod live_turn;
mod memory;
mod metrics;
mod mirror;
mod node;
mod push;
mod read_ahead;
mod receipt;
mod runtime;
mod search_index;
mod settings;
mod shell;
mod shutdown;
mod snapshot;
mod store;
mod streams;
mod sync;
mod tool_schema;
mod tools;
mod transcript;
mod triggers;
mod turn;
mod undelivered;
mod usage;
mod wiring;
mod workflow;

pub use api::{
    admin::Hops,
    audit::{AuditReport, Finding},
    calls::Page,
    status::StatusReport,
    triggers::{TriggerEventReport, TriggerReport, WebhookEvent, WebhookReceipt},
    views::View,
};
pub use backup::{back_up, copy_ledger};
#[expect(deprecated, reason = "this is where the old names are exported")]
pub use compat::Letter;
pub use dispatcher::Dispatcher;
pub use environment::{EnvironmentRecord, EnvironmentState, list_environments};
pub use forge::{ForgeCheck, check_forge, check_forge_triggers};
pub use hopgate_ledger::{
    Answer, Approval, Asked, AuditEntry, Budget, Caller, CallerKind, Door, Event, File, OutboxEntry, Outcome,
    PushConfig, Scope, Spent, State, Status, Task, TaskFilter, Thread, ToolCall, ToolState, Update,
};
pub use hopgate_ledger::{Matches, TaskSearch};
pub use hopgate_tasks::{AttributeValue, EndedSpan, SpanKind, TraceContext, Tracer};
pub use hopgate_tasks::{
    Error, Limits, Policy, Prices, Request, Schedule, Skill, StartError, Trigger, TriggerKind, Wait,
    rights::{may_use_agent, may_use_skill},
};
pub use memory::*;
pub use settings::{
    Agent, Cleanup, EnvironmentSettings, ForgeSettings, McpServer, MemorySettings, NodeSettings, Pusher,
    RECEIPT_PREDICATE_TYPE, ReceiptSigner, RepoSettings, Settings, Workflow, WorkflowKind,
};
pub use snapshot::Snapshot;
pub use streams::Updates;
pub use undelivered::Undelivered;
pub use usage::{UsageGroup, UsageReport, UsageRow};
