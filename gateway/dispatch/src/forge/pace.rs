//! Shares out what a forge's rate limits leave for edits that only show progress.
//!
//! Invariant: every other write goes at once and is counted, so progress gets only what is left over.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use hopgate_forge_mirror::ForgeKind;

use crate::sync::lock;

/// How many writes may follow a quiet time at once.
const BURST: u32 = 20;
/// The longest of the forges' windows. What was written before that no longer counts.
const WINDOW: Duration = Duration::from_hours(1);

pub(crate) struct Pace {
    budget: Mutex<Budget>,
    /// Held by the first of those who wait. The others get it in their order.
    queue: tokio::sync::Mutex<()>,
    /// The tasks whose edit waits, or since when it has its turn.
    tasks: Mutex<HashMap<String, Option<Instant>>>,
}

/// What to do with an edit that shows progress.
pub(crate) enum Turn {
    Now,
    /// Drop it. An earlier one waits, and will show the same.
    Waiting,
    /// Drop it, and come again after [`Pace::wait`].
    Later,
}

struct Budget {
    spacing: Duration,
    /// When all writes so far would have been sent, had they been evenly spaced.
    caught_up: Instant,
}

impl Pace {
    /// `None` for a forge without limits.
    pub(super) fn of(kind: ForgeKind) -> Option<Self> {
        let budget = Mutex::new(Budget { spacing: spacing(kind)?, caught_up: Instant::now() });
        Some(Self { budget, queue: tokio::sync::Mutex::default(), tasks: Mutex::default() })
    }

    /// Counts a write that does not wait.
    pub(crate) fn count(&self) {
        lock(&self.budget).count(Instant::now());
    }

    pub(crate) fn ask(&self, task: &str) -> Turn {
        let mut tasks = lock(&self.tasks);
        // A turn stays unused if the task has ended, or another node has delivered its edit.
        tasks.retain(|_, given| given.is_none_or(|given| given.elapsed() < WINDOW));
        match tasks.get(task).copied() {
            Some(None) => return Turn::Waiting,
            Some(Some(_)) => drop(tasks.remove(task)),
            None if tasks.values().all(Option::is_some) && self.left().is_zero() => self.count(),
            None => {
                tasks.insert(task.to_owned(), None);
                return Turn::Later;
            }
        }
        Turn::Now
    }

    /// Waits for a task's turn, and says whether it was still `wanted` then.
    pub(crate) async fn wait(&self, task: &str, wanted: impl Future<Output = bool>) -> bool {
        let _first = self.queue.lock().await;
        while !self.left().is_zero() {
            tokio::time::sleep(self.left()).await;
        }
        if !wanted.await {
            lock(&self.tasks).remove(task);
            return false;
        }
        self.count();
        lock(&self.tasks).insert(task.to_owned(), Some(Instant::now()));
        true
    }

    fn left(&self) -> Duration {
        lock(&self.budget).left(Instant::now())
    }
}

/// 300 of GitHub's 500 an hour, and 30 of GitLab's 60 a minute.
fn spacing(kind: ForgeKind) -> Option<Duration> {
    match kind {
        ForgeKind::GitHub => Some(Duration::from_secs(12)),
        ForgeKind::GitLab => Some(Duration::from_secs(2)),
        ForgeKind::Gitea | ForgeKind::Forgejo | _ => None,
    }
}

impl Budget {
    fn count(&mut self, now: Instant) {
        self.caught_up = (self.caught_up.max(now) + self.spacing).min(now + WINDOW);
    }

    /// How long until there is room for one more.
    fn left(&self, now: Instant) -> Duration {
        self.caught_up.saturating_duration_since(now).saturating_sub(self.spacing * (BURST - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three hours in which 20 threads always have progress to show, and each ends a task every `minutes`, which
    /// takes three writes. Gives the writes of each second, and how many were progress.
    fn busy(kind: ForgeKind, minutes: u64) -> (Vec<usize>, usize) {
        let (start, mut progress) = (Instant::now(), 0);
        let mut budget = Budget { spacing: spacing(kind).unwrap(), caught_up: start };
        let second = |second: u64| {
            let now = start + Duration::from_secs(second);
            let mut writes = if second.is_multiple_of(minutes * 60 / 20) { 3 } else { 0 };
            (0..writes).for_each(|_| budget.count(now));
            while budget.left(now).is_zero() {
                budget.count(now);
                (writes, progress) = (writes + 1, progress + 1);
            }
            writes
        };
        ((0..3 * 3600).map(second).collect(), progress)
    }

    fn most(writes: &[usize], seconds: usize) -> usize {
        writes.windows(seconds).step_by(7).map(|window| window.iter().sum()).max().unwrap()
    }

    #[test]
    fn twenty_busy_threads_stay_inside_the_limits_and_leave_room_for_replies() {
        let (writes, progress) = busy(ForgeKind::GitHub, 30);
        assert!(most(&writes, 60) <= 30 && most(&writes, 3600) <= 325 && progress >= 3 * 180, "{progress}");
        // The replies alone take 450 an hour, and progress makes way.
        let (writes, progress) = busy(ForgeKind::GitHub, 8);
        assert!(most(&writes, 60) <= 80 && most(&writes, 3600) <= 500 && progress < 20, "{progress}");
        let (writes, progress) = busy(ForgeKind::GitLab, 5);
        assert!(most(&writes, 60) <= 55 && progress >= 3 * 60 * 18, "{progress}");
    }
}
