//! Where one secret of the config is kept, and writing files that hold secrets.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};
use toml_edit::Item;

use crate::{
    atomic_file,
    text_file::{expand_home, read_text},
};

/// The folder beside the config for the secrets that `init` makes.
pub(super) const FOLDER: &str = "secrets";

pub(super) struct Slot {
    /// The key in the config, for messages.
    key: String,
    pub(super) value: Option<SecretString>,
    /// `None` if the config has the secret itself or names a variable, which only the operator can change.
    file: Option<PathBuf>,
}

impl Slot {
    /// `item` is the key's value in a config whose relative paths start at `folder`.
    pub(super) fn of(key: String, item: &Item, folder: &Path) -> Self {
        let named = |kind| item.get(kind).and_then(Item::as_str);
        let file = named("file").map(|file| folder.join(expand_home(Path::new(file))));
        let value = match (&file, named("env")) {
            (Some(file), _) => read_text(file).ok(),
            (None, Some(variable)) => std::env::var(variable).ok(),
            (None, None) => item.as_str().map(str::to_owned),
        };
        Self {
            key,
            value: value.filter(|value| !value.trim().is_empty()).map(|value| value.trim().into()),
            file,
        }
    }

    /// The file for a new value.
    pub(super) fn file(&self) -> anyhow::Result<&Path> {
        self.file.as_deref().with_context(|| {
            format!("`{}` is missing or refused, and is not in a file; fix it, or remove the key to get a new one", self.key)
        })
    }

    /// For a secret that is given only once. Makes the folder.
    pub(super) fn check_writable(&self) -> anyhow::Result<()> {
        self.keep(&"".into())?;
        Ok(fs::remove_file(fs::canonicalize(self.file()?)?)?)
    }

    pub(super) fn keep(&self, value: &SecretString) -> anyhow::Result<()> {
        let file = self.file()?;
        if let Some(folder) =
            file.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.exists())
        {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        write(file, &format!("{}\n", value.expose_secret()), atomic_file::PRIVATE)
            .with_context(|| format!("cannot write {}", file.display()))
    }
}

pub(super) fn random() -> SecretString {
    hex::encode(rand::random::<[u8; 32]>()).into()
}

/// Replaces a file whole or not at all. A link is followed, so that it stays a link.
pub(super) fn write(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    atomic_file::replace(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), text.as_bytes(), mode)
}
