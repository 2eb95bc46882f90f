//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks state that stays sound even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
