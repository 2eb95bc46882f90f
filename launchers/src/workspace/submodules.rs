//! Lists the submodules of a commit. Whether one may be fetched is for the caller to decide.

use std::{collections::BTreeMap, path::Path};

use super::{
    GitError, Mirror,
    git::{self, Git},
    store::{self, GITLINK},
};

const LARGEST_LIST: usize = 1 << 20;

/// A commit of another repository, as a folder of this one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Submodule {
    /// Its folder.
    pub path: String,
    /// Its address as `.gitmodules` has it, which may be relative.
    pub url: String,
    /// The commit that is pinned.
    pub commit: String,
}

impl Mirror {
    /// The submodules of a commit, without theirs.
    pub async fn submodules(&self, commit: &str) -> Result<Vec<Submodule>, GitError> {
        list(&self.path, commit).await
    }
}

async fn list(repo: &Path, commit: &str) -> Result<Vec<Submodule>, GitError> {
    let read = ["config", "--no-includes", "-z", "--list", "--blob", &format!("{commit}:.gitmodules")];
    // A file that is missing or malformed names none.
    let settings = Git::new(repo, read).limit(LARGEST_LIST).bytes().await.unwrap_or_default();
    let settings = git::lossy(&settings);
    let settings: BTreeMap<_, _> = settings.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
    let url_at = |(key, path): (&&str, &&str)| {
        let url = settings.get(&*format!("{}.url", key.strip_suffix(".path")?))?;
        Some((path.trim_end_matches('/').to_owned(), (*url).to_owned()))
    };
    let mut urls: BTreeMap<_, _> = settings.iter().filter_map(url_at).collect();
    if urls.is_empty() {
        return Ok(Vec::new());
    }
    let pins = store::list(repo, ["-r", commit]).await?.into_iter().filter(|entry| entry.mode == GITLINK);
    let submodule = |pin: store::Entry| {
        let (path, url) = urls.remove_entry(str::from_utf8(&pin.path).ok()?)?;
        Some(Submodule { path, url, commit: pin.id })
    };
    Ok(pins.filter_map(submodule).collect())
}
