//! A gateway's life: it starts, serves, reloads and stops.

use std::{fs::TryLockError, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use arc_swap::{ArcSwap, ArcSwapOption};
use hopgate_dispatch::Dispatcher;
use hopgate_launchers::Payer;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinHandle,
};

use super::{
    doors::{Doors, Plan, local_url},
    listener,
};
use crate::{
    config::{Config, ConfigFile, Outline, Reloaded, StartOnly},
    data_folder::Announcement,
    otlp::Exporter,
    state::ReloadRequest,
};

/// How long open connections get to take their last events.
const CLOSE_GRACE: Duration = Duration::from_secs(2);
const VISITOR_POLL: Duration = Duration::from_millis(50);

/// A gateway that takes calls.
pub(crate) struct Running {
    dispatcher: Dispatcher,
    doors: Arc<ArcSwap<Doors>>,
    address: SocketAddr,
    server: JoinHandle<()>,
    announcement: Option<Announcement>,
    started_with: StartOnly,
    exporter: ArcSwapOption<Exporter>,
}

/// `hopgate serve`: runs until SIGTERM or Ctrl-C, and calls `read` again on SIGHUP or `hopgate reload`.
pub(crate) async fn serve(read: impl Fn() -> anyhow::Result<ConfigFile>) -> anyhow::Result<()> {
    let file = read()?;
    let (mut outline, config, mut hangup) = (file.outline(), file.resolve()?, signal(SignalKind::hangup())?);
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
    let (reloads, mut requests) = mpsc::channel(1);
    outline.add_agents(&config);
    let running = start_with(config, reloads).await?;
    outline.add_file("admin.token", &token_path);
    tracing::info!("the admin token, which also opens the dashboard at /ui, is in {}", token_path.display());
    if running.is_paused() {
        tracing::warn!(
            "the gateway starts paused, after a `pause` or a restore: tasks wait for `hopgate resume`"
        );
    }
    let ready = format!("hopgate is listening on http://{}", running.address);
    // Scripts wait for this line, so no log level hides it.
    if tracing::enabled!(tracing::Level::INFO) {
        tracing::info!("{ready}")
    } else {
        eprintln!("{ready}")
    }
    crate::allocator::release_start_code();
    loop {
        let request = tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => None,
            Some(request) = requests.recv() => Some(request),
        };
        let reloaded = async { running.reload(read()?, &mut outline).await }.await;
        match &reloaded {
            Ok(Reloaded { added, changed, removed, .. }) => {
                tracing::info!(?added, ?changed, ?removed, "reloaded the config")
            }
            Err(error) => tracing::error!("the old config stays, because of this: {error:#}"),
        }
        if let Some(request) = request {
            let _ = request.send(reloaded.map_err(|error| format!("{error:#}")));
        }
    }
    drop(requests);
    tracing::info!("stopping once the running turns are done; a second Ctrl-C ends them now");
    tokio::select! {
        () = running.dispatcher.drain() => {}
        _ = interrupt.recv() => {}
    }
    running.stop().await;
    Ok(())
}

/// Starts a gateway that takes no reloads.
pub(crate) async fn start(config: Config) -> anyhow::Result<Running> {
    start_with(config, mpsc::channel(1).0).await
}

async fn start_with(config: Config, reloads: mpsc::Sender<ReloadRequest>) -> anyhow::Result<Running> {
    let (listen, started_with, passive) = (config.listen, config.start_only(), config.settings.passive);
    // Before dispatch starts: a gateway that cannot listen must not launch the queued tasks.
    let listener = listener::bind(listen)
        .with_context(|| format!("cannot listen on {listen}; free that address, or set another `listen`"))?;
    let address = listener.local_addr()?;
    let exporter = Exporter::start(config.collector.clone(), None).await?;
    let (plan, mut settings) = Plan::new(config)?;
    settings.tracer = exporter.clone().map(|exporter| exporter as _);
    let dispatcher = Dispatcher::start(settings).await?;
    let doors = plan.build(dispatcher.clone(), address, reloads, None).await?;
    let closing = doors.gateway.closing.clone();
    let doors = Arc::new(ArcSwap::from_pointee(doors));
    let server = tokio::spawn(listener::serve(listener, Arc::clone(&doors), closing));
    // A passive gateway runs nothing, so no other command may take it for the running one.
    let announcement =
        (!passive).then(|| started_with.data_folder.announce(&local_url(address))).transpose()?;
    Ok(Running {
        dispatcher,
        doors,
        address,
        server,
        announcement,
        started_with,
        exporter: ArcSwapOption::new(exporter),
    })
}

impl Running {
    /// All that can fail comes before the swap. Dispatch is last, and changes nothing if it fails.
    /// `running` is the outline of the config in use, and is kept so.
    async fn reload(&self, file: ConfigFile, running: &mut Outline) -> anyhow::Result<Reloaded> {
        let (mut outline, config) = (file.outline(), file.resolve_keeping(Some(&self.started_with))?);
        outline.add_agents(&config);
        let warnings = config.warnings();
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let (before, folder) = (self.doors.load_full(), &self.started_with.data_folder);
        let had_admin_token = folder.admin_token()?.is_some();
        let exporter = Exporter::start(config.collector.clone(), self.exporter.load_full()).await?;
        let (plan, mut settings) = Plan::new(config)?;
        settings.tracer = exporter.clone().map(|exporter| exporter as _);
        let reloads = before.gateway.reloads.clone();
        let doors = Arc::new(
            plan.build(self.dispatcher.clone(), self.address, reloads, Some(&before.gateway)).await?,
        );
        if let Err(error) = self.dispatcher.reload(settings).await {
            if !had_admin_token {
                // The new token would open nothing, and would pass for having replaced the old one.
                let _ = std::fs::remove_file(folder.admin_token_path());
            }
            return Err(error.into());
        }
        self.doors.store(Arc::clone(&doors));
        self.exporter.store(exporter);
        before.gateway.auth.retire_for(&doors.gateway.auth);
        outline.add_file("admin.token", &folder.admin_token_path());
        let reloaded = Reloaded::between(running, &outline, warnings);
        *running = outline;
        Ok(reloaded)
    }

    pub(crate) fn url(&self) -> String {
        local_url(self.address)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.dispatcher.is_paused()
    }

    /// Stops once the tasks are done and no other command is using this gateway, or at once on Ctrl-C.
    pub(crate) async fn finish_and_stop(mut self) {
        let finished = async {
            let lock = loop {
                self.dispatcher.idle().await;
                match self.started_with.data_folder.close_to_visitors() {
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(VISITOR_POLL).await,
                    lock => break lock,
                }
            };
            self.announcement = None;
            drop(lock);
            self.dispatcher.idle().await;
        };
        tokio::select! {
            () = finished => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        self.stop().await;
    }

    pub(crate) async fn stop(self) {
        drop(self.announcement);
        self.dispatcher.shutdown().await;
        self.doors.load().gateway.closing.cancel();
        let exporter = self.exporter.load_full();
        let last_spans = async {
            if let Some(exporter) = &exporter {
                exporter.close().await;
            }
        };
        let _ = tokio::join!(tokio::time::timeout(CLOSE_GRACE, self.server), last_spans);
    }
}
