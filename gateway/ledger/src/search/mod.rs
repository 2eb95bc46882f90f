//! Finds tasks by their words and by filters, latest change first.
//!
//! A task is a set of terms: its words, and one tag for each value that a filter can ask for, its readers among them.
//! A search is a set of terms too, and finds the tasks that have them all. Settled tasks are looked up in the database's
//! full-text index. Open ones, and the few that wait in the backlog, are compared here by the same terms.
//!
//! Invariant: a search sees every task that is committed, or else says that the index is behind.

mod backlog;
mod documents;
mod index;
mod tags;
mod words;

pub(crate) use index::{POSTGRES_INDEX, SQLITE_INDEX};

use self::{
    index::{Lookup, SortKey},
    tags::Tag,
    words::Terms,
};
use crate::{
    error::Result,
    listing::TaskFilter,
    task::{Outcome, Task},
    tx::Tx,
};

/// Matches are counted up to this number.
const MOST_COUNTED: usize = 10_000;
/// With a longer backlog, a search has to wait for the index.
const MOST_UNINDEXED: u32 = 1024;
/// How many tasks one statement reads.
const CHUNK: usize = 256;

/// Which tasks to find. All that is set must hold.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TaskSearch {
    /// Only those that have all of its words in their request or answer. Nothing in it is an operator.
    pub text: Option<String>,
    /// Only those of this repository.
    pub repo: Option<hopgate_refs::Repository>,
    /// Only those whose chain this client began.
    pub client: Option<String>,
    /// Only those with this outcome.
    pub outcome: Option<Outcome>,
    /// Only those whose state last changed before this time.
    pub updated_before: Option<i64>,
    /// The other filters, and the page.
    pub filter: TaskFilter,
}

/// One page of a search.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Matches<T = Task> {
    /// Latest change first.
    pub tasks: Vec<T>,
    /// How many tasks match in all, counted up to 10,000.
    pub total: u64,
    /// Whether more match than `total` says.
    pub is_total_capped: bool,
    /// [`TaskFilter::after`] for the next page, if there is one.
    pub next: Option<(i64, String)>,
}

impl<T> Matches<T> {
    /// The same page, with each task in another form.
    pub fn try_map<U, E>(self, convert: impl FnMut(T) -> Result<U, E>) -> Result<Matches<U>, E> {
        let Self { tasks, total, is_total_capped, next } = self;
        let tasks = tasks.into_iter().map(convert).collect::<Result<_, E>>()?;
        Ok(Matches { tasks, total, is_total_capped, next })
    }
}

impl TaskSearch {
    fn tags(&self, member: Option<&str>) -> Terms {
        let Self { repo, client, outcome, filter, .. } = self;
        let tags = [
            member.map(|member| Tag::Reader.of(member)),
            repo.as_ref().map(|repo| Tag::Repo.of(&repo.to_string())),
            client.as_deref().map(|client| Tag::Client.of(client)),
            outcome.map(|outcome| Tag::Outcome.of(outcome.into())),
            filter.agent.as_deref().map(|agent| Tag::Agent.of(agent)),
            filter.state.map(|state| Tag::State.of(state.into())),
        ];
        tags.into_iter().flatten().collect()
    }
}

impl Tx<'_> {
    /// One page of the tasks that match. With a `member`, only the tasks of that caller's threads.
    ///
    /// `None` means that the index is too far behind: see [`Ledger::index_tasks`](crate::Ledger::index_tasks).
    pub fn search_tasks(&self, member: Option<&str>, search: &TaskSearch) -> Result<Option<Matches>> {
        let words = search.text.as_deref().map(words::of_query);
        if words.as_ref().is_some_and(Terms::is_empty) {
            return Ok(Some(Matches::default()));
        }
        let (filter, tags, words) = (&search.filter, search.tags(member), words.unwrap_or_default());
        let mut lookup = Lookup {
            terms: tags.union(&words).cloned().collect(),
            since: filter.updated_since,
            before: search.updated_before,
            except: Vec::new(),
        };
        // One thread is gone through, as a list does it.
        if let Some(context) = &filter.context {
            let thread = self.thread_by_context(context)?;
            let ids = thread.map(|thread| self.latest_thread_task_ids(&thread.id, u32::MAX)).transpose()?;
            let keys = self.compare(&ids.unwrap_or_default(), &lookup, &tags, &words)?;
            return self.page_of(keys, false, filter).map(Some);
        }

        lookup.except = Vec::from_iter(self.search_backlog(MOST_UNINDEXED + 1)?.into_iter().map(|it| it.0));
        if lookup.except.len() > MOST_UNINDEXED as usize {
            return Ok(None);
        }
        let open = self.open_task_rows(member)?.into_iter().map(|task| task.id);
        let unindexed = Vec::from_iter(open.chain(lookup.except.iter().cloned()));
        let mut keys = self.compare(&unindexed, &lookup, &tags, &words)?;
        let mut indexed = self.any_indexed(&lookup, MOST_COUNTED + 1)?;
        let is_capped = indexed.len() > MOST_COUNTED;
        if is_capped {
            indexed = self.latest_indexed(&lookup, filter.after.as_ref(), filter.limit as usize + 1)?;
        }
        keys.append(&mut indexed);
        self.page_of(keys, is_capped, filter).map(Some)
    }

    /// Those of these tasks that match, without the index. A text is read only if all else fits.
    fn compare(&self, ids: &[String], lookup: &Lookup, tags: &Terms, words: &Terms) -> Result<Vec<SortKey>> {
        let mut keys = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let mut fitting = self.tagged(chunk)?;
            fitting.retain(|_, task| lookup.covers(task.at) && tags.is_subset(&task.terms));
            if words.is_empty() {
                keys.extend(fitting.into_iter().map(|(id, task)| (task.at, id)));
                continue;
            }
            self.each_text(&Vec::from_iter(fitting.keys().cloned()), |id, said| {
                keys.extend(fitting.get(id).filter(|_| words.is_subset(&said)).map(|it| (it.at, id.into())));
                true
            })?;
        }
        Ok(keys)
    }

    /// `keys` are all matches, unless there are too many to count.
    fn page_of(&self, mut keys: Vec<SortKey>, is_capped: bool, filter: &TaskFilter) -> Result<Matches> {
        let is_total_capped = is_capped || keys.len() > MOST_COUNTED;
        let total = if is_total_capped { MOST_COUNTED } else { keys.len() } as u64;
        keys.retain(|key| filter.after.as_ref().is_none_or(|after| key < after));
        keys.sort_unstable_by(|one, other| other.cmp(one));
        let has_more = keys.len() > filter.limit as usize;
        keys.truncate(filter.limit as usize);
        let tasks = keys.iter().filter_map(|(_, id)| self.task(id).transpose()).collect::<Result<_>>()?;
        Ok(Matches { tasks, total, is_total_capped, next: keys.pop().filter(|_| has_more) })
    }
}

#[cfg(test)]
mod tests;
