//! Puts an action before the policy, and before a person where the policy asks.
//!
//! An answer holds for exactly the action and detail that were shown, within one task.

use std::{process::Stdio, sync::Arc, time::Duration};

use hopgate_ledger::{AuditKind, Tx};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::{
    Answer, Approval, Caller, CallerKind, Dispatcher, Error, Outcome, Scope, Task,
    core::{Core, load_task, load_thread, millis, not_found},
    error::Result,
    lifecycle::{self, GATEWAY},
    policy::{Decision, Proposal},
    rights::require,
    text,
};

const NOTIFIER_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) enum Gate {
    Open,
    /// Refused, for this reason.
    Closed(String),
    /// The task now waits for a person. Ask the gate again afterwards.
    Waiting,
}

pub(crate) fn gate(core: &Core, tx: &mut Tx, task: &mut Task, proposal: &Proposal) -> Result<Gate> {
    let (decision, reason) =
        match (core.policy.decide(&proposal.input(task, &load_thread(tx, &task.thread)?)), proposal.must_ask)
        {
            ((Decision::Allow, _), Some(reason)) => (Decision::Ask, reason.to_owned()),
            (decided, _) => decided,
        };
    let summary = core.masker.mask(&proposal.summary);
    // An allowed task has its admission in the audit already.
    if (decision, proposal.action) != (Decision::Allow, Proposal::TASK) {
        let (what, decision) = (text::cut(&summary, 1000), decision.to_string());
        let detail =
            json!({ "action": proposal.action, "what": what, "decision": decision, "reason": reason });
        lifecycle::audit(tx, task, AuditKind::Decision, GATEWAY, &detail)?;
    }
    match decision {
        Decision::Allow => return Ok(Gate::Open),
        Decision::Deny => {
            return Ok(Gate::Closed(format!("Policy denies this {}. {reason}", proposal.action)));
        }
        Decision::Ask => {}
    }
    let mut detail = proposal.detail.clone();
    core.masker.mask_json(&mut detail);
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
    let mut approval = Approval::default();
    approval.id = uuid::Uuid::new_v4().simple().to_string().chars().take(12).collect();
    (approval.task, approval.thread) = (task.id.clone(), task.thread.clone());
    (approval.action, approval.detail) = (proposal.action.into(), detail);
    (approval.summary, approval.reason) = (summary, reason);
    (approval.created_at, approval.expires_at) = (
        tx.now(),
        match millis(core.limits.approval_timeout) {
            0 => i64::MAX,
            timeout => tx.now().saturating_add(timeout),
        },
    );
    tx.insert_approval(&approval)?;
    let Approval { id, summary, reason, .. } = approval;
    lifecycle::audit(
        tx,
        task,
        AuditKind::Approval,
        GATEWAY,
        &json!({ "id": id, "asks": text::cut(&summary, 1000) }),
    )?;
    let note = format!(
        "Approval {id} is needed. {reason}\n\n{summary}\n\nA person can answer with `/hopgate approve {id}` or \
         `/hopgate deny {id}` in the thread, or with `hopgate approvals approve {id}`."
    );
    task.approval = Some(id);
    lifecycle::wait(core, tx, task, Outcome::Approval, &note)?;
    Ok(Gate::Waiting)
}

fn outcome_of(approval: &Approval) -> String {
    let (action, by) = (&approval.action, approval.answered_by.as_deref().unwrap_or(GATEWAY));
    match approval.answer {
        Some(Answer::Approved) => format!("{by} approved this {action}."),
        Some(Answer::Expired) => format!("Nobody approved this {action} in time; ask again."),
        _ => format!("{by} denied this {action}."),
    }
}

/// Records an answer that is known to be a person's, or the clock's, and continues the task.
pub(crate) fn answer(core: &Core, tx: &mut Tx, id: &str, answer: Answer, by: &str) -> Result<Approval> {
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
    lifecycle::audit(tx, &task, AuditKind::Approval, by, &json!({ "id": approval.id, "answer": answer }))?;
    if answer == Answer::Approved {
        tx.append(&task.id, crate::Event::Note(format!("{by} approved.")))?;
    }
    if approval.action == Proposal::TASK {
        lifecycle::offer(core, tx, &mut task)?;
    } else {
        let news = format!(
            "{}\n{}Go on from where you stopped.",
            outcome_of(&approval),
            text::quote(&approval.summary)
        );
        lifecycle::resume(core, tx, &mut task, news)?;
    }
    Ok(approval)
}

pub(crate) fn answer_as(
    core: &Core,
    tx: &mut Tx,
    caller: &Caller,
    id: &str,
    said: Answer,
) -> Result<Approval> {
    require(caller, Scope::Admin)?;
    if caller.kind != CallerKind::Person {
        return Err(Error::Forbidden(
            "only a person answers an approval; use a client with `kind = \"person\"`".into(),
        ));
    }
    answer(core, tx, id, said, &caller.id)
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

/// Closes the approval of a task that is ending.
pub(crate) fn withdraw(tx: &mut Tx, task: &Task) -> Result<()> {
    match task.approval.as_deref().map(|id| tx.approval(id)).transpose()?.flatten() {
        Some(open) if open.answer.is_none() => {
            Ok(tx.answer_approval(&open.id, Answer::Withdrawn, GATEWAY)?)
        }
        _ => Ok(()),
    }
}

impl Dispatcher {
    /// The approvals that wait.
    pub async fn approvals(&self, caller: &Caller) -> Result<Vec<Approval>> {
        require(caller, Scope::Admin)?;
        self.core.read(|tx| Ok(tx.open_approvals()?)).await
    }

    /// Answers an approval. Only a `person` client can.
    pub async fn answer_approval(&self, caller: &Caller, id: &str, approve: bool) -> Result<Approval> {
        let (caller, id) = (caller.clone(), id.to_owned());
        let said = if approve { Answer::Approved } else { Answer::Denied };
        self.core.write(move |core, tx| answer_as(core, tx, &caller, &id, said)).await
    }
}

/// Expires each approval when its time comes.
pub(crate) async fn expire(core: Arc<Core>) {
    loop {
        let first = core.write_retrying(|core, tx| {
            while let Some(first) = tx.open_approvals()?.first() {
                if first.expires_at > tx.now() {
                    return Ok(Some(first.expires_at - tx.now()));
                }
                answer(core, tx, &first.id, Answer::Expired, GATEWAY)?;
            }
            Ok(None)
        });
        let news = core.new_approval.notified();
        match first.await {
            Ok(Some(left)) => {
                drop(tokio::time::timeout(Duration::from_millis(left.unsigned_abs()), news).await)
            }
            _ => news.await,
        }
    }
}

/// Tells the timer, and the operator's notifier, of a new approval.
pub(crate) fn announce(core: &Arc<Core>, id: String) {
    core.new_approval.notify_one();
    let shared = Arc::clone(core);
    core.spawn(async move {
        let Ok(Some(approval)) = shared.read(move |tx| Ok(tx.approval(&id)?)).await else { return };
        match tokio::time::timeout(NOTIFIER_TIMEOUT, notify(&shared.approval_notifier, &approval)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "the approval notifier failed"),
            Err(_) => tracing::warn!("the approval notifier took too long and was ended"),
        }
    });
}

async fn notify(command: &[String], approval: &Approval) -> std::io::Result<()> {
    let Some((program, arguments)) = command.split_first() else { return Ok(()) };
    let mut child = tokio::process::Command::new(program)
        .args(arguments)
        .env("HOPGATE_APPROVAL", &approval.id)
        .env("HOPGATE_SUMMARY", text::line(&approval.summary, 1000))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A notifier that needs only the variables never reads this.
        let _ = input.write_all(format!("{}\n", json!(approval)).as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }
}
