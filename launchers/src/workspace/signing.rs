//! Signs commits with an OpenSSH key, through `ssh-keygen` as git itself does.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
};

use rustix::fs::{MemfdFlags, memfd_create};
use secrecy::{ExposeSecret, SecretString};

use super::GitError;

/// An OpenSSH private key with no passphrase.
#[derive(Debug, Clone)]
pub struct SigningKey(SecretString);

impl SigningKey {
    /// Takes the text of a key file, and checks that it can sign.
    pub fn new(text: &SecretString) -> Result<Self, GitError> {
        // OpenSSH refuses CRLF, and a key that lacks its last newline.
        let lines = text.expose_secret().trim().lines().map(|line| format!("{}\n", line.trim()));
        let key = Self(lines.collect::<String>().into());
        key.sign(b"").map(|_| key).map_err(|error| GitError::Unsupported(error.to_string()))
    }

    /// The armored signature. The key reaches `ssh-keygen` in memory, and is never on a disk.
    pub(super) fn sign(&self, payload: &[u8]) -> io::Result<String> {
        let mut key = File::from(memfd_create("signing-key", MemfdFlags::CLOEXEC)?);
        key.set_permissions(fs::Permissions::from_mode(0o600))?;
        key.write_all(self.0.expose_secret().as_bytes())?;
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("commit");
        fs::write(&file, payload)?;
        let mut keygen = Command::new(which::which("ssh-keygen").unwrap_or("/usr/bin/ssh-keygen".into()));
        keygen.args(["-q", "-Y", "sign", "-n", "git", "-f", "/dev/stdin"]).arg(&file);
        keygen.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false").env_remove("SSH_AUTH_SOCK");
        let output = keygen.stdin(key).stdout(Stdio::null()).output().map_err(|error| {
            io::Error::other(format!("`ssh-keygen` cannot be run ({error}); install OpenSSH's client"))
        })?;
        if !output.status.success() {
            return Err(io::Error::other(
                "it is not an OpenSSH private key with no passphrase; make one with `ssh-keygen -t ed25519 -N ''`",
            ));
        }
        fs::read_to_string(file.with_extension("sig"))
    }
}
