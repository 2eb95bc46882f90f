//! Stores what a webhook reports.
//!
//! Invariant: nothing here asks the forge anything. It waits only seconds for an answer, and never sends a
//! delivery again.

use hopgate_forge_mirror::model::{ForgeEvent, ItemChange, ItemEvent};
use hopgate_tasks::{Result, triggers::TriggerKind};

use super::entry::{Incoming, lane};
use crate::{forge::Roster, mirror::service::Mirror};

/// Returns once the event is stored, with its secrets masked.
pub(crate) async fn receive(mirror: &Mirror, mut event: Box<ItemEvent>) -> Result<()> {
    if mirror.forge.last_roster().is_some_and(|roster| is_own_comment(&roster, &event)) {
        return Ok(());
    }
    let has_label_trigger =
        || mirror.store.config().rules.triggers.iter().any(|it| it.on == TriggerKind::Label);
    if matches!(event.change, ItemChange::Labeled) && !has_label_trigger() {
        return Ok(());
    }
    let mask = |text: &mut String| *text = mirror.store.mask(text);
    mask(&mut event.issue.title);
    mask(&mut event.issue.body);
    match &mut event.change {
        ItemChange::Commented(comment) | ItemChange::CommentDeleted(comment) => mask(&mut comment.body),
        ItemChange::CommentEdited { comment, from } => [&mut comment.body, from].into_iter().for_each(mask),
        ItemChange::Edited { from } => mask(from),
        ItemChange::Opened | ItemChange::Assigned | ItemChange::Reviewed | _ => {}
    }
    let lane = lane(&mirror.forge, event.repo.id, &event.issue.item);
    mirror.store.write(move |_, tx| Ok(tx.enqueue(&lane, &Incoming::Event(ForgeEvent::Item(event)))?)).await
}

/// Most deliveries are the echo of our own writes, and are not worth a commit.
fn is_own_comment(roster: &Roster, event: &ItemEvent) -> bool {
    match &event.change {
        ItemChange::Commented(comment) => roster.marker(&event.sender, &comment.body).is_some(),
        // An agent's account edits its reply once, to show the files.
        ItemChange::CommentEdited { comment, .. } => {
            (roster.is_system(&event.sender) || event.sender == comment.user)
                && roster.marker(&comment.user, &comment.body).is_some()
        }
        // Usage counts the gateway's own merges too.
        ItemChange::Closed if event.issue.is_pull() => false,
        ItemChange::Closed | ItemChange::ReviewRequested | ItemChange::Labeled => {
            roster.is_system(&event.sender)
        }
        ItemChange::Opened
        | ItemChange::Edited { .. }
        | ItemChange::Assigned
        | ItemChange::CommentDeleted(_)
        | ItemChange::Reviewed
        | _ => false,
    }
}
