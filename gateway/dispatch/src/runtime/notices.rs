//! Carries the notices of each commit, this node's or another's, to whoever waits for them.

use std::{collections::HashSet, sync::Arc};

use hopgate_ledger::{NodeEvent, Notice, Notices, Tx};
use hopgate_tasks::{lifecycle, rows::load_task};
use tokio::sync::Notify;

use super::{approvals, outbox::Outbox, scheduler::Scheduler};
use crate::{store::Store, streams::Streams};

#[derive(Clone)]
pub(crate) struct Router {
    pub(crate) store: Store,
    pub(crate) streams: Streams,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) outbox: Arc<Outbox>,
    /// Wakes the timer that expires approvals.
    pub(crate) approval_added: Arc<Notify>,
}

impl Router {
    pub(crate) async fn route(self, mut notices: Notices) {
        while let Some(commit) = notices.recv().await {
            for notice in commit {
                match notice {
                    Notice::Event(task, update) => self.streams.publish(&task, update),
                    Notice::Queued(task) => self.scheduler.add(&task),
                    Notice::Cancel(task) => self.scheduler.cancel(&task),
                    Notice::Paused(paused) => self.scheduler.set_paused(paused),
                    Notice::Outbox(lane) => self.outbox.wake(lane),
                    Notice::Approval(id) => {
                        self.approval_added.notify_one();
                        self.store.shutdown().spawn(approvals::announce(self.store.clone(), id));
                    }
                    Notice::News(event) => self.handle(event),
                    _ => {}
                }
            }
            self.scheduler.launch_ready();
        }
    }

    /// Acts on what another node has done.
    pub(super) fn handle(&self, event: NodeEvent) {
        match event {
            NodeEvent::Events(task) if self.streams.refresh(&task) => {}
            NodeEvent::Events(task) => self.store.shutdown().spawn(self.streams.clone().unfollow(task)),
            NodeEvent::Queued(id) => self.store.shutdown().spawn(self.clone().queue(id)),
            NodeEvent::Cancel(task) => self.scheduler.cancel(&task),
            NodeEvent::Paused(paused) => self.scheduler.set_paused(paused),
            NodeEvent::Approval => self.approval_added.notify_one(),
            NodeEvent::Freed => self.scheduler.unblock(),
            NodeEvent::Gap | _ => {
                self.streams.refresh_all();
                self.approval_added.notify_one();
                self.store.shutdown().spawn(self.clone().catch_up());
            }
        }
    }

    async fn queue(self, id: String) {
        // Mostly the node that admitted it has launched it by now.
        if let Ok(task) = self.store.read(move |tx| load_task(tx, &id)).await
            && lifecycle::is_queued(&task)
        {
            self.scheduler.add(&task);
            self.scheduler.launch_ready();
        }
    }

    /// Finds what no notice brings: work that waited for a node, or whose notice was lost.
    pub(super) async fn catch_up(self) {
        let pending = |tx: &Tx| Ok((tx.paused()?, tx.open_tasks()?, tx.unheld_lanes()?));
        let version = self.scheduler.pause_version();
        let Ok((paused, open, lanes)) = self.store.read(pending).await else { return };
        self.scheduler.correct_paused(version, paused);
        let mut busy: HashSet<_> =
            open.iter().filter(|task| task.live).map(|task| (&task.thread, task.seat())).collect();
        for task in &open {
            if task.canceling {
                self.scheduler.cancel(&task.id);
            } else if lifecycle::is_queued(task) && busy.insert((&task.thread, task.seat())) {
                self.scheduler.add(task);
            }
        }
        lanes.into_iter().for_each(|lane| self.outbox.wake(lane));
        self.scheduler.launch_ready();
    }
}
