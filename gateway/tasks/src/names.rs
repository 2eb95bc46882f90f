//! Finds what a person means by the start of an id, a context or an issue.
//!
//! Invariant: only what the asker may see is searched, so nothing else can be found or make a prefix ambiguous.

use hopgate_ledger::ItemKind;
use hopgate_ledger::{Approval, Caller, ItemRef, Task, Thread, Tx};

use crate::{
    error::{Error, Result},
    rights,
    rows::{load_task, not_found},
    text,
    threads::issue_in,
};

const SHORTEST_PREFIX: usize = 4;
const WHOLE_ID: usize = 36;
/// How many of an ambiguous prefix's matches the error names.
const MOST_NAMED: u32 = 5;

/// The name in lower case, if it may be an id or the start of one.
fn prefix(name: &str) -> Option<String> {
    let name = name.trim();
    let is_hex = name.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    (is_hex && (SHORTEST_PREFIX..=WHOLE_ID).contains(&name.len())).then(|| name.to_ascii_lowercase())
}

/// Whether a message's context or task may stand for another. That takes a read, which the usual ones are spared.
pub fn is_short_form(name: &str) -> bool {
    issue_in(name.trim()).is_some() || prefix(name).is_some_and(|prefix| prefix.len() < WHOLE_ID)
}

fn only(what: &str, name: &str, mut matches: Vec<String>) -> Result<Option<String>> {
    if matches.len() < 2 {
        return Ok(matches.pop());
    }
    let more = if matches.len() > MOST_NAMED as usize { " and others" } else { "" };
    matches.truncate(MOST_NAMED as usize);
    Err(Error::Invalid(format!(
        "`{}` is ambiguous: it fits the {what}s {}{more}; give more of the id",
        text::line(name, 80),
        matches.join(", ")
    )))
}

fn member(caller: &Caller) -> Option<&str> {
    (!rights::is_admin(caller)).then_some(&caller.id)
}

/// The thread with this context, this issue, or a context that is a UUID and starts so.
pub fn thread(tx: &Tx, caller: &Caller, name: &str) -> Result<Option<Thread>> {
    let seen = |found: Option<Thread>| -> Result<_> {
        Ok(match found {
            Some(thread) if rights::sees(tx, caller, &thread.id)? => Some(thread),
            _ => None,
        })
    };
    for context in [name, name.trim()] {
        if let Some(thread) = seen(tx.thread_by_context(context)?)? {
            return Ok(Some(thread));
        }
    }
    if let Some(item) = issue_in(name.trim()) {
        return seen(tx.thread_by_item(&item)?);
    }
    let Some(prefix) = prefix(name) else { return Ok(None) };
    let context = only("context", name, tx.contexts_from(&prefix, member(caller), MOST_NAMED + 1)?)?;
    Ok(context.map(|context| tx.thread_by_context(&context)).transpose()?.flatten())
}

/// Like [`thread`], but a pull request where nobody was asked stands for the thread that made it.
pub fn thread_with_tasks(tx: &Tx, caller: &Caller, name: &str) -> Result<Option<Thread>> {
    let named = thread(tx, caller, name)?;
    if named.as_ref().map(|named| tx.has_tasks(&named.id)).transpose()? != Some(true)
        && let Some(item) = issue_in(name.trim())
        && let Some(origin) = made_by(tx, &item)?
        && rights::sees(tx, caller, &origin.id)?
    {
        return Ok(Some(origin));
    }
    Ok(named)
}

/// The thread that a pull request was opened for, also one that has had others since.
fn made_by(tx: &Tx, pull: &ItemRef) -> Result<Option<Thread>> {
    match tx.thread_by_item(pull)?.and_then(|own| own.origin) {
        Some(origin) => Ok(tx.thread(&origin)?),
        None => {
            let own = tx.thread_by_item(&pull.repo.item(ItemKind::Pull, pull.number))?;
            let is_another = !pull.is_pull() && own.is_some_and(|own| own.is_numbered_apart());
            Ok(tx.thread_of_pull(pull)?.filter(|_| !is_another))
        }
    }
}

/// The task with this id or this start of one. A thread's name stands for its [current](Tx::current_task) task.
pub fn task(tx: &Tx, caller: &Caller, name: &str) -> Result<Task> {
    match rights::visible_task(tx, caller, name) {
        Err(Error::NotFound(_)) => {}
        whole => return whole,
    }
    if let Some(prefix) = prefix(name)
        && let Some(id) = only("task", name, tx.task_ids_from(&prefix, member(caller), MOST_NAMED + 1)?)?
    {
        return load_task(tx, &id);
    }
    let thread = thread_with_tasks(tx, caller, name)?;
    thread
        .map(|thread| tx.current_task(&thread.id))
        .transpose()?
        .flatten()
        .ok_or_else(|| not_found("task", name))
}

/// Like [`task`], among the tasks of one thread.
pub fn task_in(tx: &Tx, thread: &str, name: &str) -> Result<Task> {
    let found = match prefix(name) {
        Some(prefix) => {
            let mut ids = tx.latest_thread_task_ids(thread, u32::MAX)?;
            ids.retain(|id| id.starts_with(&prefix));
            only("task", name, ids)?.map(|id| load_task(tx, &id)).transpose()?
        }
        None if is_issue_of(tx, thread, name)? => tx.current_task(thread)?,
        None => None,
    };
    found.ok_or_else(|| not_found("in this thread, task", name))
}

fn is_issue_of(tx: &Tx, thread: &str, name: &str) -> Result<bool> {
    let Some(item) = issue_in(name.trim()) else { return Ok(false) };
    Ok([tx.thread_by_item(&item)?, made_by(tx, &item)?].iter().flatten().any(|named| named.id == thread))
}

/// The approval with this id, or the open one whose id starts so or that is on this issue. Only those count that
/// `is_in_reach` accepts.
pub fn approval(
    tx: &Tx,
    name: &str,
    is_in_reach: impl Fn(&Approval) -> Result<bool>,
) -> Result<Option<Approval>> {
    if let Some(whole) = tx.approval(&name.trim().to_lowercase())? {
        return Ok(is_in_reach(&whole)?.then_some(whole));
    }
    let (prefix, mut ids) = (prefix(name), Vec::new());
    for open in tx.open_approvals()? {
        let fits = match &prefix {
            Some(prefix) => open.id.starts_with(prefix),
            None => is_issue_of(tx, &open.thread, name)?,
        };
        if fits && is_in_reach(&open)? {
            ids.push(open.id);
        }
    }
    Ok(only("approval", name, ids)?.map(|id| tx.approval(&id)).transpose()?.flatten())
}
