//! `[limits]`, and the budgets that several tables share.

use std::time::Duration;

use hopgate_dispatch::Budget;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Dollars, Size, SizeLimit, Time};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LimitsTable {
    /// Hops that run before a person is needed. Default: 3.
    hop_cap: Option<u32>,
    /// Tasks at once. Default: 8.
    max_running: Option<u32>,
    /// Queued tasks per client. Default: 10000.
    max_queued: Option<u32>,
    /// Default: `"1h"`.
    turn_timeout: Option<Time>,
    /// How long a turn may be silent. Default: `"20m"`.
    idle_timeout: Option<Time>,
    /// Default: `"24h"`.
    approval_timeout: Option<Time>,
    /// How long running turns may go on at shutdown. `"0"` ends them at once. Default: `"30s"`.
    drain_timeout: Option<Time>,
    /// How long a repeated message returns its first task. Default: `"7d"`.
    dedupe_window: Option<Time>,
    /// Of the built-in issuer's tokens. Held between 2 s and 24 h. Default: `"15m"`.
    token_lifetime: Time,
    /// A request's body, and the files fetched for one message. Default: `"16MiB"`.
    request_size: Size,
    /// How long a request's headers may take, and then its body. Default: `"2m"`.
    slow_sender_timeout: Time,
    /// How long a client may take none of its answer. Default: `"10m"`.
    slow_reader_timeout: Time,
    /// What a turn prints. Default: `"64MiB"`.
    output_size: Option<Size>,
    /// One line of a CLI's output. Default: `"8MiB"`.
    line_size: Option<Size>,
    /// How much of the thread a turn is told. Default: `"64KiB"`.
    briefing_size: Option<Size>,
    /// A turn's output files, and its patch. Default: `"16MiB"`.
    artifact_size: Option<Size>,
    /// Per turn. `"0"` is no limit. Default: `"8GiB"`.
    memory: Option<SizeLimit>,
    /// Per turn. 0 is no limit. Default: 4096.
    processes: Option<u64>,
    /// What one turn may write. `"0"` is no limit. Default: `"20GiB"`.
    disk: Option<SizeLimit>,
    /// 0 is no limit. Default: 1000.
    pub(super) streams_per_client: usize,
    /// What a first task and all its hops may spend. Default: none.
    chain_budget: BudgetTable,
}

/// Only the doors' own limits have their defaults here. The others keep those of their crates.
impl Default for LimitsTable {
    fn default() -> Self {
        Self {
            token_lifetime: Time(Duration::from_mins(15)),
            request_size: Size(16 << 20),
            slow_sender_timeout: Time(Duration::from_mins(2)),
            slow_reader_timeout: Time(Duration::from_mins(10)),
            streams_per_client: 1000,
            hop_cap: None,
            max_running: None,
            max_queued: None,
            turn_timeout: None,
            idle_timeout: None,
            approval_timeout: None,
            drain_timeout: None,
            dedupe_window: None,
            output_size: None,
            line_size: None,
            briefing_size: None,
            artifact_size: None,
            memory: None,
            processes: None,
            disk: None,
            chain_budget: BudgetTable::default(),
        }
    }
}

impl LimitsTable {
    pub(super) fn of_connections(&self) -> ConnectionLimits {
        ConnectionLimits {
            request_size: self.request_size.in_memory(),
            slow_sender: self.slow_sender_timeout.or_longest(),
            slow_reader: self.slow_reader_timeout.or_longest(),
        }
    }

    /// A token always ends, so this limit cannot be switched off.
    pub(super) fn token_lifetime(&self) -> Duration {
        self.token_lifetime.0.clamp(Duration::from_secs(2), Duration::from_hours(24))
    }

    pub(super) fn of_dispatch(&self) -> hopgate_dispatch::Limits {
        let mut limits = hopgate_dispatch::Limits::default();
        limits.hop_cap = self.hop_cap.unwrap_or(limits.hop_cap);
        limits.max_running = self.max_running.unwrap_or(limits.max_running);
        limits.max_queued = self.max_queued.unwrap_or(limits.max_queued);
        limits.dedupe_window = self.dedupe_window.map_or(limits.dedupe_window, |time| time.0);
        limits.approval_timeout = self.approval_timeout.map_or(limits.approval_timeout, Time::or_longest);
        limits.drain_timeout = self.drain_timeout.map_or(limits.drain_timeout, |time| time.0);
        limits.briefing_size = self.briefing_size.map_or(limits.briefing_size, Size::in_memory);
        limits.artifact_size = self.artifact_size.map_or(limits.artifact_size, Size::in_memory);
        limits.chain_budget = self.chain_budget.into();
        limits
    }

    pub(super) fn of_a_turn(&self) -> hopgate_launchers::Limits {
        let Self { turn_timeout, idle_timeout, memory, processes, .. } = *self;
        let mut limits =
            TurnLimits { turn_timeout, idle_timeout, memory, processes }.over(Default::default());
        limits.output_size = self.output_size.map_or(limits.output_size, |size| size.0);
        limits.disk = self.disk.map_or(limits.disk, |size| size.0);
        limits.line_size = self.line_size.map_or(limits.line_size, |size| size.0);
        limits
    }
}

/// What one connection may take up.
#[derive(Clone, Copy)]
pub(crate) struct ConnectionLimits {
    pub(crate) request_size: usize,
    pub(crate) slow_sender: Duration,
    pub(crate) slow_reader: Duration,
}

/// The limits that an agent can set for itself too.
pub(super) struct TurnLimits {
    pub(super) turn_timeout: Option<Time>,
    pub(super) idle_timeout: Option<Time>,
    pub(super) memory: Option<SizeLimit>,
    pub(super) processes: Option<u64>,
}

impl TurnLimits {
    pub(super) fn over(self, mut limits: hopgate_launchers::Limits) -> hopgate_launchers::Limits {
        limits.turn_timeout = self.turn_timeout.map_or(limits.turn_timeout, Time::limit);
        limits.idle_timeout = self.idle_timeout.map_or(limits.idle_timeout, Time::limit);
        limits.memory = self.memory.map_or(limits.memory, |size| size.0);
        limits.processes =
            self.processes.map_or(limits.processes, |most| Some(most).filter(|most| *most > 0));
        limits
    }
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BudgetTable {
    turns: Option<u64>,
    tokens: Option<u64>,
    cost_usd: Option<Dollars>,
}

impl From<BudgetTable> for Budget {
    fn from(table: BudgetTable) -> Self {
        Self::new(table.turns, table.tokens, table.cost_usd.map(|cost| cost.0))
    }
}
