//! A workflow's turn: wait for the steps, carry out the effects, and end where the state machine halts.

use std::sync::{Arc, Weak};

use futures::StreamExt;
use hopgate_launchers::{Ending, Event, Events, Failure, FailureKind, Host, Needs, Runner, Turn};
use hopgate_tasks::{Result, rows::load_task};
use hopgate_workflows::Effect;
use tokio_util::sync::CancellationToken;

use super::{
    contest,
    driver::Driver,
    journal::LIVE_LOG,
    record::{Halt, Step},
    review,
    service::Workflows,
};
use crate::{
    runtime::Run,
    settings::{Agent, Workflow},
};

/// One agent for each workflow.
pub(crate) fn agents(workflows: Vec<Workflow>, services: &Weak<Workflows>) -> Vec<Agent> {
    let agent = |workflow: Workflow| {
        let (name, listed) = (workflow.name.clone(), workflow.listed);
        let runner = WorkflowRunner { services: services.clone(), workflow: Arc::new(workflow) };
        // Its reply repeats its steps' replies, from which no summons is read.
        Agent { is_workflow: true, may_summon: false, listed, ..Agent::new(name, Arc::new(runner)) }
    };
    workflows.into_iter().map(agent).collect()
}

struct WorkflowRunner {
    /// Weak, as the services hold the config, which holds this runner.
    services: Weak<Workflows>,
    workflow: Arc<Workflow>,
}

impl Runner for WorkflowRunner {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// The driver stores its own events, each with the state that it follows from, so only the ending is yielded.
    fn run(&self, turn: Turn, _: Arc<dyn Host>) -> Events {
        let services = self.services.upgrade();
        let run = services.as_ref().and_then(|services| services.scheduler.run_of(&turn.task));
        let workflow = Arc::clone(&self.workflow);
        let ending = async move {
            turn.cancel.run_until_cancelled(drive(services?, run?, workflow, &turn.cancel)).await
        };
        futures::stream::once(ending).map(|ending| Event::Result(ending.unwrap_or(Ending::Canceled))).boxed()
    }
}

async fn drive(
    services: Arc<Workflows>,
    run: Run,
    workflow: Arc<Workflow>,
    over: &CancellationToken,
) -> Ending {
    let driven = async {
        let (mut driver, is_left_over) = Driver::launch(services, run, workflow, over.clone()).await?;
        if is_left_over { driver.wind_down().await } else { driver.go_on().await }
    };
    driven.await.unwrap_or_else(|error| failed(format!("The workflow cannot go on: {error}."), String::new()))
}

fn failed(reason: String, remedy: String) -> Ending {
    Ending::Failed(Failure::new(FailureKind::Error, reason, remedy))
}

impl Driver {
    async fn go_on(&mut self) -> Result<Ending> {
        loop {
            self.advance(|advance| advance.catch_up()).await?;
            match (self.record.steps.is_empty(), self.record.effect.clone(), self.record.halt.clone()) {
                (false, ..) => self.await_change().await?,
                (true, Some(effect), _) => {
                    let event = if let Effect::Measure { seats } = &effect {
                        Box::pin(contest::measure(self, seats)).await?
                    } else {
                        review::perform(self, effect).await?
                    };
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
            if !self.services.store.read_retrying(move |tx| load_task(tx, &id)).await?.state.is_waiting() {
                self.run.without_slot(None, self.services.streams.settled(task)).await;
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
}
