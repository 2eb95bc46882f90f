//! Puts an action before the policy, and before a person where the policy asks.
//!
//! Invariant: an answer holds for exactly the action and detail that were shown, within one task.

use hopgate_ledger::{Answer, Approval, AuditKind, NewApproval, Outcome, Task, Tx};
use serde_json::json;

use crate::{
    audit::{GATEWAY, audit},
    error::Result,
    policy::{Decision, Proposal},
    rows::{load_thread, millis},
    rules::Rules,
    states, text,
};

/// Whether an action may go ahead.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gate {
    /// It may.
    Open,
    /// Refused, for this reason.
    Closed(String),
    /// The task now waits for a person. Ask the gate again afterwards.
    Waiting,
}

/// Decides a proposal by the policy and the task's earlier approvals, or makes the task wait for a new one.
pub fn gate(rules: &Rules, tx: &mut Tx, task: &mut Task, proposal: &Proposal) -> Result<Gate> {
    let (decision, reason) = match (
        rules.policy.decide_in(tx, &proposal.input(task, &load_thread(tx, &task.thread)?)),
        proposal.must_ask,
    ) {
        ((Decision::Allow, _), Some(reason)) => (Decision::Ask, reason.to_owned()),
        (decided, _) => decided,
    };
    let summary = rules.masker.mask(&proposal.summary);
    // An allowed task has its admission in the audit already.
    if (decision, proposal.action) != (Decision::Allow, Proposal::TASK) {
        let (what, decision) = (text::cut(&summary, 1000), decision.to_string());
        let detail =
            json!({ "action": proposal.action, "what": what, "decision": decision, "reason": reason });
        audit(tx, task, AuditKind::Decision, GATEWAY, &detail)?;
    }
    match decision {
        Decision::Allow => return Ok(Gate::Open),
        Decision::Deny => {
            return Ok(Gate::Closed(format!("Policy denies this {}. {reason}", proposal.action)));
        }
        Decision::Ask => {}
    }
    let mut detail = proposal.detail.clone();
    rules.masker.mask_json(&mut detail);
    let earlier = tx
        .task_approvals(&task.id)?
        .into_iter()
        .rfind(|earlier| earlier.action == proposal.action && earlier.detail == detail);
    match earlier.map(|earlier| (earlier.answer, earlier)) {
        Some((Some(Answer::Approved), _)) => return Ok(Gate::Open),
        Some((Some(Answer::Denied | Answer::Expired), refused)) => {
            return Ok(Gate::Closed(outcome_of(&refused)));
        }
        _ if task.state.is_waiting() && task.live => {
            return Ok(Gate::Closed(
                "This needs an approval, and the task waits for a person already.".into(),
            ));
        }
        _ => {}
    }
    let approval = Approval::new(NewApproval {
        id: uuid::Uuid::new_v4().simple().to_string().chars().take(12).collect(),
        task: task.id.clone(),
        thread: task.thread.clone(),
        action: proposal.action.into(),
        detail,
        summary,
        reason,
        created_at: tx.now(),
        expires_at: match millis(rules.limits.approval_timeout) {
            0 => i64::MAX,
            timeout => tx.now().saturating_add(timeout),
        },
    });
    ask_person(rules, tx, task, approval)?;
    Ok(Gate::Waiting)
}

fn ask_person(rules: &Rules, tx: &mut Tx, task: &mut Task, approval: Approval) -> Result<()> {
    tx.insert_approval(&approval)?;
    let Approval { id, summary, reason, .. } = approval;
    audit(tx, task, AuditKind::Approval, GATEWAY, &json!({ "id": id, "asks": text::cut(&summary, 1000) }))?;
    let note = format!(
        "Approval {id} is needed. {reason}\n\n{summary}\n\nA person can answer with `/hopgate approve {id}` or \
         `/hopgate deny {id}` in the thread, or with `hopgate approvals approve {id}`."
    );
    task.approval = Some(id);
    states::wait(rules, tx, task, Outcome::Approval, &note)
}

/// What became of an approval, as a sentence for the agent.
pub(crate) fn outcome_of(approval: &Approval) -> String {
    let (action, by) = (&approval.action, approval.answered_by.as_deref().unwrap_or(GATEWAY));
    match approval.answer {
        Some(Answer::Approved) => format!("{by} approved this {action}."),
        Some(Answer::Expired) => format!("Nobody approved this {action} in time; ask again."),
        Some(Answer::Denied | Answer::Withdrawn | _) | None => format!("{by} denied this {action}."),
    }
}
