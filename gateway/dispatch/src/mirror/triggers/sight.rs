//! An open pull request as one look has found it, and what a trigger does about it in the ledger.

use std::{sync::Arc, time::Duration};

use hopgate_forge_mirror::model::Pull;
use hopgate_ledger::{RepoId, Thread, Tx, now};
use hopgate_tasks::{
    Result, Rules,
    triggers::{self, Cause, Firing, Trigger},
};

use super::work::{AT_WORK, PullWork, firing_in};
use crate::{
    forge::{Fallible, Roster},
    mirror::{service::Mirror, threads},
};

pub(super) const SUPERSEDED: &str = "a newer commit has replaced it";

pub(crate) struct Sight {
    pub(crate) mirror: Mirror,
    pub(crate) roster: Arc<Roster>,
    pub(crate) repo_id: RepoId,
    /// When its repository was first watched, on the ledger's clock.
    pub(crate) watched_since: i64,
    /// Names its repository as the ledger does.
    pub(crate) pull: Pull,
}

/// Something that one trigger may fire for.
#[derive(Clone)]
pub(super) struct Event {
    pub(super) trigger: Trigger,
    pub(super) key: String,
    pub(super) what: String,
}

impl Event {
    /// Names something that is remembered about it.
    pub(super) fn source(&self, kind: &str) -> String {
        format!("{kind}:{}:{}", self.trigger.name, self.key)
    }
}

impl Sight {
    /// Names the pull request. Ids start again on a reinstalled forge, so the time is part of the name.
    pub(super) fn name(&self) -> String {
        format!(
            "{}#{}@{}",
            self.mirror.forge.name().qualify(self.repo_id),
            self.pull.item.number,
            self.pull.created_at.timestamp()
        )
    }

    /// `what` has happened to a commit of it, such as "checks failed on".
    pub(super) fn event(&self, trigger: &Trigger, what: &str, commit: &str) -> Event {
        let what = format!(
            "{}: {what} {}",
            self.pull.item.reference(&self.pull.url),
            commit.get(..12).unwrap_or(commit)
        );
        Event { trigger: trigger.clone(), key: format!("{}:{commit}", self.name()), what }
    }

    /// `None` if the event has fired, or has been decided against for good.
    pub(super) async fn work_unless_done(&self, event: &Event) -> Fallible<Option<PullWork>> {
        let (event, item) = (event.clone(), self.pull.item.clone());
        let work = self.mirror.store.read(move |tx| {
            let is_done = triggers::fired(tx, &event.trigger, &event.key)?.is_some()
                || tx.processed(&event.source("decided"))?.is_some();
            (!is_done).then(|| PullWork::load(tx, &item)).transpose()
        });
        Ok(work.await?)
    }

    pub(super) async fn recall(&self, source: String) -> Fallible<Option<String>> {
        Ok(self.mirror.store.read(move |tx| Ok(tx.processed(&source)?)).await?)
    }

    pub(super) async fn remember(&self, source: String, value: String) -> Fallible<()> {
        if self.recall(source.clone()).await?.as_ref() == Some(&value) {
            return Ok(());
        }
        let stored = self.mirror.store.write(move |_, tx| {
            tx.forget_processed(&source)?;
            Ok(tx.mark_processed(&source, &value).map(drop)?)
        });
        Ok(stored.await?)
    }

    /// What is left of `span`, counted from the first call with this `source`.
    pub(super) async fn left_of(&self, span: Duration, source: String) -> Fallible<Option<Duration>> {
        let Some(first) = self.recall(source.clone()).await?.and_then(|first| first.parse::<i64>().ok())
        else {
            return self.remember(source, now().to_string()).await.map(|()| Some(span));
        };
        let passed = Duration::from_millis(now().abs_diff(first));
        Ok(span.checked_sub(passed).filter(|left| !left.is_zero()))
    }

    /// Records why an event has not fired. Each poll finds it again, so only a new reason is written.
    pub(super) async fn skip(&self, event: &Event, reason: &str) -> Fallible<()> {
        let (source, event, own) = (event.source("skipped"), event.clone(), reason.to_owned());
        if self.recall(source.clone()).await?.as_deref() != Some(reason) {
            let store = &self.mirror.store;
            store
                .write(move |rules, tx| {
                    triggers::skip(rules, tx, &event.trigger, &event.key, &event.what, &own)
                })
                .await?;
        }
        self.remember(source, reason.to_owned()).await
    }

    /// Like [`Sight::skip`], and it is not looked at again.
    pub(super) async fn dismiss(&self, event: &Event, reason: &str) -> Fallible<()> {
        self.skip(event, reason).await?;
        self.remember(event.source("decided"), String::new()).await
    }

    /// Fires, unless things have moved on while the forge was asked. `fill` completes the firing or says why not.
    pub(super) async fn fire<F>(&self, event: &Event, fill: F) -> Fallible<()>
    where
        F: FnOnce(&Rules, &mut Tx, &Thread, &PullWork, &mut Firing) -> Result<Option<&'static str>>
            + Clone
            + Send
            + 'static,
    {
        let (forge, roster, repo_id) =
            (Arc::clone(&self.mirror.forge), Arc::clone(&self.roster), self.repo_id);
        let (issue, pull) =
            (forge.client().issue(&self.pull.item).await?, forge.client().pull(&self.pull.item).await?);
        if !pull.is_open() {
            return self.skip(event, "the pull request is closed").await;
        } else if pull.head.sha != self.pull.head.sha {
            return self.skip(event, SUPERSEDED).await;
        }
        let Event { trigger, key, what } = event.clone();
        let obstacle = self.mirror.store.write(move |rules, tx| {
            if tx.repo_id(&issue.item.repo)? != Some(repo_id) {
                return Ok(Some("another repository has that name now"));
            }
            let here = threads::enter(rules, tx, forge.settings(), &roster, &issue)?;
            let work = PullWork::load(tx, &issue.item)?;
            if work.is_changing(rules) {
                return Ok(Some(AT_WORK));
            }
            let mut firing = firing_in(tx, &here, &key, &what, Cause::Service)?;
            let obstacle = fill(rules, tx, &here, &work, &mut firing)?;
            if obstacle.is_none() {
                triggers::fire(rules, tx, &trigger, firing)?;
            }
            Ok(obstacle)
        });
        match obstacle.await? {
            Some(reason) => self.skip(event, reason).await,
            None => Ok(()),
        }
    }
}
