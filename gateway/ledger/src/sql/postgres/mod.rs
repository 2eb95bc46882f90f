//! The PostgreSQL dialect, as blocking calls. Use it from threads that are not the runtime's own.
//!
//! Every write transaction of every node takes one lock, so that they run one after another as on SQLite. To hold it
//! briefly, a statement whose result nobody needs is sent ahead, and its failure shows at the next one that waits.

mod address;
mod failure;
mod session;
mod tls;
mod values;

use std::{
    cell::{Cell, RefCell},
    pin::pin,
    time::Duration,
};

use futures::TryStreamExt;
use tokio::runtime::{Builder, Runtime};

pub(crate) use self::session::Server;
use self::{failure::failed, session::Session};
use super::values::{Param, Visit};
use crate::{
    clock,
    error::{Error, Result},
};

pub(super) const TABLES: &str =
    "SELECT CAST(table_name AS TEXT) FROM information_schema.tables WHERE table_schema = current_schema()";
pub(super) const COLUMNS: &str = "SELECT CAST(column_name AS TEXT) FROM information_schema.columns \
                                  WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position";
const MOST_SENT_AHEAD: usize = 64;

/// A connection that is made anew for the next transaction when it has been lost.
pub(crate) struct Postgres {
    server: Server,
    time_limit: Duration,
    session: RefCell<Option<Session>>,
    /// Set from when the server is found read-only until one takes writes.
    seeks_primary: Cell<bool>,
    /// Runs on the calling thread, so that an answer wakes no other. It is taken only when this is dropped.
    runtime: Option<Runtime>,
}

impl Postgres {
    pub(super) fn new(server: Server, time_limit: Duration) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Database(error.to_string()))?;
        let (session, seeks_primary) = Default::default();
        Ok(Self { server, time_limit, session, seeks_primary, runtime: Some(runtime) })
    }

    pub(crate) fn begin(&self, sql: &str) -> Result<()> {
        self.session.borrow_mut().take_if(|session| session.is_outdated());
        // A connection that has been idle may turn out to be dead.
        if self.session.borrow().is_some() && self.script(sql).is_ok() {
            return Ok(());
        }
        let session = self.wait(self.server.session(None))?;
        self.session.replace(Some(session));
        self.script(sql)
    }

    pub(super) fn begin_write(&self) -> Result<i64> {
        let mut ahead = self.lock()?;
        if ahead.is_none() {
            self.seeks_primary.set(true);
            self.session.take();
            ahead = self.lock()?;
        }
        let read_only = || Error::Database("PostgreSQL is read-only; check it and `database_url`".into());
        let ahead = ahead.ok_or_else(read_only)?;
        // Only now, so that reads go on for as long as no server takes writes.
        if self.seeks_primary.take() {
            tracing::info!(
                "the database had become read-only, and this node has found one that takes writes"
            );
            self.server.announce_failover();
        }
        Ok(ahead)
    }

    /// Begins a write, and gives how far the server's clock is ahead. `None` if the server is read-only.
    fn lock(&self) -> Result<Option<i64>> {
        // A frozen node must not keep the lock for as long as the others' leases last.
        self.begin(&format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; \
             SET LOCAL idle_in_transaction_session_timeout = {}; SET LOCAL lock_timeout = {}",
            self.time_limit.as_millis() / 3,
            self.time_limit.as_millis(),
        ))?;
        let sql = "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT) \
                   FROM pg_advisory_xact_lock(hashtext('hopgate.' || current_schema())) \
                   WHERE current_setting('transaction_read_only') = 'off'";
        let mut ahead = None;
        self.each(sql, &[], &mut |row| {
            if let Param::Int(theirs) = row.cell(0)? {
                ahead = Some(theirs - clock::now());
            }
            Ok(true)
        })?;
        Ok(ahead)
    }

    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.with_session(|session| self.wait(session.script(sql)))
    }

    /// Waits for what was sent ahead.
    pub(super) fn flush(&self) -> Result<()> {
        self.with_session(|session| self.wait(session.drive(async { Ok(()) })))
    }

    pub(crate) fn execute(&self, sql: &str, params: &[Param]) -> Result<()> {
        let unanswered = self.with_session(|session| {
            self.wait(session.send_ahead(sql, params)).map(|()| session.unanswered())
        })?;
        if unanswered < MOST_SENT_AHEAD { Ok(()) } else { self.flush() }
    }

    pub(crate) fn count_changes(&self, sql: &str, params: &[Param]) -> Result<usize> {
        let changed = self.with_session(|session| self.wait(session.count_changes(sql, params)))?;
        Ok(usize::try_from(changed).unwrap_or(usize::MAX))
    }

    pub(crate) fn each(&self, sql: &str, params: &[Param], visit: Visit) -> Result<()> {
        self.with_session(|session| {
            let mut rows = pin!(self.wait(session.query(sql, params))?.map_err(failed));
            while let Some(row) = self.wait(session.drive(rows.try_next()))?
                && visit(&row)?
            {}
            Ok(())
        })
    }

    fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut session = self.session.take().ok_or_else(timed_out)?;
        let result = work(&mut session);
        if !session.is_closed() && !matches!(&result, Err(error) if *error == timed_out()) {
            self.session.replace(Some(session));
        }
        result
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.as_ref().ok_or(Error::Closed)?.block_on(async {
            tokio::time::timeout(self.time_limit, work).await.unwrap_or_else(|_| Err(timed_out()))
        })
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.session.take();
        // A plain drop would panic on a thread of another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn timed_out() -> Error {
    Error::Database("PostgreSQL does not answer; check it and the network".into())
}
