//! Asks for tasks in the name of a speaker on the forge, with the rights of the client `forge`.

use hopgate_forge_mirror::model::Issue;
use hopgate_ledger::{Caller, DiffLine, Door, Outcome, Scope, Thread, Tx};
use hopgate_tasks::{
    Error, Request, Result, Rules,
    admission::{Origin, admit},
    control,
    hops::Asker,
    rights,
    rows::load_thread,
    text,
};

use super::{facts::Facts, mention_limit, start_over};
use crate::{
    config::Config,
    forge::{Roster, Speaker},
    mirror::outgoing::notice,
};

/// One speaker, saying one thing in one place.
pub(super) struct Requester<'a> {
    pub(super) rules: &'a Rules,
    pub(super) config: &'a Config,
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

/// A request, with what only a mention has.
pub(super) struct Mention {
    pub(super) request: Request,
    pub(super) base: Option<String>,
    pub(super) lines: Vec<DiffLine>,
    pub(super) is_read_only: bool,
}

impl From<Request> for Mention {
    fn from(request: Request) -> Self {
        Self { request, base: None, lines: Vec::new(), is_read_only: false }
    }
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

    /// One `source` makes one task for each agent, ever.
    pub(super) fn summon(&self, tx: &mut Tx, source: &str, mention: Mention) -> Result<()> {
        let most = self.config.forge.as_ref().map_or(0, |forge| forge.settings().mentions_per_hour);
        // An answer makes no task, and the hop cap holds the agents.
        let is_new = self.speaker.is_person() && mention.request.task.is_none();
        if is_new && !mention_limit::admits(tx, most, &self.here.id, self.name(), self.written_at)? {
            return Ok(());
        }
        let admitted = self.admit(tx, source, mention, is_new);
        self.report_refusal(tx, admitted)
    }

    fn admit(&self, tx: &mut Tx, source: &str, mention: Mention, is_new: bool) -> Result<()> {
        let Mention { mut request, mut base, lines, is_read_only } = mention;
        request.door = Door::Forge;
        let (checked, mut origin) = (request.checked(&self.rules.masker)?, self.origin(tx)?);
        let agent = self.rules.agent(&checked.request.agent)?;
        origin.step.read_only = is_read_only;
        // Admission rejects a request that lacks a right, and that must not have moved the thread.
        if let (Ok(skill), true) =
            (rights::skill_for(self.caller, agent, checked.request.skill.as_deref()), is_new)
        {
            let is_read_only = is_read_only || agent.read_only || skill.is_some_and(|skill| skill.read_only);
            if start_over::before_request(self, tx, base.as_deref(), is_read_only)? {
                let name = text::digest(&base).chars().take(12).collect::<String>();
                (origin.step.seat, origin.step.read_only) = (Some(format!("base-{name}")), true);
            } else if is_read_only {
                base = None;
            }
            if agent.is_workflow && self.here.id != self.thread {
                self.interrupt_merge(tx, &agent.name)?;
            }
        }
        (origin.source, origin.step.base, origin.step.lines) = (Some(source.to_owned()), base, lines);
        admit(self.rules, tx, checked, origin).map(drop)
    }

    /// A loop that only waits to merge would keep feedback on its pull request in the queue.
    fn interrupt_merge(&self, tx: &mut Tx, workflow: &str) -> Result<()> {
        for task in tx.open_thread_tasks(self.thread)? {
            let has_published = task.next.pull.is_some() && task.outcome != Some(Outcome::Question);
            let has_begun =
                tx.spent_by_steps(&task)?.iter().any(|(spent, _)| spent.turns > 0) || task.state.is_waiting();
            if task.agent == workflow && has_published && has_begun && tx.open_children(&task.id)?.is_empty()
            {
                control::cancel(self.rules, tx, &task.id, self.name())?;
            }
        }
        Ok(())
    }

    /// A commenter has no call to fail, so the thread says what was refused. Refusals come before any write.
    pub(super) fn report_refusal(&self, tx: &mut Tx, done: Result<()>) -> Result<()> {
        match done {
            Ok(()) | Err(Error::Ledger(_)) => done,
            Err(refusal) => self.tell(tx, &format!("That was not done: {refusal}.")),
        }
    }
}
