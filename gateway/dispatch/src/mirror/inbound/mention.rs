//! Admits what a mention asks for, once its thread is on the right base.

use hopgate_ledger::{DiffLine, Door, Outcome, Tx};
use hopgate_tasks::{Error, Request, Result, admission::admit, control, rights, text};

use super::{mention_limit, requester::Requester, start_over};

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
    /// One `source` makes one task for each agent, ever.
    pub(super) fn summon(&self, tx: &mut Tx, source: &str, mention: Mention) -> Result<()> {
        // An answer makes no task, and the hop cap holds the agents.
        let is_new = self.speaker.is_person() && mention.request.task.is_none();
        if is_new
            && !mention_limit::admits(tx, self.forge.settings(), &self.here.id, self.name(), self.written_at)?
        {
            return Ok(());
        }
        let admitted = self.admit(tx, source, mention, is_new);
        self.report_refusal(tx, admitted)
    }

    fn admit(&self, tx: &mut Tx, source: &str, mention: Mention, is_new: bool) -> Result<()> {
        let Mention { mut request, mut base, lines, is_read_only } = mention;
        if request.task.is_some() && (base.is_some() || request.skill.is_some() || request.model.is_some()) {
            return Err(Error::WrongState(format!(
                "`{}` waits for an answer, which takes no options; answer without them, or write `/hopgate cancel` first",
                request.agent
            )));
        }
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
    pub(super) fn interrupt_merge(&self, tx: &mut Tx, workflow: &str) -> Result<()> {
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
}
