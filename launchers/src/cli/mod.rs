//! The runner for a CLI: one sandbox, one proxy and one process for each turn.

mod ending;
mod folder;
mod job;
mod login;
mod stage;
mod supervise;
mod trial;

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use futures::FutureExt;
pub(crate) use login::Loan;
use serde_json::Value;
pub(crate) use supervise::too_much_output;
use tokio::{io::AsyncWriteExt, net::unix::pipe, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
pub use trial::{Trial, probe_sandbox};

use self::{
    ending::Evidence,
    stage::Stage,
    supervise::{Complaints, Stop, Supervisor},
};
use crate::{
    AgentSpec, Ending, Event, Events, Failure, FailureKind, Host, Needs, Payer, Runner, Turn,
    agent::check_name,
    endpoint::Endpoint,
    events::{self, Outlet},
    proxy::{Asker, Egress, Model, Proxy, Tools},
    readers::{self, Decoder, Outcome, Report, acp},
    sandbox::{Exit, Pipes, Process},
    table::{Format, Row, plan::Values},
};

const MAX_USAGE_FILE: u64 = 1 << 20;
/// A wait for a login that is longer than this is worth a note.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);
/// For an ACP conversation to work through the lines that it already has.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// How long later turns are failed at once, at most, after a CLI had to be stopped over its quota.
const REST: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Cli {
    agent: Arc<AgentSpec>,
    row: Arc<Row>,
    /// When and how a turn last found the login's quota used up.
    exhausted: Arc<Mutex<Option<(Instant, Failure)>>>,
}

impl Runner for Cli {
    fn needs(&self) -> Needs {
        let briefing = self.row.custom.as_ref().is_none_or(|custom| custom.wants_briefing());
        Needs { briefing, folders: true, ..Needs::default() }
    }

    fn is_installed(&self) -> bool {
        which::which(self.agent.program.as_ref().unwrap_or(&self.row.program)).is_ok()
    }

    fn run(&self, turn: Turn, host: Arc<dyn Host>) -> Events {
        let cli = self.clone();
        events::spawn(&turn.cancel.clone(), |outlet, cancel| async move {
            cli.take(Turn { cancel, ..turn }, host, &outlet).await.unwrap_or_else(Ending::Failed)
        })
    }
}

impl Cli {
    pub(crate) fn new(agent: AgentSpec, row: Arc<Row>) -> Self {
        Self { agent: Arc::new(agent), row, exhausted: Arc::default() }
    }

    async fn take(&self, turn: Turn, host: Arc<dyn Host>, outlet: &Outlet) -> Result<Ending, Failure> {
        for (what, value) in [("model", &turn.model), ("effort", &turn.effort)] {
            let checked = value.as_deref().map_or(Ok(()), |value| check_name(what, value));
            checked.map_err(|reason| {
                Failure::new(FailureKind::Error, reason, "Correct it in the message's metadata.")
            })?;
        }
        if turn.session.as_ref().is_some_and(|session| check_name("session", &session.id).is_err()) {
            return Ok(Ending::SessionGone);
        }
        let stage = Stage::new(&self.agent, &self.row, &turn)?;
        let ready =
            async { Ok::<_, Failure>((self.borrow_login(&turn.home, outlet).await?, host.tools().await)) };
        let Some((loan, tools)) = turn.cancel.run_until_cancelled(ready).await.transpose()? else {
            return Ok(Ending::Canceled);
        };
        self.check_quota()?;

        let Some(opened) = turn.cancel.run_until_cancelled(Process::open(stage.layout.clone())).await else {
            return Ok(Ending::Canceled);
        };
        let (mut process, Pipes { listener, address, stdin, stdout, stderr }) = opened?;
        let (report, mut events) = Report::new(turn.session.clone());
        let asker = Asker { host, report: report.clone(), loan: loan.clone() };
        let proxy = Arc::new(self.proxy(address, asker, tools));
        let serving = proxy.stop.clone().drop_guard();
        proxy.clone().serve(listener);

        let values = job::values(&self.agent, &self.row, &turn, &stage, &proxy);
        process.start(&job::prepare(&self.agent, &self.row, &turn, &stage, &proxy, &values)?).await?;
        report.session(values.get("new_session"));
        let (mut decoder, talk) = self.talk(&values, stdin, &proxy);
        let tending = loan.clone().map(|loan| {
            let watch = report.watch.clone();
            AbortOnDropHandle::new(tokio::spawn(async move { loan.tend(&watch).await }))
        });

        let resumed = turn.session.is_some();
        let mut complaints =
            Complaints::new(if resumed { self.row.session_gone.clone() } else { Vec::new() });
        let supervisor = Supervisor {
            agent: &self.agent,
            report: &report,
            events: &mut events,
            outlet,
            cancel: &turn.cancel,
            decoder: &mut decoder,
            complaints: &mut complaints,
        };
        let stop = supervisor.run(&mut process, stdout, stderr).await;
        let exit = process.close().await;
        drop((serving, tending));
        loan.inspect(|loan| loan.end());

        complaints.feed(b"\n", &report);
        let stray = decoder.finish(exit == Exit::Code(0), &self.usage_file(&turn.home), &report);
        let _ = timeout(LAST_WORDS, talk).await;
        let left_files = || turn.output.iter().flat_map(fs::read_dir).flatten().next().is_some();
        if self.row.output == Format::Jsonl && exit == Exit::Code(0) && left_files() {
            report.end(Outcome::Done);
        }
        while let Ok(event) = events.try_recv() {
            outlet.send(event).await;
        }
        let complaints: Vec<String> =
            [stray].into_iter().chain(complaints.last).filter(|line| !line.is_empty()).collect();
        let mut ending = match stop {
            Some(Stop::Canceled) => Ending::Canceled,
            Some(Stop::Failed(failure)) => Ending::Failed(self.remember_quota(failure, &report)),
            None => {
                Evidence { agent: &self.agent, row: &self.row, report: &report, exit, complaints, resumed }
                    .ending()
            }
        };
        if let Ending::Failed(failure) = &mut ending {
            tracing::info!(
                task = turn.task,
                agent = self.agent.name,
                reason = failure.reason,
                "a turn failed"
            );
            failure.reason = without_host_paths(&failure.reason, &stage, &turn);
        }
        Ok(ending)
    }

    async fn borrow_login(&self, home: &Path, outlet: &Outlet) -> Result<Option<Arc<Loan>>, Failure> {
        let fail = |reason: String| Failure::new(FailureKind::Login, reason, self.agent.login_remedy());
        let unreadable =
            |error: std::io::Error| fail(format!("the agent's login file could not be lent: {error}"));
        let loan = match (self.agent.payer(), &self.row.login) {
            (Payer::Login(file), Some(login)) => {
                Loan::new(&file, login, home, self.agent.limits.turn_timeout).map_err(unreadable)?
            }
            (Payer::Missing, _) => {
                return Err(fail(format!("the agent `{}` has no login and no key", self.agent.name)));
            }
            _ => return Ok(None),
        };
        {
            let mut acquired = std::pin::pin!(loan.acquire());
            if timeout(NOTABLE_WAIT, &mut acquired).await.is_err() {
                outlet.send(Event::Note("Waiting for another turn that uses the same login.".into())).await;
                acquired.await;
            }
        }
        loan.sync().map_err(unreadable)?;
        Ok(Some(Arc::new(loan)))
    }

    fn proxy(&self, address: std::net::SocketAddr, asker: Asker, tools: Vec<crate::Tool>) -> Proxy {
        let (agent, has_login) = (&self.agent, asker.loan.is_some());
        let stop = CancellationToken::new();
        let vendor = self.row.login.as_ref().filter(|_| has_login).map(|login| login.hosts.clone());
        // On its login a CLI calls its vendor by itself, over TLS.
        let endpoint = Endpoint::of(agent).filter(|_| !has_login || agent.base_url.is_some());
        Proxy {
            address,
            prefix: if agent.is_sandboxed() {
                String::new()
            } else {
                format!("/{}", uuid::Uuid::new_v4().simple())
            },
            egress: agent
                .is_sandboxed()
                .then(|| Egress::new(agent.allow_hosts.clone(), vendor.unwrap_or_default())),
            model: endpoint.map(|endpoint| Model::new(endpoint, has_login)),
            tools: (!tools.is_empty()).then(|| Tools::new(tools, asker.clone(), &stop)),
            asker,
            stop,
        }
    }

    /// Starts giving the CLI its prompt, and returns what reads its answer.
    fn talk(
        &self,
        values: &Values,
        mut stdin: pipe::Sender,
        proxy: &Proxy,
    ) -> (Decoder, AbortOnDropHandle<()>) {
        let value = |name| values.get(name).map(str::to_owned);
        let prompt = value("prompt").unwrap_or_default();
        let (reader, talk) = if self.row.output == Format::Acp {
            let visit = acp::Visit {
                prompt,
                session: value("session"),
                workspace: value("workspace").unwrap_or_default().into(),
                tools_url: value("tools_url"),
                deny_writes: value("deny_writes").is_some(),
            };
            let (reader, conversation) = acp::connect(visit, stdin, proxy.asker.clone());
            (Some(reader), conversation.boxed())
        } else {
            let input = job::input(&self.row, &prompt);
            // A CLI need not read all of it.
            (readers::for_row(&self.row), async move { _ = stdin.write_all(input.as_bytes()).await }.boxed())
        };
        (Decoder::new(reader, self.agent.limits.line_size), AbortOnDropHandle::new(tokio::spawn(talk)))
    }

    fn usage_file(&self, home: &Path) -> Value {
        let bytes =
            self.row.usage_file.as_ref().and_then(|path| folder::read(home, path, MAX_USAGE_FILE).ok());
        serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
    }

    /// Where the proxy sees no status, finding a quota used up takes many seconds. Once is enough.
    fn remember_quota(&self, failure: Failure, report: &Report) -> Failure {
        if failure.kind == FailureKind::Quota && !report.watch.model_called() {
            *self.exhausted.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((Instant::now(), failure.clone()));
        }
        failure
    }

    fn check_quota(&self) -> Result<(), Failure> {
        match &*self.exhausted.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((since, failure)) if since.elapsed() < failure.resets_in.unwrap_or(REST).min(REST) => {
                Err(Failure {
                    reason: format!("the agent's quota was used up a moment ago: {}", failure.reason),
                    resets_in: failure.resets_in.map(|wait| wait.saturating_sub(since.elapsed())),
                    ..failure.clone()
                })
            }
            _ => Ok(()),
        }
    }
}

/// A reason goes into a public thread, and a CLI's own message may name where it is installed.
fn without_host_paths(reason: &str, stage: &Stage, turn: &Turn) -> String {
    let own_home = env::var_os("HOME").map(PathBuf::from);
    let paths =
        stage.install.paths().chain([&turn.home, &turn.workspace]).chain(&turn.read_paths).chain(&own_home);
    let private = paths.filter(|path| !path.starts_with("/usr") && path.parent().is_some());
    private.fold(reason.to_owned(), |reason, path| reason.replace(&*path.to_string_lossy(), "…"))
}
