//! The one way in. Every task, from any door, a hop or a workflow, is made by [`admit`].
//!
//! It runs inside its caller's transaction, so the check for a repeat, the hop count, the task and its
//! outbox rows stand or fall together.

use std::time::SystemTime;

use hopgate_ledger::{
    Asked, AuditKind, Caller, Door, Event, NewTask, Outcome, Place, Stage, Steer, Task, Terms, Thread, Topic,
    Tx,
};

pub use crate::hop_counts::reset_hops;
use crate::{
    answers,
    audit::{self, AdmissionDetail, LONGEST_SAID},
    ending::end,
    error::{Error, Result},
    hop_counts::count_hop,
    hops::Asker,
    notes,
    observer::Change,
    offer::offer,
    push,
    request::{Checked, Request},
    rights,
    rows::{load_task, load_thread, millis},
    rules::{AgentRules, MirrorMode, Rules},
    settings::Skill,
    states, steering, text, threads, traces,
};

/// Who asks, and from where.
#[derive(Debug, Clone)]
pub struct Origin {
    /// Whose rights and budget apply: for a hop, the chain's first caller.
    pub caller: Caller,
    /// Who is shown as having asked.
    pub author: String,
    /// Whether the request counts as a hop, resets the count or does neither.
    pub asker: Asker,
    /// The thread that the task is for.
    pub target: Target,
    /// The task that asks.
    pub parent: Option<Task>,
    /// Names what asked, such as a comment. One source makes one task per agent, ever.
    pub source: Option<String>,
    /// What a workflow step is confined to.
    pub step: Terms,
    /// When a person wrote the request, on the ledger's clock. `None` is now. See [`reset_hops`].
    pub said_at: Option<i64>,
}

/// The thread that a task is for.
#[derive(Debug, Clone)]
pub enum Target {
    /// A thread in the ledger. Whoever names it has checked that the caller may use it.
    Stored(Thread),
    /// The place that a client asked for. Admission finds or makes its thread.
    Unstored(Place),
}

impl Origin {
    /// A client speaking for itself in a stored thread.
    pub fn client(caller: Caller, thread: Thread) -> Self {
        Self::new(caller, Target::Stored(thread))
    }

    /// A client speaking for itself at a door, which does not know the thread yet.
    pub fn at(caller: Caller, place: Place) -> Self {
        Self::new(caller, Target::Unstored(place))
    }

    /// An agent speaking during, or at the end of, its task.
    pub fn hop(parent: &Task, thread: Thread) -> Self {
        let first = Self::client(parent.terms.caller.clone(), thread);
        Self { author: parent.worker.clone(), asker: Asker::Agent, parent: Some(parent.clone()), ..first }
    }

    /// The thread, if it is stored.
    pub fn thread(&self) -> Option<&Thread> {
        match &self.target {
            Target::Stored(thread) => Some(thread),
            Target::Unstored(_) => None,
        }
    }

    fn new(caller: Caller, target: Target) -> Self {
        let (author, asker) = (caller.actor(), caller.kind.into());
        Self {
            caller,
            author,
            asker,
            target,
            parent: None,
            source: None,
            step: Terms::default(),
            said_at: None,
        }
    }
}

/// Returns the new task, the task that the request answers or steers, or for a repeat the first task.
///
/// A client that lacks a right gets an error. A mention or a hop has nobody to hand an error to, so it
/// gets a rejected task, which its thread shows.
pub fn admit(rules: &Rules, tx: &mut Tx, checked: Checked, mut origin: Origin) -> Result<Task> {
    let Checked { mut request, digest, notes: withheld, at } = checked;
    let agent = rules.agent(&request.agent)?;
    let skill = match rights::skill_for(&origin.caller, agent, request.skill.as_deref()) {
        Err(refusal) if is_from_client(&request) => return Err(refusal),
        skill => skill,
    };

    let window = millis(rules.limits.dedupe_window);
    let repeat = match (&origin.source, &request.message_id) {
        (Some(source), _) => Some((text::digest(["source", source, &agent.name.to_lowercase()]), 0)),
        (None, Some(_)) if window > 0 => {
            Some((text::digest([&origin.caller.id, &digest]), tx.now() - window))
        }
        (None, _) => None,
    };
    tx.read_ahead(|tx| {
        repeat.as_ref().map(|(key, since)| tx.repeat(key, *since)).transpose()?;
        if is_from_client(&request) && request.task.is_none() {
            tx.count_queued_of_client(&origin.caller.client, rules.limits.max_queued)?;
        }
        tx.paused()
    });
    if let Some((key, since)) = &repeat
        && let Some(first) = tx.repeat(key, *since)?
    {
        return load_task(tx, &first);
    }

    // Passing a chain's request on to a third gateway is a hop, or two gateways could pass it round for ever.
    if request.hop.is_some() && agent.is_remote {
        origin.asker = Asker::Agent;
    }
    let sender = request.task.as_ref().and_then(|_| request.traceparent.clone());
    let mut task = if let Some(id) = &request.task {
        let is_here = |task: &Task| origin.thread().is_some_and(|thread| thread.id == task.thread);
        let task = rights::visible_task(tx, &origin.caller, id)
            .or_else(|hidden| tx.task(id)?.filter(is_here).ok_or(hidden))?;
        push::subscribe(tx, &task, request.push.take())?;
        answer(rules, tx, task, request, &origin)?
    } else {
        create(rules, tx, agent, skill, request, &origin, at)?
    };
    traces::admitted(rules, tx, &task, at, sender.as_deref());
    if !task.state.is_settled() {
        withheld.iter().try_for_each(|note| notes::keep(rules, tx, &mut task, Topic::Input, note))?;
    }
    if let Some((key, _)) = repeat {
        tx.remember_request(&key, &task.id)?;
    }
    Ok(task)
}

/// Whether a client waits for the result, and so can be refused and try again.
fn is_from_client(request: &Request) -> bool {
    matches!(request.door, Door::A2a | Door::Mcp)
}

/// Stores a new task, and then rejects, holds or offers it. An error in `skill` is the reason to reject it.
fn create(
    rules: &Rules,
    tx: &mut Tx,
    agent: &AgentRules,
    skill: Result<Option<&Skill>>,
    mut request: Request,
    origin: &Origin,
    began: SystemTime,
) -> Result<Task> {
    if is_from_client(&request) || origin.thread().is_none() {
        require_room(rules, tx, &origin.caller)?;
    }
    let thread = match &origin.target {
        Target::Stored(thread) => thread,
        Target::Unstored(place) => &threads::resolve(tx, &origin.caller, &request, place.clone())?,
    };
    let mut task = Task::new(NewTask {
        id: tx.new_task_id(thread)?,
        thread: thread.id.clone(),
        agent: agent.name.clone(),
        author: origin.author.clone(),
        door: request.door,
        parent: origin.parent.as_ref(),
        terms: terms(&request, origin, thread, skill.as_ref().ok().copied().flatten()),
        at: tx.now(),
    });
    task.terms.span = traces::place(rules, &task, origin.parent.as_ref(), began).map(Box::new);
    let counted = count_hop(rules, tx, &task, origin.asker, request.hop.unwrap_or(0), origin.said_at)?;
    let receiver = request.push.take();
    request.steers = false;
    (task.hop, task.next.has_files) = (counted.hop, !request.files.is_empty());
    task.audit_seq = record(tx, &task, request, origin, origin.asker == Asker::Agent && !counted.held)?;
    tx.insert_task(&task)?;
    if task.terms.update {
        task.next.stage = Stage::Update;
    }
    if !task.terms.apply.is_empty() {
        task.next.stage = Stage::Apply;
    }
    if task.next.stage != Stage::Turn || task.next.has_files {
        tx.update_task(&task)?;
    }
    push::subscribe(tx, &task, receiver)?;
    states::notify(rules, tx, &task, Change::Admitted)?;
    match skill {
        Err(refusal) => end(rules, tx, &mut task, Outcome::Denied, refusal.to_string()).map(drop)?,
        Ok(_) if counted.held => states::hold(rules, tx, &mut task)?,
        Ok(_) => offer(rules, tx, &mut task)?,
    }
    Ok(task)
}

fn require_room(rules: &Rules, tx: &Tx, caller: &Caller) -> Result<()> {
    let most = rules.limits.max_queued;
    // This node's queue lacks what waits for another node or for its issue, and may have what another has launched.
    let queued = if rules.is_shared || rules.mirror == MirrorMode::Required {
        tx.count_queued_of_client(&caller.client, most)?
    } else {
        rules.queue.queued(&caller.client).into()
    };
    if queued >= u64::from(most) {
        return Err(Error::QueueFull(most));
    }
    Ok(())
}

/// How a new task is to run. It is at least as confined as its step, its parent, its thread and its skill.
fn terms(request: &Request, origin: &Origin, thread: &Thread, skill: Option<&Skill>) -> Terms {
    let parent = origin.parent.as_ref().map(|parent| &parent.terms);
    let mut terms = origin.step.clone();
    terms.caller = origin.caller.clone();
    (terms.model, terms.effort) = (request.model.clone(), request.effort.clone());
    terms.skill = skill.map(|skill| skill.name.clone()).or(terms.skill);
    terms.options.clone_from(&request.options);
    (terms.traceparent, terms.tracestate) = match parent.filter(|_| request.traceparent.is_none()) {
        Some(parent) => (parent.traceparent.clone(), parent.tracestate.clone()),
        None => (request.traceparent.clone(), request.tracestate.clone()),
    };
    // A trigger's task is shown where its event was.
    if let Some(parent) =
        origin.parent.as_ref().filter(|it| it.thread == thread.id && terms.trigger.is_none())
    {
        terms.shown_in.clone_from(&parent.terms.shown_in);
    }
    terms.keep_local |= parent.is_some_and(|parent| parent.keep_local);
    terms.read_only |=
        parent.is_some_and(|parent| parent.read_only) || skill.is_some_and(|skill| skill.read_only);
    terms.untrusted |= thread.untrusted || parent.is_some_and(|parent| parent.untrusted);
    terms
}

/// Puts a request into the task's log and the thread's audit, and returns its place in the audit.
fn record(tx: &mut Tx, task: &Task, request: Request, origin: &Origin, counted: bool) -> Result<u64> {
    let detail = AdmissionDetail {
        agent: task.agent.clone(),
        client: origin.caller.id.clone(),
        door: request.door.to_string(),
        hop: task.hop,
        parent: task.parent.clone(),
        request: text::digest([&request.text]),
        source: origin.source.clone(),
        counted,
        steers: request.steers.then(|| task.worker.clone()),
    };
    // A comment and a reply stand in the thread already.
    let spoken = !matches!(request.door, Door::Forge | Door::Reply | Door::Step);
    let said = spoken.then(|| format!("@{} {}", task.agent, text::cut(&request.text, LONGEST_SAID)));
    let mut asked = Asked::new(&origin.author, request.text)
        .with_files(request.files)
        .with_message_id(request.message_id)
        .with_message(request.message);
    asked.steers = request.steers;
    tx.append(&task.id, Event::Asked(asked))?;
    let entry = audit::entry(&task.thread, AuditKind::Admission, &origin.author, &detail)?;
    Ok(tx.audit(entry.about(&task.id).saying(said))?)
}

/// Continues a task that waits for this message, or else steers it.
fn answer(rules: &Rules, tx: &mut Tx, mut task: Task, mut request: Request, origin: &Origin) -> Result<Task> {
    let context = load_thread(tx, &task.thread)?.context;
    if request.context.as_ref().is_some_and(|named| *named != context) {
        return Err(Error::Invalid("that task belongs to another context; leave `contextId` out".into()));
    }
    if ![&task.agent, &task.worker].iter().any(|name| name.eq_ignore_ascii_case(&request.agent)) {
        return Err(Error::Invalid(format!(
            "that task belongs to the agent `{}`; send the message there",
            task.agent
        )));
    }
    match (task.outcome, &task.approval) {
        (Some(Outcome::Question), _) => request.steers = false,
        (Some(Outcome::Approval), _) if request.steers => return steer(rules, tx, task, request, origin),
        // The caller at that door is a model, whoever's token it holds.
        (Some(Outcome::Approval), _) if request.door == Door::Mcp => {
            return Err(Error::Forbidden("a person answers an approval, with `hopgate approvals`".into()));
        }
        (Some(Outcome::Approval), Some(approval)) => {
            answers::answer_as(rules, tx, &origin.caller, approval, answers::read_answer(&request.text)?)?;
            return load_task(tx, &task.id);
        }
        (Some(Outcome::HopCap), _) => {
            return Err(Error::WrongState(
                "the task is held at the hop cap; release it with `hopgate hops reset`".into(),
            ));
        }
        _ => return steer(rules, tx, task, request, origin),
    }
    // Questions and answers between two agents could go round for ever too.
    if count_hop(rules, tx, &task, origin.asker, request.hop.unwrap_or(0), origin.said_at)?.held {
        return Err(Error::Forbidden(
            "the thread is at its hop cap, so only a person can answer this question".into(),
        ));
    }
    task.next.has_files |= !request.files.is_empty();
    task.audit_seq = record(tx, &task, request, origin, origin.asker == Asker::Agent)?;
    states::resume(rules, tx, &mut task, format!("{} answers your question.", origin.author))?;
    Ok(task)
}

/// Stores a message for an open task's agent. If the task is past its turn, the message becomes the next task.
fn steer(rules: &Rules, tx: &mut Tx, named: Task, mut request: Request, origin: &Origin) -> Result<Task> {
    let id = named.id.clone();
    let mut task = steering::addressee(rules, tx, named)?;
    steering::require_rights(tx, &origin.caller, &task)?;
    if task.next.stage != Stage::Turn {
        return follow_up(rules, tx, task, request, origin);
    }
    steering::check(rules, tx, &task, &request, &origin.caller, &origin.author)?;
    if count_hop(rules, tx, &task, origin.asker, request.hop.unwrap_or(0), origin.said_at)?.held {
        return Err(Error::Forbidden(
            "the thread is at its hop cap, so only a person can steer this task".into(),
        ));
    }
    request.steers = true;
    task.next.has_files |= !request.files.is_empty();
    record(tx, &task, request, origin, origin.asker == Asker::Agent)?;
    task.next.steering.push(Steer::new(tx.last_event(&task.id)?));
    tx.update_task(&task)?;
    states::notify(rules, tx, &task, Change::Progress)?;
    load_task(tx, &id)
}

/// Makes a task of a message that came too late to steer `earlier`. It is no less confined.
fn follow_up(
    rules: &Rules,
    tx: &mut Tx,
    mut earlier: Task,
    request: Request,
    origin: &Origin,
) -> Result<Task> {
    let mut origin = Origin { target: Target::Stored(load_thread(tx, &earlier.thread)?), ..origin.clone() };
    origin.step.read_only |= earlier.terms.read_only;
    origin.step.keep_local |= earlier.terms.keep_local;
    origin.step.untrusted |= earlier.terms.untrusted;
    let agent = rules.agent(&earlier.worker)?;
    let skill = earlier.terms.skill.as_deref().filter(|skill| agent.skill(skill).is_some());
    let skill = rights::skill_for(&origin.caller, agent, skill)?;
    let task = create(rules, tx, agent, Ok(skill), request, &origin, SystemTime::now())?;
    let note =
        format!("A message from {} came after the turn, so it is the task {}.", origin.author, task.id);
    notes::keep(rules, tx, &mut earlier, Topic::Turn, &note)?;
    Ok(task)
}
