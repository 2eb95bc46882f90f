//! Where a thread's branch comes from, and where it goes.

use std::sync::Arc;

use hopgate_launchers::workspace::{Author, GitError, Mirror, Remote};

use super::origin::Origin;
use crate::{Thread, core::Core, request::is_local, text};

pub(crate) struct Source {
    pub(crate) mirror: Mirror,
    pub(crate) remote: Remote,
    /// The branch's name on the remote, once that is known.
    name: Option<String>,
    /// For a thread on a pull request: the ref of its head, and its base.
    pull: Option<(String, String)>,
}

impl Source {
    pub(crate) async fn of(core: &Arc<Core>, thread: &Thread) -> Result<Self, GitError> {
        let repo = thread.repo.as_deref().unwrap_or_default();
        let remote = match follows_origin(thread) {
            true => Origin::of(core, repo).await?.remote,
            false => remote(core, repo)?,
        };
        let mirror = Mirror::at(core.data_dir.join("mirrors").join(text::digest([&remote.url])));
        let mut source = Self { mirror, remote, name: usual_name(thread), pull: None };
        if let Some(forge) = core.forge.as_ref().filter(|_| thread.is_pull) {
            let head = forge
                .pull_head(core, thread)
                .await
                .map_err(|error| GitError::Unreachable(error.to_string()))?;
            source.pull = head.map(|head| match head.repo.eq_ignore_ascii_case(repo) && head.open {
                true => (format!("refs/heads/{}", head.branch), head.base),
                false => (format!("refs/pull/{}/head", head.number), head.base),
            });
        }
        Ok(source)
    }

    pub(crate) async fn fetch(&self) -> Result<(), GitError> {
        let also = self.pull.as_ref().map(|(head, _)| &**head).filter(|head| head.starts_with("refs/pull/"));
        self.mirror.fetch(&self.remote, also).await
    }

    /// The mirror's ref that holds the branch as the remote has it.
    pub(crate) fn tracked(&self) -> Option<String> {
        self.pull
            .as_ref()
            .map(|(head, _)| head.clone())
            .or_else(|| Some(format!("refs/heads/{}", self.name.as_ref()?)))
    }

    /// The commit that a new branch starts at, and the branch that it is to be merged into.
    pub(crate) async fn start(&self, thread: &Thread) -> Result<(String, String), GitError> {
        let (name, base) = match (&self.pull, &thread.git_ref) {
            (Some(pull), _) => pull.clone(),
            (None, Some(name)) if self.mirror.resolve(&format!("refs/heads/{name}")).await?.is_some() => {
                (format!("refs/heads/{name}"), name.clone())
            }
            (None, named) => {
                let default = self.mirror.default_branch(&self.remote).await?;
                (named.clone().unwrap_or_else(|| default.clone()), default)
            }
        };
        Ok((self.mirror.resolve(&name).await?.ok_or(GitError::UnknownRef(name))?, base))
    }
}

/// Whether a local repository only stands for its origin, as it does once the review loop has named the branch.
/// Nothing but the loop pushes there.
pub(crate) fn follows_origin(thread: &Thread) -> bool {
    thread.branch.is_some() && thread.repo.as_deref().is_some_and(is_local)
}

pub(crate) fn remote(core: &Core, repo: &str) -> Result<Remote, GitError> {
    if is_local(repo) {
        return Ok(Remote::new(repo, None));
    }
    let forge = core.forge.as_ref().ok_or_else(|| GitError::Unreachable("no forge is configured".into()))?;
    let (url, token) = forge.git_remote(repo);
    Ok(Remote::new(url, Some(token)))
}

/// What a thread's branch is pushed as, unless it is a pull request's head. `None` until the thread has its issue.
pub(crate) fn usual_name(thread: &Thread) -> Option<String> {
    if thread.branch.is_some() {
        return thread.branch.clone();
    }
    if thread.repo.as_deref().is_some_and(is_local) {
        // The end of an id is its random part.
        return Some(format!("hopgate/thread-{}", thread.id.rsplit('-').next().unwrap_or_default()));
    }
    Some(format!("hopgate/issue-{}", thread.issue?))
}

/// Gitea links `NAME@noreply.HOST` to the account of that name.
pub(crate) fn author(core: &Core, thread: &Thread, name: &str) -> Author {
    let url = thread.repo.as_ref().and_then(|repo| url::Url::parse(&remote(core, repo).ok()?.url).ok());
    let host = url.as_ref().and_then(url::Url::host_str).unwrap_or("localhost");
    Author::new(name, format!("{name}@noreply.{host}"))
}
