//! Which repository has each name now. One that is deleted and made again starts its numbers afresh.
//!
//! Invariant: once a name has passed to another repository, no thread keeps a number from the former one. Every
//! comment, label and merge is addressed by those numbers, and would reach a stranger's issue or pull request.
//!
//! A parted thread keeps its outbox entries and its `forge_posts` rows. Comment ids are unique across a forge, and
//! the rows stop a comment from being published twice if an operator gives the thread a new issue.

use hopgate_refs::{ItemKind, ItemRef, RepoId, RepoRef};

use crate::{error::Result, sql::params, tx::Tx};

/// Its condition is spelled as in the index `threads_without_repo_id`.
const STAMP: &str = "UPDATE threads SET repo_id = $3 \
                     WHERE forge = $1 AND issue_repo = $2 AND coalesce(issue, 0) > 0 AND repo_id IS NULL";

/// Finds a thread that a claim would stamp or rejoin.
const UNSETTLED: &str = "SELECT 1 FROM threads \
    WHERE forge = $1 AND issue_repo = $2 AND coalesce(issue, 0) > 0 AND repo_id IS NULL \
    UNION ALL SELECT 1 FROM parted_threads p JOIN threads t ON t.id = p.thread AND t.repo_id = p.repo_id \
    WHERE p.repo_id = $3 AND t.forge = $1 AND t.issue IS NULL LIMIT 1";

impl Tx<'_> {
    /// Records that the repository `id` has this name now. `id` must be fresh from the forge.
    ///
    /// Returns true if the name was another repository's. That one's threads then lose their issues and pull
    /// requests, and are [parted](crate::Thread::is_parted). Threads that have no id yet count as the first known
    /// repository's. Parted threads of `id` itself get their numbers back, under this name.
    pub fn claim_repo(&mut self, repo: &RepoRef, id: RepoId) -> Result<bool> {
        let (forge, path) = (repo.forge(), repo.path());
        // Every new issue comes here, and mostly nothing is to change.
        if self.is_concurrent()
            && self.repo_id(repo)? == Some(id)
            && self.one(UNSETTLED, params![forge, path, id], |_| Ok(()))?.is_none()
        {
            return Ok(false);
        }
        self.lock_all()?;
        let holder = match self.repo_id(repo)? {
            Some(holder) => holder,
            None => self.record_first_holder(repo, id)?,
        };
        if self.count_changes(STAMP, params![forge, path, holder])? > 0 {
            self.evict_threads();
        }
        if holder == id {
            self.rejoin_threads(repo, id)?;
            return Ok(false);
        }
        let sql =
            "UPDATE forge_repos SET repo_id = $3, generation = generation + 1 WHERE forge = $1 AND path = $2";
        self.execute(sql, params![forge, path, id])?;
        self.part_threads(repo, id)?;
        for prefix in ['#', '!']
            .iter()
            .flat_map(|sign| [format!("issue:{repo}{sign}"), format!("edit:issue:{repo}{sign}")])
        {
            // Not `LIKE`, which would read a `_` in the name as any character.
            self.execute(
                "DELETE FROM forge_heard WHERE substr(source, 1, length($1)) = $1",
                params![prefix],
            )?;
        }
        self.rejoin_threads(repo, id)?;
        self.mark_openings(repo)?;
        Ok(true)
    }

    /// Whether this name has threads from format 1, which stored no id, and has never been claimed.
    pub fn has_unidentified_threads(&self, repo: &RepoRef) -> Result<bool> {
        let sql = "SELECT 1 FROM threads WHERE forge = $1 AND issue_repo = $2 AND coalesce(issue, 0) > 0 AND repo_id IS NULL \
             AND NOT EXISTS (SELECT 1 FROM forge_repos WHERE forge = $1 AND path = $2) LIMIT 1";
        Ok(self.one(sql, params![repo.forge(), repo.path()], |_| Ok(()))?.is_some())
    }

    /// The first claim of such a name. A thread that was on its issue before `created_at` is a former repository's.
    pub fn identify_threads(&mut self, repo: &RepoRef, id: RepoId, created_at: i64) -> Result<()> {
        self.lock_all()?;
        let older = "UPDATE threads SET repo_id = $3 \
             WHERE forge = $1 AND issue_repo = $2 AND coalesce(issue, 0) > 0 AND repo_id IS NULL AND created_at < $4 \
             AND EXISTS (SELECT 1 FROM audit WHERE thread = threads.id AND kind = 'comment' AND at < $4)";
        self.execute(older, params![repo.forge(), repo.path(), RepoId::UNKNOWN, created_at])?;
        self.execute(STAMP, params![repo.forge(), repo.path(), id])?;
        self.evict_threads();
        self.claim_repo(repo, id).map(drop)
    }

    /// Names an issue's own text as a source. It has no time: a pull request and its issue may differ by a second.
    pub fn opening_source(item: &ItemRef, generation: u32) -> String {
        Self::opening_source_at(item, "", generation)
    }

    /// Like [`Tx::opening_source`], and by its page `url` a merge request is told from the issue of its number.
    pub fn opening_source_at(item: &ItemRef, url: &str, generation: u32) -> String {
        let item = item.reference(url);
        match generation {
            0 => format!("issue:{item}"),
            _ => format!("issue:{item}/{generation}"),
        }
    }

    /// The id that was last claimed for this name.
    pub fn repo_id(&self, repo: &RepoRef) -> Result<Option<RepoId>> {
        let sql = "SELECT repo_id FROM forge_repos WHERE forge = $1 AND path = $2";
        self.one(sql, params![repo.forge(), repo.path()], |row| Ok(RepoId(row.get::<i64>()?.cast_unsigned())))
    }

    /// How often this name has passed to another repository. Names of sources include it, so that a request in the
    /// new repository is not taken for a repeat.
    pub fn repo_generation(&self, repo: &RepoRef) -> Result<u32> {
        let sql = "SELECT generation FROM forge_repos WHERE forge = $1 AND path = $2";
        Ok(self.one(sql, params![repo.forge(), repo.path()], |row| row.get())?.unwrap_or(0))
    }

    /// The first holder is `id`, unless a thread was stored with another before any claim.
    fn record_first_holder(&mut self, repo: &RepoRef, id: RepoId) -> Result<RepoId> {
        let (forge, path) = (repo.forge(), repo.path());
        let sql = "SELECT repo_id FROM threads \
                   WHERE forge = $1 AND issue_repo = $2 AND issue IS NOT NULL AND repo_id <> $3 LIMIT 1";
        let other = self.one(sql, params![forge, path, id], |row| row.get::<i64>())?;
        let holder = other.map_or(id, |other| RepoId(other.cast_unsigned()));
        let sql = "INSERT INTO forge_repos (forge, path, repo_id, generation) VALUES ($1, $2, $3, 0)";
        self.execute(sql, params![forge, path, holder])?;
        Ok(holder)
    }

    /// Takes this name's numbers from all threads but those of the repository `id`.
    fn part_threads(&mut self, repo: &RepoRef, id: RepoId) -> Result<()> {
        let keep = "INSERT INTO parted_threads \
             SELECT id, repo_id, issue, issue_url, is_pull, (SELECT number FROM forge_pulls WHERE thread = threads.id) \
             FROM threads WHERE forge = $1 AND issue_repo = $2 AND issue IS NOT NULL AND repo_id <> $3 \
             ON CONFLICT (thread) DO UPDATE SET repo_id = excluded.repo_id, issue = excluded.issue, \
             issue_url = excluded.issue_url, is_pull = excluded.is_pull, pull = excluded.pull";
        // A pull request is in the repository that its thread works on, wherever the thread's issue is.
        let pulls = "DELETE FROM forge_pulls WHERE thread IN (\
                     SELECT id FROM threads WHERE forge = $1 AND repo = $2 AND (repo_id IS NULL OR repo_id <> $3))";
        let issues = "UPDATE threads SET issue = NULL, issue_url = NULL, is_pull = 0 \
                      WHERE forge = $1 AND issue_repo = $2 AND issue IS NOT NULL AND repo_id <> $3";
        self.evict_threads();
        [keep, pulls, issues]
            .iter()
            .try_for_each(|sql| self.execute(sql, params![repo.forge(), repo.path(), id]))
    }

    /// Moves the parted threads of a repository that was only renamed to its present name.
    fn rejoin_threads(&mut self, repo: &RepoRef, id: RepoId) -> Result<()> {
        let sql = "SELECT p.thread, p.issue, p.issue_url, p.is_pull, p.pull FROM parted_threads p \
             JOIN threads t ON t.id = p.thread AND t.repo_id = p.repo_id \
             WHERE p.repo_id = $2 AND t.forge = $1 AND t.issue IS NULL";
        let parted = self.all(sql, params![repo.forge(), id], |row| {
            let (thread, number, url) = (row.get::<String>()?, row.count()?, row.get::<Option<String>>()?);
            Ok((
                thread,
                repo.item(ItemKind::from_is_pull(row.get()?), number),
                url,
                row.get::<Option<i64>>()?,
            ))
        })?;
        for (thread, item, url, pull) in &parted {
            self.execute("DELETE FROM parted_threads WHERE thread = $1", params![thread])?;
            // A client that named the issue by the new name has given it another thread already.
            let (Some(mut thread), None) = (self.thread(thread)?, self.thread_by_item(item)?) else {
                continue;
            };
            if thread.repo == thread.issue_repo {
                thread.repo = Some(repo.path().into());
            }
            thread.set_issue(item, Some(id), url.as_deref().unwrap_or_default());
            self.save_thread(&thread)?;
            pull.iter().try_for_each(|pull| self.set_pull(&thread.id, pull.unsigned_abs()))?;
        }
        if parted.is_empty() { Ok(()) } else { self.mark_openings(repo) }
    }

    /// Marks the issues that have threads as processed under this name and generation, so that none summons again.
    fn mark_openings(&mut self, repo: &RepoRef) -> Result<()> {
        let sql = "SELECT t.is_pull, t.issue, t.issue_url, o.body FROM threads t JOIN forge_openings o ON o.thread = t.id \
             WHERE t.forge = $1 AND t.issue_repo = $2 AND t.issue IS NOT NULL";
        let generation = self.repo_generation(repo)?;
        let openings = self.all(sql, params![repo.forge(), repo.path()], |row| {
            let item = repo.item(ItemKind::from_is_pull(row.get()?), row.count()?);
            let url = row.get::<Option<String>>()?.unwrap_or_default();
            Ok((Self::opening_source_at(&item, &url, generation), row.get::<String>()?))
        })?;
        openings.iter().try_for_each(|(source, body)| self.mark_processed(source, body).map(drop))
    }

    fn evict_threads(&self) {
        if let Some(recent) = self.recent {
            recent.borrow_mut().threads.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        audit::{AuditEntry, AuditKind},
        forge::Opening,
        in_memory::InMemory,
        thread::{Place, PlacedIssue, Thread},
    };

    const OLD: RepoId = RepoId(1);
    const NEW: RepoId = RepoId(2);

    fn app() -> RepoRef {
        RepoRef::stored("acme/my_app")
    }

    /// Stores a thread that works on `repo`, and leaves it in the cache.
    fn add(tx: &mut Tx, id: &str, repo: &RepoRef, item: ItemRef, repo_id: Option<RepoId>) -> Result<Thread> {
        let issue = Some(PlacedIssue { item, repo_id, url: "http://forge".into() });
        let place = Place { repository: Some(repo.clone().into()), issue, ..Place::default() };
        tx.save_thread(&Thread::new(id.into(), id.into(), place))?;
        Ok(tx.thread(id)?.unwrap())
    }

    #[test]
    fn the_same_repository_keeps_its_threads_and_gives_them_its_id() -> Result<()> {
        InMemory::new()?.write(|tx| {
            for (id, number) in [("before the first claim", 1), ("after it", 2)] {
                let item = app().item(ItemKind::Issue, number);
                add(tx, id, &app(), item.clone(), None)?;
                assert!(!tx.claim_repo(&app(), OLD)?);
                let thread = tx.thread(id)?.unwrap();
                assert_eq!((thread.item(), thread.repo_id), (Some(item), Some(OLD)));
            }
            assert_eq!(tx.repo_generation(&app())?, 0);
            Ok(())
        })
    }

    #[test]
    fn a_repository_made_again_inherits_no_thread_pull_request_or_mark() -> Result<()> {
        InMemory::new()?.write(|tx| {
            let (issue, pull) = (app().item(ItemKind::Issue, 1), app().item(ItemKind::Pull, 2));
            tx.claim_repo(&app(), OLD)?;
            add(tx, "issue", &app(), issue.clone(), Some(OLD))?;
            add(tx, "pull", &app(), pull.clone(), None)?;
            let audited =
                add(tx, "audited", &app(), RepoRef::stored("acme/audit").item(ItemKind::Issue, 1), None)?;
            tx.set_pull("issue", 2)?;
            tx.set_pull("audited", 3)?;
            tx.mark_processed("issue:acme/my_app#1", "@claude go")?;

            assert!(tx.claim_repo(&app(), NEW)?);

            for id in ["issue", "pull"] {
                let thread = tx.thread(id)?.unwrap();
                assert!(thread.is_parted() && !thread.is_pull, "{thread:?}");
                assert_eq!((thread.issue_repository(), thread.repo_id), (Some(app()), Some(OLD)));
            }
            assert_eq!(
                [tx.thread_by_item(&issue)?, tx.thread_by_item(&pull)?, tx.thread_of_pull(&pull)?],
                [None, None, None]
            );
            assert_eq!((tx.thread("audited")?, tx.pull_of("audited")?), (Some(audited), None));
            assert_eq!(tx.processed("issue:acme/my_app#1")?, None);

            add(tx, "new", &app(), issue.clone(), Some(NEW))?;
            assert!(!tx.claim_repo(&app(), NEW)?);
            assert_eq!(tx.thread_by_item(&issue)?.unwrap().id, "new");
            assert_eq!((tx.repo_id(&app())?, tx.repo_generation(&app())?), (Some(NEW), 1));
            Ok(())
        })
    }

    #[test]
    fn parting_spares_other_names_other_forges_and_the_new_repository() -> Result<()> {
        InMemory::new()?.write(|tx| {
            add(tx, "old", &app(), app().item(ItemKind::Issue, 9), Some(OLD))?;
            let elsewhere = RepoRef::new("work".parse().unwrap(), app().path()).unwrap();
            let mut spared = Vec::new();
            for (repo, id) in [(RepoRef::stored("acme/my-app"), OLD), (elsewhere, OLD), (app(), NEW)] {
                let thread = add(tx, &repo.to_string(), &repo, repo.item(ItemKind::Issue, 1), Some(id))?;
                tx.set_pull(&thread.id, 2)?;
                spared.push(thread);
            }
            tx.mark_processed("issue:acme/my-app#1", "")?;

            assert!(tx.claim_repo(&app(), NEW)?);

            assert!(tx.thread("old")?.unwrap().is_parted());
            for thread in spared {
                assert_eq!((tx.pull_of(&thread.id)?, tx.thread(&thread.id)?), (Some(2), Some(thread)));
            }
            assert!(tx.processed("issue:acme/my-app#1")?.is_some());
            Ok(())
        })
    }

    #[test]
    fn a_renamed_repository_gets_its_threads_back_under_its_new_name() -> Result<()> {
        InMemory::new()?.write(|tx| {
            let renamed = RepoRef::stored("acme/renamed");
            add(tx, "t", &app(), app().item(ItemKind::Issue, 1), Some(OLD))?;
            tx.save_opening("t", &Opening::new("dana", "Title".into(), "@claude go".into(), false))?;
            tx.set_pull("t", 2)?;
            assert!(tx.claim_repo(&app(), NEW)?);

            assert!(!tx.claim_repo(&renamed, OLD)?);

            let thread = tx.thread_by_item(&renamed.item(ItemKind::Issue, 1))?.unwrap();
            assert_eq!((&*thread.id, thread.forge_repo(), tx.pull_of("t")?), ("t", Some(renamed), Some(2)));
            assert_eq!(tx.processed("issue:acme/renamed#1")?.as_deref(), Some("@claude go"));
            assert_eq!(tx.thread_by_item(&app().item(ItemKind::Issue, 1))?, None);
            Ok(())
        })
    }

    #[test]
    fn of_threads_with_no_id_only_those_on_an_issue_before_the_repository_was_made_are_parted() -> Result<()>
    {
        let ledger = InMemory::new()?;
        let speak =
            |tx: &mut Tx, thread| tx.audit(AuditEntry::new(thread, AuditKind::Comment, "dana", &().into()));
        ledger.set_now(1000);
        ledger.write(|tx| {
            add(tx, "former", &app(), app().item(ItemKind::Issue, 1), None)?;
            add(tx, "mirrored late", &app(), app().item(ItemKind::Issue, 2), None)?;
            speak(tx, "former")
        })?;
        ledger.set_now(3000);
        ledger.write(|tx| {
            speak(tx, "mirrored late")?;
            tx.save_opening(
                "mirrored late",
                &Opening::new("dana", "Title".into(), "@claude go".into(), false),
            )?;
            assert!(tx.has_unidentified_threads(&app())?);

            tx.identify_threads(&app(), NEW, 2000)?;

            assert!(tx.thread("former")?.unwrap().is_parted() && !tx.has_unidentified_threads(&app())?);
            assert_eq!(tx.thread("mirrored late")?.unwrap().item(), Some(app().item(ItemKind::Issue, 2)));
            assert!(tx.processed("issue:acme/my_app#2/1")?.is_some());
            Ok(())
        })
    }

    #[test]
    fn a_claim_does_not_read_the_threads_that_have_an_id() -> Result<()> {
        InMemory::new()?.write(|tx| {
            let steps = tx.all(&format!("EXPLAIN QUERY PLAN {STAMP}"), params!["", "", OLD], |row| {
                (0..3).try_for_each(|_| row.count().map(drop))?;
                row.get::<String>()
            })?;
            assert!(steps.concat().contains("threads_without_repo_id"), "{steps:#?}");
            Ok(())
        })
    }
}
