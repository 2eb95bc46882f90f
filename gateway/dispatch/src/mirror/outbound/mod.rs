//! The mirror: turns what happens to tasks into letters, and letters into comments.
//!
//! A status letter holds no state. It is rendered from the ledger when its turn comes, so a backlog costs
//! one write and not one for each change.

mod comments;
pub(super) mod duplicates;
mod files;
mod issue;
mod label;
mod post;

use std::sync::Arc;

use hopgate_forge_mirror::{
    ForgeError, Marker,
    render::{Rendered, Reply, code, fenced},
};
use hopgate_ledger::Tx;
use serde::{Deserialize, Serialize};

use self::post::Outlet;
pub(super) use self::{
    comments::state_of,
    issue::{ISSUE_MARKER, bind},
};
use super::{
    Forge,
    fault::{Fallible, Fault, ISSUE_DELETED},
    pulls,
};
use crate::{
    OutboxEntry, Outcome, Task, Thread, Undelivered,
    core::{Core, load_thread, new_id},
    error::Result,
};

const LANE: &str = "thread:";
pub(super) const PULL_MARKER: &str = "pull";

/// What has just happened to a task, in the transaction that stores it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// It was made. `Held`, `Waiting` or `Settled` may follow in the same transaction.
    Admitted,
    /// Its turn is running. This comes at most every five seconds, and not for a shorter turn.
    Progress,
    /// It is held at the hop cap, and is the `first` in its thread or not.
    Held { first: bool },
    /// It is no longer held.
    Released,
    /// It waits for an answer or an approval; its `note` says for what.
    Waiting,
    /// It goes on after a wait.
    Resumed,
    /// The agent's events after `after` are due as a reply. Event `through` is the status that ends them.
    Reply { after: u64, through: u64 },
    /// It has ended for good.
    Settled,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outgoing {
    Status {
        task: String,
    },
    Reply {
        task: String,
        after: u64,
        through: u64,
    },
    /// From the system account.
    Notice {
        id: String,
        text: String,
    },
    /// From an agent, through its tool.
    Comment {
        id: String,
        agent: String,
        text: String,
    },
    /// Makes the label say whether anything is held.
    Label,
    /// Opens the thread's pull request, unless it is open.
    Pull {
        task: String,
        branch: String,
        base: String,
    },
}

pub(super) fn lane(thread: &str) -> String {
    format!("{LANE}{thread}")
}

impl Forge {
    /// Writes the outbox rows for a change.
    pub(crate) fn changed(&self, tx: &mut Tx, task: &Task, change: Change) -> Result<()> {
        let lane = lane(&task.thread);
        if let Change::Reply { after, through } = change {
            return Ok(tx.enqueue(&lane, &Outgoing::Reply { task: task.id.clone(), after, through })?);
        }
        if change != Change::Released {
            tx.enqueue_once(&lane, &Outgoing::Status { task: task.id.clone() })?;
        }
        match change {
            Change::Held { first: true } => {
                let notice = format!(
                    "**hop cap reached.** The agents have handed work on as often as they may without a person, so \
                     the task for **{}** is held.\n\nWrite `/hopgate continue` to let it run, or `/hopgate cancel`.",
                    task.agent
                );
                self.notice(tx, &task.thread, &notice)?;
                Ok(tx.enqueue_once(&lane, &Outgoing::Label)?)
            }
            Change::Released => Ok(tx.enqueue_once(&lane, &Outgoing::Label)?),
            Change::Waiting if task.outcome == Some(Outcome::Approval) => {
                let Some(approval) =
                    task.approval.as_deref().map(|id| tx.approval(id)).transpose()?.flatten()
                else {
                    return Ok(());
                };
                let (id, what) = (&approval.id, fenced("text", &approval.summary));
                let notice = format!(
                    "**Approval {id} is needed** for {}'s {}. {}\n\n{what}\nA person can answer with \
                     `/hopgate approve {id}` or `/hopgate deny {id}`.",
                    task.worker, approval.action, approval.reason
                );
                self.notice(tx, &task.thread, &notice)
            }
            _ => Ok(()),
        }
    }

    /// Has the system account say something in a thread.
    pub(crate) fn notice(&self, tx: &mut Tx, thread: &str, markdown: &str) -> Result<()> {
        Ok(tx.enqueue(&lane(thread), &Outgoing::Notice { id: new_id(), text: markdown.to_owned() })?)
    }
}

pub(super) async fn deliver(core: &Arc<Core>, forge: &Forge, letter: &OutboxEntry) -> Result<(), Undelivered> {
    let outgoing =
        serde_json::from_str(&letter.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let id = letter.lane.trim_start_matches(LANE).to_owned();
    let mut thread = core.read(move |tx| load_thread(tx, &id)).await?;
    let repo = issue::repo_of(forge, &thread);
    let place = thread.issue.map_or_else(|| repo.clone(), |number| format!("{repo}#{number}"));
    let sent = async {
        // Only an operator's retry brings such a letter back: whoever deleted the issue may have meant it.
        let was_deleted = letter.error.as_ref().is_some_and(|error| error.contains(ISSUE_DELETED));
        if was_deleted && is_deleted(forge, &repo, &thread).await? {
            thread = issue::unbind(core, &thread).await?;
        }
        let outlet = Outlet::open(core, forge, thread.clone(), &repo).await?;
        match send(&outlet, &outgoing, letter.attempts).await {
            Err(Fault::Forge(ForgeError::NotFound) | Fault::Extra { .. })
                if is_deleted(forge, &repo, &outlet.thread).await? =>
            {
                Err(Fault::IssueDeleted)
            }
            sent => sent,
        }
    };
    sent.await.map_err(|fault| fault.undelivered(&place, letter))
}

/// A repository that we may no longer see hides its issues too.
async fn is_deleted(forge: &Forge, repo: &str, thread: &Thread) -> Fallible<bool> {
    let Some(number) = thread.issue else { return Ok(false) };
    match forge.gitea().issue(repo, number).await {
        Err(ForgeError::NotFound) => Ok(forge.gitea().repo(repo).await?.has_issues),
        found => Ok(found.map(|_| false)?),
    }
}

async fn send(outlet: &Outlet<'_>, outgoing: &Outgoing, attempts: u32) -> Fallible<()> {
    match outgoing {
        Outgoing::Status { task } => comments::status(outlet, task).await,
        Outgoing::Reply { task, after, through } => {
            comments::reply(outlet, task, *after, *through, attempts).await
        }
        Outgoing::Notice { id, text } => {
            let marker = Marker::new("notice", id);
            outlet.post(&marker, None, |_| Rendered::notice(&marker, text)).await
        }
        Outgoing::Comment { id, agent, text } => {
            let marker = Marker::new("comment", id);
            let render = |on_behalf_of: Option<&str>| {
                let mut comment = Reply::default();
                (comment.answer, comment.on_behalf_of) = (text, on_behalf_of);
                comment.on_pull_request = outlet.thread.is_pull;
                comment.render(&marker)
            };
            outlet.post(&marker, Some(agent), render).await
        }
        Outgoing::Label => label::update(outlet).await.map_err(|fault| fault.of_extra("the label")),
        Outgoing::Pull { task, branch, base } => {
            let opened = pulls::open(outlet.core, outlet.forge, &outlet.thread, task, branch, base).await;
            let opened = opened.map_err(|fault| fault.of_extra("the pull request"));
            if let Err(refusal @ Fault::Extra { .. }) = &opened {
                let marker = Marker::new("unopened", task);
                let notice = format!("The change is on the branch {}, but {refusal}", code(branch));
                outlet.post(&marker, None, |_| Rendered::notice(&marker, &notice)).await?;
            }
            opened
        }
    }
}
