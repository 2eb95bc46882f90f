//! One difference between the audit and what it describes, as the checks of the ledger and of the forge report it.

use hopgate_tasks::text;

/// How many hex digits a finding's id has. Too many to find another change that has an acknowledged id.
const ID_LENGTH: usize = 20;

pub(crate) struct Discrepancy {
    pub(crate) problem: String,
    pub(crate) weight: Weight,
}

pub(crate) enum Weight {
    /// With what is there now, so that a further change is another finding.
    Finding(String),
    /// Nothing is known, so there is nothing to acknowledge.
    Unchecked,
    /// People may change their own words.
    Note,
}

impl Discrepancy {
    /// `found` stands for what is there now, and is empty for what is gone.
    pub(crate) fn finding(problem: impl Into<String>, found: &str) -> Self {
        Self { problem: problem.into(), weight: Weight::Finding(found.to_owned()) }
    }

    /// The name by which a finding is acknowledged.
    pub(crate) fn id(&self, thread: &str) -> Option<String> {
        let Weight::Finding(found) = &self.weight else { return None };
        Some(text::digest([thread, &self.problem, found]).chars().take(ID_LENGTH).collect())
    }
}
