//! Gives a thread's branch to one piece of work at a time, and keeps it in a shared ledger, so that any node can go
//! on with commits that are not pushed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use hopgate_launchers::workspace::{Branch, GitError};
use tokio::sync::OwnedMutexGuard;

use super::{branch, remote::Source};
use crate::{
    Error, Thread,
    core::{Core, lock},
};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The branches that something on this node has taken. A hold in the ledger is the whole node's.
#[derive(Default)]
pub(super) struct Taken(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Taken {
    async fn take(&self, thread: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut all = lock(&self.0);
            all.retain(|_, turn| turn.strong_count() > 0);
            let turn = all.get(thread).and_then(Weak::upgrade).unwrap_or_default();
            all.insert(thread.into(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }
}

/// Runs `work` on the thread's branch as the last node left it, while nothing else does, and saves the result.
///
/// A fetch that overlapped a push could bring the older tip, which would look like a force-push.
pub(crate) fn with_branch<T>(
    core: &Arc<Core>,
    thread: &Thread,
    work: impl Future<Output = Result<T, GitError>>,
) -> impl Future<Output = Result<T, GitError>> {
    // Work on a branch makes large futures, which would overflow a thread's stack if each caller held them whole.
    Box::pin(hold_for(core, thread, Box::pin(work)))
}

async fn hold_for<T>(
    core: &Arc<Core>,
    thread: &Thread,
    work: impl Future<Output = Result<T, GitError>>,
) -> Result<T, GitError> {
    let taken = core.changes.taken.take(&thread.id).await;
    if !core.node.is_shared() {
        return work.await;
    }
    let _hold = Hold::take(core, format!("git:{}", thread.id), taken).await.map_err(unreachable)?;
    let (branch, id) = (branch(core, &thread.id), thread.id.clone());
    let saved = core.read_retrying(move |tx| Ok(tx.branch_refs(&id)?)).await.map_err(unreachable)?;
    if let Some(refs) = &saved
        && branch.refs().await? != saved
    {
        Box::pin(restore(core, thread, &branch, refs)).await?;
    }
    let result = work.await;
    if let Some(refs) = branch.refs().await?.filter(|refs| Some(refs) != saved.as_ref()) {
        let (id, pack) = (thread.id.clone(), branch.pack().await?);
        core.write_retrying(move |_, tx| Ok(tx.save_branch(&id, &refs, &pack)?)).await.map_err(unreachable)?;
    }
    result
}

async fn restore(core: &Arc<Core>, thread: &Thread, branch: &Branch, refs: &str) -> Result<(), GitError> {
    let (mut source, id) = (Source::of(core, thread).await?, thread.id.clone());
    let pack = core.read_retrying(move |tx| Ok(tx.branch_pack(&id)?)).await.map_err(unreachable)?;
    // The pack leaves out what the branch started from, which this node may have already.
    if branch.exists().await? && branch.restore(&source.mirror, refs, pack.clone()).await.is_ok() {
        return Ok(());
    }
    let fetched = source.fetch(core).await;
    branch.restore(&source.mirror, refs, pack).await.map_err(|error| fetched.err().unwrap_or(error))
}

fn unreachable(error: Error) -> GitError {
    GitError::Unreachable(error.to_string())
}

struct Hold {
    core: Arc<Core>,
    name: String,
    taken: Option<OwnedMutexGuard<()>>,
}

impl Hold {
    async fn take(core: &Arc<Core>, name: String, taken: OwnedMutexGuard<()>) -> Result<Self, Error> {
        let hold = Self { core: Arc::clone(core), name, taken: Some(taken) };
        loop {
            let name = hold.name.clone();
            if core.write_retrying(move |_, tx| Ok(tx.hold(&name)?)).await? {
                return Ok(hold);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let (core, name) = (Arc::clone(&self.core), std::mem::take(&mut self.name));
        let taken = self.taken.take();
        self.core.spawn(async move {
            // This fails only without a lease, and then the hold has gone with it.
            let _ = core.write_retrying(move |_, tx| Ok(tx.release(&name)?)).await;
            drop(taken);
        });
    }
}
