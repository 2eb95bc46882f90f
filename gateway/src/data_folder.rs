//! The gateway's own small files in the data folder: its admin token, its key and its address.

use std::{
    fs, io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use secrecy::SecretString;

use crate::{atomic_file, text_file::read_text};

const ADMIN_TOKEN: &str = "admin.token";
const SIGNING_KEY: &str = "signing.key";
const URL: &str = "gateway.url";
const VISITORS: &str = "visitors.lock";

/// The data folder. Write to it only while holding dispatch's lock on it.
#[derive(Debug, Clone)]
pub(crate) struct DataFolder(pub(crate) PathBuf);

impl DataFolder {
    pub(crate) fn admin_token_path(&self) -> PathBuf {
        self.0.join(ADMIN_TOKEN)
    }

    /// The admin token, if one was made.
    pub(crate) fn admin_token(&self) -> anyhow::Result<Option<SecretString>> {
        let path = self.admin_token_path();
        match read_text(&path) {
            Ok(text) => Ok(Some(text.trim()).filter(|token| !token.is_empty()).map(Into::into)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub(crate) fn write_admin_token(&self, token: &str) -> anyhow::Result<()> {
        write(&self.admin_token_path(), format!("{token}\n").as_bytes())
    }

    /// The P-256 key that signs cards and tokens, as PKCS #8. It is made at first use.
    pub(crate) fn signing_key(&self) -> anyhow::Result<Vec<u8>> {
        let path = self.0.join(SIGNING_KEY);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?.to_pkcs8v1()?;
                write(&path, key.as_ref())?;
                Ok(key.as_ref().to_vec())
            }
            read => read.with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Where the gateway that holds this folder listens.
    ///
    /// The file outlives a crash, and the port may be someone else's by then. So the address counts only
    /// while its writer still holds the lock on it.
    pub(crate) fn url(&self) -> Option<String> {
        let path = self.0.join(URL);
        let held = matches!(fs::File::open(&path).ok()?.try_lock_shared(), Err(fs::TryLockError::WouldBlock));
        held.then(|| read_text(&path).ok()).flatten().map(|url| url.trim().to_owned())
    }

    /// Keeps a gateway that lives inside another command from stopping while the file is held.
    pub(crate) fn visit(&self) -> Option<fs::File> {
        self.visitors().filter(|file| file.lock_shared().is_ok())
    }

    /// Keeps new visitors out while the file is held. Fails while one is still there.
    pub(crate) fn close_to_visitors(&self) -> Result<Option<fs::File>, fs::TryLockError> {
        self.visitors().map(|file| file.try_lock().map(|()| file)).transpose()
    }

    fn visitors(&self) -> Option<fs::File> {
        fs::OpenOptions::new().append(true).create(true).mode(0o600).open(self.0.join(VISITORS)).ok()
    }

    /// Announces `url` until the returned value is dropped.
    pub(crate) fn announce(&self, url: &str) -> anyhow::Result<Announcement> {
        let (path, draft) = (self.0.join(URL), self.0.join("gateway.url.locked"));
        write(&draft, format!("{url}\n").as_bytes())?;
        let file = fs::File::open(&draft)?;
        file.lock()?;
        fs::rename(&draft, &path)?;
        Ok(Announcement { path, _lock: file })
    }
}

/// Keeps `gateway.url` in place.
pub(crate) struct Announcement {
    path: PathBuf,
    _lock: fs::File,
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn write(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    atomic_file::replace(path, content, atomic_file::PRIVATE)
        .with_context(|| format!("cannot write {}", path.display()))
}
