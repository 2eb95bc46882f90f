//! Carries messages to a CLI that takes input while it works.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use sha2::{Digest, Sha256};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

/// The way into a running turn. Clones share it. It is closed unless the turn's runner has opened it.
#[derive(Debug, Clone, Default)]
pub struct Inbox(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    /// Takes each message with the UUID by which the CLI reports it.
    sender: Option<UnboundedSender<(String, String)>>,
    /// The caller's number of each message that the CLI has not taken up yet, by that UUID.
    unheard: HashMap<String, u64>,
}

impl Inbox {
    /// Passes a message on. [`Event::Heard`](crate::Event::Heard) with this `number` follows when the model gets it.
    /// False if the turn takes no input now.
    pub fn offer(&self, task: &str, number: u64, text: String) -> bool {
        let (mut state, uuid) = (self.state(), message_uuid(task, number));
        let is_taken = state.sender.as_ref().is_some_and(|sender| sender.send((uuid.clone(), text)).is_ok());
        if is_taken {
            state.unheard.insert(uuid, number);
        }
        is_taken
    }

    pub(crate) fn open(&self) -> UnboundedReceiver<(String, String)> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.state().sender = Some(sender);
        receiver
    }

    /// Takes no more. Returns whether the CLI has messages that it has not taken up.
    pub(crate) fn close(&self) -> bool {
        let mut state = self.state();
        state.sender = None;
        !state.unheard.is_empty()
    }

    /// The number of the message with this UUID, the first time that the CLI names it.
    pub(crate) fn heard(&self, uuid: &str) -> Option<u64> {
        self.state().unheard.remove(uuid)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The same after a restart, so that the CLI's session can be searched for it.
pub(crate) fn message_uuid(task: &str, number: u64) -> String {
    let mut bytes = [0; 16];
    bytes.iter_mut().zip(Sha256::digest(format!("{task} {number}"))).for_each(|(to, from)| *to = from);
    uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
}
