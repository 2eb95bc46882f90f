//! Fires `changes-requested` for a review that an agent's task has posted, as a hop in that task's chain.
//!
//! The forge's copy would not do: it names no task, and loses its verdict if the author's own account sends it.

use hopgate_ledger::{DiffLine, Door};
use hopgate_tasks::{
    rows::load_task,
    triggers::{TriggerKind, fire},
};

use crate::{
    forge::Fallible,
    mirror::{
        review::{Conclusion, QueuedReview},
        service::Mirror,
        triggers::{Feedback, agent_of, hop_from, plan_feedback},
    },
};

/// Harmless to repeat.
pub(super) async fn posted(mirror: &Mirror, review: &QueuedReview) -> Fallible<()> {
    let config = mirror.store.config();
    let triggers =
        Vec::from_iter(config.rules.triggers_on(TriggerKind::ChangesRequested, &review.pull.repo).cloned());
    if triggers.is_empty() || review.conclusion != Conclusion::RequestChanges {
        return Ok(());
    }
    let (is_open, review) = (mirror.forge.client().pull(&review.pull).await?.is_open(), review.clone());
    let link = mirror.forge.link(&review.pull);
    let fired = mirror.store.write(move |rules, tx| {
        let is_step = load_task(tx, &review.task)?.door == Door::Step;
        let feedback = Feedback {
            pull: review.pull.clone(),
            link,
            key: review.marker().key().to_owned(),
            reviewer: review.agent.clone(),
            text: review.transcript(),
            lines: review.lines.iter().map(|it| DiffLine::new(it.path.clone(), it.line, it.is_old)).collect(),
            cause: hop_from(tx, &review.task)?,
        };
        for trigger in &triggers {
            let Some(firing) = plan_feedback(rules, tx, trigger, &feedback)? else { continue };
            if !is_open {
                feedback.skip(rules, tx, trigger, "the pull request is closed")?;
            } else if is_step {
                feedback.skip(
                    rules,
                    tx,
                    trigger,
                    "it is a step of a workflow, which decides what follows",
                )?;
            } else if agent_of(trigger, &firing).eq_ignore_ascii_case(&review.agent) {
                feedback.skip(rules, tx, trigger, "it is the agent's own review")?;
            } else {
                fire(rules, tx, trigger, firing)?;
            }
        }
        Ok(())
    });
    Ok(fired.await?)
}
