//! `hopgate init`: writes a config for the installed CLIs, and sets Gitea up for it.
//!
//! Invariant: every step looks before it acts, so a second run changes nothing and finishes a first that
//! broke off. The administrator's password is never written anywhere.

mod draft;
mod flags;
mod gitea;
mod secret;
mod steps;
mod triggers;

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use hopgate_dispatch::check_forge;
use secrecy::SecretString;

pub(crate) use self::flags::Init;
use self::{draft::Draft, steps::Steps};
use crate::{
    config::{Address, ConfigError, ConfigFile, USUAL_FILE},
    text_file::expand_home,
};

const PASSWORD_VARIABLE: &str = "HOPGATE_FORGE_PASSWORD";

impl Init {
    /// `config` and `data_dir` are the global flags.
    pub(crate) async fn run(
        self,
        config: Option<&Path>,
        data_dir: Option<&Path>,
        json: bool,
    ) -> anyhow::Result<ExitCode> {
        let path = config.map_or_else(|| PathBuf::from(USUAL_FILE), expand_home);
        let mut steps = Steps::new(self.dry_run, json);
        let mut draft = Draft::open(&path, &mut steps)?;
        draft.set_addresses(self.listen, self.public_url.as_ref());
        data_dir.into_iter().try_for_each(|folder| draft.set_data_dir(folder))?;
        triggers::require_forge(&draft, &self)?;
        if let Some(admin) = &self.admin {
            let wanted = draft.set_forge(&self, admin)?;
            if Address(wanted.url.clone()).is_exposed() {
                eprintln!("warning: {} is plain HTTP, so the password travels unencrypted", wanted.url);
            }
            let password = self.password(admin)?;
            gitea::set_up(&wanted, (admin, password), &self, &mut draft, &mut steps).await?;
        }
        triggers::offer(&mut draft, &self, &mut steps).await?;
        draft.save(&mut steps).await?;
        if self.dry_run {
            return steps.finish(&path, Some(&draft.shown()));
        }
        let read = || ConfigFile::read(Some(&path), data_dir);
        if self.admin.is_some()
            && let (listen, Some(forge)) = read()?.forge()?
        {
            for check in check_forge(&forge, listen, &draft.webhook_url()).await {
                steps.checked(&format!("{}: {}", check.subject, check.found), check.remedy)?;
            }
        }
        match read()?.resolve() {
            // The gateway's service may have keys that this shell has not.
            Err(error) if draft.names_unset_variable() => {
                steps.warn(format!("the gateway would not start from this shell: {error}"))?;
            }
            resolved => drop(resolved?),
        }
        steps.finish(&path, None)
    }

    fn password(&self, admin: &str) -> anyhow::Result<SecretString> {
        let password = if self.password_stdin {
            std::io::stdin().lines().next().transpose().context("cannot read standard input")?
        } else if let Ok(set) = std::env::var(PASSWORD_VARIABLE) {
            Some(set)
        } else if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
            eprint!("Gitea password or token of {admin}: ");
            Some(console::Term::stderr().read_secure_line()?)
        } else {
            None
        };
        let missing =
            format!("{admin}'s password is needed; set {PASSWORD_VARIABLE}, or pass --password-stdin");
        Ok(password.filter(|password| !password.is_empty()).ok_or(ConfigError(missing))?.into())
    }
}
