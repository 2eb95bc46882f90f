//! Shows a stored check on the forge: as a commit status, in the pull request's text, and as a comment with its logs.

use crate::store::Store;
use hopgate_forge_mirror::Forge;
use hopgate_forge_mirror::model::Pull;
use hopgate_ledger::{CommitId, ItemRef, RepoRef, Task, Thread, Tx};
use hopgate_tasks::{Result, rows::load_task, text};

use super::{
    check_text::{self, CheckText},
    outgoing::{Outgoing, lane},
    service::Mirror,
};
use crate::forge::Fallible;

/// Has the thread's pull request show the check of a commit that is pushed already.
pub(crate) fn checked(tx: &mut Tx, task: &Task, head: &str) -> Result<()> {
    Ok(tx.enqueue(&lane(&task.thread), &Outgoing::Check { task: task.id.clone(), head: head.into() })?)
}

/// For a forge with no mirror: sets a commit's status, and returns its pull request's title and body with the check.
pub(crate) async fn with_check(
    store: &Store,
    client: &dyn Forge,
    task: &str,
    repo: &RepoRef,
    head: &str,
    (title, body): (&str, &str),
) -> Fallible<(String, String)> {
    let mut check = set_status(store, client, task, repo, head).await?;
    if let Some(check) = &mut check {
        check.logs = "The logs are among the loop's files.";
    }
    Ok(check_text::add(check.as_ref(), title, body))
}

async fn set_status(
    store: &Store,
    client: &dyn Forge,
    task: &str,
    repo: &RepoRef,
    head: &str,
) -> Fallible<Option<CheckText>> {
    let (id, commit) = (task.to_owned(), head.to_owned());
    let read = store.read(move |tx| {
        let task = load_task(tx, &id)?;
        Ok((tx.check(&task.thread, &commit)?, CheckText::read(tx, &task, &commit)?))
    });
    let (record, words) = read.await?;
    if let Some(record) = record {
        let on_base = if record.fails_on_base() && !record.passed() { ", as on the base" } else { "" };
        let description = format!("{}{on_base}: {}", record.summary().head, text::line(&record.command, 100));
        match client.set_status(repo, &CommitId::stored(head), record.passed(), &description).await {
            Err(error) if error.is_temporary() => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "a commit goes without its check's status"),
            Ok(()) => {}
        }
    }
    Ok(words)
}

impl Mirror {
    /// Sets the status of a commit that was checked, and returns what its pull request should say.
    pub(super) async fn set_check_status(
        &self,
        task: &str,
        repo: &RepoRef,
        head: &str,
    ) -> Fallible<Option<CheckText>> {
        set_status(&self.store, self.forge.client(), task, repo, head).await
    }

    /// Has the check's table and logs posted on the pull request, once.
    pub(super) async fn post_check(&self, task: &str, pull: &ItemRef, head: &str) -> Fallible<()> {
        let (id, pull, commit) = (task.to_owned(), pull.clone(), head.to_owned());
        let queued = self.store.write(move |_, tx| {
            let thread = load_task(tx, &id)?.thread;
            let (Some(record), Some(there)) = (tx.check(&thread, &commit)?, tx.thread_by_item(&pull)?) else {
                return Ok(());
            };
            if tx.mark_processed(&format!("check:{}:{}:{commit}", there.id, record.task), "")? {
                tx.enqueue(&lane(&there.id), &Outgoing::CheckLogs { thread, commit })?;
            }
            Ok(())
        });
        Ok(queued.await?)
    }

    /// Shows the check on a pull request whose text is not written anew. One that never had a check in its text is
    /// someone else's, and keeps its title and text.
    pub(super) async fn show_check(&self, task: &str, pull: &Pull, head: &str) -> Fallible<()> {
        let Some(check) = self.set_check_status(task, &pull.item.repo, head).await? else { return Ok(()) };
        if let Some(plain) = self.without_check(pull).await? {
            let (title, body) = check_text::add(Some(&check), &plain.title, &plain.body);
            self.forge.client().edit_pull(&pull.item, &title, &body).await?;
        }
        self.post_check(task, &pull.item, head).await
    }

    /// A pull request without the check in its text. Anyone can type one, so it counts only where we write the text.
    pub(super) async fn without_check(&self, pull: &Pull) -> Fallible<Option<Pull>> {
        let (Some(plain), item) = (check_text::remove(pull), pull.item.clone()) else { return Ok(None) };
        let is_ours = self.forge.roster().await?.is_ours(&pull.user)
            || self.store.read(move |tx| Ok(tx.thread_of_pull(&item)?)).await?.is_some();
        Ok(is_ours.then_some(plain))
    }

    /// Delivers [`Outgoing::Check`], unless the pull request has moved on.
    pub(super) async fn deliver_check(&self, thread: &Thread, task: &str, head: &str) -> Fallible<()> {
        let id = thread.id.clone();
        let opened = self.store.read(move |tx| Ok(tx.pull_of(&id)?)).await?;
        let Some(number) = opened.or(thread.item().filter(ItemRef::is_pull).map(|item| item.number)) else {
            return Ok(());
        };
        match self.pull_in(thread, number).await? {
            Some(pull) if pull.is_open() && pull.head.sha.as_str() == head => {
                self.show_check(task, &pull, head).await
            }
            _ => Ok(()),
        }
    }
}
