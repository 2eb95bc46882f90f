//! A small disk for the data folder. It is a tmpfs in the gateway's own namespaces, so it needs no root.

use std::{fs, io::Write, os::unix::fs::symlink};

use tempfile::NamedTempFile;

use crate::support::*;

/// Outside the namespaces, `disk/data` is a link into them. Inside, the mount hides that link.
const MOUNT: &str = r#"ln -s "/proc/$$/root$PWD/disk/data" disk/data &&
    mount -t tmpfs -o size=64m tmpfs disk && mkdir disk/data && exec "$@""#;

/// The disk lasts until the gateway stops.
pub(super) fn give_to(gateway: &mut Gateway) {
    fs::create_dir(gateway.folder.join("disk")).unwrap();
    symlink("disk/data", gateway.data_dir()).unwrap();
    for program in ["ln", "mount", "unshare"] {
        gateway.put_on_path(program, &which::which(program).unwrap());
    }
    gateway.wrapper =
        ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, "sh"].map(Into::into).into();
}

/// Takes all but `room` bytes, until it is dropped.
pub(super) fn fill(gateway: &Gateway, room: u64) -> NamedTempFile {
    let disk = rustix::fs::statvfs(gateway.data_dir()).unwrap();
    assert_eq!(disk.f_blocks * disk.f_frsize, 64 << 20, "this is not the small disk");
    let mut ballast = NamedTempFile::new_in(gateway.data_dir()).unwrap();
    while ballast.write_all(&[0; 64 << 10]).is_ok() {}
    let file = ballast.as_file();
    file.set_len(file.metadata().unwrap().len() - room).unwrap();
    ballast
}
