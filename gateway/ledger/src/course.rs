//! What changes a task's course while it is open: steering messages, and hand-overs to another agent.

use serde::{Deserialize, Serialize};

use crate::{spent::Spent, task::Task};

/// A message that steers a task. Its text is in the task's log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Steer {
    /// The number of its event.
    pub seq: u64,
    /// The task's last event when the agent was given it. `None` if that is still to come.
    pub sent: Option<u64>,
}

impl Steer {
    /// One that the agent has not been given.
    pub fn new(seq: u64) -> Self {
        Self { seq, sent: None }
    }
}

/// A hand-over that is decided.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Handoff {
    /// The agent that takes over.
    pub to: String,
    /// Who asked for it. `None` is a fallback.
    pub by: Option<String>,
    /// Why the agent before it stopped, as a sentence.
    pub why: String,
}

impl Handoff {
    /// A hand-over with all its parts.
    pub fn new(to: String, by: Option<String>, why: String) -> Self {
        Self { to, by, why }
    }
}

/// One agent's work on a task that it has handed over.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Stint {
    /// The agent.
    pub agent: String,
    /// Its [`Task::seat`].
    pub seat: String,
    /// Its [`Next::model`](crate::Next::model).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What its turns used.
    pub spent: Spent,
    /// The task's last event by then.
    pub through: u64,
    /// How it ended.
    pub handoff: Handoff,
}

impl Stint {
    /// The stint of a task's worker, which ends after the event `through`.
    pub fn ending(task: &Task, through: u64, handoff: Handoff) -> Self {
        Self {
            agent: task.worker.clone(),
            seat: task.seat(),
            model: task.next.model.clone(),
            spent: task.spent_by_worker(),
            through,
            handoff,
        }
    }
}

impl Task {
    /// Whether a steering message has yet to reach its agent.
    pub fn has_unsent_steering(&self) -> bool {
        self.next.steering.iter().any(|steer| steer.sent.is_none())
    }

    /// The last event before its worker took it over, or 0.
    pub fn taken_over_at(&self) -> u64 {
        self.next.earlier.last().map_or(0, |stint| stint.through)
    }

    /// What its worker has used since it took the task over.
    pub fn spent_by_worker(&self) -> Spent {
        let mut own = self.spent;
        for Stint { spent, .. } in &self.next.earlier {
            own.turns = own.turns.saturating_sub(spent.turns);
            own.input_tokens = own.input_tokens.saturating_sub(spent.input_tokens);
            own.cached_tokens = own.cached_tokens.saturating_sub(spent.cached_tokens);
            own.output_tokens = own.output_tokens.saturating_sub(spent.output_tokens);
            own.cost_usd = growth(own.cost_usd, spent.cost_usd);
            own.estimated_usd = growth(own.estimated_usd, spent.estimated_usd);
            own.is_partial = false;
        }
        own
    }

    /// Each agent that has taken a turn of it, in order, with what it used. One that came back is there twice.
    pub fn by_agent(&self) -> Vec<(String, Spent)> {
        let earlier = self.next.earlier.iter().map(|stint| (stint.agent.clone(), stint.spent));
        earlier
            .chain([(self.worker.clone(), self.spent_by_worker())])
            .filter(|(_, it)| it.turns > 0)
            .collect()
    }
}

/// A sum that has not grown says nothing of the later agent's cost, which is then unknown and not zero.
fn growth(sum: Option<f64>, before: Option<f64>) -> Option<f64> {
    let Some(before) = before else { return sum };
    sum.map(|sum| ((sum - before) * 1e9).round() / 1e9).filter(|more| *more > 0.0)
}
