//! Moves a thread's branch between machines, as its refs and a pack of the commits that it has added.

use super::{Branch, GitError, Mirror, git::Git, lock::lock};

impl Branch {
    /// All that [`Branch::restore`] needs besides the pack. `None` if the branch has not been started.
    pub async fn refs(&self) -> Result<Option<String>, GitError> {
        if !self.exists().await? {
            return Ok(None);
        }
        let list = Git::new(
            &self.path,
            ["for-each-ref", "--format=update %(refname) %(objectname)", "refs/hopgate"],
        );
        Ok(Some(format!("{}\n{}\n", self.base().await?, list.text().await?)))
    }

    /// The objects that its refs have and its first commit has not.
    pub async fn pack(&self) -> Result<Vec<u8>, GitError> {
        let tips =
            Git::new(&self.path, ["for-each-ref", "--format=%(objectname)", "refs/hopgate"]).text().await?;
        let wanted = format!("{tips}\n^{}\n", self.first().await?);
        Git::new(&self.path, ["pack-objects", "--quiet", "--revs", "--stdout"]).input(wanted).bytes().await
    }

    /// Makes this branch what another was. The mirror must have its first commit.
    pub async fn restore(&self, mirror: &Mirror, refs: &str, pack: Vec<u8>) -> Result<(), GitError> {
        let _lock = lock(&self.path).await;
        self.take_objects(mirror).await?;
        if !self.exists().await? {
            self.copy_refs(mirror, None).await?;
        }
        let (base, updates) = refs.split_once('\n').unwrap_or_default();
        Git::new(&self.path, ["index-pack", "--stdin"]).input(pack).text().await?;
        self.write_base(base)?;
        // A change that was landed here and never saved is not on the branch.
        let own =
            Git::new(&self.path, ["for-each-ref", "--format=%(refname)", "refs/hopgate"]).text().await?;
        let stale = own
            .lines()
            .filter(|name| !updates.contains(&format!(" {name} ")))
            .map(|name| format!("delete {name}\n"));
        Git::new(&self.path, ["update-ref", "--stdin"])
            .input(stale.collect::<String>() + updates)
            .text()
            .await
            .map(drop)
    }
}
