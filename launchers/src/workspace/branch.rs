//! One thread's branch, in a bare repository of its own.

use std::path::PathBuf;

use super::{
    Author, Change, GitError, Mirror, Remote,
    error::complaint,
    git::{self, Git},
};

/// The branch's tip.
pub(super) const HEAD: &str = "refs/hopgate/head";
/// Where it started.
pub(super) const START: &str = "refs/hopgate/start";
/// The latest commit that the remote's branch is known to have had.
pub(super) const PUBLISHED: &str = "refs/hopgate/published";

/// A thread's line of commits.
#[derive(Debug, Clone)]
pub struct Branch {
    pub(super) path: PathBuf,
}

/// What became of a change.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Landed {
    /// The commit that holds it.
    pub commit: String,
    /// Whether it conflicts with the branch, which has then not moved.
    pub aside: bool,
}

/// How the branch took up what others pushed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Followed {
    /// It has all of it.
    Yes,
    /// It conflicts with commits that are not pushed yet, so the branch stays as it was.
    Conflict,
}

impl Branch {
    /// The branch at this path, which [`Branch::start`] makes.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Whether it has been started.
    pub async fn exists(&self) -> Result<bool, GitError> {
        Ok(self.path.exists() && git::resolve(&self.path, HEAD).await?.is_some())
    }

    /// Starts it at one of the mirror's commits, unless it exists. `base` is the name of what it is to be merged into.
    pub async fn start(&self, mirror: &Mirror, commit: &str, base: &str) -> Result<(), GitError> {
        let _lock = git::lock(&self.path).await;
        if !self.path.exists() {
            let _mirror = git::lock(&mirror.path).await;
            Git::clone_local(&mirror.path, &self.path, true).await?;
        }
        if self.exists().await? {
            return Ok(());
        }
        self.git(["config", "--", "hopgate.base", base]).text().await?;
        self.set_refs(&[(START, commit), (PUBLISHED, commit), (HEAD, commit)]).await
    }

    /// Its latest commit.
    pub async fn head(&self) -> Result<String, GitError> {
        self.commit(HEAD).await
    }

    /// The commit that it started from.
    pub async fn first(&self) -> Result<String, GitError> {
        self.commit(START).await
    }

    /// The name of what it is to be merged into.
    pub async fn base(&self) -> Result<String, GitError> {
        self.git(["config", "hopgate.base"]).text().await
    }

    /// Copies the mirror's branches, and takes up what others have pushed to `tracked`, a full ref of the mirror.
    pub async fn follow(
        &self,
        mirror: &Mirror,
        tracked: Option<&str>,
        author: &Author,
    ) -> Result<Followed, GitError> {
        let _lock = git::lock(&self.path).await;
        let theirs = match tracked {
            Some(name) => mirror.resolve(name).await?,
            None => None,
        };
        let from = mirror.path.to_string_lossy();
        let fetch = ["fetch", "--quiet", "--prune", "--", &from, "+refs/heads/*:refs/heads/*"];
        self.git(fetch.into_iter().chain(tracked.filter(|_| theirs.is_some()))).text().await?;
        let (ours, published) = (self.head().await?, self.commit(PUBLISHED).await?);
        let Some(theirs) = theirs.filter(|theirs| *theirs != published) else { return Ok(Followed::Yes) };
        let head = if ours == published || self.contains(&theirs, &ours).await? {
            // With nothing of ours to lose, this takes up a rewritten history too.
            theirs.clone()
        } else if self.contains(&ours, &theirs).await? {
            ours
        } else if let Some(tree) = self.merged_tree(&ours, &theirs).await? {
            let merge =
                ["commit-tree", "-m", "Merge what was pushed meanwhile", "-p", &ours, "-p", &theirs, &tree];
            self.git(merge).envs(author.variables()).text().await?
        } else {
            return Ok(Followed::Conflict);
        };
        self.set_refs(&[(HEAD, &head), (PUBLISHED, &theirs)]).await?;
        Ok(Followed::Yes)
    }

    /// What became of the change that was landed under this key, which makes landing safe to repeat.
    pub async fn landed(&self, key: &str) -> Result<Option<Landed>, GitError> {
        for aside in [false, true] {
            if let Some(commit) = git::resolve(&self.path, &change_ref(key, aside)).await? {
                return Ok(Some(Landed { commit, aside }));
            }
        }
        Ok(None)
    }

    /// Commits a checkout's change on top of the branch, or beside it if the two conflict.
    pub async fn land(
        &self,
        key: &str,
        change: Change,
        author: &Author,
        message: &str,
    ) -> Result<Landed, GitError> {
        let _lock = git::lock(&self.path).await;
        self.git(["index-pack", "--stdin", "--strict"]).input(change.pack).text().await?;
        let commit_on = async |parent: &str, tree: &str| {
            self.git(["commit-tree", "-p", parent, tree])
                .envs(author.variables())
                .input(message.replace('\0', ""))
                .text()
                .await
        };
        let (head, own) = (self.head().await?, commit_on(&change.parent, &change.tree).await?);
        let landed = if head == change.parent {
            Landed { commit: own, aside: false }
        } else if self.contains(&head, &change.parent).await?
            && let Some(tree) = self.merged_tree(&head, &own).await?
        {
            Landed { commit: commit_on(&head, &tree).await?, aside: false }
        } else {
            Landed { commit: own, aside: true }
        };
        let head = if landed.aside { &head } else { &landed.commit };
        self.set_refs(&[(&change_ref(key, landed.aside), &landed.commit), (HEAD, head)]).await?;
        Ok(landed)
    }

    /// The difference between two commits as `git apply` takes it, with binary files, renames and modes.
    pub async fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>, GitError> {
        self.git(["diff-tree", "-p", "--binary", "--find-renames", "--end-of-options", from, to])
            .bytes()
            .await
    }

    /// The paths that pushing a commit would change.
    pub async fn unpublished_paths(&self, commit: &str) -> Result<Vec<String>, GitError> {
        let listed = self
            .git(["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--merge-base", PUBLISHED, commit])
            .bytes()
            .await?;
        let paths = listed.split(|byte| *byte == 0).filter(|path| !path.is_empty());
        Ok(paths.map(|path| String::from_utf8_lossy(path).into_owned()).collect())
    }

    /// Whether `ancestor` is `commit` or comes before it.
    pub async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool, GitError> {
        Ok(self.git(["merge-base", "--is-ancestor", ancestor, commit]).answer().await?.is_some())
    }

    /// Whether the remote's branch is known to have this commit.
    pub async fn is_published(&self, commit: &str) -> Result<bool, GitError> {
        let published = self.commit(PUBLISHED).await?;
        Ok(published != self.first().await? && self.contains(&published, commit).await?)
    }

    /// Pushes a commit as the thread's branch, never by force. A commit that the remote has already is no fault.
    pub async fn publish(&self, remote: &Remote, commit: &str, name: &str) -> Result<(), GitError> {
        let _lock = git::lock(&self.path).await;
        if self.is_published(commit).await? {
            return Ok(());
        }
        self.push(remote, commit, name).await?;
        self.set_refs(&[(PUBLISHED, commit)]).await
    }

    /// Pushes a commit under any name, never by force.
    pub async fn push(&self, remote: &Remote, commit: &str, name: &str) -> Result<(), GitError> {
        let target = format!("{commit}:refs/heads/{name}");
        let url = remote.push_url.as_ref().unwrap_or(&remote.url);
        let output = self.git(["push", "--porcelain", "--", url, &target]).reaching(remote).output().await?;
        let (listing, complaint) = (git::trimmed(&output.stdout), complaint(&output, &self.path));
        match output.status.success() {
            true => Ok(()),
            false if listing.contains("[rejected]") => Err(GitError::Moved),
            false
                if listing.contains("[remote rejected]")
                    || ["error: 403", "error: 301"].iter().any(|it| complaint.contains(it)) =>
            {
                Err(GitError::Refused(complaint))
            }
            false => Err(GitError::Unreachable(complaint)),
        }
    }

    /// `None` if they conflict.
    async fn merged_tree(&self, ours: &str, theirs: &str) -> Result<Option<String>, GitError> {
        self.git(["merge-tree", "--write-tree", "--no-messages", "--allow-unrelated-histories", ours, theirs])
            .answer()
            .await
    }

    async fn commit(&self, name: &str) -> Result<String, GitError> {
        git::resolve(&self.path, name).await?.ok_or_else(|| GitError::UnknownRef(name.into()))
    }

    pub(super) async fn set_refs(&self, refs: &[(&str, &str)]) -> Result<(), GitError> {
        let updates: String = refs.iter().map(|(name, commit)| format!("update {name} {commit}\n")).collect();
        self.git(["update-ref", "--stdin"]).input(updates).text().await.map(drop)
    }

    pub(super) fn git<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Git {
        Git::new(&self.path, args)
    }
}

fn change_ref(key: &str, aside: bool) -> String {
    format!("refs/hopgate/{}/{key}", if aside { "aside" } else { "changes" })
}
