//! The operator's settings that the rules read.

use std::time::Duration;

use hopgate_ledger::Budget;

/// Limits that hold for all agents. Those of a single turn belong to its runner.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// How many hops run before a person is needed.
    pub hop_cap: u32,
    /// How many tasks run at once.
    pub max_running: u32,
    /// How many tasks of one client may wait in the queue.
    pub max_queued: u32,
    /// How long a repeated message returns its first task. Zero is off.
    pub dedupe_window: Duration,
    /// How long an approval waits.
    pub approval_timeout: Duration,
    /// How many bytes of the thread a turn is briefed with.
    pub briefing_size: usize,
    /// How many bytes of output files one turn may leave, and how large its patch may be.
    pub artifact_size: usize,
    /// How long running turns may go on at shutdown.
    pub drain_timeout: Duration,
    /// What one chain may spend.
    pub chain_budget: Budget,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            hop_cap: 3,
            max_running: 8,
            max_queued: 10_000,
            dedupe_window: Duration::from_hours(7 * 24),
            approval_timeout: Duration::from_hours(24),
            briefing_size: 64 << 10,
            artifact_size: 16 << 20,
            drain_timeout: Duration::from_secs(30),
            chain_budget: Budget::default(),
        }
    }
}

/// A named way to use an agent.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Skill {
    /// What callers name.
    pub name: String,
    /// Told to the agent before the request.
    pub instruction: String,
    /// Whether the workspace must stay as it is.
    pub read_only: bool,
}

impl Skill {
    /// A skill with every field given.
    pub fn new(name: impl Into<String>, instruction: impl Into<String>, read_only: bool) -> Self {
        Self { name: name.into(), instruction: instruction.into(), read_only }
    }
}

/// US dollars per million tokens.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Prices {
    /// Input that did not come from a cache.
    pub input: f64,
    /// Input from a cache. `None` costs as much as other input.
    pub cached: Option<f64>,
    /// Output.
    pub output: f64,
}

impl Prices {
    /// Prices with every field given.
    pub const fn new(input: f64, cached: Option<f64>, output: f64) -> Self {
        Self { input, cached, output }
    }
}
