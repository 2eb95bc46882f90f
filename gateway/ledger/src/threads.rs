//! Threads, who belongs to them, and the hop counts.

use crate::{
    Tx,
    error::Result,
    sql::{Row, params},
};

macro_rules! select_threads {
    ($rest:literal) => {
        concat!(
            "SELECT id, context, repo, git_ref, issue_repo, issue, issue_url, is_pull, untrusted, hops, audit_seq, \
             audit_head, branch FROM threads ",
            $rest
        )
    };
}

/// One conversation: one A2A context and one issue.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// Its id, which is safe in a path.
    pub id: String,
    /// Its A2A `contextId`: the id, or whatever the client chose.
    pub context: String,
    /// The repository that its agents work on: `owner/name` in lower case, or a local path.
    pub repo: Option<String>,
    /// Where its branch starts.
    pub git_ref: Option<String>,
    /// The name that its branch is pushed under, where that is not the usual one.
    pub branch: Option<String>,
    /// The repository of its issue, in lower case.
    pub issue_repo: Option<String>,
    /// Its issue's number, once there is one.
    pub issue: Option<u64>,
    /// Its issue's page.
    pub issue_url: Option<String>,
    /// Whether its issue is a pull request.
    pub is_pull: bool,
    /// Whether a stranger wrote its issue.
    pub untrusted: bool,
    /// Hops since a person last spoke. Changed by [`Tx::set_thread_hops`] alone.
    pub hops: u32,
    /// The number of its latest audit entry. Changed by [`Tx::audit`] alone.
    pub audit_seq: u64,
    /// That entry's hash.
    pub audit_head: String,
}

impl Tx<'_> {
    /// Stores a new thread, or where an existing one is mirrored. The counts are left as they are.
    pub fn save_thread(&mut self, thread: &Thread) -> Result<()> {
        let sql = "INSERT INTO threads VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, 0, '', $10, $11) \
                   ON CONFLICT (id) DO UPDATE SET context = $2, repo = $3, git_ref = $4, issue_repo = $5, issue = $6, \
                   issue_url = $7, is_pull = $8, untrusted = $9, branch = $11";
        let Thread { id, context, repo, git_ref, issue_repo, issue, issue_url, is_pull, untrusted, .. } =
            thread;
        let now = self.now();
        let values = params![
            id,
            context,
            repo,
            git_ref,
            issue_repo,
            issue,
            issue_url,
            is_pull,
            untrusted,
            now,
            thread.branch
        ];
        self.forget(|recent| &mut recent.threads, id);
        self.execute(sql, values)
    }

    /// The thread with this id.
    pub fn thread(&self, id: &str) -> Result<Option<Thread>> {
        self.recall(
            |recent| &mut recent.threads,
            id,
            || self.one(select_threads!("WHERE id = $1"), params![id], read),
        )
    }

    /// The thread with this A2A context.
    pub fn thread_by_context(&self, context: &str) -> Result<Option<Thread>> {
        self.one(select_threads!("WHERE context = $1"), params![context], read)
    }

    /// The thread of an issue.
    pub fn thread_by_issue(&self, repo: &str, issue: u64) -> Result<Option<Thread>> {
        self.one(
            select_threads!("WHERE issue_repo = $1 AND issue = $2"),
            params![repo.to_lowercase(), issue],
            read,
        )
    }

    /// The thread that a pull request was opened for.
    pub fn thread_by_pull(&self, repo: &str, number: u64) -> Result<Option<Thread>> {
        let sql =
            select_threads!("WHERE repo = $1 AND id IN (SELECT thread FROM forge_pulls WHERE number = $2)");
        self.one(sql, params![repo.to_lowercase(), number], read)
    }

    /// The next `limit` threads by id.
    pub fn threads_after(&self, id: &str, limit: u32) -> Result<Vec<Thread>> {
        self.all(select_threads!("WHERE id > $1 ORDER BY id LIMIT $2"), params![id, limit], read)
    }

    /// Lets a caller see a thread.
    pub fn add_member(&mut self, thread: &str, caller: &str) -> Result<()> {
        let sql = "INSERT INTO members VALUES ($1, $2) ON CONFLICT DO NOTHING";
        if self.count_changes(sql, params![thread, caller])? > 0 {
            self.file_thread(thread, caller)
        } else {
            Ok(())
        }
    }

    /// Whether a caller opened or joined a thread.
    pub fn is_member(&self, thread: &str, caller: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM members WHERE thread = $1 AND caller = $2";
        Ok(self.one(sql, params![thread, caller], |_| Ok(()))?.is_some())
    }

    /// Sets a thread's hop count.
    pub fn set_thread_hops(&mut self, thread: &str, hops: u32) -> Result<()> {
        self.amend(|recent| &mut recent.threads, thread, |row| row.hops = hops);
        self.execute("UPDATE threads SET hops = $2 WHERE id = $1", params![thread, hops])
    }

    /// A chain's hop count.
    pub fn chain_hops(&self, chain: &str) -> Result<u32> {
        Ok(self.one("SELECT hops FROM chains WHERE id = $1", params![chain], |row| row.get())?.unwrap_or(0))
    }

    /// Sets a chain's hop count.
    pub fn set_chain_hops(&mut self, chain: &str, hops: u32) -> Result<()> {
        let sql = "INSERT INTO chains VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET hops = excluded.hops";
        self.execute(sql, params![chain, hops])
    }
}

fn read(row: &mut Row) -> Result<Thread> {
    Ok(Thread {
        id: row.get()?,
        context: row.get()?,
        repo: row.get()?,
        git_ref: row.get()?,
        issue_repo: row.get()?,
        issue: row.get::<Option<i64>>()?.map(i64::unsigned_abs),
        issue_url: row.get()?,
        is_pull: row.get()?,
        untrusted: row.get()?,
        hops: row.get()?,
        audit_seq: row.count()?,
        audit_head: row.get()?,
        branch: row.get()?,
    })
}
