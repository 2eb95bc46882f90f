//! Delivers one entry of a thread's lane.
//!
//! Invariant: nothing is written by number before the forge has said that the repository is still the thread's own.
//! A thread whose issue is gone gets a new one only when an operator asks, as whoever deleted it may have meant it.

use hopgate_forge_mirror::{
    ForgeError, Marker,
    model::{IssueState, Label},
    render::{Rendered, Reply, code},
};
use hopgate_ledger::{OutboxEntry, Outcome, Thread};
use hopgate_tasks::{
    SpanKind,
    rows::load_thread,
    traces::{Attribute, Span},
};

use super::{check_logs, comments, issue, line_answers, poster::Poster, progress, review};
use crate::{
    forge::{Connection, Fallible, Fault, ISSUE_DELETED},
    mirror::{
        issue_state,
        outgoing::{LANE, Outgoing},
        service::Mirror,
        threads,
    },
    undelivered::Undelivered,
};

pub(crate) async fn deliver(mirror: &Mirror, entry: &OutboxEntry) -> Result<(), Undelivered> {
    let outgoing =
        serde_json::from_str(&entry.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let id = entry.lane.trim_start_matches(LANE).to_owned();
    let mut thread = mirror.store.read(move |tx| load_thread(tx, &id)).await?;
    let repo = issue::repo_of(&mirror.forge, &thread);
    let place = thread.reference().unwrap_or_else(|| repo.to_string());
    if repo.forge() != mirror.forge.name() {
        return Err(Undelivered::Later(format!(
            "{place}: the thread has just got its issue on another forge"
        )));
    }
    if progress::put_off(mirror, &outgoing, entry.attempts).await? {
        return Ok(());
    }
    let mut span = begin_span(mirror, &outgoing).await;
    span.kind(SpanKind::Client)
        .set(Attribute::Repository, &*repo.to_string())
        .set(Attribute::Attempt, u64::from(entry.attempts) + 1);
    let (id, repo_id) = (thread.id.clone(), thread.repo_id);
    let sent = async {
        // An entry with this error was given up, so an operator has retried it.
        let is_retried = entry.error.as_ref().is_some_and(|error| error.contains(ISSUE_DELETED));
        let is_replaced = mirror.is_repo_replaced(&thread).await?;
        if is_retried && (is_replaced || is_deleted(&mirror.forge, &thread).await?) {
            let id = thread.id.clone();
            thread = mirror.store.write(move |_, tx| threads::unbind(tx, &id)).await?;
        } else if is_replaced {
            return Err(Fault::RepoReplaced);
        }
        let poster = Poster::open(mirror, thread, &repo).await?;
        match send(&poster, &outgoing, entry.attempts).await {
            Err(fault @ (Fault::Forge(ForgeError::NotFound) | Fault::Extra { .. })) => {
                let is_gone = is_deleted(&mirror.forge, &poster.thread).await?;
                // Asked last, so that the answers before it are known to be from the thread's own repository.
                mirror.require_own_repo(&poster.thread).await?;
                Err(if is_gone { Fault::IssueDeleted } else { fault })
            }
            sent => sent,
        }
    };
    let sent = sent.await;
    if let (Err(Fault::RepoReplaced), Some(repo_id)) = (&sent, repo_id)
        && mirror
            .follow_rename(&id, repo_id)
            .await
            .map_err(|fault| fault.undelivered(mirror.forge.settings(), &place, entry))?
    {
        span.fail("retry");
        return Err(Undelivered::Later(format!("{place}: the repository has a new name")));
    }
    sent.map_err(|fault| fault.undelivered(mirror.forge.settings(), &place, entry)).inspect_err(|error| {
        span.fail(if matches!(error, Undelivered::Never(_)) { "given-up" } else { "retry" });
    })
}

/// With tracing off it reads nothing. A trace is not worth failing a delivery for.
async fn begin_span(mirror: &Mirror, outgoing: &Outgoing) -> Span {
    let Some((task, what)) = outgoing.traced_as().filter(|_| mirror.store.config().rules.tracer.is_some())
    else {
        return Span::default();
    };
    let id = task.to_owned();
    let Ok(Some(task)) = mirror.store.read(move |tx| Ok(tx.task(&id)?)).await else { return Span::default() };
    let mut span = mirror.store.span(&task, "mirror");
    span.about(what);
    span
}

/// Whether the thread's issue is gone. A repository that we may no longer see hides its issues too, and is an error.
async fn is_deleted(forge: &Connection, thread: &Thread) -> Fallible<bool> {
    let Some(item) = thread.item() else { return Ok(false) };
    match forge.client().issue(&item).await {
        Err(ForgeError::NotFound) => {
            let repo = forge.repo_now(&item.repo).await?;
            Ok(if item.is_pull() { repo.has_pulls } else { repo.has_issues })
        }
        found => Ok(found.map(|_| false)?),
    }
}

async fn send(poster: &Poster<'_>, outgoing: &Outgoing, attempts: u32) -> Fallible<()> {
    match outgoing {
        Outgoing::Status { task } => comments::status(poster, task).await,
        Outgoing::Reply { task, after, through } => {
            comments::reply(poster, task, *after, *through, attempts).await
        }
        Outgoing::Notice { id, text } => {
            let marker = Marker::new("notice", id);
            poster.post(&marker, None, |_| Rendered::notice(&marker, text)).await
        }
        Outgoing::Comment { id, agent, text } => {
            let marker = Marker::new("comment", id);
            let render = |on_behalf_of: Option<&str>| {
                Reply::new(text, on_behalf_of, poster.item.is_pull()).render(&marker)
            };
            poster.post(&marker, Some(agent), render).await
        }
        Outgoing::Review(queued) => review::deliver(poster, queued, attempts).await,
        Outgoing::Label => update_label(poster).await.map_err(|fault| fault.of_extra("the label")),
        Outgoing::LineAnswers { task, after, through } => {
            let answered = line_answers::deliver(poster, task, *after, *through, attempts).await;
            answered.map_err(|fault| fault.of_extra("the answer to a line comment"))
        }
        Outgoing::State => update_state(poster).await.map_err(|fault| fault.of_extra("closing or reopening")),
        Outgoing::Check { task, head } => {
            let shown = poster.mirror.deliver_check(&poster.thread, task, head).await;
            shown.map_err(|fault| fault.of_extra("the check's result"))
        }
        Outgoing::CheckLogs { thread, commit } => check_logs::deliver(poster, thread, commit)
            .await
            .map_err(|fault| fault.of_extra("the check's logs")),
        Outgoing::Pull { task, branch, base, outline, head } => {
            let opened = poster.mirror.open_pull(&poster.thread, task, branch, base, outline, head).await;
            let opened = opened.map_err(|fault| fault.of_extra("the pull request"));
            if let Err(refusal @ Fault::Extra { .. }) = &opened {
                poster.mirror.require_own_repo(&poster.thread).await?;
                let marker = Marker::new("unopened", task);
                let notice = format!("The change is on the branch {}, but {refusal}", code(branch));
                poster.post(&marker, None, |_| Rendered::notice(&marker, &notice)).await?;
            }
            opened
        }
    }
}

async fn update_state(poster: &Poster<'_>) -> Fallible<()> {
    let (store, thread) = (&poster.mirror.store, poster.thread.id.clone());
    let Some(state) = store.write(move |_, tx| issue_state::due(tx, &thread)).await? else { return Ok(()) };
    poster.mirror.forge.client().set_state(&poster.item, state).await?;
    if state == IssueState::Open {
        let thread = poster.thread.id.clone();
        store.write(move |_, tx| issue_state::reopened(tx, &thread)).await?;
    }
    Ok(())
}

/// Keeps the label `needs-human` on the issue for as long as a task is held there.
async fn update_label(poster: &Poster<'_>) -> Fallible<()> {
    let Thread { id, origin, .. } = poster.thread.clone();
    let open = poster
        .mirror
        .store
        .read(move |tx| Ok([tx.open_thread_tasks(&id)?, tx.open_thread_tasks(&origin.unwrap_or_default())?]));
    let is_held = open
        .await?
        .concat()
        .iter()
        .any(|task| task.outcome == Some(Outcome::HopCap) && task.shown_in() == poster.thread.id);
    Ok(poster.mirror.forge.client().set_label(&poster.item, Label::HELD, is_held).await?)
}
