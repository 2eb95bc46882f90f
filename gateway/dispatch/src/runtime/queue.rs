//! Decides what runs next. Values in, values out: the scheduler does the launching.
//!
//! Tasks of one lane run one at a time, in order. Among the others, the client with the fewest running goes first.
//! A run that the forge keeps waiting is *stalled*, and holds no slot. While as many are stalled as there are slots,
//! the other tasks that need the forge stay queued, or a whole backlog would pile onto a forge that does not answer.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use hopgate_ledger::Task;
use hopgate_tasks::Wait;

/// A thread's id and a seat in it.
pub(crate) type Lane = (String, String);
/// One launch of a task.
pub(crate) type RunId = u64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) task: String,
    pub(crate) lane: Lane,
    client: String,
    max_concurrent: u32,
}

impl From<&Task> for Entry {
    fn from(task: &Task) -> Self {
        let caller = &task.terms.caller;
        let lane = (task.thread.clone(), task.seat());
        Self {
            task: task.id.clone(),
            lane,
            client: caller.client.clone(),
            max_concurrent: caller.max_concurrent,
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    Start(RunId, String),
    /// A run that released its slot has one again.
    Return(RunId),
}

/// Whether a run's task was taken up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Began {
    Yes,
    /// The kill switch or its client's limit came first, so the task stays queued.
    NotYet,
    /// It needs the forge, so it stays queued while [`Queue::is_forge_crowded`].
    AfterForge,
}

struct Run {
    entry: Entry,
    has_slot: bool,
    /// One item for each wait that is going on, with the lane that it needs if it is for a task.
    waits: Vec<Option<Lane>>,
}

#[derive(Default)]
struct Client {
    max_concurrent: u32,
    running: u32,
    queued: u32,
    expected: u32,
    served: u64,
    /// Whether what other nodes run has used up its limit.
    blocked: bool,
    returning: VecDeque<RunId>,
    /// The heads of lanes in which nothing runs.
    ready: VecDeque<Entry>,
    /// Those of them that wait for fewer runs to be stalled.
    after_forge: VecDeque<Entry>,
}

/// Which tasks may start.
#[derive(Clone, Copy)]
struct Openings {
    new: bool,
    on_forge: bool,
}

impl Client {
    fn may_run(&self, open: Openings) -> bool {
        let has_next = !self.ready.is_empty() || (open.on_forge && !self.after_forge.is_empty());
        (self.max_concurrent == 0 || self.running < self.max_concurrent)
            && (!self.returning.is_empty() || (has_next && open.new && !self.blocked))
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    pub(crate) paused: bool,
    /// How often `paused` has been set.
    pub(crate) pause_version: u64,
    /// Runs may take their slots again, and nothing starts.
    pub(crate) draining: bool,
    /// How many slots there are. A reload may set it below `running`.
    pub(crate) max_running: u32,
    running: u32,
    /// How many runs the forge keeps waiting.
    pub(super) stalled: u32,
    /// The client of each task that is admitted, and whose notice has not come yet.
    expected: HashMap<String, String>,
    /// The tasks that are ready or wait in a lane.
    waiting: HashSet<String>,
    clock: u64,
    clients: BTreeMap<String, Client>,
    /// A lane is here while it has a task ready or running, with those that wait behind that one.
    lanes: HashMap<Lane, VecDeque<Entry>>,
    runs: HashMap<RunId, Run>,
}

impl Queue {
    pub(crate) fn new(max_running: u32, paused: bool) -> Self {
        Self { paused, max_running, ..Self::default() }
    }

    pub(crate) fn set_paused(&mut self, paused: bool) {
        (self.paused, self.pause_version) = (paused, self.pause_version.wrapping_add(1));
        self.unblock();
    }

    /// What was set since `version` is newer than `paused`, and stays.
    pub(crate) fn correct_paused(&mut self, version: u64, paused: bool) {
        if version == self.pause_version { self.set_paused(paused) } else { self.unblock() }
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        if !self.waiting.insert(entry.task.clone()) {
            return;
        }
        let client = self.clients.entry(entry.client.clone()).or_default();
        client.max_concurrent = entry.max_concurrent;
        client.queued += 1;
        match self.lanes.get_mut(&entry.lane) {
            Some(behind) => behind.push_back(entry),
            None => {
                self.lanes.insert(entry.lane.clone(), VecDeque::new());
                client.ready.push_back(entry);
            }
        }
    }

    pub(crate) fn seat_of(&self, run: RunId) -> Option<String> {
        self.runs.get(&run).map(|run| run.entry.lane.1.clone())
    }

    /// Takes a task out if it still waits for the seat of an agent that has handed it over.
    pub(crate) fn leave_other_seat(&mut self, task: &Task) {
        let ready = self.clients.values().flat_map(|client| client.ready.iter().chain(&client.after_forge));
        let waiting = ready.chain(self.lanes.values().flatten()).find(|entry| entry.task == task.id);
        if waiting.is_some_and(|entry| entry.lane.1 != task.seat()) {
            self.remove(&task.id);
        }
    }

    /// Takes a canceled task out, if it waits here.
    pub(crate) fn remove(&mut self, task: &str) {
        if !self.waiting.remove(task) {
            return;
        }
        let take = |entries: &mut VecDeque<Entry>| {
            entries.remove(entries.iter().position(|entry| entry.task == task)?)
        };
        let ready = self
            .clients
            .values_mut()
            .find_map(|client| take(&mut client.ready).or_else(|| take(&mut client.after_forge)));
        if let Some(entry) = &ready {
            self.advance(&entry.lane);
        }
        if let Some(entry) = ready.or_else(|| self.lanes.values_mut().find_map(take)) {
            self.client(&entry.client).queued -= 1;
        }
    }

    /// Counts a task as queued until [`Queue::stop_expecting`].
    pub(crate) fn expect(&mut self, task: &str, client: &str) {
        if self.expected.insert(task.into(), client.into()).is_none() {
            self.client(client).expected += 1;
        }
    }

    pub(crate) fn stop_expecting(&mut self, task: &str) {
        if let Some(client) = self.expected.remove(task) {
            self.client(&client).expected -= 1;
        }
    }

    pub(crate) fn queued(&self, client: &str) -> u32 {
        self.clients.get(client).map_or(0, |client| client.queued + client.expected)
    }

    pub(crate) fn is_forge_crowded(&self) -> bool {
        self.stalled >= self.max_running
    }

    /// Why a task has no slot and gets none now, its lane aside.
    pub(crate) fn hold_up(&self, task: &Task) -> Option<Wait> {
        let run = self.runs.iter().filter(|(_, run)| run.entry.task == task.id).max_by_key(|(id, _)| **id);
        if run.map_or(task.live, |(id, _)| !self.is_returning(*id)) {
            return None;
        }
        let (caller, is_new) = (&task.terms.caller, run.is_none());
        let client = self.clients.get(&caller.client);
        let is_behind_forge = || client.is_some_and(|it| it.after_forge.iter().any(|it| it.task == task.id));
        if self.paused {
            Some(Wait::Pause)
        } else if self.draining && is_new {
            Some(Wait::Gateway)
        } else if caller.max_concurrent > 0 && client.is_some_and(|it| it.running >= caller.max_concurrent) {
            Some(Wait::ClientPlace)
        } else if self.running >= self.max_running {
            Some(Wait::Place)
        } else {
            (self.is_forge_crowded() && is_behind_forge()).then_some(Wait::Forge)
        }
    }

    fn openings(&self) -> Openings {
        Openings { new: !self.draining, on_forge: !self.is_forge_crowded() }
    }

    /// Starts a task that would be the next to, were it added now. Any other is not added.
    pub(crate) fn start_at_once(&mut self, entry: Entry) -> Option<RunId> {
        let another_may_run = || self.clients.values().any(|client| client.may_run(self.openings()));
        if self.paused
            || self.is_forge_crowded()
            || self.running >= self.max_running
            || self.queued(&entry.client) > 0
            || another_may_run()
        {
            return None;
        }
        let task = entry.task.clone();
        self.add(entry);
        let Some(Grant::Start(id, _)) = self.next() else {
            self.remove(&task);
            return None;
        };
        Some(id)
    }

    pub(crate) fn next(&mut self) -> Option<Grant> {
        if self.paused || self.running >= self.max_running {
            return None;
        }
        let open = self.openings();
        let ready = self.clients.values_mut().filter(|client| client.may_run(open));
        let client = ready.min_by_key(|client| (client.running, client.served))?;
        self.clock += 1;
        self.running += 1;
        (client.running, client.served) = (client.running + 1, self.clock);
        if let Some(id) = client.returning.pop_front() {
            self.runs.entry(id).and_modify(|run| run.has_slot = true);
            return Some(Grant::Return(id));
        }
        let earlier = open.on_forge.then(|| client.after_forge.pop_front()).flatten();
        let entry = earlier.or_else(|| client.ready.pop_front())?;
        client.queued -= 1;
        self.waiting.remove(&entry.task);
        let grant = Grant::Start(self.clock, entry.task.clone());
        self.runs.insert(self.clock, Run { entry, has_slot: true, waits: Vec::new() });
        Some(grant)
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.running == 0 && self.stalled == 0
    }

    /// Starts nothing more for a run's client until [`Queue::unblock`].
    pub(crate) fn block(&mut self, id: RunId) {
        if let Some(client) = self.runs.get(&id).and_then(|run| self.clients.get_mut(&run.entry.client)) {
            client.blocked = true;
        }
    }

    pub(crate) fn unblock(&mut self) {
        self.clients.values_mut().for_each(|client| client.blocked = false);
    }

    /// Ends a run. If it never began, its task is in line once more.
    pub(crate) fn finish(&mut self, id: RunId, began: Began) {
        self.vacate(id);
        let Some(Run { entry, .. }) = self.runs.remove(&id) else { return };
        if began != Began::Yes && self.waiting.insert(entry.task.clone()) {
            let client = self.client(&entry.client);
            client.queued += 1;
            if began == Began::AfterForge {
                client.after_forge.push_back(entry);
            } else {
                client.ready.push_front(entry);
            }
        } else {
            self.advance(&entry.lane);
        }
    }

    /// Gives up a run's slot while it waits. Returns false, and changes nothing, if the wait could never end.
    pub(crate) fn release_slot(&mut self, id: RunId, needs: Option<Lane>) -> bool {
        let Some(own) = self.runs.get(&id).map(|run| &run.entry.lane) else { return false };
        if needs.as_ref().is_some_and(|lane| self.leads_to(lane, own)) {
            return false;
        }
        self.vacate(id);
        self.runs.entry(id).and_modify(|run| run.waits.push(needs));
        true
    }

    /// Ends one wait. After the last, the run is in line for a slot.
    pub(crate) fn reclaim_slot(&mut self, id: RunId, needed: &Option<Lane>) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        if let Some(index) = run.waits.iter().position(|wait| wait == needed) {
            run.waits.swap_remove(index);
        }
        if run.waits.is_empty() {
            self.clients.entry(run.entry.client.clone()).or_default().returning.push_back(id);
        }
    }

    /// Whether a run has stopped waiting and has no slot yet.
    pub(crate) fn is_returning(&self, id: RunId) -> bool {
        self.runs.get(&id).is_some_and(|run| !run.has_slot && run.waits.is_empty())
    }

    /// Whether `from` is `to`, or waits for it through any number of others.
    fn leads_to(&self, from: &Lane, to: &Lane) -> bool {
        let (mut open, mut seen) = (vec![from], HashSet::new());
        while let Some(lane) = open.pop() {
            if lane == to {
                return true;
            }
            if seen.insert(lane) {
                let runs = self.runs.values().filter(|run| run.entry.lane == *lane);
                open.extend(runs.flat_map(|run| run.waits.iter().flatten()));
            }
        }
        false
    }

    fn vacate(&mut self, id: RunId) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        let client = self.clients.entry(run.entry.client.clone()).or_default();
        client.returning.retain(|other| *other != id);
        if std::mem::take(&mut run.has_slot) {
            client.running -= 1;
            self.running -= 1;
        }
    }

    fn advance(&mut self, lane: &Lane) {
        match self.lanes.get_mut(lane).and_then(VecDeque::pop_front) {
            Some(next) => self.clients.entry(next.client.clone()).or_default().ready.push_back(next),
            None => drop(self.lanes.remove(lane)),
        }
    }

    fn client(&mut self, name: &str) -> &mut Client {
        self.clients.entry(name.into()).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lane(seat: &str) -> Lane {
        ("thread".into(), seat.into())
    }

    fn queue(max_running: u32, tasks: &[(&str, &str, &str)]) -> Queue {
        let mut queue = Queue::new(max_running, false);
        for (task, client, seat) in tasks {
            let max_concurrent = u32::from(*client == "narrow");
            queue.add(Entry {
                task: (*task).into(),
                lane: lane(seat),
                client: (*client).into(),
                max_concurrent,
            });
        }
        queue
    }

    #[test]
    fn a_read_of_the_pause_that_a_notice_has_overtaken_is_dropped() {
        let mut queue = Queue::new(1, true);
        let before_the_resume = queue.pause_version;
        queue.set_paused(false);
        queue.correct_paused(before_the_resume, true);
        assert!(!queue.paused);
        queue.correct_paused(queue.pause_version, true);
        assert!(queue.paused);
    }

    fn start(queue: &mut Queue, expected: &str) -> RunId {
        match queue.next() {
            Some(Grant::Start(id, task)) if task == expected => id,
            other => panic!("expected {expected}, got {other:?}"),
        }
    }

    #[test]
    fn a_flood_from_one_client_does_not_starve_another() {
        let mut queue = queue(1, &[("a1", "a", "1"), ("a2", "a", "2"), ("a3", "a", "3"), ("b1", "b", "4")]);
        for task in ["a1", "b1", "a2", "a3"] {
            let run = start(&mut queue, task);
            assert_eq!(queue.next(), None);
            queue.finish(run, Began::Yes);
        }
        assert!(queue.lanes.is_empty() && queue.queued("a") == 0);
    }

    #[test]
    fn a_lane_runs_in_order_and_a_client_within_its_limit() {
        let mut queue =
            queue(8, &[("1", "a", "x"), ("2", "b", "x"), ("3", "narrow", "y"), ("4", "narrow", "z")]);
        let (first, third) = (start(&mut queue, "1"), start(&mut queue, "3"));
        assert_eq!(queue.next(), None);
        queue.finish(first, Began::Yes);
        start(&mut queue, "2");
        queue.finish(third, Began::Yes);
        start(&mut queue, "4");
    }

    #[test]
    fn a_canceled_task_makes_way_for_the_next_in_its_lane() {
        let mut queue = queue(8, &[("1", "a", "x"), ("2", "a", "x"), ("3", "a", "x")]);
        queue.remove("2");
        queue.remove("1");
        assert_eq!(queue.queued("a"), 1);
        start(&mut queue, "3");
    }

    #[test]
    fn a_waiting_run_lends_its_place_and_gets_it_back_first() {
        let mut queue = queue(1, &[("parent", "a", "x"), ("child", "a", "y"), ("later", "a", "z")]);
        let parent = start(&mut queue, "parent");
        assert!(queue.release_slot(parent, Some(lane("y"))));
        let child = start(&mut queue, "child");
        queue.reclaim_slot(parent, &Some(lane("y")));
        assert!(queue.next().is_none() && queue.is_returning(parent));
        queue.finish(child, Began::Yes);
        assert_eq!(queue.next(), Some(Grant::Return(parent)));
        assert_eq!(queue.next(), None);
    }

    #[test]
    fn a_lowered_limit_lets_runs_finish_and_starts_nothing_above_it() {
        let mut queue = queue(2, &[("1", "a", "x"), ("2", "a", "y"), ("3", "a", "z")]);
        let [first, second] = ["1", "2"].map(|task| start(&mut queue, task));
        queue.max_running = 1;
        queue.finish(first, Began::Yes);
        assert_eq!(queue.next(), None);
        queue.finish(second, Began::Yes);
        start(&mut queue, "3");
    }

    #[test]
    fn a_wait_that_closes_a_circle_is_refused() {
        let mut queue = queue(8, &[("1", "a", "x"), ("2", "a", "y"), ("3", "a", "z")]);
        let runs = ["1", "2", "3"].map(|task| start(&mut queue, task));
        assert!(!queue.release_slot(runs[0], Some(lane("x"))));
        assert!(queue.release_slot(runs[0], Some(lane("y"))) && queue.release_slot(runs[1], Some(lane("z"))));
        assert!(!queue.release_slot(runs[2], Some(lane("x"))));
    }

    #[test]
    fn tasks_for_a_crowded_forge_keep_their_order_and_let_others_pass() {
        let tasks = ["stalled", "second", "canceled", "third", "other"].map(|task| (task, "a", task));
        let mut queue = queue(1, &tasks);
        let stalled = start(&mut queue, "stalled");
        assert!(queue.release_slot(stalled, None));
        queue.stalled += 1;
        for task in ["second", "canceled", "third"] {
            let run = start(&mut queue, task);
            queue.finish(run, Began::AfterForge);
        }
        let other = start(&mut queue, "other");
        queue.finish(other, Began::Yes);
        queue.remove("canceled");
        assert_eq!((queue.next(), queue.queued("a"), queue.is_quiet()), (None, 2, false));

        queue.stalled -= 1;
        queue.finish(stalled, Began::Yes);
        for task in ["second", "third"] {
            let run = start(&mut queue, task);
            queue.finish(run, Began::Yes);
        }
        assert!(queue.lanes.is_empty() && queue.is_quiet());
    }
}
