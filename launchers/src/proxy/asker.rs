//! Passes a turn's questions to its [`Host`], and keeps the turn alive however long an answer takes.

use std::sync::Arc;

use crate::{Action, Host, Verdict, cli::Loan, readers::Report, text};

const COMMAND_SHOWN: usize = 200;

#[derive(Clone)]
pub(crate) struct Asker {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) report: Report,
    pub(crate) loan: Option<Arc<Loan>>,
}

impl Asker {
    /// Stops the idle timer for the call. A turn that gave up its login meanwhile gets it back first.
    pub(crate) async fn wait_for<T>(&self, call: impl Future<Output = T>) -> T {
        let _waiting = self.report.watch.waiting();
        let answer = call.await;
        if let Some(loan) = &self.loan {
            loan.acquire().await;
        }
        answer
    }

    pub(crate) async fn command(&self, command: &str) -> Verdict {
        let verdict = self.wait_for(self.host.decide(Action::Command { command: command.to_owned() })).await;
        if let Verdict::Deny(reason) = &verdict {
            self.report.refused(&format!(
                "The command `{}` was refused: {reason}",
                text::shorten(command, COMMAND_SHOWN)
            ));
        }
        verdict
    }
}
