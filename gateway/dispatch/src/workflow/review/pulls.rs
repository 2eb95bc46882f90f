//! A loop's pull request, on a configured forge or on the GitHub that its checkout was cloned from.

use std::sync::Arc;

use hopgate_forge_mirror::{
    Audience, Forge, ForgeKind, MergeStyle, NewPull, defuse_closing_words,
    model::{self, MergeOutcome, PullState},
    render,
};
use hopgate_ledger::{ItemKind, RepoRef, Repository};
use hopgate_tasks::Error;
use hopgate_workflows::{Pull, Standing};

use super::{
    github,
    setback::{Attempt, Setback, stop},
    work::Work,
};
use crate::{
    changes::{
        merge::{Merge, configured_style},
        origin::Origin,
    },
    forge::Fault,
    mirror::{self, MergeReport, Mirror},
};

pub(super) struct Pulls<'a> {
    work: &'a Work<'a>,
    client: Arc<dyn Forge>,
    repo: RepoRef,
    /// `None` on a GitHub that the config does not name.
    mirror: Option<Mirror>,
}

impl<'a> Pulls<'a> {
    /// `None` for an origin where hopgate opens no pull requests.
    pub(super) async fn of(work: &'a Work<'a>, origin: &Origin) -> Attempt<Option<Self>> {
        if let Some((mirror, repo)) = origin.mirror(work.changes()).zip(origin.repo().cloned()) {
            return Ok(Some(Self {
                work,
                client: mirror.forge.system_account(),
                repo,
                mirror: Some(mirror),
            }));
        }
        let Some((url, repo)) = origin.on_github() else { return Ok(None) };
        Ok(Some(Self { work, client: github::sign_in(url).await?, repo, mirror: None }))
    }

    /// Finds a wrong name or a missing right before any turn is paid for.
    pub(super) async fn check_access(&self) -> Attempt<()> {
        match &self.mirror {
            Some(mirror) => Ok(mirror.locate(&self.repo, None).await.map(drop)?),
            None => self.client.repo(&self.repo).await.map(drop).map_err(|error| self.failed(error)),
        }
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
        let (Work { driver, thread, state }, store) = (self.work, self.work.store());
        let pull = match (&self.mirror, thread.item().filter(|item| item.is_pull())) {
            // Its description is someone else's.
            (Some(_), Some(own)) => {
                let key = format!("{head}-{}", state.summary().approved);
                self.comment(own.number, &key, &driver.task.worker, body).await?;
                let (task, head) = (driver.task.clone(), head.to_owned());
                store.write_retrying(move |_, tx| mirror::checked(tx, &task, &head)).await?;
                return Ok(Pull::new(own.number, thread.issue_url.clone().unwrap_or_default()));
            }
            (Some(mirror), None) => {
                let pull = NewPull::new(branch, base, title, body);
                mirror.open_or_update_pull(&driver.task, &self.repo, pull, head).await?
            }
            (None, _) => {
                let title = Audience::nobody(ForgeKind::GitHub).plain(&render::title(&store.mask(title)));
                let text = (&*title, &*github::body(&store.mask(body)));
                let checked =
                    mirror::with_check(store, &*self.client, &driver.task.id, &self.repo, head, text);
                let (title, body) = checked.await.map_err(|fault| self.failed(fault))?;
                let published =
                    github::publish(&*self.client, &self.repo, NewPull::new(branch, base, &title, &body));
                published.await.map_err(|error| self.failed(error))?
            }
        };
        Ok(Pull::new(pull.item.number, pull.url))
    }

    /// Comments once for each `key`.
    pub(super) async fn comment(&self, pull: u64, key: &str, agent: &str, text: &str) -> Attempt<()> {
        let (store, pull) = (self.work.store(), self.repo.item(ItemKind::Pull, pull));
        let (key, text) = (format!("{}-{key}", self.work.driver.record.id()), store.mask(text));
        if self.mirror.is_none() {
            let posted =
                github::comment(&*self.client, &pull, &key, &format!("{agent} wrote:\n\n{text}")).await;
            return posted.map_err(|error| self.failed(error));
        }
        let agent = agent.to_owned();
        Ok(store.write_retrying(move |_, tx| mirror::comment_on_pull(tx, &pull, &agent, &key, &text)).await?)
    }

    /// Whether they are GitLab's `!N`.
    pub(super) fn is_numbered_apart(&self) -> bool {
        !self.client.capabilities().kind.shares_numbers()
    }

    /// How it stands, and the branch that it would be merged into.
    pub(super) async fn standing(&self, number: u64) -> Attempt<(Standing, String)> {
        let pull = self.pull(number).await?;
        if pull.state == PullState::Closed {
            return stop("The merge is refused: the pull request is closed. Reopen it, then resume.");
        }
        let checks =
            self.client.checks(&self.repo, &pull.head.sha).await.map_err(|error| self.failed(error))?;
        Ok((Standing::new(pull.head.sha.to_string(), checks, pull.is_merged()), pull.base.name))
    }

    /// The config may name the checkout, or the repository that it was cloned from.
    pub(super) async fn merge_style(&self) -> Attempt<MergeStyle> {
        let config = self.work.store().config();
        let mut names =
            self.work.thread.repository().into_iter().chain([Repository::from(self.repo.clone())]);
        match (&self.mirror, names.find_map(|name| configured_style(&config.repos, &name))) {
            (Some(mirror), configured) => match mirror.merge_style(&self.repo, configured).await {
                Err(Error::Invalid(why)) => stop(format!("The merge is refused: {why}.")),
                style => Ok(style?),
            },
            (None, Some(configured)) => Ok(configured),
            (None, None) => {
                let repo = self.client.repo(&self.repo).await.map_err(|error| self.failed(error))?;
                Ok(repo.merge_styles.first().copied().unwrap_or_default())
            }
        }
    }

    /// Merges it, but only while its head is the planned one. Safe to repeat.
    pub(super) async fn merge(&self, merge: &Merge, title: &str) -> MergeReport {
        let (pull, style) = (self.repo.item(ItemKind::Pull, merge.pull), merge.style.unwrap_or_default());
        let title = format!("{} ({})", defuse_closing_words(&self.work.store().mask(title)), merge.link());
        let title = Audience::nobody(self.client.capabilities().kind).plain(&title);
        let answer = match self.client.merge(&pull, &merge.head, style, &title).await {
            Ok(MergeOutcome::Merged) => return MergeReport::Merged(String::new()),
            Ok(MergeOutcome::Queued) => MergeReport::Queued(
                "The forge has taken the merge but not made it yet. Resume to see whether it has.".into(),
            ),
            Ok(MergeOutcome::Refused(why)) => MergeReport::Refused(format!("The merge is refused: {why}.")),
            Ok(MergeOutcome::Unknown | _) => MergeReport::Unknown("The forge's answer was lost.".into()),
            Err(error) => MergeReport::Refused(self.failed(error).into_reason()),
        };
        // This try's answer or an earlier one's may be lost, so a failure counts only if the pull request is unmerged.
        match self.find_result(merge).await {
            MergeReport::Refused(_) => answer,
            found @ (MergeReport::Merged(_) | MergeReport::Queued(_) | MergeReport::Unknown(_)) => found,
        }
    }

    /// Reads whether the planned head is merged. One that is not counts as refused.
    pub(super) async fn find_result(&self, merge: &Merge) -> MergeReport {
        match self.pull(merge.pull).await {
            Ok(pull) if pull.is_merged() && pull.head.sha == merge.head => MergeReport::Merged(String::new()),
            Ok(_) => MergeReport::Refused(String::new()),
            Err(setback) => MergeReport::Unknown(setback.into_reason()),
        }
    }

    async fn pull(&self, number: u64) -> Attempt<model::Pull> {
        self.client.pull(&self.repo.item(ItemKind::Pull, number)).await.map_err(|error| self.failed(error))
    }

    fn failed(&self, fault: impl Into<Fault>) -> Setback {
        match (fault.into(), &self.mirror) {
            (Fault::Local(error), _) => error.into(),
            (Fault::Forge(error), None) => github::failed(&error),
            (fault, None) => Setback::Stop(fault.to_string()),
            (fault, Some(mirror)) => Setback::Stop(format!(
                "A request to the forge failed: {}",
                fault.explain(mirror.forge.settings())
            )),
        }
    }
}
