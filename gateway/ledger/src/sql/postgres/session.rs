//! One connection to PostgreSQL. It has no task of its own: whoever waits for an answer does the sending and reading.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, Either, maybe_done, select, try_join},
};
use tokio::sync::{mpsc::UnboundedSender, watch};
use tokio_postgres::{
    AsyncMessage, Client, Config, Row, RowStream, Statement, config::TargetSessionAttrs, types::Type,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    address,
    failure::{Setback, failed},
    values::{Encoded, type_of},
};
use crate::{
    clock,
    error::{Error, Result},
    sql::values::{Param, written_table},
};

/// The rows of a query that was sent ahead, and the time at which they came.
pub(super) type Answer = Arc<OnceLock<(Vec<Row>, i64)>>;

/// How long one of several hosts gets to take a connection, so that a dead one leaves time for the next.
const HOST_TIMEOUT: Duration = Duration::from_secs(2);

/// How to reach a database. Of several hosts or addresses, it is the first that takes writes.
#[derive(Clone)]
pub(crate) struct Server {
    config: Arc<Config>,
    tls: MakeRustlsConnect,
    /// Whether one that takes no writes will do, if there is no other.
    may_be_read_only: bool,
    /// Told when another server has become the primary.
    failovers: watch::Sender<()>,
}

impl Server {
    pub(crate) fn new(url: &str) -> Result<Self> {
        let (mut config, trust) = address::parse(url)?;
        config.application_name("hopgate").target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_hosts().len() > 1 && config.get_connect_timeout().is_none() {
            config.connect_timeout(HOST_TIMEOUT);
        }
        let (tls, failovers) = (MakeRustlsConnect::new(trust.client()?), watch::Sender::new(()));
        Ok(Self { config: Arc::new(config), tls, may_be_read_only: false, failovers })
    }

    pub(crate) fn or_read_only(self) -> Self {
        Self { may_be_read_only: true, ..self }
    }

    /// Outdates every session so far. An old primary goes on answering, with rows that fall ever further behind.
    pub(super) fn announce_failover(&self) {
        self.failovers.send_replace(());
    }

    /// Resolves at the next failover after this call.
    pub(crate) fn failover(&self) -> impl Future<Output = ()> + use<> {
        let mut failovers = self.failovers.subscribe();
        async move { drop(failovers.changed().await) }
    }

    /// A new connection. What arrives through `LISTEN` goes to `listener`.
    pub(crate) async fn session(&self, listener: Option<UnboundedSender<String>>) -> Result<Session> {
        let failovers = self.failovers.subscribe();
        let mut connected = self.config.connect(self.tls.clone()).await;
        if connected.is_err() && self.may_be_read_only {
            let mut config = Config::clone(&self.config);
            connected = config.target_session_attrs(TargetSessionAttrs::Any).connect(self.tls.clone()).await;
        }
        let (client, mut connection) = connected.map_err(failed)?;
        let driver = async move {
            let mut messages = futures::stream::poll_fn(move |context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let (AsyncMessage::Notification(notification), Some(listener)) = (message, &listener) {
                    let _ = listener.send(notification.payload().into());
                }
            }
        };
        let (client, driver) = (Arc::new(client), Some(driver.boxed()));
        let (statements, unanswered, read_ahead, setback) = Default::default();
        Ok(Session { client, driver, statements, unanswered, read_ahead, setback, failovers })
    }
}

pub(crate) struct Session {
    client: Arc<Client>,
    /// Moves bytes while it is polled, until the connection ends.
    driver: Option<BoxFuture<'static, ()>>,
    statements: HashMap<(String, Vec<Type>), Statement>,
    /// Statements that were sent ahead, oldest first.
    unanswered: Vec<BoxFuture<'static, Result<()>>>,
    /// Queries that were sent before they were needed, for as long as their answers hold.
    read_ahead: Vec<(String, Vec<Encoded>, Answer)>,
    setback: Arc<OnceLock<Setback>>,
    failovers: watch::Receiver<()>,
}

impl Session {
    pub(super) fn is_outdated(&self) -> bool {
        self.failovers.has_changed().unwrap_or(true)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub(super) fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// Forgets what belongs to the last transaction.
    pub(super) fn reset(&mut self) {
        self.read_ahead.clear();
        self.setback = Arc::default();
    }

    pub(super) fn setback(&self) -> Option<Setback> {
        self.setback.get().cloned()
    }

    /// Converts an error, and remembers it if it is the first. `lock` is the one that the statement asks for.
    pub(super) fn failure(&self, lock: Option<&str>) -> impl Fn(tokio_postgres::Error) -> Error + use<> {
        let (first, lock) = (Arc::clone(&self.setback), lock.map(str::to_owned));
        move |error| {
            let setback = Setback::new(error, lock.clone());
            first.get_or_init(|| setback.clone());
            setback.error
        }
    }

    /// Awaits `work` while the connection runs. A statement that was sent ahead and has failed fails this.
    pub(crate) async fn drive<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let unanswered = std::mem::take(&mut self.unanswered);
        let earlier = async {
            for answer in unanswered {
                answer.await?;
            }
            Ok(())
        };
        let mut all = pin!(try_join(earlier, work).map(|both| both.map(|((), done)| done)));
        if let Some(driver) = &mut self.driver {
            if let Either::Left((done, _)) = select(&mut all, driver).await {
                return done;
            }
            self.driver = None;
        }
        all.await
    }

    pub(crate) async fn script(&mut self, sql: &str) -> Result<()> {
        let (client, failed) = (Arc::clone(&self.client), self.failure(None));
        self.drive(async move { client.batch_execute(sql).await.map_err(failed) }).await
    }

    pub(super) async fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<RowStream> {
        let (statement, values) = self.bound(sql, params).await?;
        let (client, failed) = (Arc::clone(&self.client), self.failure(None));
        self.drive(async { client.query_raw(&statement, values).await.map_err(failed) }).await
    }

    pub(super) async fn count_changes(&mut self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        let (statement, values) = self.bound(sql, params).await?;
        let (client, failed) = (Arc::clone(&self.client), self.failure(None));
        self.drive(async { client.execute_raw(&statement, values).await.map_err(failed) }).await
    }

    /// Queues a statement to travel with the next one that is waited for. `lock` is the one that it asks for.
    pub(super) async fn send_ahead(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
        lock: Option<&str>,
    ) -> Result<()> {
        let (statement, values) = self.bound(sql, params).await?;
        let (client, failed) = (Arc::clone(&self.client), self.failure(lock));
        self.queue(async move { client.execute_raw(&statement, values).await.map(drop).map_err(failed) });
        Ok(())
    }

    /// Like [`Session::send_ahead`], for a query.
    pub(super) async fn ask_ahead(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Answer> {
        let (statement, values) = self.bound(sql, params).await?;
        let (client, failed, answer) = (Arc::clone(&self.client), self.failure(None), Answer::default());
        let place = Arc::clone(&answer);
        self.queue(async move {
            let rows = async { client.query_raw(&statement, values).await?.try_collect::<Vec<Row>>().await };
            let rows = rows.await.map_err(failed)?;
            place.get_or_init(|| (rows, clock::now()));
            Ok(())
        });
        Ok(answer)
    }

    /// Like [`Session::ask_ahead`], but the answer is kept for [`Session::kept_answer`].
    pub(super) async fn read_ahead(&mut self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        if self.kept_answer(sql, params).is_none() {
            let answer = self.ask_ahead(sql, params).await?;
            self.read_ahead.push((sql.into(), params.iter().map(Encoded::from).collect(), answer));
        }
        Ok(())
    }

    pub(super) fn kept_answer(&self, sql: &str, params: &[Param]) -> Option<Answer> {
        let mut alike = self.read_ahead.iter().filter(|(query, ..)| query == sql).peekable();
        alike.peek()?;
        let wanted = Vec::from_iter(params.iter().map(Encoded::from));
        alike.find(|(_, values, _)| *values == wanted).map(|(.., answer)| Arc::clone(answer))
    }

    fn queue(&mut self, answer: impl Future<Output = Result<()>> + Send + 'static) {
        let mut answer = Box::pin(maybe_done(answer));
        // The first poll gives a statement its place in the order.
        answer.as_mut().now_or_never();
        self.unanswered.push(Box::pin(async move {
            answer.as_mut().await;
            answer.as_mut().take_output().unwrap_or(Ok(()))
        }));
    }

    async fn bound(&mut self, sql: &str, params: &[Param<'_>]) -> Result<(Statement, Vec<Encoded>)> {
        if let Some(table) = written_table(sql) {
            let reads_it = |query: &str| {
                query.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == table)
            };
            self.read_ahead.retain(|(query, ..)| !table.is_empty() && !reads_it(query));
        }
        let types = params.iter().zip(1..).map(|(param, number)| type_of(param, sql, number));
        let key = (sql.to_owned(), types.collect::<Vec<_>>());
        let values = params.iter().map(Encoded::from).collect();
        if let Some(statement) = self.statements.get(&key) {
            return Ok((statement.clone(), values));
        }
        let (client, failed) = (Arc::clone(&self.client), self.failure(None));
        let statement = self.drive(async { client.prepare_typed(sql, &key.1).await.map_err(failed) }).await?;
        self.statements.insert(key, statement.clone());
        Ok((statement, values))
    }
}
