//! Puts an image under a layout, as its read-only root.
//!
//! Bubblewrap cannot make a mount point in a read-only folder. So the root is an empty folder with the
//! image's entries mounted in it one by one, and so is each folder that lacks a mount point.
//!
//! Invariant: no mount goes through one of the image's links, which bubblewrap would follow on the host.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{Layout, Mount};
use crate::image::paths;

/// Bubblewrap takes 9,000 arguments, and each entry takes three.
const MOST_ENTRIES: usize = 2500;

/// The layout, with the image's files wherever it has none of its own.
pub(super) fn over(image: &Path, layout: &Layout) -> io::Result<Layout> {
    let mut found = Vec::new();
    spread(image, Path::new("/"), layout, &mut found)?;
    let mut whole = layout.clone();
    found.into_iter().for_each(|(inside, mount)| whole.add(inside, mount));
    Ok(whole)
}

fn spread(image: &Path, folder: &Path, layout: &Layout, found: &mut Vec<(PathBuf, Mount)>) -> io::Result<()> {
    let Some(real) = paths::resolve(image, folder).ok().filter(|real| real.is_dir()) else { return Ok(()) };
    for entry in fs::read_dir(real)? {
        let entry = entry?;
        let (inside, real) = (folder.join(entry.file_name()), entry.path());
        let mut own = layout.mounts().filter(|(path, _)| path.starts_with(&inside));
        if layout.mounts().any(|(path, _)| *path == inside) {
            continue;
        }
        if own.all(|(path, mount)| is_mount_point(image, path, mount) || is_inner(layout, path)) {
            found.push((inside, fs::read_link(&real).map_or(Mount::Read(real), Mount::Link)));
        } else {
            spread(image, &inside, layout, found)?;
        }
        if found.len() > MOST_ENTRIES {
            return Err(io::Error::other(format!("`{}` holds too many entries", folder.display())));
        }
    }
    Ok(())
}

/// Whether the image has the right kind of thing at this path, with no link on the way.
fn is_mount_point(image: &Path, path: &Path, mount: &Mount) -> bool {
    let (Mount::Read(host) | Mount::Write(host)) = mount else { return false };
    let real = super::relocate::below(image, path);
    paths::resolve(image, path).is_ok_and(|resolved| resolved == real)
        && real.metadata().is_ok_and(|found| found.is_dir() == host.is_dir())
}

/// Whether this mount's point is in another of the layout's mounts, and so not in the image.
fn is_inner(layout: &Layout, path: &Path) -> bool {
    layout.mounts().any(|(other, _)| other != path && path.starts_with(other))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_folder_is_taken_apart_only_for_a_missing_mount_point_and_no_link_is_mounted_through() {
        let folder = tempfile::tempdir().unwrap();
        let image = folder.path();
        for name in ["usr/share", "var/home/node", "tmp/junk"] {
            fs::create_dir_all(image.join(name)).unwrap();
        }
        for (link, target) in [("home", "/var/home"), ("bin", "usr/bin"), ("opt", "../..")] {
            symlink(target, image.join(link)).unwrap();
        }
        let mut layout = Layout::default();
        layout.add("/tmp", Mount::Scratch);
        for inside in ["/home/agent", "/usr/share"] {
            layout.add(inside, Mount::Read(image.to_owned()));
        }

        let whole = over(image, &layout).unwrap();
        let mut added: Vec<_> = whole.mounts().skip(3).cloned().collect();
        added.sort_by(|a, b| a.0.cmp(&b.0));
        let expected = [
            ("/bin", Mount::Link("usr/bin".into())),
            ("/home/node", Mount::Read(image.join("var/home/node"))),
            ("/opt", Mount::Link("../..".into())),
            ("/usr", Mount::Read(image.join("usr"))),
            ("/var", Mount::Read(image.join("var"))),
        ];
        assert_eq!(added, expected.map(|(inside, mount)| (PathBuf::from(inside), mount)));
    }
}
