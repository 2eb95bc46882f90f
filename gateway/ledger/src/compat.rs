//! Names that version 0.1.0 exported, kept so that its users still compile.

use hopgate_refs::{ItemKind, RepoRef};
use serde::Serialize;

use crate::{error::Result, event::Event, notice::NodeEvent, outbox::OutboxEntry, thread::Thread, tx::Tx};

/// The former name of [`OutboxEntry`].
#[deprecated(note = "use `OutboxEntry`")]
pub type Letter = OutboxEntry;

/// The former name of [`NodeEvent`].
#[deprecated(note = "use `NodeEvent`")]
pub type News = NodeEvent;

impl Tx<'_> {
    /// The former name of [`Tx::enqueue`].
    #[deprecated(note = "use `enqueue`")]
    pub fn post(&mut self, lane: &str, body: &impl Serialize) -> Result<()> {
        self.enqueue(lane, body)
    }

    /// The former name of [`Tx::enqueue_once`].
    #[deprecated(note = "use `enqueue_once`")]
    pub fn post_once(&mut self, lane: &str, body: &impl Serialize) -> Result<()> {
        self.enqueue_once(lane, body)
    }

    /// The former name of [`Tx::next_outbox_entry`].
    #[deprecated(note = "use `next_outbox_entry`")]
    pub fn next_letter(&self, lane: &str) -> Result<Option<OutboxEntry>> {
        self.next_outbox_entry(lane)
    }

    /// The former name of [`Tx::failed_outbox_entries`].
    #[deprecated(note = "use `failed_outbox_entries`")]
    pub fn failed_letters(&self, limit: u32) -> Result<Vec<OutboxEntry>> {
        self.failed_outbox_entries(limit)
    }

    /// The former name of [`Tx::waiting_outbox_bodies`].
    #[deprecated(note = "use `waiting_outbox_bodies`")]
    pub fn waiting_letters(&self, lane: &str) -> Result<Vec<String>> {
        self.waiting_outbox_bodies(lane)
    }

    /// The former name of [`Tx::retry_outbox_entries`].
    #[deprecated(note = "use `retry_outbox_entries`")]
    pub fn revive_letters(&mut self) -> Result<usize> {
        self.retry_outbox_entries()
    }

    /// The former name of [`Tx::mark_processed`].
    #[deprecated(note = "use `mark_processed`")]
    pub fn hear(&mut self, source: &str, body: &str) -> Result<bool> {
        self.mark_processed(source, body)
    }

    /// The former name of [`Tx::processed`].
    #[deprecated(note = "use `processed`")]
    pub fn heard(&self, source: &str) -> Result<Option<String>> {
        self.processed(source)
    }

    /// The former name of [`Tx::tool_events`].
    #[deprecated(note = "use `tool_events`")]
    pub fn deeds(&self, task: &str, after: u64, through: u64) -> Result<Vec<Event>> {
        self.tool_events(task, after, through)
    }

    /// The former name of [`Tx::after_commit`].
    #[deprecated(note = "use `after_commit`")]
    pub fn afterwards(&mut self, hook: impl FnOnce(bool) + Send + 'static) {
        self.after_commit(hook)
    }

    /// [`Tx::thread_by_item`] on the default forge.
    #[deprecated(note = "use `thread_by_item`")]
    pub fn thread_by_issue(&self, repo: &str, issue: u64) -> Result<Option<Thread>> {
        self.thread_by_item(&RepoRef::stored(repo).item(ItemKind::Issue, issue))
    }

    /// [`Tx::thread_of_pull`] on the default forge.
    #[deprecated(note = "use `thread_of_pull`")]
    pub fn thread_by_pull(&self, repo: &str, number: u64) -> Result<Option<Thread>> {
        self.thread_of_pull(&RepoRef::stored(repo).item(ItemKind::Pull, number))
    }
}
