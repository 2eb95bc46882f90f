//! A thread's one pull request: opening it, and finding its head.

use std::{sync::Arc, time::Duration};

use hopgate_forge_mirror::{
    ForgeError, Marker,
    model::{HeadRepo, IssueState, NewPull, Pull},
    render,
};
use hopgate_launchers::workspace::Outline;
use hopgate_ledger::{
    AuditEntry, AuditKind, CommitId, Door, ItemKind, ItemRef, PullStatus, RepoRef, Task, Thread, Tx,
};
use hopgate_tasks::{
    Result,
    lifecycle::LONGEST_SAID,
    rows::{load_task, load_thread, new_id, not_found},
    text,
};
use serde_json::json;

use super::{
    check_text,
    description::{self, Description},
    outgoing::{Outgoing, PULL_MARKER, lane, notice},
    service::Mirror,
    threads,
};
use crate::forge::{Fallible, Fault, Roster, lacks_access, promptly};

/// How long a caller waits for a pull request that is still in the outbox.
const OPENING_TIMEOUT: Duration = Duration::from_secs(60);

/// Where a thread's pull request stands.
#[derive(Debug, Clone)]
pub(crate) struct PullHead {
    pub(crate) number: u64,
    /// Where its branch lives: the thread's repository or a fork. `None` if the fork is deleted.
    pub(crate) repo: Option<RepoRef>,
    pub(crate) branch: String,
    pub(crate) sha: CommitId,
    pub(crate) base: String,
    pub(crate) open: bool,
}

impl From<Pull> for PullHead {
    fn from(pull: Pull) -> Self {
        Self {
            open: pull.is_open(),
            number: pull.item.number,
            repo: match pull.head_repo {
                HeadRepo::Same => Some(pull.item.repo),
                HeadRepo::Fork(fork) => Some(fork),
                HeadRepo::DeletedFork => None,
            },
            branch: pull.head.name,
            sha: pull.head.sha,
            base: pull.base.name,
        }
    }
}

/// Has the thread's pull request opened for a branch that was just pushed, or its text brought up to date.
pub(crate) fn pushed(
    tx: &mut Tx,
    task: &Task,
    branch: &str,
    base: &str,
    outline: &Outline,
    head: &str,
) -> Result<()> {
    let outgoing = Outgoing::Pull {
        task: task.id.clone(),
        branch: branch.into(),
        base: base.into(),
        outline: outline.clone(),
        head: head.into(),
    };
    Ok(tx.enqueue(&lane(&task.thread), &outgoing)?)
}

/// The thread's lane of the outbox, while a pull request waits in it to be opened.
pub(crate) fn lane_opening_pull(tx: &Tx, thread: &str) -> Result<Option<String>> {
    let (lane, is_pull) =
        (lane(thread), |body: &String| matches!(serde_json::from_str(body), Ok(Outgoing::Pull { .. })));
    Ok(tx.waiting_outbox_bodies(&lane)?.iter().any(is_pull).then_some(lane))
}

/// Records a pull request's page on the task whose change it has, and on the workflows that this is a step of.
pub(crate) fn name_pull(tx: &mut Tx, task: &str, url: &str) -> Result<()> {
    let mut next = Some(task.to_owned());
    while let Some(id) = next {
        let mut task = load_task(tx, &id)?;
        task.next.pull = Some(url.to_owned());
        tx.update_task(&task)?;
        next = task.parent.filter(|_| task.door == Door::Step);
    }
    Ok(())
}

/// Has an agent say something on a pull request from [`Mirror::open_or_update_pull`], once for each `key`.
pub(crate) fn comment_on_pull(tx: &mut Tx, pull: &ItemRef, agent: &str, key: &str, text: &str) -> Result<()> {
    let thread = tx.thread_by_item(pull)?.ok_or_else(|| not_found("pull request", &pull.to_string()))?;
    if tx.mark_processed(&format!("workflow:{}:{key}", thread.id), "")? {
        let entry = AuditEntry::new(&thread.id, AuditKind::Comment, agent, &json!({ "did": "commented" }));
        tx.audit(entry.saying(Some(text::cut(text, LONGEST_SAID))))?;
        tx.enqueue(
            &lane(&thread.id),
            &Outgoing::Comment { id: new_id(), agent: agent.into(), text: text.into() },
        )?;
    }
    Ok(())
}

impl Mirror {
    /// Opens a pull request for a workflow, or gives the open one from that branch this title and body.
    pub(crate) async fn open_or_update_pull(
        &self,
        task: &Task,
        repo: &RepoRef,
        pull: NewPull<'_>,
        head: &str,
    ) -> Result<Pull> {
        let (marker, id) = (Marker::new(PULL_MARKER, &task.thread), task.thread.clone());
        let link = description::link(&self.store.read(move |tx| load_thread(tx, &id)).await?);
        let tamed = render::Rendered::notice(&marker, &self.store.mask(pull.body)).body;
        let body = marker.stamp(&(link + Marker::strip(&tamed)));
        let title = render::title(&self.store.mask(pull.title));
        let written = async {
            let audience = self.audience(&task.thread).await?;
            let (title, body) = (audience.plain(&title), audience.markdown(&body));
            let check = self.set_check_status(&task.id, repo, head).await?;
            let (title, body) = check_text::add(check.as_ref(), &title, &body);
            let (client, pull) = (self.forge.client(), NewPull::new(pull.head, pull.base, &title, &body));
            let written = match client.find_open_pull(repo, pull.head).await? {
                Some(open) => client.edit_pull(&open.item, pull.title, pull.body).await?,
                None => client.open_pull(repo, pull).await?,
            };
            self.adopt(task, &written, false).await?;
            if check.is_some() {
                self.post_check(&task.id, &written.item, head).await?;
            }
            Ok::<_, Fault>(written)
        };
        written.await.map_err(|fault| fault.for_caller(self.forge.settings(), repo))
    }

    /// The pull request that the thread is on, or else the one that was opened for it.
    pub(crate) async fn pull_head(&self, thread: &Thread) -> Result<Option<PullHead>> {
        let Some(repo) = thread.forge_repo() else { return Ok(None) };
        Ok(self
            .pull_of(thread)
            .await
            .map_err(|fault| fault.for_caller(self.forge.settings(), repo))?
            .map(PullHead::from))
    }

    pub(super) async fn pull_of(&self, thread: &Thread) -> Fallible<Option<Pull>> {
        if let Some(own) = self.own_pull(thread).await? {
            return Ok(Some(own));
        }
        match self.number_when_opened(&thread.id).await? {
            Some(number) => self.pull_in(thread, number).await,
            None => Ok(None),
        }
    }

    /// A pull request in the thread's repository. `None` if it has none on the forge, or no longer.
    pub(super) async fn pull_in(&self, thread: &Thread, number: u64) -> Fallible<Option<Pull>> {
        let Some(repo) = thread.forge_repo() else { return Ok(None) };
        let fetched = promptly(async {
            if self.is_repo_replaced(thread).await? {
                return Ok(None);
            }
            Ok(Some(self.forge.client().pull(&repo.item(ItemKind::Pull, number)).await?))
        });
        fetched.await
    }

    /// The pull request that the thread is on, until that has ended and the thread has a branch of its own.
    async fn own_pull(&self, thread: &Thread) -> Fallible<Option<Pull>> {
        let Some(item) = thread.item().filter(ItemRef::is_pull) else { return Ok(None) };
        Ok(self.pull_in(thread, item.number).await?.filter(|pull| thread.branch.is_none() || pull.is_open()))
    }

    /// The number of the pull request that was opened for a thread, once none is waiting in the outbox.
    async fn number_when_opened(&self, thread: &str) -> Fallible<Option<u64>> {
        let waited = async {
            loop {
                let id = thread.to_owned();
                let state = self.store.read(move |tx| Ok((lane_opening_pull(tx, &id)?, tx.pull_of(&id)?)));
                if let (None, number) = state.await? {
                    return Ok(number);
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(OPENING_TIMEOUT, waited).await.unwrap_or(Err(Fault::Slow))
    }

    /// Delivers [`Outgoing::Pull`].
    pub(super) async fn open_pull(
        &self,
        thread: &Thread,
        task: &str,
        branch: &str,
        base: &str,
        outline: &Outline,
        head: &str,
    ) -> Fallible<()> {
        let Some(repo) = thread.forge_repo() else { return Ok(()) };
        let task = task.to_owned();
        if let Some(own) = self.own_pull(thread).await? {
            let (id, url) = (task.clone(), own.url.clone());
            self.store.write(move |_, tx| name_pull(tx, &id, &url)).await?;
            return self.show_check(&task, &own, head).await;
        }
        let check = self.set_check_status(&task, &repo, head).await?;
        let open = self.forge.client().find_open_pull(&repo, branch).await?;
        let known = open.as_ref().map(|open| check_text::remove(open).unwrap_or_else(|| open.clone()));
        let (own, outline, audience) = (thread.clone(), outline.clone(), self.audience(&thread.id).await?);
        let written = self.store.write(move |_, tx| {
            let task = load_task(tx, &task)?;
            Ok((Description::write(tx, &own, &task, &outline, known.as_ref(), &audience)?, task))
        });
        let (Description { title, body }, task) = written.await?;
        let (title, body) = check_text::add(check.as_ref(), &title, &body);
        let pull = match open {
            _ if task.audit_seq < thread.restarted => return Ok(()),
            Some(open) if (open.title.trim(), open.body.trim()) == (title.trim(), body.trim()) => open,
            Some(open) => self.forge.client().edit_pull(&open.item, &title, &body).await?,
            None => {
                self.open_pull_as(&task.worker, thread, &repo, NewPull::new(branch, base, &title, &body))
                    .await?
            }
        };
        self.adopt(&task, &pull, true).await?;
        if check.is_some() { self.post_check(&task.id, &pull.item, head).await } else { Ok(()) }
    }

    /// Asks the person who began the task's chain for a review, once for each pull request.
    async fn request_review(&self, roster: &Roster, task: &Task, pull: &Pull) -> Fallible<()> {
        let (thread, chain, number) = (task.thread.clone(), task.chain.clone(), pull.item.number);
        let first = self.store.read(move |tx| {
            Ok(tx.task(&chain)?.filter(|_| tx.pull_of(&thread).is_ok_and(|known| known != Some(number))))
        });
        let Some(first) = first.await?.filter(|first| roster.is_person(&first.author)) else { return Ok(()) };
        match self.forge.client().request_review(&pull.item, &first.author).await {
            Err(error) if error.is_temporary() => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "a pull request goes without its reviewer"),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Opens it from the agent's own account if that may, and else from the system account.
    async fn open_pull_as(
        &self,
        agent: &str,
        thread: &Thread,
        repo: &RepoRef,
        pull: NewPull<'_>,
    ) -> Fallible<Pull> {
        let roster = self.forge.roster().await?;
        if let Some(own) = self.forge.account_of(&roster, agent) {
            let opened: Result<_, ForgeError> = own.open_pull(repo, pull).await;
            if !opened.as_ref().is_err_and(lacks_access) {
                return Ok(opened?);
            }
            self.require_own_repo(thread).await?;
        }
        Ok(self.forge.client().open_pull(repo, pull).await?)
    }

    /// Makes a pull request the task's thread's own, and with `announce` says so there.
    async fn adopt(&self, task: &Task, pull: &Pull, announce: bool) -> Fallible<()> {
        let (roster, issue) = (self.forge.roster().await?, self.forge.client().issue(&pull.item).await?);
        self.request_review(&roster, task, pull).await?;
        let (forge, task, branch) = (Arc::clone(&self.forge), task.clone(), pull.head.name.clone());
        let adopted = self.store.write(move |rules, tx| {
            let item = &issue.item;
            threads::claim(tx, &issue)?;
            let mut own = threads::enter(rules, tx, forge.settings(), &roster, &issue)?;
            own.untrusted |= task.terms.untrusted;
            own.origin = Some(task.thread.clone()).filter(|origin| *origin != own.id);
            tx.save_thread(&own)?;
            threads::keep_opening(rules, tx, &own, &issue, false)?;
            name_pull(tx, &task.id, &issue.url)?;
            if own.id != task.thread {
                let is_open = issue.state == IssueState::Open;
                tx.add_opened_pull(
                    &own.id,
                    &task,
                    if is_open { PullStatus::Open } else { PullStatus::Unknown },
                )?;
            }
            if own.id == task.thread || tx.pull_of(&task.thread)? == Some(item.number) {
                return Ok(());
            }
            if task.audit_seq < load_thread(tx, &task.thread)?.restarted {
                return Ok(tx.mark_processed(&threads::left_behind(&own), "").map(drop)?);
            }
            tx.set_pull(&task.thread, item.number)?;
            let detail = json!({ "did": "opened", "repo": item.repo, "pull": item.number, "branch": branch });
            tx.audit(
                AuditEntry::new(&task.thread, AuditKind::Comment, &task.worker, &detail).about(&task.id),
            )?;
            if announce {
                notice(
                    tx,
                    task.shown_in(),
                    &format!("The change is in pull request {}{}.", item.repo.path(), issue.link()),
                )
            } else {
                Ok(())
            }
        });
        Ok(adopted.await?)
    }
}
