//! Runs one turn in a sandbox that is ready for it, from its proxy to its ending.

use std::{env, fs, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::unix::pipe, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Loan,
    cooldown::QuotaCooldown,
    ending::Evidence,
    folder, job,
    pictures::{self, Picture},
    stage::Stage,
    stderr::StderrTail,
    supervise::{Stop, Supervisor},
};
use crate::{
    AgentSpec, Ending, Failure, FailureKind, Host, Payer, Tool, Turn,
    clock::Clock,
    endpoint::Endpoint,
    events::EventSender,
    proxy::{Asker, Egress, Model, Proxy, Tools, Vendor},
    readers::{self, Decoder, Outcome, Report, acp},
    sandbox::{Exit, Pipes, Process},
    table::{Format, Pictures, Row, plan::Values},
};

const MAX_USAGE_FILE: u64 = 1 << 20;
/// For an ACP conversation to work through the lines that it already has.
const CLOSE_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Launch<'a> {
    pub(super) agent: &'a AgentSpec,
    pub(super) row: &'a Row,
    pub(super) cooldown: &'a QuotaCooldown,
    pub(super) turn: &'a Turn,
    pub(super) stage: Stage,
    pub(super) payer: Payer,
    pub(super) sender: &'a EventSender,
    pub(super) host: Arc<dyn Host>,
    pub(super) loan: Option<Arc<Loan>>,
}

impl Launch<'_> {
    pub(super) async fn run(
        self,
        mut process: Process,
        pipes: Pipes,
        tools: Vec<Tool>,
    ) -> Result<Ending, Failure> {
        let Self { agent, row, turn, sender, .. } = self;
        let (report, mut events) = Report::new(turn.session.clone());
        let proxy = Arc::new(self.proxy(pipes.address, &report, tools));
        let serving = proxy.stop.clone().drop_guard();
        proxy.clone().serve(pipes.listener);
        if let Some(loan) = self.loan.clone() {
            let watch = report.watch.clone();
            proxy.spawn(async move { loan.keep_in_sync(&watch).await });
        }

        let mut values = job::values(agent, row, turn, &self.stage, &proxy);
        let input = self.stage.input.as_deref().filter(|_| row.pictures != Pictures::None);
        let pictures = pictures::of(turn, input, &report);
        job::add_pictures(row, turn, &self.stage, &pictures, &mut values)?;
        let job = job::prepare(agent, row, turn, &self.stage, &proxy, &values)?;
        report.set_clock(Clock::new(job.env.get("TZ").map(String::as_str), agent.is_sandboxed()));
        let listeners = process.start(&job).await?;
        for (listener, (_, origin)) in listeners.into_iter().zip(self.stage.loopback_registries()) {
            if let Some(listener) = listener {
                proxy.clone().serve_registry(listener, origin);
            }
        }
        tracing::info!(task = turn.task, agent = agent.name, traceparent = turn.traceparent, "a turn began");
        report.session(values.get("new_session"));
        report.set_inbox(turn.inbox.clone());
        let (mut decoder, exchange) = self.start_exchange(&values, pictures, pipes.stdin, &proxy);
        let mut stderr_tail =
            StderrTail::new(if turn.session.is_some() { row.session_gone.clone() } else { Vec::new() });
        let supervisor = Supervisor {
            agent,
            report: &report,
            events: &mut events,
            sender,
            cancel: &turn.cancel,
            decoder: &mut decoder,
            stderr_tail: &mut stderr_tail,
        };
        let stop = supervisor.run(&mut process, pipes.stdout, pipes.stderr).await;
        report.close_inbox();
        let exit = process.close().await;
        drop(serving);
        self.loan.iter().for_each(|loan| loan.end());

        let stderr_tail = stderr_tail.finish(&report);
        let stray = decoder.finish(exit == Exit::Code(0), &self.usage_file(), &report);
        let _ = timeout(CLOSE_GRACE, exchange).await;
        while let Ok(event) = events.try_recv() {
            sender.send(event).await;
        }
        let stderr_tail = [stray].into_iter().chain(stderr_tail).filter(|line| !line.is_empty());
        Ok(self.ending(stop, exit, stderr_tail.collect(), &report))
    }

    fn proxy(&self, address: SocketAddr, report: &Report, tools: Vec<Tool>) -> Proxy {
        let Self { agent, .. } = self;
        let asker = Asker { host: self.host.clone(), report: report.clone(), loan: self.loan.clone() };
        let hosts = self.row.login.as_ref().map(|login| login.hosts.clone()).unwrap_or_default();
        // With no key of ours and no `base_url`, a CLI calls its vendor by itself, over TLS.
        let vendor = match self.payer {
            Payer::Login(_) | Payer::Environment(_) => Vendor::Open(hosts),
            Payer::Missing => Vendor::NoLogin(hosts),
            Payer::Key | Payer::Variable(_) | Payer::Nobody => Vendor::Closed,
        };
        let endpoint = Endpoint::of(agent).filter(|_| agent.api_key.is_some() || agent.base_url.is_some());
        let stop = CancellationToken::new();
        Proxy {
            address,
            prefix: if agent.is_sandboxed() {
                String::new()
            } else {
                format!("/{}", uuid::Uuid::new_v4().simple())
            },
            egress: agent.is_sandboxed().then(|| Egress::new(agent.allow_hosts.clone(), vendor)),
            registries: self.stage.registries.clone(),
            model: endpoint
                .map(|endpoint| Model::new(endpoint, self.loan.is_some(), self.turn.reports_model_calls)),
            tools: (!tools.is_empty()).then(|| Tools::new(tools, asker.clone(), &stop)),
            asker,
            stop,
        }
    }

    /// Starts giving the CLI its prompt, and returns what reads its answer.
    fn start_exchange(
        &self,
        values: &Values,
        pictures: Vec<Picture>,
        mut stdin: pipe::Sender,
        proxy: &Proxy,
    ) -> (Decoder, AbortOnDropHandle<()>) {
        let value = |name| values.get(name).map(str::to_owned);
        let prompt = value("prompt").unwrap_or_default();
        let (reader, exchange) = if self.row.output == Format::Acp {
            let visit = acp::Visit {
                prompt,
                pictures: pictures.into_iter().map(|picture| (picture.media_type, picture.base64)).collect(),
                session: value("session"),
                workspace: self.stage.workspace.clone(),
                tools_url: value("tools_url"),
                deny_writes: value("deny_writes").is_some(),
            };
            let (reader, conversation) = acp::connect(visit, stdin, proxy.asker.clone());
            (Some(reader), conversation.boxed())
        } else if values.get("open_input").is_some() {
            let (mut line, mut inbox) =
                (pictures::claude_message(&prompt, &pictures), self.turn.inbox.open());
            let feed = async move {
                while stdin.write_all(line.as_bytes()).await.is_ok()
                    && let Some((uuid, text)) = inbox.recv().await
                {
                    let message = json!({"role": "user", "content": [{"type": "text", "text": text}]});
                    line = format!("{}\n", json!({"type": "user", "uuid": uuid, "message": message}));
                }
            };
            (readers::for_row(self.row), feed.boxed())
        } else {
            let input = job::input(self.row, &prompt, &pictures);
            // A CLI need not read all of it.
            (readers::for_row(self.row), async move { _ = stdin.write_all(input.as_bytes()).await }.boxed())
        };
        (Decoder::new(reader, self.agent.limits.line_size), AbortOnDropHandle::new(tokio::spawn(exchange)))
    }

    fn usage_file(&self) -> Value {
        let read = |path| folder::read(&self.turn.home, path, MAX_USAGE_FILE).ok();
        serde_json::from_slice(&self.row.usage_file.as_deref().and_then(read).unwrap_or_default())
            .unwrap_or_default()
    }

    fn ending(&self, stop: Option<Stop>, exit: Exit, stderr_tail: Vec<String>, report: &Report) -> Ending {
        let Self { agent, row, turn, .. } = self;
        let left_files = || turn.output.iter().flat_map(fs::read_dir).flatten().next().is_some();
        if row.output == Format::Jsonl && exit == Exit::Code(0) && left_files() {
            report.end(Outcome::Done);
        }
        let ending = match stop {
            Some(Stop::Canceled) => Ending::Canceled,
            Some(Stop::Failed(failure)) => {
                if failure.kind == FailureKind::Quota && !report.watch.model_called() {
                    self.cooldown.begin(failure.clone());
                }
                Ending::Failed(failure)
            }
            None => {
                Evidence { agent, row, report, exit, stderr_tail, resumed: turn.session.is_some() }.ending()
            }
        };
        let Ending::Failed(failure) = ending else { return ending };
        // The caller logs the public reason. This one has the host's paths.
        tracing::debug!(task = turn.task, agent = agent.name, reason = failure.reason, "a turn failed");
        Ending::Failed(Failure { reason: self.without_host_paths(&failure.reason), ..failure })
    }

    /// A reason goes into a public thread, and a CLI's own message may name where it is installed.
    fn without_host_paths(&self, reason: &str) -> String {
        let Turn { home, workspace, read_paths, .. } = self.turn;
        let own_home = env::var_os("HOME").map(PathBuf::from);
        let paths = self.stage.install.paths().chain([home, workspace]).chain(read_paths).chain(&own_home);
        let private = paths.filter(|path| !path.starts_with("/usr") && path.parent().is_some());
        private.fold(reason.to_owned(), |reason, path| reason.replace(&*path.to_string_lossy(), "…"))
    }
}
