//! The one way in. Every task, from any door, a hop or a workflow, is made by [`admit`].
//!
//! It runs inside its caller's transaction, so the check for a repeat, the hop count, the task and its
//! outbox rows stand or fall together.

use hopgate_ledger::{AuditEntry, AuditKind, Stage, Terms, Tx};
use serde_json::json;

use crate::{
    Asked, Caller, Door, Error, Event, Outcome, Request, Task, Thread, approvals,
    core::{Core, load_task, load_thread, millis, new_id},
    error::Result,
    forge::{self, Change},
    hops::{self, Asker, Counted, Counts},
    lifecycle, push,
    request::Checked,
    rights, text, threads,
};

/// Who asks, and from where.
pub(crate) struct Origin {
    /// Whose rights and budget apply: for a hop, the chain's first caller.
    pub(crate) caller: Caller,
    /// Who is shown as having asked.
    pub(crate) author: String,
    pub(crate) asker: Asker,
    /// The stored thread, or with an empty id the [`threads::place`] that a client asked for.
    pub(crate) thread: Thread,
    pub(crate) parent: Option<Task>,
    /// Names what asked, such as a comment. One source makes one task per agent, ever.
    pub(crate) source: Option<String>,
    /// What a workflow step is confined to.
    pub(crate) step: Terms,
}

impl Origin {
    /// A client speaking for itself.
    pub(crate) fn client(caller: Caller, thread: Thread) -> Self {
        let (author, asker) = (caller.id.clone(), caller.kind.into());
        Self { caller, author, asker, thread, parent: None, source: None, step: Terms::default() }
    }

    /// An agent speaking during, or at the end of, its task.
    pub(crate) fn hop(parent: &Task, thread: Thread) -> Self {
        let first = Self::client(parent.terms.caller.clone(), thread);
        Self { author: parent.worker.clone(), asker: Asker::Agent, parent: Some(parent.clone()), ..first }
    }
}

/// Returns the new task, the task that the request answers, or for a repeat the first task.
///
/// A client that lacks a right gets an error. A mention or a hop has nobody to hand an error to, so it
/// gets a rejected task, which its thread shows.
pub(crate) fn admit(core: &Core, tx: &mut Tx, checked: Checked, mut origin: Origin) -> Result<Task> {
    let Checked { mut request, digest } = checked;
    let agent = &core.agent(&request.agent)?;
    let skill = match rights::skill_for(&origin.caller, agent, request.skill.as_deref()) {
        Err(refusal) if matches!(request.door, Door::A2a | Door::Mcp) => return Err(refusal),
        skill => skill,
    };

    let window = millis(core.limits.dedupe_window);
    let repeat = match (&origin.source, &request.message_id) {
        (Some(source), _) => Some((text::digest(["source", source, &agent.name.to_lowercase()]), 0)),
        (None, Some(_)) if window > 0 => {
            Some((text::digest([&origin.caller.id, &digest]), tx.now() - window))
        }
        (None, _) => None,
    };
    if let Some((key, since)) = &repeat
        && let Some(first) = tx.repeat(key, *since)?
    {
        return load_task(tx, &first);
    }

    // Passing a chain's request on to a third gateway is a hop, or two gateways could pass it round for ever.
    if request.hop.is_some() && agent.runner.needs().remote {
        origin.asker = Asker::Agent;
    }
    let push = request.push.take();
    let task = if let Some(id) = request.task.clone() {
        let task = rights::visible_task(tx, &origin.caller, &id)
            .or_else(|hidden| tx.task(&id)?.filter(|task| task.thread == origin.thread.id).ok_or(hidden))?;
        push::subscribe(tx, &task, push)?;
        answer(core, tx, task, request, &origin)?
    } else {
        if origin.thread.id.is_empty() {
            require_room(core, tx, &origin.caller)?;
            origin.thread = threads::resolve(tx, &origin.caller, &request, origin.thread)?;
        }
        let mut task = draft(tx, &agent.name, &request, &origin);
        if let Ok(Some(skill)) = skill {
            task.terms.skill = Some(skill.name.clone());
            task.terms.read_only |= skill.read_only;
        }
        let counted = count_hop(core, tx, &task, origin.asker, request.hop.unwrap_or(0))?;
        task.hop = counted.hop;
        task.audit_seq = record(tx, &task, request, &origin)?;
        tx.insert_task(&task)?;
        if task.terms.update {
            task.next.stage = Stage::Update;
            tx.update_task(&task)?;
        }
        push::subscribe(tx, &task, push)?;
        lifecycle::mirror(core, tx, &task, Change::Admitted)?;
        match skill {
            Err(refusal) => lifecycle::settle(core, tx, &mut task, Outcome::Denied, refusal.to_string())?,
            Ok(_) if counted.held => lifecycle::hold(core, tx, &mut task)?,
            Ok(_) => lifecycle::offer(core, tx, &mut task)?,
        }
        task
    };
    if let Some((key, _)) = repeat {
        tx.remember_request(&key, &task.id)?;
    }
    Ok(task)
}

fn require_room(core: &Core, tx: &Tx, caller: &Caller) -> Result<()> {
    let most = core.limits.max_queued;
    // This node's queue leaves out what waits for another node or for its issue.
    let is_partial = core.node.is_shared() || forge::requires_mirror(core);
    if core.scheduler.queued(&caller.client) >= most
        || (is_partial && tx.count_queued(&caller.id, most)? >= most.into())
    {
        return Err(Error::QueueFull(most));
    }
    Ok(())
}

fn draft(tx: &Tx, agent: &str, request: &Request, origin: &Origin) -> Task {
    let parent = origin.parent.as_ref();
    let mut task = Task::default();
    task.id = new_id();
    task.thread.clone_from(&origin.thread.id);
    (task.agent, task.worker) = (agent.into(), agent.into());
    task.author.clone_from(&origin.author);
    task.door = request.door;
    task.chain = parent.map_or(&task.id, |parent| &parent.chain).clone();
    task.parent = parent.map(|parent| parent.id.clone());
    (task.created_at, task.updated_at) = (tx.now(), tx.now());
    task.terms = origin.step.clone();
    task.terms.caller = origin.caller.clone();
    (task.terms.model, task.terms.effort) = (request.model.clone(), request.effort.clone());
    task.terms.options.clone_from(&request.options);
    task.terms.traceparent = request.traceparent.clone().or_else(|| parent?.terms.traceparent.clone());
    task.terms.keep_local |= parent.is_some_and(|parent| parent.terms.keep_local);
    task.terms.read_only |= parent.is_some_and(|parent| parent.terms.read_only);
    task.terms.untrusted |= origin.thread.untrusted || parent.is_some_and(|parent| parent.terms.untrusted);
    task
}

/// Counts one request for a task against its thread and its chain.
pub(crate) fn count_hop(
    core: &Core,
    tx: &mut Tx,
    task: &Task,
    asker: Asker,
    claimed: u32,
) -> Result<Counted> {
    let before = Counts { thread: load_thread(tx, &task.thread)?.hops, chain: tx.chain_hops(&task.chain)? };
    let counted = hops::count(asker, before, claimed, core.limits.hop_cap);
    if counted.counts.thread != before.thread {
        tx.set_thread_hops(&task.thread, counted.counts.thread)?;
    }
    if counted.counts.chain != before.chain {
        tx.set_chain_hops(&task.chain, counted.counts.chain)?;
    }
    Ok(counted)
}

/// Puts a request into the task's log and the thread's audit, and returns its place in the audit.
fn record(tx: &mut Tx, task: &Task, request: Request, origin: &Origin) -> Result<u64> {
    let detail = json!({
        "agent": task.agent, "client": origin.caller.id, "door": request.door.to_string(), "hop": task.hop,
        "parent": task.parent, "request": text::digest([&request.text]), "source": origin.source,
    });
    // A comment and a reply stand in the thread already.
    let spoken = !matches!(request.door, Door::Forge | Door::Reply | Door::Step);
    let said =
        spoken.then(|| format!("@{} {}", task.agent, text::cut(&request.text, lifecycle::LONGEST_SAID)));
    let mut asked = Asked::default();
    asked.author.clone_from(&origin.author);
    (asked.text, asked.files) = (request.text, request.files);
    (asked.message_id, asked.message) = (request.message_id, request.message);
    tx.append(&task.id, Event::Asked(asked))?;
    let entry = AuditEntry::new(&task.thread, AuditKind::Admission, &origin.author, &detail);
    Ok(tx.audit(entry.about(&task.id).saying(said))?)
}

/// Continues a task that waits for this message.
fn answer(core: &Core, tx: &mut Tx, mut task: Task, request: Request, origin: &Origin) -> Result<Task> {
    let context = load_thread(tx, &task.thread)?.context;
    if request.context.as_ref().is_some_and(|named| *named != context) {
        return Err(Error::Invalid("that task belongs to another context; leave `contextId` out".into()));
    }
    if !task.agent.eq_ignore_ascii_case(&request.agent) {
        return Err(Error::Invalid(format!(
            "that task belongs to the agent `{}`; send the message there",
            task.agent
        )));
    }
    match (task.outcome, &task.approval) {
        (Some(Outcome::Question), _) => {}
        // The caller at that door is a model, whoever's token it holds.
        (Some(Outcome::Approval), _) if request.door == Door::Mcp => {
            return Err(Error::Forbidden("a person answers an approval, with `hopgate approvals`".into()));
        }
        (Some(Outcome::Approval), Some(approval)) => {
            approvals::answer_as(core, tx, &origin.caller, approval, approvals::read_answer(&request.text)?)?;
            return load_task(tx, &task.id);
        }
        (Some(Outcome::HopCap), _) => {
            return Err(Error::WrongState(
                "the task is held at the hop cap; release it with `hopgate hops reset`".into(),
            ));
        }
        _ => {
            let state = task.state;
            let message = format!(
                "the task is {state} and asks nothing; send a new message with its `contextId` alone"
            );
            return Err(Error::WrongState(message));
        }
    }
    // Questions and answers between two agents could go round for ever too.
    if count_hop(core, tx, &task, origin.asker, request.hop.unwrap_or(0))?.held {
        return Err(Error::Forbidden(
            "the thread is at its hop cap, so only a person can answer this question".into(),
        ));
    }
    task.audit_seq = record(tx, &task, request, origin)?;
    lifecycle::resume(core, tx, &mut task, format!("{} answers your question.", origin.author))?;
    Ok(task)
}
