//! A gateway's life: it starts, serves, reloads and stops.

use std::{fs::TryLockError, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::Router;
use hopgate_dispatch::Dispatcher;
use hopgate_launchers::Payer;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use crate::{
    a2a::Directory,
    auth::Authenticator,
    config::{Config, ConnectionLimits},
    data_folder::{Announcement, DataFolder},
    doors::Plan,
    listener,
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
    pub(crate) limits: ConnectionLimits,
    /// Whether only this machine can reach it: on loopback, with no proxy in front.
    pub(crate) is_local: bool,
    /// Ends the streams that are still open when dispatch has stopped.
    pub(crate) closing: CancellationToken,
}

/// A gateway that takes calls.
pub(crate) struct Running {
    gateway: Arc<Gateway>,
    routes: watch::Sender<Router>,
    address: SocketAddr,
    server: JoinHandle<()>,
    announcement: Option<Announcement>,
    data_folder: DataFolder,
}

/// `hopgate serve`: runs until SIGTERM or Ctrl-C, and calls `load` again on SIGHUP.
pub(crate) async fn serve(load: impl Fn() -> anyhow::Result<Config>) -> anyhow::Result<()> {
    let (config, mut hangup) = (load()?, signal(SignalKind::hangup())?);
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
    let mut running = start(config).await?;
    tracing::info!("the admin token, which also opens the dashboard at /ui, is in {}", token_path.display());
    let ready = format!("hopgate is listening on http://{}", running.address);
    // Scripts wait for this line, so no log level hides it.
    if tracing::enabled!(tracing::Level::INFO) {
        tracing::info!("{ready}")
    } else {
        eprintln!("{ready}")
    }
    loop {
        tokio::select! {
        _ = terminate.recv() => break,
        _ = interrupt.recv() => break,
        _ = hangup.recv() => {}
        }
        match async { running.reload(load()?).await }.await {
            Ok(()) => tracing::info!("reloaded the config"),
            Err(error) => tracing::error!("the old config stays, because of this: {error:#}"),
        }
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
    let (listen, data_folder, passive) = (config.listen, config.data_folder.clone(), config.settings.passive);
    // Before dispatch starts: a gateway that cannot listen must not launch the queued tasks.
    let listener = listener::bind(listen)
        .with_context(|| format!("cannot listen on {listen}; free that address, or set another `listen`"))?;
    let address = listener.local_addr()?;
    let (plan, settings) = Plan::new(config, None)?;
    let dispatcher = Dispatcher::start(settings).await?;
    let (gateway, routes) = plan.build(dispatcher, address, None).await?.open()?;
    let (routes, current) = watch::channel(routes);
    let server = tokio::spawn(listener::serve(listener, current, gateway.limits, gateway.closing.clone()));
    // A passive gateway runs nothing, so no other command may take it for the running one.
    let announcement = (!passive).then(|| data_folder.announce(&listener::local_url(address))).transpose()?;
    Ok(Running { gateway, routes, address, server, announcement, data_folder })
}

impl Running {
    /// Everything is built and checked before anything changes.
    async fn reload(&mut self, mut config: Config) -> anyhow::Result<()> {
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        anyhow::ensure!(config.data_folder.0 == self.data_folder.0, "another `data_dir` needs a restart");
        let (before, push_hosts) = (Some(&*self.gateway), std::mem::take(&mut config.push_hosts));
        let (plan, settings) = Plan::new(config, before)?;
        let doors = plan.build(self.gateway.dispatcher.clone(), self.address, before).await?;
        self.gateway.dispatcher.reload(settings).await?;
        let (gateway, routes) = doors.open()?;
        gateway.outbound.allow(push_hosts);
        drop(self.routes.send_replace(routes));
        self.gateway.auth.retire_for(&gateway.auth);
        self.gateway = gateway;
        Ok(())
    }

    pub(crate) fn url(&self) -> String {
        listener::local_url(self.address)
    }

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

    pub(crate) async fn stop(self) {
        drop(self.announcement);
        self.gateway.dispatcher.shutdown().await;
        self.gateway.closing.cancel();
        let _ = tokio::time::timeout(FAREWELL, self.server).await;
    }
}
