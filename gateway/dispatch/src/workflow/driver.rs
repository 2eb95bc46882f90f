//! A launched workflow run: its transactions, and the wait for its steps.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, future::join_all, stream::select_all};
use hopgate_ledger::{Event, Outcome, Task, Thread, ToolState, Tx};
use hopgate_tasks::{
    Error, Result, control,
    lifecycle::GATEWAY,
    rows::{load_task, load_thread},
    text,
};
use tokio_util::sync::CancellationToken;

use super::{
    advance::{Advance, Advanced},
    journal::Journal,
    open::open,
    record::{Record, Step},
    service::Workflows,
    stranded,
};
use crate::{live_turn::LiveTurn, runtime::Run, settings::Workflow, snapshot};

pub(super) struct Driver {
    pub(super) services: Arc<Workflows>,
    pub(super) run: Run,
    pub(super) workflow: Arc<Workflow>,
    /// Fires when the turn is over.
    pub(super) over: CancellationToken,
    /// The task and the record as the last transaction left them.
    pub(super) task: Task,
    pub(super) record: Record,
    pub(super) journal: Journal,
    /// For the task and each step, the last event that the last transaction saw.
    seen: HashMap<String, u64>,
    /// For each step, the last event that is in the live log.
    logged: HashMap<String, u64>,
}

impl Driver {
    /// Also says whether the task was left by a gateway that lived only for it.
    pub(super) async fn launch(
        services: Arc<Workflows>,
        run: Run,
        workflow: Arc<Workflow>,
        over: CancellationToken,
    ) -> Result<(Self, bool)> {
        let (id, shared) = (run.task.clone(), Arc::clone(&workflow));
        let load = move |tx: &mut Tx| load_task(tx, &id);
        let launched = services.store.write_unless_dropped(load, move |rules, tx, task| {
            let id = task.id.clone();
            let (advance, is_left_over) = match tx.workflow_run::<Record>(&id)? {
                None => (open(rules, tx, task, &shared)?, false),
                Some(record) => {
                    let is_unasked = record.halt.is_none() && tx.requests(&id)?.len() <= record.processed;
                    let is_left_over = record.options.foreground && is_unasked;
                    (Advance::new(rules, tx, task, record), is_left_over)
                }
            };
            let mut advanced = advance.store()?;
            // A crash may have come between a commit and its files.
            advanced.entries.files = snapshot::artifacts(tx, &id)?;
            Ok((advanced, is_left_over))
        });
        let (Advanced { task, record, entries, seen }, is_left_over) = launched.await?;
        let (journal, seen) = (Journal::of(&services.changes.data_dir, &record), HashMap::from_iter(seen));
        journal.write(&entries).await;
        Ok((
            Self { services, run, workflow, over, task, record, journal, logged: seen.clone(), seen },
            is_left_over,
        ))
    }

    /// One transaction on the run.
    pub(super) async fn advance(
        &mut self,
        work: impl Fn(&mut Advance) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let id = self.task.id.clone();
        let load = move |tx: &mut Tx| load_task(tx, &id);
        let advanced = self.services.store.write_unless_dropped(load, move |rules, tx, task| {
            let record = Record::load(tx, &task.id)?;
            let mut advance = Advance::new(rules, tx, task, record);
            work(&mut advance)?;
            advance.store()
        });
        let Advanced { task, record, entries, seen } = advanced.await?;
        (self.task, self.seen) = (task, HashMap::from_iter(seen));
        let before = std::mem::replace(&mut self.record, record).steps;
        for ended in before.iter().filter(|step| !self.seen.contains_key(&step.task)) {
            let after = self.logged.remove(&ended.task).unwrap_or(0);
            self.log_rest(ended, after).await?;
        }
        self.journal.write(&entries).await;
        Ok(())
    }

    /// Puts the last events of a step that has ended into the live log.
    async fn log_rest(&self, step: &Step, after: u64) -> Result<()> {
        if self.record.review_loop().is_some() {
            let id = step.task.clone();
            let rest =
                self.services.store.read_retrying(move |tx| Ok(tx.events(&id, after, u32::MAX)?)).await?;
            self.journal
                .append(&rest.iter().map(|update| logged_as(&update.event)).collect::<String>())
                .await;
        }
        Ok(())
    }

    /// The turn, to ask the policy in its name.
    pub(super) fn live_turn(&self) -> LiveTurn {
        let Workflows { store, streams, .. } = &*self.services;
        LiveTurn::new(store.clone(), streams.clone(), &self.run, &self.task, self.over.clone())
    }

    pub(super) async fn thread(&self) -> Result<Thread> {
        let id = self.task.thread.clone();
        self.services.store.read_retrying(move |tx| load_thread(tx, &id)).await
    }

    /// Waits, without a slot in the scheduler, until a step or the task itself changes its state.
    pub(super) async fn await_change(&mut self) -> Result<()> {
        let (run, steps, woken) = (self.run.clone(), self.record.steps.clone(), CancellationToken::new());
        let store = self.services.store.clone();
        let waits = steps.iter().map(async |step| {
            if run.without_slot(Some(step.lane.clone()), woken.cancelled()).await.is_none() {
                // The step has asked this workflow for something, and each would wait for the other.
                let id = step.task.clone();
                let _ = store.write(move |rules, tx| control::cancel(rules, tx, &id, GATEWAY)).await;
            }
        });
        // A loop has one step at a time.
        let needs_node =
            steps.first().filter(|_| store.ledger().is_shared() && self.record.review_loop().is_some());
        let watch = async {
            let _wakes = woken.drop_guard_ref();
            let Some(step) = needs_node else { return self.watch().await };
            tokio::select! {
                changed = self.watch() => changed,
                never = stranded::fail_in_time(&store, step) => match never {},
            }
        };
        futures::join!(join_all(waits), watch).1
    }

    async fn watch(&mut self) -> Result<()> {
        let follow = |(id, seen): (&String, &u64)| {
            let (id, is_step) = (id.clone(), *id != self.task.id);
            let from = if is_step { self.logged.get(&id).copied().unwrap_or(0) } else { *seen };
            self.services.streams.follow(&id, from).map(move |update| (id.clone(), update))
        };
        let mut updates = select_all(self.seen.iter().map(follow));
        while let Some((id, update)) = updates.next().await {
            if let Some(step) = self.record.steps.iter().find(|step| step.task == id) {
                let (line, name) = (logged_as(&update.event), &step.name);
                self.logged.insert(id.clone(), update.seq);
                self.journal.append(&line).await;
                let note = match &update.event {
                    Event::Status(status) if status.outcome == Some(Outcome::Approval) => {
                        Some(status.note.as_str())
                    }
                    Event::Text(_) => None,
                    Event::Asked(_)
                    | Event::Status(_)
                    | Event::Tool(_)
                    | Event::Note(_)
                    | Event::Refused(_)
                    | Event::Artifact(_)
                    | _ => Some(line.trim()).filter(|line| self.record.options.verbose && !line.is_empty()),
                };
                if let Some(note) = note.map(|note| Event::Note(format!("`{name}`: {note}"))) {
                    let own = self.task.id.clone();
                    self.services.store.write(move |_, tx| Ok(tx.append(&own, note)?)).await?;
                }
            }
            if matches!(update.event, Event::Status(_))
                && self.seen.get(&id).is_some_and(|seen| update.seq > *seen)
            {
                return Ok(());
            }
        }
        Err(Error::Unavailable("its steps cannot be read from the ledger".into()))
    }
}

/// How a step's event reads in the live log.
fn logged_as(event: &Event) -> String {
    match event {
        Event::Text(text) => text.clone(),
        Event::Tool(call) if call.state == ToolState::Started => {
            format!("\n· {}: {}\n", call.name, text::line(&call.input, 500))
        }
        Event::Tool(call) if call.state == ToolState::Failed => {
            format!("\n· {} failed: {}\n", call.name, text::line(&call.output, 500))
        }
        Event::Note(note) => format!("\n· {note}\n"),
        Event::Refused(what) => format!("\n· refused: {what}\n"),
        Event::Asked(_) | Event::Status(_) | Event::Tool(_) | Event::Artifact(_) | _ => String::new(),
    }
}
