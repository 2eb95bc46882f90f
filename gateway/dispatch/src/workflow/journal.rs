//! A review loop's documents and live log as files, in `loops/ID` of the data folder.
//!
//! They are copies for people to read and follow. The ledger has it all, so a failed write stops nothing.

use std::{
    io::{self, SeekFrom},
    path::{Path, PathBuf},
};

use hopgate_ledger::File;
use tokio::{
    fs,
    io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt},
};

use super::record::Record;

pub(super) const LIVE_LOG: &str = "live.log";
/// How much of the live log's end is its artifact.
const LONGEST_LOG: u64 = 1 << 20;

/// What a transaction has added.
#[derive(Default)]
pub(super) struct Entries {
    pub(super) lines: Vec<String>,
    pub(super) files: Vec<File>,
}

/// Keeps nothing for a workflow that is no review loop.
pub(super) struct Journal(Option<PathBuf>);

impl Journal {
    pub(super) fn of(data_dir: &Path, record: &Record) -> Self {
        Self(record.review_loop().map(|_| data_dir.join("loops").join(record.id())))
    }

    pub(super) async fn write(&self, entries: &Entries) {
        let Some(folder) = &self.0 else { return };
        let written = async {
            fs::create_dir_all(folder).await?;
            for file in entries.files.iter().filter(|file| file.name != LIVE_LOG) {
                let draft = folder.join(".draft");
                fs::write(&draft, &file.content).await?;
                fs::rename(&draft, folder.join(&file.name)).await?;
            }
            Ok(())
        };
        warn_on_error(written.await);
        self.append(&entries.lines.iter().map(|line| format!("\n{line}\n")).collect::<String>()).await;
    }

    pub(super) async fn append(&self, text: &str) {
        let Some(folder) = self.0.as_ref().filter(|_| !text.is_empty()) else { return };
        let appended = async {
            let mut log = fs::File::options().create(true).append(true).open(folder.join(LIVE_LOG)).await?;
            // It is read in a terminal, which an agent's text must not steer.
            let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ");
            log.write_all(text.as_bytes()).await?;
            log.flush().await
        };
        warn_on_error(appended.await);
    }

    pub(super) async fn end_of_log(&self) -> Option<String> {
        let mut log = fs::File::open(self.0.as_ref()?.join(LIVE_LOG)).await.ok()?;
        let (size, mut end) = (log.metadata().await.ok()?.len(), Vec::new());
        log.seek(SeekFrom::Start(size.saturating_sub(LONGEST_LOG))).await.ok()?;
        log.read_to_end(&mut end).await.ok()?;
        Some(String::from_utf8_lossy(&end).into_owned())
    }
}

fn warn_on_error(written: io::Result<()>) {
    if let Err(error) = written {
        tracing::warn!(%error, "a loop's files could not be written; its task has them as artifacts");
    }
}
