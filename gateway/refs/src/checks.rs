//! What a forge says about a commit. Forges report it and workflows decide on it, so it is defined below both.

/// All commit statuses of one commit, taken together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Checks {
    /// There are none.
    Absent,
    /// These have failed.
    Failing(Vec<String>),
    /// None has failed, and these still run.
    Pending(Vec<String>),
    /// All have passed.
    Passing,
}
