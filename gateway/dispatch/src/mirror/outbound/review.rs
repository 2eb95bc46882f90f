//! Sends an agent's review exactly once.
//!
//! Invariant: a review that the audit has either reaches the forge, or the audit and the thread say that it did not.
//! One that the forge refuses leaves the outbox, so that the thread's comments do not wait behind it.

use crate::mirror::said::Part;
use hopgate_forge_mirror::render::Rendered;
use hopgate_forge_mirror::{
    Forge, ForgeError, Marker,
    model::{Pull, Review},
};
use hopgate_ledger::{AuditEntry, AuditKind, forge::Post};
use hopgate_tasks::lifecycle::GATEWAY;
use serde_json::json;

use super::{
    attempt::{LANDING_TIME, attempt, wait_for_landing},
    poster::Poster,
    review_trigger,
};
use crate::{
    forge::{Fallible, Fault, Speaker, lacks_access},
    mirror::{outgoing::notice, review::QueuedReview, said::Said},
};

/// After so many failed deliveries, a review is given up while the forge answers other calls.
const MOST_ATTEMPTS: u32 = 20;
/// The same for the status 500, with which a forge may answer a review that it can never take.
const MOST_ATTEMPTS_ON_500: u32 = 3;

pub(super) async fn deliver(poster: &Poster<'_>, review: &QueuedReview, attempts: u32) -> Fallible<()> {
    let (queued, thread) = (review.clone(), poster.thread.id.clone());
    if poster.mirror.store.read(move |tx| queued.outcome(tx, &thread)).await?.is_some() {
        return Ok(());
    }
    // An operator's retry may have moved the thread to a new repository, where the number is another pull request's.
    let id = poster.thread.id.clone();
    let latest = poster.mirror.store.read(move |tx| Ok(tx.pull_of(&id)?)).await?;
    if poster.item != review.pull && latest.is_none() {
        return record_refusal(poster, review, "its pull request was deleted").await;
    }
    match find_or_send(poster, review, attempts).await {
        Ok(posted) => {
            if let Some(whole) = overlong(poster, review).await? {
                poster.continue_in_comments(poster.mirror.forge.client(), &whole).await?;
            }
            review_trigger::posted(poster.mirror, review).await?;
            record(poster, review, &posted).await
        }
        Err(Fault::Extra { error, .. }) => record_refusal(poster, review, &error.to_string()).await,
        Err(fault) => Err(fault),
    }
}

/// [`Fault::Extra`] means that the review is not on the forge and will not be sent again.
async fn find_or_send(poster: &Poster<'_>, review: &QueuedReview, attempts: u32) -> Fallible<Review> {
    let of_review = |fault: Fault| fault.of_extra("the review");
    let earlier = poster.earlier(&review.marker()).await?;
    if let Some(landed) = landed(poster, review, earlier.as_ref()).await.map_err(of_review)? {
        return Ok(landed);
    }
    let mut pull =
        poster.mirror.forge.client().pull(&review.pull).await.map_err(|error| of_review(error.into()))?;
    pull.head.sha = review.head.clone();
    match send(poster, review, &pull, earlier).await {
        Err(Fault::Forge(error)) if is_hopeless(&error, attempts) => {
            let last = poster.earlier(&review.marker()).await?;
            landed(poster, review, last.as_ref()).await?.ok_or(Fault::Extra { what: "the review", error })
        }
        sent => sent.map_err(of_review),
    }
}

fn is_hopeless(error: &ForgeError, attempts: u32) -> bool {
    let most = if matches!(error, ForgeError::Busy { status: 500, .. }) {
        MOST_ATTEMPTS_ON_500
    } else {
        MOST_ATTEMPTS
    };
    error.may_have_landed() && attempts >= most
}

/// The review that an earlier try left.
async fn landed(
    poster: &Poster<'_>,
    review: &QueuedReview,
    earlier: Option<&Post>,
) -> Fallible<Option<Review>> {
    let Some(earlier) = earlier else { return Ok(None) };
    wait_for_landing(&poster.mirror.store, earlier, LANDING_TIME).await;
    let (marker, reviews) = (review.marker(), poster.mirror.forge.client().reviews(&review.pull).await?);
    Ok(reviews
        .into_iter()
        .find(|sent| poster.roster.marker(&sent.user, &sent.body).as_ref() == Some(&marker)))
}

/// Sends it from the agent's own account if that may, and else from the system account.
async fn send(
    poster: &Poster<'_>,
    review: &QueuedReview,
    pull: &Pull,
    mut earlier: Option<Post>,
) -> Fallible<Review> {
    let forge = &poster.mirror.forge;
    if let Some(own) = forge.account_of(&poster.roster, &review.agent) {
        match send_as(&*own, poster, review, pull, earlier.take()).await {
            Err(Fault::Forge(error)) if lacks_access(&error) => {
                tracing::warn!(review.agent, %error, "an agent's account cannot review; the system account tries");
                poster.mirror.require_own_repo(&poster.thread).await?;
            }
            sent => return sent,
        }
    }
    send_as(forge.client(), poster, review, pull, earlier).await
}

async fn send_as(
    account: &dyn Forge,
    poster: &Poster<'_>,
    review: &QueuedReview,
    pull: &Pull,
    earlier: Option<Post>,
) -> Fallible<Review> {
    let (body, lines) = review.render(&poster.mirror.audience(&poster.thread.id).await?);
    let body = match overlong(poster, review).await? {
        Some(whole) => poster.mirror.addressed(&poster.thread.id, &whole.without_attachments().body).await?,
        None => body,
    };
    let sending = account.review(pull, review.conclusion.verdict(), &body, &lines);
    attempt(&poster.mirror.store, (&poster.thread.id, &review.marker()), earlier, &body, sending).await
}

/// The review's text, if it is more than the forge takes at once.
async fn overlong(poster: &Poster<'_>, review: &QueuedReview) -> Fallible<Option<Rendered>> {
    let (body, _) = review.render(&poster.mirror.audience(&poster.thread.id).await?);
    let is_overlong = body.chars().count() > poster.mirror.forge.kind().max_body();
    Ok(is_overlong.then(|| Rendered::notice(&review.marker(), Marker::strip(&body))))
}

async fn record(poster: &Poster<'_>, review: &QueuedReview, posted: &Review) -> Fallible<()> {
    let mut parts = Vec::new();
    if poster.item == review.pull {
        // The thread's own record has it, so a briefing need not fetch it too. Answers to its lines are not in there.
        let lines = posted.lines.iter().filter(|line| poster.roster.marker(&line.user, &line.body).is_some());
        let forge = poster.mirror.forge.name();
        parts = Said::review(forge, Speaker::Gateway, posted).parts;
        parts.extend(lines.map(|line| Part::of_line(forge, line)));
    }
    let (thread, marker, id) = (poster.thread.id.clone(), review.marker(), posted.id);
    let recorded = poster.mirror.store.write(move |_, tx| {
        for part in &parts {
            tx.mark_processed(&part.source, Marker::strip(&part.text))?;
        }
        Ok(tx.save_forge_post(&thread, marker.key(), Some(id), "")?)
    });
    Ok(recorded.await?)
}

async fn record_refusal(poster: &Poster<'_>, review: &QueuedReview, reason: &str) -> Fallible<()> {
    let (thread, review, reason) =
        (poster.thread.id.clone(), review.clone(), poster.mirror.store.mask(reason));
    let link = poster.mirror.forge.link(&review.pull);
    let recorded = poster.mirror.store.write(move |_, tx| {
        if !review.mark_refused(tx, &reason)? {
            return Ok(());
        }
        let (agent, number) = (&review.agent, review.pull.number);
        let text = format!("{agent}'s review of pull request {link} was not posted: {reason}.");
        let detail = json!({ "did": "could not post a review", "pull": number, "reason": reason });
        let entry = AuditEntry::new(&thread, AuditKind::Comment, GATEWAY, &detail);
        tx.audit(entry.about(&review.task).saying(Some(text.clone())))?;
        notice(tx, &thread, &text)
    });
    Ok(recorded.await?)
}
