//! Turns a stored webhook into events on its issue.
//!
//! Invariant: with the roster cached, a mention in a known repository works while the forge's API is out of reach.

use hopgate_forge_mirror::model::{Comment, Issue, ItemChange, ItemEvent};
use hopgate_tasks::triggers::TriggerKind;

use super::{
    apply::Batch,
    claim::claim,
    clock::{Written, watched_since},
    event::IssueEvent,
    fetcher::ActivityFetcher,
    missed, pull_status,
};
use crate::{
    forge::{Fallible, Speaker, answer_probe, is_probe, promptly},
    mirror::{
        comment_record::CommentAction,
        said::{Part, Said},
        service::Mirror,
    },
};

/// `received_at` is when the webhook was stored.
pub(super) async fn handle_webhook(mirror: &Mirror, mut event: ItemEvent, received_at: i64) -> Fallible<()> {
    let (forge, repo_id) = (&mirror.forge, event.repo.id);
    let roster = forge.roster().await?;
    // Also from a repository that `init` has just added, and that this gateway does not know yet.
    if roster.is_system(&event.sender) && roster.is_system(&event.issue.user) && is_probe(&event.issue) {
        return Ok(answer_probe(forge.client(), &event.issue).await?);
    }
    let Some((watch, name)) = forge.watch_of(&event.repo).await? else {
        let repo = event.repo.name.to_string();
        tracing::info!(
            repo,
            "a webhook was skipped, as its repository is not in `{}.repos`",
            forge.name().table()
        );
        return Ok(());
    };
    event.issue.item.repo = mirror.ledger_name(repo_id, &watch, name).await?;
    let Some(generation) = claim(mirror, &event.issue.item.repo, repo_id).await? else {
        let repo = event.repo.name.to_string();
        tracing::info!(
            repo,
            "a webhook was skipped, as its repository has been replaced by another of that name"
        );
        return Ok(());
    };
    pull_status::seen(mirror, &event.issue).await?;
    forge.client().complete_issue(&mut event.issue).await?;
    let fetcher = ActivityFetcher { mirror, roster: &roster, issue: &event.issue, generation };
    let own = events_of(&fetcher, &event, &watch).await?;
    missed::on_linked(&fetcher, &watch, repo_id, &own).await;
    let mut events = missed::before(&fetcher, &watch, &own).await;
    events.extend(own);
    Batch { roster, repo_id, issue: event.issue, received_at: Some(received_at), events }.apply(mirror).await
}

/// `watch` is the entry of the config that covers the repository.
async fn events_of(
    fetcher: &ActivityFetcher<'_>,
    event: &ItemEvent,
    watch: &str,
) -> Fallible<Vec<IssueEvent>> {
    let ActivityFetcher { mirror, roster, issue, generation } = *fetcher;
    let (sender, actor) = (&event.sender, roster.speaker(&event.sender, ""));
    let touched =
        |comment: &Comment, how| IssueEvent::Touched { comment: comment.id, how, by: sender.login.clone() };
    let has = |kind| mirror.store.config().rules.triggers_on(kind, &issue.item.repo).next().is_some();
    Ok(match &event.change {
        ItemChange::Opened => {
            let said = Said::opening(roster.speaker(sender, &issue.body), issue, generation);
            vec![IssueEvent::Said(said, Written::AtOpening)]
        }
        ItemChange::Commented(comment) => {
            let mut said = Said::comment(mirror.forge.name(), roster.speaker(sender, &comment.body), comment);
            if let (Some(part), true) = (said.parts.first_mut(), issue.is_pull() && actor.name().is_some())
                && let Some(placed) = as_line_comment(mirror, issue, comment).await
            {
                (part.lead, part.line) = (placed.lead, placed.line);
            }
            vec![IssueEvent::Said(said, Written::At(comment.created_at))]
        }
        ItemChange::Assigned if actor.name().is_some() => {
            let mut events = fetcher.behind(event, watched_since(mirror, watch).await?).await?;
            // The webhook's copy of the issue is what the assigner saw.
            if !events.is_empty() {
                events.insert(0, IssueEvent::Revised);
            }
            events
        }
        ItemChange::Reviewed | ItemChange::ReviewRequested | ItemChange::Closed if actor.name().is_some() => {
            fetcher.behind(event, watched_since(mirror, watch).await?).await?
        }
        ItemChange::Labeled if has(TriggerKind::Label) => {
            let mut events = fetcher.behind(event, watched_since(mirror, watch).await?).await?;
            // The webhook's copy of the issue is what the labeler saw.
            if !events.is_empty() && actor.is_person() {
                events.insert(0, IssueEvent::Revised);
            }
            events
        }
        // Only so that the trigger can say why it did not fire.
        ItemChange::Reviewed if actor == Speaker::Stranger && has(TriggerKind::ChangesRequested) => {
            fetcher.behind(event, watched_since(mirror, watch).await?).await?
        }
        ItemChange::Edited { from } if roster.speaker(sender, &issue.body).is_person() => {
            let now = Said::opening(actor, issue, generation);
            vec![IssueEvent::Revised, IssueEvent::Edited { now, before: Some(from.clone()) }]
        }
        ItemChange::CommentEdited { comment, from } if comment.body != *from => {
            let is_kept = roster.speaker(&comment.user, from) != Speaker::Stranger;
            let edited = actor.is_person().then(|| IssueEvent::Edited {
                now: Said::comment(mirror.forge.name(), actor, comment),
                before: Some(from.clone()),
            });
            is_kept.then(|| touched(comment, CommentAction::Edited)).into_iter().chain(edited).collect()
        }
        ItemChange::CommentDeleted(comment) => vec![touched(comment, CommentAction::Deleted)],
        ItemChange::Assigned
        | ItemChange::Reviewed
        | ItemChange::Edited { .. }
        | ItemChange::CommentEdited { .. }
        | _ => Vec::new(),
    })
}

/// The file and line of a comment that answers a line comment. Its words count even if that cannot be had.
async fn as_line_comment(mirror: &Mirror, pull: &Issue, comment: &Comment) -> Option<Part> {
    let line =
        promptly(async { Ok(mirror.forge.client().line_comment(&pull.item, comment.id).await?) }).await;
    line.ok().flatten().as_ref().map(|line| Part::of_line(mirror.forge.name(), line))
}
