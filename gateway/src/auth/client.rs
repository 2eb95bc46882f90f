//! A configured client, and a caller that has been authenticated as one.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use hopgate_dispatch::Caller;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::limits::{self, StreamSlot};
use crate::{config::Holder, error::ApiError};

/// A configured client.
pub(super) struct Client {
    pub(super) caller: Arc<Caller>,
    /// The digests of its fixed token, and of its secret for the built-in issuer.
    pub(super) token: Option<[u8; 32]>,
    pub(super) secret: Option<[u8; 32]>,
    pub(super) holder: Holder,
    pub(super) limits: limits::Limits,
    /// Set when a reload has changed or removed it.
    pub(super) retired: CancellationToken,
}

impl Client {
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.caller, self.token, self.secret, &self.holder)
            == (&other.caller, other.token, other.secret, &other.holder)
            && self.limits.sizes() == other.limits.sizes()
    }
}

/// An authenticated caller.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) caller: Arc<Caller>,
    pub(super) expires: Option<SystemTime>,
    pub(super) client: Arc<Client>,
}

impl Identity {
    /// How long the token still lasts, if it ends at all.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.expires.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default())
    }

    /// Resolves when the token expires, or when a reload changes its client.
    pub(crate) fn ended(&self) -> impl Future<Output = ()> + use<> {
        let (retired, time_left) = (self.client.retired.clone().cancelled_owned(), self.time_left());
        async move {
            match time_left {
                Some(time) => drop(tokio::time::timeout(time, retired).await),
                None => retired.await,
            }
        }
    }

    pub(crate) fn open_stream(&self) -> Result<StreamSlot, ApiError> {
        self.client.limits.open_stream(&self.caller.id)
    }
}

pub(super) fn digest(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}
