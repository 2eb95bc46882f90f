//! Reads a task's status and reply out of the ledger.

use std::collections::HashMap;

use hopgate_forge_mirror::{
    Marker,
    render::{Reply, ReplyFile, Status, ToolUse},
};
use hopgate_ledger::{Asked, Event, Outcome, Spent, State, ToolCall, ToolState, Topic, Tx};
use hopgate_tasks::{
    Result, Wait, lifecycle,
    rows::{load_task, load_thread},
};

use super::{files::Output, poster::Poster, steps};
use crate::{
    forge::Fallible,
    mirror::{
        outgoing::{Outgoing, STATUS_MARKER, lane, state_of},
        waits,
    },
};

pub(super) async fn status(poster: &Poster<'_>, task: &str) -> Fallible<()> {
    let (id, marker) = (task.to_owned(), Marker::new(STATUS_MARKER, task));
    let (stamp, config) = (marker.clone(), poster.mirror.store.config());
    let rendered = poster.mirror.store.read(move |tx| {
        let task = load_task(tx, &id)?;
        let thread = load_thread(tx, &task.thread)?;
        let request = dialogue(&tx.requests(&id)?);
        let progress = match tx.latest_progress(&id)?.filter(|_| !task.state.is_settled()) {
            Some(Event::Tool(call)) => Some(format!("{} {}", call.name, call.input)),
            // A note that stays on the task has its own place.
            Some(Event::Note(note)) if task.next.notes.iter().any(|kept| kept.text == note) => None,
            Some(Event::Note(note) | Event::Refused(note)) => Some(note),
            _ => None,
        };
        let agent = if task.worker == task.agent {
            task.agent.clone()
        } else {
            format!("{} for {}", task.worker, task.agent)
        };
        let (door, state) = (task.door.to_string(), state_of(&task));
        // How a turn failed or was stopped, and its question, are in the reply, and an approval has its notice.
        let wait = lifecycle::waits_for(&config.rules, tx, &task)?;
        let note = match wait {
            Some(wait @ (Wait::Question | Wait::Approval)) => wait.to_string(),
            _ if matches!(task.state, State::Failed | State::Rejected) && task.spent.turns > 0 => {
                String::new()
            }
            _ => Wait::message(wait, &task),
        };
        let notes = task.next.notes.iter().filter(|note| matches!(note.topic, Topic::Input | Topic::Turn));
        let notes = Vec::from_iter(notes.map(|note| &*note.text));
        let steps = if config.rules.is_workflow(&task.agent) { steps::lines(tx, &task)? } else { Vec::new() };
        let status = Status::new(&id, &agent, &task.author, &door, task.hop, &request, &state)
            .with_details(progress.as_deref(), &note)
            .with_notes(&notes)
            .with_steps(&steps)
            .with_audit_head(thread.audit_seq, &thread.audit_head);
        Ok((status.render(&stamp), waits::name_of(&task, wait), task))
    });
    let (rendered, shown_wait, shown) = rendered.await?;
    poster.upsert_comment(&marker, &rendered).await?;
    let (id, config) = (shown.id.clone(), poster.mirror.store.config());
    let read = poster.mirror.store.read(move |tx| {
        let task = load_task(tx, &id)?;
        Ok((task.state, waits::current(&config.rules, tx, &task)?, task.next.shown_wait))
    });
    let (state, wait, remembered) = read.await?;
    if wait != shown_wait || (wait != remembered && !state.is_settled()) {
        let id = shown.id.clone();
        let corrected = poster.mirror.store.write(move |rules, tx| {
            let task = load_task(tx, &id)?;
            waits::correct(rules, tx, task, shown_wait.as_deref())
        });
        corrected.await?;
    }
    // A node that was frozen in between has just put an old state over a newer one.
    if state != shown.state && (state.is_settled() || state.is_waiting()) {
        poster
            .mirror
            .store
            .write(move |_, tx| {
                Ok(tx.enqueue_once(&lane(shown.shown_in()), &Outgoing::Status { task: shown.id })?)
            })
            .await?;
    }
    Ok(())
}

/// The request with the names of its files, then each answer to the agent's questions and each steering message.
fn dialogue(requests: &[Asked]) -> String {
    let mut out = String::new();
    for (number, asked) in requests.iter().enumerate() {
        if number > 0 {
            out += &format!("\n\n[{} {}]\n", asked.author, if asked.steers { "steers" } else { "answers" });
        }
        out += &asked.text;
        out.extend(
            asked.files.iter().map(|file| format!("\n[file {}, {} bytes]", file.name, file.content.len())),
        );
    }
    out
}

pub(super) async fn reply(
    poster: &Poster<'_>,
    task: &str,
    after: u64,
    through: u64,
    attempts: u32,
) -> Fallible<()> {
    // A task that asks questions replies more than once.
    let marker = Marker::new("reply", &if after == 0 { task.to_owned() } else { format!("{task}:{after}") });
    let id = task.to_owned();
    let turn = poster.mirror.store.read(move |tx| TurnRecord::read(tx, &id, after, through)).await?;
    let render = |on_behalf_of: Option<&str>, answer: &str, files: &[ReplyFile]| {
        Reply::new(answer, on_behalf_of, poster.item.is_pull())
            .with_failure(turn.failure.as_deref())
            .with_files(files)
            .with_work(&turn.tools, &turn.refusals, turn.usage.as_deref())
            .render(&marker)
    };
    let (agent, without_files) = (Some(&*turn.agent), |by: Option<&str>| render(by, &turn.answer, &[]));
    // A workflow's files are its own records, and are not attached.
    if poster.mirror.store.config().rules.is_workflow(&turn.agent) {
        let id = task.to_owned();
        let steps = poster.mirror.store.read(move |tx| steps::transcript(tx, &load_task(tx, &id)?)).await?;
        let with_steps = |by: Option<&str>| {
            let mut rendered = without_files(by);
            rendered.attachments.extend((!steps.is_empty()).then(|| ("steps.md", steps.clone())));
            rendered
        };
        return poster.post(&marker, agent, with_steps).await;
    }
    if turn.output.is_empty() {
        return poster.post(&marker, agent, without_files).await;
    }
    if !poster.mirror.forge.kind().has_attachments() {
        let files = turn.output.on_task(task);
        return poster.post(&marker, agent, |by| render(by, &turn.answer, &files)).await;
    }
    // A file has an address only once it is attached, and that takes a comment.
    let Some(posted) = poster.post_text(&marker, agent, without_files).await? else { return Ok(()) };
    let files = turn.output.attach(&poster.item, &posted, attempts).await?;
    let whole = render(agent.filter(|_| !posted.is_own), &turn.output.relink(&turn.answer, &files), &files);
    poster.complete(&marker, &posted, &whole).await
}

/// What an agent said and did between two events.
struct TurnRecord {
    agent: String,
    answer: String,
    failure: Option<String>,
    tools: Vec<ToolUse>,
    refusals: Vec<String>,
    usage: Option<String>,
    output: Output,
}

impl TurnRecord {
    fn read(tx: &Tx, task: &str, after: u64, through: u64) -> Result<Self> {
        let (tools, refusals) = tool_calls(tx.tool_events(task, after, through)?);
        let (mut answer, mut failure, mut used) =
            (hopgate_workflows::without_suggestions(&tx.reply(task, after, through)?), None, None);
        if let Some(Event::Status(ending)) =
            tx.events(task, through.saturating_sub(1), 1)?.pop().map(|last| last.event)
        {
            used = usage(&ending.spent);
            match ending.outcome {
                None | Some(Outcome::Ok | Outcome::Approval) => {}
                Some(Outcome::Question) => {
                    let question = format!("**Question:** {}\n\n*Answer in a new comment.*", ending.note);
                    answer = format!("{answer}\n\n{question}").trim_start().to_owned();
                }
                Some(Outcome::Canceled) if ending.note.is_empty() => {
                    failure = Some("It was canceled.".into())
                }
                Some(_) => failure = Some(ending.note),
            }
        }
        let task = load_task(tx, task)?;
        let output = Output::read(tx, &task, after, through)?;
        if !task.next.earlier.is_empty() && task.state.is_settled() {
            let shares = task
                .by_agent()
                .into_iter()
                .filter_map(|(agent, own)| Some(format!("{agent}: {}", usage(&own)?)));
            used = Some(Vec::from_iter(shares).join("; ")).filter(|shares| !shares.is_empty());
        }
        Ok(Self { agent: task.worker, answer, failure, tools, refusals, usage: used, output })
    }
}

/// Each tool call once, with how it ended, and what the agent was refused.
fn tool_calls(events: Vec<Event>) -> (Vec<ToolUse>, Vec<String>) {
    let (mut calls, mut refusals) = (Vec::<ToolCall>::new(), Vec::new());
    let mut places = HashMap::<String, usize>::new();
    for event in events {
        if let Event::Tool(call) = event {
            match places.get(&call.id).and_then(|place| calls.get_mut(*place)) {
                Some(begun) if call.state != ToolState::Started => begun.state = call.state,
                Some(_) | None => {
                    places.insert(call.id.clone(), calls.len());
                    calls.push(call);
                }
            }
        } else if let Event::Refused(what) = event {
            refusals.push(what);
        }
    }
    let used = |call: ToolCall| ToolUse::new(call.name, call.input, call.state == ToolState::Failed);
    (calls.into_iter().map(used).collect(), refusals)
}

fn usage(spent: &Spent) -> Option<String> {
    let Spent { input_tokens, cached_tokens, output_tokens, cost_usd, .. } = *spent;
    let bound = if spent.is_partial { "at least " } else { "" };
    let cost = cost_usd.map_or_else(|| "cost unknown".to_owned(), |cost| format!("{bound}USD {cost:.4}"));
    (input_tokens > 0 || output_tokens > 0 || cost_usd.is_some())
        .then(|| format!("{input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out, {cost}"))
}
