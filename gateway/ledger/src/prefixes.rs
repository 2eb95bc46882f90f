//! Finds tasks and contexts by the start of a UUID. A `member` limits a search to that caller's threads.

use crate::{error::Result, sql::params, tx::Tx};

const TASKS: &str = "SELECT id FROM tasks WHERE id >= $1 AND id <= $2 AND id LIKE $3 AND (CAST($4 AS TEXT) IS NULL \
    OR EXISTS (SELECT 1 FROM members WHERE members.thread = tasks.thread AND caller = $4)) ORDER BY id DESC LIMIT $5";
const CONTEXTS: &str = "SELECT context FROM threads WHERE context >= $1 AND context <= $2 AND context LIKE $3 \
    AND (CAST($4 AS TEXT) IS NULL OR EXISTS (SELECT 1 FROM members WHERE members.thread = threads.id AND caller = $4)) \
    ORDER BY context DESC LIMIT $5";

impl Tx<'_> {
    /// The newest `most` task ids that start with `prefix`, which is in lower case.
    pub fn task_ids_from(&self, prefix: &str, member: Option<&str>, most: u32) -> Result<Vec<String>> {
        self.uuids_from(TASKS, prefix, member, most)
    }

    /// The same for contexts. Only those that are UUIDs are found.
    pub fn contexts_from(&self, prefix: &str, member: Option<&str>, most: u32) -> Result<Vec<String>> {
        self.uuids_from(CONTEXTS, prefix, member, most)
    }

    fn uuids_from(&self, sql: &str, prefix: &str, member: Option<&str>, most: u32) -> Result<Vec<String>> {
        // Bounds that are whole UUIDs hold in every collation, whatever it makes of a dash.
        let rest = "00000000-0000-0000-0000-000000000000".get(prefix.len()..).unwrap_or_default();
        let [first, last, pattern] =
            ["0", "f", "_"].map(|digit| format!("{prefix}{}", rest.replace('0', digit)));
        self.all(sql, params![first, last, pattern, member, most], |row| row.get())
    }
}
