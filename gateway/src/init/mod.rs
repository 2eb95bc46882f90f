//! `hopgate init`: writes a config for the installed CLIs, and sets a forge up for it.
//!
//! Invariant: every step looks before it acts, so a second run changes nothing and finishes a first that
//! broke off. The administrator's password is never written anywhere.

mod credentials;
mod draft;
mod flags;
mod forge_table;
mod gitea;
mod github;
mod gitlab;
mod secret;
mod session;
mod steps;
mod triggers;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use hopgate_dispatch::{ForgeSettings, check_forge};
use hopgate_forge_mirror::ForgeKind;

pub(crate) use self::flags::Init;
use self::{
    credentials::Credentials,
    draft::Draft,
    forge_table::{ForgeTable, is_like_gitea},
    session::Session,
    steps::Steps,
};
use crate::{
    config::{Address, ConfigError, ConfigFile, USUAL_FILE},
    text_file::expand_home,
};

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
        let table = match self.is_about_forge() {
            true => Some(Box::pin(self.set_up_forge(&mut draft, &mut steps)).await?),
            false => None,
        };
        triggers::offer(&mut draft, &self, &mut steps).await?;
        draft.save(&mut steps).await?;
        if self.dry_run {
            return steps.finish(&path, Some(&draft.shown()));
        }
        let read = || ConfigFile::read(Some(&path), data_dir);
        // A table that cannot be read is reported below.
        if let Some(table) = &table
            && let Ok((listen, Some(forge))) = read()?.forge(&table.wanted.name)
        {
            for check in check_forge(&forge, listen, &table.webhook_url(&draft)).await {
                let what = format!("{}: {}", check.subject, check.found);
                if check.is_warning { steps.warn(what) } else { steps.checked(&what, check.remedy) }?;
            }
            if let (Some(repo), Some((agent, _))) = (forge.repos.first(), draft.agents().first()) {
                steps.next = Some(format!("Then write in an issue of {repo}: /hopgate {agent} TEXT"));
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

    async fn set_up_forge(&self, draft: &mut Draft, steps: &mut Steps) -> anyhow::Result<ForgeTable> {
        let table = ForgeTable::merge(draft, self).await?;
        let wanted = &table.wanted;
        self.check_for(wanted)?;
        let api = wanted.api_url.as_ref().unwrap_or(&wanted.url);
        if Address(api.clone()).is_exposed() {
            eprintln!("warning: {api} is plain HTTP, so passwords and tokens travel unencrypted");
        }
        let credentials = Credentials::read(self, wanted).await?;
        let session = Session { table: &table, flags: self, draft, steps };
        if wanted.kind == ForgeKind::GitHub {
            github::set_up(session, credentials).await?;
        } else if wanted.kind == ForgeKind::GitLab {
            gitlab::set_up(session, credentials).await?;
        } else if let Some(admin) = self.admin.as_deref().zip(credentials.admin) {
            gitea::set_up(&table, admin, self, draft, steps).await?;
        }
        Ok(table)
    }

    /// Refuses flags that do not fit this forge.
    fn check_for(&self, forge: &ForgeSettings) -> Result<(), ConfigError> {
        let kind = forge.kind;
        let problem = if kind != ForgeKind::GitHub && (self.gh_token || self.app_id.is_some()) {
            format!("--gh-token and --app-id are for GitHub, and this is {kind}")
        } else if is_like_gitea(kind) && (self.admin.is_none() || self.with_token) {
            format!(
                "on {kind} an administrator makes the accounts and their tokens; name one with --admin alone"
            )
        } else if kind == ForgeKind::GitHub && self.join_teams {
            "--join-teams is not for GitHub, which shows teams to an App and to an organisation's members"
                .into()
        } else if !is_like_gitea(kind) && self.no_webhook {
            format!("--no-webhook is for Gitea and Forgejo; {kind} gets a webhook only with a `public_url`")
        } else if forge.people.is_empty() && !forge.repos.is_empty() {
            "name those who may summon agents with --people".into()
        } else {
            return Ok(());
        };
        Err(ConfigError(problem))
    }
}
