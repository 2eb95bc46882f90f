//! Facts: a subject, a relation and an object, and the time in which they held.

use super::attribution::Attribution;
use crate::{
    error::Result,
    sql::{Row, params},
    tx::Tx,
};

macro_rules! select_facts {
    ($rest:literal) => {
        concat!(
            "SELECT id, scope, subject, relation, object, valid_from, valid_until, source, ended_by, created_at \
             FROM facts ",
            $rest
        )
    };
}

/// Something that held for a time.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fact {
    /// Given by [`Tx::add_fact`].
    pub id: u64,
    /// Whose it is.
    pub scope: String,
    /// Such as `billing`.
    pub subject: String,
    /// Such as `is owned by`.
    pub relation: String,
    /// Such as `alice`.
    pub object: String,
    /// The first moment at which it holds.
    pub valid_from: i64,
    /// The first moment at which it no longer holds.
    pub valid_until: Option<i64>,
    /// Who wrote it.
    pub source: Attribution,
    /// Who ended it afterwards.
    pub ended_by: Option<Attribution>,
    /// When it was written. Given by [`Tx::add_fact`].
    pub created_at: i64,
}

impl Fact {
    /// A fact for [`Tx::add_fact`].
    pub fn new(
        scope: String,
        [subject, relation, object]: [String; 3],
        valid_from: i64,
        valid_until: Option<i64>,
        source: Attribution,
    ) -> Self {
        Self {
            id: 0,
            scope,
            subject,
            relation,
            object,
            valid_from,
            valid_until,
            source,
            ended_by: None,
            created_at: 0,
        }
    }
}

/// Which facts are wanted. Parts match whole, in any letter case, and `None` matches all.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FactFilter {
    /// The subject.
    pub subject: Option<String>,
    /// The relation.
    pub relation: Option<String>,
    /// The object.
    pub object: Option<String>,
    /// The subject or the object.
    pub about: Option<String>,
    /// A moment at which the fact holds.
    pub at: Option<i64>,
}

fn read(row: &mut Row) -> Result<Fact> {
    Ok(Fact {
        id: row.count()?,
        scope: row.get()?,
        subject: row.get()?,
        relation: row.get()?,
        object: row.get()?,
        valid_from: row.get()?,
        valid_until: row.get()?,
        source: row.json()?,
        ended_by: row.json()?,
        created_at: row.get()?,
    })
}

impl Tx<'_> {
    /// Stores a fact, and returns it with its id.
    pub fn add_fact(&mut self, mut fact: Fact) -> Result<Fact> {
        fact.created_at = self.now();
        let Fact { scope, subject, relation, object, valid_from, valid_until, created_at, .. } = &fact;
        let [subject_key, relation_key, object_key] =
            [subject, relation, object].map(|part| part.to_lowercase());
        let (source, ended_by) =
            (serde_json::to_string(&fact.source)?, serde_json::to_string(&fact.ended_by)?);
        let sql = "INSERT INTO facts (scope, subject, relation, object, subject_key, relation_key, object_key, \
                   valid_from, valid_until, source, ended_by, created_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id";
        let values = params![
            scope,
            subject,
            relation,
            object,
            subject_key,
            relation_key,
            object_key,
            valid_from,
            valid_until,
            source,
            ended_by,
            created_at,
        ];
        fact.id = self.one(sql, values, |row| row.count())?.unwrap_or_default();
        Ok(fact)
    }

    /// Stores when a fact ends, and who ended it.
    pub fn end_fact(&mut self, fact: &Fact) -> Result<()> {
        let sql = "UPDATE facts SET valid_until = $2, ended_by = $3 WHERE id = $1";
        let ended_by = serde_json::to_string(&fact.ended_by)?;
        self.execute(sql, params![fact.id, fact.valid_until, ended_by])
    }

    /// Removes a fact, and returns it. A fact of another scope is not found.
    pub fn delete_fact(&mut self, scope: &str, id: u64) -> Result<Option<Fact>> {
        let fact = self.one(select_facts!("WHERE scope = $1 AND id = $2"), params![scope, id], read)?;
        self.execute("DELETE FROM facts WHERE scope = $1 AND id = $2", params![scope, id])?;
        Ok(fact)
    }

    /// How many facts a scope has.
    pub fn count_facts(&self, scope: &str) -> Result<u64> {
        let count =
            self.one("SELECT count(*) FROM facts WHERE scope = $1", params![scope], |row| row.count());
        Ok(count?.unwrap_or_default())
    }

    /// At most `most` of a scope's facts, the one that began last first.
    pub fn facts(&self, scope: &str, filter: &FactFilter, most: u32) -> Result<Vec<Fact>> {
        let FactFilter { subject, relation, object, about, at } = filter;
        let [subject, relation, object, about] =
            [subject, relation, object, about].map(|part| part.as_deref().map(str::to_lowercase));
        let sql = select_facts!(
            "WHERE scope = $1 AND subject_key = coalesce($2, subject_key) \
             AND relation_key = coalesce($3, relation_key) AND object_key = coalesce($4, object_key) \
             AND coalesce($5, subject_key) IN (subject_key, object_key) \
             AND valid_from <= coalesce($6, valid_from) AND coalesce(valid_until > $6, TRUE) \
             ORDER BY valid_from DESC, id DESC LIMIT $7"
        );
        self.all(sql, params![scope, subject, relation, object, about, at, most], read)
    }

    /// The newest `most` facts, of one scope or of all.
    pub fn latest_facts(&self, scope: Option<&str>, most: u32) -> Result<Vec<Fact>> {
        let sql = select_facts!("WHERE scope = coalesce($1, scope) ORDER BY id DESC LIMIT $2");
        self.all(sql, params![scope, most], read)
    }

    /// The next `most` facts after an id, of one scope or of all.
    pub fn facts_after(&self, scope: Option<&str>, after: u64, most: u32) -> Result<Vec<Fact>> {
        let sql = select_facts!("WHERE id > $2 AND scope = coalesce($1, scope) ORDER BY id LIMIT $3");
        self.all(sql, params![scope, after, most], read)
    }
}
