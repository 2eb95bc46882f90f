//! The outbox entries that come in from the forge. Each issue has its own lane.

use chrono::{DateTime, Utc};
use hopgate_forge_mirror::model::ForgeEvent;
use hopgate_ledger::{ItemRef, RepoId};
use serde::{Deserialize, Serialize};

use crate::forge::Connection;

pub(crate) const LANE: &str = "inbox:";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Incoming {
    /// A webhook reported this.
    Event(ForgeEvent),
    /// The poller saw that something happened on this item at or after `since`, on the forge's clock.
    CatchUp { item: ItemRef, since: DateTime<Utc> },
    /// A pull request that the gateway opened may have been merged, closed or reopened. `thread` is its own.
    PullStatus { pull: ItemRef, thread: String },
}

pub(super) fn lane(forge: &Connection, repo: RepoId, item: &ItemRef) -> String {
    format!("{LANE}{}{}", forge.name().qualify(repo), forge.link(item))
}
