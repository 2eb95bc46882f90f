//! Keeps the file of `--plan` in step with the gateway's plan.
//!
//! Its path stays on this machine, so no gateway can choose what is written. A person's edit is never overwritten.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    config::ConfigError,
    text_file::{expand_home, read_text},
};

#[derive(Serialize, Deserialize)]
struct Link {
    path: PathBuf,
    /// What the file held when it was last read or written here.
    text: String,
}

pub(super) struct PlanFile {
    link: Link,
    /// Where the link is kept for a resume.
    kept_at: PathBuf,
    /// Whether the gateway has yet to get this text. Its first plan is then only that text again.
    is_unsent: bool,
}

impl PlanFile {
    /// The file that is named now, or else the one that the loop in this context had.
    pub(super) fn open(
        named: Option<&Path>,
        data_dir: &Path,
        context: &str,
    ) -> Result<Option<Self>, ConfigError> {
        let kept_at = data_dir.join("loops/plan-files").join(hex::encode(Sha256::digest(context)));
        let kept: Option<Link> = fs::read(&kept_at).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let path = match (named, &kept) {
            (Some(path), _) => expand_home(path),
            (None, Some(kept)) if kept.path.exists() => kept.path.clone(),
            (None, _) => return Ok(None),
        };
        let text = read_text(&path)
            .map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
        let path = path.canonicalize().unwrap_or(path);
        let is_unsent = kept.is_none_or(|kept| kept.text != text);
        Ok(Some(Self { link: Link { path, text }, kept_at, is_unsent }))
    }

    /// The text, if the gateway does not have it.
    pub(super) fn unsent_text(&self) -> Option<String> {
        self.is_unsent.then(|| self.link.text.clone())
    }

    /// Takes the gateway's plan, and says what became of it.
    pub(super) fn sync(&mut self, plan: &str) -> Option<String> {
        let synced = self.write(plan).and_then(|note| self.keep().map(|()| note));
        synced.unwrap_or_else(|error| Some(format!("cannot update {}: {error}", self.link.path.display())))
    }

    fn write(&mut self, plan: &str) -> io::Result<Option<String>> {
        let Link { path, text } = &mut self.link;
        if std::mem::take(&mut self.is_unsent) || plan.trim() == text.trim() {
            return Ok(None);
        }
        if read_text(path)? != *text {
            return Ok(Some(format!(
                "{} was edited meanwhile and is left alone; a resume takes it up",
                path.display()
            )));
        }
        let plan = if fs::read(&path)?.contains(&b'\r') { plan.replace('\n', "\r\n") } else { plan.into() };
        fs::write(&path, plan)?;
        *text = read_text(path)?;
        Ok(Some(format!("updated {}", path.display())))
    }

    fn keep(&self) -> io::Result<()> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.kept_at.parent().unwrap_or(&self.kept_at))?;
        fs::write(&self.kept_at, serde_json::to_vec(&self.link)?)
    }
}
