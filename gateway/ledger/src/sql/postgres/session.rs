//! One connection to PostgreSQL. It has no task of its own: whoever waits for an answer does the sending and reading.

use std::{collections::HashMap, pin::pin, sync::Arc};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Either, maybe_done, select, try_join},
};
use tokio::sync::mpsc::UnboundedSender;
use tokio_postgres::{
    AsyncMessage, Client, Config, RowStream, Statement,
    config::{Host, SslMode},
    types::Type,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    failure::failed,
    values::{Encoded, type_of},
};
use crate::{
    error::{Error, Result},
    sql::values::Param,
};

/// How to reach a database.
#[derive(Clone)]
pub(crate) struct Server {
    config: Arc<Config>,
    tls: MakeRustlsConnect,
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
        Ok(Self { config: Arc::new(config), tls: MakeRustlsConnect::new(tls) })
    }

    /// A new connection. What arrives through `LISTEN` goes to `listener`.
    pub(crate) async fn session(&self, listener: Option<UnboundedSender<String>>) -> Result<Session> {
        let (client, mut connection) = self.config.connect(self.tls.clone()).await.map_err(failed)?;
        let driver = async move {
            let mut messages = futures::stream::poll_fn(move |context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let (AsyncMessage::Notification(notification), Some(listener)) = (message, &listener) {
                    let _ = listener.send(notification.payload().into());
                }
            }
        };
        let (client, driver) = (Arc::new(client), Some(driver.boxed()));
        Ok(Session { client, driver, statements: HashMap::new(), unanswered: Vec::new() })
    }
}

pub(crate) struct Session {
    client: Arc<Client>,
    /// Moves bytes while it is polled, until the connection ends.
    driver: Option<BoxFuture<'static, ()>>,
    statements: HashMap<(String, Vec<Type>), Statement>,
    /// Statements that were sent ahead, oldest first.
    unanswered: Vec<BoxFuture<'static, Result<()>>>,
}

impl Session {
    pub(super) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub(super) fn unanswered(&self) -> usize {
        self.unanswered.len()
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
        let client = Arc::clone(&self.client);
        self.drive(async { client.batch_execute(sql).await.map_err(failed) }).await
    }

    pub(super) async fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<RowStream> {
        let (statement, values) = self.bound(sql, params).await?;
        let client = Arc::clone(&self.client);
        self.drive(async { client.query_raw(&statement, values).await.map_err(failed) }).await
    }

    pub(super) async fn count_changes(&mut self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        let (statement, values) = self.bound(sql, params).await?;
        let client = Arc::clone(&self.client);
        self.drive(async { client.execute_raw(&statement, values).await.map_err(failed) }).await
    }

    /// Queues a statement to travel with the next one that is waited for.
    pub(super) async fn send_ahead(&mut self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        let (statement, values) = self.bound(sql, params).await?;
        let client = Arc::clone(&self.client);
        let answer = async move { client.execute_raw(&statement, values).await.map(drop).map_err(failed) };
        let mut answer = Box::pin(maybe_done(answer));
        // The first poll gives a statement its place in the order.
        answer.as_mut().now_or_never();
        self.unanswered.push(Box::pin(async move {
            answer.as_mut().await;
            answer.as_mut().take_output().unwrap_or(Ok(()))
        }));
        Ok(())
    }

    async fn bound(&mut self, sql: &str, params: &[Param<'_>]) -> Result<(Statement, Vec<Encoded>)> {
        let types = params.iter().zip(1..).map(|(param, number)| type_of(param, sql, number));
        let key = (sql.to_owned(), types.collect::<Vec<_>>());
        let values = params.iter().map(Encoded::from).collect();
        if let Some(statement) = self.statements.get(&key) {
            return Ok((statement.clone(), values));
        }
        let client = Arc::clone(&self.client);
        let statement = self.drive(async { client.prepare_typed(sql, &key.1).await.map_err(failed) }).await?;
        self.statements.insert(key, statement.clone());
        Ok((statement, values))
    }
}
