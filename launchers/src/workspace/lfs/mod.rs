//! Git LFS. The gateway fetches and pushes the files; in a sandbox, `filter.sh` swaps them for their pointers.
//!
//! Invariant: a file enters a store only after its hash was checked.

mod pointer;
mod server;

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use futures::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};

use self::{pointer::Pointer, server::Server};
use super::{
    Branch, GitError, Mirror, Remote,
    branch::PUBLISHED,
    git::{Git, blocking},
    inside, store,
};

const FILTER: &str = "lfs-filter.sh";
/// How many bytes are fetched for one commit, and taken from one turn.
const MOST_BYTES: u64 = 8 << 30;
const MOST_AT_ONCE: usize = 4;

pub(super) fn install_filter(repo: &Path) -> io::Result<()> {
    inside::write(repo, FILTER, include_str!("filter.sh"))
}

/// The shell command that runs the filter of this repository.
pub(super) fn filter_command(repo: &Path) -> String {
    format!("sh '{}'", repo.join(FILTER).to_string_lossy().replace('\'', r"'\''"))
}

impl Mirror {
    /// Fetches the LFS files of a commit, and returns the paths of those that cannot be had.
    pub async fn fetch_lfs(&self, remote: &Remote, commit: &str) -> Result<Vec<String>, GitError> {
        fetch(&self.path, &self.path, remote, commit).await
    }
}

impl Branch {
    /// Fetches the LFS files of a commit through the mirror, and returns the paths of those that cannot be had.
    pub async fn fetch_lfs(
        &self,
        mirror: &Mirror,
        remote: &Remote,
        commit: &str,
    ) -> Result<Vec<String>, GitError> {
        fetch(&self.path, &mirror.path, remote, commit).await
    }

    /// Takes the LFS files that are new in `tips` since `known` from an agent's stores, each a root and a path in it.
    pub(super) async fn adopt_lfs(
        &self,
        tips: [&str; 2],
        known: &str,
        stores: [(PathBuf, &'static str); 2],
    ) -> Result<(), GitError> {
        if !stores.iter().any(|(root, git)| inside::is_folder(root, Path::new(git).join("lfs/objects"))) {
            return Ok(());
        }
        let range = [tips[0], tips[1], "--not", known, "--branches"];
        let new = missing(&self.path, &pointer::in_range(&self.path, &range).await?);
        if new.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size)) > MOST_BYTES {
            return Err(GitError::TooLarge(usize::try_from(MOST_BYTES).unwrap_or(usize::MAX)));
        }
        let repo = self.path.clone();
        blocking(move || {
            for (file, (root, git)) in
                new.iter().flat_map(|file| stores.iter().map(move |store| (file, store)))
            {
                keep(&repo, file, inside::open(root, Path::new(git).join(file.place())))?;
            }
            Ok(())
        })
        .await
    }

    /// Gives the remote the LFS files that pushing this commit needs.
    pub(super) async fn upload_lfs(&self, remote: &Remote, commit: &str) -> Result<(), GitError> {
        if !self.path.join("lfs/objects").exists() && !pointer::is_used(&self.path, commit).await? {
            return Ok(());
        }
        let new = pointer::in_range(&self.path, &[commit, "--not", PUBLISHED, "--branches"]).await?;
        let Some((first, _)) = new.first() else { return Ok(()) };
        let files = Vec::from_iter(new.iter().map(|(_, file)| file.clone()));
        let Some(token) = &remote.token else {
            let Some(theirs) = local_store(Path::new(remote.push_target())).await else {
                return Err(GitError::Refused(format!(
                    "{first:?} is an LFS file, and those go only to the configured forge or a local repository"
                )));
            };
            let repo = self.path.clone();
            let copy = move |file: &Pointer| keep(&theirs, file, inside::open(&repo, file.place()));
            return blocking(move || files.iter().try_for_each(copy)).await;
        };
        let server = Server::new(remote.push_target(), token)?;
        for reply in server.ask("upload", &files).await? {
            let Some((path, file)) = new.iter().find(|(_, file)| file.oid == reply.oid) else { continue };
            if let Some(error) = &reply.error {
                return Err(GitError::Refused(format!("its LFS server does not take {path:?}: {error}")));
            }
            if reply.action("upload").is_some() && !self.path.join(file.place()).exists() {
                return Err(GitError::Refused(format!(
                    "this node does not have the LFS file that {path:?} names"
                )));
            }
            server.upload(&reply, file, &self.path).await?;
        }
        Ok(())
    }
}

/// Gives `repo` the files of a commit. They are downloaded into `cache`, which threads share.
async fn fetch(repo: &Path, cache: &Path, remote: &Remote, commit: &str) -> Result<Vec<String>, GitError> {
    let done = Path::new("lfs/fetched").join(commit);
    if repo.join(&done).exists() {
        return Ok(Vec::new());
    }
    let pointers = pointer::in_commit(repo, commit).await?;
    let mut room = MOST_BYTES;
    let mut wanted = missing(repo, &pointers);
    wanted.retain(|file| {
        !cache.join(file.place()).exists() && room.checked_sub(file.size).map(|left| room = left).is_some()
    });
    if !wanted.is_empty() {
        let (cache, wanted) = (cache, &wanted);
        let lacking =
            || Vec::from_iter(wanted.iter().filter(|file| !cache.join(file.place()).exists()).cloned());
        let fetched = remote.signed_in(|remote| {
            let wanted = lacking();
            async move { download(cache, &remote, wanted).await }
        });
        unless_refused(fetched.await)?;
    }
    let (repo, cache) = (repo.to_owned(), cache.to_owned());
    blocking(move || {
        let mut absent = Vec::new();
        for (path, file) in pointers.into_iter().filter(|(_, file)| !repo.join(file.place()).exists()) {
            match cache.join(file.place()).exists() {
                true => store::link(&cache, &repo, &file.place())?,
                false => absent.push(path),
            }
        }
        if absent.is_empty() {
            inside::write(&repo, done, "")?;
        }
        Ok(absent)
    })
    .await
}

/// A file that the remote lacks or refuses is left out. A remote that does not answer, or refuses us, is an error.
async fn download(cache: &Path, remote: &Remote, wanted: Vec<Pointer>) -> Result<(), GitError> {
    let Some(token) = &remote.token else {
        let Some(theirs) = local_store(Path::new(&remote.url)).await else { return Ok(()) };
        let cache = cache.to_owned();
        let copy =
            move |file: &Pointer| keep(&cache, file, std::fs::File::open(theirs.join(file.place())).ok());
        return blocking(move || wanted.iter().try_for_each(copy)).await;
    };
    let server = &Server::new(&remote.url, token)?;
    let (replies, wanted) = (server.ask("download", &wanted).await?, &wanted);
    let downloads = futures::stream::iter(replies).map(Ok);
    let download = move |reply: server::Reply| async move {
        match (reply.action("download"), wanted.iter().find(|file| file.oid == reply.oid)) {
            (Some(action), Some(file)) => match server.download(action, file, cache).await {
                // The file's address came with the token, and has expired with it.
                Err(GitError::Refused(said)) if said.contains("answered 401") => Err(GitError::Refused(said)),
                done => unless_refused(done),
            },
            _ => Ok(()),
        }
    };
    downloads.try_for_each_concurrent(MOST_AT_ONCE, download).await
}

fn unless_refused<T: Default>(result: Result<T, GitError>) -> Result<T, GitError> {
    if let Err(GitError::Refused(_)) = result { Ok(T::default()) } else { result }
}

fn missing(repo: &Path, pointers: &[(String, Pointer)]) -> Vec<Pointer> {
    let files = pointers.iter().map(|(_, file)| file).filter(|file| !repo.join(file.place()).exists());
    Vec::from_iter(std::collections::BTreeSet::from_iter(files.cloned()))
}

/// The git folder in which a local repository keeps its LFS files.
async fn local_store(folder: &Path) -> Option<PathBuf> {
    let find =
        Git::in_checkout(Some(folder).filter(|it| it.is_absolute())?, &["rev-parse", "--git-common-dir"]);
    Some(folder.join(find.text().await.ok()?))
}

/// Stores `content` in `repo` if it is the file that the pointer names, and the repository lacks that.
fn keep(repo: &Path, file: &Pointer, content: Option<std::fs::File>) -> io::Result<()> {
    let place = repo.join(file.place());
    let Some(content) = content.filter(|_| !place.exists()) else { return Ok(()) };
    let folder = place.parent().unwrap_or(repo);
    std::fs::create_dir_all(folder)?;
    let (mut new, mut content) = (tempfile::NamedTempFile::new_in(folder)?, content.take(file.size));
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let size @ 1.. = content.read(&mut buffer)? {
        let chunk = buffer.split_at(size).0;
        hash.update(chunk);
        new.write_all(chunk)?;
    }
    if hex::encode(hash.finalize()) == file.oid {
        new.as_file().sync_all()?;
        new.persist(place).map_err(|error| error.error)?;
    }
    Ok(())
}
