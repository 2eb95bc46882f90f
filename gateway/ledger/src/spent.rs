//! What a task's turns have used.

use serde::{Deserialize, Serialize};

/// What a task's turns have used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Spent {
    /// Runs of a CLI.
    pub turns: u64,
    /// Tokens that the model read, cached ones included.
    pub input_tokens: u64,
    /// The part of the input that came from a cache.
    pub cached_tokens: u64,
    /// Tokens that the model wrote.
    pub output_tokens: u64,
    /// In US dollars. `None` is unknown, which is not zero.
    pub cost_usd: Option<f64>,
    /// What budgets in dollars count for the turns whose cost is unknown, besides `cost_usd`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_usd: Option<f64>,
    /// For a workflow that has ended, how many steps its tokens and cost are the sum of. Each has its own too, so a
    /// total over tasks must leave this one out.
    #[serde(skip_serializing_if = "is_zero")]
    pub steps: u64,
    /// Whether a step's cost is unknown, or the step was still running. The sum is then a lower bound.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Spent {
    /// One turn that has used nothing yet.
    pub fn turn() -> Self {
        Self { turns: 1, ..Self::default() }
    }

    /// A cost in US dollars, and nothing else.
    pub fn cost(usd: f64) -> Self {
        Self { cost_usd: Some(usd), ..Self::default() }
    }

    /// Tokens and their cost, if it is known, with no turn.
    pub fn tokens(input_tokens: u64, cached_tokens: u64, output_tokens: u64, cost_usd: Option<f64>) -> Self {
        Self { input_tokens, cached_tokens, output_tokens, cost_usd, ..Self::default() }
    }
}
