//! Decides what becomes of a task when its turn has ended.

use hopgate_launchers::Ending;
use hopgate_ledger::{Handoff, Outcome, Stage, Task, Tx};
use hopgate_tasks::{Result, Rules, handover, lifecycle, steering, text};

use super::{quota, recorder::Ended, service::Turns};
use crate::failure;

const LONGEST_LOGGED: usize = 300;

/// `commits` is whether the turn may have changed a checkout. A fallback is given the same `resume_prompt`.
pub(super) fn conclude(
    turns: &Turns,
    rules: &Rules,
    tx: &mut Tx,
    task: &mut Task,
    ended: &Ended,
    resume_prompt: Option<&str>,
    commits: bool,
) -> Result<()> {
    let ending = match ended {
        _ if task.canceling => return lifecycle::abandon(rules, tx, task),
        _ if task.next.handoff.is_some() => {
            task.next.news = task.next.news.take().or(resume_prompt.map(Into::into));
            return lifecycle::abandon(rules, tx, task);
        }
        Ended::OverBudget(why) if lifecycle::give_up_fix(task, why) => return Ok(tx.update_task(task)?),
        Ended::OverBudget(why) => return lifecycle::settle(rules, tx, task, Outcome::Budget, why.clone()),
        // A person's answer is still wanted, and the next turn takes it.
        _ if task.state.is_waiting() => return lifecycle::abandon(rules, tx, task),
        Ended::WaitInterrupted => {
            task.next.news = resume_prompt.map(Into::into);
            return lifecycle::requeue(rules, tx, task, "");
        }
        Ended::Turn(ending) => ending,
    };
    match ending {
        Ending::Done | Ending::Canceled if task.has_unsent_steering() => {
            if *ending == Ending::Canceled && task.next.news.is_none() {
                task.next.news = resume_prompt.map(Into::into);
            }
            steering::end_paragraph(tx, task)?;
            lifecycle::requeue(rules, tx, task, "")
        }
        Ending::Done if task.next.news.is_some() => lifecycle::requeue(rules, tx, task, ""),
        Ending::Done if commits || task.next.kept.is_some() => {
            task.next.stage = Stage::Commit;
            Ok(tx.update_task(task)?)
        }
        // The commit of the agent before is on the branch, and must not stay there unchecked and unpushed.
        Ending::Done
            if lifecycle::give_up_fix(task, "The agent that took over cannot edit the repository") =>
        {
            Ok(tx.update_task(task)?)
        }
        Ending::Done => lifecycle::settle(rules, tx, task, Outcome::Ok, String::new()),
        Ending::Question(question) => {
            task.live = false;
            lifecycle::wait(rules, tx, task, Outcome::Question, question)
        }
        Ending::Canceled if turns.store.shutdown().stopping.is_cancelled() => {
            lifecycle::abandon(rules, tx, task)
        }
        Ending::Canceled => {
            lifecycle::settle(rules, tx, task, Outcome::Canceled, "The agent canceled the task.".into())
        }
        Ending::Failed(failure) => match quota::fallback(&turns.store.config(), task, failure) {
            Some(fallback) => {
                let reason = failure.reason.trim_end_matches(['.', ' ']);
                let handoff = Handoff::new(fallback.name.clone(), None, format!("{reason}."));
                let reason = text::line(&rules.masker.mask(reason), LONGEST_LOGGED);
                tracing::info!(task = task.id, agent = task.worker, reason, "a fallback takes over");
                task.next.news = resume_prompt.map(Into::into);
                handover::switch(rules, tx, task, handoff)
            }
            None if lifecycle::give_up_fix(task, &rules.masker.mask(&failure.reason)) => {
                Ok(tx.update_task(task)?)
            }
            None => failure::settle(rules, tx, task, failure),
        },
        Ending::SessionGone | _ => lifecycle::settle(
            rules,
            tx,
            task,
            Outcome::Error,
            "The agent lost a session that it was not given; try again.".into(),
        ),
    }
}
