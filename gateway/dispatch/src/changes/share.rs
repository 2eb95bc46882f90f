//! Gives a thread's branch to one piece of work at a time, and keeps it in a shared ledger, so that any node can go
//! on with commits that are not pushed.

use std::{sync::Arc, time::Duration};

use hopgate_launchers::workspace::{Branch, GitError};
use hopgate_ledger::{Task, Thread, Tx};
use hopgate_tasks::Error;
use tokio::sync::OwnedMutexGuard;

use super::{
    remote::Source,
    service::{Changes, branch, branch_of, failed, private_folder},
};
use crate::store::Store;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Runs `work` on the thread's branch as the last node left it, while nothing else does, and saves the result.
///
/// A fetch that overlapped a push could bring the older tip, which would look like a force-push.
pub(crate) fn with_branch<T>(
    changes: &Arc<Changes>,
    thread: &Thread,
    work: impl Future<Output = Result<T, GitError>>,
) -> impl Future<Output = Result<T, GitError>> {
    // Work on a branch makes large futures, which would overflow a thread's stack if each caller held them whole.
    Box::pin(hold_for(changes, thread, Box::pin(work)))
}

/// Like [`with_branch`], and for a contest's entry with its private branch too.
pub(crate) fn with_branch_of<T>(
    changes: &Arc<Changes>,
    task: &Task,
    thread: &Thread,
    work: impl Future<Output = Result<T, GitError>>,
) -> impl Future<Output = Result<T, GitError>> {
    let work = Box::pin(work);
    with_branch(changes, thread, async move {
        let Some(name) = private_folder(task).filter(|_| changes.node.is_shared()) else { return work.await };
        let own = branch_of(changes, task);
        let saved = saved_refs(changes, &name).await?;
        if let Some(refs) = &saved
            && own.refs().await? != saved
        {
            let pack = saved_pack(changes, &name).await?;
            Box::pin(own.restore(&branch(changes, &thread.id).as_mirror(), refs, pack)).await?;
        }
        let result = work.await;
        save(changes, &thread.id, &name, &own, saved).await?;
        result
    })
}

async fn hold_for<T>(
    changes: &Arc<Changes>,
    thread: &Thread,
    work: impl Future<Output = Result<T, GitError>>,
) -> Result<T, GitError> {
    let guard = changes.locks.lock(&thread.id).await;
    if !changes.node.is_shared() {
        return work.await;
    }
    let _hold = Hold::take(&changes.store, hold_name(&thread.id), guard).await.map_err(failed)?;
    let (branch, saved) = (branch(changes, &thread.id), saved_refs(changes, &thread.id).await?);
    if let Some(refs) = &saved
        && branch.refs().await? != saved
    {
        Box::pin(restore(changes, thread, &branch, refs)).await?;
    }
    let result = work.await;
    save(changes, &thread.id, &thread.id, &branch, saved).await?;
    result
}

async fn saved_refs(changes: &Changes, name: &str) -> Result<Option<String>, GitError> {
    let name = name.to_owned();
    changes.store.read_retrying(move |tx| Ok(tx.branch_refs(&name)?)).await.map_err(failed)
}

async fn saved_pack(changes: &Changes, name: &str) -> Result<Vec<u8>, GitError> {
    let name = name.to_owned();
    changes.store.read_retrying(move |tx| Ok(tx.branch_pack(&name)?)).await.map_err(failed)
}

fn hold_name(thread: &str) -> String {
    format!("git:{thread}")
}

/// Puts a branch into the ledger, unless its refs are the `saved` ones. The thread's hold outlasts that write.
async fn save(
    changes: &Changes,
    thread: &str,
    name: &str,
    branch: &Branch,
    saved: Option<String>,
) -> Result<(), GitError> {
    let Some(refs) = branch.refs().await?.filter(|refs| Some(refs) != saved.as_ref()) else { return Ok(()) };
    let (held, name, pack) = (hold_name(thread), name.to_owned(), branch.pack().await?);
    let hold = move |tx: &mut Tx| -> Result<bool, Error> { Ok(tx.hold(&held)?) };
    let written = changes.store.write_unless_dropped(hold, move |_, tx, is_held| {
        if !is_held {
            return Err(Error::Unavailable("another node has taken the thread's branch".into()));
        }
        Ok(tx.save_branch(&name, &refs, &pack)?)
    });
    written.await.map_err(failed)
}

async fn restore(
    changes: &Arc<Changes>,
    thread: &Thread,
    branch: &Branch,
    refs: &str,
) -> Result<(), GitError> {
    let (mut source, pack) = (Source::of(changes, thread).await?, saved_pack(changes, &thread.id).await?);
    // The pack leaves out what the branch started from, which this node may have already.
    if branch.exists().await? && branch.restore(&source.mirror, refs, pack.clone()).await.is_ok() {
        return Ok(());
    }
    let fetched = source.fetch(changes).await;
    branch.restore(&source.mirror, refs, pack).await.map_err(|error| fetched.err().unwrap_or(error))
}

/// The lock on a branch among nodes, released when it is dropped.
struct Hold {
    store: Store,
    name: String,
    guard: Option<OwnedMutexGuard<()>>,
}

impl Hold {
    async fn take(store: &Store, name: String, guard: OwnedMutexGuard<()>) -> Result<Self, Error> {
        let hold = Self { store: store.clone(), name, guard: Some(guard) };
        loop {
            let name = hold.name.clone();
            let take = move |tx: &mut Tx| -> Result<bool, Error> { Ok(tx.hold(&name)?) };
            if store.write_unless_dropped(take, |_, _, is_held| Ok(is_held)).await? {
                return Ok(hold);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let (store, name) = (self.store.clone(), std::mem::take(&mut self.name));
        let guard = self.guard.take();
        self.store.shutdown().spawn(async move {
            // This fails only without a lease, and then the hold has gone with it.
            let _ = store.write_retrying(move |_, tx| Ok(tx.release(&name)?)).await;
            drop(guard);
        });
    }
}
