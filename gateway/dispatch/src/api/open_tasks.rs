//! Sorts the open tasks into the dashboard's lists, and counts what the kill switch would cancel.

use std::collections::{HashMap, HashSet};

use hopgate_ledger::{Door, OpenTask, State};

use super::views::Counts;

/// Each open task, in one list.
#[derive(Default)]
pub(super) struct Sorted<'a> {
    pub(super) waiting: Vec<&'a OpenTask>,
    pub(super) running: Vec<&'a OpenTask>,
    pub(super) queued: Vec<&'a OpenTask>,
}

impl<'a> Sorted<'a> {
    pub(super) fn new(open: &'a [OpenTask]) -> Self {
        // A workflow repeats the question of one of its steps, which makes it no second question.
        let asking = open.iter().filter(|task| task.door == Door::Step && task.state == State::InputRequired);
        let repeating: HashSet<_> = asking.filter_map(|step| step.parent.as_deref()).collect();
        let mut sorted = Self::default();
        for task in open {
            let list = if task.state.is_waiting() && !repeating.contains(task.id.as_str()) {
                &mut sorted.waiting
            } else if task.live {
                &mut sorted.running
            } else {
                &mut sorted.queued
            };
            list.push(task);
        }
        sorted
    }

    /// The tasks whose turn has begun, and all that these have asked for, which a cancel takes along.
    pub(super) fn cancelable(&self) -> Counts {
        let mut children = HashMap::<_, Vec<_>>::new();
        let (mut reached, mut due) = (HashSet::new(), Vec::new());
        for task in [&self.waiting, &self.running, &self.queued].into_iter().flatten() {
            if task.live {
                due.push(task.id.as_str());
            } else if let Some(parent) = &task.parent {
                children.entry(parent.as_str()).or_default().push(task.id.as_str());
            }
        }
        while let Some(id) = due.pop() {
            reached.insert(id);
            due.extend(children.remove(id).unwrap_or_default());
        }
        let count =
            |list: &[&OpenTask]| list.iter().filter(|task| reached.contains(task.id.as_str())).count();
        Counts { waiting: count(&self.waiting), running: count(&self.running), queued: count(&self.queued) }
    }
}
