//! The services that workflows use.

use std::sync::Arc;

use crate::{
    changes::Changes, environment::Environments, runtime::Scheduler, store::Store, streams::Streams,
};

pub(crate) struct Workflows {
    pub(crate) store: Store,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) streams: Streams,
    pub(crate) changes: Arc<Changes>,
    pub(crate) environments: Arc<Environments>,
}
