//! What the mirror keeps of the forge: how far it has read, what it has processed, and what it has written.

use std::ops::RangeInclusive;

use serde::{Serialize, de::DeserializeOwned};

use crate::{error::Result, locks::Key, sql::params, tx::Tx};

/// How far a configured repository, or pattern of repositories, has been read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Watch {
    /// As configured, in lower case.
    pub name: String,
    /// When it was first configured. What is older never summons.
    pub since: i64,
    /// When the last whole poll began.
    pub polled: i64,
}

/// The ledger's copy of the text that a thread's issue starts with.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opening {
    /// Who wrote it.
    pub author: String,
    /// The title.
    pub title: String,
    /// Its body.
    pub body: String,
    /// Whether the gateway opened it, so that it has no history from before the ledger.
    pub ours: bool,
}

impl Opening {
    /// An opening with all its parts.
    pub fn new(author: impl Into<String>, title: String, body: String, ours: bool) -> Self {
        Self { author: author.into(), title, body, ours }
    }
}

/// A write to the forge. It is stored before it is sent, so that a lost answer is known as one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Post {
    /// The comment's id or the number, once the forge has answered.
    pub comment: Option<u64>,
    /// Of the body that was last sent, or is on its way.
    pub digest: String,
    /// When that was.
    pub at: i64,
}

impl Tx<'_> {
    /// Every watch.
    pub fn watches(&self) -> Result<Vec<Watch>> {
        self.all("SELECT name, since, polled FROM forge_watches", params![], |row| {
            Ok(Watch { name: row.get()?, since: row.get()?, polled: row.get()? })
        })
    }

    /// Watches exactly these names, the new ones from `since`. Returns whether any is new.
    pub fn watch_only(&mut self, names: &[String], since: i64) -> Result<bool> {
        let watches = self.watches()?;
        let is_watched = |name: &String| watches.iter().any(|watch| watch.name == *name);
        if watches.iter().all(|watch| names.contains(&watch.name)) && names.iter().all(is_watched) {
            return Ok(false);
        }
        self.lock_all()?;
        for dropped in watches.iter().filter(|watch| !names.contains(&watch.name)) {
            self.execute("DELETE FROM forge_watches WHERE name = $1", params![dropped.name])?;
        }
        let mut added = 0;
        for name in names {
            let sql = "INSERT INTO forge_watches VALUES ($1, $2, $2) ON CONFLICT DO NOTHING";
            added += self.count_changes(sql, params![name, since])?;
        }
        Ok(added > 0)
    }

    /// Records a whole poll that began `at`.
    pub fn set_polled(&mut self, name: &str, at: i64) -> Result<()> {
        self.lock(Key::Name, name)?;
        self.execute("UPDATE forge_watches SET polled = $2 WHERE name = $1", params![name, at])
    }

    /// A thread's opening.
    pub fn opening(&self, thread: &str) -> Result<Option<Opening>> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT author, title, body, ours FROM forge_openings WHERE thread = $1";
        self.one(sql, params![thread], |row| {
            Ok(Opening { author: row.get()?, title: row.get()?, body: row.get()?, ours: row.get()? })
        })
    }

    /// Stores or replaces a thread's opening.
    pub fn save_opening(&mut self, thread: &str, opening: &Opening) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let sql = "INSERT INTO forge_openings VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (thread) DO UPDATE SET author = $2, title = $3, body = $4, ours = $5";
        let Opening { author, title, body, ours } = opening;
        self.execute(sql, params![thread, author, title, body, ours])
    }

    /// The text of a comment, review or other source, as it was when it was dealt with.
    pub fn processed(&self, source: &str) -> Result<Option<String>> {
        self.lock(Key::Source, source)?;
        self.one("SELECT body FROM forge_heard WHERE source = $1", params![source], |row| row.get())
    }

    /// Marks a source as dealt with. Returns false, and changes nothing, if it was before.
    pub fn mark_processed(&mut self, source: &str, body: &str) -> Result<bool> {
        self.lock(Key::Source, source)?;
        Ok(self.count_changes(
            "INSERT INTO forge_heard VALUES ($1, $2) ON CONFLICT DO NOTHING",
            params![source, body],
        )? > 0)
    }

    /// When, within `times`, a person made mentions or else got notices about them. In order.
    pub fn mention_times(
        &self,
        person: &str,
        times: RangeInclusive<i64>,
        are_notices: bool,
    ) -> Result<Vec<i64>> {
        self.lock(Key::Name, person)?;
        let sql = "SELECT at FROM forge_mentions WHERE person = $1 AND at >= $2 AND at <= $3 AND is_notice = $4 \
                   ORDER BY at";
        let (from, to) = times.into_inner();
        self.all(sql, params![person, from, to, are_notices], |row| row.get())
    }

    /// Records a person's mention or a notice about one, and forgets those of theirs that are a day older.
    pub fn add_mention(&mut self, person: &str, at: i64, is_notice: bool) -> Result<()> {
        self.lock(Key::Name, person)?;
        let oldest = at.saturating_sub(24 * 60 * 60 * 1000);
        self.execute("DELETE FROM forge_mentions WHERE person = $1 AND at < $2", params![person, oldest])?;
        self.execute("INSERT INTO forge_mentions VALUES ($1, $2, $3)", params![person, at, is_notice])
    }

    /// Forgets that a source was processed.
    pub fn forget_processed(&mut self, source: &str) -> Result<()> {
        self.lock(Key::Source, source)?;
        self.execute("DELETE FROM forge_heard WHERE source = $1", params![source])
    }

    /// A thread's write with this marker.
    pub fn forge_post(&self, thread: &str, marker: &str) -> Result<Option<Post>> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT comment, digest, at FROM forge_posts WHERE thread = $1 AND marker = $2";
        self.one(sql, params![thread, marker], |row| {
            Ok(Post {
                comment: row.get::<Option<i64>>()?.map(i64::unsigned_abs),
                digest: row.get()?,
                at: row.get()?,
            })
        })
    }

    /// Stores a write that is about to be sent, or that has arrived as `comment`.
    pub fn save_forge_post(
        &mut self,
        thread: &str,
        marker: &str,
        comment: Option<u64>,
        digest: &str,
    ) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let sql = "INSERT INTO forge_posts VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (thread, marker) DO UPDATE SET comment = $3, digest = $4, at = $5";
        self.execute(sql, params![thread, marker, comment, digest, self.now()])
    }

    /// Forgets a write that is known not to be on the forge.
    pub fn forget_forge_post(&mut self, thread: &str, marker: &str) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        self.execute("DELETE FROM forge_posts WHERE thread = $1 AND marker = $2", params![thread, marker])
    }

    /// The number of the latest pull request that was opened for a thread.
    pub fn pull_of(&self, thread: &str) -> Result<Option<u64>> {
        self.lock(Key::Thread, thread)?;
        self.one("SELECT number FROM forge_pulls WHERE thread = $1", params![thread], |row| row.count())
    }

    /// What reviews have said of the pull request whose thread this is. The body is the caller's business.
    pub fn review_log<B: DeserializeOwned>(&self, thread: &str) -> Result<Option<B>> {
        self.lock(Key::Thread, thread)?;
        self.one("SELECT body FROM review_logs WHERE thread = $1", params![thread], |row| row.json())
    }

    /// Stores or replaces that.
    pub fn save_review_log(&mut self, thread: &str, body: &impl Serialize) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let sql = "INSERT INTO review_logs VALUES ($1, $2) ON CONFLICT (thread) DO UPDATE SET body = $2";
        self.execute(sql, params![thread, serde_json::to_string(body)?])
    }

    /// Leaves a thread without a pull request.
    pub fn forget_pull(&mut self, thread: &str) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        self.execute("DELETE FROM forge_pulls WHERE thread = $1", params![thread])
    }

    /// Records a thread's pull request.
    pub fn set_pull(&mut self, thread: &str, number: u64) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let sql = "INSERT INTO forge_pulls VALUES ($1, $2) ON CONFLICT (thread) DO UPDATE SET number = $2";
        self.execute(sql, params![thread, number])
    }
}
