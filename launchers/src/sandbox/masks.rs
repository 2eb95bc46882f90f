//! Hides files from a sandbox: a checkout's settings for its agent, and the gateway's own data.
//!
//! Invariant: a mask only goes over something that exists and is no link. Bubblewrap would create a
//! missing mount point, in a workspace that is then committed, and would follow a link.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use super::{Layout, Mount};

const MAX_LINKS: usize = 16;

/// Masks a path of the host wherever a read-only mount would show it.
pub(crate) fn hide(layout: &mut Layout, path: &Path) {
    let Ok(path) = fs::canonicalize(path) else { return };
    for place in layout.places_of(&path) {
        layout.add(place, if path.is_dir() { Mount::Empty } else { Mount::Cover("") });
    }
}

/// Masks these entries of a workspace. The error is an entry that links out of it, and so cannot be masked.
pub(crate) fn hide_in_workspace<'a>(
    layout: &mut Layout,
    workspace: &Path,
    inside: &Path,
    entries: &'a [String],
) -> Result<(), &'a str> {
    let mut masked: Vec<PathBuf> = Vec::new();
    for entry in entries {
        let real = match locate(workspace, Path::new(entry)) {
            Located::At(real) if !masked.iter().any(|earlier| real.starts_with(earlier)) => real,
            Located::At(_) | Located::Nowhere => continue,
            Located::Outside => return Err(entry),
        };
        let blank = if entry.contains(".json") { "{}" } else { "" };
        layout.add(
            inside.join(&real),
            if workspace.join(&real).is_dir() { Mount::Empty } else { Mount::Cover(blank) },
        );
        masked.push(real);
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
enum Located {
    At(PathBuf),
    Nowhere,
    Outside,
}

/// Follows links by hand, since the host and the sandbox disagree on where one that leaves the workspace leads.
fn locate(workspace: &Path, entry: &Path) -> Located {
    let mut real = PathBuf::new();
    let mut rest = entry.to_owned();
    let mut links = 0;
    loop {
        let mut components = rest.components();
        let Some(component) = components.next() else { break };
        let mut after = components.as_path().to_owned();
        match component {
            Component::CurDir => {}
            Component::ParentDir if real.pop() => {}
            Component::Normal(name) => match fs::read_link(workspace.join(&real).join(name)) {
                Ok(_) if links == MAX_LINKS => return Located::Outside,
                Ok(target) => {
                    links += 1;
                    after = target.join(after);
                }
                Err(_) if workspace.join(&real).join(name).exists() => real.push(name),
                Err(_) => return Located::Nowhere,
            },
            Component::Prefix(_) | Component::RootDir | Component::ParentDir => return Located::Outside,
        }
        rest = after;
    }
    if real.as_os_str().is_empty() { Located::Outside } else { Located::At(real) }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_only_within_the_workspace() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir(root.join("conf")).unwrap();
        fs::write(root.join("conf/real"), "").unwrap();
        for (link, target) in [
            ("a", "conf/../conf/real"),
            ("b", "/workspace/conf"),
            ("c", "../x"),
            ("d", "d"),
            ("e", "gone"),
            ("f", "."),
        ] {
            symlink(target, root.join(link)).unwrap();
        }
        assert_eq!(locate(root, Path::new("a")), Located::At("conf/real".into()));
        for entry in ["b", "b/real", "c", "d", "f"] {
            assert_eq!(locate(root, Path::new(entry)), Located::Outside, "{entry}");
        }
        for entry in ["e", "missing", "conf/missing"] {
            assert_eq!(locate(root, Path::new(entry)), Located::Nowhere, "{entry}");
        }
    }
}
