//! Threads, who belongs to them, and the hop counts.

use hopgate_refs::{ForgeName, ItemRef, RepoId};

use crate::{
    error::Result,
    locks::Key,
    sql::{Row, params},
    thread::Thread,
    tx::Tx,
};

macro_rules! select_threads {
    ($rest:literal) => {
        concat!(
            "SELECT id, context, repo, git_ref, issue_repo, issue, issue_url, is_pull, untrusted, hops, audit_seq, \
             audit_head, branch, forge, repo_id, origin, restarted FROM threads ",
            $rest
        )
    };
}

impl Tx<'_> {
    /// Stores a thread whose id was made just now, and in which nothing has happened.
    pub fn insert_thread(&mut self, thread: &Thread) -> Result<()> {
        self.own(Key::Thread, &thread.id);
        self.own(Key::Place, &thread.id);
        self.lock_places(thread, None)?;
        let row = Thread { hops: 0, audit_seq: 0, audit_head: String::new(), ..thread.clone() };
        self.insert_new_rows("threads")?;
        let held_back = self.with_recent(|recent| {
            recent.threads.insert(&thread.id, row.clone());
            recent.members.insert(&thread.id, Vec::new());
            recent.without_sessions.insert(&thread.id, ());
            recent.new_thread = Some(row);
        });
        held_back.map_or_else(|| self.store_thread(thread), Ok)
    }

    /// Stores a new thread, or where an existing one is mirrored. The counts are left as they are.
    pub fn save_thread(&mut self, thread: &Thread) -> Result<()> {
        self.lock(Key::Thread, &thread.id)?;
        if self.is_concurrent() {
            self.lock_places(thread, self.thread(&thread.id)?.as_ref())?;
        }
        self.index_thread_if_moved(thread)?;
        self.store_thread(thread)
    }

    /// Locks the context and the issue that a thread is being given, for those who have found them free.
    fn lock_places(&self, thread: &Thread, before: Option<&Thread>) -> Result<()> {
        if before.is_none_or(|before| before.context != thread.context) {
            self.lock(Key::Place, &thread.context)?;
        }
        let item = thread.item().filter(|item| before.and_then(Thread::item).as_ref() != Some(item));
        item.map_or(Ok(()), |item| self.lock(Key::Place, &place_name(&item)))
    }

    /// Locks the thread that a query finds, or else the place that has none.
    fn find_thread(&self, place: &str, find: impl Fn() -> Result<Option<Thread>>) -> Result<Option<Thread>> {
        self.read_locked(find, |found| match found {
            Some(thread) => self.lock_anew(Key::Thread, &thread.id),
            None => self.lock_anew(Key::Place, place),
        })
    }

    fn store_thread(&mut self, thread: &Thread) -> Result<()> {
        let sql = "INSERT INTO threads (id, context, repo, git_ref, issue_repo, issue, issue_url, is_pull, untrusted, \
                   hops, audit_seq, audit_head, created_at, branch, forge, repo_id, origin, restarted) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, 0, '', $10, $11, $12, $13, $14, $15) \
                   ON CONFLICT (id) DO UPDATE SET context = $2, repo = $3, git_ref = $4, issue_repo = $5, issue = $6, \
                   issue_url = $7, is_pull = $8, untrusted = $9, branch = $11, forge = $12, repo_id = $13, \
             origin = $14, restarted = $15";
        let Thread { id, context, repo, git_ref, issue_repo, issue, issue_url, is_pull, untrusted, .. } =
            thread;
        let (now, branch, forge, repo_id) = (self.now(), &thread.branch, &thread.forge, thread.repo_id);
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
            branch,
            forge,
            repo_id,
            thread.origin,
            thread.restarted
        ];
        self.evict(|recent| &mut recent.threads, id);
        self.execute(sql, values)
    }

    /// The thread with this id.
    pub fn thread(&self, id: &str) -> Result<Option<Thread>> {
        self.lock(Key::Thread, id)?;
        self.cached(
            |recent| &mut recent.threads,
            id,
            || self.one(select_threads!("WHERE id = $1"), params![id], read),
        )
    }

    /// The thread with this A2A context.
    pub fn thread_by_context(&self, context: &str) -> Result<Option<Thread>> {
        self.find_thread(context, || self.one(select_threads!("WHERE context = $1"), params![context], read))
    }

    /// The thread that an issue or a pull request mirrors. Where the two share their numbers, either kind finds it.
    pub fn thread_by_item(&self, item: &ItemRef) -> Result<Option<Thread>> {
        let sql = select_threads!("WHERE forge = $1 AND issue_repo = $2 AND issue = $3");
        // GitLab's addresses have `/-/` between the repository and the item.
        let is_on_gitlab = |thread: &Thread| {
            let folder = thread.issue_url.as_deref().and_then(|url| url.rsplitn(3, '/').nth(2));
            folder.is_some_and(|folder| folder.ends_with("/-"))
        };
        self.find_thread(&place_name(item), || {
            let mut found =
                self.all(sql, params![item.repo.forge(), *item.repo.path(), item.number], read)?;
            found.retain(|thread| thread.is_pull == item.is_pull() || !is_on_gitlab(thread));
            Ok(found.into_iter().min_by_key(|thread| thread.is_pull != item.is_pull()))
        })
    }

    /// The thread that a pull request was opened for.
    pub fn thread_of_pull(&self, pull: &ItemRef) -> Result<Option<Thread>> {
        let sql = select_threads!(
            "WHERE forge = $1 AND repo = $2 AND id IN (SELECT thread FROM forge_pulls WHERE number = $3)"
        );
        let find = || self.one(sql, params![pull.repo.forge(), *pull.repo.path(), pull.number], read);
        self.find_thread(&place_name(pull), find)
    }

    /// The next `limit` threads by id.
    pub fn threads_after(&self, id: &str, limit: u32) -> Result<Vec<Thread>> {
        self.all(select_threads!("WHERE id > $1 ORDER BY id LIMIT $2"), params![id, limit], read)
    }

    /// Lets a caller see a thread.
    pub fn add_member(&mut self, thread: &str, caller: &str) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let sql = "INSERT INTO members VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let join = |members: &mut Vec<String>| {
            if !members.iter().any(|member| member == caller) {
                members.push(caller.into());
            }
        };
        self.update_cached(|recent| &mut recent.members, thread, join);
        // Each admission is audited, so a thread with no entries has no tasks to file.
        if self.thread(thread)?.is_some_and(|thread| thread.audit_seq == 0) {
            self.execute(sql, params![thread, caller])
        } else if self.count_changes(sql, params![thread, caller])? > 0 {
            self.file_thread(thread, caller)
        } else {
            Ok(())
        }
    }

    /// The callers that opened or joined a thread.
    pub fn members(&self, thread: &str) -> Result<Vec<String>> {
        self.lock(Key::Thread, thread)?;
        let load =
            || self.all("SELECT caller FROM members WHERE thread = $1", params![thread], |row| row.get());
        self.peek(|recent| &mut recent.members, thread).map_or_else(load, Ok)
    }

    /// Whether a caller opened or joined a thread.
    pub fn is_member(&self, thread: &str, caller: &str) -> Result<bool> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT 1 FROM members WHERE thread = $1 AND caller = $2";
        Ok(self.one(sql, params![thread, caller], |_| Ok(()))?.is_some())
    }

    /// Sets a thread's hop count.
    pub fn set_thread_hops(&mut self, thread: &str, hops: u32) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        self.update_cached(|recent| &mut recent.threads, thread, |row| row.hops = hops);
        self.execute("UPDATE threads SET hops = $2 WHERE id = $1", params![thread, hops])
    }

    /// A chain's hop count.
    pub fn chain_hops(&self, chain: &str) -> Result<u32> {
        self.lock_task(chain)?;
        let load = || self.one("SELECT hops FROM chains WHERE id = $1", params![chain], |row| row.get());
        Ok(self.cached(|recent| &mut recent.hops, chain, load)?.unwrap_or(0))
    }

    /// Sets a chain's hop count.
    pub fn set_chain_hops(&mut self, chain: &str, hops: u32) -> Result<()> {
        self.lock_task(chain)?;
        let sql = "INSERT INTO chains VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET hops = excluded.hops";
        self.cache(|recent| &mut recent.hops, chain, hops);
        self.execute(sql, params![chain, hops])
    }
}

/// The same for an issue and a pull request of one number. If they are two, they only share a lock.
fn place_name(item: &ItemRef) -> String {
    format!("{} {} {}", item.repo.forge().as_str(), item.repo.path(), item.number)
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
        forge: ForgeName::stored(&row.get::<String>()?),
        repo_id: row.get::<Option<i64>>()?.map(|id| RepoId(id.cast_unsigned())),
        origin: row.get()?,
        restarted: row.count()?,
    })
}
