//! A task as one viewer's dashboard shows it, with what that viewer may do with it.
//!
//! Each action is offered by the checks that would carry it out, so the page has no rules of its own.

use std::collections::HashMap;

use hopgate_ledger::{Caller, CallerKind, Next, Outcome, Scope, State, Task, Thread, Tx};
use hopgate_tasks::{
    Result, Rules, Wait, lifecycle, rights,
    rows::{load_task, load_thread},
    text,
};
use serde_json::Value;

use super::{
    admin::require_operator,
    views::{Action, TaskLine, Unpushed},
};
use crate::{changes::WITHHELD, snapshot::pull_of};

const LONGEST_TITLE: usize = 200;
pub(super) const LONGEST_NOTE: usize = 2000;

/// Makes the lines of one view.
pub(super) struct Lines<'a, 't> {
    tx: &'a Tx<'t>,
    rules: &'a Rules,
    viewer: &'a Caller,
    /// By thread: an entry's number, and the task and detail of each push after it.
    pushes: HashMap<String, (u64, Vec<(String, Value)>)>,
}

impl<'a, 't> Lines<'a, 't> {
    pub(super) fn new(tx: &'a Tx<'t>, rules: &'a Rules, viewer: &'a Caller) -> Self {
        Self { tx, rules, viewer, pushes: HashMap::new() }
    }

    pub(super) fn load(&mut self, id: &str) -> Result<TaskLine> {
        self.of(&load_task(self.tx, id)?)
    }

    /// An approval comes whole: a person must see all that they approve.
    pub(super) fn of(&mut self, task: &Task) -> Result<TaskLine> {
        let tx = self.tx;
        let approval = task.approval.as_deref().map(|id| tx.approval(id)).transpose()?.flatten();
        let thread = load_thread(tx, &task.thread)?;
        let wait = lifecycle::waits_for(self.rules, tx, task)?.filter(|_| !task.state.is_waiting());
        Ok(TaskLine {
            id: task.id.clone(),
            agent: task.agent.clone(),
            worker: task.worker.clone(),
            author: task.author.clone(),
            door: task.door.to_string(),
            parent: task.parent.clone(),
            hop: task.hop,
            // Between two of its turns a task is `working`, though it waits in the queue.
            state: if lifecycle::is_queued(task) { State::Submitted } else { task.state },
            outcome: task.outcome,
            canceling: task.canceling,
            note: text::cut(&task.note, LONGEST_NOTE),
            spent: task.spent,
            by_agent: if task.next.earlier.is_empty() { Vec::new() } else { task.by_agent() },
            created_at: task.created_at,
            updated_at: task.updated_at,
            title: tx.short_request(&task.id)?.map(|request| text::line(&request, LONGEST_TITLE)),
            approval: approval.filter(|approval| approval.answer.is_none()),
            answer_skill: self.answer_skill(task).map(Into::into),
            actions: self.actions(task, &thread),
            unpushed: self.unpushed(task)?,
            wait: wait.map(|wait| text::cut(&Wait::message(Some(wait), task), LONGEST_NOTE)),
            pull: pull_of(tx, task, &thread)?,
            context: thread.context,
        })
    }

    /// A client that is limited to skills has to name one, even in an answer.
    fn answer_skill<'k>(&self, task: &'k Task) -> Option<&'k str> {
        self.viewer.skills.as_ref().and(task.terms.skill.as_deref())
    }

    fn actions(&self, task: &Task, thread: &Thread) -> Vec<Action> {
        let viewer = self.viewer;
        let has = |scope| rights::require(viewer, scope).is_ok();
        let may_ask = |skill| {
            self.rules.agent(&task.agent).and_then(|agent| rights::skill_for(viewer, agent, skill)).is_ok()
        };
        let may_add = has(Scope::Execute) && rights::require_thread(viewer, thread).is_ok();
        let is_at_work = task.state == State::Working
            && !task.canceling
            && self.rules.agent(&task.worker).is_ok_and(|agent| !agent.is_workflow);
        let waits_for = |outcome| task.outcome == Some(outcome);
        Action::those([
            (Action::Send, may_add),
            (Action::Retry, task.state.is_settled() && may_add && may_ask(task.terms.skill.as_deref())),
            (Action::Cancel, !task.state.is_settled() && has(Scope::Write)),
            (
                Action::Answer,
                waits_for(Outcome::Question) && has(Scope::Execute) && may_ask(self.answer_skill(task)),
            ),
            (
                Action::Decide,
                waits_for(Outcome::Approval) && has(Scope::Admin) && viewer.kind == CallerKind::Person,
            ),
            (Action::Steer, is_at_work && may_add && may_ask(self.answer_skill(task))),
            (Action::Continue, waits_for(Outcome::HopCap) && require_operator(viewer).is_ok()),
        ])
    }

    /// A push can outlast its task, so only the audit is sure to know how it came out.
    fn unpushed(&mut self, task: &Task) -> Result<Option<Unpushed>> {
        if task.state != State::Completed || (task.next.report.is_empty() && task.next.push.is_none()) {
            return Ok(None);
        }
        let (after, pushes) = self.pushes.entry(task.thread.clone()).or_insert((u64::MAX, Vec::new()));
        if *after > task.audit_seq {
            (*after, *pushes) = (task.audit_seq, self.tx.pushes_after(&task.thread, task.audit_seq)?);
        }
        let latest = pushes.iter().rfind(|(id, _)| *id == task.id);
        Ok(unpushed(&task.next, latest.map(|(_, detail)| detail), |error| self.rules.masker.mask(error)))
    }
}

/// Judges a completed task by the audit's detail of its `latest` push.
fn unpushed(next: &Next, latest: Option<&Value>, mask: impl Fn(&str) -> String) -> Option<Unpushed> {
    let has_outlasted = next.push.is_some();
    match latest.map(|detail| detail.get("error").and_then(Value::as_str)) {
        Some(Some(error)) => {
            Some(Unpushed::Refused { reason: has_outlasted.then(|| text::cut(&mask(error), LONGEST_NOTE)) })
        }
        None if has_outlasted => Some(Unpushed::Pending),
        // That push was never tried, so the audit lacks it.
        None if next.report.contains(WITHHELD) => Some(Unpushed::Refused { reason: None }),
        Some(None) | None => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_push_that_outlasts_its_task_is_pending_until_the_audit_has_its_result() {
        let judge =
            |next: &Next, latest: Option<Value>| json!(unpushed(next, latest.as_ref(), str::to_uppercase));
        let mut next = Next::default();
        assert_eq!(judge(&next, None), Value::Null);
        next.report = WITHHELD.into();
        assert_eq!(judge(&next, None), json!({ "state": "refused", "reason": null }));
        (next.report, next.push) = (String::new(), Some(json!({})));
        assert_eq!(judge(&next, None), json!({ "state": "pending" }));
        assert_eq!(
            judge(&next, Some(json!({ "error": "no" }))),
            json!({ "state": "refused", "reason": "NO" })
        );
        assert_eq!(judge(&next, Some(json!({ "error": null }))), Value::Null);
    }
}
