//! Starts a thread over: on a person's word, after its pull request was turned down, or for another base.

use hopgate_forge_mirror::{model::PullState, render::code};
use hopgate_ledger::{ItemKind, Scope, Thread, Tx};
use hopgate_tasks::{Error, Result, control, rights, rows::load_thread};

use super::requester::Requester;
use crate::mirror::threads;

/// `/hopgate restart`.
pub(super) fn on_command(person: &Requester<'_>, tx: &mut Tx) -> Result<()> {
    rights::require(person.caller, Scope::Write)?;
    let thread = load_thread(tx, person.thread)?;
    rights::require_thread(person.caller, &thread)?;
    let base = changed_branch_field(person, tx, &thread)?.or(thread.git_ref.clone());
    restart(person, tx, &thread, base, "")
}

/// Gets the thread ready for a person's new request, which names `base` or none.
///
/// Returns whether a read-only request is to look at that base by itself, and so leave the thread's work alone.
pub(super) fn before_request(
    person: &Requester<'_>,
    tx: &mut Tx,
    base: Option<&str>,
    is_read_only: bool,
) -> Result<bool> {
    let (mut thread, facts) = (load_thread(tx, person.thread)?, person.facts);
    let Some(repo) = thread.forge_repo() else {
        let refusal = Error::Invalid("this thread has no repository, so leave `base` out".into());
        return if base.is_some() { Err(refusal) } else { Ok(false) };
    };
    if let Some(base) = base.filter(|base| !facts.branches.iter().any(|known| known == base)) {
        return Err(Error::Invalid(format!("{repo} has no branch {}; name another as `base`", code(base))));
    }
    let own = tx.pull_of(&thread.id)?;
    let pull = facts.pull.as_ref().filter(|pull| own.or(thread.issue) == Some(pull.item.number));
    let open = pull.filter(|pull| pull.is_open());
    let present =
        open.map(|pull| &pull.base.name).or(thread.git_ref.as_ref()).or(facts.default_branch.as_ref());
    let is_other = |base: &String| Some(base) != present;
    let (named, is_new) =
        (base.map(str::to_owned).filter(is_other), !tx.has_tasks(&thread.id)? && !thread.is_pull);

    if is_read_only {
        return Ok(named.is_some());
    }
    let is_idle = tx.open_thread_tasks(&thread.id)?.is_empty();
    let field = if is_idle && own.is_none() { changed_branch_field(person, tx, &thread)? } else { None };
    let Some(wanted) = (if base.is_some() { named } else { field.filter(is_other) }) else {
        if let Some(closed) = pull.filter(|pull| own.is_some() && pull.state == PullState::Closed) {
            let why = format!("Pull request {} was closed without a merge. ", closed.link());
            restart(person, tx, &thread, thread.git_ref.clone(), &why)?;
        }
        return Ok(false);
    };

    if is_new {
        thread.git_ref = Some(wanted);
        tx.save_thread(&thread)?;
    } else if let Some(open) =
        open.filter(|open| person.here.is_pull && person.here.issue == Some(open.item.number))
    {
        let (base, wanted) = (code(&open.base.name), code(&wanted));
        return Err(Error::WrongState(format!(
            "this pull request is for {base}; change its target, or ask for {wanted} in an issue"
        )));
    } else if !is_idle {
        return Err(Error::WrongState(
            "a task is open on the thread's present base; wait for it, or write `/hopgate cancel`".into(),
        ));
    } else {
        if thread.is_pull && thread.branch.is_none() {
            // With any name of its own, the thread leaves the pull request's branch. A free one is chosen later.
            let kind = if thread.is_numbered_apart() { "mr" } else { "issue" };
            thread.branch = Some(format!("hopgate/{kind}-{}", thread.issue.unwrap_or_default()));
            tx.save_thread(&thread)?;
        }
        restart(person, tx, &thread, Some(wanted), "The base has changed. ")?;
    }
    Ok(false)
}

/// The issue's branch field, once for each time that it is set. So it does not undo a later `base=`.
fn changed_branch_field(person: &Requester<'_>, tx: &mut Tx, thread: &Thread) -> Result<Option<String>> {
    let (Some(field), true) = (&person.issue.branch, thread.repo.is_some()) else { return Ok(None) };
    let source = format!("branch-field:{}", thread.id);
    if tx.processed(&source)?.as_ref() == Some(field) {
        return Ok(None);
    }
    tx.forget_processed(&source)?;
    tx.mark_processed(&source, field)?;
    Ok(Some(field.clone()))
}

fn restart(
    person: &Requester<'_>,
    tx: &mut Tx,
    thread: &Thread,
    base: Option<String>,
    why: &str,
) -> Result<()> {
    let files = match &base {
        _ if thread.repo.is_none() => "empty folders".to_owned(),
        _ if thread.is_pull && thread.branch.is_none() => "a clean checkout of this pull request".to_owned(),
        Some(base) => format!("a clean checkout of {}", code(base)),
        None => "a clean checkout of the default branch".to_owned(),
    };
    let mut text = format!("{why}The thread starts over, with {files} and new sessions.");
    if let (Some(repo), Some(number)) = (thread.forge_repo(), tx.pull_of(&thread.id)?) {
        if let Some(pull) = tx.thread_by_item(&repo.item(ItemKind::Pull, number))? {
            tx.mark_processed(&threads::left_behind(&pull), "")?;
        }
        let (pull, issue) = (person.forge.pull_link(number), thread.link().unwrap_or_default());
        text += &format!(
            " {pull} stays as it is. The next change that is asked for on {issue} gets a new pull request."
        );
    }
    match control::restart(person.rules, tx, &thread.id, base, person.name())? {
        0 => {}
        open => text += &format!(" {open} open task(s) are canceled."),
    }
    person.tell(tx, &text)
}
