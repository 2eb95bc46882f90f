//! What a mirror and a branch have in common: a bare repository that only the gateway writes.

use std::{fs, io, path::Path};

use super::{
    GitError,
    git::{self, Git},
    inside, lfs,
};

const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n";
pub(super) const GITLINK: &str = "160000";

/// One entry of a tree.
pub(super) struct Entry {
    pub(super) mode: String,
    pub(super) id: String,
    /// Only if `--long` was asked for.
    pub(super) size: Option<u64>,
    pub(super) path: Vec<u8>,
}

impl Entry {
    pub(super) fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

/// Makes the repository, or completes one whose making was cut short.
pub(super) fn create(repo: &Path) -> io::Result<()> {
    for folder in ["objects/pack", "objects/info", "refs"] {
        fs::create_dir_all(repo.join(folder))?;
    }
    for (name, text) in [("config", CONFIG), ("HEAD", "ref: refs/heads/main\n")] {
        if !repo.join(name).exists() {
            inside::write(repo, name, text)?;
        }
    }
    lfs::install_filter(repo)
}

/// Gives `to` hard links to the objects of `from`, which costs no disk and lets `from` be deleted.
pub(super) fn link_objects(from: &Path, to: &Path) -> io::Result<()> {
    let walk = walkdir::WalkDir::new(from.join("objects")).min_depth(2).max_depth(2);
    let mut files = Vec::new();
    for entry in walk {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy();
        let is_loose = name.len() == 38 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_loose || (name.starts_with("pack-") && (name.ends_with(".pack") || name.ends_with(".idx"))) {
            files.extend(entry.path().strip_prefix(from).map(Path::to_owned));
        }
    }
    // An index makes its pack count, so it comes last.
    files.sort_by_key(|file| file.extension().is_some_and(|extension| extension == "idx"));
    files.iter().try_for_each(|file| link(from, to, file))?;
    // Where history is cut off. The lists are joined, as `to` keeps commits that `from` may have lost.
    let lists = [from, to].map(|repo| fs::read_to_string(repo.join("shallow")).unwrap_or_default());
    let roots: std::collections::BTreeSet<_> = lists.iter().flat_map(|list| list.lines()).collect();
    match roots.is_empty() {
        true => Ok(()),
        false => inside::write(to, "shallow", roots.iter().map(|id| format!("{id}\n")).collect::<String>()),
    }
}

/// Links one file that never changes, or copies it where the file system has no links.
pub(super) fn link(from: &Path, to: &Path, file: &Path) -> io::Result<()> {
    let (source, target) = (from.join(file), to.join(file));
    if target.exists() {
        return Ok(());
    }
    fs::create_dir_all(target.parent().unwrap_or(to))?;
    fs::hard_link(&source, target)
        .or_else(|_| inside::replace(to, file, |new| io::copy(&mut fs::File::open(&source)?, new).map(drop)))
}

/// Runs `ls-tree` with these arguments.
pub(super) async fn list<'a>(
    repo: &Path,
    args: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<Entry>, GitError> {
    let git = Git::new(repo, ["ls-tree", "-z"].into_iter().chain(args));
    let listing = git.envs([("GIT_LITERAL_PATHSPECS", "1")]).bytes().await?;
    let entry = |field: &[u8]| {
        let (about, path) = field.split_at(field.iter().position(|byte| *byte == b'\t')?);
        let mut words = str::from_utf8(about).ok()?.split_whitespace();
        let (mode, id) = (words.next()?.to_owned(), words.nth(1)?.to_owned());
        Some(Entry {
            mode,
            id,
            size: words.next().and_then(|size| size.parse().ok()),
            path: path.get(1..)?.into(),
        })
    };
    Ok(git::fields(&listing).filter_map(entry).collect())
}

pub(super) async fn files(repo: &Path, commit: &str) -> Result<Vec<(String, String)>, GitError> {
    let entries = list(repo, ["-r", "--end-of-options", commit]).await?;
    Ok(entries.into_iter().filter(Entry::is_file).map(|entry| (git::lossy(&entry.path), entry.id)).collect())
}

pub(super) async fn blob(repo: &Path, name: &str, limit: usize) -> Result<Option<Vec<u8>>, GitError> {
    let output = Git::new(repo, ["cat-file", "blob", "--end-of-options", name]).limit(limit).output().await?;
    Ok(output.status.success().then_some(output.stdout))
}
