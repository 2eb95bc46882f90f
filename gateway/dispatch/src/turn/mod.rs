//! Takes one task from the queue to its end, or to its next wait.

mod briefing;
mod claim;
mod folders;
mod host;
mod inputs;
mod prepare;
mod quota;
mod recorder;

use std::sync::Arc;

pub(crate) use briefing::read_thread;
pub(crate) use claim::{Claim, claim};
pub(crate) use folders::workspace;
use hopgate_launchers::{Ending, FailureKind};
use hopgate_ledger::{Stage, Tx};
pub(crate) use host::TurnHost;
pub(crate) use quota::Exhausted;

use self::{
    claim::count_turn,
    prepare::{Launch, Prepared},
    recorder::{Recorder, Records},
};
use crate::{
    Agent, Event, Outcome, Task, budget, changes,
    core::{Core, load_task},
    error::Result,
    lifecycle,
    scheduler::Run,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Began {
    Yes,
    /// The kill switch or its client's limit came first, so the task stays queued.
    NotYet,
}

/// `claimed` is a claim that is committed already.
pub(crate) async fn drive(run: &Run, claimed: Option<Claim>) -> Began {
    let claimed = match claimed {
        Some(claimed) => Ok(claimed),
        None => claim::take(run).await,
    };
    let done = match claimed {
        Ok(Claim::Launched(launch)) => work(run, *launch).await,
        Ok(Claim::NotYet) => return Began::NotYet,
        Ok(Claim::Gone) => Ok(()),
        Err(error) => Err(error),
    };
    if let Err(error) = done {
        tracing::error!(task = run.task, %error, "a task could not be carried through");
        let id = run.task.clone();
        let failed = run.core.write_retrying(move |core, tx| match load_task(tx, &id)? {
            task if task.node.as_deref() != tx.node() => Ok(()),
            // The ledger is back by now, and what is safe to repeat goes on.
            mut task
                if task.live && matches!(error, crate::Error::Ledger(hopgate_ledger::Error::Database(_))) =>
            {
                budget::close_turn(core, tx, &task)?;
                lifecycle::abandon(core, tx, &mut task)
            }
            mut task if task.live => {
                budget::close_turn(core, tx, &task)?;
                lifecycle::settle(core, tx, &mut task, Outcome::Error, error.to_string())
            }
            _ => Ok(()),
        });
        // If this fails too, the next start finds the task.
        let _ = failed.await;
    }
    Began::Yes
}

async fn work(run: &Run, mut launch: Launch) -> Result<()> {
    if launch.task.next.stage != Stage::Turn {
        return changes::finish(run).await;
    }
    let agent = &run.core.agent(&launch.task.worker)?;
    let (ending, last) = take_turns(run, agent, &mut launch).await?;
    let commits =
        changes::has_checkout(agent, &launch.thread) && !agent.read_only && !launch.task.terms.read_only;
    let (id, news) = (run.task.clone(), launch.news.clone());
    let concluded = run.core.write_retrying(move |core, tx| {
        last.store(core, tx, &id)?;
        let mut task = load_task(tx, &id)?;
        budget::close_turn(core, tx, &task)?;
        conclude(core, tx, &mut task, &ending, news.as_deref(), commits)?;
        Ok(task.live)
    });
    if concluded.await? { changes::finish(run).await } else { Ok(()) }
}

/// How a task's turns came out.
#[derive(Clone)]
enum Ended {
    Turn(Ending),
    OverBudget(String),
}

/// Runs the turn. It runs a second time only where the first did nothing or the operator has asked for it:
/// cold after a lost session, and resumed after a wait for the quota.
async fn take_turns(run: &Run, agent: &Agent, launch: &mut Launch) -> Result<(Ended, Records)> {
    let mut waited = false;
    loop {
        let (ended, mut last) = match run.core.exhausted.failure(&agent.name) {
            Some(failure) => (Ended::Turn(Ending::Failed(failure)), Records::default()),
            None => take_turn(run, agent, launch).await?,
        };
        let pause = match &ended {
            Ended::Turn(Ending::SessionGone) if launch.session.is_some() => None,
            Ended::Turn(Ending::Failed(failure)) if failure.kind == FailureKind::Quota => {
                run.core.exhausted.note(agent, failure);
                let Some(pause) = quota::pause(agent, failure).filter(|_| !waited) else {
                    return Ok((ended, last));
                };
                last.events.push(Event::Note(format!(
                    "{} Waiting {} s for it to return.",
                    failure.reason,
                    pause.as_secs()
                )));
                last.show_progress = true;
                Some(pause)
            }
            _ => return Ok((ended, last)),
        };
        let (id, news) = (run.task.clone(), launch.news.clone());
        let reloaded = run.core.write_retrying(move |core, tx| {
            last.store(core, tx, &id)?;
            let mut task = load_task(tx, &id)?;
            budget::close_turn(core, tx, &task)?;
            if pause.is_some() {
                count_turn(core, tx, &mut task)?;
                tx.update_task(&task)?;
            } else {
                tx.forget_session(&task.thread, &task.seat())?;
                announce(core, tx, &task, "The agent's session is gone, so it starts cold from the thread.")?;
            }
            Launch::load(tx, task, news.clone())
        });
        *launch = reloaded.await?;
        if let Some(pause) = pause {
            waited = true;
            launch.news =
                Some("Your last turn was cut short by a rate limit. Go on from where you stopped.".into());
            run.aside(None, run.cancel.run_until_cancelled(tokio::time::sleep(pause))).await;
        }
    }
}

async fn take_turn(run: &Run, agent: &Agent, launch: &Launch) -> Result<(Ended, Records)> {
    let prepared = match run.cancel.run_until_cancelled(Prepared::new(run, agent, launch)).await {
        Some(Ok(prepared)) if !run.cancel.is_cancelled() => prepared,
        Some(Err(failure)) => return Ok((Ended::Turn(Ending::Failed(failure)), Records::default())),
        _ => return Ok((Ended::Turn(Ending::Canceled), Records::default())),
    };
    let Prepared { turn, seen, scratch } = prepared;
    let stop = turn.cancel.clone();
    let host = Arc::new(TurnHost::new(run, &launch.task, stop.clone()));
    let events = agent.runner.run(turn, host);
    let (ended, mut last) = Recorder::new(run, agent, seen).record(events, &stop).await?;
    stop.cancel();
    if let Some(scratch) = scratch {
        last.events.extend(scratch.collect(&run.core).await);
    }
    Ok((ended, last))
}

/// A note that the thread keeps. A status comment shows only the latest note, and only until the task ends.
fn announce(core: &Core, tx: &mut Tx, task: &Task, note: &str) -> Result<()> {
    let note = core.masker.mask(note);
    core.forge.iter().try_for_each(|forge| forge.notice(tx, &task.thread, &note))?;
    tx.append(&task.id, Event::Note(note))?;
    Ok(())
}

fn conclude(
    core: &Core,
    tx: &mut Tx,
    task: &mut Task,
    ended: &Ended,
    news: Option<&str>,
    commits: bool,
) -> Result<()> {
    let ending = match ended {
        _ if task.canceling => return lifecycle::abandon(core, tx, task),
        Ended::OverBudget(why) => return lifecycle::settle(core, tx, task, Outcome::Budget, why.clone()),
        // A person's answer is still wanted, and the next turn takes it.
        _ if task.state.is_waiting() => return lifecycle::abandon(core, tx, task),
        Ended::Turn(ending) => ending,
    };
    match ending {
        Ending::Done if task.next.news.is_some() => lifecycle::requeue(core, tx, task, ""),
        Ending::Done if commits => {
            task.next.stage = Stage::Commit;
            Ok(tx.update_task(task)?)
        }
        Ending::Done => lifecycle::settle(core, tx, task, Outcome::Ok, String::new()),
        Ending::Question(question) => {
            task.live = false;
            lifecycle::wait(core, tx, task, Outcome::Question, question)
        }
        Ending::Canceled if core.stopping.is_cancelled() => lifecycle::abandon(core, tx, task),
        Ending::Canceled => {
            lifecycle::settle(core, tx, task, Outcome::Canceled, "The agent canceled the task.".into())
        }
        Ending::Failed(failure) => match quota::fallback(core, task, failure) {
            Some(fallback) => {
                let note =
                    format!("{} `{}` takes over from `{}`.", failure.reason, fallback.name, task.worker);
                announce(core, tx, task, &note)?;
                task.next.news = news.map(Into::into);
                task.worker.clone_from(&fallback.name);
                lifecycle::requeue(core, tx, task, &note)?;
                // Policy has allowed the task only for the agent that was asked.
                lifecycle::offer(core, tx, task)
            }
            None => lifecycle::fail(core, tx, task, failure),
        },
        _ => lifecycle::settle(
            core,
            tx,
            task,
            Outcome::Error,
            "The agent lost a session that it was not given; try again.".into(),
        ),
    }
}
