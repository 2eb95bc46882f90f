//! Reads and replaces refs as files, the way that gitrepository-layout(5) describes them.
//!
//! Git may not be run on an agent's `.git`, and a turn's start cannot afford a process for each look.

use std::{collections::BTreeMap, io, path::Path};

use super::{
    git::{is_id, lossy},
    inside,
};

const LARGEST_PACKED: u64 = 256 << 20;

/// Full names, and the objects that they stand for.
pub(super) type Refs = BTreeMap<String, String>;

pub(super) fn is_branch_or_tag(name: &str) -> bool {
    name.starts_with("refs/heads/") || name.starts_with("refs/tags/")
}

/// All refs of one of the gateway's own repositories.
pub(super) fn all(repo: &Path) -> Refs {
    let mut refs = packed(repo);
    for entry in walkdir::WalkDir::new(repo.join("refs")).into_iter().flatten() {
        let name = entry.path().strip_prefix(repo).ok().and_then(Path::to_str);
        if let Some(name) = name.filter(|name| !name.ends_with(".lock"))
            && let Some(id) = loose(repo, name)
        {
            refs.insert(name.into(), id);
        }
    }
    refs
}

/// One ref, or a file such as `MERGE_HEAD`. A symbolic ref counts as none.
pub(super) fn one(repo: &Path, name: &str) -> Option<String> {
    loose(repo, name).or_else(|| name.starts_with("refs/").then(|| packed(repo).remove(name))?)
}

/// Makes `new` all that there is below these folders of refs, and leaves the other refs alone.
pub(super) fn replace(repo: &Path, folders: &[&str], new: &Refs) -> io::Result<()> {
    let mut refs = packed(repo);
    refs.retain(|name, _| !folders.iter().any(|folder| Path::new(name).starts_with(folder)));
    refs.extend(new.clone());
    let lines: String = refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
    inside::write(repo, "packed-refs", lines)?;
    folders.iter().try_for_each(|folder| inside::remove(repo, folder))
}

fn loose(repo: &Path, name: &str) -> Option<String> {
    let text = lossy(&inside::read(repo, name, 4096)?);
    text.lines().next().map(str::trim).filter(|id| is_id(id)).map(str::to_lowercase)
}

fn packed(repo: &Path) -> Refs {
    parse(&inside::read(repo, "packed-refs", LARGEST_PACKED).unwrap_or_default())
}

/// Reads lines of an id and a name, as in `packed-refs` and from `ls-remote`.
pub(super) fn parse(listing: &[u8]) -> Refs {
    let entry = |line: &[u8]| {
        let (id, name) = str::from_utf8(line).ok()?.split_once([' ', '\t'])?;
        (is_id(id) && !name.ends_with("^{}")).then(|| (name.to_owned(), id.to_owned()))
    };
    listing.split(|byte| *byte == b'\n').filter_map(entry).collect()
}
