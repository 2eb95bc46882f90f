//! The runner for a CLI: one sandbox, one proxy and one process for each turn.
//!
//! This file checks that a turn can start and gets it what it must wait for. [`launch`] runs it.

mod cooldown;
mod ending;
mod folder;
mod heard;
mod job;
mod launch;
mod login;
mod pictures;
mod stage;
mod stderr;
mod stdout;
mod supervise;
mod trial;

use std::{path::Path, pin::pin, sync::Arc, time::Duration};

pub use heard::heard_by_session;
pub(crate) use login::Loan;
pub(crate) use supervise::too_much_output;
pub use trial::{Trial, probe_sandbox};

use self::{cooldown::QuotaCooldown, launch::Launch, stage::Stage};
use crate::{
    AgentSpec, Ending, Event, Events, Failure, FailureKind, Host, Needs, Payer, Runner, Turn,
    agent::check_name,
    events::{self, EventSender},
    sandbox::{Process, Spare},
    table::Row,
};

/// A wait for a login that is longer than this is reported in a note.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Cli {
    agent: Arc<AgentSpec>,
    row: Arc<Row>,
    cooldown: Arc<QuotaCooldown>,
    spare: Arc<Spare>,
}

impl Runner for Cli {
    fn needs(&self) -> Needs {
        let briefing = self.row.custom.as_ref().is_none_or(|custom| custom.wants_briefing());
        Needs { briefing, folders: true, environment: self.agent.is_sandboxed(), ..Needs::default() }
    }

    fn is_installed(&self) -> bool {
        which::which(self.agent.program.as_ref().unwrap_or(&self.row.program)).is_ok()
    }

    fn hidden(&self) -> &[String] {
        if self.agent.is_sandboxed() { &self.row.hide } else { &[] }
    }

    fn run(&self, turn: Turn, host: Arc<dyn Host>) -> Events {
        let cli = self.clone();
        events::spawn(&turn.cancel.clone(), |sender, cancel| async move {
            cli.take(&Turn { cancel, ..turn }, host, &sender).await.unwrap_or_else(Ending::Failed)
        })
    }
}

impl Cli {
    pub(crate) fn new(agent: AgentSpec, row: Arc<Row>) -> Self {
        Self { agent: Arc::new(agent), row, cooldown: Arc::default(), spare: Arc::default() }
    }

    async fn take(&self, turn: &Turn, host: Arc<dyn Host>, sender: &EventSender) -> Result<Ending, Failure> {
        let Self { agent, row, cooldown, spare } = self;
        for (what, value) in [("model", &turn.model), ("effort", &turn.effort)] {
            let checked = value.as_deref().map_or(Ok(()), |value| check_name(what, value));
            checked.map_err(|reason| {
                Failure::new(FailureKind::Error, reason, "Correct it in the message's metadata.")
            })?;
        }
        if turn.session.as_ref().is_some_and(|session| check_name("session", &session.id).is_err()) {
            return Ok(Ending::SessionGone);
        }
        let (stage, payer) = (Stage::new(agent, row, turn).await?, agent.payer());
        let blank = stage.blank(turn);
        let prepare = async {
            // Before a login is put into the home.
            let ahead = match &blank {
                Some(blank) => spare.take(blank).await,
                None => None,
            };
            let loan = self.borrow_login(&payer, &turn.home, sender).await?;
            cooldown.check()?;
            let open = async {
                match ahead {
                    Some(opened) => Ok(opened),
                    None => Process::open(stage.layout.clone()).await,
                }
            };
            let (opened, tools) = tokio::join!(open, host.tools());
            Ok::<_, Failure>((loan, tools, opened?))
        };
        let Some((loan, tools, (process, pipes))) =
            turn.cancel.run_until_cancelled(prepare).await.transpose()?
        else {
            return Ok(Ending::Canceled);
        };
        let launch = Launch { agent, row, cooldown, turn, stage, payer, sender, host, loan };
        let ending = launch.run(process, pipes, tools).await;
        if let Some(blank) = blank {
            spare.replenish(blank);
        }
        ending
    }

    async fn borrow_login(
        &self,
        payer: &Payer,
        home: &Path,
        sender: &EventSender,
    ) -> Result<Option<Arc<Loan>>, Failure> {
        let unreadable = |error: std::io::Error| {
            let reason = format!("the agent's login file could not be lent: {error}");
            Failure::new(FailureKind::Login, reason, self.agent.login_remedy())
        };
        let file = match payer {
            Payer::Login(file) => Some(file),
            Payer::Missing => self.agent.login.as_ref(),
            Payer::Key | Payer::Variable(_) | Payer::Environment(_) | Payer::Nobody => None,
        };
        let Some((file, login)) = file.zip(self.row.login.as_ref()) else { return Ok(None) };
        let loan =
            Arc::new(Loan::new(file, login, home, self.agent.limits.turn_timeout).map_err(unreadable)?);
        let mut acquired = pin!(loan.acquire());
        if tokio::time::timeout(NOTABLE_WAIT, &mut acquired).await.is_err() {
            sender.send(Event::Progress("Waiting for another turn that uses the same login.".into())).await;
            acquired.await;
        }
        loan.sync().map_err(unreadable)?;
        Ok(Some(loan.clone()))
    }
}
