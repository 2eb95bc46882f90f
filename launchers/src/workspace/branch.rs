//! One thread's branch, in a bare repository of its own, and the refs that say where it stands.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use super::{
    GitError, Mirror,
    git::{self, Git, blocking},
    inside,
    lock::lock,
    refs::{self, Refs},
    store,
};

/// The branch's tip.
pub(super) const HEAD: &str = "refs/hopgate/head";
/// Where it started.
pub(super) const START: &str = "refs/hopgate/start";
/// The latest commit that the remote's branch is known to have had.
pub(super) const PUBLISHED: &str = "refs/hopgate/published";
/// By key: a change that is on the branch, one that is beside it, and one that must not be pushed.
pub(super) const LANDED: &str = "refs/hopgate/changes/";
pub(super) const ASIDE: &str = "refs/hopgate/aside/";
pub(super) const WITHHELD: &str = "refs/hopgate/withheld/";
/// By key: the commit that a change was made on.
pub(super) const BEFORE: &str = "refs/hopgate/before/";
/// By their own ids: former tips whose commits were taken off the branch, and must never return.
pub(super) const REMOVED: &str = "refs/hopgate/removed/";
/// By the caller's number: where the branch started over.
const RESTARTS: &str = "refs/hopgate/restarts/";
/// The base as it was when the branch last looked.
pub(super) const SEEN_BASE: &str = "refs/seen/base";
/// The file that names the base.
const BASE_FILE: &str = "base";

/// A thread's line of commits.
#[derive(Debug, Clone)]
pub struct Branch {
    pub(super) path: PathBuf,
}

/// What became of a change.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Landed {
    /// Its last commit.
    pub commit: String,
    /// Whether it conflicts with the branch, which has then not moved.
    pub aside: bool,
    /// Whether it must not be pushed at all: it was withdrawn, or cannot be had without commits that were removed.
    pub withheld: bool,
    /// The revision that it was made on.
    pub before: String,
}

impl Branch {
    /// The branch at this path, which [`Branch::start`] makes.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Its folder, which a sandbox must see to use git in a checkout.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its repository as a mirror, to read or check out one of its commits. Never fetch into this.
    pub fn as_mirror(&self) -> Mirror {
        Mirror::at(&self.path)
    }

    /// Whether it has been started.
    pub async fn exists(&self) -> Result<bool, GitError> {
        Ok(self.find(HEAD).await?.is_some())
    }

    /// Starts it at one of the mirror's commits, unless it exists. `base` is the name of what it is to be merged into.
    pub async fn start(&self, mirror: &Mirror, commit: &str, base: &str) -> Result<(), GitError> {
        let _lock = lock(&self.path).await;
        if self.exists().await? {
            return Ok(());
        }
        self.take_objects(mirror).await?;
        self.copy_refs(mirror, None).await?;
        self.start_at(commit, base).await
    }

    /// Starts it anew at a commit that the remote has. What it held stays under the keys that it was landed with.
    pub async fn restart(&self, commit: &str, base: &str) -> Result<(), GitError> {
        let _lock = lock(&self.path).await;
        self.start_at(commit, base).await
    }

    /// Whether [`Branch::start_over`] has been done with this number.
    pub async fn has_started_over(&self, number: u64) -> Result<bool, GitError> {
        Ok(self.find(&format!("{RESTARTS}{number}")).await?.is_some())
    }

    /// Starts it at one of the mirror's commits, whether or not it exists, and keeps no commit of its own.
    pub async fn start_over(
        &self,
        number: u64,
        mirror: &Mirror,
        commit: &str,
        base: &str,
    ) -> Result<(), GitError> {
        let _lock = lock(&self.path).await;
        self.take_objects(mirror).await?;
        self.copy_refs(mirror, None).await?;
        self.start_at(commit, base).await?;
        self.set_refs(&[(format!("{RESTARTS}{number}"), commit)]).await
    }

    async fn start_at(&self, commit: &str, base: &str) -> Result<(), GitError> {
        self.write_base(base)?;
        self.set_refs(&[(START, commit), (PUBLISHED, commit), (SEEN_BASE, "")]).await?;
        // Last and by itself, as this ref says that the branch exists.
        self.set_refs(&[(HEAD, commit)]).await
    }

    /// Its latest commit.
    pub async fn head(&self) -> Result<String, GitError> {
        self.commit(HEAD).await
    }

    /// The commit that it started from, which moves while it follows its base.
    pub async fn first(&self) -> Result<String, GitError> {
        self.commit(START).await
    }

    /// The name of what it is to be merged into.
    pub async fn base(&self) -> Result<String, GitError> {
        match tokio::fs::read_to_string(self.path.join(BASE_FILE)).await {
            Ok(name) => Ok(name),
            // Where earlier versions kept it.
            Err(_) => self.git(["config", "hopgate.base"]).text().await,
        }
    }

    pub(super) fn write_base(&self, base: &str) -> std::io::Result<()> {
        inside::replace(&self.path, Path::new(BASE_FILE), |file| {
            file.write_all(base.as_bytes()).and_then(|()| file.sync_all())
        })
    }

    /// Names another base, as when its pull request was pointed at one.
    pub async fn set_base(&self, base: &str) -> Result<(), GitError> {
        let _lock = lock(&self.path).await;
        if self.base().await? != base {
            self.set_refs(&[(SEEN_BASE, "")]).await?;
            self.write_base(base)?;
        }
        Ok(())
    }

    /// The commit of one of the remote's branches, as it was last seen.
    pub async fn remote_tip(&self, name: &str) -> Result<Option<String>, GitError> {
        self.find(&format!("refs/heads/{name}")).await
    }

    /// What became of the change that was landed under this key, which makes landing safe to repeat.
    pub async fn landed(&self, key: &str) -> Result<Option<Landed>, GitError> {
        for kind in [WITHHELD, LANDED, ASIDE] {
            if let Some(commit) = self.find(&format!("{kind}{key}")).await? {
                let before =
                    self.find(&format!("{BEFORE}{key}")).await?.unwrap_or_else(|| format!("{commit}^"));
                return Ok(Some(Landed {
                    commit,
                    aside: kind != LANDED,
                    withheld: kind == WITHHELD,
                    before,
                }));
            }
        }
        Ok(None)
    }

    /// Whether `ancestor` is `commit` or comes before it.
    pub async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool, GitError> {
        Ok(commit == ancestor
            || self.git(["merge-base", "--is-ancestor", ancestor, commit]).answer().await?.is_some())
    }

    /// Makes the repository if it is new, and gives it all of the mirror's objects.
    pub(super) async fn take_objects(&self, mirror: &Mirror) -> Result<(), GitError> {
        let _mirror = lock(&mirror.path).await;
        let (from, to) = (mirror.path.clone(), self.path.clone());
        blocking(move || {
            store::create(&to)?;
            if from.exists() { store::link_objects(&from, &to) } else { Ok(()) }
        })
        .await
    }

    /// Takes over the mirror's branches and tags, and `also`. Returns all refs as they were, and as they are.
    pub(super) async fn copy_refs(&self, mirror: &Mirror, also: Option<&str>) -> Result<[Refs; 2], GitError> {
        let _mirror = lock(&mirror.path).await;
        let (from, to, also) = (mirror.path.clone(), self.path.clone(), also.map(str::to_owned));
        blocking(move || {
            let copied = |mut refs: Refs| {
                refs.retain(|name, _| refs::is_branch_or_tag(name) || Some(name) == also.as_ref());
                refs
            };
            let (theirs, before) = (copied(refs::all(&from)), refs::all(&to));
            if theirs == copied(before.clone()) {
                return Ok([before.clone(), before]);
            }
            store::link_objects(&from, &to)?;
            refs::replace(&to, &["refs/heads", "refs/tags", "refs/pull", "refs/merge-requests"], &theirs)?;
            Ok([before, refs::all(&to)])
        })
        .await
    }

    pub(super) async fn all_refs(&self) -> Result<Refs, GitError> {
        let path = self.path.clone();
        blocking(move || Ok(refs::all(&path))).await
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<String>, GitError> {
        let (path, name) = (self.path.clone(), name.to_owned());
        blocking(move || Ok(refs::one(&path, &name))).await
    }

    pub(super) async fn commit(&self, name: &str) -> Result<String, GitError> {
        self.find(name).await?.ok_or_else(|| GitError::UnknownRef(name.into()))
    }

    /// Sets refs in one transaction. An empty commit deletes its ref.
    pub(super) async fn set_refs(&self, refs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<(), GitError> {
        let line = |(name, commit): (&str, &str)| match commit {
            "" => format!("delete {name}\n"),
            _ => format!("update {name} {commit}\n"),
        };
        let updates: String =
            refs.iter().map(|(name, commit)| line((name.as_ref(), commit.as_ref()))).collect();
        self.git(["update-ref", "--stdin"]).input(updates).text().await.map(drop)
    }

    /// Takes in a pack from a sandbox, if git finds no error in it.
    pub(super) async fn receive(&self, pack: Vec<u8>) -> Result<(), GitError> {
        self.git(["index-pack", "--stdin", "--strict"]).input(pack).text().await.map(drop)
    }

    pub(super) async fn has_commit(&self, id: &str) -> Result<bool, GitError> {
        Ok(git::resolve(&self.path, id).await?.is_some_and(|found| found == id))
    }

    pub(super) fn git<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Git {
        Git::new(&self.path, args)
    }
}
