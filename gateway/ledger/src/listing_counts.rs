//! Counts the tasks that are filed for a reader, in all or since any time.
//!
//! Invariant: a count reads one span's worth of tasks, at most 1,023 sums of each shorter span, and one sum for each
//! 50 days. Sums are only added to, so the order of commits does not matter.

use std::collections::BTreeMap;

use crate::{error::Result, recent::Filing, sql::params, task::State, tx::Tx};

/// In milliseconds: about 4 seconds, 70 minutes and 50 days. The stored sums depend on them.
const SPANS: [i64; 3] = [1 << 12, 1 << 22, 1 << 32];

pub(crate) const GROUPS: &str = "SELECT agent, state, CAST(SUM(tasks) AS BIGINT) FROM listing_counts \
    WHERE reader = $1 AND span = 4294967296 GROUP BY agent, state";
/// From `$4` on. Each later parameter is the next start of a span.
const SINCE: &str = "SELECT CAST(\
    (SELECT COUNT(*) FROM listings WHERE reader = $1 AND agent = $2 AND state = $3 AND at >= $4 AND at < $5) \
    + (SELECT COALESCE(SUM(tasks), 0) FROM listing_counts \
       WHERE reader = $1 AND span = 4096 AND agent = $2 AND state = $3 AND start >= $5 AND start < $6) \
    + (SELECT COALESCE(SUM(tasks), 0) FROM listing_counts \
       WHERE reader = $1 AND span = 4194304 AND agent = $2 AND state = $3 AND start >= $6 AND start < $7) \
    + (SELECT COALESCE(SUM(tasks), 0) FROM listing_counts \
       WHERE reader = $1 AND span = 4294967296 AND agent = $2 AND state = $3 AND start >= $7) AS BIGINT)";
const ADD: &str = "INSERT INTO listing_counts VALUES ($1, $2, $3, $4, $5, $6, $7) \
    ON CONFLICT (reader, span, agent, state, start, slot) DO UPDATE SET tasks = listing_counts.tasks + $7";

impl Tx<'_> {
    /// Each agent and state under which a reader has tasks, and how many.
    pub(crate) fn listing_groups(&self, reader: &str) -> Result<Vec<(String, State, u64)>> {
        let mut groups: Vec<(String, State, u64)> =
            self.all(GROUPS, params![reader], |row| Ok((row.get()?, row.word()?, row.count()?)))?;
        for filing in self.filings.iter().filter(|filing| filing.reader == reader) {
            match groups.iter_mut().find(|group| group.0 == filing.agent && group.1 == filing.state) {
                Some(group) => group.2 += 1,
                None => groups.push((filing.agent.clone(), filing.state, 1)),
            }
        }
        Ok(groups)
    }

    /// How many of one group's tasks settled at `since` or later.
    pub(crate) fn count_filed_since(
        &self,
        reader: &str,
        agent: &str,
        state: State,
        since: i64,
    ) -> Result<u64> {
        let [short, middle, long] =
            SPANS.map(|span| since.saturating_add((span - since.rem_euclid(span)) % span));
        let word: &str = state.into();
        let values = params![reader, agent, word, since, short, middle, long];
        let stored = self.one(SINCE, values, |row| row.count())?.unwrap_or(0);
        let unsummed = self.filings.iter().filter(|filing| {
            (&*filing.reader, &*filing.agent, filing.state) == (reader, agent, state) && filing.at >= short
        });
        Ok(stored + unsummed.count() as u64)
    }

    /// Writes what a successful write has held back. On SQLite the sums wait for the commit that it shares.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.insert_new_rows("threads, tasks")?;
        if self.is_postgres() { self.sum_filings() } else { Ok(()) }
    }

    /// Adds the filings to the sums, just before the commit.
    pub(crate) fn sum_filings(&mut self) -> Result<()> {
        let (filings, mut sums) = (std::mem::take(&mut self.filings), BTreeMap::<_, u64>::new());
        for Filing { reader, agent, state, at } in &filings {
            for span in SPANS {
                let start = at.saturating_sub(at.rem_euclid(span));
                *sums.entry((reader, span, agent, <&str>::from(state), start)).or_default() += 1;
            }
        }
        sums.into_iter().try_for_each(|((reader, span, agent, state, start), tasks)| {
            self.execute(ADD, params![reader, span, agent, state, start, self.slot(), tasks])
        })
    }
}
