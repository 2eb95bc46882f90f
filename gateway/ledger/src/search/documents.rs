//! Reads what tasks are found by: their tags, and the words of their requests and answers.
//!
//! Only stored events are read, whose secrets are masked. A row that cannot be understood gives no terms, so that one
//! damaged task cannot hold up the index.

use std::collections::BTreeMap;

use hopgate_refs::ForgeName;
use serde::Deserialize;

use super::{
    tags::Tag,
    words::{self, Terms},
};
use crate::{error::Result, sql::params, thread::Thread, tx::Tx};

/// Of a longer request or answer, so many bytes of its beginning and of its end are searched.
const END_BYTES: usize = 64 << 10;

/// A task as the index has it.
pub(super) struct Document {
    /// Its `updated_at`.
    pub(super) at: i64,
    pub(super) terms: Terms,
}

/// The parts of an [`Event`](crate::Event) that are searched. Files are passed over without being decoded.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Said {
    Asked { text: String },
    Text(String),
}

/// A task's requests and its answer, each without the middle that is over the limit.
#[derive(Default)]
struct Texts([String; 2]);

impl Texts {
    fn add(&mut self, said: Said) {
        let [asked, answer] = &mut self.0;
        match said {
            Said::Asked { text } => {
                asked.extend([text.as_str(), "\n"]);
                answer.push('\n');
            }
            // A word may come in two pieces.
            Said::Text(piece) => answer.push_str(&piece),
        }
        self.0.iter_mut().filter(|text| text.len() > 4 * END_BYTES).for_each(cut_middle);
    }

    fn into_terms(mut self) -> Terms {
        self.0.iter_mut().for_each(cut_middle);
        words::of_text(&self.0.join("\n"))
    }
}

fn cut_middle(text: &mut String) {
    if text.len() > 2 * END_BYTES {
        let middle = text.floor_char_boundary(END_BYTES)..text.ceil_char_boundary(text.len() - END_BYTES);
        text.replace_range(middle, " ");
    }
}

/// The repository that a thread's tasks are shown with, and found by.
pub(super) fn repository_of(thread: &Thread) -> Option<String> {
    let repository = thread.repository().map(|repository| repository.to_string());
    repository.or_else(|| thread.issue_repository().map(|repo| repo.to_string()))
}

impl Tx<'_> {
    /// SQL for the members of the JSON array in a parameter, so that many tasks take one round trip.
    pub(super) fn members_of(&self, parameter: &str) -> String {
        match self.is_postgres() {
            true => format!("(SELECT json_array_elements_text(CAST({parameter} AS JSON)))"),
            false => format!("(SELECT value FROM json_each({parameter}))"),
        }
    }

    /// These tasks by id, with their tags and no words yet.
    pub(super) fn tagged(&self, ids: &[String]) -> Result<BTreeMap<String, Document>> {
        let sql = format!(
            "SELECT tasks.id, members.caller, updated_at, agent, state, outcome, terms, forge, repo, issue_repo \
             FROM tasks LEFT JOIN threads ON threads.id = tasks.thread \
             LEFT JOIN members ON members.thread = tasks.thread WHERE tasks.id IN {}",
            self.members_of("$1")
        );
        let mut documents = BTreeMap::<String, Document>::new();
        self.each(&sql, params![serde_json::to_string(ids)?], |row| {
            let (id, member, at): (String, Option<String>, i64) = (row.get()?, row.get()?, row.get()?);
            let Document { terms, .. } = documents.entry(id).or_insert(Document { at, terms: Terms::new() });
            if terms.is_empty() {
                let (agent, state, outcome) = (row.get()?, row.get()?, row.get()?);
                let client = row.json::<crate::terms::Terms>().ok().map(|terms| terms.caller.client);
                let forge = ForgeName::stored(&row.get::<Option<String>>()?.unwrap_or_default());
                let thread = Thread { forge, repo: row.get()?, issue_repo: row.get()?, ..Thread::default() };
                let values: [(Tag, Option<String>); 5] = [
                    (Tag::Agent, agent),
                    (Tag::State, state),
                    (Tag::Outcome, outcome),
                    (Tag::Client, client),
                    (Tag::Repo, repository_of(&thread)),
                ];
                terms.extend(values.into_iter().filter_map(|(tag, value)| Some(tag.of(&value?))));
            }
            terms.extend(member.map(|member| Tag::Reader.of(&member)));
            Ok(true)
        })?;
        Ok(documents)
    }

    /// Visits the words of each of these tasks that has a text, for as long as `visit` returns true.
    /// Returns whether it always did.
    pub(super) fn each_text(
        &self,
        ids: &[String],
        mut visit: impl FnMut(&str, Terms) -> bool,
    ) -> Result<bool> {
        let sql = format!(
            "SELECT task, body FROM events WHERE task IN {} AND kind IN ('asked', 'text') ORDER BY task, seq",
            self.members_of("$1")
        );
        let (mut current, mut goes_on) = (None::<(String, Texts)>, true);
        self.each(&sql, params![serde_json::to_string(ids)?], |row| {
            let task: String = row.get()?;
            if let Some((id, texts)) = current.take_if(|(id, _)| *id != task) {
                goes_on = visit(&id, texts.into_terms());
            }
            if let Ok(said) = row.json() {
                current.get_or_insert_with(|| (task, Texts::default())).1.add(said);
            }
            Ok(goes_on)
        })?;
        Ok(goes_on && current.is_none_or(|(id, texts)| visit(&id, texts.into_terms())))
    }
}
