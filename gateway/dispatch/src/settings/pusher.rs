//! What sends push notifications. The wire format and the address rules are the door's.

use async_trait::async_trait;
use hopgate_ledger::{PushConfig, Update};

use crate::{snapshot::Snapshot, undelivered::Undelivered};

/// Sends one notification.
#[async_trait]
pub trait Pusher: Send + Sync {
    /// `update` is a status, an artifact or a run of text; `first_text` says that no text came before it.
    /// `snapshot` is the task as it stands now, which may be later.
    async fn push(
        &self,
        config: &PushConfig,
        snapshot: &Snapshot,
        update: &Update,
        first_text: bool,
    ) -> Result<(), Undelivered>;

    /// Whether the snapshot for this update must have its history, reply and files.
    /// Loading those for each piece of a long reply costs the square of its length.
    fn needs_whole_task(&self, _config: &PushConfig, _update: &Update) -> bool {
        true
    }
}
