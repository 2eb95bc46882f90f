//! The three settings that a reload cannot change: `listen`, `data_dir` and `database_url`.

use std::{net::SocketAddr, path::PathBuf};

use secrecy::{ExposeSecret, SecretString};

use super::{resolved::Config, resolver::Resolver};
use crate::data_folder::DataFolder;

pub(super) const KEYS: [&str; 3] = ["listen", "data_dir", "database_url"];

#[derive(Clone)]
pub(crate) struct StartOnly {
    pub(crate) listen: SocketAddr,
    pub(crate) data_folder: DataFolder,
    pub(super) database_url: Option<SecretString>,
    /// The file that `database_url` was read from.
    pub(super) database_url_file: Option<PathBuf>,
}

impl Resolver<'_> {
    /// Keeps what the gateway runs with, and warns of each key that is now written otherwise.
    ///
    /// What is kept stays secret, although the config may no longer name it.
    pub(super) fn keep_running(&mut self, running: &StartOnly, written: &StartOnly) -> StartOnly {
        let [old_url, new_url] =
            [running, written].map(|it| it.database_url.as_ref().map(ExposeSecret::expose_secret));
        let changes = [
            running.listen != written.listen,
            running.data_folder.0 != written.data_folder.0,
            old_url != new_url,
        ];
        for (key, _) in KEYS.iter().zip(changes).filter(|(_, has_changed)| *has_changed) {
            self.cautions.push(format!("another `{key}` needs a restart; until then the old one is used"));
        }
        self.secrets.extend(running.database_url.clone());
        for path in [&running.data_folder.0].into_iter().chain(&running.database_url_file) {
            if !self.hidden.contains(path) {
                self.hidden.push(path.clone());
            }
        }
        running.clone()
    }
}

impl Config {
    pub(crate) fn start_only(&self) -> StartOnly {
        StartOnly {
            listen: self.listen,
            data_folder: self.data_folder.clone(),
            database_url: self.settings.database_url.clone(),
            database_url_file: self.database_url_file.clone(),
        }
    }
}
