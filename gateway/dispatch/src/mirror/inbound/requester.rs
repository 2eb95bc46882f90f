//! Asks for tasks in the name of a speaker on the forge, with the rights of the client `forge`.

use hopgate_ledger::{Caller, Door, Scope, Tx};
use hopgate_tasks::{
    Error, Request, Result, Rules,
    admission::{Origin, admit},
    hops::Asker,
    rights,
    rows::load_thread,
};

use super::mention_limit;
use crate::{config::Config, forge::Speaker, mirror::outgoing::notice};

/// One speaker, saying one thing in one thread.
pub(super) struct Requester<'a> {
    pub(super) rules: &'a Rules,
    pub(super) config: &'a Config,
    pub(super) caller: &'a Caller,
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

    pub(super) fn origin(&self, tx: &Tx) -> Result<Origin> {
        let thread = load_thread(tx, self.thread)?;
        rights::require(self.caller, Scope::Execute)?;
        rights::require_thread(self.caller, &thread)?;
        Ok(Origin {
            author: self.name().to_owned(),
            asker: if self.speaker.is_person() { Asker::Person } else { Asker::Agent },
            said_at: self.said_at,
            ..Origin::client(self.caller.clone(), thread)
        })
    }

    /// One `source` makes one task for each agent, ever.
    pub(super) fn summon(&self, tx: &mut Tx, source: &str, mut request: Request) -> Result<()> {
        let most = self.config.forge.as_ref().map_or(0, |forge| forge.settings().mentions_per_hour);
        // An answer makes no task, and the hop cap holds the agents.
        let counts = self.speaker.is_person() && request.task.is_none();
        if counts && !mention_limit::admits(tx, most, self.thread, self.name(), self.written_at)? {
            return Ok(());
        }
        request.door = Door::Forge;
        let admitted = self.origin(tx).and_then(|origin| {
            let origin = Origin { source: Some(source.to_owned()), ..origin };
            admit(self.rules, tx, request.checked(&self.rules.masker)?, origin)
        });
        self.report_refusal(tx, admitted.map(drop))
    }

    /// A commenter has no call to fail, so the thread says what was refused. Refusals come before any write.
    pub(super) fn report_refusal(&self, tx: &mut Tx, done: Result<()>) -> Result<()> {
        match done {
            Ok(()) | Err(Error::Ledger(_)) => done,
            Err(refusal) => notice(tx, self.thread, &format!("That was not done: {refusal}.")),
        }
    }
}
