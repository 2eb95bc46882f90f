//! The review loop's work outside the ledger: on git, in the sandbox and on the forge. All of it is safe to repeat.

mod check;
mod crew;
mod github;
mod github_token;
mod merge;
mod publish;
mod pulls;
mod setback;
mod start;
mod work;

use hopgate_tasks::Result;
use hopgate_workflows::{Effect, Event};

use self::{
    setback::{Setback, stop},
    work::Work,
};
use super::{advance::UNKNOWN_STEP, driver::Driver};

pub(super) async fn perform(driver: &mut Driver, effect: Effect) -> Result<Event> {
    let (state, thread) = (driver.record.review_loop().cloned().unwrap_or_default(), driver.thread().await?);
    let run = driver.run.clone();
    let mut work = Work { driver, state, thread };
    // Each is boxed, also by `on_forge`, or this function would need the stack of all of them at once.
    // A push and a merge may wait for a person, which is no slow forge, so they mark their own calls.
    let done = match effect {
        Effect::Prepare => run.on_forge(work.prepare()).await,
        Effect::Inspect => run.on_forge(work.inspect()).await,
        Effect::Check { command, head } => Box::pin(work.check(&command, &head)).await,
        Effect::Publish { head, title, body } => Box::pin(work.publish(&head, &title, &body)).await,
        Effect::Comment { pull, id, agent, text } => {
            run.on_forge(work.comment(pull, id, &agent, &text)).await
        }
        Effect::Merge { pull, head, title } => Box::pin(work.merge(pull, &head, &title)).await,
        Effect::Measure { .. } | _ => stop(UNKNOWN_STEP),
    };
    match done {
        Ok(event) => Ok(event),
        Err(Setback::Stop(reason)) => Ok(Event::Failed(work.store().mask(&reason))),
        Err(Setback::Ledger(error)) => Err(error),
    }
}
