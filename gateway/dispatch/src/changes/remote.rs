//! Where a thread's branch comes from, and where it goes.

use std::{sync::Arc, time::Duration};

use hopgate_forge_mirror::{
    ForgeKind,
    model::{HeadRepo, Pull},
};
use hopgate_launchers::workspace::{GitError, Mirror, Remote};
use hopgate_ledger::{ItemKind, RepoRef, Repository, Thread};
use hopgate_tasks::text;
use serde::{Deserialize, Serialize};

use super::{
    git_token::remote_of,
    origin::{Origin, present_remote},
    service::{Changes, failed, repository_of},
};

/// The folder of branches that are the gateway's own, and what stands for it where a branch has that very name.
const PREFIX: &str = "hopgate/";
const FLAT_PREFIX: &str = "hopgate-";
const PULL_TIMEOUT: Duration = Duration::from_secs(30);

/// A repository and its mirror.
pub(crate) struct Source {
    pub(crate) mirror: Mirror,
    pub(crate) remote: Remote,
    /// Its name, if it is on the forge.
    name: Option<RepoRef>,
}

impl Source {
    pub(crate) async fn of(changes: &Arc<Changes>, thread: &Thread) -> Result<Self, GitError> {
        let repo = &repository_of(thread)?;
        if !follows_origin(thread) {
            return Self::of_repo(changes, repo);
        }
        let origin = Origin::of(changes, repo).await?;
        let (on_forge, remote) = (origin.repo().cloned(), origin.remote);
        Ok(Self { mirror: mirror_of(changes, on_forge.as_ref(), &remote), remote, name: None })
    }

    pub(super) fn of_repo(changes: &Changes, repo: &Repository) -> Result<Self, GitError> {
        let remote = match repo {
            Repository::Local(folder) => Remote::local(folder),
            Repository::Forge(repo) => remote_of(&changes.required_mirror(repo)?, repo),
        };
        Ok(Self {
            mirror: mirror_of(changes, repo.on_forge(), &remote),
            remote,
            name: repo.on_forge().cloned(),
        })
    }

    /// Like [`Source::of_repo`], for work that does not begin with a fetch.
    pub(super) async fn present(changes: &Changes, repo: &Repository) -> Result<Self, GitError> {
        let mut source = Self::of_repo(changes, repo)?;
        if let Some(repo) = repo.on_forge() {
            source.remote = present_remote(changes, repo).await?;
        }
        Ok(source)
    }

    pub(crate) async fn fetch(&mut self, changes: &Changes) -> Result<(), GitError> {
        self.fetch_with(changes, None).await
    }

    /// Git must follow no redirect, so after one the forge is asked for the repository's present name.
    pub(super) async fn fetch_with(&mut self, changes: &Changes, also: Option<&str>) -> Result<(), GitError> {
        match (self.mirror.fetch(&self.remote, also).await, &self.name) {
            (Err(error), Some(name)) if is_redirect(&error) => {
                self.remote = present_remote(changes, name).await?;
                self.mirror.fetch(&self.remote, also).await
            }
            (fetched, _) => fetched,
        }
    }

    /// The commit that a new branch starts at, and the branch that it is to be merged into.
    pub(super) async fn start(&self, thread: &Thread, place: &Place) -> Result<(String, String), GitError> {
        let (name, base) = match (&place.pull, &thread.git_ref) {
            (Some(pull), _) => {
                (place.tracked.clone().unwrap_or_else(|| pull.head.sha.to_string()), pull.base.name.clone())
            }
            (None, Some(name)) if self.mirror.tip(name).await?.is_some() => {
                (format!("refs/heads/{name}"), name.clone())
            }
            (None, named) => {
                let (default, commit) = self.mirror.last_default().await?.ok_or(GitError::Empty)?;
                (named.clone().unwrap_or(commit), default)
            }
        };
        Ok((self.mirror.resolve(&name).await?.ok_or(GitError::UnknownRef(name))?, base))
    }
}

/// A branch that is pushed to. It is stored as a pair.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub(super) struct Destination {
    pub(super) repo: Repository,
    pub(super) branch: String,
}

impl From<(String, String)> for Destination {
    fn from((repo, branch): (String, String)) -> Self {
        Self { repo: Repository::stored(&repo), branch }
    }
}

impl From<Destination> for (String, String) {
    fn from(Destination { repo, branch }: Destination) -> Self {
        (repo.to_string(), branch)
    }
}

/// Where a thread's branch lives on the remote.
pub(super) struct Place {
    /// The pull request that the thread is on.
    pub(super) pull: Option<Pull>,
    /// The mirror's ref that holds the branch as the remote has it, where that is known.
    pub(super) tracked: Option<String>,
    /// Where pushes go. `None` until the thread has its issue.
    pub(super) target: Option<Destination>,
}

impl Place {
    /// `pull` is the thread's [`pull_of`], and the mirror has been fetched with its [`own_pull_ref`].
    pub(super) async fn of(mirror: &Mirror, thread: &Thread, pull: Option<Pull>) -> Result<Self, GitError> {
        let repo = repository_of(thread)?;
        let name = pushed_name(mirror, thread).await?;
        let mut place = Self {
            pull: pull.filter(|_| is_on_pull(thread)),
            tracked: name.as_ref().map(|name| format!("refs/heads/{name}")),
            target: name.clone().map(|branch| Destination { repo: repo.clone(), branch }),
        };
        let Some(pull) = &place.pull else { return Ok(place) };
        let head = pull_ref(thread, pull.item.number);
        if !pull.is_open() {
            if mirror.tip(&name.unwrap_or_default()).await?.is_none() {
                place.tracked = Some(head);
            }
        } else if pull.is_from_fork() {
            let fork = match &pull.head_repo {
                HeadRepo::Fork(fork) => fork.clone(),
                // No repository has the empty name, so a push to a deleted fork fails.
                HeadRepo::Same | HeadRepo::DeletedFork => RepoRef::stored_on(thread.forge.clone(), ""),
            };
            // Gitea moves this ref a moment after a push to the fork. Until then it would look like a force-push.
            let is_current = mirror.resolve(&head).await?.as_deref() == Some(pull.head.sha.as_str());
            (place.tracked, place.target) = (
                is_current.then_some(head),
                Some(Destination { repo: Repository::Forge(fork), branch: pull.head.name.clone() }),
            );
        } else {
            place.tracked = Some(format!("refs/heads/{}", pull.head.name));
            place.target = Some(Destination { repo, branch: pull.head.name.clone() });
        }
        Ok(place)
    }
}

/// Whether a thread works on its pull request's branch. Once that is merged, it has a branch of its own.
pub(crate) fn is_on_pull(thread: &Thread) -> bool {
    own_pull(thread).is_some()
}

/// The number of the pull request whose branch the thread works on.
pub(super) fn own_pull(thread: &Thread) -> Option<u64> {
    thread.item().filter(|item| item.is_pull() && thread.branch.is_none()).map(|item| item.number)
}

/// The ref that holds the head of that pull request.
pub(super) fn own_pull_ref(thread: &Thread) -> Option<String> {
    own_pull(thread).map(|number| pull_ref(thread, number))
}

fn pull_ref(thread: &Thread, number: u64) -> String {
    if thread.is_numbered_apart() { ForgeKind::GitLab } else { ForgeKind::default() }.pull_ref(number)
}

/// The pull request that the thread is on, or else the last that was opened for it.
pub(super) async fn pull_of(changes: &Changes, thread: &Thread) -> Result<Option<Pull>, GitError> {
    let (Some(mirror), Some(repo)) = (changes.mirror_of(thread), thread.forge_repo()) else {
        return Ok(None);
    };
    let id = thread.id.clone();
    let number = match own_pull(thread) {
        Some(number) => Some(number),
        None => changes.store.read_retrying(move |tx| Ok(tx.pull_of(&id)?)).await.map_err(failed)?,
    };
    let Some(number) = number else { return Ok(None) };
    match tokio::time::timeout(PULL_TIMEOUT, mirror.forge.client().pull(&repo.item(ItemKind::Pull, number)))
        .await
    {
        Ok(Ok(pull)) => Ok(Some(pull)),
        // It was deleted, and the next push opens another.
        Ok(Err(hopgate_forge_mirror::ForgeError::NotFound)) if !is_on_pull(thread) => Ok(None),
        Ok(Err(error)) => Err(GitError::Unreachable(error.to_string())),
        Err(_) => Err(GitError::Unreachable("the forge does not answer".into())),
    }
}

/// Whether a local repository only stands for its origin, as it does once the review loop has named the branch.
/// Nothing but the loop pushes there.
pub(crate) fn follows_origin(thread: &Thread) -> bool {
    thread.branch.is_some() && is_local(thread)
}

/// Whether a thread works on a folder of this machine.
pub(crate) fn is_local(thread: &Thread) -> bool {
    thread.repository().is_some_and(|repo| repo.is_local())
}

/// Refuses a push for a thread whose repository was deleted, as its name now belongs to another.
///
/// The forge is asked, since the ledger learns of that only from a webhook, a poll or a comment.
pub(crate) async fn require_same_repo(changes: &Changes, thread: &Thread) -> Result<(), GitError> {
    let Some(mirror) = changes.mirror_of(thread).filter(|_| thread.issue_repository() == thread.forge_repo())
    else {
        return Ok(());
    };
    match mirror.has_lost_repo(thread).await {
        Ok(true) => {
            Err(GitError::Refused("the thread's repository was deleted, and another has its name".into()))
        }
        Err(fault) if fault.is_temporary() => Err(GitError::Unreachable(fault.to_string())),
        // Git reports a repository that is gone or closed to us.
        Ok(false) | Err(_) => Ok(()),
    }
}

pub(super) fn is_redirect(error: &GitError) -> bool {
    ["301", "302", "307", "308"].iter().any(|status| error.to_string().contains(&format!("error: {status}")))
}

/// Two forges may be one server, seen by accounts with different rights.
fn mirror_of(changes: &Changes, repo: Option<&RepoRef>, remote: &Remote) -> Mirror {
    let name = repo.map_or_else(|| remote.url.clone(), |repo| repo.forge().qualify(&remote.url));
    Mirror::at(changes.data_dir.join("mirrors").join(text::digest([&name])))
}

/// Whether a branch's name says that it is the gateway's own.
pub(super) fn is_own(name: &str) -> bool {
    name.starts_with(PREFIX)
        || ["issue-", "mr-", "thread-"].iter().any(|kind| name.starts_with(&format!("{FLAT_PREFIX}{kind}")))
}

/// What a thread's branch is pushed as, unless it is a pull request's head. `None` until the thread has its issue.
pub(crate) async fn pushed_name(mirror: &Mirror, thread: &Thread) -> Result<Option<String>, GitError> {
    match (&thread.branch, short_name(thread)) {
        (None, Some(short)) => own_name(mirror, &short).await.map(Some),
        (named, _) => Ok(named.clone()),
    }
}

/// The name of the gateway's own branch for a thread, without its prefix.
pub(super) fn short_name(thread: &Thread) -> Option<String> {
    if is_local(thread) {
        // The end of an id is its random part.
        return Some(format!("thread-{}", thread.id.rsplit('-').next().unwrap_or_default()));
    }
    Some(format!("{}-{}", if thread.is_numbered_apart() { "mr" } else { "issue" }, thread.item()?.number))
}

/// Git cannot have both a branch `hopgate` and one below `hopgate/`.
pub(super) async fn own_name(mirror: &Mirror, short: &str) -> Result<String, GitError> {
    let flat = format!("{FLAT_PREFIX}{short}");
    let is_flat =
        mirror.tip(PREFIX.trim_end_matches('/')).await?.is_some() || mirror.tip(&flat).await?.is_some();
    Ok(if is_flat { flat } else { format!("{PREFIX}{short}") })
}
