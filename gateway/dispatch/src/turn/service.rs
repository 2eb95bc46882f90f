//! The services that a turn uses.

use std::sync::Arc;

use super::quota::Exhausted;
use crate::{
    changes::Changes, environment::Environments, memory::Memory, node::Node, store::Store, streams::Streams,
};

pub(crate) struct Turns {
    pub(crate) store: Store,
    pub(crate) streams: Streams,
    pub(crate) node: Arc<Node>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) environments: Arc<Environments>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) exhausted: Exhausted,
}
