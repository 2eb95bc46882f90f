//! A ledger with a clock that the test sets, rules with two agents and a workflow, and an observer that records.

use std::sync::{Arc, Mutex};

use hopgate_ledger::{
    AuditKind, Caller, CallerKind, Event, InMemory, Notice, Outcome, Place, Scope, Spent, Task, Thread, Tx,
};

use crate::{
    admission::{Origin, admit},
    budget,
    error::Result,
    lifecycle,
    mask::Masker,
    observer::{Change, TaskObserver},
    policy::Policy,
    request::Request,
    rows::{load_task, load_thread},
    rules::{AgentRules, MirrorMode, QueueLength, Rules, SummonsReader},
    settings::{Limits, Skill},
};

/// Noon on some day, on the ledger's clock.
const START: i64 = 20_000 * budget::DAY + budget::DAY / 2;
pub(super) const SECRET: &str = "hunter-two";

pub(super) struct World {
    pub(super) rules: Rules,
    ledger: InMemory,
    recorder: Arc<Recorder>,
}

impl World {
    /// The agents are `a` and `b`, with the skills `review` (read-only) and `fix`, and the workflow `flow`.
    pub(super) fn new() -> Self {
        let agent = |name: &str| AgentRules {
            name: name.into(),
            skills: vec![Skill::new("review", "", true), Skill::new("fix", "", false)],
            may_summon: true,
            is_workflow: name == "flow",
            ..AgentRules::default()
        };
        let recorder = Arc::new(Recorder::default());
        let rules = Rules {
            limits: Limits::default(),
            agents: ["a", "b", "flow"].map(agent).into(),
            policy: Policy::built_in().unwrap(),
            masker: Masker::new(&[SECRET.into()]).unwrap(),
            mirror: MirrorMode::Off,
            home_forge: Default::default(),
            required_forges: Vec::new(),
            is_shared: false,
            observers: vec![recorder.clone()],
            summons: Arc::new(Mentions),
            queue: Arc::new(Queue(0)),
            triggers: Vec::new(),
            trigger_caller: crate::triggers::default_caller(),
            tracer: None,
        };
        let ledger = InMemory::new().unwrap();
        ledger.set_now(START);
        Self { rules, ledger, recorder }
    }

    pub(super) fn with_hop_cap(cap: u32) -> Self {
        let mut world = Self::new();
        world.rules.limits.hop_cap = cap;
        world
    }

    pub(super) fn with_policy(rego: &str) -> Self {
        let mut world = Self::new();
        world.rules.policy = Policy::new("test", &format!("package hopgate\n{rego}")).unwrap();
        world
    }

    pub(super) fn write<T>(&self, work: impl FnOnce(&Rules, &mut Tx) -> Result<T>) -> Result<T> {
        self.ledger.write(|tx| work(&self.rules, tx))
    }

    /// Moves the clock on, and returns the new time.
    pub(super) fn advance(&self, millis: i64) -> i64 {
        let now = self.write(|_, tx| Ok(tx.now())).unwrap() + millis;
        self.ledger.set_now(now);
        now
    }

    pub(super) fn admit(&self, request: Request, origin: Origin) -> Result<Task> {
        self.write(|rules, tx| admit(rules, tx, request.checked(&rules.masker)?, origin))
    }

    /// Sends a request as a door does, with no repository.
    pub(super) fn send(&self, caller: &Caller, request: Request) -> Result<Task> {
        self.admit(request, Origin::at(caller.clone(), Place::default()))
    }

    /// A person's request in a new thread.
    pub(super) fn ask(&self, agent: &str) -> Task {
        self.send(&person(), Request::new(agent, "go")).unwrap()
    }

    /// Changes the stored task in one transaction, and returns it as it is stored afterwards.
    pub(super) fn change(
        &self,
        task: &Task,
        work: impl FnOnce(&Rules, &mut Tx, &mut Task) -> Result<()>,
    ) -> Task {
        let mut task = self.task(task);
        self.write(|rules, tx| work(rules, tx, &mut task)).unwrap();
        self.task(&task)
    }

    /// Begins a task's turn.
    pub(super) fn launch(&self, task: &Task) -> Task {
        self.change(task, |rules, tx, task| {
            budget::book(rules, tx, task, &Spent::turn())?;
            lifecycle::launch(rules, tx, task)
        })
    }

    /// Takes a whole turn, and returns the open tasks that it has asked for.
    pub(super) fn end_turn(&self, task: &Task, reply: &str, outcome: Outcome) -> Vec<Task> {
        self.change(&self.launch(task), |rules, tx, task| {
            tx.append(&task.id, Event::Text(reply.into()))?;
            lifecycle::settle(rules, tx, task, outcome, String::new())
        });
        self.write(|_, tx| Ok(tx.open_children(&task.id)?)).unwrap()
    }

    /// Completes a task with a reply that summons one agent, and returns that hop.
    pub(super) fn hand_on(&self, task: &Task, agent: &str) -> Task {
        self.end_turn(task, &format!("@{agent} go on"), Outcome::Ok).remove(0)
    }

    /// Begins a task's turn, and has it ask its caller.
    pub(super) fn ask_back(&self, task: &Task) -> Task {
        self.change(&self.launch(task), |rules, tx, task| {
            lifecycle::wait(rules, tx, task, Outcome::Question, "Which one?")
        })
    }

    pub(super) fn task(&self, task: &Task) -> Task {
        self.write(|_, tx| load_task(tx, &task.id)).unwrap()
    }

    pub(super) fn thread(&self, task: &Task) -> Thread {
        self.write(|_, tx| load_thread(tx, &task.thread)).unwrap()
    }

    /// The details of the audit entries of one kind in a task's thread, as they are stored.
    pub(super) fn audited(&self, task: &Task, kind: AuditKind) -> Vec<String> {
        let entries = self.write(|_, tx| Ok(tx.audit_entries(&task.thread)?)).unwrap();
        entries.into_iter().filter(|entry| entry.is(kind)).map(|entry| entry.detail).collect()
    }

    /// What the observer was told of a task, without the [`Change::State`] before each change.
    pub(super) fn changes(&self, task: &Task) -> Vec<Change> {
        self.all_changes(task).into_iter().filter(|change| !matches!(change, Change::State { .. })).collect()
    }

    pub(super) fn all_changes(&self, task: &Task) -> Vec<Change> {
        self.recorder
            .0
            .lock()
            .unwrap()
            .iter()
            .filter(|(id, _)| *id == task.id)
            .map(|(_, change)| *change)
            .collect()
    }

    /// The ids of the tasks that were put before the scheduler since the last call.
    pub(super) fn queued(&self) -> Vec<String> {
        let id = |notice| if let Notice::Queued(task) = notice { Some(task.id) } else { None };
        self.ledger.notices().into_iter().filter_map(id).collect()
    }
}

pub(super) fn client(name: &str, kind: CallerKind) -> Caller {
    Caller::new(name, name, kind, vec![Scope::Read, Scope::Write, Scope::Execute])
}

/// A person with every scope.
pub(super) fn person() -> Caller {
    Caller::new(
        "dana",
        "dana",
        CallerKind::Person,
        vec![Scope::Read, Scope::Write, Scope::Execute, Scope::Admin],
    )
}

/// A message to a task that waits.
pub(super) fn answer_to(task: &Task, text: &str) -> Request {
    Request { task: Some(task.id.clone()), ..Request::new(&task.agent, text) }
}

#[derive(Default)]
struct Recorder(Mutex<Vec<(String, Change)>>);

impl TaskObserver for Recorder {
    fn changed(&self, _: &mut Tx, task: &Task, change: Change) -> Result<()> {
        self.0.lock().unwrap().push((task.id.clone(), change));
        Ok(())
    }
}

/// Reads each line that begins with `@agent` as a summons.
struct Mentions;

impl SummonsReader for Mentions {
    fn summonses(&self, reply: &str, _: &str) -> Vec<(String, String)> {
        let lines = reply.lines().filter_map(|line| line.strip_prefix('@')?.split_once(' '));
        lines.map(|(agent, text)| (agent.into(), text.into())).collect()
    }
}

/// A queue in which every client has this many tasks.
pub(super) struct Queue(pub(super) u32);

impl QueueLength for Queue {
    fn queued(&self, _: &str) -> u32 {
        self.0
    }
}
