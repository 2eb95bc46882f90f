//! `hopgate env init`: writes a checkout's `.hopgate.toml`, and prints what the operator's config needs for it.
//!
//! Invariant: no registry's address is built in. Each comes from the host's package managers or from a lock file.

mod checkout;
mod commands;
mod host;
mod locks;
mod operator;
mod python;
mod recipe;
mod sources;
#[cfg(test)]
mod tests;
mod toolchains;

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Context, bail};
use clap::Args;
use hopgate_launchers::environment::ProjectFile;
use serde_json::json;

use self::{checkout::Checkout, operator::OperatorPart};
use crate::terminal::{inert, print, print_json};

#[derive(Args)]
pub(crate) struct Init {
    /// Replace a .hopgate.toml that is there
    #[arg(long)]
    force: bool,
}

impl Init {
    pub(crate) async fn run(self, json: bool) -> anyhow::Result<ExitCode> {
        let mut notes = Vec::new();
        let checkout = Checkout::around(&std::env::current_dir()?, &mut notes).await?;
        let projects = checkout.projects(&mut notes);
        if projects.is_empty() {
            bail!(
                "{} has no lock file or manifest of npm, pnpm, Yarn, uv, pip, Poetry, Cargo, Go or Maven. \
                 Write {} by hand, with a `setup` script under `[environment]`.",
                checkout.root.display(),
                ProjectFile::NAME
            );
        }
        let text = recipe::file(&projects, &mut notes);
        let file =
            ProjectFile::parse(text.as_bytes()).context("the file that was made for it is not valid")?;
        let path = checkout.root.join(ProjectFile::NAME);
        let is_written =
            self.save(&path, &text).with_context(|| format!("{} cannot be written", path.display()))?;

        let mut part = OperatorPart::default();
        sources::collect(&projects, &mut part, &mut notes).await;
        part.read_paths = toolchains::find(&projects, &mut notes).await;
        if json {
            let projects =
                projects.iter().map(|it| json!({ "folder": it.folder, "manager": it.manager.program() }));
            print_json(&json!({
                "file": path.to_string_lossy(),
                "written": is_written,
                "projects": Vec::from_iter(projects),
                "setup": file.environment.and_then(|environment| environment.setup),
                "check": file.check.map(|check| check.command),
                "config": part.to_string(),
                "notes": notes,
            }))?;
        } else {
            notes.iter().for_each(|note| eprintln!("note: {}", inert(note)));
            if is_written {
                eprintln!("Wrote {}. Commit it to the default branch.", path.display());
            }
            print(part.to_string().trim_end())?;
        }
        if !is_written {
            bail!("{} is there already and was kept; --force replaces it", path.display());
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Says whether the file now holds the text. It never writes through a link.
    fn save(&self, path: &Path, text: &str) -> std::io::Result<bool> {
        if path.symlink_metadata().is_ok() && !self.force {
            return Ok(checkout::read(path) == text);
        }
        let draft = path.with_extension(uuid::Uuid::new_v4().simple().to_string());
        let saved = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
        saved.map(|()| true).inspect_err(|_| _ = fs::remove_file(&draft))
    }
}
