//! The statements of SQLite's open transaction, so that one of its jobs can be undone by running the others again.
//!
//! A savepoint would do, but it copies every page that a job changes, and hardly any job fails after a change.

use std::ops::Range;

use super::values::Param;
use crate::error::Result;

/// A transaction that has written more goes on with savepoints.
const MOST_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Redo {
    /// Whether it has every change since the transaction began.
    is_whole: bool,
    /// How many statements came before the job that runs. `None` if that has a savepoint.
    before_job: Option<usize>,
    has_job_written: bool,
    /// Each one's place in `text` and in `params`.
    statements: Vec<(Range<usize>, Range<usize>)>,
    params: Vec<Kept>,
    text: String,
}

enum Kept {
    Text(Range<usize>),
    Other(Param<'static>),
}

impl Redo {
    pub(super) fn begin(&mut self) {
        self.is_whole = true;
        self.statements.clear();
        self.params.clear();
        self.text.clear();
    }

    pub(super) fn begin_job(&mut self) {
        (self.before_job, self.has_job_written) = (self.is_whole.then_some(self.statements.len()), false);
    }

    pub(super) fn needs_savepoint(&self) -> bool {
        self.before_job.is_none()
    }

    pub(super) fn has_job_written(&self) -> bool {
        self.has_job_written
    }

    /// Notes a change that cannot be made again. Later jobs need savepoints.
    pub(super) fn miss(&mut self) {
        (self.is_whole, self.has_job_written) = (false, true);
    }

    pub(super) fn record(&mut self, sql: &str, params: &[Param]) {
        self.has_job_written = true;
        if self.is_whole && self.keep(sql, params).is_none() {
            self.miss();
        }
    }

    fn keep(&mut self, sql: &str, params: &[Param]) -> Option<()> {
        let first = self.params.len();
        for param in params {
            let kept = match *param {
                Param::Null => Kept::Other(Param::Null),
                Param::Int(value) => Kept::Other(Param::Int(value)),
                Param::Real(value) => Kept::Other(Param::Real(value)),
                Param::Text(text) => Kept::Text(self.keep_text(text)?),
                Param::Bytes(_) => return None,
            };
            self.params.push(kept);
        }
        let sql = self.keep_text(sql)?;
        self.statements.push((sql, first..self.params.len()));
        Some(())
    }

    fn keep_text(&mut self, text: &str) -> Option<Range<usize>> {
        let place = self.text.len()..self.text.len() + text.len();
        (place.end <= MOST_BYTES).then(|| self.text.push_str(text)).map(|()| place)
    }

    /// Gives `run` the statements before the job. It happens once in a transaction, however many jobs fail.
    pub(super) fn replay(&mut self, run: impl Fn(&str, &[Param]) -> Result<usize>) -> Result<()> {
        self.miss();
        let text = |place: &Range<usize>| self.text.get(place.clone()).unwrap_or_default();
        for (sql, params) in self.statements.iter().take(self.before_job.unwrap_or(0)) {
            let params = self.params.get(params.clone()).unwrap_or_default().iter().map(|kept| match kept {
                Kept::Text(place) => Param::Text(text(place)),
                Kept::Other(param) => *param,
            });
            run(text(sql), &Vec::from_iter(params))?;
        }
        Ok(())
    }
}
