//! A loop's pull request, on the forge or on GitHub.

use hopgate_forge_mirror::{self as mirror, MergeStyle, NewPull, defuse_closing_words, render};
use hopgate_workflows::{Checks, Pull, Standing};

use super::{Attempt, Work, github::GitHub, stop};
use crate::{
    changes::{
        merge::configured_style,
        origin::{Host, Origin},
    },
    forge::Forge,
};

pub(super) struct Pulls<'a> {
    work: &'a Work<'a>,
    repo: &'a str,
    /// `None` is GitHub.
    forge: Option<&'a Forge>,
}

impl<'a> Pulls<'a> {
    pub(super) fn of(work: &'a Work, origin: &'a Origin) -> Option<Self> {
        let forge = match origin.host {
            Host::Forge => Some(work.driver.run.core.forge.as_ref()?),
            Host::GitHub => None,
            Host::Other => return None,
        };
        Some(Self { work, repo: &origin.name, forge })
    }

    /// Opens the pull request, or gives the open one this title and body.
    pub(super) async fn publish(
        &self,
        branch: &str,
        base: &str,
        head: &str,
        title: &str,
        body: &str,
    ) -> Attempt<Pull> {
        let Work { driver, thread, state } = self.work;
        let (core, pull) = (&driver.run.core, NewPull::new(branch, base, title, body));
        let Some(forge) = self.forge else {
            let (title, body) =
                (render::title(&core.masker.mask(title)), render::tame(&core.masker.mask(body), true));
            return GitHub(self.repo).publish(NewPull::new(pull.head, pull.base, &title, &body)).await;
        };
        if let (true, Some(number)) = (thread.is_pull, thread.issue) {
            // Its description is someone else's.
            let key = format!("{head}-{}", state.summary().approved);
            self.comment(number, &key, &driver.task.worker, body).await?;
            return Ok(Pull::new(number, thread.issue_url.clone().unwrap_or_default()));
        }
        let pull = forge.open_or_update_pull(core, &driver.task, self.repo, pull).await?;
        Ok(Pull::new(pull.number, pull.html_url))
    }

    /// Comments once for each `key`.
    pub(super) async fn comment(&self, pull: u64, key: &str, agent: &str, text: &str) -> Attempt<()> {
        let core = &self.work.driver.run.core;
        let (key, text) = (format!("{}-{key}", self.work.driver.record.id()), core.masker.mask(text));
        if self.forge.is_none() {
            return GitHub(self.repo)
                .comment(pull, &key, &format!("{agent} wrote:\n\n{}", render::tame(&text, true)))
                .await;
        }
        let (repo, agent) = (self.repo.to_owned(), agent.to_owned());
        let posted = core.write_retrying(move |core, tx| {
            core.forge
                .as_ref()
                .map_or(Ok(()), |forge| forge.comment_on_pull(tx, &repo, pull, &agent, &key, &text))
        });
        Ok(posted.await?)
    }

    /// How it stands, and the branch that it would be merged into.
    pub(super) async fn standing(&self, number: u64) -> Attempt<(Standing, String)> {
        let Some(forge) = self.forge else { return GitHub(self.repo).standing(number).await };
        let pull = forge.gitea().pull(self.repo, number).await?;
        if pull.state != "open" && !pull.merged {
            return stop("The merge is refused: the pull request is closed. Reopen it, then resume.");
        }
        let checks = match forge.gitea().checks(self.repo, &pull.head.sha).await? {
            mirror::Checks::Passing => Checks::Passing,
            mirror::Checks::Failing(names) => Checks::Failing(names),
            mirror::Checks::Pending(names) => Checks::Pending(names),
            mirror::Checks::Absent => Checks::Absent,
        };
        Ok((Standing::new(pull.head.sha, checks, pull.merged), pull.base.name))
    }

    /// The config may name the checkout, or the repository that it was cloned from.
    pub(super) async fn merge_style(&self) -> Attempt<MergeStyle> {
        let without_host = self.repo.split_once('/').filter(|_| self.forge.is_none()).map(|(_, name)| name);
        let mut names =
            self.work.thread.repo.as_deref().into_iter().chain([without_host.unwrap_or(self.repo)]);
        match (self.forge, names.find_map(|name| configured_style(&self.work.driver.run.core, name))) {
            (Some(forge), configured) => match forge.merge_style(self.repo, configured).await {
                Err(crate::Error::Invalid(why)) => stop(format!("The merge is refused: {why}.")),
                style => Ok(style?),
            },
            (None, Some(configured)) => Ok(configured),
            (None, None) => Ok(GitHub(self.repo).merge_style().await),
        }
    }

    /// Merges it, but only while its head is `head`.
    pub(super) async fn merge(&self, number: u64, head: &str, style: MergeStyle, title: &str) -> Attempt<()> {
        let title =
            format!("{} (#{number})", defuse_closing_words(&self.work.driver.run.core.masker.mask(title)));
        match self.forge {
            Some(forge) => Ok(forge.gitea().merge(self.repo, number, head, style, &title, "").await?),
            None => GitHub(self.repo).merge(number, head, style, &title).await,
        }
    }
}
