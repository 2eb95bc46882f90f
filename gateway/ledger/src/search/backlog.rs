//! Keeps the index up to date. A task that settles only gets a row in the backlog, and is indexed later with others.
//!
//! Invariant: a settled task is in the backlog, or the index has it as it is now. Its row goes in the commit that
//! indexes it, and only if its mark is still the one that was read with it.

use std::collections::BTreeMap;

use super::{
    documents::{Document, repository_of},
    words::Terms,
};
use crate::{
    error::Result,
    locks::{Key, SEARCH_INDEX},
    sql::params,
    thread::Thread,
    tx::Tx,
};

/// These two keep a batch's write short, as other writes wait for it on SQLite.
const BATCH_TASKS: u32 = 256;
const BATCH_BYTES: usize = 128 << 10;
/// Of one task's words. The limit on texts keeps to this but for odd ligatures, and a `tsvector` holds only 1 MiB.
const MAX_TERM_BYTES: usize = 900 << 10;

/// Tasks of the backlog, read and ready to be written to the index.
pub(crate) struct Batch {
    /// Each one's id and mark.
    rows: Vec<(String, i64)>,
    documents: BTreeMap<String, Document>,
    pub(crate) is_last: bool,
}

fn new_mark() -> i64 {
    uuid::Uuid::new_v4().as_u64_pair().1.cast_signed()
}

impl Tx<'_> {
    /// Has a settled task indexed. On PostgreSQL the statement travels with the commit.
    pub(crate) fn index_task_later(&mut self, task: &str) -> Result<()> {
        let sql = "INSERT INTO search_backlog VALUES ($1, $2) ON CONFLICT (task) DO UPDATE SET mark = $2";
        self.execute(sql, params![task, new_mark()])
    }

    /// Has a thread's settled tasks indexed again.
    pub(crate) fn index_thread_later(&mut self, thread: &str) -> Result<()> {
        let sql = "INSERT INTO search_backlog SELECT id, $2 FROM tasks WHERE thread = $1 AND settled_at IS NOT NULL \
                   ON CONFLICT (task) DO UPDATE SET mark = $2";
        self.execute(sql, params![thread, new_mark()])
    }

    /// The same, if a thread that is about to be stored has another repository than before.
    pub(crate) fn index_thread_if_moved(&mut self, thread: &Thread) -> Result<()> {
        match self.thread(&thread.id)? {
            Some(before) if repository_of(&before) != repository_of(thread) => {
                self.index_thread_later(&thread.id)
            }
            _ => Ok(()),
        }
    }

    /// For a new ledger whose tasks were copied in as rows. An older format has no index.
    pub(crate) fn index_copied_tasks_later(&mut self) -> Result<()> {
        if self.columns("search_backlog")?.is_empty() {
            return Ok(());
        }
        self.execute(
            "INSERT INTO search_backlog SELECT id, 0 FROM tasks WHERE settled_at IS NOT NULL",
            params![],
        )
    }

    /// The ids and marks of the backlog's oldest tasks.
    pub(super) fn search_backlog(&self, most: u32) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT task, mark FROM search_backlog ORDER BY task LIMIT $1";
        self.all(sql, params![most], |row| Ok((row.get()?, row.get()?)))
    }

    /// `None` if the backlog is empty. This is the slow half of indexing, and needs no writer.
    pub(crate) fn next_search_batch(&self) -> Result<Option<Batch>> {
        let mut rows = self.search_backlog(BATCH_TASKS)?;
        if rows.is_empty() {
            return Ok(None);
        }
        let ids = Vec::from_iter(rows.iter().map(|(id, _)| id.clone()));
        let (mut documents, mut texts, mut bytes) = (self.tagged(&ids)?, BTreeMap::<String, Terms>::new(), 0);
        let is_whole = self.each_text(&ids, |id, words| {
            let mut own = 0;
            let fitting = words.into_iter().take_while(|word| {
                own += word.len();
                own <= MAX_TERM_BYTES
            });
            texts.insert(id.into(), fitting.collect());
            bytes += own;
            bytes < BATCH_BYTES
        })?;
        let is_last = is_whole && rows.len() < BATCH_TASKS as usize;
        rows.retain(|(id, _)| is_whole || texts.contains_key(id));
        for (id, document) in &mut documents {
            document.terms.extend(texts.remove(id).into_iter().flatten());
        }
        Ok(Some(Batch { rows, documents, is_last }))
    }

    /// Writes those of a batch's tasks to the index that have neither changed nor been indexed since it was read.
    pub(crate) fn index_batch(&mut self, batch: &Batch) -> Result<()> {
        // Nodes take turns, so what is current here stays so as far as other indexers go.
        self.lock(Key::Name, SEARCH_INDEX)?;
        let ids = serde_json::to_string(&Vec::from_iter(batch.rows.iter().map(|(id, _)| id)))?;
        let sql = format!("SELECT task, mark FROM search_backlog WHERE task IN {}", self.members_of("$1"));
        let marks: BTreeMap<String, i64> =
            self.all(&sql, params![ids], |row| Ok((row.get()?, row.get()?)))?.into_iter().collect();
        let mut documents = Vec::new();
        for (id, mark) in batch.rows.iter().filter(|(id, mark)| marks.get(id) == Some(mark)) {
            // A task that is added again meanwhile has a new mark, and so keeps its row.
            self.execute("DELETE FROM search_backlog WHERE task = $1 AND mark = $2", params![id, mark])?;
            documents.extend(batch.documents.get_key_value(id));
        }
        self.store_documents(documents)
    }
}
