//! What one caller may take at once: requests per minute, and open streams.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Mutex, PoisonError},
};

use axum::http::StatusCode;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use hopgate_dispatch::Dispatcher;

use crate::{error::ApiError, sse::KEEP_ALIVE};

/// Callers that have been quiet are forgotten when there are more than this.
const REMEMBERED: usize = 10_000;

/// The limits of one configured client. Each subject that shares it is counted on its own.
pub(super) struct Limits {
    rate: Option<(NonZeroU32, DefaultKeyedRateLimiter<String>)>,
    most_streams: usize,
    streams: Arc<Mutex<HashMap<String, usize>>>,
}

impl Limits {
    pub(super) fn new(requests_per_minute: u32, most_streams: usize) -> Self {
        let rate = NonZeroU32::new(requests_per_minute)
            .map(|rate| (rate, RateLimiter::keyed(Quota::per_minute(rate))));
        Self { rate, most_streams, streams: Arc::default() }
    }

    /// Requests per minute, and streams.
    pub(super) fn sizes(&self) -> (Option<NonZeroU32>, usize) {
        (self.rate.as_ref().map(|(rate, _)| *rate), self.most_streams)
    }

    /// While the shared count cannot be reached, this node's own holds.
    pub(super) async fn count_request(
        &self,
        caller: &String,
        other_nodes: Option<&Dispatcher>,
    ) -> Result<(), ApiError> {
        let Some((rate, limiter)) = &self.rate else { return Ok(()) };
        if limiter.len() > REMEMBERED {
            limiter.retain_recent();
        }
        let mut wait =
            limiter.check_key(caller).err().map(|refusal| refusal.wait_time_from(limiter.clock().now()));
        if let (None, Some(dispatcher)) = (wait, other_nodes) {
            wait = Box::pin(dispatcher.count_request(caller, rate.get())).await.ok().flatten();
        }
        let Some(wait) = wait else { return Ok(()) };
        let message = format!(
            "this client may make {rate} requests a minute (`requests_per_minute`); wait and try again"
        );
        Err(ApiError::http(StatusCode::TOO_MANY_REQUESTS, message).retry_after(wait))
    }

    pub(super) fn open_stream(&self, caller: &str) -> Result<StreamSlot, ApiError> {
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        let open = streams.entry(caller.to_owned()).or_default();
        if self.most_streams > 0 && *open >= self.most_streams {
            let message = format!(
                "this client has {open} streams open (`limits.streams_per_client`); close one and try again"
            );
            return Err(ApiError::http(StatusCode::TOO_MANY_REQUESTS, message).retry_after(KEEP_ALIVE));
        }
        *open += 1;
        Ok(StreamSlot { streams: Arc::clone(&self.streams), caller: caller.to_owned() })
    }
}

/// Counts as an open stream until it is dropped.
pub(crate) struct StreamSlot {
    streams: Arc<Mutex<HashMap<String, usize>>>,
    caller: String,
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        match streams.get_mut(&self.caller) {
            Some(open) if *open > 1 => *open -= 1,
            _ => drop(streams.remove(&self.caller)),
        }
    }
}
