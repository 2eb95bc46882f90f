//! Follows a task while its turn runs, and passes on a steering message or stops the turn for a hand-over.
//!
//! Both arrive as events in the task's log, so they reach the turn from any node.

use std::{convert::Infallible, future::pending, time::Duration};

use futures::{
    StreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use hopgate_launchers::{Inbox, heard_by_session};
use hopgate_ledger::{Event, Steer, Task};
use hopgate_tasks::rows::load_task;
use tokio_util::sync::CancellationToken;

use super::{launch::Launch, service::Turns};
use crate::{changes, runtime::Run};

/// A shorter turn is spared the reads. Its conclusion finds whatever came for it.
const FIRST_LOOK: Duration = Duration::from_millis(100);

/// The task as it stands, and again after each event that may change its course.
fn changes<'a>(turns: &'a Turns, id: &'a str) -> BoxStream<'a, Task> {
    let load = move || {
        let id = id.to_owned();
        turns.store.read_retrying(move |tx| Ok((tx.last_event(&id)?, load_task(tx, &id)?)))
    };
    let first = async move {
        tokio::time::sleep(FIRST_LOOK).await;
        load().await.ok()
    };
    stream::once(first)
        .filter_map(ready)
        .flat_map(move |(seq, task)| {
            let events = turns.streams.follow(id, seq);
            let news = events
                .filter(|it| ready(matches!(it.event, Event::Asked(_) | Event::Note(_) | Event::Status(_))));
            let later =
                news.then(move |_| load()).filter_map(|loaded| ready(loaded.ok().map(|(_, task)| task)));
            stream::once(ready(task)).chain(later)
        })
        .boxed()
}

/// A run that also ends when its task is to be handed over, for as long as [`stop_for_handoff`] is polled.
pub(super) fn interruptible(run: &Run) -> Run {
    let mut inner = run.clone();
    inner.cancel = run.cancel.child_token();
    inner
}

pub(super) async fn stop_for_handoff(turns: &Turns, run: &Run) -> Infallible {
    let mut changes = changes(turns, &run.task);
    while let Some(task) = changes.next().await {
        if task.next.handoff.is_some() {
            run.cancel.cancel();
        }
    }
    pending().await
}

/// Spares a resumed session the messages that it took up just before its turn was cut off.
pub(super) async fn leave_out_heard(turns: &Turns, launch: &mut Launch) {
    let Some((session, _)) = launch.session.clone().filter(|_| launch.is_only_steered()) else { return };
    let (home, id) = (changes::seat(&turns.changes, &launch.task).join("home"), launch.task.id.clone());
    let numbers = Vec::from_iter(launch.task.next.steering.iter().map(|steer| steer.seq));
    let heard = tokio::task::spawn_blocking(move || heard_by_session(&home, &session, &id, &numbers));
    launch.leave_out(&heard.await.unwrap_or_default());
}

/// Offers each new message to the turn, and stops a turn that cannot take one. Sets `is_steered` if any came.
pub(super) async fn steer(
    turns: &Turns,
    launch: &Launch,
    inbox: Inbox,
    stop: &CancellationToken,
    is_steered: &mut bool,
) -> Infallible {
    let (mut changes, mut offered) = (changes(turns, &launch.task.id), 0);
    while let Some(task) = changes.next().await {
        // A turn that waits for a person is left to get her answer first.
        if task.state.is_waiting() {
            continue;
        }
        for &Steer { seq, sent, .. } in &task.next.steering {
            if sent.is_some() || seq <= offered {
                continue;
            }
            (offered, *is_steered) = (seq, true);
            let id = task.id.clone();
            let read = turns.store.read_retrying(move |tx| Ok(tx.events(&id, seq - 1, 1)?.pop())).await;
            let is_taken = match read.ok().flatten().map(|update| update.event) {
                // Files come only with a new sandbox.
                Some(Event::Asked(asked)) if asked.files.is_empty() && !stop.is_cancelled() => {
                    inbox.offer(&task.id, seq, format!("{} adds:\n\n{}", asked.author, asked.text))
                }
                _ => false,
            };
            if !is_taken {
                stop.cancel();
            }
        }
    }
    pending().await
}
