//! The PostgreSQL dialect, as blocking calls. Use it from threads that are not the runtime's own.
//!
//! Every write transaction of every node takes one lock, so that they run one after another as on SQLite.

use std::{cell::RefCell, collections::HashMap, error::Error as _, pin::pin, sync::Arc, time::Duration};

use bytes::BytesMut;
use futures::{StreamExt, TryStreamExt};
use tokio::{runtime::Handle, sync::mpsc::UnboundedSender, task::JoinHandle};
use tokio_postgres::{
    AsyncMessage, Client, Config, Statement,
    config::{Host, SslMode},
    types::{IsNull, ToSql, Type, to_sql_checked},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Cells, Param, Visit};
use crate::{Error, error::Result};

pub(super) const TABLES: &str =
    "SELECT CAST(table_name AS TEXT) FROM information_schema.tables WHERE table_schema = current_schema()";
pub(super) const COLUMNS: &str = "SELECT CAST(column_name AS TEXT) FROM information_schema.columns \
                                  WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position";

fn failed(error: tokio_postgres::Error) -> Error {
    let cause = error
        .as_db_error()
        .map(|refusal| refusal.message().to_owned())
        .or(error.source().map(ToString::to_string));
    Error::Database(format!(
        "{}; check PostgreSQL and `database_url`",
        cause.unwrap_or_else(|| error.to_string())
    ))
}

/// How to reach a database.
#[derive(Clone)]
pub(crate) struct Server {
    config: Arc<Config>,
    tls: MakeRustlsConnect,
    runtime: Handle,
}

impl Server {
    pub(crate) fn new(url: &str) -> Result<Self> {
        // The parser's own message may quote the password.
        let mut config: Config = url.trim().parse().map_err(|_| Error::Address)?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        };
        // A local server often offers a certificate that nobody could verify.
        if config.get_ssl_mode() == SslMode::Prefer && config.get_hosts().iter().all(is_local) {
            config.ssl_mode(SslMode::Disable);
        }
        let mut roots = rustls::RootCertStore::empty();
        if config.get_ssl_mode() != SslMode::Disable {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let tls =
            rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let tls =
            tls.with_safe_default_protocol_versions().map_err(|error| Error::Database(error.to_string()))?;
        let tls = tls.with_root_certificates(roots).with_no_client_auth();
        config.application_name("hopgate");
        Ok(Self { config: Arc::new(config), tls: MakeRustlsConnect::new(tls), runtime: Handle::current() })
    }

    /// A new connection. What it hears through `LISTEN` goes to `heard`.
    pub(crate) async fn session(&self, heard: Option<UnboundedSender<String>>) -> Result<Session> {
        let (client, mut connection) = self.config.connect(self.tls.clone()).await.map_err(failed)?;
        let carrier = self.runtime.spawn(async move {
            let mut messages = futures::stream::poll_fn(move |context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let (AsyncMessage::Notification(news), Some(heard)) = (message, &heard) {
                    let _ = heard.send(news.payload().into());
                }
            }
        });
        Ok(Session { client, carrier, statements: HashMap::new() })
    }
}

pub(crate) struct Session {
    client: Client,
    carrier: JoinHandle<()>,
    statements: HashMap<(String, Vec<Type>), Statement>,
}

impl Session {
    pub(crate) async fn script(&self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).await.map_err(failed)
    }

    async fn prepared(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Statement> {
        let key = (
            sql.to_owned(),
            params.iter().zip(1..).map(|(param, number)| type_of(param, sql, number)).collect(),
        );
        if let Some(statement) = self.statements.get(&key) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare_typed(sql, &key.1).await.map_err(failed)?;
        self.statements.insert(key, statement.clone());
        Ok(statement)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.carrier.abort();
    }
}

/// A connection that is made anew for the next transaction when it has been lost.
pub(crate) struct Postgres {
    server: Server,
    patience: Duration,
    session: RefCell<Option<Session>>,
}

impl Postgres {
    pub(super) fn new(server: Server, patience: Duration) -> Self {
        Self { server, patience, session: RefCell::new(None) }
    }

    pub(crate) fn begin(&self, sql: &str) -> Result<()> {
        // A connection that has been idle may turn out to be dead.
        if self.session.borrow().is_some() && self.script(sql).is_ok() {
            return Ok(());
        }
        let session = self.wait(self.server.session(None))?;
        self.session.replace(Some(session));
        self.script(sql)
    }

    pub(super) fn begin_write(&self) -> Result<i64> {
        // A frozen node must not keep the lock for as long as the others' leases last.
        self.begin(&format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on; \
             SET LOCAL idle_in_transaction_session_timeout = {}; SET LOCAL lock_timeout = {}",
            self.patience.as_millis() / 3,
            self.patience.as_millis(),
        ))?;
        let sql = "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT) \
                   FROM pg_advisory_xact_lock(hashtext('hopgate.' || current_schema()))";
        let mut ahead = 0;
        self.each(sql, &[], &mut |row| {
            if let Param::Int(theirs) = row.cell(0)? {
                ahead = theirs - crate::now();
            }
            Ok(true)
        })?;
        Ok(ahead)
    }

    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.with_session(|session| self.wait(session.script(sql)))
    }

    pub(super) fn execute(&self, sql: &str, params: &[Param]) -> Result<usize> {
        self.with_session(|session| {
            let statement = self.wait(session.prepared(sql, params))?;
            let changed =
                self.wait(async { session.client.execute_raw(&statement, params).await.map_err(failed) })?;
            Ok(usize::try_from(changed).unwrap_or(usize::MAX))
        })
    }

    pub(super) fn each(&self, sql: &str, params: &[Param], visit: Visit) -> Result<()> {
        self.with_session(|session| {
            let statement = self.wait(session.prepared(sql, params))?;
            let rows =
                self.wait(async { session.client.query_raw(&statement, params).await.map_err(failed) })?;
            let mut rows = pin!(rows.map_err(failed));
            while let Some(row) = self.wait(rows.try_next())?
                && visit(&row)?
            {}
            Ok(())
        })
    }

    fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut session = self.session.take().ok_or_else(silent)?;
        let result = work(&mut session);
        if !session.client.is_closed() && !matches!(&result, Err(error) if *error == silent()) {
            self.session.replace(Some(session));
        }
        result
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.server.runtime.block_on(async {
            tokio::time::timeout(self.patience, work).await.unwrap_or_else(|_| Err(silent()))
        })
    }
}

fn silent() -> Error {
    Error::Database("PostgreSQL does not answer; check it and the network".into())
}

fn type_of(param: &Param, sql: &str, number: usize) -> Type {
    let placeholder = format!("${number}");
    match param {
        Param::Int(_) => Type::INT8,
        Param::Real(_) => Type::FLOAT8,
        Param::Bytes(_) => Type::BYTEA,
        // The server works out a null's type from where it stands, which it cannot do for one that is left out.
        Param::Null
            if sql
                .split(&placeholder)
                .skip(1)
                .any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit())) =>
        {
            Type::UNKNOWN
        }
        Param::Null | Param::Text(_) => Type::TEXT,
    }
}

impl ToSql for Param<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(value) => value.to_sql(kind, out),
            Self::Real(value) => value.to_sql(kind, out),
            Self::Text(value) => crate::without_nul(value).to_sql(kind, out),
            Self::Bytes(value) => value.to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl Cells for tokio_postgres::Row {
    fn cell(&self, column: usize) -> Result<Param<'_>> {
        macro_rules! read {
            ($type:ty, $param:path) => {
                self.try_get::<_, Option<$type>>(column).map(|value| value.map(|value| $param(value.into())))
            };
        }
        let cell = match self.columns().get(column).map(|column| column.type_()) {
            Some(&Type::INT8) => read!(i64, Param::Int),
            Some(&Type::INT4) => read!(i32, Param::Int),
            Some(&Type::BOOL) => read!(bool, Param::Int),
            Some(&Type::FLOAT8) => read!(f64, Param::Real),
            Some(&Type::FLOAT4) => read!(f32, Param::Real),
            Some(&Type::BYTEA) => read!(&[u8], Param::Bytes),
            _ => read!(&str, Param::Text),
        };
        Ok(cell.map_err(|error| Error::Corrupt(error.to_string()))?.unwrap_or(Param::Null))
    }
}
