//! Stores the notes and facts of an export, with the checks of a client's own calls.
//!
//! Invariant: one call stores all of its lines or none, and what is there already is left as it is.

use hopgate_ledger::{
    Caller, Scope,
    memory::{Attribution, Fact, Note},
};
use hopgate_tasks::{Error, Result, rights::require, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    access::{Access, FLEET},
    call::Call,
    direct::{MemoryScope, permit, require_known},
    facts,
    input::{self, Moment},
    notes,
    service::Memory,
};

/// They are one transaction, which all other writes wait for.
const MOST_LINES: usize = 200;

/// Some lines of an export.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Import {
    /// At most 200. Each is a JSON object, or blank.
    pub lines: Vec<String>,
    /// How many lines of the file come before them, for errors.
    pub offset: usize,
    /// Whether to check them and store nothing.
    pub dry_run: bool,
}

/// What an import has done.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// How many notes are new.
    pub notes: u64,
    /// How many facts are new.
    pub facts: u64,
    /// How many entries were there already, or are facts that never held.
    pub skipped: u64,
}

/// What is read of a line. Its id, author and date are given anew.
#[derive(Deserialize)]
struct Line {
    scope: Option<String>,
    text: Option<String>,
    topic: Option<String>,
    subject: Option<String>,
    relation: Option<String>,
    object: Option<String>,
    from: Option<String>,
    until: Option<String>,
}

#[derive(Clone)]
enum Entry {
    Note(Note),
    /// With no `from`, it holds from now.
    Fact {
        scope: String,
        parts: [String; 3],
        from: Option<i64>,
        until: Option<i64>,
    },
}

/// Each line goes to the scope that it names, or else to the caller's own. A `scope` that is named takes all.
pub(crate) async fn import(
    memory: &Memory,
    caller: &Caller,
    scope: &MemoryScope,
    import: &Import,
) -> Result<Imported> {
    require(caller, Scope::Write)?;
    if import.lines.len() > MOST_LINES {
        return Err(Error::Invalid(format!("an import takes at most {MOST_LINES} lines at a time")));
    }
    let (own, repo) = scope.checked(caller)?;
    require_known(memory, repo.as_ref(), true).await?;
    let mut entries = Vec::new();
    for (index, line) in import.lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let number = import.offset.saturating_add(index + 1);
        entries.push((number, read(memory, caller, scope, line).await.map_err(|error| at(number, error))?));
    }
    if import.dry_run {
        return Ok(Imported::default());
    }
    let access = Access::of_client(memory, caller, own);
    let most = access.config.memory.max_notes;
    let storing = access.write(move |tx, writer| {
        let mut done = Imported::default();
        for (number, entry) in entries {
            let (count, is_new) = match entry {
                Entry::Note(mut note) => {
                    note.source = writer.source.clone();
                    (&mut done.notes, notes::store(tx, writer, note, most).map(|(_, is_new)| is_new))
                }
                Entry::Fact { scope, parts, from, until } => {
                    let fact =
                        Fact::new(scope, parts, from.unwrap_or(tx.now()), until, writer.source.clone());
                    (&mut done.facts, facts::store_if_new(tx, writer, fact))
                }
            };
            if is_new.map_err(|error| at(number, error))? { *count += 1 } else { done.skipped += 1 }
        }
        Ok(done)
    });
    let done = storing.await?;
    if done.notes > 0 {
        memory.behind.notify_one();
    }
    Ok(done)
}

async fn read(memory: &Memory, caller: &Caller, named: &MemoryScope, line: &str) -> Result<Entry> {
    let line: Line = serde_json::from_str(line).map_err(|error| {
        let error = text::line(&memory.store.mask(&error.to_string()), 200);
        Error::Invalid(format!(
            r#"it is not an entry ({error}); write one JSON object a line, such as {{"text": "…"}}"#
        ))
    })?;
    let written = line.scope.as_deref().filter(|_| named.is_default());
    let scope = match written.filter(|scope| *scope != FLEET).map(|scope| scope.split_once(':')) {
        None => named.clone(),
        Some(Some(("repo", repo))) => MemoryScope { repo: Some(repo.into()), client: None },
        Some(Some(("client", client))) => MemoryScope { repo: None, client: Some(client.into()) },
        Some(_) => {
            return Err(Error::Invalid("`scope` must be `repo:OWNER/NAME`, `client:ID` or `fleet`".into()));
        }
    };
    let ((own, repo), fleet) = (scope.checked(caller)?, written == Some(FLEET));
    require_known(memory, repo.as_ref(), true).await?;
    let access = Access::of_client(memory, caller, own).following_clone(caller, repo.as_ref()).await;
    let scope = access.written_scope(Some(fleet))?;
    let Line { text, topic, subject, relation, object, from, until, .. } = line;
    let (call, mut arguments, entry) = match (text, subject, relation, object) {
        (Some(text), None, None, None) => {
            let note = input::note(access.masker(), &text, access.config.memory.note_size)?;
            let note =
                Note::new(scope, notes::topic(&access, topic.as_deref())?, note, Attribution::default());
            (Call::Add, json!({ "text": text, "topic": topic }), Entry::Note(note))
        }
        (None, Some(subject), Some(relation), Some(object)) => {
            let part = |name, typed: &str| facts::part(&access, name, typed);
            let parts = [part("subject", &subject)?, part("relation", &relation)?, part("object", &object)?];
            let moment = |name, typed: &Option<String>| {
                Moment::read(name, typed.as_deref()).map(|read| Some(read?.first))
            };
            let (begins, ends) = (moment("from", &from)?, moment("until", &until)?);
            if ends.is_some_and(|ends| ends < begins.unwrap_or_else(hopgate_ledger::now)) {
                return Err(Error::Invalid(
                    "`until` is before `from`, which is now if it is left out".into(),
                ));
            }
            let arguments = json!({ "subject": subject, "relation": relation, "object": object, "from": from, "until": until });
            (Call::AddFact, arguments, Entry::Fact { scope, parts, from: begins, until: ends })
        }
        _ => {
            return Err(Error::Invalid(
                "it needs either `text`, or `subject`, `relation` and `object`".into(),
            ));
        }
    };
    let mut arguments = arguments.as_object_mut().map(std::mem::take).unwrap_or_default();
    arguments.extend(fleet.then(|| ("fleet".to_owned(), Value::Bool(true))));
    permit(&access.config.rules.policy, caller, repo.as_ref(), call, &arguments)?;
    Ok(entry)
}

/// Names the line that an error is about.
fn at(line: usize, error: Error) -> Error {
    let message = format!("line {line}: {error}");
    if matches!(error, Error::Forbidden(_) | Error::MissingScope(_)) {
        Error::Forbidden(message)
    } else if matches!(error, Error::Invalid(_)) {
        Error::Invalid(message)
    } else if matches!(error, Error::WrongState(_)) {
        Error::WrongState(message)
    } else {
        error
    }
}
