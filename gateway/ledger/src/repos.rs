//! Which repository has each name now. One that is deleted and made again starts its numbers afresh.
//!
//! Invariant: once a name has passed to another repository, no thread keeps a number from the former one. Every
//! comment, label and merge is addressed by those numbers, and would reach a stranger's issue or pull request.
//!
//! A parted thread keeps its outbox entries and its `forge_posts` rows. Comment ids are unique across a forge, and
//! the rows stop a comment from being published twice if an operator gives the thread a new issue.

use hopgate_refs::{RepoId, RepoRef};

use crate::{error::Result, sql::params, tx::Tx};

/// Its condition is spelled as in the index `threads_without_repo_id`.
const STAMP: &str = "UPDATE threads SET repo_id = $3 \
                     WHERE forge = $1 AND issue_repo = $2 AND coalesce(issue, 0) > 0 AND repo_id IS NULL";

impl Tx<'_> {
    /// Records that the repository `id` has this name now. `id` must be fresh from the forge.
    ///
    /// Returns true if the name was another repository's. That one's threads then lose their issues and pull
    /// requests, and are [parted](crate::Thread::is_parted). Threads that have no id yet count as the first known
    /// repository's.
    pub fn claim_repo(&mut self, repo: &RepoRef, id: RepoId) -> Result<bool> {
        let (forge, path) = (repo.forge(), repo.path());
        let holder = match self.repo_id(repo)? {
            Some(holder) => holder,
            None => self.record_first_holder(repo, id)?,
        };
        if self.count_changes(STAMP, params![forge, path, holder])? > 0 {
            self.evict_threads();
        }
        if holder == id {
            return Ok(false);
        }
        let sql =
            "UPDATE forge_repos SET repo_id = $3, generation = generation + 1 WHERE forge = $1 AND path = $2";
        self.execute(sql, params![forge, path, id])?;
        self.part_threads(repo, id)?;
        for prefix in [format!("issue:{repo}#"), format!("edit:issue:{repo}#")] {
            // Not `LIKE`, which would read a `_` in the name as any character.
            self.execute(
                "DELETE FROM forge_heard WHERE substr(source, 1, length($1)) = $1",
                params![prefix],
            )?;
        }
        Ok(true)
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
        // A pull request is in the repository that its thread works on, wherever the thread's issue is.
        let pulls = "DELETE FROM forge_pulls WHERE thread IN (\
                     SELECT id FROM threads WHERE forge = $1 AND repo = $2 AND (repo_id IS NULL OR repo_id <> $3))";
        let issues = "UPDATE threads SET issue = NULL, issue_url = NULL, is_pull = 0 \
                      WHERE forge = $1 AND issue_repo = $2 AND issue IS NOT NULL AND repo_id <> $3";
        self.evict_threads();
        [pulls, issues].iter().try_for_each(|sql| self.execute(sql, params![repo.forge(), repo.path(), id]))
    }

    fn evict_threads(&self) {
        if let Some(recent) = self.recent {
            recent.borrow_mut().threads.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use hopgate_refs::{ItemKind, ItemRef};

    use super::*;
    use crate::{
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
