//! Takes one task from the queue to its end, or to its next wait.

use std::sync::{Arc, mpsc};

use futures::{FutureExt, future::BoxFuture};
use hopgate_launchers::{Ending, FailureKind};
use hopgate_ledger::{Event, Notice, Outcome, Stage, Task, Topic, Tx};
use hopgate_tasks::{Error, Result, Rules, budget, lifecycle, rows::load_task, steering};
use tokio::runtime::Handle;

use super::{
    claim::{self, Claim, count_turn},
    conclude::conclude,
    course,
    folders::Collected,
    launch::Launch,
    notes::announce,
    prepare::Prepared,
    quota,
    recorder::{Ended, Recorder, Records},
    service::Turns,
    trace::TurnTrace,
};
use crate::{
    changes, checks, failure,
    live_turn::LiveTurn,
    read_ahead,
    runtime::{Began, Driver, Run, Scheduler},
    settings::Agent,
    sync::lock,
    tools::Toolbox,
};

impl Driver for Turns {
    fn drive(self: Arc<Self>, run: Run) -> BoxFuture<'static, Began> {
        drive(self, run, None).boxed()
    }
}

/// Launches a task in the transaction that has just queued it, if nothing is ahead of it. That saves it a commit.
/// Returns whether it did.
pub(crate) fn launch_at_once(
    turns: &Arc<Turns>,
    scheduler: &Arc<Scheduler>,
    rules: &Rules,
    tx: &mut Tx,
    task: &Task,
    runtime: Handle,
) -> Result<bool> {
    // Another task of its thread may be on its way into the queue.
    let is_alone = |tx: &Tx| Ok::<_, Error>(task.audit_seq == 1 || tx.is_alone_in_thread(task)?);
    let queues_it = |notice: &Notice| matches!(notice, Notice::Queued(queued) if queued.id == task.id);
    if !tx.notices().iter().any(queues_it) || !turns.node.launches(&task.worker) || !is_alone(tx)? {
        return Ok(false);
    }
    let Some(run) = scheduler.start_at_once(task) else { return Ok(false) };
    let ((launched, outcome), driver) = (mpsc::channel(), Arc::clone(turns));
    // First, so that the run gives its slot back whatever becomes of the claim.
    tx.after_commit(move |committed| {
        let claim = outcome.try_recv().ok().filter(|_| committed).unwrap_or(Claim::Gone);
        run.clone().spawn(drive(driver, run, Some(claim)).boxed(), &runtime);
    });
    if let claim @ Claim::Launched(_) = claim::claim(turns, rules, tx, &task.id)? {
        tx.notices().retain(|notice| !queues_it(notice));
        let _ = launched.send(claim);
        return Ok(true);
    }
    Ok(false)
}

/// `claimed` is a claim that is committed already.
///
/// This future is as large as the largest that it awaits, and is copied several times. So the large ones that not
/// every turn needs are boxed, here and in `prepare`.
async fn drive(turns: Arc<Turns>, run: Run, claimed: Option<Claim>) -> Began {
    let claimed = match claimed {
        Some(claimed) => Ok(claimed),
        None if Box::pin(changes::is_behind_forge(&turns.changes, &run)).await => return Began::AfterForge,
        None => Box::pin(claim::take(&turns, &run)).await,
    };
    let done = match claimed {
        Ok(Claim::Launched(launch)) => work(&turns, &run, *launch).await,
        Ok(Claim::NotYet) => return Began::NotYet,
        Ok(Claim::Gone) => Ok(()),
        Err(error) => Err(error),
    };
    if let Err(error) = done {
        tracing::error!(task = run.task, %error, "a task could not be carried through");
        let id = run.task.clone();
        let failed = turns.store.write_retrying(move |rules, tx| match load_task(tx, &id)? {
            task if task.node.as_deref() != tx.node() => Ok(()),
            // The ledger is back by now, and what is safe to repeat goes on.
            mut task if task.live && matches!(error, Error::Ledger(hopgate_ledger::Error::Database(_))) => {
                budget::close_turn(rules, tx, &task)?;
                lifecycle::abandon(rules, tx, &mut task)
            }
            mut task if task.live => {
                budget::close_turn(rules, tx, &task)?;
                lifecycle::settle(rules, tx, &mut task, Outcome::Error, error.to_string())
            }
            _ => Ok(()),
        });
        // If this fails too, the next start finds the task.
        let _ = failed.await;
    }
    Began::Yes
}

async fn work(turns: &Arc<Turns>, run: &Run, mut launch: Launch) -> Result<()> {
    if launch.task.next.stage != Stage::Turn {
        return Box::pin(checks::finish(&turns.environments, &turns.streams, run)).await;
    }
    let agent = &turns.store.config().agent(&launch.task.worker)?;
    let inner = course::interruptible(run);
    let (ending, last) = tokio::select! {
        biased;
        taken = take_turns(turns, &inner, agent, &mut launch) => taken?,
        never = course::stop_for_handoff(turns, &inner) => match never {},
    };
    let commits = agent.can_edit(&launch.thread) && !launch.task.terms.read_only;
    if commits && run.cancel.is_cancelled() {
        Box::pin(changes::set_aside::after_cancel(&turns.changes, &run.task)).await?;
    }
    let (id, resume_prompt) = (run.task.clone(), launch.resume_prompt.clone());
    let (own, thread) = (Arc::clone(turns), launch.thread.id.clone());
    let concluded = turns.store.write_retrying(move |rules, tx| {
        read_ahead::for_conclusion(tx, &id, &thread);
        let mut task = close(rules, tx, &id, &last)?;
        conclude(&own, rules, tx, &mut task, &ending, resume_prompt.as_deref(), commits)?;
        Ok(task.live)
    });
    if concluded.await? {
        Box::pin(checks::finish(&turns.environments, &turns.streams, run)).await
    } else {
        Ok(())
    }
}

/// Runs the turn. It runs a second time only where the first did nothing or someone has asked for it:
/// cold after a lost session, with a steering message, and resumed after a wait for the quota.
async fn take_turns(
    turns: &Turns,
    run: &Run,
    agent: &Agent,
    launch: &mut Launch,
) -> Result<(Ended, Records)> {
    let mut waited = false;
    loop {
        course::leave_out_heard(turns, launch).await;
        let (ended, mut last) = match turns.exhausted.failure(&agent.name) {
            Some(failure) => (Ended::Turn(Ending::Failed(failure)), Records::default()),
            None => take_turn(turns, run, agent, launch).await?,
        };
        match &ended {
            Ended::Turn(Ending::SessionGone) if launch.session.is_some() => {
                *launch = start_cold(turns, launch, last).await?;
            }
            Ended::Turn(ending) if may_go_on(launch, ending, &last) && !run.cancel.is_cancelled() => {
                match go_on_steered(turns, launch, last, *ending != Ending::Done).await? {
                    Some(next) => *launch = next,
                    None => return Ok((ended, Records::default())),
                }
            }
            Ended::Turn(Ending::Failed(failure)) if failure.kind == FailureKind::Quota => {
                turns.exhausted.note(agent, failure);
                let Some(pause) = quota::pause(agent, failure).filter(|_| !waited) else {
                    return Ok((ended, last));
                };
                tracing::info!(task = run.task, agent = agent.name, "a turn waits for its quota");
                last.notes.push((Topic::Turn, quota::waiting_note(failure, pause)));
                last.show_progress = true;
                let (id, status) = (run.task.clone(), quota::waiting_status(agent, pause));
                let shown = turns.store.write_retrying(move |rules, tx| {
                    let mut task = close(rules, tx, &id, &last)?;
                    lifecycle::await_quota(rules, tx, &mut task, &status)
                });
                shown.await?;
                waited = true;
                launch.resume_prompt = Some(quota::resume_prompt(launch.resume_prompt.as_deref()));
                if !quota::wait(run, turns.store.shutdown(), pause).await {
                    return Ok((Ended::WaitInterrupted, Records::default()));
                }
                *launch = resume(turns, launch).await?;
            }
            Ended::Turn(_) | Ended::OverBudget(_) | Ended::WaitInterrupted => return Ok((ended, last)),
        }
    }
}

/// Whether a message that came during a turn gets a turn of its own after this ending.
fn may_go_on(launch: &Launch, ending: &Ending, last: &Records) -> bool {
    // A task completes although the turn that was to fix its check has failed, so nobody would retry it.
    if let Ending::Failed(failure) = ending {
        return !launch.task.next.sent_back.is_empty()
            && !matches!(failure.kind, FailureKind::Quota | FailureKind::Login);
    }
    last.is_steered && matches!(ending, Ending::Done | Ending::Canceled)
}

/// Stores a turn's last records and its cost, and gives its task.
fn close(rules: &Rules, tx: &mut Tx, id: &str, last: &Records) -> Result<Task> {
    last.store(rules, tx, id)?;
    let task = load_task(tx, id)?;
    budget::close_turn(rules, tx, &task)?;
    Ok(task)
}

async fn start_cold(turns: &Turns, launch: &Launch, last: Records) -> Result<Launch> {
    let (id, resume_prompt) = (launch.task.id.clone(), launch.resume_prompt.clone());
    let cold = turns.store.write_retrying(move |rules, tx| {
        let mut task = close(rules, tx, &id, &last)?;
        tx.forget_session(&task.thread, &task.seat())?;
        announce(rules, tx, &mut task, "The agent's session is gone, so it starts cold from the thread.")?;
        Launch::load(tx, task, resume_prompt.clone())
    });
    cold.await
}

/// The next turn of a task whose steering message is still due. It keeps its seat, so no other task gets its edits.
async fn go_on_steered(
    turns: &Turns,
    launch: &Launch,
    last: Records,
    was_cut: bool,
) -> Result<Option<Launch>> {
    let (id, earlier) = (launch.task.id.clone(), launch.resume_prompt.clone().filter(|_| was_cut));
    let known = launch.task.next.steering.len();
    let next = turns.store.write_retrying(move |rules, tx| {
        let mut task = close(rules, tx, &id, &last)?;
        let is_held_up = task.canceling || task.next.handoff.is_some() || task.state.is_waiting();
        // One that was due at the launch has had its try, and a turn that cannot start must not go round.
        if task.next.steering.iter().skip(known).all(|steer| steer.sent.is_some())
            || is_held_up
            || tx.paused()?
            || budget::exceeded(rules, tx, &task, budget::Check::BeforeTurn)?.is_some()
        {
            return Ok(None);
        }
        steering::end_paragraph(tx, &task)?;
        count_turn(rules, tx, &mut task)?;
        let resume_prompt = task.next.news.take().or_else(|| earlier.clone());
        tx.update_task(&task)?;
        Launch::load(tx, task, resume_prompt).map(Some)
    });
    next.await
}

/// Records that the turn starts with the steering messages that were due at its launch.
async fn mark_steering(turns: &Turns, launch: &Launch) -> Result<()> {
    let Some(last) = launch.task.next.steering.iter().rfind(|steer| steer.sent.is_none()) else {
        return Ok(());
    };
    let (id, last) = (launch.task.id.clone(), last.seq);
    let marked = turns.store.write_retrying(move |_, tx| {
        let mut task = load_task(tx, &id)?;
        steering::mark_sent(tx, &mut task, |seq| seq <= last)
    });
    marked.await
}

async fn resume(turns: &Turns, launch: &Launch) -> Result<Launch> {
    let (id, resume_prompt) = (launch.task.id.clone(), launch.resume_prompt.clone());
    let resumed = turns.store.write_retrying(move |rules, tx| {
        let mut task = load_task(tx, &id)?;
        count_turn(rules, tx, &mut task)?;
        tx.update_task(&task)?;
        lifecycle::await_quota(rules, tx, &mut task, "")?;
        Launch::load(tx, task, resume_prompt.clone())
    });
    resumed.await
}

async fn take_turn(turns: &Turns, run: &Run, agent: &Agent, launch: &Launch) -> Result<(Ended, Records)> {
    let mut set_up = turns.store.span(&launch.task, "set_up");
    let prepared = run.cancel.run_until_cancelled(Prepared::new(turns, run, agent, launch, &set_up)).await;
    if let Some(Err(cause)) = &prepared {
        set_up.fail(failure::outcome(cause.kind).into());
    }
    drop(set_up);
    let prepared = match prepared {
        Some(Ok(prepared)) if !run.cancel.is_cancelled() => prepared,
        Some(Err(failure)) => return Ok((Ended::Turn(Ending::Failed(failure)), Records::default())),
        _ => return Ok((Ended::Turn(Ending::Canceled), Records::default())),
    };
    let Prepared { mut turn, seen, scratch, pushed } = prepared;
    let stop = turn.cancel.clone();
    let live = LiveTurn::new(turns.store.clone(), turns.streams.clone(), run, &launch.task, stop.clone());
    *lock(&live.shown_commit) = pushed;
    let host = Arc::new(Toolbox::new(live, Arc::clone(&turns.memory)));
    mark_steering(turns, launch).await?;
    let (inbox, mut is_steered) = (turn.inbox.clone(), false);
    // Where the CLI chooses the model, only its calls tell which it was.
    turn.reports_model_calls = turn.model.is_none();
    let events = match TurnTrace::begin(turns.store.config(), agent, &launch.task, &mut turn) {
        Some(trace) => trace.follow(agent.runner.run(turn, host)),
        None => agent.runner.run(turn, host),
    };
    let (ended, mut last) = tokio::select! {
        biased;
        recorded = Recorder::new(&turns.store, run, agent, seen).record(events, &stop) => recorded?,
        never = course::steer(turns, launch, inbox, &stop, &mut is_steered) => match never {},
    };
    last.is_steered = is_steered;
    stop.cancel();
    if let Some(scratch) = scratch {
        let Collected { files, notes } = scratch.collect(turns.store.config()).await;
        last.events.extend(files.into_iter().map(Event::Artifact));
        last.notes.extend(notes.into_iter().map(|note| (Topic::Output, note)));
    }
    Ok((ended, last))
}
