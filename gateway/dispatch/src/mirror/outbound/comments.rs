//! Reads a task's status and reply out of the ledger.

use hopgate_forge_mirror::{
    Marker,
    render::{Reply, ReplyFile, Status, ToolUse},
};
use hopgate_ledger::Tx;

use super::{Outgoing, files::Output, lane, post::Outlet};
use crate::{
    Asked, Event, Outcome, Spent, State, Task, ToolCall, ToolState,
    core::{load_task, load_thread},
    error::Result,
    forge::fault::Fallible,
};

/// The state, with the outcome where that says more.
pub(in crate::forge) fn state_of(task: &Task) -> String {
    match task.outcome {
        None | Some(Outcome::Ok | Outcome::Canceled) => task.state.to_string(),
        Some(outcome) => format!("{} ({outcome})", task.state),
    }
}

pub(super) async fn status(outlet: &Outlet<'_>, task: &str) -> Fallible<()> {
    let (id, marker) = (task.to_owned(), Marker::new("status", task));
    let stamp = marker.clone();
    let rendered = outlet.core.read(move |tx| {
        let task = load_task(tx, &id)?;
        let thread = load_thread(tx, &task.thread)?;
        let request = dialogue(&tx.requests(&id)?);
        let progress = match tx.latest_progress(&id)?.filter(|_| !task.state.is_settled()) {
            Some(Event::Tool(call)) => Some(format!("{} {}", call.name, call.input)),
            Some(Event::Note(note) | Event::Refused(note)) => Some(note),
            _ => None,
        };
        let agent = if task.worker == task.agent {
            task.agent.clone()
        } else {
            format!("{} for {}", task.worker, task.agent)
        };
        let (door, state) = (task.door.to_string(), state_of(&task));
        // A turn's failure and its question are in the reply, and an approval has its notice.
        let is_said_elsewhere = matches!(task.outcome, Some(Outcome::Question | Outcome::Approval))
            || (task.state == State::Failed && task.spent.turns > 0);
        let mut status = Status::default();
        (status.task, status.agent, status.caller, status.door) = (&id, &agent, &task.author, &door);
        (status.hop, status.request, status.state) = (task.hop, &request, &state);
        (status.progress, status.note) =
            (progress.as_deref(), if is_said_elsewhere { "" } else { &task.note });
        status.audit_head = Some((thread.audit_seq, &thread.audit_head));
        Ok((status.render(&stamp), task))
    });
    let (rendered, shown) = rendered.await?;
    outlet.keep(&marker, &rendered).await?;
    // A node that was frozen in between has just put an old state over a newer one.
    let id = shown.id.clone();
    let state = outlet.core.read(move |tx| load_task(tx, &id)).await?.state;
    if state != shown.state && (state.is_settled() || state.is_waiting()) {
        outlet
            .core
            .write(move |_, tx| Ok(tx.enqueue_once(&lane(&shown.thread), &Outgoing::Status { task: shown.id })?))
            .await?;
    }
    Ok(())
}

/// The request with the names of its files, then each answer to the agent's questions.
fn dialogue(requests: &[Asked]) -> String {
    let mut out = String::new();
    for (number, asked) in requests.iter().enumerate() {
        if number > 0 {
            out += &format!("\n\n[{} answers]\n", asked.author);
        }
        out += &asked.text;
        out.extend(
            asked.files.iter().map(|file| format!("\n[file {}, {} bytes]", file.name, file.content.len())),
        );
    }
    out
}

pub(super) async fn reply(
    outlet: &Outlet<'_>,
    task: &str,
    after: u64,
    through: u64,
    attempts: u32,
) -> Fallible<()> {
    // A task that asks questions replies more than once.
    let marker = Marker::new("reply", &if after == 0 { task.to_owned() } else { format!("{task}:{after}") });
    let id = task.to_owned();
    let turn = outlet.core.read(move |tx| Spoken::read(tx, &id, after, through)).await?;
    let render = |on_behalf_of: Option<&str>, answer: &str, files: &[ReplyFile]| {
        let mut reply = Reply::default();
        (reply.on_behalf_of, reply.on_pull_request) = (on_behalf_of, outlet.thread.is_pull);
        (reply.answer, reply.files, reply.failure) = (answer, files, turn.failure.as_deref());
        (reply.tools, reply.refusals, reply.usage) = (&turn.tools, &turn.refusals, turn.usage.as_deref());
        reply.render(&marker)
    };
    let (agent, without_files) = (Some(&*turn.agent), |by: Option<&str>| render(by, &turn.answer, &[]));
    // A workflow's files are its own records, and its steps have replies of their own.
    if turn.output.is_empty() || outlet.core.agent(&turn.agent).is_ok_and(|agent| agent.is_workflow) {
        return outlet.post(&marker, agent, without_files).await;
    }
    // A file has an address only once it is attached, and that takes a comment.
    let Some(posted) = outlet.post_text(&marker, agent, without_files).await? else { return Ok(()) };
    let files = turn.output.attach(outlet.repo, &posted, attempts).await?;
    let whole = render(agent.filter(|_| !posted.is_own), &turn.output.relink(&turn.answer, &files), &files);
    outlet.complete(&marker, &posted, &whole).await
}

/// What an agent said and did between two events.
#[derive(Default)]
struct Spoken {
    agent: String,
    answer: String,
    failure: Option<String>,
    tools: Vec<ToolUse>,
    refusals: Vec<String>,
    usage: Option<String>,
    output: Output,
}

impl Spoken {
    fn read(tx: &Tx, task: &str, after: u64, through: u64) -> Result<Self> {
        let mut spoken = Self {
            agent: load_task(tx, task)?.worker,
            answer: tx.reply(task, after, through)?,
            output: Output::read(tx, task, after, through)?,
            ..Self::default()
        };
        let mut calls: Vec<ToolCall> = Vec::new();
        for deed in tx.tool_events(task, after, through)? {
            match deed {
                Event::Tool(call) => match calls.iter_mut().rfind(|begun| begun.id == call.id) {
                    Some(begun) if call.state != ToolState::Started => begun.state = call.state,
                    _ => calls.push(call),
                },
                Event::Refused(what) => spoken.refusals.push(what),
                _ => {}
            }
        }
        let used = |call: ToolCall| ToolUse::new(call.name, call.input, call.state == ToolState::Failed);
        spoken.tools = calls.into_iter().map(used).collect();
        if let Some(Event::Status(ending)) =
            tx.events(task, through.saturating_sub(1), 1)?.pop().map(|last| last.event)
        {
            spoken.usage = usage(&ending.spent);
            match ending.outcome {
                None | Some(Outcome::Ok | Outcome::Approval) => {}
                Some(Outcome::Question) => {
                    let question = format!("**Question:** {}\n\n*Answer in a new comment.*", ending.note);
                    spoken.answer = format!("{}\n\n{question}", spoken.answer).trim_start().to_owned();
                }
                Some(Outcome::Canceled) if ending.note.is_empty() => {
                    spoken.failure = Some("It was canceled.".into())
                }
                Some(_) => spoken.failure = Some(ending.note),
            }
        }
        Ok(spoken)
    }
}

fn usage(spent: &Spent) -> Option<String> {
    let Spent { input_tokens, cached_tokens, output_tokens, cost_usd, .. } = *spent;
    let cost = cost_usd.map_or_else(|| "cost unknown".to_owned(), |cost| format!("USD {cost:.4}"));
    (input_tokens > 0 || output_tokens > 0 || cost_usd.is_some())
        .then(|| format!("{input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out, {cost}"))
}
