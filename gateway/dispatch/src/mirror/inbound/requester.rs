//! Asks for tasks in the name of a speaker on the forge, with the rights of the client `forge`.

use crate::forge::Connection;
use hopgate_forge_mirror::model::Issue;
use hopgate_ledger::{Caller, Scope, Thread, Tx};
use hopgate_tasks::{Error, Result, Rules, admission::Origin, hops::Asker, rights, rows::load_thread};

use super::facts::Facts;
use crate::{
    config::Config,
    forge::{Roster, Speaker},
    mirror::outgoing::notice,
};

/// One speaker, saying one thing in one place.
pub(super) struct Requester<'a> {
    pub(super) rules: &'a Rules,
    pub(super) config: &'a Config,
    pub(super) forge: &'a Connection,
    pub(super) caller: &'a Caller,
    pub(super) roster: &'a Roster,
    pub(super) facts: &'a Facts,
    /// Where it is said, and that issue's or pull request's own thread.
    pub(super) issue: &'a Issue,
    pub(super) here: &'a Thread,
    /// The thread that does the work.
    pub(super) thread: &'a str,
    pub(super) speaker: &'a Speaker,
    /// On the ledger's clock. `None` is now.
    pub(super) said_at: Option<i64>,
    /// The same on the forge's clock, in milliseconds.
    pub(super) written_at: i64,
}

impl Requester<'_> {
    pub(super) fn name(&self) -> &str {
        self.speaker.name().unwrap_or_default()
    }

    /// Answers where the speaker spoke.
    pub(super) fn tell(&self, tx: &mut Tx, markdown: &str) -> Result<()> {
        notice(tx, &self.here.id, markdown)
    }

    pub(super) fn origin(&self, tx: &Tx) -> Result<Origin> {
        let thread = load_thread(tx, self.thread)?;
        rights::require(self.caller, Scope::Execute)?;
        rights::require_thread(self.caller, &thread)?;
        let mut origin = Origin {
            author: self.name().to_owned(),
            asker: if self.speaker.is_person() { Asker::Person } else { Asker::Agent },
            said_at: self.said_at,
            ..Origin::client(self.caller.clone(), thread)
        };
        origin.step.shown_in = (self.here.id != self.thread).then(|| self.here.id.clone());
        origin.step.untrusted = self.here.untrusted;
        Ok(origin)
    }

    /// A commenter has no call to fail, so the thread says what was refused. Refusals come before any write.
    pub(super) fn report_refusal(&self, tx: &mut Tx, done: Result<()>) -> Result<()> {
        match done {
            Ok(()) | Err(Error::Ledger(_)) => done,
            Err(refusal) => self.tell(tx, &format!("That was not done: {refusal}.")),
        }
    }
}
