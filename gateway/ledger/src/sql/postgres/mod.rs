//! The PostgreSQL dialect, as blocking calls. Use it from threads that are not the runtime's own.
//!
//! Round trips are what costs. So a statement whose result is not needed yet is sent ahead, and its failure shows at
//! the next one that waits.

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
use self::{
    failure::Setback,
    session::{Answer, Session},
};
use super::values::{Cells, Param, Visit};
use crate::error::{Error, Result};

pub(super) const TABLES: &str =
    "SELECT CAST(table_name AS TEXT) FROM information_schema.tables WHERE table_schema = current_schema()";
pub(super) const COLUMNS: &str = "SELECT CAST(column_name AS TEXT) FROM information_schema.columns \
                                  WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position";
const MOST_SENT_AHEAD: usize = 512;
/// How long a concurrent write waits for a lock before it lets go of the others. That also ends any deadlock.
pub(crate) const LOCK_WAIT: Duration = Duration::from_millis(250);

/// Takes the ledger's lock and gives the server's time, unless the server is read-only.
macro_rules! lock_ledger {
    ($function:literal) => {
        concat!(
            "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT) FROM ",
            $function,
            "(hashtext('hopgate.' || current_schema())) WHERE current_setting('transaction_read_only') = 'off'"
        )
    };
}
const LOCK_EXCLUSIVE: &str = lock_ledger!("pg_advisory_xact_lock");
const LOCK_SHARED: &str = lock_ledger!("pg_advisory_xact_lock_shared");
const LOCK_NAMED: &str = "SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ' ' || $1, 0))";
/// The lowest number that no other connection has. It is this one's until it closes.
const TAKE_SLOT: &str = "SELECT slot FROM generate_series(0, 9999) AS slot \
    WHERE pg_try_advisory_lock(hashtextextended(current_schema() || ' slot ' || slot, 0)) LIMIT 1";

/// The answers to the statements that begin a write.
pub(crate) struct Opening {
    lock: Answer,
    lease: Option<Answer>,
}

/// A connection that is made anew for the next transaction when it has been lost.
pub(crate) struct Postgres {
    server: Server,
    time_limit: Duration,
    session: RefCell<Option<Session>>,
    /// Set from when the server is found read-only until one takes writes.
    seeks_primary: Cell<bool>,
    slot: Cell<i64>,
    /// Runs on the calling thread, so that an answer wakes no other. It is taken only when this is dropped.
    runtime: Option<Runtime>,
}

impl Postgres {
    pub(super) fn new(server: Server, time_limit: Duration) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Database(error.to_string()))?;
        let (session, seeks_primary, slot) = Default::default();
        Ok(Self { server, time_limit, session, seeks_primary, slot, runtime: Some(runtime) })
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

    pub(crate) fn time_limit(&self) -> Duration {
        self.time_limit
    }

    pub(crate) fn slot(&self) -> i64 {
        self.slot.get()
    }

    /// Whether there is a connection. It may yet turn out to be dead.
    pub(crate) fn is_connected(&self) -> bool {
        self.session.borrow().as_ref().is_some_and(|session| !session.is_outdated())
    }

    pub(crate) fn disconnect(&self) {
        self.session.take();
    }

    /// Begins an exclusive write on a connection of its own, and gives how far the server's clock is ahead.
    pub(super) fn begin_write(&self) -> Result<i64> {
        self.disconnect();
        let opening = self.open_write(Some(self.time_limit), None)?;
        Ok(self.opened(&opening)?.0)
    }

    /// Sends the beginning of a write ahead. With `exclusive_wait`, it waits so long to have the ledger to itself.
    pub(crate) fn open_write(
        &self,
        exclusive_wait: Option<Duration>,
        lease: Option<&str>,
    ) -> Result<Opening> {
        if !self.is_connected() {
            self.connect_writer().inspect_err(|_| self.disconnect())?;
        }
        self.with_session(|session| {
            session.reset();
            self.wait(async {
                session.send_ahead("BEGIN ISOLATION LEVEL READ COMMITTED", &[], None).await?;
                let lock = match exclusive_wait {
                    None => session.ask_ahead(LOCK_SHARED, &[]).await?,
                    Some(wait) => {
                        let set = "SELECT set_config('lock_timeout', $1, true)";
                        let [first, later] = [wait, self.time_limit].map(|it| it.as_millis().to_string());
                        session.send_ahead(set, &[Param::Text(&first)], None).await?;
                        let lock = session.ask_ahead(LOCK_EXCLUSIVE, &[]).await?;
                        session.send_ahead(set, &[Param::Text(&later)], None).await?;
                        lock
                    }
                };
                // A statement of its own, so that it sees what was committed during the wait for the lock.
                let lease = match lease {
                    Some(id) => Some(
                        session.ask_ahead("SELECT 1 FROM nodes WHERE id = $1", &[Param::Text(id)]).await?,
                    ),
                    None => None,
                };
                Ok(Opening { lock, lease })
            })
        })
    }

    fn connect_writer(&self) -> Result<()> {
        self.disconnect();
        self.session.replace(Some(self.wait(self.server.session(None))?));
        // A frozen node must not keep its locks for as long as the others' leases last.
        self.script(&format!(
            "SET synchronous_commit = on; SET idle_in_transaction_session_timeout = {}; SET lock_timeout = {}",
            self.time_limit.as_millis() / 3,
            LOCK_WAIT.as_millis(),
        ))?;
        self.each(TAKE_SLOT, &[], &mut |row| {
            if let Param::Int(slot) = row.cell(0)? {
                self.slot.set(slot);
            }
            Ok(true)
        })
    }

    /// Waits until a write has begun. Gives how far the server's clock is ahead, and false if the lease is over.
    pub(crate) fn opened(&self, opening: &Opening) -> Result<(i64, bool)> {
        let (rows, came_at) = self.answer(&opening.lock)?;
        let Some(Param::Int(theirs)) = rows.first().map(|row| row.cell(0)).transpose()? else {
            self.seeks_primary.set(true);
            return Err(Error::Database("PostgreSQL is read-only; check it and `database_url`".into()));
        };
        // Only now, so that reads go on for as long as no server takes writes.
        if self.seeks_primary.take() {
            tracing::info!(
                "the database had become read-only, and this node has found one that takes writes"
            );
            self.server.announce_failover();
        }
        let lease = opening.lease.as_ref().map(|lease| self.answer(lease)).transpose()?;
        Ok((theirs - came_at, lease.is_none_or(|(rows, _)| !rows.is_empty())))
    }

    fn answer<'a>(&self, answer: &'a Answer) -> Result<&'a (Vec<tokio_postgres::Row>, i64)> {
        let flushed = if answer.get().is_none() { self.flush() } else { Ok(()) };
        answer.get().ok_or_else(|| {
            flushed.err().or_else(|| self.setback().map(|setback| setback.error)).unwrap_or_else(timed_out)
        })
    }

    pub(crate) fn lock_ahead(&self, lock: &str) -> Result<()> {
        self.with_session(|session| {
            self.wait(session.send_ahead(LOCK_NAMED, &[Param::Text(lock)], Some(lock)))
        })
    }

    pub(crate) fn read_ahead(&self, sql: &str, params: &[Param]) -> Result<()> {
        self.with_session(|session| self.wait(session.read_ahead(sql, params)))
    }

    pub(crate) fn setback(&self) -> Option<Setback> {
        self.session.borrow().as_ref().and_then(Session::setback)
    }

    /// It travels with what was sent ahead. A bare `COMMIT` would report success in a transaction that has failed.
    pub(crate) fn commit(&self) -> Result<()> {
        self.script("SELECT 1; COMMIT")
    }

    pub(crate) fn roll_back(&self) {
        if self.script("ROLLBACK").is_err() {
            self.disconnect();
        }
    }

    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.with_session(|session| self.wait(session.script(sql)))
    }

    /// Waits for what was sent ahead.
    pub(crate) fn flush(&self) -> Result<()> {
        self.with_session(|session| self.wait(session.drive(async { Ok(()) })))
    }

    pub(crate) fn execute(&self, sql: &str, params: &[Param]) -> Result<()> {
        let unanswered = self.with_session(|session| {
            self.wait(session.send_ahead(sql, params, None)).map(|()| session.unanswered())
        })?;
        if unanswered < MOST_SENT_AHEAD { Ok(()) } else { self.flush() }
    }

    pub(crate) fn count_changes(&self, sql: &str, params: &[Param]) -> Result<usize> {
        let changed = self.with_session(|session| self.wait(session.count_changes(sql, params)))?;
        Ok(usize::try_from(changed).unwrap_or(usize::MAX))
    }

    pub(crate) fn each(&self, sql: &str, params: &[Param], visit: Visit) -> Result<()> {
        let kept = self.session.borrow().as_ref().and_then(|session| session.kept_answer(sql, params));
        if let Some(kept) = kept {
            for row in &self.answer(&kept)?.0 {
                if !visit(row)? {
                    break;
                }
            }
            return Ok(());
        }
        self.with_session(|session| {
            let failed = session.failure(None);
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
