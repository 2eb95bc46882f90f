//! What memory answers: entries for programs, and the same as short text for models and people.

use std::fmt::{self, Write};

use chrono::{DateTime, NaiveTime, SecondsFormat};
use hopgate_ledger::memory::{Attribution, Fact, Note};
use hopgate_tasks::text;
use serde::{Serialize, Serializer};

use super::input::Id;

/// The answer to a call of memory.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemoryAnswer {
    /// The whole answer as text.
    pub summary: String,
    /// What was found or changed.
    pub entries: Vec<MemoryEntry>,
    /// Why meaning played no part, or not for all notes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    /// Whether the sentence model is being fetched.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fetching: bool,
}

impl MemoryAnswer {
    pub(super) fn new(summary: String, entries: Vec<MemoryEntry>) -> Self {
        Self { summary, entries, notice: None, fetching: false }
    }

    pub(super) fn listing(entries: Vec<MemoryEntry>, if_none: &str) -> Self {
        let listed: Vec<_> = entries.iter().map(ToString::to_string).collect();
        Self::new(if listed.is_empty() { if_none.into() } else { listed.join("\n\n") }, entries)
    }

    pub(super) fn with_notice(self, notice: String) -> Self {
        Self { summary: format!("{}\n\n{notice}", self.summary), notice: Some(notice), ..self }
    }

    pub(super) fn without_meaning(self, why: &hopgate_memory::Error) -> Self {
        let fetching = matches!(why, hopgate_memory::Error::Fetching { .. });
        Self { fetching, ..self.with_notice(format!("Search goes by words only: {why}.")) }
    }
}

/// A note or a fact, with its source.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct MemoryEntry {
    /// `n` and a number for a note, `f` and a number for a fact.
    pub id: String,
    /// `repo:OWNER/NAME`, `client:ID` or `fleet`.
    pub scope: String,
    #[serde(flatten)]
    content: Content,
    #[serde(flatten)]
    source: Attribution,
    at: Time,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Content {
    Note {
        topic: Option<String>,
        text: String,
    },
    Fact {
        subject: String,
        relation: String,
        object: String,
        from: Time,
        until: Option<Time>,
        ended_by: Option<Attribution>,
    },
}

impl From<Note> for MemoryEntry {
    fn from(Note { id, scope, topic, text, source, created_at, .. }: Note) -> Self {
        Self {
            id: Id::Note(id).to_string(),
            scope,
            content: Content::Note { topic, text },
            source,
            at: Time(created_at),
        }
    }
}

impl From<Fact> for MemoryEntry {
    fn from(fact: Fact) -> Self {
        let Fact { id, scope, subject, relation, object, ended_by, source, .. } = fact;
        let (from, until) = (Time(fact.valid_from), fact.valid_until.map(Time));
        let content = Content::Fact { subject, relation, object, from, until, ended_by };
        Self { id: Id::Fact(id).to_string(), scope, content, source, at: Time(fact.created_at) }
    }
}

impl MemoryEntry {
    pub(super) fn words(&self) -> String {
        match &self.content {
            Content::Note { text, .. } => text.clone(),
            Content::Fact { subject, relation, object, .. } => format!("{subject} | {relation} | {object}"),
        }
    }
}

/// A line about the entry, then its words as a quote, in which they cannot pass for another entry's source.
impl fmt::Display for MemoryEntry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut about = format!("[{}] {}", self.id, self.scope);
        match &self.content {
            Content::Note { topic: Some(topic), .. } => write!(about, ", topic {topic:?}")?,
            Content::Note { topic: None, .. } => {}
            Content::Fact { from, until: Some(until), .. } => write!(about, ", from {from} until {until}")?,
            Content::Fact { from, until: None, .. } => write!(about, ", since {from}")?,
        }
        write!(about, ", by {}", self.source.agent.as_ref().unwrap_or(&self.source.client))?;
        if let Some(task) = &self.source.task {
            write!(about, " in task {task}")?;
        }
        let day = self.at.utc().date_naive();
        write!(out, "{} on {day}\n{}", text::line(&about, 1000), text::quote(&self.words()).trim_end())
    }
}

/// Milliseconds since 1970.
#[derive(Debug, Clone, Copy)]
struct Time(i64);

impl Time {
    fn utc(self) -> DateTime<chrono::Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.utc().to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

/// Midnight is shown as the bare date that it was most likely given as.
impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.utc() {
            time if time.time() == NaiveTime::MIN => write!(out, "{}", time.date_naive()),
            time => out.write_str(&time.to_rfc3339_opts(SecondsFormat::Secs, true)),
        }
    }
}
