//! A small disk for a gateway's data folder. It is a tmpfs in namespaces of its own, so it needs no root.

use std::{fs, io::Write, os::unix::fs::symlink, path::PathBuf, process::Stdio};

use tempfile::NamedTempFile;

use super::{Gateway, Server, tools};

const SIZE: u64 = 64 << 20;
/// Outside the namespaces, `disk/data` is a link into them. Inside, the mount hides that link.
const MOUNT: &str = r#"ln -s "/proc/$$/root$PWD/disk/data" disk/data &&
    mount -t tmpfs -o "size=$0" tmpfs disk && mkdir disk/data && echo $$ && read -r _"#;

/// It lasts until it is dropped, through the gateway's restarts.
pub struct SmallDisk {
    folder: PathBuf,
    _holder: Server,
}

impl SmallDisk {
    /// For a gateway that has not started yet.
    pub async fn under(gateway: &mut Gateway) -> Self {
        fs::create_dir(gateway.folder.join("disk")).unwrap();
        symlink("disk/data", gateway.data_dir()).unwrap();
        let mut unshare = tools::command("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", MOUNT, &SIZE.to_string()]);
        unshare.env("PATH", "/usr/bin:/bin").current_dir(&gateway.folder).stdin(Stdio::piped());
        let holder = Server::start(&mut unshare).await;
        let nsenter = which::which("nsenter").unwrap().to_string_lossy().into_owned();
        let enter =
            [&nsenter, "--target", &holder.url, "--user", "--mount", "--preserve-credentials", "--wd"];
        gateway.wrapper = enter.map(Into::into).into();
        Self { folder: gateway.data_dir(), _holder: holder }
    }

    /// Takes all but `room` bytes, until the file is dropped.
    pub fn fill(&self, room: u64) -> NamedTempFile {
        let disk = rustix::fs::statvfs(&self.folder).unwrap();
        assert_eq!(disk.f_blocks * disk.f_frsize, SIZE, "this is not the small disk");
        let mut ballast = NamedTempFile::new_in(&self.folder).unwrap();
        while ballast.write_all(&[0; 64 << 10]).is_ok() {}
        let file = ballast.as_file();
        file.set_len(file.metadata().unwrap().len() - room).unwrap();
        ballast
    }
}
