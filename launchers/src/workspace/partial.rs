//! Mirrors a local partial clone, which `git fetch` cannot do, as the clone lacks old files.
//!
//! The mirror gets the objects that the clone has. What a checkout needs beyond them, the clone's own git
//! fetches from its origin.

use std::{io::Seek, path::Path};

use super::{
    GitError, Mirror, Remote,
    git::{Git, blocking},
    inside,
    lock::lock,
    refs::{self, Refs},
};

/// The file that marks a mirror with gaps.
const MARK: &str = "partial";

pub(super) async fn is_partial(folder: &Path) -> bool {
    let keys = r"^(remote\..*\.promisor|extensions\.partialclone)$";
    let found = Git::in_checkout(folder, &["config", "--local", "--get-regexp", keys]).answer().await;
    found.is_ok_and(|found| found.is_some())
}

impl Mirror {
    /// Makes sure that it has every file of a commit. Only the mirror of a partial clone can lack any.
    pub async fn complete(&self, remote: &Remote, commit: &str) -> Result<(), GitError> {
        let Some(folder) = remote.folder().filter(|_| self.path.join(MARK).exists()) else { return Ok(()) };
        let _lock = lock(&self.path).await;
        let objects = ["rev-list", "--objects", "--no-walk", "--no-object-names", commit];
        if Git::new(&self.path, objects.into_iter().chain(["--quiet"])).text().await.is_ok() {
            return Ok(());
        }
        // With this flag the files are only named, so that `pack-objects` fetches them all at once.
        let listed = Git::in_checkout(
            folder,
            &["ls-tree", "-r", "-t", "--format=%(objecttype) %(objectname)", commit],
        );
        let listing = listed.text().await?;
        let ids =
            listing.lines().filter_map(|line| line.strip_prefix("blob ").or(line.strip_prefix("tree ")));
        let root = Git::in_checkout(folder, &["rev-parse", &format!("{commit}^{{tree}}")]).text().await?;
        let wanted: String = ids.chain([&*root]).map(|id| format!("{id}\n")).collect();
        let pack = Git::in_checkout(folder, &["pack-objects", "--quiet", "--stdout"]).input(wanted);
        self.receive(pack).await.map_err(|error| {
            GitError::Unreachable(format!(
                "it is a partial clone that cannot get the files of {commit} ({error})"
            ))
        })
    }

    pub(super) async fn copy_partial(&self, folder: &Path, wanted: &Refs) -> Result<(), GitError> {
        let known = self.refs().await?;
        let still_there = known.values().filter(|id| wanted.values().any(|wanted| wanted == *id));
        let revisions: String = wanted
            .values()
            .map(|id| format!("{id}\n"))
            .chain(still_there.map(|id| format!("^{id}\n")))
            .collect();
        let list = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin"];
        let present = Git::in_checkout(folder, &list).input(revisions).bytes().await?;
        self.receive(Git::in_checkout(folder, &["pack-objects", "--quiet", "--stdout"]).input(present))
            .await?;
        let shallow =
            folder.join(Git::in_checkout(folder, &["rev-parse", "--git-path", "shallow"]).text().await?);
        let (path, wanted) = (self.path.clone(), wanted.clone());
        blocking(move || {
            inside::write(&path, MARK, "")?;
            if let Ok(roots) = std::fs::read(shallow) {
                inside::write(&path, "shallow", roots)?;
            }
            refs::replace(&path, &["refs/heads", "refs/tags"], &wanted)
        })
        .await
    }

    async fn receive(&self, pack_objects: Git) -> Result<(), GitError> {
        let mut pack = tempfile::tempfile_in(&self.path)?;
        pack_objects.writing(pack.try_clone()?).bytes().await?;
        pack.rewind()?;
        Git::new(&self.path, ["index-pack", "--stdin"]).reading(pack).bytes().await.map(drop)
    }
}
