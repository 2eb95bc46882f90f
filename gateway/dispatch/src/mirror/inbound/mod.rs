//! The forge as a door: stores what webhooks and the poller find, and works it off issue by issue.
//!
//! Gitea waits five seconds for an answer and never sends a delivery again, so nothing here asks the
//! forge anything before the delivery is stored.

mod commands;
mod hear;
mod look;
mod poller;
pub(super) mod said;

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use hopgate_forge_mirror::{
    ForgeError, Repo,
    webhook::{self, Change, Delivery, WebhookError},
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use self::{
    hear::{Heard, News},
    look::Look,
    said::Said,
};
pub(super) use self::{
    hear::{enter, keep_opening},
    poller::{keep_polling, watch},
};
use super::{
    Forge, configured, doctor,
    fault::{Fallible, Fault, promptly},
    roster::{Roster, Speaker},
};
use crate::{Dispatcher, Error, OutboxEntry, Undelivered, core::Core, environment, error::Result};

pub(super) const LANE: &str = "inbox:";
/// How long before its webhook an assignment or a review is taken to have happened, at most.
const WEBHOOK_LAG: TimeDelta = TimeDelta::minutes(1);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Incoming {
    Webhook(Box<Delivery>),
    /// The poller saw that something happened on this issue at or after `since`, in seconds of Gitea's clock.
    Changed {
        repo: String,
        issue: u64,
        since: i64,
    },
}

fn lane(repo_id: u64, issue: u64) -> String {
    format!("{LANE}{repo_id}#{issue}")
}

impl Dispatcher {
    /// Checks a webhook delivery from the forge, and returns once it is stored.
    ///
    /// A wrong signature is [`Error::Forbidden`]. An event of an unknown kind or shape is skipped.
    pub async fn webhook(&self, event: &str, signature: &str, body: &[u8]) -> Result<()> {
        let forge = configured(&self.core)?;
        let settings = forge.settings();
        let secret = settings.webhook_secret.as_ref().map_or("", ExposeSecret::expose_secret);
        let mut delivery = match webhook::read(secret.as_bytes(), event, signature, body) {
            Ok(Some(delivery)) => delivery,
            Ok(None) if event == "push" => {
                if let Ok(Some(repo)) = webhook::read_default_push(secret.as_bytes(), signature, body) {
                    self.core.spawn(prepare_ahead(Arc::clone(&self.core), repo));
                }
                return Ok(());
            }
            Ok(None) => return Ok(()),
            Err(error @ WebhookError::Signature) => return Err(Error::Forbidden(error.to_string())),
            Err(error @ WebhookError::NotJson) => return Err(Error::Invalid(error.to_string())),
            Err(error) => {
                tracing::warn!(%error, "a webhook was skipped");
                return Ok(());
            }
        };
        if forge.roster.last().is_some_and(|roster| is_own_comment(&roster, &delivery)) {
            return Ok(());
        }
        let lane = lane(delivery.repo.id, delivery.issue.number);
        let mask = |text: &mut String| *text = self.core.masker.mask(text);
        mask(&mut delivery.issue.title);
        mask(&mut delivery.issue.body);
        match &mut delivery.change {
            Change::Commented(comment) | Change::CommentDeleted(comment) => mask(&mut comment.body),
            Change::CommentEdited { comment, from } => [&mut comment.body, from].into_iter().for_each(mask),
            Change::Edited { from: text } | Change::Reviewed { content: text } => mask(text),
            _ => {}
        }
        self.core.write(move |_, tx| Ok(tx.enqueue(&lane, &Incoming::Webhook(Box::new(delivery)))?)).await
    }
}

/// Nothing is stored: if this is lost, the next poll or task prepares the snapshot.
async fn prepare_ahead(core: Arc<Core>, repo: Repo) {
    if let Some(forge) = &core.forge
        && let Ok(Some((_, name))) = forge.watch_of(&repo).await
    {
        environment::ahead::pushed(&core, name);
    }
}

/// Most deliveries are the echo of our own writes, and are not worth a commit.
fn is_own_comment(roster: &Roster, delivery: &Delivery) -> bool {
    match &delivery.change {
        Change::Commented(comment) => roster.marker(&delivery.sender, &comment.body).is_some(),
        // An agent's account edits its reply once, to show the files.
        Change::CommentEdited { comment, .. } => {
            (roster.is_system(&delivery.sender) || delivery.sender == comment.user)
                && roster.marker(&comment.user, &comment.body).is_some()
        }
        _ => false,
    }
}

pub(super) async fn deliver(core: &Arc<Core>, forge: &Forge, letter: &OutboxEntry) -> Result<(), Undelivered> {
    let incoming =
        serde_json::from_str(&letter.body).map_err(|error| Undelivered::Never(error.to_string()))?;
    let (place, done) = match incoming {
        Incoming::Webhook(delivery) => (
            format!("{}#{}", delivery.repo.full_name, delivery.issue.number),
            work_off(core, forge, *delivery).await,
        ),
        Incoming::Changed { repo, issue, since } => {
            let since = DateTime::from_timestamp(since, 0).unwrap_or_default();
            (format!("{repo}#{issue}"), look::catch_up(core, forge, &repo, issue, since).await)
        }
    };
    match done {
        Err(Fault::Forge(ForgeError::NotFound)) => {
            tracing::warn!(
                place,
                "an event was skipped, as its issue is deleted or hidden from the system account"
            );
            Ok(())
        }
        done => done.map_err(|fault| fault.undelivered(&place, letter)),
    }
}

async fn work_off(core: &Arc<Core>, forge: &Forge, delivery: Delivery) -> Fallible<()> {
    let Delivery { repo, sender, mut issue, change, .. } = delivery;
    let roster = forge.roster().await?;
    // Also from a repository that `init` has just added, and that this gateway does not know yet.
    if roster.is_system(&sender) && doctor::is_probe(&issue) {
        return Ok(doctor::answer_probe(&forge.gitea(), &repo.full_name, &issue).await?);
    }
    let Some((watch, name)) = forge.watch_of(&repo).await? else {
        tracing::info!(
            repo = repo.full_name,
            "a webhook was skipped, as its repository is not in `forge.repos`"
        );
        return Ok(());
    };
    let repo = forge.ledger_name(core, repo.id, &watch, name).await?;
    // An assignment that comes with a new issue is sent before the issue has its times.
    if issue.created_at == DateTime::UNIX_EPOCH {
        issue.created_at = forge.gitea().issue(&repo, issue.number).await?.created_at;
    }
    let look = async || -> Fallible<Look<'_>> {
        let since = poller::watched_since(core, forge, &watch).await?.max(issue.updated_at - WEBHOOK_LAG);
        Ok(Look { core, forge, roster: &roster, repo: &repo, issue: &issue, since })
    };
    let editor = roster.speaker(&sender, "");
    let news = match change {
        Change::Opened => {
            vec![News::Said(Said::opening(roster.speaker(&sender, &issue.body), &repo, &issue))]
        }
        Change::Commented(comment) => {
            let mut said = Said::comment(roster.speaker(&sender, &comment.body), &comment);
            if let (Some(part), true) = (said.parts.first_mut(), issue.is_pull() && editor.name().is_some()) {
                // The words count even if their place cannot be had.
                part.lead =
                    promptly(look::lead_of(forge, &repo, issue.number, comment.id)).await.unwrap_or_default();
            }
            vec![News::Said(said)]
        }
        Change::Assigned if editor.name().is_some() => look().await?.assignments().await?,
        Change::Reviewed { .. } if editor.name().is_some() => look().await?.reviews().await?,
        Change::Edited { from } if roster.speaker(&sender, &issue.body).is_person() => {
            vec![
                News::Revised,
                News::Edited { now: Said::opening(editor, &repo, &issue), before: Some(from) },
            ]
        }
        Change::CommentEdited { comment, from } if comment.body != from => {
            let is_kept = roster.speaker(&comment.user, &from) != Speaker::Stranger;
            let touched =
                is_kept.then_some(News::Touched { comment: comment.id, how: "edited", by: sender.login });
            let edited = editor
                .is_person()
                .then(|| News::Edited { now: Said::comment(editor, &comment), before: Some(from) });
            touched.into_iter().chain(edited).collect()
        }
        Change::CommentDeleted(comment) => {
            vec![News::Touched { comment: comment.id, how: "deleted", by: sender.login }]
        }
        _ => Vec::new(),
    };
    Ok(Heard { roster, repo, issue, news }.store(core).await?)
}

/// A time of the ledger on Gitea's clock.
fn on_forge_clock(millis: i64, skew: TimeDelta) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis).unwrap_or_default() + skew
}
