//! Gets a loop's branch ready: from the freshly fetched base, or as it stands if it exists. None is ever reset.

use hopgate_launchers::workspace::Branch;
use hopgate_ledger::{Repository, Thread};
use hopgate_tasks::{lifecycle::GATEWAY, rows::load_thread};
use hopgate_workflows::{Event, LoopSettings, Phase, branch_name};

use super::{
    pulls::Pulls,
    setback::{Attempt, stop},
    work::Work,
};
use crate::changes::{
    self, Follow,
    origin::Origin,
    remote::{self, Source},
};

impl Work<'_> {
    pub(super) async fn prepare(&mut self) -> Attempt<Event> {
        let summary = self.state.summary();
        for line in
            self.driver.workflow.describe_roles(self.state.settings(), &self.driver.record.options.settings)
        {
            self.log(line).await?;
        }
        let origin = self.check_origin().await?;
        if !matches!(summary.phase, Phase::Publish | Phase::Merge | Phase::Done) {
            self.check_crew().await?;
            self.check_merge(&origin).await?;
        }
        let (branch, name) = match summary.branch {
            Some(name) => {
                let refreshed = changes::refresh(self.changes(), &self.thread, Follow::Pushes).await?;
                if let Some(problem) = refreshed.problem {
                    return stop(format!("{problem} Fix that, then resume."));
                }
                (refreshed.branch, name)
            }
            None => self.start(&origin).await?,
        };
        Ok(Event::Prepared { branch: name, base: branch.base().await?, head: branch.head().await? })
    }

    async fn check_origin(&mut self) -> Attempt<Origin> {
        let origin = self.origin().await?;
        let way = match Pulls::of(self, &origin).await? {
            Some(pulls) => {
                pulls.check_access().await?;
                match origin.repo() {
                    Some(_) => "pull requests open on the forge",
                    None => "pull requests open on GitHub, from your own account",
                }
            }
            None => "hopgate opens no pull requests there, so the loop ends at the pushed branch",
        };
        self.log(format!("The origin is {}: {way}.", origin.name)).await?;
        Ok(origin)
    }

    /// No turn has run yet, so this can be done again from its beginning.
    async fn start(&mut self, origin: &Origin) -> Attempt<(Branch, String)> {
        let (branch, settings) =
            (changes::branch(self.changes(), &self.thread.id), self.state.settings().clone());

        if self.thread.restarted > 0 {
            // The branch starts over at its next use, and must not be taken for one with commits.
            changes::refresh(self.changes(), &self.thread, Follow::Pushes).await?;
            self.thread = self.driver.thread().await?;
        }
        let settings = LoopSettings::overlaid(settings, self.mentioned_base());
        if let Some(name) = self.name_to_keep(&branch).await? {
            let branch = changes::refresh(self.changes(), &self.thread, Follow::Pushes).await?.branch;
            let base = branch.base().await?;
            if settings.branch.is_some_and(|named| named != name)
                || settings.base.is_some_and(|named| named != base)
            {
                return stop(format!(
                    "This thread works on `{name}`, for `{base}`. Start a new thread to use others."
                ));
            }
            return Ok((branch, name));
        }

        // With any branch named, a checkout stands for its origin.
        let mut probe = self.thread.clone();
        probe.branch = Some(String::new());
        let mut source = Source::of(self.changes(), &probe).await?;
        source.fetch(self.changes()).await?;
        let tip = async |name: &str| source.mirror.resolve(&format!("refs/heads/{name}")).await;
        let default = source.mirror.default_branch(&source.remote).await;
        let base = match (settings.base.or(self.thread.git_ref.clone()), &default) {
            (Some(base), _) if tip(&base).await?.is_some() => base,
            (Some(base), _) => base.strip_prefix("origin/").unwrap_or(&base).to_owned(),
            (None, default) => default.clone()?,
        };
        let Some(base_tip) = tip(&base).await? else {
            return stop(format!(
                "{} has no branch `{base}`. Push it, or name another with `--base`.",
                origin.name
            ));
        };
        let name = match &settings.branch {
            Some(name) if *name == base || default.as_ref().is_ok_and(|default| default == name) => {
                return stop(format!(
                    "The loop does not push to `{name}` itself. Name another with `--branch`."
                ));
            }
            Some(name) => name.clone(),
            None => {
                let date =
                    chrono::DateTime::from_timestamp_millis(self.driver.task.created_at).unwrap_or_default();
                let usual = branch_name(self.state.goal(), &date.format("%Y%m%d").to_string());
                let (mut name, mut number) = (usual.clone(), 1);
                while tip(&name).await?.is_some() || self.is_taken(&name).await? {
                    number += 1;
                    name = format!("{usual}-{number}");
                }
                name
            }
        };
        let shared = tip(&name).await?;
        let commit = shared.as_ref().unwrap_or(&base_tip);
        let started = async {
            branch.start(&source.mirror, commit, &base).await?;
            branch
                .follow(&source.mirror, None, &changes::author(self.changes(), &self.thread, GATEWAY).await)
                .await?;
            branch.restart(commit, &base).await?;
            match self.thread.repository() {
                Some(Repository::Local(folder)) if settings.branch.is_some() => {
                    branch.take_up(&folder, &name, shared.is_some()).await
                }
                Some(Repository::Local(_) | Repository::Forge(_)) | None => Ok(true),
            }
        };
        if !changes::with_branch(self.changes(), &probe, started).await? {
            return stop(format!("Your `{name}` and the origin's have diverged. Pull or push, then resume."));
        }
        let (id, named) = (self.thread.id.clone(), name.clone());
        let saved = self.store().write_retrying(move |_, tx| {
            let mut thread: Thread = load_thread(tx, &id)?;
            (thread.branch, thread.git_ref) = (Some(named.clone()), Some(base.clone()));
            Ok(tx.save_thread(&thread)?)
        });
        saved.await?;
        Ok((branch, name))
    }

    /// A mention's `base=` goes before the workflow's own.
    fn mentioned_base(&self) -> LoopSettings {
        let mut settings = LoopSettings::default();
        settings.base.clone_from(&self.driver.task.terms.base);
        settings
    }

    /// Whether another thread's loop has this name, though it may have pushed nothing yet.
    async fn is_taken(&self, name: &str) -> Attempt<bool> {
        let (thread, name) = (self.thread.clone(), name.to_owned());
        Ok(self.store().read_retrying(move |tx| Ok(tx.is_branch_taken(&thread, &name)?)).await?)
    }

    /// A thread has one branch, so on a pull request, or where agents have made commits, the loop goes on with that.
    async fn name_to_keep(&self, branch: &Branch) -> Attempt<Option<String>> {
        let thread = &self.thread;
        if let Some(mirror) = self.changes().mirror_of(thread).filter(|_| remote::is_on_pull(thread)) {
            return match mirror.pull_head(thread).await? {
                Some(pull) if pull.open && pull.repo == thread.forge_repo() => Ok(Some(pull.branch)),
                _ => stop("This pull request is closed or comes from a fork. Ask for the loop in an issue."),
            };
        }
        let has_commits =
            async { Ok(branch.exists().await? && branch.head().await? != branch.first().await?) };
        if self.driver.record.follows_merge
            || !changes::with_branch(self.changes(), thread, has_commits).await?
        {
            return Ok(None);
        }
        match (&thread.branch, remote::is_local(thread)) {
            (None, true) if self.state.settings().branch.is_some() => Ok(None),
            (None, true) => {
                stop("This thread has commits that do not come from the origin. Start a new thread.")
            }
            _ => Ok(remote::pushed_name(&Source::of(self.changes(), thread).await?.mirror, thread).await?),
        }
    }
}
