//! Finds tasks by their words and by filters, among those that the caller may see.

use std::time::Duration;

use hopgate_ledger::{Caller, Matches, Repository, Scope, TaskSearch, Tx};
use hopgate_tasks::{
    Error, Result, names,
    request::repo_name,
    rights::{self, require},
};

use super::{
    lines::Lines,
    open_tasks::Sorted,
    overview::frame,
    views::{Content, View},
};
use crate::{dispatcher::Dispatcher, search_index, snapshot::Snapshot};

const MAX_TEXT_CHARS: usize = 1000;
const MAX_PAGE: u32 = 100;
/// How long a search waits for the index. The dashboard gives a request 10 s.
const CATCH_UP_TIME: Duration = Duration::from_secs(5);

impl Dispatcher {
    /// The message of the [`Error::Unavailable`] that a search gets while the index is far behind.
    pub const INDEX_IS_BEHIND: &str = "the search index is still being built; try again in a moment";

    /// One page of at most 100 matches, without their replies and files.
    pub async fn search(&self, caller: &Caller, search: TaskSearch) -> Result<Matches<Snapshot>> {
        let config = self.store.config();
        let load = move |tx: &Tx, found: Matches| {
            found.try_map(|task| Snapshot::brief(tx, task, false, usize::MAX)?.with_wait(&config.rules, tx))
        };
        self.find(caller, search, load).await
    }

    /// The same page, for the dashboard.
    pub async fn search_view(&self, caller: &Caller, search: TaskSearch) -> Result<View> {
        let (viewer, config) = (caller.clone(), self.store.config());
        let view = move |tx: &Tx, found: Matches| {
            let mut lines = Lines::new(tx, &config.rules, &viewer);
            let Matches { tasks, total, is_total_capped, next, .. } =
                found.try_map(|task| lines.of(&task))?;
            let open = if rights::is_admin(&viewer) { tx.open_task_rows(None)? } else { Vec::new() };
            let frame = frame(tx, &viewer, &Sorted::new(&open))?;
            Ok(View(Content::Search { frame, tasks, total, is_total_capped, has_more: next.is_some() }))
        };
        self.find(caller, search, view).await
    }

    /// Reads a repository as people name it: `owner/name`, `forge:owner/name`, its address, or a folder's path.
    pub fn repository_named(&self, typed: &str) -> Result<Repository> {
        let address = Some(typed.trim()).filter(|typed| typed.contains("://") || typed.contains('@'));
        match address.and_then(|address| self.store.config().forges.repo_at(address)) {
            Some(repo) => Ok(repo.into()),
            None => repo_name(typed),
        }
    }

    async fn find<T: Send + 'static>(
        &self,
        caller: &Caller,
        mut search: TaskSearch,
        show: impl FnOnce(&Tx, Matches) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        require(caller, Scope::Read)?;
        if search.text.as_ref().is_some_and(|text| text.chars().count() > MAX_TEXT_CHARS) {
            return Err(Error::Invalid(format!(
                "the search text has more than {MAX_TEXT_CHARS} characters; give a few of its rarer words"
            )));
        }
        search.filter.limit = search.filter.limit.clamp(1, MAX_PAGE);
        // A short backlog is searched without the index, so a ledger that takes no writes still answers.
        let caught_up = tokio::time::timeout(CATCH_UP_TIME, search_index::catch_up(&self.store)).await;
        let (caller, spelled) =
            (caller.clone(), search.filter.context.as_deref().map(|name| self.spell(name)));
        let read = move |tx: &Tx| {
            if let Some(name) = spelled.filter(|name| names::is_short_form(name))
                && let Some(thread) = names::thread_with_tasks(tx, &caller, &name)?
            {
                search.filter.context = Some(thread.context);
            }
            let member = (!rights::is_admin(&caller)).then_some(caller.id.as_str());
            match (tx.search_tasks(member, &search)?, caught_up) {
                (Some(found), _) => show(tx, found),
                (None, Ok(Err(error))) => Err(error),
                (None, _) => Err(Error::Unavailable(Self::INDEX_IS_BEHIND.into())),
            }
        };
        self.store.read(read).await
    }
}
