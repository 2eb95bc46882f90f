//! A workflow's turn: wait for the steps, carry out the effects, and end where the state machine halts.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, future::join_all, stream::select_all};
use hopgate_launchers::{Ending, Failure, FailureKind};
use tokio_util::sync::CancellationToken;

use super::{
    Workflow,
    advance::{Advance, Advanced},
    journal::{Journal, LIVE_LOG},
    open::open,
    record::{Halt, Record, Step},
    review,
};
use crate::{
    Error, Event, Outcome, Task, ToolState, control,
    core::{load_task, load_thread},
    error::Result,
    lifecycle::GATEWAY,
    scheduler::Run,
    streams, text,
};

pub(super) struct Driver {
    pub(super) run: Run,
    pub(super) workflow: Arc<Workflow>,
    /// Fires when the turn is over.
    pub(super) over: CancellationToken,
    /// The task and the record as the last transaction left them.
    pub(super) task: Task,
    pub(super) record: Record,
    journal: Journal,
    /// For the task and each step, the last event that the last transaction saw.
    seen: HashMap<String, u64>,
    /// For each step, the last event that is in the live log.
    logged: HashMap<String, u64>,
}

pub(super) async fn drive(run: Run, workflow: Arc<Workflow>, over: &CancellationToken) -> Ending {
    let driven = async {
        let (mut driver, is_left_over) = Driver::launch(run, workflow, over.clone()).await?;
        if is_left_over { driver.wind_down().await } else { driver.go_on().await }
    };
    driven.await.unwrap_or_else(|error| failed(format!("The workflow cannot go on: {error}."), String::new()))
}

fn failed(reason: String, remedy: String) -> Ending {
    Ending::Failed(Failure::new(FailureKind::Error, reason, remedy))
}

impl Driver {
    /// Also says whether the task was left by a gateway that lived only for it.
    async fn launch(run: Run, workflow: Arc<Workflow>, over: CancellationToken) -> Result<(Self, bool)> {
        let (id, shared) = (run.task.clone(), Arc::clone(&workflow));
        let launched = run.core.write_retrying(move |core, tx| {
            let task = load_task(tx, &id)?;
            let (advance, is_left_over) = match tx.workflow_run::<Record>(&id)? {
                None => (open(core, tx, task, &shared)?, false),
                Some(record) => {
                    let is_unasked = record.halt.is_none() && tx.requests(&id)?.len() <= record.heard;
                    let is_left_over = record.options.foreground && is_unasked;
                    (Advance::new(core, tx, task, record), is_left_over)
                }
            };
            let mut advanced = advance.store()?;
            // A crash may have come between a commit and its files.
            advanced.entries.files = crate::snapshot::artifacts(tx, &id)?;
            Ok((advanced, is_left_over))
        });
        let (Advanced { task, record, entries, seen }, is_left_over) = launched.await?;
        let (journal, seen) = (Journal::of(&run.core, &record), HashMap::from_iter(seen));
        journal.write(&entries).await;
        Ok((Self { run, workflow, over, task, record, journal, logged: seen.clone(), seen }, is_left_over))
    }

    async fn go_on(&mut self) -> Result<Ending> {
        loop {
            self.advance(|advance| advance.catch_up()).await?;
            match (self.record.steps.is_empty(), self.record.effect.clone(), self.record.halt.clone()) {
                (false, ..) => self.await_news().await?,
                (true, Some(effect), _) => {
                    let event = review::perform(self, effect).await?;
                    self.advance(move |advance| advance.feed(event.clone())).await?;
                }
                (true, None, halt) => return self.end(halt).await,
            }
        }
    }

    /// Starts nothing, but lets a step that has had its turn be committed, so that the resume finds its answer.
    async fn wind_down(&mut self) -> Result<Ending> {
        for Step { task, .. } in &self.record.steps {
            let id = task.clone();
            if !self.run.core.read_retrying(move |tx| load_task(tx, &id)).await?.state.is_waiting() {
                self.run.aside(None, streams::settled(&self.run.core, task)).await;
            }
        }
        self.end(Some(Halt::Failed("The `hopgate loop` command that ran this task has ended.".into()))).await
    }

    async fn end(&mut self, halt: Option<Halt>) -> Result<Ending> {
        if let Some(log) = self.journal.end_of_log().await {
            self.advance(move |advance| advance.attach(LIVE_LOG, &log)).await?;
        }
        let remedy = match (self.record.review_loop(), self.workflow.listed) {
            (None, _) => "Each step is a task of its own, with its whole answer.".into(),
            (Some(_), true) => format!("To resume, say `resume` to `{}` in this thread.", self.workflow.name),
            (Some(_), false) => format!("To resume: `hopgate loop --resume {}`.", self.record.id()),
        };
        Ok(match halt {
            Some(Halt::Done) => Ending::Done,
            Some(Halt::Question(question)) => Ending::Question(question),
            Some(Halt::Failed(reason)) => failed(reason, remedy),
            None => failed("The workflow has nothing to wait for and no result.".into(), remedy),
        })
    }

    /// One transaction on the run.
    pub(super) async fn advance(
        &mut self,
        work: impl Fn(&mut Advance) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let id = self.task.id.clone();
        let advanced = self.run.core.write_retrying(move |core, tx| {
            let (task, record) = (load_task(tx, &id)?, Record::load(tx, &id)?);
            let mut advance = Advance::new(core, tx, task, record);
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
            let rest = self.run.core.read_retrying(move |tx| Ok(tx.events(&id, after, u32::MAX)?)).await?;
            self.journal
                .append(&rest.iter().map(|update| logged_as(&update.event)).collect::<String>())
                .await;
        }
        Ok(())
    }

    pub(super) async fn thread(&self) -> Result<crate::Thread> {
        let id = self.task.thread.clone();
        self.run.core.read_retrying(move |tx| load_thread(tx, &id)).await
    }

    /// Waits, without a place in the scheduler, until a step or the task itself changes its state.
    async fn await_news(&mut self) -> Result<()> {
        let (run, steps, woken) = (self.run.clone(), self.record.steps.clone(), CancellationToken::new());
        let asides = steps.iter().map(async |step| {
            if run.aside(Some(step.lane.clone()), woken.cancelled()).await.is_none() {
                // The step has asked this workflow for something, and each would wait for the other.
                let id = step.task.clone();
                let _ = run.core.write(move |core, tx| control::cancel(core, tx, &id, GATEWAY)).await;
            }
        });
        let watch = async {
            let _wakes = woken.drop_guard_ref();
            self.watch().await
        };
        futures::join!(join_all(asides), watch).1
    }

    async fn watch(&mut self) -> Result<()> {
        let follow = |(id, seen): (&String, &u64)| {
            let (id, is_step) = (id.clone(), *id != self.task.id);
            let from = if is_step { self.logged.get(&id).copied().unwrap_or(0) } else { *seen };
            streams::follow(&self.run.core, &id, from).map(move |update| (id.clone(), update))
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
                    _ => Some(line.trim()).filter(|line| self.record.options.verbose && !line.is_empty()),
                };
                if let Some(note) = note.map(|note| Event::Note(format!("`{name}`: {note}"))) {
                    let own = self.task.id.clone();
                    self.run.core.write(move |_, tx| Ok(tx.append(&own, note)?)).await?;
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
        _ => String::new(),
    }
}
