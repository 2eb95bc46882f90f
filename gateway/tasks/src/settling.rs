//! Settles a task, and admits the hops that its reply summons.

use hopgate_ledger::{Door, Outcome, Stage, Task, Tx};

use crate::{
    admission::{Origin, admit},
    ending::end,
    error::Result,
    handover,
    replies::Summary,
    request::Request,
    rows::load_thread,
    rules::Rules,
    states::requeue,
    steering,
};

/// Ends a task for good. The summonses in a completed task's reply become hops in the same transaction.
pub fn settle(rules: &Rules, tx: &mut Tx, task: &mut Task, outcome: Outcome, note: String) -> Result<()> {
    let may_summon = outcome == Outcome::Ok && !Summary::summons_nobody(tx, task)?;
    let seq = end(rules, tx, task, outcome, note)?;
    if may_summon { summon(rules, tx, task, seq) } else { Ok(()) }
}

fn summon(rules: &Rules, tx: &mut Tx, task: &Task, through: u64) -> Result<()> {
    if task.door == Door::Step || !rules.agent(&task.worker).is_ok_and(|agent| agent.may_summon) {
        return Ok(());
    }
    // What an earlier worker began to say is not this one's to answer for.
    let reply = tx.reply(&task.id, task.taken_over_at(), through)?;
    for (agent, text) in rules.summons.summonses(&reply, &task.worker) {
        let request = Request { door: Door::Reply, ..Request::new(agent, text) };
        // The reply is stored whatever becomes of a summons in it.
        let Ok(request) = request.checked(&rules.masker) else { continue };
        admit(rules, tx, request, Origin::hop(task, load_thread(tx, &task.thread)?))?;
    }
    Ok(())
}

/// Deals with a task whose run was cut short by its node's end.
pub fn abandon(rules: &Rules, tx: &mut Tx, task: &mut Task) -> Result<()> {
    // Files that are not committed yet are on one node's disk, where no other node could take them up.
    let is_stranded = task.next.stage == Stage::Commit && rules.is_shared;
    if task.canceling {
        settle(rules, tx, task, Outcome::Canceled, String::new())
    } else if let Some(handoff) = task.next.handoff.take() {
        handover::switch(rules, tx, task, handoff)
    } else if task.state.is_waiting() {
        task.live = false;
        Ok(tx.update_task(task)?)
    } else if task.next.stage == Stage::Turn && task.has_unsent_steering() {
        // Whoever steered it has asked for it to go on.
        steering::end_paragraph(tx, task)?;
        requeue(rules, tx, task, "")
    } else if (task.next.stage != Stage::Turn && !is_stranded)
        || rules.is_workflow(&task.worker)
        || give_up_fix(task, "The gateway stopped.")
    {
        requeue(rules, tx, task, "")
    } else {
        let note = "The gateway stopped during this turn. Its session and files are kept: ask the agent to go on, or \
                    run it again with `/hopgate retry` or `hopgate tasks retry`.";
        settle(rules, tx, task, Outcome::Interrupted, note.into())
    }
}

/// Lets a task whose turn was to fix a failed check go on with the commit that it has, which would else stay
/// unpushed. False for any other task. The caller stores it.
pub fn give_up_fix(task: &mut Task, why: &str) -> bool {
    let next = &mut task.next;
    if next.stage != Stage::Turn || next.sent_back.is_empty() {
        return false;
    }
    (next.stage, next.gave_up_fix, next.news) = (Stage::Check, true, None);
    let why = why.trim_end_matches(['.', ' ']);
    next.report =
        format!("{} The turn that was to fix the check did not finish: {why}.", next.report).trim().into();
    true
}
