//! What the gateway knows of a checkout. It lies beside the working folder, where no agent can reach it.

use std::{
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::workspace::inside;

const FILE: &str = "state.json";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// The gateway's repository that holds its objects.
    pub(super) source: PathBuf,
    /// The commit that the agent was handed. Its change is measured against this.
    pub(super) commit: String,
    pub(super) phase: Phase,
    /// Paths that the last commit left out, which stay when the folder is cleaned.
    pub(super) kept: Vec<String>,
    /// Whether the agent's index tells git to pass over the files that its sandbox hides.
    pub(super) is_masked: bool,
    /// For a submodule, its path in the outermost checkout.
    pub(super) place: String,
}

/// Anything but `Whole` is written before the work begins, so work that was cut short is done again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// Whatever differs from the commit is the agent's doing.
    Whole,
    /// The files are being made those of the commit.
    #[default]
    Moving,
    /// The files are being made those of this tree: the commit's, with an unfinished turn's changes.
    Carrying(String),
    /// The same, and the agent's branch is being put at `tip`, which has that turn's own commits.
    Resuming { tip: String, tree: String },
    /// The files are right, and `.git` is being made anew.
    Converting,
}

impl State {
    pub(super) fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join(FILE)).ok()?).ok()
    }

    pub(super) fn write(&self, folder: &Path) -> io::Result<()> {
        std::fs::create_dir_all(folder)?;
        inside::write(folder, FILE, serde_json::to_vec(self)?)
    }
}
