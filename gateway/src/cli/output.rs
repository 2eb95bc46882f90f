//! Saves a task's files for `send --output` and `tasks files`.
//!
//! Invariant: the agent chose the names, so nothing is overwritten, and no file lands outside the folder, in a
//! repository's `.git`, or among the settings in a hidden folder that was there before.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use anyhow::Context;
use hopgate_agent_cards::v1::{PartContent, Task};

use crate::terminal::inert;

/// Returns where each file went.
pub(super) fn save(task: &Task, folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    write_all(task, folder).with_context(|| format!("cannot save the artifacts in {}", folder.display()))
}

fn write_all(task: &Task, folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::create_dir_all(folder)?;
    let (mut made, mut saved) = (HashSet::new(), Vec::new());
    for artifact in task.artifacts.iter().flatten() {
        let name = artifact.name.as_ref().unwrap_or(&artifact.artifact_id);
        if name == "reply" {
            continue;
        }
        let path = place(folder, name, &mut made)?;
        let mut file = fs::File::create_new(&path)?;
        for part in &artifact.parts {
            match &part.content {
                PartContent::Raw(bytes) => file.write_all(bytes),
                PartContent::Text(text) | PartContent::Url(text) => file.write_all(text.as_bytes()),
                PartContent::Data(data) => write!(file, "{data:#}"),
            }?;
        }
        eprintln!("· saved {}", inert(&path.display().to_string()));
        saved.push(path);
    }
    Ok(saved)
}

/// A free path for `name`, whose folders are made and added to `made`.
fn place(folder: &Path, name: &str, made: &mut HashSet<PathBuf>) -> io::Result<PathBuf> {
    let plain = Path::new(name).components().filter(|part| matches!(part, Component::Normal(_)));
    let mut parts = plain.map(Component::as_os_str);
    let (file, mut folder) = (parts.next_back().unwrap_or("file".as_ref()), folder.to_owned());
    for part in parts {
        let is_hidden = part.as_encoded_bytes().starts_with(b".");
        let may_enter =
            |path: &Path| made.contains(path) || (!is_hidden && path.is_dir() && !path.is_symlink());
        folder = first_usable(&folder, part, may_enter);
        if !folder.exists() {
            fs::create_dir(&folder)?;
            made.insert(folder.clone());
        }
    }
    Ok(first_usable(&folder, file, |_| false))
}

/// The first of `name`, `name.1` and so on that is free or that `will_do`.
fn first_usable(folder: &Path, name: &OsStr, will_do: impl Fn(&Path) -> bool) -> PathBuf {
    let first = u64::from(name.eq_ignore_ascii_case(".git"));
    let mut paths = (first..).map(|copy| match copy {
        0 => folder.join(name),
        copy => folder.join(name).with_added_extension(copy.to_string()),
    });
    paths.find(|path| path.symlink_metadata().is_err() || will_do(path)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_kept_and_lead_nowhere_else() {
        let (out, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (out, mut made) = (out.path(), HashSet::new());
        std::os::unix::fs::symlink(elsewhere.path(), out.join("link")).unwrap();
        fs::create_dir(out.join("src")).unwrap();
        fs::create_dir(out.join(".settings")).unwrap();

        for (name, saved) in [
            ("src/a/index.js", "src/a/index.js"),
            ("src/a/index.js", "src/a/index.js.1"),
            ("/../up", "up"),
            ("up/down", "up.1/down"),
            ("..", "file"),
            ("link/one", "link.1/one"),
            ("link/two", "link.1/two"),
            (".settings/new", ".settings.1/new"),
            (".github/one", ".github/one"),
            (".github/two", ".github/two"),
            (".git/config", ".git.1/config"),
            ("src/.GIT", "src/.GIT.1"),
        ] {
            let path = place(out, name, &mut made).unwrap();
            assert_eq!(path, out.join(saved));
            fs::write(path, "").unwrap();
        }
    }
}
