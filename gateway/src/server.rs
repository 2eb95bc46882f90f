//! Puts the gateway together, serves it, and stops it.

use std::{fs::TryLockError, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, Uri},
    routing::post,
};
use hopgate_dispatch::Dispatcher;
use hopgate_forge_mirror::webhook::{EVENT_HEADER, SIGNATURE_HEADER};

use hopgate_launchers::Payer;
use secrecy::SecretString;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use crate::{
    a2a::{self, Directory, Pusher},
    admin,
    auth::{self, Authenticator, BuiltIn},
    body,
    config::{ClientConfig, Config},
    data_folder::{Announcement, DataFolder},
    error::ApiError,
    listener, mcp, observe,
    outbound::Outbound,
};

/// How long open connections get to take their last events.
const FAREWELL: Duration = Duration::from_secs(2);
const VISITOR_POLL: Duration = Duration::from_millis(50);

/// What every request handler works with.
pub(crate) struct Gateway {
    pub(crate) dispatcher: Dispatcher,
    pub(crate) auth: Authenticator,
    pub(crate) directory: Directory,
    pub(crate) outbound: Arc<Outbound>,
    pub(crate) request_size: usize,
    /// Whether only this machine can reach it: on loopback, with no proxy in front.
    pub(crate) is_local: bool,
    /// Ends the streams that are still open when dispatch has stopped.
    pub(crate) closing: CancellationToken,
}

/// A gateway that takes calls.
pub(crate) struct Running {
    gateway: Arc<Gateway>,
    address: SocketAddr,
    server: JoinHandle<()>,
    announcement: Option<Announcement>,
    data_folder: DataFolder,
}

/// `hopgate serve`: runs until SIGTERM or Ctrl-C.
pub(crate) async fn serve(config: Config) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // A file that may grow no more is a full disk, and no reason to die.
    let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    for agent in &config.agents {
        match &agent.spec {
            Some(spec) if spec.payer() != Payer::Nobody => {
                tracing::info!("agent {}: paid by {}", agent.name, spec.payer())
            }
            _ => tracing::info!("agent {}: {}", agent.name, agent.launcher),
        }
    }
    if config.agents.iter().filter_map(|agent| agent.spec.as_ref()).any(|spec| spec.is_sandboxed())
        && let Err(failure) = hopgate_launchers::probe_sandbox().await
    {
        tracing::warn!("tasks will fail, because {}. {}", failure.reason, failure.remedy);
    }
    let token_path = config.data_folder.admin_token_path();
    let running = start(config).await?;
    tracing::info!("the admin token is in {}", token_path.display());
    let ready = format!("hopgate is listening on http://{}", running.address);
    // Scripts wait for this line, so no log level hides it.
    if tracing::enabled!(tracing::Level::INFO) {
        tracing::info!("{ready}")
    } else {
        eprintln!("{ready}")
    }
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping once the running turns are done; a second Ctrl-C ends them now");
    tokio::select! {
        () = running.gateway.dispatcher.drain() => {}
        _ = interrupt.recv() => {}
    }
    running.stop().await;
    Ok(())
}

pub(crate) async fn start(config: Config) -> anyhow::Result<Running> {
    let Config { listen, data_folder, mut settings, mut clients, .. } = config;

    // Before dispatch starts: a gateway that cannot listen must not launch the queued tasks.
    let listener = listener::bind(listen)
        .with_context(|| format!("cannot listen on {listen}; free that address, or set another `listen`"))?;
    let address = listener.local_addr()?;
    let local_url = format!("http://{}", listener::reachable(address));
    let url = config.public_url.as_ref().map_or(local_url.clone(), |url| url.base().to_owned());

    let kept_token = data_folder.admin_token()?;
    let token: SecretString = kept_token
        .clone()
        .unwrap_or_else(|| format!("hop_{}", hex::encode(rand::random::<[u8; 32]>())).into());
    settings.secrets.push(token.clone());
    let outbound = Arc::new(Outbound::new(config.push_hosts));
    settings.pusher = Some(Arc::new(Pusher(Arc::clone(&outbound))));
    let dispatcher = Dispatcher::start(settings).await?;
    if kept_token.is_none() {
        data_folder.keep_admin_token(secrecy::ExposeSecret::expose_secret(&token))?;
    }

    let built_in = BuiltIn::new(&data_folder.signing_key()?, url.clone(), config.token_lifetime)?;
    let signer = built_in.card_signer();
    clients.push(ClientConfig::admin(token, &clients));
    let auth = Authenticator::new(clients, config.issuers, built_in, config.streams_per_client, None)?;
    let directory = Directory::new(&config.agents, config.default_agent, &url, &auth.security(), signer)?;
    let closing = CancellationToken::new();
    let gateway = Arc::new(Gateway {
        dispatcher,
        auth,
        directory,
        outbound,
        request_size: config.request_size,
        is_local: address.ip().is_loopback() && config.public_url.is_none(),
        closing: closing.clone(),
    });

    let prefix = config.public_url.as_ref().map_or("", |url| url.0.path().trim_end_matches('/'));
    let server = tokio::spawn(listener::serve(
        listener,
        tokio::sync::watch::channel(router(&gateway, prefix)).1,
        closing,
    ));
    Ok(Running {
        gateway,
        address,
        server,
        announcement: Some(data_folder.announce(&local_url)?),
        data_folder,
    })
}

impl Running {
    pub(crate) fn is_paused(&self) -> bool {
        self.gateway.dispatcher.is_paused()
    }

    /// Stops once the tasks are done and no other command is using this gateway, or at once on Ctrl-C.
    pub(crate) async fn finish_and_stop(mut self) {
        let finished = async {
            let door = loop {
                self.gateway.dispatcher.idle().await;
                match self.data_folder.close_to_visitors() {
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(VISITOR_POLL).await,
                    door => break door,
                }
            };
            self.announcement = None;
            drop(door);
            self.gateway.dispatcher.idle().await;
        };
        tokio::select! {
            () = finished => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        self.stop().await;
    }

    async fn stop(self) {
        drop(self.announcement);
        self.gateway.dispatcher.shutdown().await;
        self.gateway.closing.cancel();
        let _ = tokio::time::timeout(FAREWELL, self.server).await;
    }
}

fn router(gateway: &Arc<Gateway>, prefix: &str) -> Router {
    let routes = Router::new()
        .merge(a2a::routes())
        .merge(auth::routes())
        .merge(admin::routes())
        .merge(crate::memory::routes())
        .merge(observe::routes())
        .merge(mcp::routes(gateway))
        .merge(crate::ui::routes())
        .route("/forge/webhook", post(webhook))
        .route("/forge/webhook/", post(webhook))
        .method_not_allowed_fallback(async || {
            ApiError::http(StatusCode::METHOD_NOT_ALLOWED, "this path does not take that HTTP method")
        })
        .with_state(Arc::clone(gateway));
    // A reverse proxy may pass its path prefix on or strip it, so both are served.
    let routes = routes.fallback(not_found);
    if prefix.is_empty() {
        return routes;
    }
    routes
        .clone()
        .fallback_service(Router::new().without_v07_checks().nest_service(prefix, routes).fallback(not_found))
}

async fn not_found(uri: Uri) -> ApiError {
    ApiError::http(
        StatusCode::NOT_FOUND,
        format!("there is nothing at `{:.200}`; `/agents` lists the agents", uri.path()),
    )
}

/// Gitea's deliveries carry a signature in place of a token. Dispatch checks it against the raw body.
async fn webhook(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<StatusCode, ApiError> {
    let (head, body) = request.into_parts();
    let body = body::read_anonymous(&head.headers, body, gateway.request_size).await?;
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let delivered = gateway.dispatcher.webhook(header(EVENT_HEADER), header(SIGNATURE_HEADER), &body).await;
    delivered.map(|()| StatusCode::ACCEPTED).map_err(|error| match error {
        hopgate_dispatch::Error::Forbidden(why) => ApiError::http(StatusCode::UNAUTHORIZED, why),
        other => gateway.refusal(other),
    })
}
