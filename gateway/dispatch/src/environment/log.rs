//! Keeps the end of a set-up's output for everyone who waits for it.

use tokio::sync::watch;

/// How much of the log's end is kept.
const KEPT_LOG: usize = 4000;

/// The end of a set-up's output, with secrets masked.
#[derive(Clone, Default)]
pub(super) struct Log(watch::Sender<Tail>);

#[derive(Default)]
pub(super) struct Tail {
    text: String,
    /// How many bytes came before it.
    dropped: usize,
}

impl Log {
    pub(super) fn write(&self, text: &str) {
        self.0.send_modify(|tail| {
            tail.text.push_str(text);
            let excess = tail.text.ceil_char_boundary(tail.text.len().saturating_sub(KEPT_LOG));
            tail.text.drain(..excess);
            tail.dropped += excess;
        });
    }

    /// Reports each write.
    pub(super) fn subscribe(&self) -> watch::Receiver<Tail> {
        self.0.subscribe()
    }

    /// What is kept of all that came after `seen` bytes, and moves `seen` to the end.
    pub(super) fn read(&self, seen: &mut usize) -> String {
        let Tail { text, dropped } = &*self.0.borrow();
        let gap = if *seen < *dropped { "…" } else { "" };
        let new = text.get(seen.saturating_sub(*dropped)..).unwrap_or_default();
        *seen = dropped + text.len();
        format!("{gap}{new}").trim().to_owned()
    }
}
