//! A loop's pull request, on the forge or on GitHub.

use hopgate_forge_mirror::{
    MergeStyle, NewPull, defuse_closing_words,
    model::{MergeOutcome, PullState},
    render,
};
use hopgate_ledger::{ItemKind, RepoRef, Repository};
use hopgate_tasks::Error;
use hopgate_workflows::{Pull, Standing};

use super::{
    github::GitHub,
    setback::{Attempt, Setback, stop},
    work::Work,
};
use crate::{
    changes::{
        merge::{Merge, configured_style},
        origin::{Host, Origin},
    },
    mirror::{self, MergeReport, Mirror},
};

pub(super) struct Pulls<'a> {
    work: &'a Work<'a>,
    backend: Backend<'a>,
}

enum Backend<'a> {
    Forge(Mirror, &'a RepoRef),
    GitHub(GitHub<'a>),
}

impl<'a> Pulls<'a> {
    /// `None` for an origin where hopgate opens no pull requests.
    pub(super) fn of(work: &'a Work, origin: &'a Origin) -> Option<Self> {
        let backend = match &origin.host {
            Host::Forge(repo) => Backend::Forge(work.changes().mirror_on(repo)?, repo),
            Host::GitHub => Backend::GitHub(GitHub(&origin.name)),
            Host::Other => return None,
        };
        Some(Self { work, backend })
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
        match (&self.backend, thread.item().filter(|item| item.is_pull())) {
            (Backend::GitHub(github), _) => {
                let (title, body) =
                    (render::title(&store.mask(title)), render::tame(&store.mask(body), true));
                github.publish(NewPull::new(branch, base, &title, &body)).await
            }
            // Its description is someone else's.
            (Backend::Forge(..), Some(own)) => {
                let key = format!("{head}-{}", state.summary().approved);
                self.comment(own.number, &key, &driver.task.worker, body).await?;
                let (task, head) = (driver.task.clone(), head.to_owned());
                store.write_retrying(move |_, tx| mirror::checked(tx, &task, &head)).await?;
                Ok(Pull::new(own.number, thread.issue_url.clone().unwrap_or_default()))
            }
            (Backend::Forge(mirror, repo), None) => {
                let pull = NewPull::new(branch, base, title, body);
                let pull = mirror.open_or_update_pull(&driver.task, repo, pull, head).await?;
                Ok(Pull::new(pull.item.number, pull.url))
            }
        }
    }

    /// Comments once for each `key`.
    pub(super) async fn comment(&self, pull: u64, key: &str, agent: &str, text: &str) -> Attempt<()> {
        let store = self.work.store();
        let (key, text) = (format!("{}-{key}", self.work.driver.record.id()), store.mask(text));
        match &self.backend {
            Backend::GitHub(github) => {
                github.comment(pull, &key, &format!("{agent} wrote:\n\n{}", render::tame(&text, true))).await
            }
            Backend::Forge(_, repo) => {
                let (pull, agent) = (repo.item(ItemKind::Pull, pull), agent.to_owned());
                let posted = store
                    .write_retrying(move |_, tx| mirror::comment_on_pull(tx, &pull, &agent, &key, &text));
                Ok(posted.await?)
            }
        }
    }

    /// Whether the gateway's own check is a status of its commits.
    pub(super) fn shows_check(&self) -> bool {
        matches!(self.backend, Backend::Forge(..))
    }

    /// Whether they are GitLab's `!N`.
    pub(super) fn is_numbered_apart(&self) -> bool {
        matches!(&self.backend, Backend::Forge(mirror, _) if !mirror.forge.kind().shares_numbers())
    }

    /// How it stands, and the branch that it would be merged into.
    pub(super) async fn standing(&self, number: u64) -> Attempt<(Standing, String)> {
        let (forge, repo) = match &self.backend {
            Backend::GitHub(github) => return github.standing(number).await,
            Backend::Forge(mirror, repo) => (mirror.forge.client(), repo),
        };
        let pull = forge.pull(&repo.item(ItemKind::Pull, number)).await?;
        if pull.state == PullState::Closed {
            return stop("The merge is refused: the pull request is closed. Reopen it, then resume.");
        }
        let checks = forge.checks(repo, &pull.head.sha).await?;
        Ok((Standing::new(pull.head.sha.to_string(), checks, pull.is_merged()), pull.base.name))
    }

    /// The config may name the checkout, or the repository that it was cloned from.
    pub(super) async fn merge_style(&self) -> Attempt<MergeStyle> {
        let origin = match &self.backend {
            Backend::Forge(_, repo) => Some(RepoRef::clone(repo)),
            Backend::GitHub(GitHub(name)) => name.split_once('/').map(|(_, path)| RepoRef::stored(path)),
        };
        let config = self.work.store().config();
        let mut names = self.work.thread.repository().into_iter().chain(origin.map(Repository::from));
        match (&self.backend, names.find_map(|name| configured_style(&config.repos, &name))) {
            (Backend::Forge(mirror, repo), configured) => match mirror.merge_style(repo, configured).await {
                Err(Error::Invalid(why)) => stop(format!("The merge is refused: {why}.")),
                style => Ok(style?),
            },
            (Backend::GitHub(_), Some(configured)) => Ok(configured),
            (Backend::GitHub(github), None) => Ok(github.merge_style().await),
        }
    }

    /// Merges it, but only while its head is the planned one. Safe to repeat.
    pub(super) async fn merge(&self, merge: &Merge, title: &str) -> MergeReport {
        let (number, style) = (merge.pull, merge.style.unwrap_or_default());
        let title = format!("{} ({})", defuse_closing_words(&self.work.store().mask(title)), merge.link());
        let answer = match &self.backend {
            Backend::Forge(mirror, repo) => {
                match mirror
                    .forge
                    .client()
                    .merge(&repo.item(ItemKind::Pull, number), &merge.head, style, &title)
                    .await
                {
                    Ok(MergeOutcome::Merged) => return MergeReport::Merged(String::new()),
                    Ok(MergeOutcome::Queued) => queued("The forge"),
                    Ok(MergeOutcome::Refused(why)) => {
                        MergeReport::Refused(format!("The merge is refused: {why}."))
                    }
                    Ok(MergeOutcome::Unknown | _) => {
                        MergeReport::Unknown("The forge's answer was lost.".into())
                    }
                    Err(error) => MergeReport::Refused(Setback::from(error).into_reason()),
                }
            }
            Backend::GitHub(github) => match github.merge(number, merge.head.as_str(), style, &title).await {
                Ok(()) => queued("GitHub"),
                Err(setback) => MergeReport::Refused(setback.into_reason()),
            },
        };
        // This try's answer or an earlier one's may be lost, so a failure counts only if the pull request is unmerged.
        match self.find_result(merge).await {
            MergeReport::Refused(_) => answer,
            found @ (MergeReport::Merged(_) | MergeReport::Queued(_) | MergeReport::Unknown(_)) => found,
        }
    }

    /// Reads whether the planned head is merged. One that is not counts as refused.
    pub(super) async fn find_result(&self, merge: &Merge) -> MergeReport {
        let is_merged = match &self.backend {
            Backend::Forge(mirror, repo) => {
                let pull = mirror.forge.client().pull(&repo.item(ItemKind::Pull, merge.pull)).await;
                pull.map(|pull| pull.is_merged() && pull.head.sha == merge.head).map_err(Setback::from)
            }
            Backend::GitHub(github) => github.is_merged(merge.pull, merge.head.as_str()).await,
        };
        match is_merged {
            Ok(true) => MergeReport::Merged(String::new()),
            Ok(false) => MergeReport::Refused(String::new()),
            Err(setback) => MergeReport::Unknown(setback.into_reason()),
        }
    }
}

fn queued(host: &str) -> MergeReport {
    MergeReport::Queued(format!(
        "{host} has taken the merge but not made it yet. Resume to see whether it has."
    ))
}
