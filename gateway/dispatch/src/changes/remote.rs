//! Where a thread's branch comes from, and where it goes.

use std::{path::Path, sync::Arc, time::Duration};

use hopgate_forge_mirror::Pull;
use hopgate_launchers::workspace::{GitError, Mirror, Remote};

use super::origin::Origin;
use crate::{Thread, core::Core, request::is_local, text};

/// The folder of branches that are the gateway's own, and what stands for it where a branch has that very name.
const PREFIX: &str = "hopgate/";
const FLAT_PREFIX: &str = "hopgate-";
const PULL_PATIENCE: Duration = Duration::from_secs(30);

/// A repository and its mirror.
pub(crate) struct Source {
    pub(crate) mirror: Mirror,
    pub(crate) remote: Remote,
    /// Its name, if it is on the forge.
    name: Option<String>,
}

impl Source {
    pub(crate) async fn of(core: &Arc<Core>, thread: &Thread) -> Result<Self, GitError> {
        let repo = thread.repo.as_deref().unwrap_or_default();
        if !follows_origin(thread) {
            return Self::of_repo(core, repo);
        }
        let remote = Origin::of(core, repo).await?.remote;
        Ok(Self { mirror: mirror_of(core, &remote), remote, name: None })
    }

    pub(super) fn of_repo(core: &Core, repo: &str) -> Result<Self, GitError> {
        let remote = match (is_local(repo), &core.forge) {
            (true, _) => Remote::local(Path::new(repo)),
            (false, Some(forge)) => {
                let (url, token) = forge.git_remote(repo);
                Remote::new(url, Some(token))
            }
            (false, None) => return Err(GitError::Unreachable("no forge is configured".into())),
        };
        Ok(Self { mirror: mirror_of(core, &remote), remote, name: (!is_local(repo)).then(|| repo.into()) })
    }

    /// Like [`Source::of_repo`], for work that does not begin with a fetch.
    pub(super) async fn present(core: &Core, repo: &str) -> Result<Self, GitError> {
        let mut source = Self::of_repo(core, repo)?;
        if source.name.is_some() {
            source.remote = present_remote(core, repo).await?;
        }
        Ok(source)
    }

    pub(crate) async fn fetch(&mut self, core: &Core) -> Result<(), GitError> {
        self.fetch_with(core, None).await
    }

    /// Git must follow no redirect, so after one the forge is asked for the repository's present name.
    pub(super) async fn fetch_with(&mut self, core: &Core, also: Option<&str>) -> Result<(), GitError> {
        match (self.mirror.fetch(&self.remote, also).await, &self.name) {
            (Err(error), Some(name)) if is_redirect(&error) => {
                self.remote = present_remote(core, name).await?;
                self.mirror.fetch(&self.remote, also).await
            }
            (fetched, _) => fetched,
        }
    }

    /// The commit that a new branch starts at, and the branch that it is to be merged into.
    pub(super) async fn start(&self, thread: &Thread, place: &Place) -> Result<(String, String), GitError> {
        let (name, base) = match (&place.pull, &thread.git_ref) {
            (Some(pull), _) => {
                (place.tracked.clone().unwrap_or_else(|| pull.head.sha.clone()), pull.base.name.clone())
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

/// Where a thread's branch lives on the remote.
pub(super) struct Place {
    /// The pull request that the thread is on.
    pub(super) pull: Option<Pull>,
    /// The mirror's ref that holds the branch as the remote has it, where that is known.
    pub(super) tracked: Option<String>,
    /// The repository and branch that pushes go to. `None` until the thread has its issue.
    pub(super) target: Option<(String, String)>,
}

impl Place {
    /// `pull` is the thread's [`pull_of`], and the mirror has been fetched with its [`pull_ref`].
    pub(super) async fn of(mirror: &Mirror, thread: &Thread, pull: Option<Pull>) -> Result<Self, GitError> {
        let repo = thread.repo.clone().unwrap_or_default();
        let name = pushed_name(mirror, thread).await?;
        let mut place = Self {
            pull: pull.filter(|_| is_on_pull(thread)),
            tracked: name.as_ref().map(|name| format!("refs/heads/{name}")),
            target: name.clone().map(|name| (repo.clone(), name)),
        };
        let Some(pull) = &place.pull else { return Ok(place) };
        let head = pull_ref(pull.number);
        if pull.state != "open" {
            if mirror.tip(&name.unwrap_or_default()).await?.is_none() {
                place.tracked = Some(head);
            }
        } else if pull.is_from_fork() {
            let fork = pull.head.repo.as_ref().map(|fork| fork.full_name.to_lowercase()).unwrap_or_default();
            // Gitea moves this ref a moment after a push to the fork. Until then it would look like a force-push.
            let is_current = mirror.resolve(&head).await?.as_ref() == Some(&pull.head.sha);
            (place.tracked, place.target) =
                (is_current.then_some(head), Some((fork, pull.head.name.clone())));
        } else {
            place.tracked = Some(format!("refs/heads/{}", pull.head.name));
            place.target = Some((repo, pull.head.name.clone()));
        }
        Ok(place)
    }
}

/// Whether a thread works on its pull request's branch. Once that is merged, it has a branch of its own.
pub(crate) fn is_on_pull(thread: &Thread) -> bool {
    thread.is_pull && thread.branch.is_none()
}

pub(super) fn pull_ref(number: u64) -> String {
    format!("refs/pull/{number}/head")
}

/// The pull request that the thread is on, or else the last that was opened for it.
pub(super) async fn pull_of(core: &Core, thread: &Thread) -> Result<Option<Pull>, GitError> {
    let unreachable = |error: &dyn std::error::Error| GitError::Unreachable(error.to_string());
    let (Some(forge), Some(repo)) = (&core.forge, thread.repo.as_deref().filter(|repo| !is_local(repo)))
    else {
        return Ok(None);
    };
    let id = thread.id.clone();
    let number = match is_on_pull(thread) {
        true => thread.issue,
        false => core.read_retrying(move |tx| Ok(tx.pull_of(&id)?)).await.map_err(|error| unreachable(&error))?,
    };
    let Some(number) = number else { return Ok(None) };
    match tokio::time::timeout(PULL_PATIENCE, forge.gitea().pull(repo, number)).await {
        Ok(Ok(pull)) => Ok(Some(pull)),
        // It was deleted, and the next push opens another.
        Ok(Err(hopgate_forge_mirror::ForgeError::NotFound)) if !is_on_pull(thread) => Ok(None),
        Ok(Err(error)) => Err(unreachable(&error)),
        Err(_) => Err(GitError::Unreachable("the forge does not answer".into())),
    }
}

/// Whether a local repository only stands for its origin, as it does once the review loop has named the branch.
/// Nothing but the loop pushes there.
pub(crate) fn follows_origin(thread: &Thread) -> bool {
    thread.branch.is_some() && thread.repo.as_deref().is_some_and(is_local)
}

/// A repository of the forge, under the name that it has now.
pub(super) async fn present_remote(core: &Core, repo: &str) -> Result<Remote, GitError> {
    let forge = core.forge.as_ref().ok_or_else(|| GitError::Unreachable("no forge is configured".into()))?;
    let (url, token) = forge.git_remote_now(repo).await;
    Ok(Remote::new(url, Some(token)))
}

pub(super) fn is_redirect(error: &GitError) -> bool {
    ["301", "302", "307", "308"].iter().any(|status| error.to_string().contains(&format!("error: {status}")))
}

fn mirror_of(core: &Core, remote: &Remote) -> Mirror {
    Mirror::at(core.data_dir.join("mirrors").join(text::digest([&remote.url])))
}

/// Whether a branch's name says that it is the gateway's own.
pub(super) fn is_own(name: &str) -> bool {
    name.starts_with(PREFIX)
        || ["issue-", "thread-"].iter().any(|kind| name.starts_with(&format!("{FLAT_PREFIX}{kind}")))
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
    if thread.repo.as_deref().is_some_and(is_local) {
        // The end of an id is its random part.
        return Some(format!("thread-{}", thread.id.rsplit('-').next().unwrap_or_default()));
    }
    Some(format!("issue-{}", thread.issue?))
}

/// Git cannot have both a branch `hopgate` and one below `hopgate/`.
pub(super) async fn own_name(mirror: &Mirror, short: &str) -> Result<String, GitError> {
    let flat = format!("{FLAT_PREFIX}{short}");
    let is_flat =
        mirror.tip(PREFIX.trim_end_matches('/')).await?.is_some() || mirror.tip(&flat).await?.is_some();
    Ok(if is_flat { flat } else { format!("{PREFIX}{short}") })
}
