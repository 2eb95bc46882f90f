//! Remembers that an agent's quota is used up.
//!
//! Where the proxy sees no status, finding that out takes many seconds of retries. Once is enough.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use crate::Failure;

/// The longest cooldown, whatever the provider said: its operator may have raised the quota since.
const LONGEST: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct QuotaCooldown(Mutex<Option<(Instant, Failure)>>);

impl QuotaCooldown {
    pub(super) fn begin(&self, failure: Failure) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), failure));
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        match &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((since, failure)) if since.elapsed() < failure.resets_in.unwrap_or(LONGEST).min(LONGEST) => {
                Err(Failure {
                    reason: format!("the agent's quota was used up a moment ago: {}", failure.reason),
                    resets_in: failure.resets_in.map(|wait| wait.saturating_sub(since.elapsed())),
                    ..failure.clone()
                })
            }
            _ => Ok(()),
        }
    }
}
