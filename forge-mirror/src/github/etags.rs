//! Keeps what one account has read, so that asking again costs no quota while nothing has changed.
//!
//! Invariant: nothing is used from here unless GitHub has just answered 304.

use std::{any::type_name, sync::Arc, time::Duration};

use moka::sync::Cache;
use serde::Serialize;
use url::Url;

const MOST_BYTES: u64 = 32 << 20;
/// What an entry costs besides its texts.
const ENTRY_BYTES: usize = 400;
const IDLE_TIME: Duration = Duration::from_hours(2);

/// By address, and by the type that it was read as.
pub(super) struct Etags(Cache<(Url, &'static str), Arc<Kept>>);

pub(super) struct Kept {
    pub(super) etag: String,
    /// Only the fields that we read, which are a small part of an answer.
    pub(super) json: Vec<u8>,
    pub(super) next: Option<Url>,
}

impl Etags {
    pub(super) fn new() -> Self {
        let weigh = |(url, _): &(Url, &'static str), kept: &Arc<Kept>| {
            u32::try_from(url.as_str().len() + kept.json.len() + ENTRY_BYTES).unwrap_or(u32::MAX)
        };
        Self(Cache::builder().max_capacity(MOST_BYTES).weigher(weigh).time_to_idle(IDLE_TIME).build())
    }

    pub(super) fn get<T>(&self, url: &Url) -> Option<Arc<Kept>> {
        self.0.get(&(url.clone(), type_name::<T>()))
    }

    pub(super) fn keep<T: Serialize>(&self, url: Url, etag: String, value: &T, next: Option<Url>) {
        if let (false, Ok(json)) = (etag.is_empty(), serde_json::to_vec(value)) {
            self.0.insert((url, type_name::<T>()), Arc::new(Kept { etag, json, next }));
        }
    }
}
