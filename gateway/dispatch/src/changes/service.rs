//! What the work on all threads' branches shares, and where branches and checkouts are on disk.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
    time::Instant,
};

use hopgate_forge_mirror::{ForgeName, RepoRef};
use hopgate_launchers::{
    Sandbox,
    workspace::{Author, Branch, Checkout, GitError},
};
use hopgate_ledger::{Repository, Task, Thread};
use hopgate_tasks::{
    Error, Result,
    rows::{load_task, load_thread},
};

use super::locks::BranchLocks;
use crate::{forge::Connection, mirror::Mirror, node::Node, runtime::Outbox, store::Store};

pub(crate) struct Changes {
    pub(crate) store: Store,
    pub(crate) data_dir: PathBuf,
    pub(crate) node: Arc<Node>,
    pub(crate) outbox: Arc<Outbox>,
    pub(super) locks: BranchLocks,
    pub(super) signers: Mutex<HashMap<ForgeName, Signer>>,
}

/// The forge account that is to hold the signing key's public half, as it was last fetched.
pub(super) struct Signer {
    pub(super) account: Author,
    /// A reload makes a new connection, whose token may be another account's.
    pub(super) connection: Weak<Connection>,
    pub(super) fetched_at: Instant,
}

impl Changes {
    pub(crate) fn new(store: Store, outbox: Arc<Outbox>, node: Arc<Node>, data_dir: &Path) -> Self {
        Self {
            store,
            data_dir: data_dir.into(),
            node,
            outbox,
            locks: BranchLocks::default(),
            signers: Mutex::default(),
        }
    }

    /// The mirror of a repository's forge, if that is configured now.
    pub(crate) fn mirror_on(&self, repo: &RepoRef) -> Option<Mirror> {
        Mirror::on(&self.store, repo.forge())
    }

    /// The same for the repository that a thread works on.
    pub(crate) fn mirror_of(&self, thread: &Thread) -> Option<Mirror> {
        self.mirror_on(&thread.forge_repo()?)
    }

    pub(super) fn required_mirror(&self, repo: &RepoRef) -> Result<Mirror, GitError> {
        Mirror::of_repo(&self.store, repo).map_err(failed)
    }

    /// A task and its thread, as they are now.
    pub(super) async fn load(&self, task: &str) -> Result<(Task, Thread)> {
        let id = task.to_owned();
        let loaded = self.store.read_retrying(move |tx| {
            let task = load_task(tx, &id)?;
            let thread = load_thread(tx, &task.thread)?;
            Ok((task, thread))
        });
        loaded.await
    }
}

/// The repository of a thread that has a branch.
pub(crate) fn repository_of(thread: &Thread) -> Result<Repository, GitError> {
    thread.repository().ok_or_else(|| GitError::Unsupported("the thread has no repository".into()))
}

pub(crate) fn branch(changes: &Changes, thread: &str) -> Branch {
    // No seat has this name, as an agent's starts with a letter or digit.
    Branch::at(changes.data_dir.join("threads").join(thread).join("_branch.git"))
}

/// The branch that a task works on: its thread's, or a private one for a contest's entry.
pub(crate) fn branch_of(changes: &Changes, task: &Task) -> Branch {
    match private_folder(task) {
        Some(folder) => Branch::at(changes.data_dir.join("threads").join(folder).join("branch.git")),
        None => branch(changes, &task.thread),
    }
}

/// Where an entry's branch is, below `threads`. It is named like a seat, so that it is cleaned up like one, and not
/// after its agent, so that a fallback finds it.
pub(super) fn private_folder(task: &Task) -> Option<String> {
    let seat = task.terms.seat.as_ref().filter(|_| task.terms.is_entry)?;
    Some(format!("{}/branch+{seat}", task.thread))
}

/// The folder of a seat's home and workspace.
pub(crate) fn seat(changes: &Changes, task: &Task) -> PathBuf {
    changes.data_dir.join("threads").join(&task.thread).join(task.seat())
}

pub(crate) fn workspace(changes: &Changes, task: &Task) -> PathBuf {
    seat(changes, task).join("workspace")
}

pub(crate) fn checkout(changes: &Changes, path: &Path) -> Checkout {
    let sandbox = if changes.store.config().sandbox_off { Sandbox::Off } else { Sandbox::On };
    // An environment lists there what its set-up left in the workspace.
    let checkout = Checkout::at(path, sandbox).excluding(path.with_file_name("view").join("exclude"));
    checkout.with_patch_limit(changes.store.config().rules.limits.artifact_size)
}

/// Reports a ledger failure during git work as one that a later try may not meet.
pub(super) fn failed(error: Error) -> GitError {
    GitError::Unreachable(error.to_string())
}
