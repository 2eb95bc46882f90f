//! A task as a stream of A2A items: its snapshot, then each event, up to where the stream closes.

use axum::http::StatusCode;
use futures::{StreamExt, stream::BoxStream};
use hopgate_agent_cards::{Version, split, v1::StreamResponse};
use hopgate_dispatch::{Dispatcher, Event, Snapshot, State, Status, Updates, Wait};

use super::{
    call::Call,
    wire::{self, Translator},
};
use crate::{auth::StreamSlot, error::ApiError};

pub(super) struct Item {
    pub(super) event: StreamResponse,
    /// Whether the stream closes after it.
    pub(super) last: bool,
}

pub(super) type Items = BoxStream<'static, Result<Item, ApiError>>;

/// Who a stream is for, which decides where it closes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reader {
    /// Gets the turn back whenever the task waits for someone.
    Sender,
    /// Waits along with the task for a person, and for the answer to a question that was already asked.
    Subscriber,
}

impl Reader {
    fn leaves_at(self, state: State) -> bool {
        state.is_settled() || state == State::InputRequired || (self == Self::Sender && state.is_waiting())
    }
}

/// The output that was too large for the opening snapshot, and so follows it.
struct Replay {
    /// The snapshot's last event.
    through: u64,
    /// What the task waits for. It comes last, as a client may stop reading there.
    status: Option<StreamResponse>,
}

/// Follows what a task waits for, which can change with no event.
struct WaitWatch {
    dispatcher: Dispatcher,
    task: String,
    /// The last event, unless that shows the task at work.
    seq: Option<u64>,
    shown: Option<Wait>,
}

impl WaitWatch {
    async fn next(&self) -> Wait {
        match self.seq {
            Some(seq) => self.dispatcher.next_wait(&self.task, seq, self.shown).await,
            None => std::future::pending().await,
        }
    }
}

struct Following {
    waits: WaitWatch,
    updates: Updates,
    translator: Translator,
    reader: Reader,
    replay: Option<Replay>,
    /// Resolves when the token expires or the gateway closes.
    cut_off: futures::future::BoxFuture<'static, &'static str>,
    _slot: StreamSlot,
}

impl Call<'_> {
    pub(super) fn stream(
        &self,
        mut snapshot: Snapshot,
        reader: Reader,
        history_length: Option<usize>,
        slot: StreamSlot,
    ) -> Items {
        let (updates, translator) = (self.gateway.dispatcher.follow(&snapshot), Translator::new(&snapshot));
        let over = reader == Reader::Sender && reader.leaves_at(snapshot.task.state);
        // 0.3 marks the end on a status update, which a snapshot is not.
        let final_update = (over && self.version == Version::V03)
            .then(|| translator.changed(&Status::from(&snapshot.task), snapshot.task.updated_at));
        let replay = snapshot.replays.then(|| {
            let task = &mut snapshot.task;
            let status =
                task.state.is_waiting().then(|| translator.changed(&Status::from(&*task), task.updated_at));
            if status.is_some() {
                (task.state, task.note) = (State::Working, String::new());
            }
            Replay { through: snapshot.seq, status }
        });
        let waits = WaitWatch {
            dispatcher: self.gateway.dispatcher.clone(),
            task: snapshot.task.id.clone(),
            seq: Some(snapshot.seq),
            shown: snapshot.wait,
        };
        let mut opening = split(StreamResponse::Task(wire::task(snapshot, history_length)));
        opening.extend(
            final_update.filter(|_| !matches!(opening.last(), Some(StreamResponse::StatusUpdate(_)))),
        );

        let (closing, ended) = (self.gateway.closing.clone(), self.identity.ended());
        let cut_off =
            Box::pin(async move { closing.run_until_cancelled(ended).await.map_or(STOPPING, |()| EXPIRED) });
        let following = (!over).then(|| {
            Box::new(Following { waits, updates, translator, reader, replay, cut_off, _slot: slot })
        });
        let rest = futures::stream::unfold(following, async |following| Some(following?.next().await));
        futures::stream::iter([marked(opening, over)]).chain(rest).flat_map(futures::stream::iter).boxed()
    }
}

const EXPIRED: &str =
    "the token has expired, or its client has changed; the task goes on, so subscribe to it again";
const STOPPING: &str =
    "the gateway is stopping; the task is stored, so subscribe to it when the gateway is back";

impl Following {
    /// Boxed, as a waiting stream would otherwise hold several copies.
    async fn next(mut self: Box<Self>) -> (Vec<Result<Item, ApiError>>, Option<Box<Self>>) {
        let update = tokio::select! {
            biased;
            why = &mut self.cut_off => Err(why),
            update = self.updates.next() => update.ok_or(STOPPING),
            wait = self.waits.next(), if self.replay.is_none() => {
                self.waits.shown = Some(wait);
                return (marked(vec![self.translator.waits_for(wait)], false), Some(self));
            }
        };
        match update {
            Ok(update) if self.replay.is_some() => {
                let is_output = matches!(update.event, Event::Text(_) | Event::Artifact(_));
                let output = if is_output { self.translator.translate(&update) } else { Vec::new() };
                let status = self
                    .replay
                    .take_if(|replay| update.seq >= replay.through)
                    .and_then(|replay| replay.status);
                (marked(output.into_iter().chain(status).flat_map(split).collect(), false), Some(self))
            }
            Ok(update) => {
                // A note may follow the status with which a task is queued.
                let may_wait = matches!(update.event, Event::Status(_) | Event::Note(_));
                (self.waits.seq, self.waits.shown) = (may_wait.then_some(update.seq), None);
                let over =
                    matches!(&update.event, Event::Status(status) if self.reader.leaves_at(status.state));
                let events = self.translator.translate(&update).into_iter().flat_map(split).collect();
                (marked(events, over), (!over).then_some(self))
            }
            Err(why) => {
                let status =
                    if why == EXPIRED { StatusCode::UNAUTHORIZED } else { StatusCode::SERVICE_UNAVAILABLE };
                (vec![Err(ApiError::http(status, why))], None)
            }
        }
    }
}

fn marked(events: Vec<StreamResponse>, over: bool) -> Vec<Result<Item, ApiError>> {
    let count = events.len();
    events
        .into_iter()
        .zip(1..)
        .map(|(event, number)| Ok(Item { event, last: over && number == count }))
        .collect()
}
