//! `backup` and `copy-ledger`, which work on the data folder and not through a gateway.

use std::{path::PathBuf, process::ExitCode};

use clap::Subcommand;
use hopgate_dispatch::Error;

use super::global::Global;
use crate::{config::ConfigError, terminal::print, text_file::expand_home};

#[derive(Subcommand)]
pub(super) enum Storage {
    /// Copy the ledger, keys, sessions and workspaces to a new folder. The gateway may be running
    Backup {
        /// The folder to make. To restore, start a gateway with it as the data folder
        folder: PathBuf,
    },
    /// Copy a stopped gateway's SQLite ledger to the empty PostgreSQL database in the config's `database_url`
    CopyLedger,
}

impl Storage {
    pub(super) async fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        let (data_dir, database_url) = global.file()?.storage()?;
        let done = match (self, database_url) {
            (Self::Backup { folder }, url) => {
                let folder = expand_home(&folder);
                let made = hopgate_dispatch::back_up(&data_dir, url.as_ref(), &folder).await;
                made.map(|()| {
                    format!(
                        "The backup is in {}. A gateway that starts on it is paused.\n\
                         It leaves out the config, its secrets and its policy, the CLIs' logins, the forge, and caches.",
                        folder.display()
                    )
                })
            }
            (Self::CopyLedger, Some(url)) => {
                let copied = hopgate_dispatch::copy_ledger(&data_dir, &url).await;
                copied.map(|rows| format!("Copied {rows} rows. Start the gateway on the same data folder; the old ledger is kept there as ledger.db.copied."))
            }
            (Self::CopyLedger, None) => {
                Err(Error::Invalid("there is nowhere to copy to; set `database_url` in the config".into()))
            }
        };
        match done {
            Ok(report) => Ok(print(&report).map(|()| ExitCode::SUCCESS)?),
            Err(Error::Invalid(why)) => Err(ConfigError(why).into()),
            Err(error) => Err(error.into()),
        }
    }
}
