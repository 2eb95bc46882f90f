//! Finds LFS pointers: the small files that stand in a commit for large ones.

use std::path::{Path, PathBuf};

use crate::workspace::{
    GitError,
    git::{self, Git},
    store,
};

/// No pointer is smaller or larger.
const SIZES: std::ops::RangeInclusive<u64> = 120..=1024;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(super) struct Pointer {
    /// The file's SHA-256.
    pub(super) oid: String,
    pub(super) size: u64,
}

impl Pointer {
    fn parse(blob: &[u8]) -> Option<Self> {
        let lines =
            str::from_utf8(blob).ok()?.strip_prefix("version https://git-lfs.github.com/spec/v1\n")?;
        let value = |key: &str| lines.lines().find_map(|line| line.strip_prefix(key));
        let is_hash =
            |oid: &&str| oid.len() == 64 && oid.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        Some(Self { oid: value("oid sha256:").filter(is_hash)?.into(), size: value("size ")?.parse().ok()? })
    }

    /// Where a repository keeps the file.
    pub(super) fn place(&self) -> PathBuf {
        let part = |range| self.oid.get(range).unwrap_or_default();
        ["lfs/objects", part(0..2), part(2..4), &self.oid].iter().collect()
    }
}

/// Whether any `.gitattributes` of a commit or tree asks for LFS.
pub(super) async fn is_used(repo: &Path, tree: &str) -> Result<bool, GitError> {
    let grep = ["grep", "--quiet", "--fixed-strings", "filter=lfs", tree, "--", ":(glob)**/.gitattributes"];
    Ok(Git::new(repo, grep).answer().await?.is_some())
}

/// The pointers in a commit, each with its path.
pub(super) async fn in_commit(repo: &Path, commit: &str) -> Result<Vec<(String, Pointer)>, GitError> {
    if !is_used(repo, commit).await? {
        return Ok(Vec::new());
    }
    let entries = store::list(repo, ["-r", "--long", commit]).await?.into_iter();
    let small =
        entries.filter(|entry| entry.is_file() && entry.size.is_some_and(|size| SIZES.contains(&size)));
    read(repo, small.map(|entry| (git::lossy(&entry.path), entry.id)).collect()).await
}

/// The pointers among the objects that these arguments of `rev-list` select, each with a path.
pub(super) async fn in_range(repo: &Path, revisions: &[&str]) -> Result<Vec<(String, Pointer)>, GitError> {
    let objects = Git::new(repo, ["rev-list", "--objects"].iter().chain(revisions)).bytes().await?;
    let check = ["cat-file", "--batch-check=%(objecttype) %(objectsize) %(objectname) %(rest)"];
    let listing = Git::new(repo, check).input(objects).text().await?;
    let small = |line: &str| {
        let mut words = line.strip_prefix("blob ")?.splitn(3, ' ');
        let (size, id) = (words.next()?.parse().ok()?, words.next()?);
        SIZES.contains(&size).then(|| (words.next().unwrap_or_default().to_owned(), id.to_owned()))
    };
    read(repo, listing.lines().filter_map(small).collect()).await
}

/// Keeps those of these paths and blobs that are pointers.
async fn read(repo: &Path, blobs: Vec<(String, String)>) -> Result<Vec<(String, Pointer)>, GitError> {
    let ids: String = blobs.iter().map(|(_, id)| format!("{id}\n")).collect();
    let output = Git::new(repo, ["cat-file", "--batch=%(objectsize)"]).input(ids).bytes().await?;
    let mut rest = output.as_slice();
    let mut next = || {
        let (size, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
        let (blob, after) = after.get(1..)?.split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
        rest = after.get(1..)?;
        Pointer::parse(blob)
    };
    Ok(blobs.into_iter().filter_map(|(path, _)| Some((path, next()?))).collect())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn only_a_hash_can_name_a_file(oid in "[0-9a-f]{64}|[a./]{64}|.{0,70}", size: u64) {
            let text = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n");
            let is_hash = oid.len() == 64 && oid.chars().all(|c| c.is_ascii_hexdigit());
            prop_assert_eq!(Pointer::parse(text.as_bytes()), is_hash.then_some(Pointer { oid, size }));
        }
    }
}
