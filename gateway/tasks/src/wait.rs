//! What a task can wait for, and the words for it.

use std::fmt;

use hopgate_ledger::{Outcome, State, Task};

/// What keeps a task from going on. It shows as a sentence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Wait {
    /// The kill switch is on.
    Pause,
    /// Its agent has an earlier task in the same thread.
    Thread,
    /// All places to run are taken.
    Place,
    /// Its client runs all the tasks that it may.
    ClientPlace,
    /// The forge keeps too many tasks waiting already.
    Forge,
    /// `require_mirror` is set, and its thread has no issue yet.
    Issue,
    /// No gateway that launches its agent is running.
    Gateway,
    /// Its agent's quota is used up.
    Quota,
    /// The agent has asked its caller.
    Question,
    /// Policy has asked a person.
    Approval,
    /// It is held at the hop cap.
    HopCap,
}

impl Wait {
    /// The wait that a task's own row shows, and whose particulars are in its `note`.
    pub fn stored(task: &Task) -> Option<Self> {
        match task.outcome {
            Some(Outcome::Question) => Some(Self::Question),
            Some(Outcome::Approval) => Some(Self::Approval),
            Some(Outcome::HopCap) => Some(Self::HopCap),
            // Only `lifecycle::await_quota` gives a launched task a note.
            None if task.live && task.state == State::Working && !task.note.is_empty() => Some(Self::Quota),
            _ => None,
        }
    }

    /// The word for it in `metadata.hopgate.waitsFor`.
    pub fn word(self) -> &'static str {
        if self == Self::ClientPlace { Self::Place.into() } else { self.into() }
    }

    /// A task's status message: its note, and what it waits for where the note does not say.
    pub fn message(wait: Option<Self>, task: &Task) -> String {
        match wait.filter(|wait| Some(*wait) != Self::stored(task)) {
            None => task.note.clone(),
            // The note is about a wait that is over.
            Some(wait) if task.live => wait.to_string(),
            Some(wait) => format!("{}\n\n{wait}", task.note).trim_start().to_owned(),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Pause => "Waiting because the gateway is paused. `hopgate resume` ends the pause.",
            Self::Thread => "Waiting for this agent's earlier task in the same thread.",
            Self::Place => "Waiting for a free place to run. `limits.max_running` sets how many there are.",
            Self::ClientPlace => "Waiting for a free place within its client's `max_concurrent`.",
            Self::Forge => "Waiting for the forge, which is slow to answer other tasks.",
            Self::Issue => "Waiting for its issue to be opened, as its forge's `require_mirror` asks.",
            Self::Gateway => "Waiting for a gateway that launches its agent. `hopgate serve` starts one.",
            Self::Quota => "Waiting for the agent's quota to return.",
            Self::Question => "Waiting for an answer to its question.",
            Self::Approval => "Waiting for a person's approval.",
            Self::HopCap => "Waiting at the hop cap for a person to let it go on.",
        })
    }
}
