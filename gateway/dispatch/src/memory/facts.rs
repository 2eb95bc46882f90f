//! Facts that change: adds and ends them, and says what held when.
//!
//! Invariant: two facts with the same three parts never hold at the same time in one scope.

use hopgate_ledger::{
    Tx,
    memory::{Fact, FactFilter},
};
use hopgate_tasks::{Error, Result};
use serde::Deserialize;

use super::{
    access::{Access, Writer},
    answer::{MemoryAnswer, MemoryEntry},
    input::{self, Id, Moment},
};

const MOST_PER_SCOPE: u32 = 10_000;
const MOST_PER_ANSWER: u32 = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Add {
    subject: String,
    relation: String,
    object: String,
    from: Option<String>,
    until: Option<String>,
    replace: Option<bool>,
    fleet: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct End {
    subject: String,
    relation: String,
    object: Option<String>,
    at: Option<String>,
    fleet: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Query {
    about: Option<String>,
    subject: Option<String>,
    relation: Option<String>,
    object: Option<String>,
    as_of: Option<String>,
    timeline: Option<bool>,
}

pub(super) fn part(access: &Access, name: &str, typed: &str) -> Result<String> {
    input::label(access.masker(), name, Some(typed))?.ok_or_else(|| {
        Error::Invalid(format!("`{name}` is empty; a fact has a subject, a relation and an object"))
    })
}

fn end_of(fact: &Fact) -> i64 {
    fact.valid_until.unwrap_or(i64::MAX)
}

fn ids(entries: &[MemoryEntry]) -> String {
    entries.iter().map(|entry| entry.id.as_str()).collect::<Vec<_>>().join(", ")
}

/// A fact that would end before it began is left as one that never held.
fn end_all(tx: &mut Tx, writer: &Writer, facts: Vec<Fact>, at: i64) -> Result<Vec<MemoryEntry>> {
    let end_one = |mut fact: Fact| {
        (fact.valid_until, fact.ended_by) = (Some(at.max(fact.valid_from)), Some(writer.source.clone()));
        tx.end_fact(&fact)?;
        let entry = fact.into();
        writer.audit(tx, "end", &entry)?;
        Ok(entry)
    };
    facts.into_iter().map(end_one).collect()
}

pub(super) async fn add(access: &Access<'_>, add: Add) -> Result<MemoryAnswer> {
    let scope = access.written_scope(add.fleet)?;
    let parts = [
        part(access, "subject", &add.subject)?,
        part(access, "relation", &add.relation)?,
        part(access, "object", &add.object)?,
    ];
    let from = Moment::read("from", add.from.as_deref())?;
    let until = Moment::read("until", add.until.as_deref())?.map(|until| until.first);
    let storing = access.write(move |tx, writer| {
        let from = from.map_or(tx.now(), |from| from.first);
        let fact = Fact::new(scope, parts, from, until, writer.source.clone());
        store(tx, writer, fact, add.replace == Some(true))
    });
    storing.await
}

/// Stores a fact unless it never held, or its scope says the same for any of its time. Returns whether it did.
pub(super) fn store_if_new(tx: &mut Tx, writer: &Writer, fact: Fact) -> Result<bool> {
    let mut filter = FactFilter::default();
    [filter.subject, filter.relation, filter.object] =
        [&fact.subject, &fact.relation, &fact.object].map(|part| Some(part.clone()));
    let overlaps = |other: &Fact| other.valid_from.max(fact.valid_from) < end_of(other).min(end_of(&fact));
    if end_of(&fact) == fact.valid_from
        || tx.facts(&fact.scope, &filter, MOST_PER_SCOPE)?.iter().any(overlaps)
    {
        return Ok(false);
    }
    store(tx, writer, fact, false).map(|_| true)
}

fn store(tx: &mut Tx, writer: &Writer, fact: Fact, replace: bool) -> Result<MemoryAnswer> {
    let (from, until) = (fact.valid_from, end_of(&fact));
    if until <= from {
        return Err(Error::Invalid(
            "`until` must be later than `from`, which is now if it is left out".into(),
        ));
    }
    let mut filter = FactFilter::default();
    (filter.subject, filter.relation) = (Some(fact.subject.clone()), Some(fact.relation.clone()));
    let related = tx.facts(&fact.scope, &filter, MOST_PER_SCOPE)?.into_iter();
    let (mut same, others): (Vec<_>, Vec<_>) = related
        .filter(|other| other.valid_from.max(from) < end_of(other).min(until))
        .partition(|other| other.object.to_lowercase() == fact.object.to_lowercase());
    if let Some(later) = others.iter().find(|other| replace && other.valid_from > from) {
        let id = Id::Fact(later.id);
        return Err(Error::WrongState(format!(
            "{id} begins later and would never have held; give an `until` before it, or forget it first"
        )));
    }

    let (verb, entry) = match same.pop() {
        Some(same) if same.valid_from <= from && until <= end_of(&same) => ("Already stored", same.into()),
        Some(same) => {
            let id = Id::Fact(same.id);
            return Err(Error::WrongState(format!(
                "{id} says the same for a part of that time; forget it first, or give other dates"
            )));
        }
        None if tx.count_facts(&fact.scope)? >= MOST_PER_SCOPE.into() => {
            return Err(Error::WrongState(format!(
                "`{}` is full at {MOST_PER_SCOPE} facts; forget some",
                fact.scope
            )));
        }
        None => {
            let entry: MemoryEntry = tx.add_fact(fact)?.into();
            writer.audit(tx, "add", &entry)?;
            ("Stored", entry)
        }
    };
    let mut summary = format!("{verb} as {} in {}.", entry.id, entry.scope);
    let ended = if replace { end_all(tx, writer, others, from)? } else { Vec::new() };
    if !ended.is_empty() {
        summary += &format!(" Ended {}.", ids(&ended));
    }
    Ok(MemoryAnswer::new(summary, std::iter::once(entry).chain(ended).collect()))
}

pub(super) async fn end(access: &Access<'_>, end: End) -> Result<MemoryAnswer> {
    let (scope, at) = (access.written_scope(end.fleet)?, Moment::read("at", end.at.as_deref())?);
    let mut filter = FactFilter::default();
    filter.subject = Some(part(access, "subject", &end.subject)?);
    filter.relation = Some(part(access, "relation", &end.relation)?);
    filter.object = input::label(access.masker(), "object", end.object.as_deref())?;
    let ending = access.write(move |tx, writer| {
        let at = at.unwrap_or(Moment::instant(tx.now()));
        let mut holding = tx.facts(&scope, &filter, MOST_PER_SCOPE)?;
        holding.retain(|fact| fact.valid_from <= at.last && at.first.max(fact.valid_from) < end_of(fact));
        if holding.is_empty() {
            return Err(Error::WrongState(format!(
                "no such fact holds in `{scope}` at that time; see its timeline"
            )));
        }
        end_all(tx, writer, holding, at.first)
    });
    let ended = ending.await?;
    Ok(MemoryAnswer::new(format!("Ended {}.", ids(&ended)), ended))
}

pub(super) async fn query(access: &Access<'_>, query: Query) -> Result<MemoryAnswer> {
    let label = |name, typed: &Option<String>| input::label(access.masker(), name, typed.as_deref());
    let mut filter = FactFilter::default();
    (filter.about, filter.subject) = (label("about", &query.about)?, label("subject", &query.subject)?);
    (filter.relation, filter.object) = (label("relation", &query.relation)?, label("object", &query.object)?);
    let (as_of, timeline) = (Moment::read("as_of", query.as_of.as_deref())?, query.timeline == Some(true));
    if timeline && as_of.is_some() {
        return Err(Error::Invalid("a timeline covers all dates; leave out `as_of` or `timeline`".into()));
    }
    let scopes = access.read_scopes();
    let reading = access.memory.store.read(move |tx| {
        filter.at = (!timeline).then(|| as_of.map_or(tx.now(), |as_of| as_of.last));
        scopes
            .iter()
            .map(|scope| Ok(tx.facts(scope, &filter, MOST_PER_ANSWER + 1)?))
            .collect::<Result<Vec<_>>>()
    });
    let mut facts = reading.await?.concat();
    facts.sort_by_key(|fact| (fact.valid_from, fact.id));
    let left_out = facts.len().saturating_sub(MOST_PER_ANSWER as usize);
    let answer =
        MemoryAnswer::listing(facts.into_iter().skip(left_out).map(Into::into).collect(), "No fact matches.");
    Ok(match left_out {
        0 => answer,
        _ => answer.with_notice(format!(
            "These are the latest {MOST_PER_ANSWER}. Ask more narrowly for the others."
        )),
    })
}
