//! Records a write to the forge before it is sent, so that a lost answer is known as one.

use std::time::Duration;

use hopgate_forge_mirror::{ForgeError, Marker};
use hopgate_ledger::forge::Post;
use hopgate_tasks::{Error, text};

use crate::{forge::Fallible, store::Store};

/// How long the forge may go on with a comment or a review whose connection is gone.
pub(super) const LANDING_TIME: Duration = Duration::from_secs(3);

pub(super) fn another_node_is_sending() -> Error {
    Error::Unavailable("another node is sending the same write".into())
}

/// Stores that `body` is being sent, then sends it. It is not sent if another node has come after `earlier`.
pub(super) async fn attempt<T>(
    store: &Store,
    (thread, marker): (&str, &Marker),
    earlier: Option<Post>,
    body: &str,
    sending: impl Future<Output = Result<T, ForgeError>>,
) -> Fallible<T> {
    let (id, key, digest) = (thread.to_owned(), marker.key().to_owned(), text::digest([body]));
    let ours = store.write(move |_, tx| {
        if tx.forge_post(&id, &key)? != earlier {
            return Err(another_node_is_sending());
        }
        tx.save_forge_post(&id, &key, None, &digest)?;
        Ok(tx.forge_post(&id, &key)?)
    });
    let ours = ours.await?;
    let sent = sending.await;
    if sent.as_ref().is_err_and(|error| !error.may_have_landed()) {
        let (id, key) = (thread.to_owned(), marker.key().to_owned());
        let forgotten = store.write(move |_, tx| {
            if tx.forge_post(&id, &key)? == ours {
                tx.forget_forge_post(&id, &key)?;
            }
            Ok(())
        });
        forgotten.await?;
    }
    Ok(sent?)
}

/// Waits until an earlier try has had this long to land.
pub(super) async fn wait_for_landing(store: &Store, earlier: &Post, time: Duration) {
    let age = Duration::from_millis(u64::try_from(store.ledger().now() - earlier.at).unwrap_or(0));
    tokio::time::sleep(time.saturating_sub(age)).await;
}
