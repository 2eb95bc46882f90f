//! Runs a turn as a task of its own and hands out its events as a stream.

use futures::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{Ending, Event, Events};

const BUFFER: usize = 64;

/// Where a turn sends its events. A reader that falls behind slows the turn down.
#[derive(Clone)]
pub(crate) struct EventSender(mpsc::Sender<Event>);

impl EventSender {
    pub(crate) async fn send(&self, event: Event) {
        // With no reader the turn is being canceled already.
        let _ = self.0.send(event).await;
    }
}

/// The turn gets a token that also fires when the stream is dropped, and its ending is the last event.
pub(crate) fn spawn<F>(
    cancel: &CancellationToken,
    turn: impl FnOnce(EventSender, CancellationToken) -> F,
) -> Events
where
    F: Future<Output = Ending> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(BUFFER);
    let sender = EventSender(sender);
    let cancel = cancel.child_token();
    let turn = turn(sender.clone(), cancel.clone());
    tokio::spawn(async move { sender.send(Event::Result(turn.await)).await }.in_current_span());
    let on_drop = cancel.drop_guard();
    ReceiverStream::new(receiver).inspect(move |_| _ = &on_drop).boxed()
}
