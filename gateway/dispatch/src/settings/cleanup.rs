//! When idle threads' folders are removed.

use std::time::Duration;

/// When an agent's folders in an idle thread go. Its next turn there starts cold, on a fresh checkout.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Cleanup {
    /// How long after its last turn. `None` is never.
    pub after: Option<Duration>,
    /// How many bytes all such folders may take, above which the longest unused go first.
    pub size: Option<u64>,
}

impl Default for Cleanup {
    fn default() -> Self {
        Self { after: Some(Duration::from_hours(30 * 24)), size: None }
    }
}
