//! Records the answer to an approval, whether a person gave it or time ran out, and continues the task.

use hopgate_ledger::{Answer, Approval, AuditKind, Caller, CallerKind, Event, Scope, Tx};
use serde_json::json;

use crate::{
    audit::{GATEWAY, audit},
    error::{Error, Result},
    gate::outcome_of,
    names,
    offer::offer,
    policy::Proposal,
    rights::require,
    rows::{load_task, not_found},
    rules::Rules,
    states, text,
};

/// Records an answer and continues the task. The caller has checked that `by` may answer.
pub fn answer(rules: &Rules, tx: &mut Tx, id: &str, answer: Answer, by: &str) -> Result<Approval> {
    let mut approval = tx.approval(&id.trim().to_lowercase())?.ok_or_else(|| not_found("approval", id))?;
    match approval.answer {
        Some(given) if given == answer => return Ok(approval),
        Some(given) => return Err(Error::WrongState(format!("approval {} is already {given}", approval.id))),
        None if answer != Answer::Expired && approval.expires_at <= tx.now() => {
            return Err(Error::WrongState(format!(
                "approval {} has expired; ask the agent again",
                approval.id
            )));
        }
        None => {}
    }
    tx.answer_approval(&approval.id, answer, by)?;
    (approval.answer, approval.answered_by) = (Some(answer), Some(by.into()));
    let mut task = load_task(tx, &approval.task)?;
    audit(tx, &task, AuditKind::Approval, by, &json!({ "id": approval.id, "answer": answer }))?;
    if answer == Answer::Approved {
        tx.append(&task.id, Event::Note(format!("{by} approved.")))?;
    }
    if approval.action == Proposal::TASK {
        offer(rules, tx, &mut task)?;
    } else {
        let resume_prompt = format!(
            "{}\n{}Go on from where you stopped.",
            outcome_of(&approval),
            text::quote(&approval.summary)
        );
        states::resume(rules, tx, &mut task, resume_prompt)?;
    }
    Ok(approval)
}

/// Like [`answer`], for a client. It must be a person with the scope `agent:admin`.
pub fn answer_as(rules: &Rules, tx: &mut Tx, caller: &Caller, id: &str, said: Answer) -> Result<Approval> {
    require(caller, Scope::Admin)?;
    if caller.kind != CallerKind::Person {
        return Err(Error::Forbidden(
            "only a person answers an approval; use a client with `kind = \"person\"`".into(),
        ));
    }
    let approval = names::approval(tx, id, |_| Ok(true))?.ok_or_else(|| not_found("approval", id))?;
    let by = caller.actor();
    // The thread would otherwise not show which person answered from the dashboard.
    if caller.name.is_some() && approval.answer.is_none() {
        let notice = format!("Approval {} was {said} by `{}`.", approval.id, by.replace('`', "'"));
        let task = load_task(tx, &approval.task)?;
        rules.notice(tx, task.shown_in(), &notice)?;
    }
    answer(rules, tx, &approval.id, said, &by)
}

/// Reads a message to a task that waits for an approval.
pub(crate) fn read_answer(message: &str) -> Result<Answer> {
    let message = message.to_lowercase();
    let words: Vec<_> = message.split_whitespace().skip_while(|word| *word == "/hopgate").collect();
    let is_id = |word: &str| word.len() == 12 && word.chars().all(|c| c.is_ascii_hexdigit());
    let word = match words[..] {
        [word] => word,
        [word, id] if is_id(id) => word,
        _ => "",
    };
    match word.trim_end_matches(['.', '!']) {
        "approve" | "approved" | "yes" => Ok(Answer::Approved),
        "deny" | "denied" | "no" => Ok(Answer::Denied),
        _ => {
            Err(Error::Invalid("the task waits for an approval; answer with just `approve` or `deny`".into()))
        }
    }
}

/// Expires the approvals whose time has come. Returns how many milliseconds the next one has left.
pub fn expire_due(rules: &Rules, tx: &mut Tx) -> Result<Option<i64>> {
    // Ending one task can withdraw the approvals of others, so the list is read anew each time.
    while let Some(first) = tx.open_approvals()?.first() {
        if first.expires_at > tx.now() {
            return Ok(Some(first.expires_at - tx.now()));
        }
        // The list is not locked, so somebody may have answered since.
        if tx.approval(&first.id)?.is_some_and(|approval| approval.answer.is_none()) {
            answer(rules, tx, &first.id, Answer::Expired, GATEWAY)?;
        }
    }
    Ok(None)
}
