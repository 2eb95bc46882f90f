//! The full-text index of settled tasks, in each dialect: FTS5 on SQLite, and a `tsvector` with GIN on PostgreSQL.
//!
//! On SQLite a task's row number is its time followed by a counter. A period is then a range that FTS5 can seek to,
//! and matches come latest first.
//!
//! Invariant: a lookup reads the rows that match, and never the whole history.

use super::{documents::Document, words::Terms};
use crate::{
    error::Result,
    sql::{Row, params},
    tx::Tx,
};

/// For each match of a rare term, FTS5 decodes one page of each common term. So its pages are small.
pub(crate) const SQLITE_INDEX: &str = "\
    CREATE TABLE search_tasks (id INTEGER PRIMARY KEY, task TEXT NOT NULL UNIQUE); \
    CREATE VIRTUAL TABLE search_terms \
    USING fts5 (terms, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'); \
    INSERT INTO search_terms (search_terms, rank) VALUES ('pgsz', 500);";
/// Each lookup reads all of GIN's list of new entries, so that is kept short.
pub(crate) const POSTGRES_INDEX: &str = "\
    CREATE TABLE search_tasks (task TEXT PRIMARY KEY, at BIGINT NOT NULL, terms TSVECTOR NOT NULL); \
    CREATE INDEX search_tasks_by_time ON search_tasks (at, task); \
    CREATE INDEX search_tasks_by_term ON search_tasks USING gin (terms) WITH (gin_pending_list_limit = 256);";

/// Leaves PostgreSQL only bitmap scans. With a limit it might else read the table, in the hope of early matches.
const ONLY_BITMAPS: &str = "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL jit = off; \
    SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off";
const ANY_SCAN: &str = "SET LOCAL enable_seqscan = DEFAULT; SET LOCAL enable_indexscan = DEFAULT";

const COUNTER_BITS: u32 = 20;

pub(super) const SQLITE_BY_TERMS: &str = "SELECT id, task FROM search_terms \
    CROSS JOIN search_tasks ON id = search_terms.rowid \
    WHERE search_terms MATCH $1 AND search_terms.rowid BETWEEN $2 AND $3 \
    AND task NOT IN (SELECT value FROM json_each($4)) ORDER BY search_terms.rowid DESC";
pub(super) const SQLITE_BY_TIME: &str = "SELECT id, task FROM search_tasks WHERE id BETWEEN $2 AND $3 \
    AND task NOT IN (SELECT value FROM json_each($4)) ORDER BY id DESC";

/// A task's `updated_at` and id, by which matches are ordered.
pub(super) type SortKey = (i64, String);

/// What to look up.
pub(super) struct Lookup {
    pub(super) terms: Terms,
    pub(super) since: Option<i64>,
    pub(super) before: Option<i64>,
    /// The ids of the tasks whose entries may be out of date.
    pub(super) except: Vec<String>,
}

impl Lookup {
    pub(super) fn covers(&self, at: i64) -> bool {
        self.since.is_none_or(|since| at >= since) && self.before.is_none_or(|before| at < before)
    }

    /// A query for all terms. None has a quote or a backslash.
    fn query(&self, quote: char, and: &str) -> String {
        Vec::from_iter(self.terms.iter().map(|term| format!("{quote}{term}{quote}"))).join(and)
    }
}

/// The first row number of a millisecond.
fn first_row(at: i64) -> i64 {
    at.clamp(0, i64::MAX >> COUNTER_BITS) << COUNTER_BITS
}

fn last_row(at: i64) -> i64 {
    first_row(at) | ((1 << COUNTER_BITS) - 1)
}

fn joined(terms: &Terms) -> String {
    Vec::from_iter(terms.iter().map(String::as_str)).join(" ")
}

impl Tx<'_> {
    /// Adds tasks to the index, in place of what it had of them.
    pub(super) fn store_documents(&mut self, mut documents: Vec<(&String, &Document)>) -> Result<()> {
        if self.is_postgres() {
            let sql = "INSERT INTO search_tasks VALUES ($1, $2, array_to_tsvector(string_to_array($3, ' '))) \
                       ON CONFLICT (task) DO UPDATE SET at = excluded.at, terms = excluded.terms";
            let mut rows = documents.into_iter();
            return rows
                .try_for_each(|(task, it)| self.execute(sql, params![task, it.at, joined(&it.terms)]));
        }
        // FTS5 writes a new segment whenever a row number is lower than the one before, or another statement needs that.
        documents.sort_by_key(|(_, document)| document.at);
        let mut rows = Vec::new();
        for (task, Document { at, terms }) in documents {
            let find = "SELECT id FROM search_tasks WHERE task = $1";
            if let Some(old) = self.one(find, params![task], |row| row.get::<i64>())? {
                self.execute("DELETE FROM search_terms WHERE rowid = $1", params![old])?;
                self.execute("DELETE FROM search_tasks WHERE id = $1", params![old])?;
            }
            let last = "SELECT id FROM search_tasks WHERE id BETWEEN $1 AND $2 ORDER BY id DESC LIMIT 1";
            let last = self.one(last, params![first_row(*at), last_row(*at)], |row| row.get::<i64>())?;
            let id = last.map_or(first_row(*at), |last| last.saturating_add(1));
            self.execute("INSERT INTO search_tasks VALUES ($1, $2)", params![id, task])?;
            rows.push((id, joined(terms)));
        }
        let sql = "INSERT INTO search_terms (rowid, terms) VALUES ($1, $2)";
        rows.iter().try_for_each(|(id, terms)| self.execute(sql, params![id, terms]))
    }

    /// Up to `most` matches, whichever are found first.
    pub(super) fn any_indexed(&self, lookup: &Lookup, most: usize) -> Result<Vec<SortKey>> {
        if !self.is_postgres() {
            return self.on_sqlite(lookup, None, most);
        }
        self.connection.script(ONLY_BITMAPS)?;
        let keys = self.on_postgres(lookup, None, "", most)?;
        self.connection.script(ANY_SCAN).map(|()| keys)
    }

    /// At least the `most` latest matches after a key, if there are so many. It is for lookups with many matches.
    pub(super) fn latest_indexed(
        &self,
        lookup: &Lookup,
        after: Option<&SortKey>,
        most: usize,
    ) -> Result<Vec<SortKey>> {
        match self.is_postgres() {
            true => self.on_postgres(lookup, after, "ORDER BY at DESC, task DESC", most),
            false => self.on_sqlite(lookup, after, most),
        }
    }

    fn on_sqlite(&self, lookup: &Lookup, after: Option<&SortKey>, most: usize) -> Result<Vec<SortKey>> {
        let sql = if lookup.terms.is_empty() { SQLITE_BY_TIME } else { SQLITE_BY_TERMS };
        let first = lookup.since.map_or(0, first_row);
        let ends = [lookup.before.map(|at| first_row(at) - 1), after.map(|(at, _)| last_row(*at))];
        let last = ends.into_iter().flatten().min().unwrap_or(i64::MAX);
        let (query, except) = (lookup.query('"', " "), serde_json::to_string(&lookup.except)?);
        let mut keys = Vec::<SortKey>::new();
        self.each(sql, params![query, first, last, except], |row| {
            let key = (row.get::<i64>()? >> COUNTER_BITS, row.get()?);
            // The tasks of one millisecond come in no order, so it is read to its end.
            let is_wanted = keys.len() < most || keys.last().is_some_and(|(at, _)| *at == key.0);
            if is_wanted && after.is_none_or(|after| key < *after) {
                keys.push(key);
            }
            Ok(is_wanted)
        })?;
        Ok(keys)
    }

    fn on_postgres(
        &self,
        lookup: &Lookup,
        after: Option<&SortKey>,
        order: &str,
        most: usize,
    ) -> Result<Vec<SortKey>> {
        // A condition that always holds would still tempt the planner to its index.
        let conditions = [
            (!lookup.terms.is_empty(), " AND terms @@ CAST($1 AS TSQUERY)"),
            (lookup.since.is_some(), " AND at >= $2"),
            (lookup.before.is_some(), " AND at < $3"),
            (after.is_some(), " AND (at, task) < ($4, $5)"),
        ];
        let conditions = String::from_iter(conditions.iter().filter(|it| it.0).map(|it| it.1));
        let sql = format!(
            "SELECT at, task FROM search_tasks WHERE task NOT IN {}{conditions} {order} LIMIT $7",
            self.members_of("$6")
        );
        let (query, except) = (lookup.query('\'', " & "), serde_json::to_string(&lookup.except)?);
        let (at, task, most) = (after.map(|key| key.0), after.map(|key| &key.1), most as u64);
        let key = |row: &mut Row| Ok((row.get()?, row.get()?));
        self.all(&sql, params![query, lookup.since, lookup.before, at, task, except, most], key)
    }
}
